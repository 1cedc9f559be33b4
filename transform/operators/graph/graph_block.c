/* Gathers a run of relations into one block, which the planner of single SELECTs then binds. */
#include "transform/operators/graph/grapher.h"
#include "transform/operators/view/planner.h"
#include "transform/sql/bind/forms.h"

/* A block, as it is put together. Its trees read the columns of `rest`. */
typedef struct {
    tr_grapher *grapher;
    tr_arena *arena;
    const tr_relation *rest; /* what it has not taken in */
    tr_query *query;
    TR_ARENA_LIST(tr_query_item) items;
    tr_asts conditions; /* last first */
    tr_columns results; /* the column that each of its own stands for */
} block;

static tr_ast *substitute(tr_arena *arena, tr_ast *ast, tr_computed_list definitions)
{
    const tr_computed *found = ast->kind == TR_AST_NAME ? tr_computed_find(definitions, tr_column_of(ast)) : NULL;
    if (found || (!ast->count && !ast->filter))
        return found ? found->ast : ast;
    tr_ast *copy = tr_tree_copy(arena, ast);
    for (uint32_t i = 0; i < ast->count; i++)
        copy->children[i] = substitute(arena, ast->children[i], definitions);
    copy->filter = ast->filter ? substitute(arena, ast->filter, definitions) : NULL;
    return copy;
}

static void substitute_all(block *self, tr_computed_list definitions)
{
    for (uint32_t i = 0; i < self->items.count; i++)
        self->items.items[i].ast = substitute(self->arena, self->items.items[i].ast, definitions);
    for (uint32_t i = 0; i < self->conditions.count; i++)
        self->conditions.items[i] = substitute(self->arena, self->conditions.items[i], definitions);
}

static tr_columns columns_read(const block *self)
{
    const tr_query *query = self->query;
    tr_columns read = {0};
    for (uint32_t i = 0; i < self->items.count; i++)
        tr_columns_add_read(self->arena, &read, self->items.items[i].ast);
    for (uint32_t i = 0; i < self->conditions.count; i++)
        tr_columns_add_read(self->arena, &read, self->conditions.items[i]);
    for (size_t i = 0; i < query->group_count; i++)
        tr_columns_add_read(self->arena, &read, query->group_by[i]);
    for (size_t i = 0; i < query->join_count; i++)
        tr_columns_add_read(self->arena, &read, query->joins[i].call);
    tr_columns_add_read(self->arena, &read, query->having);
    return read;
}

static void skip_unused(block *self)
{
    tr_columns read = columns_read(self);
    for (; self->rest->kind == TR_REL_EXTEND || self->rest->kind == TR_REL_OVER;
         self->rest = self->rest->inputs.items[0])
        for (uint32_t i = 0; i < read.count; i++)
            if (tr_computed_find(self->rest->computed, read.items[i]))
                return;
}

static void take_filters(block *self)
{
    for (skip_unused(self); self->rest->kind == TR_REL_FILTER; skip_unused(self)) {
        for (uint32_t i = self->rest->conditions.count; i-- > 0;)
            TR_APPEND(self->arena, self->conditions, self->rest->conditions.items[i]);
        self->rest = self->rest->inputs.items[0];
    }
}

/* Takes the conditions so far, in their order; or NULL. */
static tr_ast *take_conditions(block *self)
{
    tr_asts list = {0};
    while (self->conditions.count)
        TR_APPEND(self->arena, list, self->conditions.items[--self->conditions.count]);
    return list.count ? tr_tree_logic(self->arena, list.items[0], TR_AST_AND, list) : NULL;
}

static tr_strings names_of(const block *self, tr_columns columns)
{
    const char **names = TR_NEW(self->arena, const char *, columns.count);
    for (uint32_t i = 0; i < columns.count; i++)
        names[i] = self->grapher->all->columns.items[columns.items[i]].name;
    return (tr_strings){names, columns.count};
}

