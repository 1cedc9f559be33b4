/*
 * A rule against one version of a table. The planner of views does most of it. This adds what only rules have:
 * pseudo-columns, a column that replaces its namesake, a filter that sees the output, and rows with absent cells.
 */
#include "core/cdc/outbox.h"
#include "transform/operators/rule/internal.h"
#include "transform/sql/bind/forms.h"

typedef enum { NAMESPACE, SCHEMA, TABLE, DATABASE, EVENT_TYPE, EVENT_TIME, METADATA } pseudo_kind;

typedef struct {
    const char *name;
    pseudo_kind kind;
    bool listed; /* it exists only if the source's metadata.list has it */
    tr_metadata_cell cell;
    tr_kind type; /* of that cell */
} pseudo_column;

static const pseudo_column pseudo_columns[] = {
    {"__namespace_name__", NAMESPACE},
    {"__schema_name__", SCHEMA},
    {"__table_name__", TABLE},
    {"__data_event_type__", EVENT_TYPE},
    {"op_ts", EVENT_TIME, true},
    {"database_name", DATABASE, true},
    {"schema_name", SCHEMA, true},
    {"table_name", TABLE, true},
    {"position", METADATA, true, TR_META_POSITION, TR_STRING},
    {"transaction_id", METADATA, true, TR_META_TRANSACTION, TR_BIGINT},
    {"topic", METADATA, true, TR_META_TOPIC, TR_STRING},
    {"partition", METADATA, true, TR_META_PARTITION, TR_INT},
    {"offset", METADATA, true, TR_META_OFFSET, TR_BIGINT},
    {"timestamp", METADATA, true, TR_META_TIMESTAMP, TR_TIMESTAMP_LTZ},
    {"headers", METADATA, true, TR_META_HEADERS, TR_MAP},
};

typedef struct {
    tr_planner planner; /* first, so that the binder's context is both */
    tr_bound_rule *bound;
    bool in_filter;
} binding;

static bool is_available(const binding *state, const pseudo_column *pseudo)
{
    tr_strings metadata = state->bound->rule->view.settings->metadata;
    for (size_t i = 0; i < metadata.count; i++) {
        if (tr_same(metadata.items[i], pseudo->name))
            return true;
    }
    return !pseudo->listed;
}

static const pseudo_column *find_pseudo(const char *name)
{
    for (size_t i = 0; i < TR_COUNT(pseudo_columns); i++) {
        if (tr_same(pseudo_columns[i].name, name))
            return &pseudo_columns[i];
    }
    return NULL;
}

static const tr_expression *bind_metadata(tr_planner *planner, const tr_ast *ast, const pseudo_column *pseudo)
{
    enum { MILLISECOND_DIGITS = 3 };
    const tr_type *text = tr_type_of(TR_STRING);
    const tr_type *type = pseudo->type == TR_MAP ? tr_type_map(planner->arena, text, text)
                          : pseudo->type == TR_TIMESTAMP_LTZ
                              ? tr_type_sized(planner->arena, pseudo->type, MILLISECOND_DIGITS, 0)
                              : tr_type_of(pseudo->type);
    const tr_expression **supplied = &planner->plan->metadata[pseudo->cell];
    if (!*supplied)
        *supplied = tr_expression_new(planner->plan->program, TR_STEP_SUPPLIED, type, ast, NULL, 0);
    return *supplied;
}

static const tr_expression *bind_pseudo(binding *state, const tr_ast *ast, pseudo_kind kind)
{
    tr_view_plan *plan = state->planner.plan;
    if (kind == EVENT_TYPE || kind == EVENT_TIME) {
        const tr_expression **supplied = kind == EVENT_TYPE ? &plan->event_type : &plan->event_time;
        if (!*supplied)
            *supplied = tr_expression_new(plan->program, TR_STEP_SUPPLIED,
                                          tr_type_of(kind == EVENT_TYPE ? TR_STRING : TR_BIGINT), ast, NULL, 0);
        return *supplied;
    }
    const tr_table *input = plan->input;
    const char *names[] = {input->namespace_, input->schema, input->name,
                           input->database ? input->database : input->namespace_};
    const char *name = tr_arena_string(state->planner.arena, names[kind] ? names[kind] : "");
    return tr_make_constant(&state->planner.rows, ast, tr_type_of(TR_STRING), tr_bytes_value(name, strlen(name)));
}

