/* A view's plan in words, for `check`. Each step stands above those that it reads. */
#include <inttypes.h>

#include "transform/operators/graph/graph.h"

static void begin_line(tr_buffer *out, int depth)
{
    tr_buffer_printf(out, "\n%*s", 2 * depth, "");
}

static void add_quotes(tr_buffer *out, const char *before, tr_ast *const *list, size_t count)
{
    TR_AUTO(tr_arena) arena = {0};
    for (size_t i = 0; i < count; i++)
        tr_buffer_printf(out, "%s%s", i ? ", " : before, tr_ast_quote(&arena, list[i]));
}

/* Returns the depth of its input. */
static int describe_block(const tr_view_plan *block, int depth, tr_buffer *out)
{
    const tr_query *query = block->view->query;
    if (block->grouped) {
        begin_line(out, depth++);
        tr_buffer_add_string(out, block->key_count ? "group" : "aggregate all rows");
        add_quotes(out, " by ", query->group_by, query->group_count);
        tr_buffer_add_string(out, block->key_count ? "; keeps each group" : "; keeps one group");
        for (size_t i = 0; i < block->aggregates.count; i++)
            if (block->aggregates.items[i].keeps_values)
                tr_buffer_printf(out, ", and each value of %s", block->aggregates.items[i].text);
        if (block->watermark)
            add_quotes(out, ", until its window is closed by ", &block->view->watermark, 1);
    }
    if (block->conditions.count) {
        begin_line(out, depth++);
        bool several = query->where->kind == TR_AST_AND;
        add_quotes(out, "filter by ", several ? query->where->children : &query->where,
                   several ? query->where->count : 1);
    }
    for (size_t i = block->joins.count; i-- > 0;) {
        begin_line(out, depth++);
        tr_buffer_printf(out, "expand by %s", block->joins.items[i].text);
    }
    return depth;
}

void tr_block_describe(const tr_view_plan *block, bool remembers, tr_buffer *out)
{
    begin_line(out, describe_block(block, 1, out));
    tr_buffer_printf(out, "read %s%s", block->input->full_name, remembers ? "; keeps each row" : "");
}

static void describe_join(const tr_vertex *vertex, tr_buffer *out)
{
    tr_relation_kind kind = vertex->join.kind;
    tr_buffer_add_string(out, kind == TR_REL_LEFT   ? "left join"
                              : kind == TR_REL_FULL ? "full join"
                              : kind == TR_REL_MARK ? "look for a match"
                                                    : "join");
    tr_buffer_printf(
        out, "%s%s; keeps both sides%s", *vertex->text ? " on " : "", vertex->text,
        vertex->join.sides[0].keys.count ? "" : ", and has no equality, so a change meets every row of the other side");
}

static void describe(const tr_vertex *vertex, bool keeps_all, int depth, tr_buffer *out)
{
    if (vertex->block) {
        describe(vertex->inputs[0], keeps_all, describe_block(vertex->block, depth, out), out);
        return;
    }
    begin_line(out, depth);
    if (vertex->source)
        tr_buffer_printf(out, "read %s%s", vertex->source->full_name,
                         keeps_all || !vertex->table->append_only ? "; keeps each row" : "");
    else if (vertex->kind == TR_VERTEX_JOIN)
        describe_join(vertex, out);
    else if (vertex->kind == TR_VERTEX_TOP)
        tr_buffer_printf(out, "take the first %" PRId64 "%s; keeps %s", vertex->order.limit, vertex->text,
                         vertex->inputs[0]->table->append_only ? "those" : "each row");
    else if (vertex->kind == TR_VERTEX_OVER)
        tr_buffer_printf(out, "compute over rows%s; keeps each row", vertex->text);
    else
        tr_buffer_add_string(out, vertex->kind == TR_VERTEX_UNION ? "unite" : "make one row");
    for (int side = 0; side < 2 && vertex->inputs[side]; side++)
        describe(vertex->inputs[side], keeps_all, depth + 1, out);
}

void tr_graph_describe(const tr_graph *graph, bool keeps_all, tr_buffer *out)
{
    describe(graph->vertices.items[graph->vertices.count - 1], keeps_all, 1, out);
}
