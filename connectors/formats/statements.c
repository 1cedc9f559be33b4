#include "connectors/formats/statements.h"

#include <ctype.h>
#include <strings.h>

#include "core/base/log.h"

#define GO_ON "then pass this message with pipeline.on-error: dead-letter"

enum { REMEMBERED_STATEMENTS = 32 };

/* With lower_case_table_names, a statement may spell a name otherwise than the log does. */
static int find_table(const tr_statement *self, tr_message_tables *tables, tr_ddl_table name, tr_known_table **known,
                      tr_error *error)
{
    const char *database = name.database ? name.database : self->database;
    TR_AUTO(char) *full_name = tr_format("%s%s%s", database ? database : "", database ? "." : "", name.name);
    TR_TRY(tr_message_tables_get(tables, full_name, known, error));
    for (char *at = full_name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return *known ? 0 : tr_message_tables_get(tables, full_name, known, error);
}

/* Canal sends again what it had not seen confirmed when it stopped. */
static bool is_repeat(const tr_statement *self, const tr_known_table *known)
{
    for (size_t i = 0; self->digest && i < json_array_size(known->statements); i++) {
        if ((uint64_t)json_integer_value(json_array_get(known->statements, i)) == self->digest)
            return true;
    }
    return false;
}

static void remember(const tr_statement *self, tr_known_table *known)
{
    if (self->digest && !is_repeat(self, known))
        json_array_append_new(known->statements, json_integer((json_int_t)self->digest));
    if (json_array_size(known->statements) > REMEMBERED_STATEMENTS)
        json_array_remove(known->statements, 0);
}

static bool is_shadow(const char *name)
{
    TR_AUTO(tr_arena) arena = {0};
    return tr_mysql_shadowed_table(name, &arena);
}

static int check_rename(const tr_statement *self, tr_message_tables *tables, const tr_ddl_step *step,
                        const tr_known_table *known, tr_error *error)
{
    tr_known_table *taken;
    TR_TRY(find_table(self, tables, step->new_table, &taken, error));
    if (known == taken || is_shadow(step->table.name) || is_shadow(step->new_table.name))
        return 0;
    return tr_fail(
        error, TR_DATA,
        "table %s was renamed to %s, and its earlier rows and its rules cannot follow; rename it at the sink "
        "and in the pipeline file, " GO_ON,
        step->table.name, step->new_table.name);
}

/* Columns */

static int find_column(const tr_table *table, const char *name)
{
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (strcasecmp(table->columns[i].name, name) == 0)
            return (int)i;
    }
    return -1;
}

static void begin_altering(tr_statement *self, tr_known_table *known, tr_arena *arena)
{
    self->known = known;
    self->last_id = known->last_id;
    self->numbered = tr_table_copy(arena, known->table);
    self->altered = tr_table_copy(arena, known->table);
    tr_column *columns = TR_NEW(arena, tr_column, TR_MESSAGE_COLUMN_LIMIT);
    self->altered->columns = memcpy(columns, known->table->columns, known->table->column_count * sizeof *columns);
}

/* Every clause of a statement names a column as it was before the statement. A dropped one is left with no name. */
static void rename_or_drop(tr_statement *self, const tr_ddl_step *step)
{
    int index = find_column(self->numbered, step->column);
    bool drops = step->kind == TR_DDL_DROP_COLUMN;
    /* The pipeline file has the say over a declared column, and the next row over the key. */
    if (index < 0 || (drops ? (uint32_t)index < tr_known_table_declared_count(self->known) ||
                                  tr_column_set_has(self->numbered->key, (uint32_t)index)
                            : !step->new_column[0] || strcasecmp(step->column, step->new_column) == 0))
        return;
    tr_column *old = (tr_column *)&self->numbered->columns[index], *now = (tr_column *)&self->altered->columns[index];
    now->id = old->id = old->id ? old->id : ++self->last_id;
    now->name = drops ? NULL : step->new_column;
}

static int close_gaps(tr_table *table, tr_error *error)
{
    tr_column *columns = (tr_column *)table->columns;
    uint32_t *key = (uint32_t *)table->key.items, count = table->column_count;
    table->column_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!columns[i].name)
            continue;
        for (uint32_t k = 0; k < table->key.count; k++)
            key[k] = key[k] == i ? table->column_count : key[k];
        columns[table->column_count++] = columns[i];
    }
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (find_column(table, columns[i].name) != (int)i)
            return tr_fail(error, TR_DATA,
                           "a column of %s was renamed to %s, but rows with that name came before the statement; fill "
                           "it in the older rows at the sink, " GO_ON,
                           table->full_name, columns[i].name);
    }
    return 0;
}

static int add_column(tr_statement *self, const tr_ddl_step *step, tr_error *error)
{
    tr_table *table = self->altered;
    if (!step->column[0] || find_column(table, step->column) >= 0)
        return 0;
    if (step->fill_unknown)
        return tr_fail(error, TR_DATA,
                       "column %s was added to %s with values that no message gives for the older rows; add and fill "
                       "it at the sink, " GO_ON,
                       step->column, table->full_name);
    if (table->column_count == TR_MESSAGE_COLUMN_LIMIT)
        return tr_fail(error, TR_DATA, "%s would have more than the limit of %d columns", table->full_name,
                       TR_MESSAGE_COLUMN_LIMIT);
    ((tr_column *)table->columns)[table->column_count++] = (tr_column){
        .name = step->column, .type = step->type, .in_old_row = true, .id = ++self->last_id, .fill = step->fill};
    return 0;
}