static int refuse_name(binding *state, const tr_ast *ast)
{
    tr_planner *planner = &state->planner;
    tr_nearest nearest = {.wanted = ast->text};
    for (size_t i = 0; state->in_filter && i < planner->columns.count; i++)
        tr_nearest_offer(&nearest, planner->columns.items[i].name);
    for (size_t i = 0; i < TR_COUNT(pseudo_columns); i++) {
        if (is_available(state, &pseudo_columns[i]))
            tr_nearest_offer(&nearest, pseudo_columns[i].name);
    }
    const char *hint = NULL;
    if (find_pseudo(ast->text))
        hint = "; for the metadata column, add it to the source's metadata.list";
    else if (tr_same(ast->text, "row_kind"))
        hint = "; the kind of change is __data_event_type__";
    else if (!state->in_filter && tr_plan_find_selected(planner, ast->text, false) >= 0)
        hint = "; a projection sees only the source's columns, so repeat the expression";
    return tr_plan_refuse_name(planner, ast, &nearest, hint);
}

static tr_selected *find_output(tr_planner *planner, const tr_ast *name)
{
    int index = tr_plan_find_selected(planner, name->text, planner->any_case && !name->quoted);
    return index < 0 ? NULL : &planner->columns.items[index];
}

/* Whether the tree is table.column. If a column has the table's name, its field is meant instead. */
static bool is_qualified(tr_planner *planner, const tr_ast *ast)
{
    const tr_ast *owner = ast->kind == TR_AST_FIELD ? ast->children[0] : NULL;
    return owner && owner->kind == TR_AST_NAME && tr_same(owner->text, planner->plan->input->name) &&
           !tr_plan_find_column(planner, owner) && !find_output(planner, owner);
}

static int resolve(tr_binder *binder, const tr_ast *ast, const tr_expression **expression)
{
    binding *state = binder->context;
    tr_planner *planner = &state->planner;
    if (ast->kind != TR_AST_NAME && !is_qualified(planner, ast))
        return 0;
    tr_selected *output = state->in_filter && ast->kind == TR_AST_NAME ? find_output(planner, ast) : NULL;
    tr_scope_column *column = tr_plan_find_column(planner, ast);
    const pseudo_column *pseudo = find_pseudo(ast->text);
    if (output) {
        *expression = output->expression = tr_expression_shared(binder->program, output->expression);
    } else if (column) {
        *expression = tr_plan_read(planner, column);
        column->named |= !state->in_filter;
    } else if (pseudo && is_available(state, pseudo)) {
        *expression =
            pseudo->kind == METADATA ? bind_metadata(planner, ast, pseudo) : bind_pseudo(state, ast, pseudo->kind);
    } else {
        return refuse_name(state, ast);
    }
    return *expression ? 1 : -1;
}

/* A name that is already there is given the new column in its place. */
static void add_column(tr_planner *planner, tr_selected column)
{
    int index = tr_plan_find_selected(planner, column.name, column.any_case);
    if (index < 0) {
        TR_PUSH(planner->columns, column);
    } else {
        column.name = planner->columns.items[index].name;
        planner->columns.items[index] = column;
    }
}

/* In `MD5(email) AS email, *` the star would put the plain value back. */
static int guard_earlier_column(tr_planner *planner, const tr_scope_column *column)
{
    const tr_view_plan *plan = planner->plan;
    int index = tr_plan_find_selected(planner, column->name, true);
    const tr_selected *earlier = index < 0 ? NULL : &planner->columns.items[index];
    if (!earlier || !earlier->expression || earlier->bare == column ||
        tr_plan_look_up(planner, earlier->name, earlier->any_case) != column)
        return 0;
    bool refused = plan->program->dialect->guards_masks;
    tr_diagnose(planner->diagnostics, refused ? TR_PROBLEM : TR_WARNING, tr_node_place(plan->view->entry, "projection"),
                "* replaces the %s before it with the plain column of %s; put * first, or write * EXCEPT (%s)",
                column->name, plan->input->full_name, column->name);
    return refused ? -1 : 0;
}

static int add_star(tr_planner *planner, const tr_query_item *star)
{
    tr_scope_column **columns = tr_plan_star(planner, star);
    int status = columns ? 0 : -1;
    for (tr_scope_column *column; columns && (column = *columns); columns++) {
        status |= guard_earlier_column(planner, column);
        add_column(planner,
                   (tr_selected){column->name, star->ast, tr_plan_read(planner, column), column, -1, column->not_null});
    }
    return status;
}

/* The pseudo-column that an output column is, or NULL. */
static const pseudo_column *pseudo_of(const tr_selected *column)
{
    return column->ast->kind == TR_AST_NAME && !column->bare ? find_pseudo(column->ast->text) : NULL;
}

static int add_expression(tr_planner *planner, const tr_query_item *item)
{
    tr_selected column = tr_plan_select(planner, item);
    const pseudo_column *pseudo = pseudo_of(&column);
    column.not_null |= pseudo && pseudo->kind != METADATA;
    column.names_origin = pseudo && pseudo->kind <= DATABASE;
    add_column(planner, column);
    return column.expression ? 0 : -1;
}

static bool varies(const tr_expression *expression)
{
    return expression && (expression->volatile_name || expression->reads_supplied);
}

