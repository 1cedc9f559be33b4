/*
 * What the statements in the log do to tables. Nothing is sent while one is applied, so the checkpoint has all of its
 * effects or none.
 */
#include "connectors/formats/mysql_ddl.h"
#include "connectors/mysql/source/session.h"
#include "core/base/utf8.h"

/* A name that the statement touches, and what it had before. */
typedef struct {
    tr_my_table *table;
    tr_my_definition *before;
    bool swapped;  /* a tool has put its shadow table in place */
    bool shadowed; /* or has moved the table out of the way */
    bool is_settled;
} touch;

typedef struct {
    tr_my_session *session;
    const char *database;
    bool strict;
    bool has_escapes; /* or other spellings under which a default may not be the text that it seems */
    tr_arena arena;
    tr_ddl_steps steps;
    TR_LIST(touch) touched;
} statement;

static void statement_clear(statement *self)
{
    tr_arena_free(&self->arena);
    free(self->steps.items);
    free(self->touched.items);
}
TR_DEFINE_AUTO_VALUE(statement, statement_clear)

static tr_my_name name_of(statement *self, tr_ddl_table named)
{
    const tr_my_server *server = &self->session->server;
    return (tr_my_name){tr_my_fold(server, named.database ? named.database : self->database, &self->arena),
                        tr_my_fold(server, named.name, &self->arena)};
}

static const char *key_of(statement *self, tr_ddl_table named)
{
    tr_my_name name = name_of(self, named);
    return tr_my_table_key(&self->arena, name.database, name.name);
}

static touch *touch_table(statement *self, tr_my_table *table)
{
    for (size_t i = 0; i < self->touched.count; i++)
        if (self->touched.items[i].table == table)
            return &self->touched.items[i];
    TR_PUSH(self->touched, (touch){table, table->definition});
    table->altered = true;
    return &self->touched.items[self->touched.count - 1];
}

/* NULL for a name that is of no concern. With `in_any_case`, it is from now on. */
static tr_my_table *find(statement *self, tr_ddl_table named, bool in_any_case)
{
    tr_my_name name = name_of(self, named);
    const char *key = key_of(self, named);
    if (!tr_utf8_valid(key, strlen(key)) ||
        (!in_any_case && !tr_map_get(&self->session->tables, key) &&
         tr_my_settings_role(self->session->settings, name.database, name.name) < TR_MY_EXCLUDED))
        return NULL;
    return touch_table(self, tr_my_table_named(self->session, name.database, name.name))->table;
}

/* The table that a tool's shadow table is to replace, or NULL. */
static tr_my_table *find_shadowed(statement *self, tr_ddl_table named)
{
    const char *original = tr_mysql_shadowed_table(named.name, &self->arena);
    for (; original && *original; original += *original == '_' ? 1 : strlen(original)) {
        tr_my_table *table = tr_map_get(&self->session->tables, key_of(self, (tr_ddl_table){named.database, original}));
        if (table)
            return table;
    }
    return NULL;
}

/* The foreign keys of other tables may lead to this one. */
static void tell_dependents(statement *self, tr_ddl_table named, const char *gap)
{
    const char *key = key_of(self, named);
    TR_MAP_EACH (each, &self->session->tables) {
        tr_my_table *child = each->value;
        for (size_t i = 0; child->definition && i < child->definition->cause_count; i++) {
            if (!tr_same(child->definition->causes[i].table, key))
                continue;
            touch_table(self, child);
            child->definition->unconfirmed = true;
            if (gap)
                tr_my_report_gap(self->session, child, TR_GAP_MISSED, gap);
        }
    }
}

/* Columns */

static void redefine(statement *self, tr_my_table *table, tr_my_column *column, const tr_ddl_step *step)
{
    /* The type in between is not known, and may have been the narrowest. */
    if (step->fill_unknown || column->edit)
        tr_my_report_gap(self->session, table, 0,
                         tr_arena_format(&self->session->feed->batch->arena,
                                         "column %s was redefined in a way that may have changed its values",
                                         column->name));
    column->edit = TR_MY_REDEFINED;
    column->next_variant = step->type_name ? tr_my_variant_of(step->type_name) : column->variant;
    column->lenient = !self->strict;
}

static tr_my_column new_column(statement *self, tr_my_table *table, const tr_ddl_step *step)
{
    tr_arena *arena = &self->session->arena;
    bool fill_known = !step->fill_unknown && !step->fill_is_zero_date &&
                      (!step->fill || (!self->has_escapes && tr_utf8_valid(step->fill, strlen(step->fill))));
    /* As in a definition that has lost its default, nothing then explains the column's values. */
    return (tr_my_column){.name = tr_arena_string(arena, step->column),
                          .id = ++table->definition->last_column_id,
                          .edit = fill_known ? TR_MY_ADDED : TR_MY_REDEFINED,
                          .next_variant = tr_my_variant_of(step->type_name),
                          .fill = fill_known ? tr_arena_string(arena, step->fill) : NULL};
}

