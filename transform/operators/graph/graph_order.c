/* The vertices that keep their rows in order: tops and overs. */
#include "core/types/datetime.h"
#include "transform/eval/program.h"
#include "transform/operators/graph/grapher.h"
#include "transform/operators/view/planner.h"
#include "transform/sql/bind/forms.h"

static const char *const function_names[] = {
    [TR_OVER_ROW_NUMBER] = "ROW_NUMBER",
    [TR_OVER_RANK] = "RANK",
    [TR_OVER_DENSE_RANK] = "DENSE_RANK",
    [TR_OVER_SESSION] = "SESSION",
    [TR_OVER_COUNT] = "COUNT",
    [TR_OVER_SUM] = "SUM",
    [TR_OVER_AVG] = "AVG",
    [TR_OVER_MIN] = "MIN",
    [TR_OVER_MAX] = "MAX",
    [TR_OVER_FIRST_VALUE] = "FIRST_VALUE",
    [TR_OVER_LAST_VALUE] = "LAST_VALUE",
};

#define REFUSE(binder, ast, ...) (tr_bind_fail(binder, ast, __VA_ARGS__), -1)

static int bind_distance(tr_binder *binder, const tr_relation *relation, const tr_expression *offset,
                         tr_decimal *distance)
{
    const tr_vertex *vertex = binder->context;
    const tr_ast *at = relation->at;
    if (relation->order.count != 1)
        return REFUSE(binder, at, "a RANGE frame with a distance needs exactly one value after ORDER BY");
    tr_kind kind = vertex->table->columns[vertex->order.measured].type->kind, unit = offset->type->kind;
    bool counts = tr_kind_is_exact(kind) && tr_kind_is_exact(unit);
    bool lasts = (kind == TR_DATE || kind == TR_TIMESTAMP || kind == TR_TIMESTAMP_LTZ) && unit == TR_INTERVAL_SECONDS;
    if (!counts && !lasts && kind != TR_UNTYPED)
        return REFUSE(binder, at,
                      "a RANGE frame measures exact numbers by a number, and dates and timestamps by an interval of "
                      "fixed length; CAST the value after ORDER BY to one of those");
    if (kind == TR_TIMESTAMP_LTZ && offset->in_days)
        return REFUSE(binder, at, "in a time zone, days differ in length; give this frame's distance in hours");
    const tr_value *value = &offset->value;
    *distance = unit == TR_DECIMAL            ? *value->decimal
                : unit == TR_INTERVAL_SECONDS ? (tr_decimal){tr_nanos_of(value), 9}
                                              : (tr_decimal){value->i64};
    return 0;
}

static int bind_edge(tr_binder *binder, const tr_relation *relation, bool by_rows, tr_frame_edge written,
                     tr_edge_plan *edge)
{
    *edge = (tr_edge_plan){written.kind};
    if (!written.offset)
        return 0;
    tr_binder constants = {binder->program, binder->diagnostics};
    const tr_expression *offset = tr_bind(&constants, written.offset);
    if (!offset)
        return -1;
    const tr_value *value = tr_expression_value(offset);
    if (!value || value->state != TR_SET ||
        (by_rows && (!tr_kind_is_integer(offset->type->kind) || value->i64 > INT32_MAX)))
        return REFUSE(binder, written.offset, "a frame takes a constant here, and under ROWS a whole number");
    if (!by_rows)
        TR_TRY(bind_distance(binder, relation, offset, &edge->distance));
    edge->rows = by_rows ? value->i64 : 0;
    if (edge->rows < 0 || edge->distance.unscaled < 0)
        return REFUSE(binder, written.offset, "a frame's distance cannot be negative");
    if (written.kind == TR_PRECEDING) {
        edge->rows = -edge->rows;
        edge->distance.unscaled = -edge->distance.unscaled;
    }
    return 0;
}

static int bind_function(tr_grapher *grapher, tr_vertex *vertex, const tr_relation *relation,
                         const tr_computed *computed)
{
    const tr_ast *call = computed->ast;
    TR_AUTO(tr_program) *program = tr_program_new(grapher->graph->view->settings);
    tr_binder binder = tr_vertex_binder(grapher, vertex, program);
    tr_over_function function = {.argument = call->count ? tr_vertex_find(vertex, tr_column_of(call->children[0])) : -1,
                                 .by_rows = call->over->by_rows};
    while (!tr_ast_is_call(call, function_names[function.kind]))
        function.kind++;
    tr_column column = {.type = tr_type_of(TR_BIGINT), .not_null = true};
    const tr_native_text *native = NULL;
    if (function.kind > TR_OVER_COUNT || function.kind == TR_OVER_SESSION) {
        int32_t like = function.kind == TR_OVER_SESSION ? vertex->order.measured : function.argument;
        column = vertex->table->columns[like];
        column.not_null = false;
        native = vertex->natives.items[like];
    }
    if (function.kind == TR_OVER_SESSION && !tr_kind_has_date(column.type->kind) && column.type->kind != TR_UNTYPED)
        return REFUSE(&binder, call, "a session's time is a date or a timestamp, not %s",
                      tr_type_name(grapher->arena, column.type));
    if (function.kind == TR_OVER_SUM || function.kind == TR_OVER_AVG) {
        if (!tr_kind_is_number(column.type->kind) && column.type->kind != TR_UNTYPED)
            return REFUSE(&binder, call, "%s takes a number, not %s", call->text,
                          tr_type_name(grapher->arena, column.type));
        tr_aggregate_kind kind = function.kind == TR_OVER_SUM ? TR_AGGREGATE_SUM : TR_AGGREGATE_AVG;
        column = (tr_column){.type = tr_total_type(grapher->arena, kind, column.type), .withheld = column.withheld};
    } else if (function.kind == TR_OVER_MIN || function.kind == TR_OVER_MAX) {
        const tr_expression *value = tr_bind(&binder, call->children[0]), *key = tr_bind_sort_key(&binder, call, value);
        TR_TRY(key ? tr_require_comparable(&binder, call, column.type, call->text) : -1);
        if (key->step != TR_STEP_INPUT)
            return REFUSE(&binder, call, "over a frame, %s cannot order %s as the source does; %s", call->text,
                          native->rules ? "text" : "an enum or citext",
                          native->rules ? "write COLLATE \"C\" after it" : "CAST it to STRING");
    }
    function.type = column.type;
    TR_TRY(bind_edge(&binder, relation, function.by_rows, call->over->start, &function.start));
    TR_TRY(bind_edge(&binder, relation, function.by_rows, call->over->end, &function.end));
    TR_PUSH(vertex->order.functions, function);
    tr_vertex_add_column(grapher, vertex, computed->column, column, native);
    return 0;
}

