/* What a view with `emit: final` has beyond the others. */
#include "transform/operators/view/planner.h"

static bool is_window_end(tr_planner *planner, const tr_ast *ast)
{
    const tr_scope_column *column = tr_plan_find_column(planner, ast);
    return column && column->source.depth && column->source.field == 1 &&
           planner->plan->joins.items[column->source.depth - 1].kind == TR_JOIN_WINDOW;
}

static int bind_watermark(tr_planner *planner)
{
    tr_view_plan *plan = planner->plan;
    const tr_view *whole = plan->view;
    tr_query *query = TR_NEW(planner->arena, tr_query, 1);
    tr_view *view = TR_NEW(planner->arena, tr_view, 1);
    *query = (tr_query){planner->query->alias, .items = TR_NEW(planner->arena, tr_query_item, 1), .item_count = 1};
    query->items[0] = (tr_query_item){whole->watermark, .alias = "watermark"};
    *view = (tr_view){whole->entry, whole->name, query, whole->settings, .append_only = true, .inner = true};
    if (!(plan->watermark = tr_view_bind(view, plan->input, planner->diagnostics)))
        return -1;
    /* A bare column must be decoded too. */
    plan->watermark->record.items[0].untouched = plan->watermark->passes_rows = false;
    const tr_type *type = tr_record_type(plan->watermark, 0), *wanted = tr_record_type(plan, 0);
    return type->kind == wanted->kind
               ? 0
               : TR_PLAN_FAIL(planner, whole->watermark, "the watermark is a %s, but the windows of %s end at a %s",
                              tr_type_name(planner->arena, type), whole->name, tr_type_name(planner->arena, wanted));
}

int tr_plan_watermark(tr_planner *planner, const tr_ast *const *keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (is_window_end(planner, keys[i])) {
            TR_TRY(tr_plan_add_key(planner, keys[i]));
            return bind_watermark(planner);
        }
    }
    tr_diagnose(planner->diagnostics, TR_PROBLEM, tr_node_place(planner->plan->view->entry, "emit"),
                "emit: final needs a TUMBLE, HOP or CUMULATE window, and its window_end in GROUP BY");
    return -1;
}