/* Closes the holes that dropped columns have left. A key that has lost a column is found again with the types. */
static void remove_nameless(statement *self, tr_my_table *table)
{
    tr_my_definition *definition = table->definition;
    uint32_t *key = (uint32_t *)definition->key.items, count = definition->column_count;
    definition->column_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!definition->columns[i].name && tr_column_set_has(definition->key, i)) {
            definition->key.count = 0;
            tr_my_report_gap(self->session, table, 0, "its key changed");
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        if (!definition->columns[i].name)
            continue;
        for (uint32_t k = 0; k < definition->key.count; k++)
            key[k] = key[k] == i ? definition->column_count : key[k];
        definition->columns[definition->column_count++] = definition->columns[i];
    }
}

/* Every clause names a column as it was before the statement. */
static void alter_columns(statement *self, tr_my_table *table)
{
    tr_my_session *session = self->session;
    const tr_my_definition *before = table->definition;
    tr_my_definition *definition = table->definition = tr_my_definition_copy(before, &session->arena);
    definition->edited = definition->unconfirmed = true;
    table->readers = NULL;
    if (!before->column_count)
        return;
    definition->columns = memcpy(TR_NEW(&session->arena, tr_my_column, before->column_count + self->steps.count),
                                 definition->columns, before->column_count * sizeof *before->columns);
    bool changes_columns = false;
    for (const tr_ddl_step *step = self->steps.items; step < self->steps.items + self->steps.count; step++) {
        int index = step->column ? tr_my_find_column(before, step->column) : -1;
        for (uint32_t i = 0; step->kind == TR_DDL_REDEFINE_COLUMN && i < before->column_count; i++)
            if (step->column ? (int)i == index : before->columns[i].charset && !tr_my_is_binary(&before->columns[i]))
                redefine(self, table, &definition->columns[i], step);
        if (index >= 0 && (step->kind == TR_DDL_DROP_COLUMN || step->kind == TR_DDL_RENAME_COLUMN))
            definition->columns[index].name =
                tr_arena_string(&session->arena, step->kind == TR_DDL_DROP_COLUMN ? NULL : step->new_column);
        changes_columns |= step->kind <= TR_DDL_RENAME_COLUMN || step->kind == TR_DDL_REDEFINE_COLUMN;
    }
    remove_nameless(self, table);
    for (const tr_ddl_step *step = self->steps.items; step < self->steps.items + self->steps.count; step++)
        if (step->kind == TR_DDL_ADD_COLUMN && tr_my_find_column(definition, step->column) < 0 &&
            tr_utf8_valid(step->column, strlen(step->column)))
            definition->columns[definition->column_count++] = new_column(self, table, step);
    if (changes_columns && tr_copy_is_under_way(&table->copy))
        tr_my_suspend(session, table);
}

/* Tables */

/* A shadow table starts with the columns of the one that it is to replace, so that their ids outlast the swap. */
static void create_table(statement *self, tr_ddl_table named)
{
    const tr_my_table *shadowed = find_shadowed(self, named);
    const tr_my_definition *model = shadowed ? shadowed->definition : NULL;
    tr_my_table *table = find(self, named, model);
    if (!table || (table->definition && !table->former))
        return;
    table->former = NULL;
    table->definition = tr_my_new_definition(self->session);
    if (model && table->role <= TR_MY_SHADOW) {
        uint64_t id = table->definition->id;
        table->definition = tr_my_definition_copy(model, &self->session->arena);
        table->definition->id = id;
    }
}

static void rename_table(statement *self, const tr_ddl_step *step)
{
    tr_my_session *session = self->session;
    tr_my_table *replaced = find_shadowed(self, step->table), *from = find(self, step->table, false);
    tr_my_definition *moved = from ? TR_TAKE(from->definition) : NULL;
    tr_my_table *to = find(self, step->new_table, moved);
    tell_dependents(self, step->table, "a table that its foreign keys lead to was renamed");
    if (moved && to && to->role <= TR_MY_SHADOW && tr_mysql_shadowed_table(step->new_table.name, &self->arena)) {
        touch_table(self, from)->shadowed = true;
        from->former = tr_my_definition_copy(moved, &session->arena);
        moved = tr_my_definition_copy(moved, &session->arena);
        moved->id = tr_my_new_definition(session)->id;
    }
    if (!to)
        return;
    if (to == replaced && to->former) {
        moved = moved && moved->column_count ? moved : to->former;
        moved->id = to->former->id;
        moved->edited = touch_table(self, to)->swapped = true;
    }
    to->former = NULL;
    to->definition = moved ? moved : tr_my_new_definition(session);
    to->definition->unconfirmed = true;
}

