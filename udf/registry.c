#include "udf/registry.h"

#include <strings.h>

#include "udf/models/models.h"
#include "udf/native.h"

enum { LANGUAGE_LIMIT = 4 };

struct tr_registry {
    tr_arena arena;
    TR_LIST(const char *) directories;
    tr_strings jars;
    TR_LIST(tr_function *) functions;
    void *shared[LANGUAGE_LIMIT];
    const tr_models *models;
};

typedef struct {
    const char *name, *classpath, *return_type;
    const tr_node *options;
    int64_t capacity, timeout_ms, retries, cache_rows, cache_ttl_ms;
} entry_config;

static const tr_option entry_options[] = {
    TR_STRING(entry_config, name, "name", .required = true,
              .doc = "What expressions call the function, in any letter case. It hides a built-in of that name."),
    TR_STRING(entry_config, classpath, "classpath",
              .doc = "A dotted name: LIBRARY.Function for LIBRARY.so on the UDF path, a Java class, or a Python "
                     "module.attribute."),
    TR_NODE(entry_config, options, "options", .doc = "A map of settings that the function gets when it is opened."),
    TR_STRING(entry_config, return_type, "return-type",
              .doc = "The result's type, such as ROW<pos INT, part STRING>, for a function that does not declare it."),
    /* The evaluator gives a call no more rows than this at a time. */
    TR_INT(entry_config, capacity, "async.capacity", .fallback = "100", .min = 1, .max = 1024,
           .doc = "The most lookups that an async function has under way, for each call site and worker."),
    TR_DURATION(entry_config, timeout_ms, "async.timeout", .fallback = "30s", .min = 1, .max = 86400000,
                .doc = "How long one try at a lookup may take."),
    TR_INT(entry_config, retries, "async.retries", .fallback = "0", .max = 1000,
           .doc = "How often a lookup that failed or timed out is tried again, before its row fails."),
    TR_INT(entry_config, cache_rows, "cache.max-rows", .min = 1, .max = 100000000,
           .doc = "Keeps this many results of a scalar or table function, the most recently used, for each call site "
                  "and worker. Without it there is no cache."),
    TR_DURATION(entry_config, cache_ttl_ms, "cache.ttl", .min = 1, .max = INT64_MAX / 2,
                .doc = "How long a cached result is used. Without it, for as long as it is kept."),
    {0},
};

/* NULL past the last. */
static const tr_language *language_at(size_t index)
{
    return index == 0 ? &tr_c_language : tr_hosted_languages[index - 1];
}

const tr_option *tr_registry_options(size_t index)
{
    if (index == 0)
        return entry_options;
    for (size_t i = 0; language_at(i); i++)
        if (language_at(i)->options && --index == 0)
            return language_at(i)->options;
    return NULL;
}

static tr_strings directories_of(const tr_registry *registry)
{
    return (tr_strings){registry->directories.items, registry->directories.count};
}

/* Asks each language in turn, or only the one that claims the entry. */
static int load(tr_registry *registry, tr_registration *registration, void *const *configs, tr_function **function,
                tr_error *error)
{
    const tr_language *claimant = NULL;
    for (size_t i = 0; language_at(i); i++)
        if (language_at(i)->claims && language_at(i)->claims(configs[i]))
            claimant = language_at(i);
    if (claimant && registration->classpath)
        return tr_fail(error, TR_CONFIG, "it has both a classpath and %s code; remove one", claimant->name);
    if (!claimant && !registration->classpath)
        return tr_fail(error, TR_CONFIG, "it needs a classpath, such as tailrace.examples.AddOne");

    TR_AUTO(tr_buffer) searched = {0};
    tr_nearest nearest = {.wanted = claimant ? "" : registration->classpath};
    for (size_t i = 0; language_at(i); i++) {
        const tr_language *language = language_at(i);
        if (claimant && language != claimant)
            continue;
        tr_function_search search = {directories_of(registry), registry->jars, &registry->arena,
                                     &registry->shared[i],     &searched,      &nearest};
        int found = language->find(registration, configs[i], &search, function, error);
        TR_TRY(found);
        if (found) {
            (*function)->language = language;
            return 0;
        }
    }
    return tr_fail(error, TR_CONFIG,
                   "%s was not found%s\nadd its place with --udf-path or --jar; these were searched:%s", nearest.wanted,
                   tr_nearest_hint(&nearest), tr_buffer_string(&searched));
}

/* A key that would have no effect is a mistake. */
static void check_keys_suit(const tr_function *function, tr_diagnostics *diagnostics)
{
    const tr_registration *registration = function->registration;
    tr_function_kind plain = tr_function_kind_of(function);
    for (size_t i = 0; i < registration->entry->count; i++) {
        const tr_node *member = registration->entry->items[i];
        bool of_cache = tr_starts_with(member->key, "cache.");
        if ((tr_starts_with(member->key, "async.") && plain == function->kind) ||
            (of_cache && plain != TR_SCALAR && plain != TR_TABLE))
            tr_diagnose(diagnostics, TR_PROBLEM, member->key_place,
                        "%s does not apply to %s, whose kind is %s; remove it", member->key, registration->name,
                        tr_function_kind_name(function->kind));
        else if (of_cache && !registration->cache_rows)
            tr_diagnose(diagnostics, TR_PROBLEM, member->key_place, "%s needs cache.max-rows beside it", member->key);
    }
}

