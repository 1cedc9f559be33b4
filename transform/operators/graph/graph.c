/* From relations to vertices, from the result down, so that each keeps only the columns that are needed. */
#include <inttypes.h>

#include "transform/eval/program.h"
#include "transform/operators/graph/grapher.h"
#include "transform/operators/relation/lower.h"

enum { KEY_LIMIT = 16 };

tr_columns tr_columns_copy(tr_arena *arena, tr_columns set)
{
    tr_columns copy = {0};
    for (uint32_t i = 0; i < set.count; i++)
        TR_APPEND(arena, copy, set.items[i]);
    return copy;
}

tr_vertex *tr_vertex_shape(tr_grapher *grapher)
{
    tr_vertex *vertex = TR_NEW(grapher->arena, tr_vertex, 1);
    vertex->table = TR_NEW(grapher->arena, tr_table, 1);
    tr_table_set_full_name(vertex->table, grapher->arena, grapher->graph->view->name);
    return vertex;
}

tr_vertex *tr_vertex_new(tr_grapher *grapher, tr_vertex_kind kind, const tr_ast *at, const tr_vertex *first,
                         const tr_vertex *second)
{
    tr_graph *graph = grapher->graph;
    if (graph->vertices.count == TR_VERTEX_LIMIT) {
        tr_diagnose(grapher->diagnostics, TR_PROBLEM, tr_ast_place(at),
                    "view %s would take more than the limit of %d operators", graph->view->name, TR_VERTEX_LIMIT);
        return NULL;
    }
    tr_vertex *vertex = tr_vertex_shape(grapher);
    TR_PUSH(graph->vertices, vertex);
    vertex->kind = kind;
    vertex->number = (uint32_t)graph->vertices.count;
    vertex->inputs[0] = first;
    vertex->inputs[1] = second;
    vertex->table->database = first ? first->table->database : NULL;
    return vertex;
}

void tr_vertex_add_column(tr_grapher *grapher, tr_vertex *vertex, uint32_t number, tr_column column,
                          const tr_native_text *native)
{
    tr_table *table = vertex->table;
    tr_column *columns = tr_list_room(grapher->arena, table->columns, table->column_count, sizeof column);
    column.name = grapher->all->columns.items[number].name;
    column.id = 0;
    column.fill = column.default_text = NULL;
    columns[table->column_count++] = column;
    table->columns = columns;
    TR_APPEND(grapher->arena, vertex->columns, number);
    TR_APPEND(grapher->arena, vertex->natives, native);
}

tr_column_set tr_vertex_take_columns(tr_grapher *grapher, tr_vertex *vertex, const tr_vertex *input, tr_columns wanted,
                                     bool padded)
{
    tr_columns taken = {0};
    for (uint32_t i = 0; i < input->columns.count; i++) {
        tr_column column = input->table->columns[i];
        column.not_null &= !padded;
        if (tr_columns_have(wanted, input->columns.items[i])) {
            tr_vertex_add_column(grapher, vertex, input->columns.items[i], column, input->natives.items[i]);
            TR_APPEND(grapher->arena, taken, i);
        }
    }
    return (tr_column_set){taken.items, taken.count};
}

int32_t tr_vertex_find(const tr_vertex *vertex, uint32_t column)
{
    for (uint32_t i = 0; i < vertex->columns.count; i++)
        if (vertex->columns.items[i] == column)
            return (int32_t)i;
    return -1;
}

void tr_vertex_add_key(tr_grapher *grapher, tr_vertex *vertex, tr_columns key)
{
    for (uint32_t i = 0; i < key.count; i++)
        if (tr_vertex_find(vertex, key.items[i]) < 0)
            return;
    if (vertex->keys.count < KEY_LIMIT)
        TR_APPEND(grapher->arena, vertex->keys, key);
}

static int resolve_column(tr_binder *binder, const tr_ast *ast, const tr_expression **expression)
{
    const tr_vertex *vertex = binder->context;
    if (ast->kind != TR_AST_NAME)
        return 0;
    int32_t index = tr_vertex_find(vertex, tr_column_of(ast));
    TR_ASSERT(index >= 0);
    *expression = tr_expression_column(binder->program, (uint32_t)index, &vertex->table->columns[index]);
    *expression = tr_expression_as_native(binder->program, *expression, vertex->natives.items[index]);
    return 1;
}

tr_binder tr_vertex_binder(const tr_grapher *grapher, const tr_vertex *vertex, tr_program *program)
{
    return (tr_binder){program, grapher->diagnostics, resolve_column, (void *)vertex};
}

