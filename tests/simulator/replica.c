#include "tests/simulator/replica.h"

#include "core/types/text.h"
#include "tests/simulator/story.h"

void replica_drop(replica *self, const char *name)
{
    replica_table *t = tr_map_get(&self->tables, name);
    if (t)
        free(t->rows.items);
    free(t);
    tr_map_put(&self->tables, name, NULL);
}

void replica_clear(replica *self)
{
    TR_MAP_EACH (entry, &self->tables)
        replica_drop(self, entry->key);
    tr_map_free(&self->tables);
    tr_checkpoint_clear(&self->checkpoint);
}

void replica_copy(replica *to, const replica *from)
{
    replica_clear(to);
    TR_MAP_EACH (entry, &from->tables) {
        replica_table *t = memcpy(tr_alloc(sizeof *t), entry->value, sizeof *t);
        size_t size = (t->rows.capacity = t->rows.count) * sizeof(replica_row);
        t->rows.items = size ? memcpy(tr_alloc(size), t->rows.items, size) : NULL;
        tr_map_put(&to->tables, entry->key, t);
    }
    TR_CHECKPOINT_EACH (key, &from->checkpoint, "")
        tr_checkpoint_set(&to->checkpoint, key, tr_checkpoint_get(&from->checkpoint, key));
}

int replica_find(const replica_table *t, const char *column_name)
{
    for (int i = 0; i < MOST_COLUMNS; i++)
        if (tr_same(t->columns[i], column_name))
            return i;
    return -1;
}

const char *replica_cell(const replica_table *t, const replica_row *r, const char *column_name)
{
    int at = replica_find(t, column_name);
    return at < 0 ? NULL : r->cells[at];
}

static void add_column(replica_table *t, const char *name, const char *fill)
{
    if (replica_find(t, name) >= 0)
        return;
    int at = replica_find(t, NULL);
    t->columns[at] = intern("%s", name);
    for (size_t i = 0; i < t->rows.count; i++)
        t->rows.items[i].cells[at] = fill ? intern("%s", fill) : NULL;
}

replica_table *replica_need(replica *self, const char *name, const tr_table *shape)
{
    replica_table *t = tr_map_get(&self->tables, name);
    if (!t) {
        tr_map_put(&self->tables, name, t = tr_alloc(sizeof *t));
        t->name = intern("%s", name);
    }
    for (uint32_t i = 0; i < shape->column_count; i++)
        add_column(t, shape->columns[i].name, NULL);
    return t;
}

void replica_alter(replica_table *t, const tr_alteration *step)
{
    if (step->kind == TR_ADD_COLUMN)
        add_column(t, step->after->columns[step->column].name, step->after->columns[step->column].fill);
    if (step->kind != TR_DROP_COLUMN && step->kind != TR_RENAME_COLUMN)
        return;
    const char *old = step->before->columns[step->column].name;
    const char *new = step->kind == TR_DROP_COLUMN ? NULL : intern("%s", step->after->columns[step->column].name);
    if (replica_find(t, old) < 0 || (new &&replica_find(t, new) >= 0))
        fault("a step for column %s does not fit %s", old, t->name);
    else
        t->columns[replica_find(t, old)] = new;
}

const char *replica_text(const tr_column *column, const tr_value *cell)
{
    if (cell->state == TR_NULL || cell->state == TR_ABSENT)
        return NULL;
    TR_AUTO(tr_buffer) text = {0};
    tr_text_print(&text, column->type, cell);
    return intern("%s", tr_buffer_string(&text));
}

static bool tells_rows_apart(const tr_table *shape, uint32_t column)
{
    return !shape->key.count || tr_column_set_has(shape->key, column);
}

/* The first row that has the cells which tell `cells` apart, or NULL. */
static replica_row *find_row(const replica_table *t, const tr_table *shape, const tr_value *cells)
{
    for (size_t i = 0; i < t->rows.count; i++) {
        bool same = true;
        for (uint32_t c = 0; same && c < shape->column_count; c++)
            same = !tells_rows_apart(shape, c) || cells[c].state == TR_ABSENT ||
                   replica_text(&shape->columns[c], &cells[c]) ==
                       replica_cell(t, &t->rows.items[i], shape->columns[c].name);
        if (same)
            return &t->rows.items[i];
    }
    return NULL;
}

static bool take_row(replica_table *t, const tr_table *shape, const tr_value *cells, replica_row *taken)
{
    replica_row *found = find_row(t, shape, cells);
    if (found) {
        *taken = *found;
        *found = t->rows.items[--t->rows.count];
    }
    return found;
}

void replica_apply(replica_table *t, const tr_change *change)
{
    const tr_table *shape = change->table;
    replica_row r = {0}, overwritten;
    const tr_value *old = change->before ? change->before : change->op == TR_UPDATE ? change->after : NULL;
    bool found = old && take_row(t, shape, old, &r);
    if (!change->after || (!found && old && (!shape->key.count || tr_row_has_absent(shape, change->after))))
        return;
    if (shape->key.count)
        take_row(t, shape, change->after, &overwritten);
    for (uint32_t c = 0; c < shape->column_count; c++)
        if (change->after[c].state != TR_ABSENT)
            r.cells[replica_find(t, shape->columns[c].name)] = replica_text(&shape->columns[c], &change->after[c]);
    TR_PUSH(t->rows, r);
}

bool replica_in_scope(const replica_table *t, const replica_row *r, tr_pairs scope)
{
    for (size_t i = 0; i < scope.count; i++)
        if (!tr_same(replica_cell(t, r, scope.items[i].key), scope.items[i].value))
            return false;
    return true;
}

void replica_empty(replica_table *t, tr_pairs scope)
{
    for (size_t i = t->rows.count; i-- > 0;)
        if (replica_in_scope(t, &t->rows.items[i], scope))
            t->rows.items[i] = t->rows.items[--t->rows.count];
}

bool replica_same_row(const tr_table *shape, const replica_table *t, const replica_row *a, const replica_table *u,
                      const replica_row *b)
{
    for (uint32_t c = 0; c < shape->column_count; c++)
        if (tells_rows_apart(shape, c) &&
            replica_cell(t, a, shape->columns[c].name) != replica_cell(u, b, shape->columns[c].name))
            return false;
    return true;
}

void replica_print_row(tr_buffer *out, const replica_table *t, const replica_row *r)
{
    for (int i = 0; i < MOST_COLUMNS; i++)
        if (t->columns[i])
            tr_buffer_printf(out, " %s=%s", t->columns[i], r->cells[i] ? r->cells[i] : "NULL");
}

bool replica_repeats_key(const replica_table *t, const tr_table *shape)
{
    for (size_t i = 0; shape->key.count && i < t->rows.count; i++)
        for (size_t k = 0; k < i; k++)
            if (replica_same_row(shape, t, &t->rows.items[i], t, &t->rows.items[k]))
                return true;
    return false;
}