static int bind_keys(tr_grapher *grapher, tr_vertex *vertex, const tr_relation *relation)
{
    tr_order_plan *plan = &vertex->order;
    tr_binder binder = tr_vertex_binder(grapher, vertex->inputs[0], plan->program);
    for (uint32_t i = 0; i < relation->partition.count + relation->order.count; i++) {
        bool orders = i >= relation->partition.count;
        const tr_ast *ast =
            orders ? relation->order.items[i - relation->partition.count]->children[0] : relation->partition.items[i];
        const tr_expression *key = (orders ? tr_bind_order_key : tr_bind_matched)(&binder, ast, tr_bind(&binder, ast));
        TR_TRY(key ? tr_require_comparable(&binder, ast, key->type, orders ? "ORDER BY" : "PARTITION BY") : -1);
        TR_PUSH(plan->keys, (tr_term){key});
    }
    plan->partition_count = relation->partition.count;
    plan->order = relation->order;
    return 0;
}

/* Rows that tie are ordered by their kept columns, so each copy of a relation keeps the same ones. */
static tr_columns with_tie_breakers(tr_grapher *grapher, const tr_relation *relation, tr_columns needed)
{
    tr_columns *all = tr_map_get_address(grapher->tie_breakers, relation);
    bool first = !all;
    if (first)
        tr_map_put_address(grapher->tie_breakers, relation, all = TR_NEW(grapher->arena, tr_columns, 1));
    uint32_t count = all->count;
    for (uint32_t i = 0; i < needed.count; i++)
        tr_columns_add(grapher->arena, all, needed.items[i]);
    grapher->outgrown |= !first && all->count > count;
    return tr_columns_copy(grapher->arena, *all);
}

static const char *text_of(tr_arena *arena, const char *before, tr_asts list)
{
    const char *text = "";
    for (uint32_t i = 0; i < list.count; i++)
        text = tr_arena_format(arena, "%s%s%s", text, i ? ", " : before, tr_ast_quote(arena, list.items[i]));
    return text;
}

const tr_vertex *tr_graph_add_ordered(tr_grapher *grapher, const tr_relation *relation, tr_columns needed)
{
    tr_arena *arena = grapher->arena;
    tr_columns kept = with_tie_breakers(grapher, relation, needed), partition = {0};
    tr_computed_list functions = {0};
    bool measures = false;
    for (uint32_t i = 0; i < relation->computed.count; i++) {
        const tr_computed *each = &relation->computed.items[i];
        if (!tr_columns_have(kept, each->column))
            continue;
        TR_APPEND(arena, functions, *each);
        tr_columns_add_read(arena, &kept, each->ast);
        measures |= tr_ast_is_call(each->ast, function_names[TR_OVER_SESSION]) ||
                    (!each->ast->over->by_rows && (each->ast->over->start.offset || each->ast->over->end.offset));
    }
    measures &= relation->order.count == 1;
    tr_columns_add_read(arena, &kept, measures ? relation->order.items[0] : NULL);
    tr_columns read = tr_columns_copy(arena, kept);
    for (uint32_t i = 0; i < relation->partition.count; i++) {
        tr_columns_add_read(arena, &read, relation->partition.items[i]);
        tr_columns_add_read(arena, &partition, relation->partition.items[i]);
    }
    for (uint32_t i = 0; i < relation->order.count; i++)
        tr_columns_add_read(arena, &read, relation->order.items[i]);

    const tr_vertex *input = tr_graph_add(grapher, relation->inputs.items[0], read);
    tr_vertex *vertex = input ? tr_vertex_new(grapher, relation->kind == TR_REL_TOP ? TR_VERTEX_TOP : TR_VERTEX_OVER,
                                              relation->at, input, NULL)
                              : NULL;
    if (!vertex)
        return NULL;
    vertex->order = (tr_order_plan){tr_program_new(grapher->graph->view->settings), .limit = relation->limit,
                                    .kept = tr_vertex_take_columns(grapher, vertex, input, kept, false)};
    vertex->order.measured =
        measures ? tr_vertex_find(vertex, tr_column_of(relation->order.items[0]->children[0])) : -1;
    vertex->text = tr_arena_format(arena, "%s%s", text_of(arena, " for each ", relation->partition),
                                   text_of(arena, " by ", relation->order));
    if (bind_keys(grapher, vertex, relation) < 0)
        return NULL;
    for (uint32_t i = 0; i < functions.count; i++)
        if (bind_function(grapher, vertex, relation, &functions.items[i]) < 0)
            return NULL;
    if (relation->kind == TR_REL_TOP && relation->limit == 1)
        tr_vertex_add_key(grapher, vertex, partition);
    for (uint32_t i = 0; i < input->keys.count; i++)
        tr_vertex_add_key(grapher, vertex, input->keys.items[i]);
    return vertex;
}