/* What is kept back of either table then holds for both. */
static void relate(statement *self, tr_my_table *table, const tr_my_table *other)
{
    if (!table || !table->definition || !other || !other->definition)
        return;
    tr_ids *relatives = &table->definition->relatives;
    uint64_t *ids = TR_NEW(&self->session->arena, uint64_t, relatives->count + 1);
    for (size_t i = 0; i < relatives->count; i++)
        ids[i] = relatives->items[i];
    ids[relatives->count] = other->definition->id;
    *relatives = (tr_ids){ids, relatives->count + !tr_ids_have(*relatives, other->definition->id)};
    table->readers = NULL;
}

static void move_rows(statement *self, const tr_ddl_step *step)
{
    tr_my_table *table = find(self, step->table, false);
    tr_my_table *other = step->new_table.name ? find(self, step->new_table, false) : NULL;
    if (table && !step->new_table.name)
        tr_my_report_gap(self->session, table, TR_GAP_REMOVED, "a partition was dropped or emptied");
    for (int side = 0; step->new_table.name && side < 2; side++) {
        tr_my_table *one = side ? other : table;
        relate(self, one, side ? table : other);
        if (one)
            tr_my_report_gap(self->session, one, TR_GAP_MISSED, "a partition was exchanged with a table");
    }
}

static int truncate_table(statement *self, tr_my_table *table, tr_error *error)
{
    tr_my_session *session = self->session;
    bool cuts_copy = tr_copy_is_cut_by_truncate(&session->copier, &table->copy);
    bool known = !cuts_copy && table->copy.progress.state == TR_TABLE_LIVE && !table->definition->edited &&
                 table->definition->column_count;
    int taken = known ? tr_my_declare(session, table, TR_MY_FOR_CHANGES, error) : 0;
    TR_TRY(taken);
    if (taken)
        tr_my_add_change(session, TR_TRUNCATE, table->table);
    else
        tr_my_report_gap(session, table, TR_GAP_REMOVED | TR_GAP_TRUNCATED, "it was truncated");
    if (cuts_copy)
        tr_my_suspend(session, table);
    return 0;
}

static void drop_database(statement *self, const char *database)
{
    database = tr_my_fold(&self->session->server, database, &self->arena);
    TR_MAP_EACH (each, &self->session->tables) {
        tr_my_table *table = each->value;
        if (tr_same(table->copy.name->schema, database) && table->definition)
            touch_table(self, table)->table->definition = NULL;
    }
}

static int take_step(statement *self, const tr_ddl_step *step, tr_error *error)
{
    bool names_table = step->kind != TR_DDL_DROP_DATABASE && step->kind != TR_DDL_CREATE_TABLE;
    tr_my_table *table = names_table ? find(self, step->table, false) : NULL;
    bool exists = table && table->definition;
    switch (step->kind) {
    case TR_DDL_ALTER_TABLE:
        tell_dependents(self, step->table, NULL);
        if (exists)
            alter_columns(self, table);
        return 0;
    case TR_DDL_ADD_CASCADE:
        tell_dependents(self, step->table, "a foreign key with a cascade was added to a table that it refers to");
        if (exists && !self->session->server.logs_cascades)
            tr_my_report_gap(self->session, table, TR_GAP_MISSED, "it was given a foreign key with a cascade");
        return 0;
    case TR_DDL_REWRITE_ROWS:
        if (exists)
            tr_my_report_gap(self->session, table, TR_GAP_MISSED | TR_GAP_REWRITTEN,
                             "an ALTER TABLE may have changed its rows");
        return 0;
    case TR_DDL_MOVE_ROWS:
        move_rows(self, step);
        return 0;
    case TR_DDL_TRUNCATE:
        return exists ? truncate_table(self, table, error) : 0;
    case TR_DDL_CREATE_TABLE:
        create_table(self, step->table);
        return 0;
    case TR_DDL_DROP_TABLE:
        if (table)
            table->definition = NULL;
        return 0;
    case TR_DDL_DROP_DATABASE:
        drop_database(self, step->table.database);
        return 0;
    default:
        return 0;
    }
}