static void take_group(block *self)
{
    const tr_relation *group = self->rest;
    tr_query *query = self->query;
    tr_computed_list definitions = {0};
    query->has_group_by = true;
    query->group_by = TR_NEW(self->arena, tr_ast *, group->keys.count);
    for (uint32_t i = 0; i < group->keys.count; i++) {
        tr_computed key = group->keys.items[i];
        /* A bare number in GROUP BY would mean a column of the result. */
        if (key.ast->kind == TR_AST_NUMBER)
            key.ast = TR_TREE(self->arena, key.ast, TR_AST_OPERATOR, "+", key.ast);
        query->group_by[query->group_count++] = key.ast;
        TR_APPEND(self->arena, definitions, key);
    }
    for (uint32_t i = 0; i < group->computed.count; i++)
        TR_APPEND(self->arena, definitions, group->computed.items[i]);
    substitute_all(self, definitions);
    query->having = take_conditions(self);
    self->rest = group->inputs.items[0];
}

/* A table aggregate is one item, which gives all its fields. */
static void take_emitter(block *self)
{
    const tr_relation *group = self->rest;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < self->items.count; i++) {
        if (!tr_columns_have(group->columns, self->results.items[i])) {
            self->items.items[kept] = self->items.items[i];
            self->results.items[kept++] = self->results.items[i];
        }
    }
    self->items.count = self->results.count = kept;
    take_group(self);
    TR_APPEND(self->arena, self->items, (tr_query_item){group->emitter, .columns = names_of(self, group->columns)});
    for (uint32_t i = 0; i < group->columns.count; i++)
        TR_APPEND(self->arena, self->results, group->columns.items[i]);
}

static void take_expansions(block *self)
{
    tr_query *query = self->query;
    for (take_filters(self); self->rest->kind == TR_REL_EXPAND && query->join_count < TR_QUERY_JOIN_LIMIT;
         take_filters(self)) {
        memmove(&query->joins[1], query->joins, query->join_count++ * sizeof *query->joins);
        query->joins[0] = self->rest->call;
        query->joins[0].alias = tr_arena_format(self->arena, "call %zu", query->join_count);
        query->joins[0].columns = names_of(self, self->rest->columns);
        self->rest = self->rest->inputs.items[0];
    }
}

/* `plain` says that the items are columns under their own names. */
static void take_relations(block *self, bool plain)
{
    skip_unused(self);
    if (self->rest->kind == TR_REL_EXTEND) {
        substitute_all(self, self->rest->computed);
        self->rest = self->rest->inputs.items[0];
        plain = false;
    }
    take_filters(self);
    if (self->rest->kind == TR_REL_GROUP && !self->rest->emitter)
        take_group(self);
    else if (self->rest->kind == TR_REL_GROUP && plain && !self->conditions.count)
        take_emitter(self);
    take_expansions(self);
}

static bool selects(const block *self, uint32_t column)
{
    for (uint32_t i = 0; i < self->items.count; i++)
        if (self->items.items[i].ast->kind == TR_AST_NAME && tr_column_of(self->items.items[i].ast) == column)
            return true;
    return false;
}

/* The input's table, with the first of its keys that the block passes on. */
static const tr_table *keyed_input(const block *self, const tr_vertex *input)
{
    tr_table *table = TR_NEW(self->arena, tr_table, 1);
    *table = *input->table;
    table->key = (tr_column_set){0};
    for (uint32_t k = 0; !table->key.count && k < input->keys.count; k++) {
        tr_columns key = input->keys.items[k], places = {0};
        for (uint32_t i = 0; i < key.count && selects(self, key.items[i]); i++)
            TR_APPEND(self->arena, places, (uint32_t)tr_vertex_find(input, key.items[i]));
        table->key = (tr_column_set){places.items, places.count == key.count ? key.count : 0};
    }
    return table;
}

static void describe_rows(const block *self, tr_vertex *vertex)
{
    const tr_view_plan *plan = vertex->block;
    const tr_table *output = plan->output;
    const tr_terms *terms = plan->grouped ? &plan->columns : &plan->record;
    for (uint32_t i = 0; i < self->results.count; i++)
        tr_vertex_add_column(self->grapher, vertex, self->results.items[i], output->columns[i],
                             terms->items[i].expression->native);
    vertex->table->append_only = output->append_only;
    tr_columns key = {0};
    for (uint32_t i = 0; i < output->key.count && output->key.items[i] < self->results.count; i++)
        TR_APPEND(self->arena, key, self->results.items[output->key.items[i]]);
    if (plan->grouped ? key.count || (!plan->key_count && !tr_plan_table_aggregate(plan))
                      : key.count && plan->joins.count)
        tr_vertex_add_key(self->grapher, vertex, key);
    for (uint32_t i = 0; !plan->grouped && !plan->joins.count && i < vertex->inputs[0]->keys.count; i++)
        tr_vertex_add_key(self->grapher, vertex, vertex->inputs[0]->keys.items[i]);
}

