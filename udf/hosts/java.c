/* Java functions. The jars are searched here, so that no JVM is started for a classpath that is not a class. */
#include <dirent.h>
#include <libgen.h>
#include <unistd.h>
#include <zip.h>

#include "udf/hosts/hosted.h"
#include "udf/hosts/jars.h"

typedef struct {
    tr_hosted_settings settings;
    tr_strings java_options;
} java_config;

static const tr_option options[] = {
    TR_HOSTED_OPTIONS,
    TR_STRINGS(java_config, java_options, "java-options",
               .doc = "Java: a list of options for the JVM, such as -Xmx512m. Functions with the same list share one."),
    {0},
};

static const tr_runtime runtime = {"Java", "java",
                                   "install Java 11 or later (Debian: default-jre-headless), or set JAVA_HOME to one"};

static const char *const jvm_options[] = {
    "-XX:+UseSerialGC",
    "-Xms16m",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-OmitStackTraceInFastThrow",
    "-Dfile.encoding=UTF-8",
    /* Accumulators are saved field by field, and may hold any of these classes. */
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "--add-opens=java.base/java.math=ALL-UNNAMED",
    "--add-opens=java.base/java.time=ALL-UNNAMED",
    "--add-opens=java.base/java.util=ALL-UNNAMED",
    "--add-opens=java.base/java.util.concurrent=ALL-UNNAMED",
    "--add-opens=java.base/java.util.concurrent.atomic=ALL-UNNAMED",
    "--add-opens=java.base/java.util.concurrent.locks=ALL-UNNAMED",
};

/* What the functions of one registry share. */
typedef struct {
    tr_jars jars;
    void *pools;
} java_shared;

typedef TR_LIST(const char *) string_list;
TR_DEFINE_AUTO(zip_t, zip_discard)

static int is_jar(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return entry->d_name[0] != '.' && dot && strcasecmp(dot, ".jar") == 0;
}

static void list_jars(const tr_function_search *search, string_list *jars)
{
    for (size_t i = 0; i < search->jars.count; i++)
        TR_PUSH(*jars, search->jars.items[i]);
    for (size_t i = 0; i < search->directories.count; i++) {
        struct dirent **entries;
        int count = scandir(search->directories.items[i], &entries, is_jar, alphasort);
        for (int j = 0; j < count; j++) {
            TR_PUSH(*jars, tr_arena_format(search->arena, "%s/%s", search->directories.items[i], entries[j]->d_name));
            free(entries[j]);
        }
        if (count >= 0)
            free(entries);
    }
}

/* A nested class may be spelt Outer$Inner or Outer.Inner. */
static char *dotted(char *name)
{
    for (char *c = name; *c; c++)
        if (*c == '/' || *c == '$')
            *c = '.';
    return name;
}

/* The file name, less ".class", that holds the class `wanted`, or NULL. Offers the others, if there is a `nearest`. */
static const char *find_class(const char *path, const char *wanted, tr_nearest *nearest, tr_arena *arena)
{
    TR_AUTO(zip_t) *jar = zip_open(path, ZIP_RDONLY, NULL);
    TR_AUTO(tr_buffer) name = {0};
    for (zip_int64_t i = 0, count = jar ? zip_get_num_entries(jar, 0) : 0; i < count; i++) {
        const char *file = zip_get_name(jar, (zip_uint64_t)i, 0);
        const char *suffix = file ? strrchr(file, '.') : NULL;
        if (!tr_same(suffix, ".class"))
            continue;
        name.length = 0;
        tr_buffer_add(&name, file, (size_t)(suffix - file));
        if (strcmp(dotted(tr_buffer_string(&name)), wanted) == 0)
            return tr_arena_copy(arena, file, name.length);
        if (!nearest)
            continue;
        tr_nearest_offer(nearest, name.data);
        if (nearest->best == name.data)
            nearest->best = tr_arena_string(arena, name.data);
    }
    return NULL;
}

/* A jar that cannot be read matters only if the class is in no other, so it is told of here. */
static void list_place(const char *path, tr_buffer *searched)
{
    int code;
    TR_AUTO(zip_t) *jar = zip_open(path, ZIP_RDONLY, &code);
    tr_buffer_add_string(searched, path);
    if (jar)
        return;
    zip_error_t cause;
    zip_error_init_with_code(&cause, code);
    tr_buffer_printf(searched, " (which cannot be read: %s)", zip_error_strerror(&cause));
    zip_error_fini(&cause);
}

static const char *search_jars(const string_list *jars, const char *classpath, const tr_function_search *search)
{
    const char *wanted = dotted(tr_arena_string(search->arena, classpath));
    for (size_t i = 0; i < jars->count; i++) {
        const char *file = find_class(jars->items[i], wanted, NULL, search->arena);
        if (file)
            return file;
    }
    tr_buffer_add_string(search->searched, jars->count ? "\n  a Java class in " : "\n  a Java class: there is no jar");
    for (size_t i = 0; i < jars->count; i++) {
        tr_buffer_add_string(search->searched, i ? ", " : "");
        list_place(jars->items[i], search->searched);
        find_class(jars->items[i], wanted, search->nearest, search->arena);
    }
    return NULL;
}