static const tr_vertex *add_table(tr_grapher *grapher, const tr_relation *relation, tr_columns needed)
{
    tr_vertex *vertex = tr_vertex_new(grapher, TR_VERTEX_TABLE, relation->at, NULL, NULL);
    if (!vertex)
        return NULL;
    const tr_table *source = vertex->source = relation->table;
    for (uint32_t i = 0; i < source->column_count; i++) {
        tr_vertex_add_column(
            grapher, vertex, relation->columns.items[i], source->columns[i],
            tr_native_text_of(&source->columns[i], grapher->graph->view->settings->collations, grapher->arena));
        if (tr_columns_have(needed, relation->columns.items[i]))
            TR_APPEND(grapher->arena, vertex->used, i);
    }
    tr_columns key = {0};
    for (uint32_t i = 0; i < source->key.count; i++)
        TR_APPEND(grapher->arena, key, relation->columns.items[source->key.items[i]]);
    vertex->table->append_only = source->append_only || grapher->graph->view->append_only;
    if (key.count && !source->key_deferrable)
        tr_vertex_add_key(grapher, vertex, key);
    vertex->table->database = source->database;
    return vertex;
}

static bool computes_any(const tr_relation *relation, tr_columns needed)
{
    for (uint32_t i = 0; i < relation->computed.count; i++)
        if (tr_columns_have(needed, relation->computed.items[i].column))
            return true;
    return false;
}

/* Whether it only adds columns to the rows of its first input, and none of those is needed. */
static bool is_unused(const tr_relation *relation, tr_columns needed)
{
    if (relation->kind == TR_REL_EXTEND || relation->kind == TR_REL_OVER)
        return !computes_any(relation, needed);
    bool unused = relation->adds_totals;
    for (uint32_t i = 0; unused && i < needed.count; i++)
        unused = !tr_relation_has(relation->inputs.items[1], needed.items[i]);
    return unused;
}

const tr_vertex *tr_graph_add(tr_grapher *grapher, const tr_relation *relation, tr_columns needed)
{
    while (is_unused(relation, needed))
        relation = relation->inputs.items[0];
    tr_columns own = {0};
    for (uint32_t i = 0; i < needed.count; i++)
        if (tr_relation_has(relation, needed.items[i]))
            TR_APPEND(grapher->arena, own, needed.items[i]);
    switch (relation->kind) {
    case TR_REL_TABLE:
        return add_table(grapher, relation, own);
    case TR_REL_ONE_ROW: {
        tr_vertex *vertex = tr_vertex_new(grapher, TR_VERTEX_ONE_ROW, relation->at, NULL, NULL);
        if (vertex)
            tr_vertex_add_key(grapher, vertex, (tr_columns){0});
        return vertex;
    }
    case TR_REL_FILTER:
    case TR_REL_EXTEND:
    case TR_REL_EXPAND:
    case TR_REL_GROUP:
        return tr_graph_add_plain_block(grapher, relation, own);
    case TR_REL_UNION:
        return tr_graph_add_union(grapher, relation, own);
    case TR_REL_TOP:
    case TR_REL_OVER:
        return tr_graph_add_ordered(grapher, relation, own);
    default:
        return tr_graph_add_join(grapher, relation, own);
    }
}

static void drop_vertices(tr_graph *graph)
{
    while (graph->vertices.count) {
        tr_vertex *vertex = graph->vertices.items[--graph->vertices.count];
        tr_view_plan_free(vertex->block);
        for (int side = 0; side < 2; side++) {
            tr_program_free(vertex->join.sides[side].program);
            free(vertex->join.sides[side].keys.items);
        }
        tr_program_free(vertex->join.program);
        free(vertex->join.conditions.items);
        tr_program_free(vertex->order.program);
        free(vertex->order.keys.items);
        free(vertex->order.functions.items);
    }
}

static const tr_table *probe(void *context, const tr_relation *relation)
{
    tr_grapher *grapher = context;
    const tr_table *table = tr_graph_probe(grapher, relation);
    table = table ? tr_table_copy(grapher->arena, table) : NULL;
    drop_vertices(grapher->graph);
    return table;
}

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return tr_hash(&number, sizeof number, hash);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return tr_hash_string(text, hash);
}

static uint64_t mix_terms(uint64_t hash, const tr_program *program, tr_terms terms, tr_buffer *types)
{
    for (size_t i = 0; i < terms.count; i++)
        tr_layout_add_type(types, tr_expression_type(terms.items[i].expression));
    return mix(mix(hash, terms.count), program ? tr_program_versions(program) : 0);
}