static tr_vertex *bind_over(block *self, const tr_vertex *input, bool last)
{
    tr_grapher *grapher = self->grapher;
    const tr_view *whole = grapher->graph->view;
    tr_vertex *vertex = input ? tr_vertex_new(grapher, TR_VERTEX_BLOCK, self->rest->at, input, NULL) : NULL;
    if (!vertex)
        return NULL;
    self->query->where = take_conditions(self);
    self->query->items = self->items.items;
    self->query->item_count = self->items.count;
    tr_view *view = TR_NEW(self->arena, tr_view, 1);
    *view = (tr_view){whole->entry,
                      whole->name,
                      self->query,
                      whole->settings,
                      last ? whole->primary_keys : (tr_strings){0},
                      .natives =
                          input->natives.count ? input->natives.items : TR_NEW(self->arena, const tr_native_text *, 1),
                      .inner = !last};
    if (!(vertex->block = tr_view_bind(view, keyed_input(self, input), grapher->diagnostics)))
        return NULL;
    describe_rows(self, vertex);
    return vertex;
}

static tr_vertex *bind_block(block *self, bool last)
{
    return bind_over(self, tr_graph_add(self->grapher, self->rest, columns_read(self)), last);
}

static block begin_block(tr_grapher *grapher, const tr_relation *relation)
{
    block self = {grapher, grapher->arena, relation, TR_NEW(grapher->arena, tr_query, 1)};
    self.query->alias = "the input";
    return self;
}

static void add_item(block *self, tr_ast *ast, const char *name, uint32_t result)
{
    TR_APPEND(self->arena, self->items,
              (tr_query_item){ast, .alias = name ? name : self->grapher->all->columns.items[result].name,
                              .alias_quoted = true});
    TR_APPEND(self->arena, self->results, result);
}

const tr_vertex *tr_graph_add_block(tr_grapher *grapher, const tr_relation *relation, tr_result_columns columns,
                                    bool last)
{
    block self = begin_block(grapher, relation);
    for (uint32_t i = 0; i < columns.count; i++)
        add_item(&self, columns.items[i].column, columns.items[i].name, tr_column_of(columns.items[i].column));
    take_relations(&self, false);
    return bind_block(&self, last);
}