static void add_entry(tr_registry *registry, const tr_node *entry, tr_diagnostics *diagnostics)
{
    tr_arena *arena = &registry->arena;
    entry_config config = {0};
    void *configs[LANGUAGE_LIMIT] = {0};
    tr_option_target targets[LANGUAGE_LIMIT + 1] = {{entry_options, &config}};
    size_t target_count = 1;
    for (size_t i = 0; language_at(i); i++) {
        configs[i] = tr_arena_zeroed(arena, language_at(i)->config_size);
        if (language_at(i)->options)
            targets[target_count++] = (tr_option_target){language_at(i)->options, configs[i]};
    }
    bool sound = tr_options_read_all(entry, "a user-defined function", targets, target_count, arena, diagnostics) == 0;
    if (!config.name)
        return;
    if (tr_registry_find(registry, config.name)) {
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(entry, "name"),
                    "function %s is registered twice; rename one", config.name);
        return;
    }

    tr_registration *registration = TR_NEW(arena, tr_registration, 1);
    *registration = (tr_registration){
        .entry = entry,
        .name = config.name,
        .classpath = config.classpath,
        .async_capacity = config.capacity,
        .async_timeout_ms = config.timeout_ms,
        .async_retries = config.retries,
        .cache_rows = config.cache_rows,
        .cache_ttl_ms = config.cache_ttl_ms,
    };
    tr_error error;
    if (config.options && tr_options_read_pairs(config.options, &registration->options, arena, diagnostics) < 0)
        sound = false;
    if (config.return_type && tr_type_parse(config.return_type, arena, &registration->return_type, NULL, &error) < 0) {
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(entry, "return-type"), "return-type: %s", error.message);
        sound = false;
    }
    tr_function *function = NULL;
    if (sound && load(registry, registration, configs, &function, &error) < 0) {
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(entry, "classpath"), "function %s: %s", config.name,
                    error.message);
        sound = false;
    }
    if (!sound)
        function = TR_NEW(arena, tr_function, 1);
    function->registration = registration;
    if (sound)
        check_keys_suit(function, diagnostics);
    TR_PUSH(registry->functions, function);
}

tr_registry *tr_registry_create(const tr_node *entries, tr_strings udf_path, tr_strings jars,
                                tr_diagnostics *diagnostics)
{
    tr_registry *registry = tr_alloc(sizeof *registry);
    tr_arena *arena = &registry->arena;
    for (size_t i = 0; i < udf_path.count; i++)
        TR_PUSH(registry->directories, tr_arena_string(arena, udf_path.items[i]));
    char *rest = tr_arena_string(arena, getenv("TAILRACE_UDF_PATH"));
    for (const char *directory; (directory = strsep(&rest, ":"));)
        if (*directory)
            TR_PUSH(registry->directories, directory);
    TR_PUSH(registry->directories, TR_UDF_DIRECTORY);

    const char **jar_paths = TR_NEW(arena, const char *, jars.count);
    for (size_t i = 0; i < jars.count; i++)
        jar_paths[i] = tr_arena_string(arena, jars.items[i]);
    registry->jars = (tr_strings){jar_paths, jars.count};

    if (!entries || entries->is_null)
        return registry;
    if (entries->kind != TR_NODE_LIST)
        tr_diagnose(diagnostics, TR_PROBLEM, entries->place,
                    "user-defined-function must be a list; start each entry with a dash, as in \"- name: inc\"");
    for (size_t i = 0; entries->kind == TR_NODE_LIST && i < entries->count; i++)
        add_entry(registry, entries->items[i], diagnostics);
    return registry;
}

void tr_registry_add_models(tr_registry *registry, const tr_node *entries, const char *directory,
                            tr_diagnostics *diagnostics)
{
    registry->models = entries ? tr_models_read(entries, directory, &registry->arena, diagnostics) : NULL;
}

void tr_registry_free(tr_registry *registry)
{
    if (!registry)
        return;
    for (size_t i = 0; i < registry->functions.count; i++) {
        tr_function *function = registry->functions.items[i];
        if (function->language && function->language->free_function)
            function->language->free_function(function);
    }
    for (size_t i = 0; language_at(i); i++)
        if (registry->shared[i] && language_at(i)->free_shared)
            language_at(i)->free_shared(registry->shared[i]);
    free(registry->functions.items);
    free(registry->directories.items);
    tr_arena_free(&registry->arena);
    free(registry);
}

const tr_function *tr_registry_find(const tr_registry *registry, const char *name)
{
    for (size_t i = 0; registry && i < registry->functions.count; i++)
        if (strcasecmp(registry->functions.items[i]->registration->name, name) == 0)
            return registry->functions.items[i];
    return registry ? tr_models_function(registry->models, name) : NULL;
}

void tr_registry_offer(const tr_registry *registry, tr_nearest *nearest)
{
    for (size_t i = 0; registry && i < registry->functions.count; i++)
        tr_nearest_offer(nearest, registry->functions.items[i]->registration->name);
}

void tr_registry_list(const tr_registry *registry, bool available, tr_listing_visitor *visit, void *context)
{
    for (size_t i = 0; i < registry->functions.count; i++) {
        const tr_function *function = registry->functions.items[i];
        for (size_t j = 0; j < function->signature_count; j++)
            visit(context, &(tr_listed_function){function->registration->name, function->registration->classpath,
                                                 function->language->name, tr_function_kind_name(function->kind),
                                                 function->signatures[j].text, j ? NULL : function->doc});
    }
    if (available)
        tr_native_list(directories_of(registry), visit, context);
}
