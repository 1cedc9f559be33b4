/*
 * The keys of a rule's output. A sink finds the row to update or delete by what the rule makes of the source's old
 * row, so whatever tells output rows apart must be computed from what old rows have.
 */
#include <ctype.h>

#include "transform/operators/rule/internal.h"

bool *tr_rule_reads(const tr_bound_rule *bound, const tr_expression *expression)
{
    bool *reads = TR_NEW(&bound->plan->program->arena, bool, bound->input->column_count);
    tr_expression_reads(expression, reads);
    return reads;
}

static bool *reads_of(const tr_bound_rule *bound, uint32_t column)
{
    return tr_rule_reads(bound, bound->plan->record.items[column].expression);
}

/* The first of these input columns that old rows lack, or NULL. A table with no key does not say: its rows will. */
static const char *lacked_by_old_rows(const tr_table *input, const bool *reads)
{
    for (uint32_t i = 0; !input->append_only && input->key.count && i < input->column_count; i++) {
        if (reads[i] && !input->columns[i].in_old_row)
            return input->columns[i].name;
    }
    return NULL;
}

const char *tr_bound_rule_full_identity(const tr_bound_rule *bound)
{
    TR_AUTO(tr_buffer) sql = {0};
    tr_buffer_add_string(&sql, "ALTER TABLE ");
    if (bound->input->schema) {
        tr_buffer_add_quoted(&sql, bound->input->schema, '"');
        tr_buffer_add_char(&sql, '.');
    }
    tr_buffer_add_quoted(&sql, bound->input->name, '"');
    return tr_arena_format(&bound->plan->program->arena, "%s REPLICA IDENTITY FULL;", tr_buffer_string(&sql));
}

static int check_key(const tr_bound_rule *bound, tr_diagnostics *diagnostics)
{
    const tr_table *input = bound->input, *output = bound->facts.output;
    tr_place place = tr_node_place(bound->rule->view.entry, output->key_chosen ? "primary-keys" : "projection");
    int status = 0;
    for (uint32_t i = 0; i < output->key.count && !input->append_only; i++) {
        uint32_t column = output->key.items[i];
        const tr_expression *expression = bound->plan->record.items[column].expression;
        const char *name = output->columns[column].name, *lacked = lacked_by_old_rows(input, reads_of(bound, column));
        if (lacked) {
            tr_diagnose(
                diagnostics, TR_PROBLEM, place,
                "the key column %s needs %s, which the old rows of %s lack, so an update or delete could not find "
                "its row; choose other primary-keys, or have the source send whole old rows: %s",
                name, lacked, input->full_name, tr_bound_rule_full_identity(bound));
            status = -1;
        } else if (expression->volatile_name) {
            tr_diagnose(
                diagnostics, TR_PROBLEM, place,
                "the key column %s calls %s, which is not deterministic, so an update or delete of %s could not "
                "find its row; choose other primary-keys, or declare your own function deterministic if it is",
                name, expression->volatile_name, input->full_name);
            status = -1;
        }
    }
    return status;
}

/* With no key, a row is found by all its values. */
static int check_keyless(const tr_bound_rule *bound, const char *dropped, tr_diagnostics *diagnostics)
{
    const tr_table *input = bound->input, *output = bound->facts.output;
    tr_place place = tr_node_place(bound->rule->view.entry, "projection");
    for (uint32_t i = 0; i < output->column_count && !input->append_only; i++) {
        const char *lacked = lacked_by_old_rows(input, reads_of(bound, i));
        if (lacked) {
            tr_diagnose(
                diagnostics, TR_PROBLEM, place,
                "this projection drops %s from the key of %s, and its old rows lack %s, so an update or delete "
                "could not find its row; project the key, name primary-keys that are computed from it, or have the "
                "source send whole old rows: %s",
                dropped, input->full_name, lacked, tr_bound_rule_full_identity(bound));
            return -1;
        }
        if (bound->facts.varies[i] && bound->rule->view.settings->sink_holds_rows) {
            tr_diagnose(diagnostics, TR_PROBLEM, place,
                        "%s comes out with no key, and its column %s differs from one event to the next, so the sink "
                        "could not find the row to update or delete; name primary-keys, or leave the column out",
                        input->full_name, output->columns[i].name);
            return -1;
        }
    }
    return 0;
}