static bool has_ledger(const tr_bound_rule *bound)
{
    return tr_keeping_needs_ledger(bound->rule->scope.keeping) && bound->rule->view.settings->sink_holds_rows;
}

/*
 * Where a cell that it reads is absent, so is a computed column, and the sink keeps its value. That is wrong if
 * something else that it reads has changed, unless the source sends the row again whole.
 *
 * An old row that cannot be computed was never delivered as it stands. It must not hold up the update that mends it, or
 * its delete, so long as its key is known.
 */
static void describe_computed(tr_bound_rule *bound, uint32_t index, tr_column *column, bool *whole)
{
    const tr_table *input = bound->input;
    const tr_column_set key = bound->plan->output->key;
    tr_term *term = &bound->plan->record.items[index];
    const bool *reads = tr_rule_reads(bound, term->expression);
    uint32_t read_count = varies(term->expression);
    column->in_old_row = true;
    for (uint32_t i = 0; i < input->column_count; i++) {
        if (!reads[i])
            continue;
        read_count++;
        column->in_old_row &= input->columns[i].in_old_row;
        column->may_be_absent |= input->columns[i].may_be_absent;
    }
    /* Over one column that did not change, the result has not changed either, and a ledger has it. */
    bool remembered = read_count <= 1 && has_ledger(bound);
    for (uint32_t i = 0; !remembered && i < input->column_count; i++)
        whole[i] |= reads[i];
    term->tolerates = read_count <= 1 || bound->rule->view.settings->source_reads_back ? TR_ANY_ABSENT : TR_OLD_ABSENT;
    if (key.count && !tr_column_set_has(key, index) && !term->expression->volatile_name)
        term->tolerates |= TR_OLD_FAILED;
    /* A model's answer for an old row would cost a request, and need not be what it was. */
    if (key.count && !tr_column_set_has(key, index) && term->expression->asks_model) {
        term->tolerates |= TR_OLD_SKIPPED;
        column->in_old_row = false;
    }
}

static void describe_columns(tr_bound_rule *bound, tr_planner *planner, bool *whole)
{
    tr_view_plan *plan = bound->plan;
    uint32_t count = plan->output->column_count;
    int32_t *copied_from = TR_NEW(planner->arena, int32_t, count);
    bool *varying = TR_NEW(planner->arena, bool, count), *named = TR_NEW(planner->arena, bool, planner->scope.count);
    tr_value *deleted_row = TR_NEW(planner->arena, tr_value, count);
    plan->passes_rows = count == bound->input->column_count;
    for (uint32_t i = 0; i < count; i++) {
        tr_term *term = &plan->record.items[i];
        copied_from[i] = tr_expression_input_index(term->expression);
        term->tolerates = TR_ANY_ABSENT;
        term->name = tr_arena_format(planner->arena, "column %s", plan->output->columns[i].name);
        if (!term->untouched)
            describe_computed(bound, i, &planner->output_columns[i], whole);
        plan->passes_rows &= copied_from[i] == (int32_t)i;
        varying[i] = varies(term->expression);
        const pseudo_column *pseudo = pseudo_of(&planner->columns.items[i]);
        bool names_event = pseudo && pseudo->kind == EVENT_TYPE;
        deleted_row[i] = names_event ? tr_bytes_value("-D", 2) : (tr_value){.state = TR_ABSENT};
        if (names_event)
            bound->facts.deleted_row = deleted_row;
    }
    for (size_t i = 0; i < planner->scope.count; i++)
        named[i] = planner->scope.items[i].named;
    bound->facts.output = plan->output;
    bound->facts.copied_from = copied_from;
    bound->facts.origin_row = plan->origin_row;
    bound->facts.varies = varying;
    bound->facts.rows_vary = bound->rule->scope.soft_delete || varies(bound->filter);
    bound->facts.key_is_unique = plan->key_is_unique;
    bound->facts.named = named;
}

/* An update that may bring a row into the sink, through the filter or under a new key, must have all of it. A ledger
 * has the rest under the old key. */
static void demand_whole_rows(tr_bound_rule *bound, bool *whole)
{
    const tr_table *input = bound->input;
    bool may_enter = bound->own_key && !has_ledger(bound);
    if (bound->filter) {
        const bool *reads = bound->facts.tested = tr_rule_reads(bound, bound->filter);
        may_enter |= varies(bound->filter);
        for (uint32_t i = 0; i < input->column_count; i++) {
            whole[i] |= reads[i];
            may_enter |= reads[i] && !tr_column_set_has(input->key, i);
        }
    }
    for (uint32_t i = 0; may_enter && i < bound->facts.output->column_count; i++)
        tr_expression_reads(bound->plan->record.items[i].expression, whole);
    for (uint32_t i = 0; i < input->column_count; i++) {
        if (whole[i])
            bound->facts.whole = whole;
    }
}