static int finish_altering(tr_statement *self, tr_error *error)
{
    TR_TRY(close_gaps(self->altered, error));
    for (size_t i = 0; i < self->steps.count; i++) {
        if (self->steps.items[i].kind == TR_DDL_ADD_COLUMN)
            TR_TRY(add_column(self, &self->steps.items[i], error));
    }
    if (!self->altered->column_count || tr_table_equal(self->altered, self->known->table))
        self->known = NULL;
    return 0;
}

/* Statements */

static int read_steps(tr_statement *self, const tr_event *event, tr_arena *arena, tr_error *error)
{
    const tr_json *sql = event->statement;
    if (TR_KEY_IS(sql, "historyRecord")) {
        TR_TRY(tr_json_parse(sql->text, sql->length, arena, &sql, error));
        if (!(sql = tr_json_get(sql, "ddl")))
            return 0;
    }
    if (sql->length > TR_STATEMENT_LIMIT)
        return tr_fail(error, TR_DATA, "the statement is longer than the limit of %d MiB", TR_STATEMENT_LIMIT >> 20);
    self->digest = self->time_us ? tr_hash(sql->text, sql->length, (uint64_t)self->time_us) : 0;
    tr_mysql_ddl_read(tr_arena_copy(arena, sql->text, sql->length), arena, &self->steps);
    /* Debezium's statements come in a topic of their own, in no order with the rows, and each of its snapshots drops
     * and creates every table. Only a rename is safe to follow. */
    size_t kept = 0;
    for (size_t i = 0; i < self->steps.count; i++) {
        tr_ddl_kind kind = self->steps.items[i].kind;
        if (event->from_canal ? kind <= TR_DDL_RENAME_TABLE : kind == TR_DDL_RENAME_COLUMN)
            self->steps.items[kept++] = self->steps.items[i];
    }
    self->steps.count = kept;
    return 0;
}

int tr_statement_read(tr_statement *self, tr_message_tables *tables, const tr_event *event, tr_arena *arena,
                      tr_error *error)
{
    *self = (tr_statement){
        .steps = {.items = self->steps.items, .capacity = self->steps.capacity},
        .time_us = event->provenance.time_us,
        .database = event->database ? tr_arena_copy(arena, event->database->text, event->database->length) : NULL,
    };
    TR_TRY(read_steps(self, event, arena, error));
    for (const tr_ddl_step *step = self->steps.items; step && step < self->steps.items + self->steps.count; step++) {
        tr_known_table *known;
        TR_TRY(find_table(self, tables, step->table, &known, error));
        if (step->kind == TR_DDL_RENAME_TABLE)
            TR_TRY(check_rename(self, tables, step, known, error));
        if (!known || is_repeat(self, known) ||
            (!event->from_canal && self->time_us && self->time_us < known->since_us))
            continue;
        if (step->kind == TR_DDL_MOVE_ROWS)
            return tr_fail(error, TR_DATA,
                           "a partition of %s was dropped, emptied or exchanged, and no message tells which rows that "
                           "took; do the same at the sink, " GO_ON,
                           known->table->full_name);
        if (step->kind <= TR_DDL_RENAME_COLUMN && !self->known)
            begin_altering(self, known, arena);
        if (step->kind == TR_DDL_DROP_COLUMN || step->kind == TR_DDL_RENAME_COLUMN)
            rename_or_drop(self, step);
    }
    return self->known ? finish_altering(self, error) : 0;
}

static int adopt(tr_message_tables *tables, tr_known_table *known, const tr_table *table, tr_error *error)
{
    tr_known_table_unbind(known);
    known->table = tr_table_copy(tables->feed->arena, table);
    known->announced = false;
    return tr_message_tables_announce(tables, known, error);
}

static int alter(const tr_statement *self, tr_message_tables *tables, tr_error *error)
{
    tr_known_table *known = self->known;
    known->last_id = self->last_id;
    /* The pipeline can tell a rename only if it has seen the column's id under the old name. */
    if (!tr_table_equal(self->numbered, known->table))
        TR_TRY(adopt(tables, known, self->numbered, error));
    for (uint32_t i = 0; i < self->numbered->column_count; i++) {
        const tr_column *old = &self->numbered->columns[i];
        int index = tr_table_find(self->altered, old->name);
        if (index < 0 || self->altered->columns[index].id != old->id)
            TR_PUSH(known->former,
                    (tr_former_name){tr_arena_string(tables->feed->arena, old->name), old->id, self->time_us});
    }
    remember(self, known);
    return adopt(tables, known, self->altered, error);
}

int tr_statement_apply(const tr_statement *self, tr_message_tables *tables, const tr_provenance *provenance,
                       tr_error *error)
{
    if (self->known)
        return alter(self, tables, error);
    /* A dropped table keeps its rows at the sink, until a new one takes its name. */
    for (const tr_ddl_step *step = self->steps.items; step && step < self->steps.items + self->steps.count; step++) {
        tr_known_table *known;
        TR_TRY(find_table(self, tables, step->table, &known, error));
        if (!known || step->kind != (known->dropped ? TR_DDL_CREATE_TABLE : TR_DDL_DROP_TABLE))
            continue;
        known->dropped = !known->dropped;
        TR_TRY(tr_message_tables_announce(tables, known, error));
        if (known->dropped)
            tr_log(TR_LOG_INFO, "%s was dropped at the source", known->table->full_name);
        else
            tr_batch_add(tables->feed->batch, TR_TRUNCATE, known->table)->provenance = provenance;
    }
    return 0;
}
