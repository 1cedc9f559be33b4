#include "tests/simulator/world.h"

#include "tests/simulator/dice.h"

struct world world;

int world_named(int name)
{
    for (int i = 0; i < world.table_count; i++)
        if (world.tables[i].exists && version_of(i)->name == name)
            return i;
    return -1;
}

int world_with_id(uint64_t id)
{
    for (int i = 0; i < world.table_count; i++)
        if (world.tables[i].exists && version_of(i)->id == id)
            return i;
    return -1;
}

int32_t world_number(void)
{
    return ++world.last_number;
}

int32_t world_text(int index, role r)
{
    TR_PUSH(world.texts, (text){index, r});
    return (int32_t)world.texts.count - 1;
}

version world_first_version(void)
{
    static const char *const names[] = {"id", "code", "score", "grp", "email", "large", "note"};
    version v = {0};
    for (role r = 0; r < EXTRA; r++)
        v.columns[r] = (column){names[r], world_number(), holds_text(r) ? TR_STRING : TR_INT, NO_VALUE};
    return v;
}

int world_create(version definition)
{
    TR_PUSH(world.versions, definition);
    world.tables[world.table_count] = (table){(int)world.versions.count - 1, .exists = true};
    return world.table_count++;
}

version *world_alter(int index)
{
    version next = *version_of(index);
    TR_PUSH(world.versions, next);
    world.tables[index].version = (int)world.versions.count - 1;
    return &world.versions.items[world.versions.count - 1];
}

row world_new_row(int index)
{
    const version *v = version_of(index);
    row new = {.partition = v->partition_count ? v->partitions[roll((int)v->partition_count)] : 0};
    for (role r = 0; r < ROLES; r++)
        new.cells[r] = r <= CODE       ? world_number()
                       : holds_text(r) ? world_text(index, r)
                       : one_in(10)    ? NO_VALUE
                                       : roll(r == GROUP ? 3 : 9);
    return new;
}

static void write_log(entry_kind kind, int index, row before, row after)
{
    for (role r = EMAIL; kind <= UPDATED && r <= NOTE; r++)
        world.texts.items[after.cells[r]].passed |= passes_filter(&after);
    TR_PUSH(world.log, (log_entry){kind, world.tables[index].version, before, after});
}

void world_insert(int index, row new)
{
    table *t = &world.tables[index];
    if (t->row_count == MOST_ROWS)
        return;
    t->rows[t->row_count++] = new;
    write_log(INSERTED, index, new, new);
}

void world_update(int index, int at, row new)
{
    write_log(UPDATED, index, world.tables[index].rows[at], new);
    world.tables[index].rows[at] = new;
}

void world_delete(int index, int at)
{
    table *t = &world.tables[index];
    write_log(DELETED, index, t->rows[at], t->rows[at]);
    t->rows[at] = t->rows[--t->row_count];
}

void world_remove_rows(int index, uint64_t partition, int heir)
{
    table *t = &world.tables[index];
    for (int at = t->row_count - 1; at >= 0; at--) {
        if (partition && t->rows[at].partition != partition)
            continue;
        if (heir >= 0)
            world.tables[heir].rows[world.tables[heir].row_count++] = t->rows[at];
        if (partition)
            TR_PUSH(world.lost, (lost_row){t->version, t->rows[at].cells[ID], (int)world.log.count});
        t->rows[at] = t->rows[--t->row_count];
    }
}

bool world_id_is_reused(const lost_row *gone)
{
    uint64_t id = world.versions.items[gone->version].id;
    int index = world_with_id(id);
    for (int at = 0; index >= 0 && at < world.tables[index].row_count; at++)
        if (world.tables[index].rows[at].cells[ID] == gone->id)
            return true;
    for (const log_entry *each = world.log.items + gone->position; each < world.log.items + world.log.count; each++)
        if (each->kind <= DELETED && world.versions.items[each->version].id == id &&
            (each->before.cells[ID] == gone->id || each->after.cells[ID] == gone->id))
            return true;
    for (const lost_row *each = world.lost.items; each < world.lost.items + world.lost.count; each++)
        if (each->id == gone->id && (each->position != gone->position || each->version != gone->version))
            return true;
    return false;
}

void world_truncate(int index, uint64_t partition)
{
    size_t earlier = world.lost.count;
    world_remove_rows(index, partition, -1);
    for (size_t i = earlier; i < world.lost.count; i++)
        world.lost.items[i].truncated = true;
    write_log(partition ? PARTITION_TRUNCATED : TRUNCATED, index, (row){0}, (row){0});
}

void world_commit(void)
{
    TR_PUSH(world.log, (log_entry){COMMITTED});
}

void world_clear(void)
{
    free(world.versions.items);
    free(world.texts.items);
    free(world.log.items);
    free(world.lost.items);
    world = (struct world){0};
}

static role next_role(const version *v, int32_t after_id)
{
    role next = ROLES;
    for (role r = 0; r < ROLES; r++)
        if (v->columns[r].id > after_id && (next == ROLES || v->columns[r].id < v->columns[next].id))
            next = r;
    return next;
}

tr_table *world_describe(const version *v, int name, tr_arena *arena, role *roles)
{
    static const uint32_t first_column = 0;
    tr_table *t = TR_NEW(arena, tr_table, 1);
    tr_column *columns = TR_NEW(arena, tr_column, ROLES);
    tr_table_set_name(t, arena, NULL, "public", tr_arena_format(arena, "t%d", name));
    t->id = v->id;
    t->columns = columns;
    t->key = (tr_column_set){&first_column, !v->keyless};
    t->partitions = (tr_ids){(void *)tr_arena_copy(arena, v->partitions, sizeof v->partitions), v->partition_count};
    for (role r = next_role(v, 0); r < ROLES; r = next_role(v, v->columns[r].id)) {
        const column *c = &v->columns[r];
        roles[t->column_count] = r;
        columns[t->column_count++] = (tr_column){
            c->name,
            tr_type_of(c->kind),
            .not_null = r <= CODE,
            .in_old_row = r == ID || v->whole_old_rows,
            .may_be_absent = r == LARGE && !v->whole_old_rows,
            .id = c->id,
            .fill = c->fill == NO_VALUE ? NULL : tr_arena_format(arena, "%d", c->fill),
        };
    }
    return t;
}
