/* `tailrace resnapshot` and `tailrace drop` */
#include "core/base/log.h"
#include "core/base/nearest.h"
#include "core/storage/directory.h"
#include "daemon/cli/command.h"
#include "daemon/service/report.h"
#include "pipeline/control/request.h"

/* By its full name or, if only one has it, by its own name. */
static int find_table(const tr_survey *survey, const char *wanted, const char **full_name, tr_error *error)
{
    tr_nearest nearest = {.wanted = wanted};
    size_t namesakes = 0;
    for (size_t i = 0; i < survey->tables.count; i++) {
        const tr_table *table = survey->tables.items[i];
        if (table->selection == TR_EXCLUDED)
            continue;
        tr_nearest_offer(&nearest, table->full_name);
        if (tr_same(table->full_name, wanted) || tr_same(table->name, wanted))
            *full_name = table->full_name;
        if (tr_same(table->full_name, wanted))
            return 0;
        namesakes += tr_same(table->name, wanted);
    }
    if (namesakes > 1)
        return tr_fail(error, TR_CONFIG, "several tables are named %s; give the schema too, as in %s", wanted,
                       *full_name);
    return namesakes ? 0 : tr_fail(error, TR_CONFIG, "the source has no table %s%s", wanted, tr_nearest_hint(&nearest));
}

static int resnapshot_sink(tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    arguments->launch.ends_only = true;
    TR_TRY(tr_command_load(&arguments->launch, &definition, error));
    tr_source *source = definition->source;
    if (!source->can_snapshot)
        return tr_fail(error, TR_CONFIG, "this %s source cannot send a table again", source->type->name);

    TR_AUTO(tr_diagnostics) ignored = {0};
    TR_AUTO(tr_survey) survey = {.arena = &arguments->arena};
    TR_TRY(source->type->inspect(source, false, &survey, &ignored, error));
    const char **names = TR_NEW(&arguments->arena, const char *, arguments->operands.count);
    for (size_t i = 0; i < arguments->operands.count; i++) {
        TR_TRY(find_table(&survey, arguments->operands.items[i], &names[i], error));
        if (tr_same(names[i], source->transient_table))
            return tr_fail(error, TR_CONFIG, "the source does not keep the rows of %s, so it cannot send them again",
                           names[i]);
    }

    const char *directory = definition->source_host.state_directory;
    for (size_t i = 0; i < arguments->operands.count; i++) {
        TR_TRY(tr_request_copy(directory, names[i], arguments->replace, error));
        if (tr_report_daemon_runs(directory))
            tr_log(TR_LOG_INFO, "the daemon will now copy %s again", names[i]);
        else
            tr_log(TR_LOG_INFO, "%s will be copied again by the next run with the state in %s", names[i], directory);
    }
    return 0;
}

int tr_command_resnapshot(tr_arguments *arguments, tr_error *error)
{
    return tr_command_each_sink(arguments, resnapshot_sink, error);
}

/* The position says what the source made, so it goes last: a drop that fails halfway can be run again. */
static int drop_sink(tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    arguments->launch.ends_only = true;
    TR_TRY(tr_command_load(&arguments->launch, &definition, error));
    tr_source *source = definition->source;
    tr_sink *sink = definition->sink;
    const char *directory = definition->source_host.state_directory;
    if (tr_report_daemon_runs(directory))
        return tr_fail(error, TR_CONFIG, "pipeline %s is running; stop it first", definition->settings.name);

    TR_AUTO(tr_checkpoint) committed = {0};
    TR_TRY(sink->type->peek(sink, &committed, error));
    if (source->type->drop)
        TR_TRY(source->type->drop(source, &committed, error));
    if (sink->type->forget)
        TR_TRY(sink->type->forget(sink, error));
    TR_TRY(tr_directory_clear(directory, "dead-letters.jsonl", error));
    tr_log(TR_LOG_INFO, "dropped pipeline %s; the data at the sink, and any dead letters, are untouched",
           definition->settings.name);
    return 0;
}

int tr_command_drop(tr_arguments *arguments, tr_error *error)
{
    return tr_command_each_sink(arguments, drop_sink, error);
}