static tr_worker_pool *pool_for(const java_config *config, const char *host, const tr_function_search *search)
{
    java_shared *shared = *search->shared;
    tr_descriptors copies = {shared->jars.copies.items, shared->jars.copies.count};
    const char *home = getenv("JAVA_HOME");
    string_list command = {0};
    TR_PUSH(command, home && *home ? tr_arena_format(search->arena, "%s/bin/java", home) : "java");
    for (size_t i = 0; i < TR_COUNT(jvm_options); i++)
        TR_PUSH(command, jvm_options[i]);
    for (size_t i = 0; i < config->java_options.count; i++)
        TR_PUSH(command, config->java_options.items[i]);
    TR_PUSH(command, "-classpath");
    TR_PUSH(command, tr_arena_format(search->arena, "%s/*", dirname(tr_arena_string(search->arena, host))));
    TR_PUSH(command, "tailrace.host.Server");
    for (size_t i = 0; i < copies.count; i++)
        TR_PUSH(command, tr_arena_format(search->arena, "/proc/self/fd/%zu", TR_PROCESS_FIRST_FILE + i));
    tr_worker_pool *pool =
        tr_worker_pool_get(&shared->pools, &runtime, (tr_strings){command.items, command.count}, copies);
    free(command.items);
    return pool;
}

static void free_shared(void *memory)
{
    java_shared *shared = memory;
    tr_worker_pools_free(shared->pools);
    tr_jars_free(&shared->jars);
    free(shared);
}

static int copy_jars(const string_list *jars, const tr_function_search *search, tr_error *error)
{
    if (*search->shared)
        return 0;
    java_shared *shared = tr_alloc(sizeof *shared);
    for (size_t i = 0; i < jars->count; i++) {
        if (tr_jars_add(&shared->jars, jars->items[i], error) < 0) {
            free_shared(shared);
            return -1;
        }
    }
    *search->shared = shared;
    return 0;
}

static int find_in(const string_list *jars, const tr_registration *registration, const java_config *config,
                   const tr_function_search *search, tr_function **function, tr_error *error)
{
    const char *file = search_jars(jars, registration->classpath, search);
    if (!file)
        return 0;
    const char *host = tr_hosted_file("java/tailrace-host.jar", search->arena);
    if (access(host, R_OK) < 0)
        return tr_fail(error, TR_CONFIG,
                       "%s is a Java class, but this tailrace was built without its Java host (%s); install a JDK and "
                       "Maven, and build with -Djava=enabled",
                       registration->classpath, host);
    TR_TRY(copy_jars(jars, search, error));
    tr_hosted_function *hosted = NULL;
    int found = tr_hosted_describe(pool_for(config, host, search), registration, file, NULL, search, &hosted, error);
    if (found <= 0)
        return found;
    hosted->base.code = ((const java_shared *)*search->shared)->jars.code;
    /* Code reads system properties. The other options, such as the heap's size, change no result. */
    for (size_t i = 0; i < config->java_options.count; i++)
        if (tr_starts_with(config->java_options.items[i], "-D"))
            tr_hosted_depends_on(hosted, config->java_options.items[i], search->arena);
    *function = &hosted->base;
    return 1;
}

static int find(const tr_registration *registration, const void *config, const tr_function_search *search,
                tr_function **function, tr_error *error)
{
    string_list jars = {0};
    list_jars(search, &jars);
    int found = find_in(&jars, registration, config, search, function, error);
    free(jars.items);
    return found;
}

/* The worker chooses the overload, because the class's own type inference has the say. */
static int bind_call(const tr_function *base, const tr_type *const *arguments, tr_arena *arena,
                     tr_bound_function *bound, tr_error *error)
{
    const tr_hosted_function *function = (const tr_hosted_function *)base;
    const tr_bytes *site = tr_hosted_site(bound, arguments, arena);
    TR_AUTO(tr_buffer) request = {0};
    tr_wire_begin(&request, TR_REQUEST_BIND);
    tr_buffer_add(&request, function->entry.data, function->entry.length);
    tr_buffer_add(&request, site->data, site->length);
    tr_wire_reader reply = {.arena = arena};
    TR_TRY(tr_hosted_ask(function, &request, &reply, error));

    const tr_type **parameters = TR_NEW(arena, const tr_type *, bound->argument_count);
    reply.broken |= tr_wire_get_count(&reply) != bound->argument_count;
    for (uint32_t i = 0; i < bound->argument_count; i++) {
        /* A type that comes back as it went keeps what the protocol leaves out, and so needs no cast. */
        TR_AUTO(tr_buffer) given = {0};
        tr_wire_put_type(&given, arguments[i]);
        const char *start = reply.next;
        parameters[i] = tr_wire_get_type(&reply);
        if ((size_t)(reply.next - start) == given.length && memcmp(start, given.data, given.length) == 0)
            parameters[i] = arguments[i];
    }
    bound->parameters = parameters;
    bound->result = tr_wire_get_byte(&reply) ? tr_wire_get_type(&reply) : NULL;
    TR_TRY(tr_wire_finish(&reply, error));
    return tr_hosted_complete(bound, arena, error);
}

const tr_language tr_java_language = {
    .name = "Java",
    .options = options,
    .config_size = sizeof(java_config),
    .find = find,
    .bind = bind_call,
    .open = tr_hosted_open,
    .free_shared = free_shared,
};
