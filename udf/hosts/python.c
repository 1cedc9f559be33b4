/* Python functions. The worker turns annotations into signatures, among which the choice is made as for C. */
#include <dirent.h>
#include <unistd.h>

#include "udf/hosts/hosted.h"

typedef struct {
    const char *code, *executable;
    tr_strings files;
} python_config;

static const tr_option options[] = {
    TR_STRING(python_config, code, "python-code", .verbatim = true,
              .doc = "Python: source code that defines `eval`, in place of a classpath."),
    TR_STRING(python_config, executable, "python-executable",
              .doc = "Python: the interpreter, such as that of a virtual environment. The default is python3."),
    TR_STRINGS(python_config, files, "python-files", .doc = "Python: a list of folders and zip files to import from."),
    {0},
};

static const tr_runtime runtime = {"Python", "python",
                                   "install Python 3.9 or later, or name an interpreter with python-executable"};

static bool claims(const void *config)
{
    return ((const python_config *)config)->code;
}

/* Whether the classpath starts with a module or package of the UDF path. Offers the others, with the same ending. */
static bool is_on_path(const char *classpath, const tr_function_search *search)
{
    size_t wanted = strcspn(classpath, ".");
    bool found = false, guesses = !search->nearest->best; /* a name that exists is the better hint */
    for (size_t i = 0; i < search->directories.count && !found; i++) {
        DIR *folder = opendir(search->directories.items[i]);
        for (const struct dirent *entry; folder && !found && (entry = readdir(folder));) {
            size_t length = strcspn(entry->d_name, ".");
            const char *suffix = entry->d_name + length;
            if (!length || (*suffix ? strcmp(suffix, ".py") != 0 : entry->d_type == DT_REG))
                continue;
            found = length == wanted && strncmp(entry->d_name, classpath, length) == 0;
            if (!found && guesses)
                tr_nearest_offer_stem(search->nearest, wanted, tr_arena_copy(search->arena, entry->d_name, length),
                                      search->arena);
        }
        if (folder)
            closedir(folder);
    }
    return found;
}

static void list_places(const python_config *config, const tr_function_search *search)
{
    const char *separator = "\n  a Python module.attribute in ";
    const tr_strings lists[] = {config->files, search->directories};
    for (size_t i = 0; i < TR_COUNT(lists); i++)
        for (size_t j = 0; j < lists[i].count; j++, separator = ", ")
            tr_buffer_printf(search->searched, "%s%s", separator, lists[i].items[j]);
    if (config->executable)
        tr_buffer_printf(search->searched, ", or among the packages of %s", config->executable);
}

static int pool_for(const python_config *config, const tr_function_search *search, tr_worker_pool **pool,
                    tr_error *error)
{
    const char *host = tr_hosted_file("python/tailrace-host.pyz", search->arena);
    if (access(host, R_OK) < 0)
        return tr_fail(error, TR_CONFIG, "the Python host, %s, is missing; install tailrace again", host);
    /* No buffered prints, and no __pycache__ on the UDF path. */
    const char *start[] = {config->executable ? config->executable : "python3", "-u", "-B", "-X", "utf8", host};
    const char **command =
        TR_NEW(search->arena, const char *, TR_COUNT(start) + config->files.count + search->directories.count);
    memcpy(command, start, sizeof start);
    size_t count = TR_COUNT(start);
    for (size_t i = 0; i < config->files.count; i++) {
        if (access(config->files.items[i], R_OK) < 0)
            return tr_fail_errno(error, "python-files: cannot read %s", config->files.items[i]);
        command[count++] = config->files.items[i];
    }
    for (size_t i = 0; i < search->directories.count; i++)
        command[count++] = search->directories.items[i];
    *pool = tr_worker_pool_get(search->shared, &runtime, (tr_strings){command, count}, (tr_descriptors){0});
    return 0;
}

static int find(const tr_registration *registration, const void *settings, const tr_function_search *search,
                tr_function **function, tr_error *error)
{
    const python_config *config = settings;
    list_places(config, search);
    if (!config->code && !config->executable && !config->files.count && !is_on_path(registration->classpath, search))
        return 0;
    tr_worker_pool *pool = NULL;
    TR_TRY(pool_for(config, search, &pool, error));
    tr_hosted_function *hosted;
    int found = tr_hosted_describe(pool, registration, registration->classpath, config->code, search, &hosted, error);
    if (found <= 0)
        return found;
    tr_signature *signatures = TR_NEW(search->arena, tr_signature, hosted->base.signature_count);
    for (size_t i = 0; i < hosted->base.signature_count; i++)
        TR_TRY(tr_signature_parse(hosted->base.signatures[i].text, search->arena, &signatures[i], error));
    hosted->base.signatures = signatures;
    tr_hosted_depends_on(hosted, config->executable, search->arena);
    *function = &hosted->base;
    return 1;
}

static int bind_call(const tr_function *function, const tr_type *const *arguments, tr_arena *arena,
                     tr_bound_function *bound, tr_error *error)
{
    tr_overload chosen;
    TR_TRY(tr_overload_choose(bound->name, function->signatures, function->signature_count, arguments,
                              bound->argument_count, arena, &chosen, error));
    bound->parameters = chosen.parameters;
    bound->result = chosen.result;
    tr_hosted_site(bound, arguments, arena);
    return tr_hosted_complete(bound, arena, error);
}

const tr_language tr_python_language = {
    .name = "Python",
    .options = options,
    .config_size = sizeof(python_config),
    .claims = claims,
    .find = find,
    .bind = bind_call,
    .open = tr_hosted_open,
    .free_shared = tr_worker_pools_free,
};