/* The state is read by the vertices' numbers, so it depends on the plan as well as on the types. */
static const char *layout_of(tr_graph *graph)
{
    TR_AUTO(tr_buffer) types = {0};
    uint64_t hash = 0;
    for (size_t i = 0; i < graph->vertices.count; i++) {
        const tr_vertex *vertex = graph->vertices.items[i];
        hash =
            mix_text(mix(mix(hash, vertex->kind), vertex->join.kind), vertex->source ? vertex->source->full_name : "");
        for (uint32_t k = 0; k < (vertex->source ? vertex->used.count : vertex->columns.count); k++) {
            const tr_column *column =
                vertex->source ? &vertex->source->columns[vertex->used.items[k]] : &vertex->table->columns[k];
            hash = mix(mix_text(hash, column->name), (uint64_t)column->id);
            tr_layout_add_type(&types, column->type);
        }
        hash = mix(hash, vertex->table->append_only);
        for (int side = 0; side < 2; side++)
            hash = mix_terms(hash, vertex->join.sides[side].program, vertex->join.sides[side].keys, &types);
        hash = mix_terms(hash, vertex->join.program, vertex->join.conditions, &types);
        hash = mix_terms(hash, vertex->order.program, vertex->order.keys, &types);
        for (size_t k = 0; k < vertex->order.functions.count; k++)
            hash = mix(hash, vertex->order.functions.items[k].kind);
        tr_buffer_add_string(&types, vertex->block ? vertex->block->layout : "");
        graph->varies |= vertex->block && vertex->block->varies;
    }
    return tr_arena_format(&graph->arena, "%016" PRIx64 "%s", hash, tr_buffer_string(&types));
}

static int add_result(tr_grapher *grapher, const tr_relation *rows, tr_result_columns columns)
{
    tr_graph *graph = grapher->graph;
    const tr_view *view = graph->view;
    if (!columns.count) {
        tr_diagnose(grapher->diagnostics, TR_PROBLEM, tr_ast_place(view->select->at), "the view has no column left");
        return -1;
    }
    for (uint32_t i = 0; i < columns.count; i++) {
        if (!columns.items[i].name) {
            tr_diagnose(grapher->diagnostics, TR_PROBLEM, tr_ast_place(columns.items[i].column),
                        "this column needs a name; add AS name");
            return -1;
        }
    }
    const tr_vertex *last;
    do {
        drop_vertices(graph);
        grapher->outgrown = false;
        last = tr_graph_add_block(grapher, rows, columns, true);
    } while (last && grapher->outgrown);
    if (!last)
        return -1;
    graph->result = last->block;
    for (uint32_t i = 0; i < last->keys.count; i++)
        graph->is_single |= !last->keys.items[i].count;
    graph->layout = layout_of(graph);
    if (!graph->result->output->key.count && !graph->is_single && !graph->result->output->append_only)
        tr_diagnose(grapher->diagnostics, TR_WARNING, tr_node_place(view->entry, "query"),
                    "view %s has no key, which makes changes slow in a database; select the keys of its tables, or set "
                    "primary-keys",
                    view->name);
    return 0;
}

tr_graph *tr_graph_bind(const tr_view *view, const tr_table *const *tables, tr_diagnostics *diagnostics)
{
    TR_AUTO(tr_graph) *graph = tr_alloc(sizeof *graph);
    TR_AUTO(tr_map) tie_breakers = {0};
    graph->view = view;
    tr_relations all = {&graph->arena};
    tr_grapher grapher = {graph, &graph->arena, &all, diagnostics, &tie_breakers};
    tr_result_columns columns;
    const tr_relation *rows =
        tr_lower(&(tr_lowering_setup){view, tables, &all, diagnostics, probe, &grapher}, &columns);
    tr_map_free(&tie_breakers);
    int status = rows ? add_result(&grapher, rows, columns) : -1;
    tr_map_free(&all.names);
    return status < 0 ? NULL : TR_TAKE(graph);
}

bool tr_graph_reads(const tr_graph *graph, const tr_table *table, uint32_t column)
{
    for (size_t i = 0; i < graph->vertices.count; i++)
        if (graph->vertices.items[i]->source == table && tr_columns_have(graph->vertices.items[i]->used, column))
            return true;
    return false;
}

void tr_graph_free(tr_graph *graph)
{
    if (!graph)
        return;
    drop_vertices(graph);
    free(graph->vertices.items);
    tr_arena_free(&graph->arena);
    free(graph);
}
