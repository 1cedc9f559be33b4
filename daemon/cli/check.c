/* `tailrace check` */
#include "core/base/secret.h"
#include "daemon/cli/command.h"
#include "pipeline/runtime/run.h"

static void describe_table(tr_buffer *out, const tr_table *table)
{
    int width = 0;
    for (uint32_t i = 0; i < table->column_count; i++)
        width = TR_MAX(width, (int)strlen(table->columns[i].name));
    tr_buffer_printf(out, "%s%s", out->length ? "\n" : "", table->full_name);
    for (uint32_t i = 0; i < table->key.count; i++)
        tr_buffer_printf(out, "%s%s", i ? ", " : " (key: ", table->columns[table->key.items[i]].name);
    tr_buffer_add_string(out, table->key.count ? ")\n" : " (no key)\n");
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_column *column = &table->columns[i];
        tr_buffer_printf(out, "  %-*s  ", width, column->name);
        tr_type_print(out, column->type);
        tr_buffer_add_string(out, column->not_null ? " NOT NULL" : "");
        tr_buffer_printf(out, column->native ? "  -- %s\n" : "\n", column->native);
    }
}

static int check_sink(tr_arguments *arguments, tr_error *error)
{
    TR_AUTO(tr_definition) *definition = NULL;
    TR_TRY(tr_command_load(&arguments->launch, &definition, error));

    TR_AUTO(tr_buffer) out = {0};
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    TR_AUTO(tr_checked) checked = {0};
    tr_check_request request = {arguments->offline, .forecast = true, .notes = true,
                                .sql = arguments->sql ? &out : NULL};
    int looked = tr_check(definition, &request, &checked, &diagnostics, error);
    if (looked < 0 && diagnostics.problems)
        tr_diagnose_error(&diagnostics, error);
    if (looked == 0 && !checked.survey.complete && !arguments->sql)
        tr_diagnose(&diagnostics, TR_NOTE, TR_NOWHERE, "%s",
                    arguments->offline
                        ? "offline, so the servers and their tables were not checked"
                        : "this source cannot list all its tables: a rule is checked when its table appears");
    /* The script is what mends the problems, so with --sql they are no failure. */
    for (size_t i = 0; arguments->sql && looked == 0 && i < diagnostics.list.count; i++)
        diagnostics.list.items[i].severity = TR_MIN(diagnostics.list.items[i].severity, TR_WARNING);
    int result = tr_diagnostics_report(&diagnostics, error) < 0 ? -1 : looked;

    if (!arguments->sql)
        TR_MAP_EACH (entry, &checked.outline.shapes)
            describe_table(&out, entry->value);
    TR_AUTO(tr_buffer) masked = {0};
    if (arguments->among_others)
        tr_buffer_printf(&masked, "-- sink %s\n", arguments->launch.sink);
    tr_buffer_add_string(&out, arguments->among_others ? "\n" : "");
    tr_secret_mask(&masked, tr_buffer_string(&out));
    TR_TRY(tr_command_print(&masked, error));
    return result;
}

int tr_command_check(tr_arguments *arguments, tr_error *error)
{
    return tr_command_each_sink(arguments, check_sink, error);
}
