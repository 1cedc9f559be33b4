/*
 * Finds and loads C libraries.
 *
 * A library is loaded from a private copy in memory. Its file can then be overwritten without harm to a running
 * pipeline, and the next registry gets the new code, which dlopen would not give for a name that it has loaded.
 */
#include <dlfcn.h>
#include <glob.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/map.h"
#include "udf/native.h"
#include "udf/private_copy.h"

/* As the first release had them. */
enum {
    FIRST_PLUGIN_SIZE = offsetof(tr_plugin, descriptors) + sizeof(void *),
    FIRST_DESCRIPTOR_SIZE = offsetof(tr_descriptor, start) + sizeof(void *),
};

typedef struct {
    void *handle;
    int copy; /* its number is in the name that dlopen knows the library by */
    uint64_t code;
    tr_descriptor *descriptors;
    size_t count;
} library;

typedef struct {
    tr_function base;
    const tr_descriptor **overloads;
} native_function;

const char *tr_function_kind_name(tr_function_kind kind)
{
    static const char *const names[] = {"scalar",          "table",        "aggregate",
                                        "table aggregate", "async scalar", "async table"};
    return (size_t)kind < TR_COUNT(names) ? names[kind] : "unknown";
}

static void unload(library *loaded)
{
    bool stays = false;
    if (loaded->handle) {
        TR_AUTO(char) *name = tr_format("/proc/self/fd/%d", loaded->copy);
        dlclose(loaded->handle);
        /* Some libraries cannot be unloaded. Such a one keeps its number, or it would be taken for a later library. */
        stays = dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != NULL;
    }
    if (loaded->copy >= 0 && !stays)
        close(loaded->copy);
    free(loaded->descriptors);
    free(loaded);
}
TR_DEFINE_AUTO(library, unload)

static int hash_copy(library *loaded, const char *path, tr_error *error)
{
    char block[65536];
    ssize_t got;
    for (off_t at = 0; (got = pread(loaded->copy, block, sizeof block, at)) > 0; at += got)
        loaded->code = tr_hash(block, (size_t)got, loaded->code);
    return got < 0 ? tr_fail_errno(error, "cannot read %s", path) : 0;
}

static int load_library(const char *path, library **out, tr_error *error)
{
    TR_AUTO(library) *loaded = tr_alloc(sizeof *loaded);
    TR_TRY(loaded->copy = tr_private_copy(path, error));
    TR_TRY(hash_copy(loaded, path, error));
    TR_AUTO(char) *name = tr_format("/proc/self/fd/%d", loaded->copy);
    loaded->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!loaded->handle) {
        const char *cause = dlerror();
        if (tr_starts_with(cause, name))
            cause += strlen(name) + strspn(cause + strlen(name), ": ");
        return tr_fail(error, TR_CONFIG, "cannot load %s: %s", path, cause);
    }
    const tr_plugin *plugin = dlsym(loaded->handle, "tr_plugin_v1");
    if (!plugin)
        return tr_fail(error, TR_CONFIG, "%s does not export tr_plugin_v1; list its functions with TR_PLUGIN", path);
    if (plugin->version > TR_UDF_VERSION)
        return tr_fail(error, TR_CONFIG, "%s was built for a newer tailrace; upgrade, or build it against this one",
                       path);
    if (plugin->size < FIRST_PLUGIN_SIZE || plugin->descriptor_size < FIRST_DESCRIPTOR_SIZE ||
        plugin->descriptor_size > sizeof(tr_descriptor))
        return tr_fail(error, TR_CONFIG, "%s has a malformed tr_plugin_v1; write it with TR_PLUGIN", path);

    /* An older library's descriptors are shorter. */
    loaded->descriptors = tr_alloc((plugin->count + 1) * sizeof(tr_descriptor));
    loaded->count = plugin->count;
    for (size_t i = 0; i < plugin->count; i++) {
        tr_descriptor *descriptor = &loaded->descriptors[i];
        memcpy(descriptor, (const char *)plugin->descriptors + i * plugin->descriptor_size, plugin->descriptor_size);
        if (!descriptor->name || !descriptor->signature)
            return tr_fail(error, TR_CONFIG, "function %zu of %s lacks a name or a signature", i + 1, path);
    }
    *out = TR_TAKE(loaded);
    return 0;
}