static const tr_table *find_new_name(const statement *self, const tr_my_definition *definition)
{
    for (size_t i = 0; i < self->touched.count; i++) {
        const tr_my_table *table = self->touched.items[i].table;
        if (table->role == TR_MY_CAPTURED && table->definition && table->definition->id == definition->id)
            return table->copy.name;
    }
    return NULL;
}

/* A tool that swaps in two statements leaves the name empty in between, and the table is not dropped for that. */
static int settle_captured(statement *self, const touch *touched, tr_error *error)
{
    tr_my_session *session = self->session;
    tr_my_table *table = touched->table;
    const tr_my_definition *before = touched->before, *after = table->definition;
    if (!after && touched->shadowed) {
        table->definition = table->former;
        table->definition->unconfirmed = true;
    } else if (!after && before) {
        table->definition = touched->before;
        return tr_my_drop(session, table, 0, find_new_name(self, before), error);
    } else if (touched->swapped && before) {
        table->readers = NULL;
        tr_my_report_gap(session, table, 0, "a tool has put an altered table in its place");
    } else if (after && (!before || before->id != after->id)) {
        table->readers = NULL;
        tr_my_report_gap(session, table, TR_GAP_MISSED | TR_GAP_REWRITTEN, "another table has taken its name");
        tr_my_suspend(session, table);
    }
    return 0;
}

/* The catalog is read for what the pipeline is told of a table's present, and for an excluded table's columns. */
static int settle(statement *self, const touch *touched, tr_error *error)
{
    tr_my_session *session = self->session;
    tr_my_table *table = touched->table;
    const tr_table *name = table->copy.name;
    table->refused = false;
    table->resume_ms = 0;
    if (table->role >= TR_MY_EXCLUDED && self->steps.items->kind != TR_DDL_TRUNCATE)
        TR_TRY(tr_my_catalog_refresh(&session->catalog, &session->server, &(tr_my_name){name->schema, name->name}, 1,
                                     error));
    if (table->role == TR_MY_CAPTURED) {
        session->cursor.last_change = session->cursor.at;
        TR_TRY(settle_captured(self, touched, error));
    }
    if (table->role == TR_MY_EXCLUDED && table->definition) {
        table->readers = NULL;
        TR_TRY(tr_my_declare(session, table, TR_MY_FOR_CHANGES, error));
    }
    tr_my_save_table(session, table);
    return 0;
}

static int take_ddl(statement *self, tr_error *error)
{
    tr_my_session *session = self->session;
    /* Keys are compared under the definitions that they came with. */
    TR_TRY(tr_copier_sift(&session->copier, error));
    for (size_t i = 0; i < self->steps.count; i++)
        TR_TRY(take_step(self, &self->steps.items[i], error));
    for (size_t i = 0; i < self->steps.count; i++)
        if (self->steps.items[i].kind == TR_DDL_RENAME_TABLE)
            rename_table(self, &self->steps.items[i]);
    /* Those that are gone come first, since a renamed table may take over their sink tables. */
    for (int exists = 0; exists < 2; exists++) {
        for (size_t i = 0; i < self->touched.count; i++) {
            touch *touched = &self->touched.items[i];
            if (touched->is_settled || (!exists && touched->table->definition))
                continue;
            TR_TRY(settle(self, touched, error));
            touched->is_settled = true;
        }
    }
    session->transaction.emitted |= self->touched.count > 0;
    session->orders_due |= self->touched.count > 0;
    session->generation++;
    return 0;
}

int tr_my_take_statement(tr_my_session *session, const tr_my_statement *event, const char *database, const char *sql,
                         tr_error *error)
{
    TR_AUTO(statement) self = {session, database, event->strict,
                               .has_escapes =
                                   strchr(sql, '\\') || strcasestr(sql, "default b'") || strcasestr(sql, "default _")};
    tr_mysql_ddl_read(sql, &self.arena, &self.steps);
    tr_my_transaction *transaction = &session->transaction;
    const char **written = TR_NEW(&self.arena, const char *, self.steps.count);
    size_t count = 0;
    bool writes = false, creates = false;
    for (size_t i = 0; i < self.steps.count; i++) {
        const tr_ddl_step *step = &self.steps.items[i];
        writes |= step->kind == TR_DDL_WRITE_ROWS;
        creates |= step->kind == TR_DDL_CREATE_TABLE;
        if (writes && step->table.name)
            written[count++] = key_of(&self, step->table);
    }
    if (!writes)
        tr_my_review_trust(session, database, sql);
    if ((writes || creates) && !transaction->undone)
        TR_TRY(tr_my_take_write(session, event, database, sql, (tr_strings){written, count}, error));
    return writes || !self.steps.count || ++transaction->events <= transaction->delivered_events
               ? 0
               : take_ddl(&self, error);
}
