/* `tailrace reload`, and `tailrace replay`, which is a reload with one more request. */
#include <dirent.h>

#include "core/base/log.h"
#include "daemon/cli/command.h"
#include "daemon/service/reload_request.h"
#include "daemon/service/report.h"
#include "pipeline/control/request.h"
#include "pipeline/runtime/run.h"

/* Daemons that share a state directory are standbys, so each directory has one. One daemon may have several. */
typedef struct {
    TR_LIST(const char *) directories;
    TR_LIST(int64_t) pids;
} daemons;

static void daemons_clear(daemons *self)
{
    free(self->directories.items);
    free(self->pids.items);
}
TR_DEFINE_AUTO_VALUE(daemons, daemons_clear)

static int add_daemon(daemons *found, const char *directory, tr_error *error)
{
    TR_AUTO(json_t) *report = NULL;
    if (!tr_report_daemon_runs(directory))
        return 0;
    TR_TRY(tr_report_read(directory, &report, error));
    for (size_t i = 0; i < found->pids.count; i++)
        if (found->pids.items[i] == tr_number_in(report, "pid"))
            return 0;
    TR_PUSH(found->pids, tr_number_in(report, "pid"));
    TR_PUSH(found->directories, directory);
    return 0;
}

/* The daemon has the sinks of the earlier file, which may be others. */
static int find_daemons(const char *home, daemons *found, tr_arena *arena, tr_error *error)
{
    const char *folder = tr_arena_format(arena, "%s" TR_SINKS_SUFFIX, home);
    int result = add_daemon(found, home, error);
    DIR *sinks = opendir(folder);
    for (const struct dirent *entry; result == 0 && sinks && (entry = readdir(sinks));)
        if (entry->d_name[0] != '.')
            result = add_daemon(found, tr_arena_format(arena, "%s/%s", folder, entry->d_name), error);
    if (sinks)
        closedir(sinks);
    return result;
}

static int load_any_sink(tr_arguments *arguments, tr_definition **definition, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_launch launch = arguments->launch;
    launch.ends_only = true;
    tr_strings names = tr_launch_sinks(&launch, &arguments->arena, &diagnostics);
    launch.sink = names.count ? names.items[0] : NULL;
    if (diagnostics.problems || !(*definition = tr_definition_read(&launch, &diagnostics)))
        return tr_diagnostics_report(&diagnostics, error);
    return 0;
}

int tr_command_reload(tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    TR_AUTO(daemons) found = {0};
    if (load_any_sink(arguments, &definition, error) < 0)
        return tr_fail(error, error->kind, "%s; no daemon was asked to take this file", error->message);
    TR_TRY(find_daemons(definition->home, &found, &arguments->arena, error));
    if (!found.directories.count)
        return tr_fail(error, TR_CONFIG,
                       "no daemon is running with the state in %s; give the --state-dir that it has, and keep "
                       "pipeline.name as it was",
                       definition->home);
    for (size_t i = 0; i < found.directories.count; i++)
        TR_TRY(tr_reload_ask(found.directories.items[i], error));
    return 0;
}

static int replay_sink(tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    arguments->launch.until_caught_up = true;
    TR_TRY(tr_command_load(&arguments->launch, &definition, error));
    const char *directory = definition->source_host.state_directory;
    TR_TRY(tr_request_replay(directory, error));
    bool by_daemon = tr_report_daemon_runs(directory);
    int result = by_daemon ? tr_reload_ask(directory, error) : tr_command_catch_up(definition, error);
    if (result < 0)
        tr_replay_request_remove(directory);
    else if (by_daemon)
        tr_log(TR_LOG_INFO, "the daemon %s the dead letters; its log says how many",
               tr_replay_is_requested(directory) ? "will replay" : "has replayed");
    return result;
}

int tr_command_replay(tr_arguments *arguments, tr_error *error)
{
    return tr_command_each_sink(arguments, replay_sink, error);
}