/* NULL if the descriptor has what its kind needs. */
static const char *flaw_of(const tr_descriptor *descriptor)
{
    if (descriptor->flags & ~(uint32_t)(TR_PURE | TR_SEES_NULLS | TR_KEEPS_ENTRIES))
        return "it has a flag that this release does not know";
    switch (descriptor->kind) {
    case TR_SCALAR:
    case TR_TABLE:
        if (descriptor->accumulate || descriptor->start)
            return "it has callbacks of another kind; set .kind";
        return descriptor->eval ? NULL : "it has no eval";
    case TR_AGGREGATE:
    case TR_TABLE_AGGREGATE:
        if (!descriptor->accumulate || !descriptor->value || !descriptor->accumulator_size)
            return "an aggregate needs accumulate, value and accumulator_size";
        if (!descriptor->save != !descriptor->load || (descriptor->destroy && !descriptor->save))
            return "an accumulator that is not flat bytes needs both save and load";
        return NULL;
    case TR_ASYNC_SCALAR:
    case TR_ASYNC_TABLE:
        return descriptor->start ? NULL : "it has no start";
    default:
        return "it is of a kind that this release does not know";
    }
}

/* Returns 0 if the library has no function of that name. */
static int find_in_library(const library *loaded, const char *name, tr_arena *arena, tr_function **out, tr_error *error)
{
    native_function *function = TR_NEW(arena, native_function, 1);
    tr_signature *signatures = TR_NEW(arena, tr_signature, loaded->count);
    function->overloads = TR_NEW(arena, const tr_descriptor *, loaded->count);
    size_t count = 0;
    for (size_t i = 0; i < loaded->count; i++) {
        const tr_descriptor *descriptor = &loaded->descriptors[i];
        if (strcmp(descriptor->name, name) != 0)
            continue;
        const char *flaw = flaw_of(descriptor);
        if (!flaw && count && descriptor->kind != function->overloads[0]->kind)
            flaw = "its overloads are of different kinds";
        if (flaw)
            return tr_fail(error, TR_CONFIG, "%s %s: %s", name, descriptor->signature, flaw);
        TR_TRY(tr_signature_parse(descriptor->signature, arena, &signatures[count], error));
        function->overloads[count++] = descriptor;
    }
    if (!count)
        return 0;
    function->base =
        (tr_function){function->overloads[0]->kind, signatures, count, function->overloads[0]->doc, loaded->code};
    *out = &function->base;
    return 1;
}

/* The libraries in a directory, in order of name. */
static void list_directory(const char *directory, glob_t *found)
{
    TR_AUTO(tr_buffer) pattern = {0};
    for (const char *c = directory; *c; c++) {
        if (strchr("*?[\\", *c))
            tr_buffer_add_char(&pattern, '\\');
        tr_buffer_add_char(&pattern, *c);
    }
    tr_buffer_add_string(&pattern, "/*.so");
    *found = (glob_t){0};
    glob(tr_buffer_string(&pattern), 0, NULL, found);
}

/* The length of a library's file name without ".so". */
static int stem_length(const char *path)
{
    return (int)strlen(basename(path)) - 3;
}

/* For a classpath that names no library: offers it with a library's name for a misspelt or missing one. */
static void offer_libraries(const char *classpath, const tr_function_search *search)
{
    const char *last = strrchr(classpath, '.');
    for (size_t i = 0; i < search->directories.count; i++) {
        glob_t found;
        list_directory(search->directories.items[i], &found);
        for (size_t j = 0; j < found.gl_pathc; j++) {
            const char *path = found.gl_pathv[j],
                       *stem = tr_arena_copy(search->arena, basename(path), (size_t)stem_length(path));
            if (last)
                tr_nearest_offer_stem(search->nearest, (size_t)(last - classpath), stem, search->arena);
            else if (found.gl_pathc == 1)
                tr_nearest_offer(search->nearest, tr_arena_format(search->arena, "%s.%s", stem, classpath));
        }
        globfree(&found);
    }
}

/* The file of the longest prefix of the classpath that names one, or NULL. */
static const char *locate(const char *classpath, const tr_function_search *search, int *prefix_length)
{
    if (strchr(classpath, '/'))
        return NULL;
    for (int length = (int)strlen(classpath); length > 0; length--) {
        for (size_t i = 0; classpath[length] == '.' && i < search->directories.count; i++) {
            const char *path =
                tr_arena_format(search->arena, "%s/%.*s.so", search->directories.items[i], length, classpath);
            *prefix_length = length;
            if (access(path, F_OK) == 0)
                return path;
        }
    }
    return NULL;
}

