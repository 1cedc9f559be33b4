/* `tailrace cutover`: says what the pipeline makes of each table. connectors/postgres/cutover does the rest. */
#include "connectors/postgres/cutover/cutover.h"

#include "core/base/log.h"
#include "daemon/cli/command.h"
#include "daemon/service/report.h"
#include "pipeline/runtime/run.h"

/* Why the sink table is not one that an application could take for the source's; or NULL. */
static const char *find_obstacle(const tr_plan *plan, const tr_table *destination, const tr_map *shared)
{
    if (tr_map_get(shared, destination->full_name))
        return "other tables are routed to its sink table too";
    return plan->result.mode == TR_MIRROR ? NULL : "its sink table keeps rows that the source no longer has";
}

static const tr_cutover_column *map_columns(const tr_plan *plan, tr_arena *arena)
{
    const tr_table *input = plan->input, *output = plan->result.table;
    const int32_t *from = plan->result.copied_from;
    tr_cutover_column *columns = TR_NEW(arena, tr_cutover_column, input->column_count);
    for (uint32_t i = 0; i < input->column_count; i++) {
        int namesake = tr_table_find(output, input->columns[i].name);
        if (namesake >= 0 && (!from || from[namesake] == (int32_t)i || from[namesake] < 0))
            columns[i] = (tr_cutover_column){output->columns[namesake].name, from && from[namesake] < 0};
        for (uint32_t at = 0; from && (!columns[i].name || columns[i].computed) && at < output->column_count; at++)
            if (from[at] == (int32_t)i)
                columns[i] = (tr_cutover_column){output->columns[at].name};
    }
    return columns;
}

static int list_tables(const tr_definition *definition, const tr_outline *outline, tr_cutover_tables *tables,
                       tr_arena *arena, tr_error *error)
{
    TR_AUTO(tr_map) taken = {0}, shared = {0};
    TR_MAP_EACH (entry, &outline->plans) {
        const tr_plan *plan = entry->value;
        const tr_table *destinations;
        size_t count = 0;
        if (plan->result.table && !tr_same(entry->key, definition->source->transient_table))
            TR_TRY(tr_router_apply(&definition->routes, plan->input, arena, &destinations, &count, error));
        for (size_t i = 0; i < count; i++) {
            tr_map_put(tr_map_get(&taken, destinations[i].full_name) ? &shared : &taken, destinations[i].full_name,
                       entry);
            TR_PUSH(*tables, (tr_cutover_table){plan->input, &destinations[i], map_columns(plan, arena)});
        }
    }
    for (size_t i = 0; i < tables->count; i++)
        tables->items[i].obstacle = find_obstacle(tr_map_get(&outline->plans, tables->items[i].source->full_name),
                                                  tables->items[i].sink, &shared);
    return 0;
}

static int cut_over(const tr_definition *definition, tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_checked) checked = {0};
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    TR_AUTO(tr_buffer) out = {0};
    TR_TRY(tr_check(definition, &(tr_check_request){0}, &checked, &diagnostics, error));
    if (diagnostics.problems)
        return tr_diagnostics_report(&diagnostics, error);
    tr_cutover_tables tables = {0};
    if (arguments->among_others)
        tr_buffer_printf(&out, "-- sink %s\n", arguments->launch.sink);
    int result = list_tables(definition, &checked.outline, &tables, &arguments->arena, error) < 0
                     ? -1
                     : tr_pg_cut_over(definition->source, definition->sink, tables, arguments->sql, &out, error);
    free(tables.items);
    tr_error unprinted;
    return tr_command_print(&out, result < 0 ? &unprinted : error) < 0 ? -1 : result;
}

static int cutover_sink(tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    arguments->launch.until_caught_up = true;
    TR_TRY(tr_command_load(&arguments->launch, &definition, error));
    const char *source = definition->source->type->name, *sink = definition->sink->type->name;
    if (arguments->among_others && !tr_same(sink, "postgres")) {
        tr_log(TR_LOG_INFO, "skipped, since it is not PostgreSQL");
        return 0;
    }
    if (!tr_same(source, "postgres") || !tr_same(sink, "postgres"))
        return tr_fail(error, TR_CONFIG, "cutover is from PostgreSQL to PostgreSQL, and this pipeline is from %s to %s",
                       source, sink);
    if (!arguments->sql && tr_report_daemon_runs(definition->source_host.state_directory))
        return tr_fail(error, TR_CONFIG, "pipeline %s is running; stop it first, and cutover will catch up by itself",
                       definition->settings.name);
    if (!arguments->sql)
        TR_TRY(tr_command_catch_up(definition, error));
    return cut_over(definition, arguments, error);
}

int tr_command_cutover(tr_arguments *arguments, tr_error *error)
{
    return tr_command_each_sink(arguments, cutover_sink, error);
}
