/* `tailrace verify` */
#include <inttypes.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/scope.h"
#include "core/storage/directory.h"
#include "daemon/cli/command.h"
#include "daemon/service/report.h"
#include "pipeline/control/request.h"
#include "pipeline/runtime/run.h"
#include "pipeline/verify/verify.h"

enum { EXIT_DIFFERS = 1, REPAIR_POLL_MS = 200 };

/* A tab or a line end in a name or a key must not pass for the end of a field. */
static void add_field(tr_buffer *line, const char *text, char end)
{
    for (const char *c = text; c && *c; c++)
        tr_buffer_printf(line, (unsigned char)*c < ' ' ? "\\x%02x" : "%c", *c);
    tr_buffer_add_char(line, end);
}

static int print_difference(const tr_table *table, const tr_difference *difference, tr_error *error)
{
    static const char *const kinds[] = {"missing", "extra", "differs", "missing column", "missing table"};
    TR_AUTO(tr_buffer) line = {0};
    if (tr_scope())
        add_field(&line, tr_scope(), '\t');
    add_field(&line, table->full_name, '\t');
    add_field(&line, kinds[difference->kind], '\t');
    add_field(&line, difference->key, '\t');
    add_field(&line, difference->columns, '\n');
    return tr_command_print(&line, error);
}

static void clear_verification(tr_verification *verification)
{
    tr_map_free(&verification->to_copy);
}
TR_DEFINE_AUTO_VALUE(tr_verification, clear_verification)

/* Views are built anew in a scratch directory inside the real state, which has room for them. An interrupted
 * verification leaves it to the next one, or to `drop`. */
static int verify_once(const tr_launch *launch, tr_verification *verification, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    TR_TRY(tr_command_load(launch, &definition, error));
    const char *scratch =
        tr_arena_format(&definition->arena, "%s/" TR_VERIFY_DIRECTORY, definition->source_host.state_directory);
    definition->source_host.state_directory = scratch;
    int lock;
    TR_TRY(tr_directory_lock(scratch, "verify", &lock, error));
    clear_verification(verification);
    *verification = (tr_verification){0};
    int result = tr_directory_clear(scratch, "verify.lock", error) < 0
                     ? -1
                     : tr_verify(definition, print_difference, verification, error);
    tr_error cleared;
    if (tr_directory_clear(scratch, NULL, &cleared) < 0)
        tr_log(TR_LOG_WARNING, "%s", cleared.message);
    close(lock);
    return result;
}

static void count_request(void *count, TR_UNUSED const char *path, TR_UNUSED const char *table_name,
                          TR_UNUSED bool replaces)
{
    ++*(size_t *)count;
}

/* A new copy changes only the rows that differ, and is the one way to mend them that is safe beside a running daemon.
 * Once the daemon has begun it, the next verification waits for its end. */
static int repair(const tr_launch *launch, const tr_verification *verification, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    tr_launch once = *launch;
    once.until_caught_up = true;
    TR_TRY(tr_command_load(&once, &definition, error));
    const char *directory = definition->source_host.state_directory;
    TR_MAP_EACH (entry, &verification->to_copy) {
        tr_log(TR_LOG_INFO, "repairing with a new copy of %s", entry->key);
        TR_TRY(tr_request_copy(directory, entry->key, false, error));
    }
    while (tr_report_daemon_runs(directory)) {
        size_t waiting = 0;
        tr_requests_each(directory, count_request, &waiting);
        if (!waiting)
            return 0;
        usleep(REPAIR_POLL_MS * 1000);
    }
    tr_log(TR_LOG_INFO, "no daemon has its state in %s, so the pipeline runs here until it has caught up", directory);
    return tr_command_catch_up(definition, error);
}

/* Returns 1 for a sink that cannot be read, which must not fail the verification of the others. */
static int passes_over(const tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    tr_launch launch = arguments->launch;
    launch.ends_only = true;
    TR_TRY(tr_command_load(&launch, &definition, error));
    if (!definition->sink->type->compare)
        tr_log(TR_LOG_WARNING, "not verified, since a %s sink has no tables to compare", definition->sink->type->name);
    return !definition->sink->type->compare;
}

static int verify_sink(tr_arguments *arguments, tr_error *error)
{
    int passed_over = arguments->among_others ? passes_over(arguments, error) : 0;
    if (passed_over)
        return TR_MIN(passed_over, 0);
    TR_AUTO(tr_verification) verification = {0};
    TR_TRY(verify_once(&arguments->launch, &verification, error));
    if (verification.sink_is_behind)
        tr_log(TR_LOG_WARNING,
               "no daemon is running and the sink is behind the source, so differences may be only lag");
    if (verification.differences && arguments->repair) {
        TR_TRY(repair(&arguments->launch, &verification, error));
        TR_TRY(verify_once(&arguments->launch, &verification, error));
    }
    if (verification.differences)
        tr_log(TR_LOG_WARNING, "differences: %" PRIu64 "%s", verification.differences,
               arguments->repair ? ", even after a new copy; look for a trigger or another writer at the sink"
                                 : "; --repair mends them");
    if (verification.rejected)
        tr_log(TR_LOG_WARNING,
               "rows that cannot be computed or stored, and so are not at the sink as the source has them: %" PRIu64
               "; the dead letters say why",
               verification.rejected);
    if (verification.differences || verification.rejected)
        return EXIT_DIFFERS;
    if (verification.tables_skipped)
        tr_log(TR_LOG_WARNING, "no difference was found, but tables were not verified: %zu",
               verification.tables_skipped);
    else
        tr_log(TR_LOG_INFO, "the sink equals the pipeline applied to the source");
    return 0;
}

int tr_command_verify(tr_arguments *arguments, tr_error *error)
{
    return tr_command_each_sink(arguments, verify_sink, error);
}