static int review_filter(tr_bound_rule *bound, tr_diagnostics *diagnostics)
{
    const tr_rule *rule = bound->rule;
    const char *lacked = bound->filter ? lacked_by_old_rows(bound->input, tr_rule_reads(bound, bound->filter)) : NULL;
    bound->facts.filters_blindly = lacked != NULL;
    if (lacked && rule->scope.soft_delete)
        tr_diagnose(
            diagnostics, TR_WARNING, tr_node_place(rule->view.entry, "converter-after-transform"),
            "the filter needs %s, which the old rows of %s lack, so a log also gets soft deletes of rows that never "
            "passed it; have the source send whole old rows: %s",
            lacked, bound->input->full_name, tr_bound_rule_full_identity(bound));
    if (!lacked || rule->scope.keeping != TR_KEEPS_DELETED || !rule->view.settings->sink_holds_rows)
        return 0;
    tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(rule->view.entry, "write-mode"),
                "the filter needs %s, which the old rows of %s lack, so _deleted_at could not say when a row left it; "
                "have the source send whole old rows: %s",
                lacked, bound->input->full_name, tr_bound_rule_full_identity(bound));
    return -1;
}

static void describe_key(tr_bound_rule *bound, const tr_planner *planner)
{
    const tr_column_set key = planner->output->key;
    for (uint32_t i = 0; i < key.count; i++) {
        const tr_ast *ast = planner->columns.items[key.items[i]].ast;
        for (size_t at = ast->start; bound->facts.copied_from[key.items[i]] < 0 && at < ast->end; at++)
            if (!isspace((unsigned char)ast->source->text[at]))
                bound->facts.key_recipe = tr_hash(&ast->source->text[at], 1, bound->facts.key_recipe);
    }
}

/*
 * With no old row, the source's identity has not changed. Where it promises whole old rows and still sends none, only
 * its key can be trusted; if it has none, the rule's key is the user's word for what it is.
 */
static const bool *find_unchanged(const tr_bound_rule *bound)
{
    const tr_table *input = bound->input, *output = bound->facts.output;
    bool *unchanged = TR_NEW(&bound->plan->program->arena, bool, input->column_count), whole_old_rows = true;
    for (uint32_t i = 0; i < input->column_count; i++)
        whole_old_rows &= input->columns[i].in_old_row;
    for (uint32_t i = 0; i < input->column_count; i++)
        unchanged[i] = tr_column_set_has(input->key, i) || (input->columns[i].in_old_row && !whole_old_rows);
    for (uint32_t k = 0; !input->key.count && k < output->key.count; k++) {
        const bool *reads = reads_of(bound, output->key.items[k]);
        for (uint32_t i = 0; i < input->column_count; i++)
            unchanged[i] |= reads[i];
    }
    return unchanged;
}

int tr_rule_review_key(tr_bound_rule *bound, tr_planner *planner)
{
    const tr_rule *rule = bound->rule;
    tr_table *output = planner->output;
    bound->own_key = output->key.count != bound->input->key.count || !bound->plan->key_is_unique;
    output->key_deferrable &= output->key.count > 0;
    output->partial_needs_row |= bound->filter && !rule->view.settings->source_reads_back && !rule->scope.soft_delete;
    for (uint32_t i = 0; i < output->key.count; i++) {
        planner->output_columns[output->key.items[i]].not_null |= bound->own_key || output->key_chosen;
        if (bound->own_key)
            bound->plan->record.items[output->key.items[i]].tolerates &= ~TR_OLD_ABSENT;
    }
    bound->plan->unchanged = bound->filter || bound->own_key ? find_unchanged(bound) : NULL;
    /* A log is spared a delete for each plain row that a filter drops. A database must lose the row that it replaced.
     */
    bound->plan->takes_upserts = rule->view.settings->sink_holds_rows && !bound->own_key && !rule->scope.soft_delete;
    describe_key(bound, planner);
    TR_TRY(review_filter(bound, planner->diagnostics));
    return output->key.count ? check_key(bound, planner->diagnostics)
                             : check_keyless(bound, planner->missing_key, planner->diagnostics);
}