static int find(const tr_registration *registration, TR_UNUSED const void *config, const tr_function_search *search,
                tr_function **function, tr_error *error)
{
    const char *classpath = registration->classpath;
    int prefix = 0;
    const char *path = locate(classpath, search, &prefix);
    if (!path) {
        const char *last = strrchr(classpath, '.');
        tr_buffer_printf(search->searched, "\n  a C library, such as %.*s.so, in", last ? (int)(last - classpath) : 7,
                         last ? classpath : "LIBRARY");
        for (size_t i = 0; i < search->directories.count; i++)
            tr_buffer_printf(search->searched, "%s %s", i ? "," : "", search->directories.items[i]);
        offer_libraries(classpath, search);
        return 0;
    }

    if (!*search->shared)
        *search->shared = tr_alloc(sizeof(tr_map));
    library *loaded = tr_map_get(*search->shared, path);
    if (!loaded) {
        TR_TRY(load_library(path, &loaded, error));
        tr_map_put(*search->shared, path, loaded);
    }
    int found = find_in_library(loaded, classpath + prefix + 1, search->arena, function, error);
    if (found != 0)
        return found < 0 ? tr_wrap(error, "%s", path) : 1;

    TR_AUTO(tr_buffer) names = {0};
    for (size_t i = 0; i < loaded->count; i++) {
        const char *name = loaded->descriptors[i].name;
        tr_nearest_offer(search->nearest, tr_arena_format(search->arena, "%.*s.%s", prefix, classpath, name));
        if (!i || strcmp(name, loaded->descriptors[i - 1].name) != 0)
            tr_buffer_printf(&names, "%s%s", i ? ", " : "", name);
    }
    return tr_fail(error, TR_CONFIG, "%s was not found, as %s has only %s%s", classpath, path, tr_buffer_string(&names),
                   tr_nearest_hint(search->nearest));
}

static bool same_layout(const tr_type *a, const tr_type *b)
{
    if (tr_kind_is_integer(a->kind))
        return tr_kind_is_integer(b->kind);
    if (a->kind != b->kind || a->field_count != b->field_count)
        return false;
    for (uint32_t i = 0; i < a->field_count; i++)
        if (!same_layout(a->fields[i].type, b->fields[i].type))
            return false;
    return true;
}

static int bind(const tr_function *function, const tr_type *const *arguments, tr_arena *arena, tr_bound_function *bound,
                tr_error *error)
{
    tr_overload chosen;
    TR_TRY(tr_overload_choose(bound->name, function->signatures, function->signature_count, arguments,
                              bound->argument_count, arena, &chosen, error));
    const tr_descriptor *descriptor = ((const native_function *)function)->overloads[chosen.index];
    bound->detail = descriptor;
    bound->parameters = chosen.parameters;
    bound->constants =
        tr_constants_convert(bound->constants, arguments, chosen.parameters, bound->argument_count, arena);
    bound->result = chosen.result;
    bound->deterministic = descriptor->flags & TR_PURE;
    bound->sees_nulls = descriptor->flags & TR_SEES_NULLS;
    bound->keeps_entries = descriptor->flags & TR_KEEPS_ENTRIES;
    bound->can_retract = descriptor->retract != NULL;
    bound->can_merge = descriptor->merge && !bound->keeps_entries;
    bound->state_version = descriptor->state_version;
    if (descriptor->infer)
        TR_TRY(tr_native_infer(bound, arena, error));

    /* Compiled code cannot be talked into another type: its bytes would be read as something else. */
    const tr_type *declared = function->registration->return_type;
    if (declared && bound->result && !same_layout(declared, bound->result))
        return tr_fail(error, TR_CONFIG, "function %s returns %s, so its return-type cannot be %s", bound->name,
                       tr_type_name(arena, bound->result), tr_type_name(arena, declared));
    if (!bound->result)
        bound->result = declared;
    return tr_key_choose(bound, descriptor->key, bound->result, arena, error);
}

static void free_libraries(void *shared)
{
    tr_map *libraries = shared;
    TR_MAP_EACH (entry, libraries)
        unload(entry->value);
    tr_map_free(libraries);
    free(libraries);
}

const tr_language tr_c_language = {
    .name = "C", .find = find, .bind = bind, .open = tr_native_open, .free_shared = free_libraries};

static void list_library(const char *path, tr_listing_visitor *visit, void *context)
{
    TR_AUTO(library) *loaded = NULL;
    tr_error error;
    if (load_library(path, &loaded, &error) < 0) {
        tr_log(TR_LOG_WARNING, "%s", error.message);
        return;
    }
    for (size_t i = 0; i < loaded->count; i++) {
        const tr_descriptor *descriptor = &loaded->descriptors[i];
        TR_AUTO(char) *classpath = tr_format("%.*s.%s", stem_length(path), basename(path), descriptor->name);
        visit(context,
              &(tr_listed_function){NULL, classpath, tr_c_language.name, tr_function_kind_name(descriptor->kind),
                                    descriptor->signature, descriptor->doc});
    }
}

void tr_native_list(tr_strings directories, tr_listing_visitor *visit, void *context)
{
    TR_AUTO(tr_map) seen = {0};
    for (size_t i = 0; i < directories.count; i++) {
        glob_t found;
        list_directory(directories.items[i], &found);
        for (size_t j = 0; j < found.gl_pathc; j++) {
            if (!tr_map_get(&seen, basename(found.gl_pathv[j])))
                list_library(found.gl_pathv[j], visit, context);
            tr_map_put(&seen, basename(found.gl_pathv[j]), &seen);
        }
        globfree(&found);
    }
}