static int add_filter(binding *state, const tr_ast *ast)
{
    tr_planner *planner = &state->planner;
    tr_view_plan *plan = planner->plan;
    state->in_filter = true;
    planner->clause = "a filter";
    const tr_expression *filter = tr_plan_unless_failed(planner, ast, tr_plan_bind_row(planner, ast, true));
    if (!filter)
        return -1;
    uint8_t tolerates = TR_OLD_FAILED | (plan->view->settings->source_reads_back ? TR_ANY_ABSENT : TR_OLD_ABSENT);
    TR_PUSH(plan->conditions, (tr_term){filter, .tolerates = tolerates, .name = "the filter"});
    plan->doubts_old_rows = filter->volatile_name && plan->program->dialect->distrusts_volatile;
    state->bound->filter = filter;
    return 0;
}

/* Messages have no key to be found by, and come only from inserts, which have every cell. */
static int finish_outbox(tr_bound_rule *bound, tr_planner *planner)
{
    int status = 0;
    for (size_t i = 0; i < planner->columns.count; i++) {
        const tr_selected *part = &planner->columns.items[i];
        const tr_type *type = tr_expression_type(part->expression);
        if (i == TR_OUTBOX_TOPIC ? type->kind != TR_STRING : tr_kind_is_nested(type->kind))
            status = TR_PLAN_FAIL(planner, part->ast, "%s is %s; make it a STRING, as CAST and JSON_OBJECT do",
                                  part->name, tr_type_name(planner->arena, type));
    }
    TR_TRY(status);
    planner->output->key.count = planner->output->partition_key.count = planner->output->message_key.count = 0;
    planner->plan->key_is_unique = true;
    tr_plan_table(planner);
    describe_columns(bound, planner, TR_NEW(planner->arena, bool, bound->input->column_count));
    return 0;
}

static int bind_rule(binding *state)
{
    tr_planner *planner = &state->planner;
    tr_bound_rule *bound = state->bound;
    const tr_rule *rule = bound->rule;
    int status = 0;
    for (size_t i = 0; i < rule->query.item_count; i++)
        status |= (rule->query.items[i].star ? add_star : add_expression)(planner, &rule->query.items[i]);
    if (rule->query.where)
        status |= add_filter(state, rule->query.where);
    TR_TRY(status);
    if (!planner->columns.count) {
        tr_diagnose(planner->diagnostics, TR_PROBLEM, tr_node_place(rule->view.entry, "projection"),
                    "this projection leaves %s no column", bound->input->full_name);
        return -1;
    }

    tr_table *output = planner->output;
    *output = *bound->input;
    if (rule->scope.outbox)
        return finish_outbox(bound, planner);
    if (rule->table_options.count)
        output->options = rule->table_options;
    status = tr_plan_key(planner);
    output->partition_key = tr_plan_inherit(planner, bound->input->partition_key);
    output->message_key = output->key_chosen ? (tr_column_set){0} : tr_plan_inherit(planner, bound->input->message_key);
    if (rule->partition_keys.count)
        status |= tr_plan_listed(planner, "partition-keys", rule->partition_keys, &output->partition_key);
    TR_TRY(status);
    tr_plan_table(planner);

    bool *whole = TR_NEW(planner->arena, bool, bound->input->column_count);
    describe_columns(bound, planner, whole);
    TR_TRY(tr_rule_review_key(bound, planner));
    demand_whole_rows(bound, whole);
    return 0;
}

tr_bound_rule *tr_rule_bind(const tr_rule *rule, const tr_table *input, const bool *hidden, tr_diagnostics *diagnostics)
{
    binding state = {0};
    tr_planner *planner = &state.planner;
    tr_plan_begin(planner, &rule->view, input, diagnostics);
    planner->rows.resolve = resolve;
    planner->any_case = planner->plan->program->dialect->names_in_any_case;
    planner->allows_volatile = planner->masks_in_place = planner->plan->in_place = true;
    /* Reading every column in order makes each one's cell its place in the table's row. */
    for (uint32_t i = 0; i < input->column_count; i++) {
        tr_plan_read(planner, &planner->scope.items[i]);
        planner->scope.items[i].unstarred = hidden && hidden[i];
    }
    state.bound = TR_NEW(planner->arena, tr_bound_rule, 1);
    *state.bound = (tr_bound_rule){rule, input, planner->plan};
    return tr_plan_end(planner, bind_rule(&state)) ? state.bound : NULL;
}

const tr_rule_facts *tr_bound_rule_facts(const tr_bound_rule *bound)
{
    return &bound->facts;
}

void tr_bound_rule_free(tr_bound_rule *bound)
{
    if (bound)
        tr_view_plan_free(bound->plan);
}