static int by_number(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

const tr_vertex *tr_graph_add_plain_block(tr_grapher *grapher, const tr_relation *relation, tr_columns needed)
{
    block self = begin_block(grapher, relation);
    if (needed.count)
        qsort(needed.items, needed.count, sizeof *needed.items, by_number);
    for (uint32_t i = 0; i < needed.count; i++)
        add_item(&self, tr_column_ast(grapher->all, relation->at, needed.items[i]), NULL, needed.items[i]);
    take_relations(&self, true);
    return bind_block(&self, false);
}

const tr_table *tr_graph_probe(tr_grapher *grapher, const tr_relation *relation)
{
    block self = begin_block(grapher, relation->inputs.items[0]);
    tr_query_item item = {relation->emitter};
    if (!item.ast) {
        self.query->joins[self.query->join_count++] = relation->call;
        item = (tr_query_item){tr_tree_null(self.arena, relation->at), true, relation->call.alias};
    }
    TR_APPEND(self.arena, self.items, item);
    const tr_vertex *vertex = bind_block(&self, false);
    return vertex ? vertex->block->output : NULL;
}

/* One side of a union, with its columns in the union's order and under its names. */
static const tr_vertex *add_side(tr_grapher *grapher, const tr_relation *both, int side, tr_columns places)
{
    block self = begin_block(grapher, both->inputs.items[side]);
    for (uint32_t i = 0; i < places.count; i++)
        add_item(&self, tr_column_ast(grapher->all, both->at, both->sources[side].items[places.items[i]]), NULL,
                 both->columns.items[places.items[i]]);
    take_relations(&self, false);
    tr_vertex *vertex = bind_block(&self, false);
    return vertex;
}

/* The same rows with the union's types. */
static const tr_vertex *convert_side(tr_grapher *grapher, const tr_relation *both, const tr_vertex *side,
                                     const tr_vertex *shape)
{
    block self = begin_block(grapher, both);
    bool converts = false;
    for (uint32_t i = 0; i < side->columns.count; i++) {
        tr_ast *value = tr_column_ast(grapher->all, both->at, side->columns.items[i]);
        const tr_type *from = side->table->columns[i].type, *to = shape->table->columns[i].type;
        bool fits = from->kind == TR_UNTYPED || tr_type_equal(from, to) ||
                    (tr_kind_is_integer(from->kind) && tr_kind_is_integer(to->kind));
        add_item(&self, fits ? value : tr_tree_cast(self.arena, value, to), NULL, side->columns.items[i]);
        converts |= !fits;
    }
    return converts ? bind_over(&self, side, false) : side;
}

static int add_common_column(tr_grapher *grapher, const tr_relation *both, const tr_vertex *const sides[2],
                             uint32_t index, tr_vertex *shape)
{
    const tr_expression *values[2];
    const tr_column *columns[2];
    for (int side = 0; side < 2; side++) {
        const tr_view_plan *plan = sides[side]->block;
        columns[side] = &sides[side]->table->columns[index];
        tr_expression *value = TR_NEW(grapher->arena, tr_expression, 1);
        *value =
            (tr_expression){.type = columns[side]->type,
                            .native = sides[side]->natives.items[index],
                            .literal = (plan->grouped ? plan->columns : plan->record).items[index].expression->literal};
        values[side] = value;
    }
    tr_binder binder = {sides[0]->block->program, grapher->diagnostics};
    tr_column column = {.type = tr_common_type(&binder, TR_TO_CHOOSE, values, 2)};
    if (!column.type) {
        tr_bind_fail(&binder, both->at, "a column of the two queries has no common type: %s and %s; CAST one of them",
                     tr_type_name(grapher->arena, columns[0]->type), tr_type_name(grapher->arena, columns[1]->type));
        return -1;
    }
    if (tr_same(columns[0]->native, columns[1]->native) &&
        tr_same(columns[0]->native_detail, columns[1]->native_detail) &&
        tr_type_equal(columns[0]->type, columns[1]->type))
        column = *columns[0];
    column.not_null = columns[0]->not_null && columns[1]->not_null;
    column.withheld = columns[0]->withheld || columns[1]->withheld;
    tr_vertex_add_column(grapher, shape, sides[0]->columns.items[index], column,
                         tr_native_in_common(&binder, values, 2));
    return 0;
}

const tr_vertex *tr_graph_add_union(tr_grapher *grapher, const tr_relation *both, tr_columns needed)
{
    tr_columns places = {0};
    for (uint32_t i = 0; i < both->columns.count; i++)
        if (tr_columns_have(needed, both->columns.items[i]))
            TR_APPEND(grapher->arena, places, i);
    const tr_vertex *sides[2];
    for (int side = 0; side < 2; side++)
        if (!(sides[side] = add_side(grapher, both, side, places)))
            return NULL;
    tr_vertex *shape = tr_vertex_shape(grapher);
    for (uint32_t i = 0; i < places.count; i++)
        if (add_common_column(grapher, both, sides, i, shape) < 0)
            return NULL;
    for (int side = 0; side < 2; side++)
        if (!(sides[side] = convert_side(grapher, both, sides[side], shape)))
            return NULL;
    tr_vertex *vertex = tr_vertex_new(grapher, TR_VERTEX_UNION, both->at, sides[0], sides[1]);
    if (vertex) {
        tr_vertex_take_columns(grapher, vertex, shape, shape->columns, false);
        vertex->table->append_only = sides[0]->table->append_only && sides[1]->table->append_only;
    }
    return vertex;
}
