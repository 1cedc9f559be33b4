/* Schema changes. A step is made in a table and in its stages, or in none of them. */
#include "connectors/postgres/sink/dependents.h"
#include "connectors/postgres/sink/sink.h"

/* Ways to make a step. Each later one gives up more, and is tried only if the server refuses the one before. */
enum { AS_IT_IS, BY_CAST, THROUGH_TEXT, DROPPING_VALUES, DROPPING_ROWS, WAY_COUNT };

typedef struct {
    tr_pg_sink *sink;
    const tr_alteration *step;
    tr_arena *arena;
    int way;
    tr_buffer sql;
    const char *views; /* the names of those that it makes again, or NULL */
    bool postpones;    /* a change of type is left for the end of the copy */
} script;

static int add_column(script *self, const tr_pg_relation *relation, tr_error *error)
{
    const tr_column *column = &self->step->after->columns[self->step->column];
    const tr_pg_attribute *attribute = tr_pg_attribute_named(relation, column->name);
    if (!attribute)
        return tr_pg_add_new_column(self->sink, &self->sql, relation, column, error);
    /* The user was first. Another daemon would have filled it. */
    if (column->fill && !attribute->generated && !self->sink->shared)
        tr_buffer_printf(&self->sql, "UPDATE %s SET %s = %s WHERE %s IS NULL;", relation->rows, attribute->quoted,
                         tr_pg_literal(self->arena, column->fill), attribute->quoted);
    return 0;
}

static void drop_column(script *self, const tr_pg_relation *relation)
{
    const tr_pg_attribute *attribute =
        tr_pg_attribute_named(relation, self->step->before->columns[self->step->column].name);
    if (attribute)
        tr_buffer_printf(&self->sql, "ALTER TABLE %s DROP COLUMN IF EXISTS %s;", relation->quoted, attribute->quoted);
}

static void rename_column(script *self, const tr_pg_relation *relation)
{
    const tr_alteration *step = self->step;
    const tr_pg_attribute *attribute = tr_pg_attribute_named(relation, step->before->columns[step->column].name);
    if (attribute)
        tr_buffer_printf(&self->sql, "ALTER TABLE %s RENAME COLUMN %s TO %s;", relation->quoted, attribute->quoted,
                         tr_pg_identifier(self->arena, step->after->columns[step->column].name));
}

/* Whether a type that the user, or a daemon that is further on, gave the column holds all that the wanted one does. */
static bool is_wider(const char *type, const char *wanted)
{
    static const char *const numbers[] = {"smallint", "integer", "bigint", "double precision", "numeric"};
    for (size_t i = 0; i < TR_COUNT(numbers); i++)
        for (size_t j = 0; j < i; j++)
            if (tr_same(type, numbers[i]) && tr_same(wanted, numbers[j]))
                return true;
    return tr_same(type, "text") || (tr_same(type, "numeric") && tr_starts_with(wanted, "numeric("));
}

static int add_type_change(script *self, const tr_pg_relation *relation, const tr_pg_attribute *attribute,
                           const char *type, tr_error *error)
{
    TR_AUTO(PGresult) *base = NULL;
    TR_TRY(
        tr_pg_query(&self->sink->wire.pg, "SELECT format_type($1::regtype, -1)", TR_PG_PARAMETERS(type), &base, error));
    TR_AUTO(tr_pg_dependents) dependents = {0};
    TR_TRY(tr_pg_find_dependents(&self->sink->wire.pg, relation, attribute->name, &dependents, error));
    if (dependents.views.length)
        self->views = tr_arena_string(self->arena, tr_buffer_string(&dependents.views));
    tr_buffer_add_string(&self->sql, tr_buffer_string(&dependents.drop));
    tr_pg_add_drop_own_indexes(&self->sql, relation);
    if (self->way == DROPPING_ROWS)
        tr_buffer_printf(&self->sql, "DELETE FROM %s;", relation->rows);
    if (self->way == DROPPING_VALUES && attribute->not_null)
        tr_buffer_printf(&self->sql, "ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL;", relation->quoted,
                         attribute->quoted);
    tr_buffer_printf(&self->sql, "ALTER TABLE %s ALTER COLUMN %s TYPE %s", relation->quoted, attribute->quoted, type);
    if (self->way == BY_CAST || self->way == THROUGH_TEXT)
        tr_buffer_printf(&self->sql, " USING %s%s::%s", attribute->quoted, self->way == THROUGH_TEXT ? "::text" : "",
                         PQgetvalue(base, 0, 0));
    tr_buffer_add_string(&self->sql, self->way >= DROPPING_VALUES ? " USING NULL;" : ";");
    tr_buffer_add_string(&self->sql, tr_buffer_string(&dependents.restore));
    return 0;
}

/* The note is a JSON object: for each attribute's number, its type. */
static json_t *postponed_types(const tr_pg_sink *self, const tr_pg_relation *relation)
{
    const char *note = tr_database_note(&self->database, "types", relation->quoted);
    return note ? json_loads(note, 0, NULL) : json_object();
}

bool tr_pg_has_postponed_types(const tr_pg_sink *self, const tr_pg_relation *relation)
{
    return tr_database_note(&self->database, "types", relation->quoted);
}

void tr_pg_forget_postponed_types(tr_pg_sink *self, const tr_pg_relation *relation)
{
    tr_database_set_note(&self->database, "types", relation->quoted, NULL);
}

const char *tr_pg_postponed_type(tr_pg_sink *self, const tr_pg_relation *relation, const tr_pg_attribute *attribute)
{
    TR_AUTO(json_t) *types = postponed_types(self, relation);
    TR_AUTO(char) *number = tr_format("%d", attribute->number);
    return tr_arena_string(&self->database.arena, tr_text_in(types, number));
}

/* It fails now if the views on the column could not be made again then. */
static int postpone_type(tr_pg_sink *self, const tr_pg_relation *relation, const tr_pg_attribute *attribute,
                         const char *type, tr_error *error)
{
    TR_AUTO(tr_pg_dependents) dependents = {0};
    TR_TRY(tr_pg_find_dependents(&self->wire.pg, relation, attribute->name, &dependents, error));
    TR_AUTO(json_t) *types = postponed_types(self, relation);
    TR_AUTO(char) *number = tr_format("%d", attribute->number);
    json_object_set_new(types, number, json_string(type));
    TR_AUTO(char) *note = json_dumps(types, JSON_COMPACT);
    tr_database_set_note(&self->database, "types", relation->quoted, note);
    return 0;
}

bool tr_pg_is_replaceable(const tr_pg_relation *relation, const tr_table *table)
{
    for (size_t i = 0; i < relation->attribute_count; i++)
        if (relation->attributes[i].generated || relation->attributes[i].has_default)
            return false;
    return relation->is_table && relation->owned && relation->may_truncate && !relation->references &&
           !relation->referenced && !relation->has_triggers && !relation->has_replica_triggers &&
           !relation->has_children && !relation->has_policies && relation->attribute_count == table->column_count;
}

int tr_pg_add_postponed_types(tr_pg_sink *self, const tr_pg_relation *relation, tr_buffer *sql, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    script work = {.sink = self, .arena = &arena, .way = DROPPING_ROWS, .sql = *sql};
    int status = tr_pg_drain(self, error);
    tr_buffer_printf(&work.sql, "TRUNCATE %s;", relation->rows);
    for (size_t i = 0; status == 0 && i < relation->attribute_count; i++) {
        const char *type = tr_pg_postponed_type(self, relation, &relation->attributes[i]);
        status = type ? add_type_change(&work, relation, &relation->attributes[i], type, error) : 0;
    }
    *sql = work.sql;
    return status;
}

/* The ways are those that the step could have taken when it was due. */
static int make_postponed_types(tr_pg_sink *self, const tr_pg_relation *relation, const tr_table *table,
                                tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_TRY(tr_pg_drain(self, error));
    for (size_t i = 0; i < relation->attribute_count; i++) {
        const tr_pg_attribute *attribute = &relation->attributes[i];
        const char *type = tr_pg_postponed_type(self, relation, attribute);
        bool key = tr_column_set_has(table->key, (uint32_t)tr_table_find(table, attribute->name));
        const int ways[] = {THROUGH_TEXT, BY_CAST, key ? DROPPING_ROWS : DROPPING_VALUES};
        int refused = type != NULL;
        for (size_t at = 0; refused > 0 && at < TR_COUNT(ways); at++) {
            script work = {.sink = self, .arena = &arena, .way = ways[at]};
            refused = add_type_change(&work, relation, attribute, type, error) < 0
                          ? -1
                          : tr_pg_attempt(self, error, "%s", tr_buffer_string(&work.sql));
            tr_buffer_free(&work.sql);
        }
        if (refused)
            return tr_wrap(error, "altering %s at the sink", table->full_name);
    }
    tr_pg_forget_postponed_types(self, relation);
    return 0;
}

int tr_pg_make_postponed_types(tr_pg_sink *self, tr_pg_target *target, tr_error *error)
{
    TR_TRY(make_postponed_types(self, &target->relation, target->table, error));
    return tr_pg_rebind(self, target, error);
}

/* Rewriting a large table would hold up the others, and the copy would write it once more. Returns 1 or 0. */
static int may_postpone(tr_pg_sink *self, const tr_alteration *step, const tr_pg_relation *relation, tr_error *error)
{
    enum { LARGE_BYTES = 1 << 20 };
    if (step->kind != TR_RETYPE_COLUMN || !step->copy_follows || step->after->origin.count || !relation->exists ||
        self->database.rehearsing || !tr_pg_is_replaceable(relation, step->before))
        return 0;
    TR_AUTO(PGresult) *size = NULL;
    TR_TRY(tr_pg_query(&self->wire.pg, "SELECT pg_table_size($1)", TR_PG_PARAMETERS(relation->quoted), &size, error));
    return tr_pg_int(size, 0, 0) > LARGE_BYTES;
}

static bool in_primary_key(const tr_pg_relation *relation, const tr_pg_attribute *attribute)
{
    const tr_pg_index *first = relation->index_count ? relation->indexes : NULL;
    for (size_t i = 0; first && first->primary && i < first->count; i++)
        if (first->numbers[i] == attribute->number)
            return true;
    return false;
}

static int retype_column(script *self, const tr_pg_relation *relation, bool is_staging, tr_error *error)
{
    const tr_alteration *step = self->step;
    const tr_column *before = &step->before->columns[step->column], *after = &step->after->columns[step->column];
    const tr_pg_attribute *attribute = tr_pg_attribute_named(relation, after->name);
    if (!attribute)
        return 0;
    if (attribute->not_null && before->not_null && !after->not_null && !in_primary_key(relation, attribute))
        tr_buffer_printf(&self->sql, "ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL;", relation->quoted,
                         attribute->quoted);
    if (tr_type_equal(before->type, after->type) && tr_same(before->native, after->native))
        return 0;
    TR_TRY(tr_pg_ensure_types(self->sink, after, error));
    const char *was = tr_pg_column_type(self->sink, before, self->arena);
    const char *type = tr_pg_column_type(self->sink, after, self->arena);
    bool lags = self->postpones && tr_pg_postponed_type(self->sink, relation, attribute);
    if (!lags && (tr_pg_has_type(attribute, type) || tr_same(was, type) ||
                  (!tr_same(attribute->type, was) && is_wider(attribute->type, type))))
        return 0;
    /* The copy that follows has a new stage. */
    if (self->postpones)
        return is_staging ? 0 : postpone_type(self->sink, relation, attribute, type, error);
    return add_type_change(self, relation, attribute, type, error);
}

/* A stage's key is built when it is needed, and so is a table's if its present rows do not allow it. */
static void change_key(script *self, const tr_pg_relation *relation, bool is_staging)
{
    const tr_table *before = self->step->before, *after = self->step->after;
    const tr_pg_index *old = tr_pg_key_index(relation, before), *new = tr_pg_key_index(relation, after);
    bool made = new && (new != old || !after->key_deferrable || !new->immediate) &&
                (new != old || !new->primary || tr_key_is_required(after));
    if (made && new == old)
        return;
    tr_pg_add_drop_own_indexes(&self->sql, relation);
    tr_pg_add_drop_key(&self->sql, relation, before);
    bool drops_primary = old && old->primary;
    for (uint32_t i = 0; drops_primary && i < before->key.count; i++) {
        const char *name = before->columns[before->key.items[i]].name;
        const tr_pg_attribute *attribute = tr_pg_attribute_named(relation, name);
        if (!attribute->has_default)
            tr_buffer_printf(&self->sql, "ALTER TABLE %s ALTER COLUMN %s DROP NOT NULL;", relation->quoted,
                             attribute->quoted);
    }
    if (made || !after->key.count || is_staging || self->way != AS_IT_IS)
        return;
    tr_buffer_printf(&self->sql, "ALTER TABLE %s ADD ", relation->quoted);
    tr_pg_add_key(&self->sql, after, drops_primary || !relation->index_count || !relation->indexes[0].primary);
    tr_buffer_add_char(&self->sql, ';');
}

static int add_step(script *self, const tr_pg_relation *relation, bool is_staging, tr_error *error)
{
    switch (self->step->kind) {
    case TR_ADD_COLUMN:
        return add_column(self, relation, error);
    case TR_DROP_COLUMN:
        drop_column(self, relation);
        break;
    case TR_RENAME_COLUMN:
        rename_column(self, relation);
        break;
    case TR_RETYPE_COLUMN:
        return retype_column(self, relation, is_staging, error);
    case TR_CHANGE_KEY:
        change_key(self, relation, is_staging);
        break;
    case TR_COMMENT_TABLE:
        if (!is_staging && relation->owned && relation->is_table)
            tr_buffer_printf(&self->sql, "COMMENT ON TABLE %s IS %s;", relation->quoted,
                             tr_pg_literal(self->arena, self->step->after->comment));
        break;
    case TR_REMOVE_TABLE:
        if (!is_staging)
            tr_buffer_printf(&self->sql, "DROP TABLE IF EXISTS %s;", relation->quoted);
        break;
    }
    return 0;
}

/* The server's cast from a float to numeric keeps only 15 digits. */
static bool cast_would_round(const tr_alteration *step)
{
    if (step->kind != TR_RETYPE_COLUMN)
        return false;
    const tr_type *from = step->before->columns[step->column].type, *to = step->after->columns[step->column].type;
    if (from->kind == TR_ARRAY && to->kind == TR_ARRAY) {
        from = from->fields->type;
        to = to->fields->type;
    }
    return tr_kind_is_float(from->kind) && to->kind == TR_DECIMAL;
}

static bool may_try(const tr_alteration *step, int way)
{
    if (way < THROUGH_TEXT && cast_would_round(step))
        return false;
    if (way == AS_IT_IS)
        return true;
    if (step->kind == TR_CHANGE_KEY)
        return way == DROPPING_VALUES && step->copy_follows;
    if (step->kind != TR_RETYPE_COLUMN)
        return false;
    /* The copy that follows may be of only one of the tables that were merged into this one. */
    return way < DROPPING_VALUES || (step->copy_follows && !step->after->origin.count &&
                                     (way == DROPPING_ROWS) == tr_column_set_has(step->after->key, step->column));
}

/* Returns as tr_pg_attempt does. */
static int try_way(script *self, const tr_pg_relation *relation, tr_error *error)
{
    tr_pg_sink *sink = self->sink;
    self->sql.length = 0;
    TR_TRY(add_step(self, relation, false, error));
    for (const tr_staging *staging = tr_database_stagings(&sink->database, self->step->before); staging;
         staging = staging->next) {
        tr_pg_relation staged = tr_pg_place_of(sink, staging->table, staging, self->arena);
        TR_TRY(tr_pg_describe(&sink->wire.pg, staged.schema, staged.name, self->arena, &staged, error));
        if (staged.exists)
            TR_TRY(add_step(self, &staged, true, error));
    }
    return self->sql.length ? tr_pg_attempt(sink, error, "%s", tr_buffer_string(&self->sql)) : 0;
}

static int make_step(script *self, const tr_pg_relation *relation, tr_error *error)
{
    const tr_alteration *step = self->step;
    for (self->way = AS_IT_IS; self->way < WAY_COUNT; self->way++) {
        if (!may_try(step, self->way))
            continue;
        int refused = try_way(self, relation, error);
        TR_TRY(refused);
        if (refused)
            continue;
        if (step->kind == TR_CHANGE_KEY || step->kind == TR_REMOVE_TABLE)
            tr_pg_set_key_pending(self->sink, relation, self->way != AS_IT_IS);
        self->sink->transaction.holds_ddl |= step->kind == TR_REMOVE_TABLE;
        return 0;
    }
    error->kind = TR_DATA;
    return self->views ? tr_wrap(error, "with the views on the column (%s)", self->views) : -1;
}

/* The rows that an overlay keeps are found by their key, and must have the values that were compared. */
static int flatten_overlays(tr_pg_sink *self, const tr_alteration *step, const tr_pg_relation *relation,
                            tr_error *error)
{
    bool retypes = step->kind == TR_RETYPE_COLUMN;
    if (retypes) {
        const tr_column *before = &step->before->columns[step->column], *after = &step->after->columns[step->column];
        retypes = !tr_type_equal(before->type, after->type) || !tr_same(before->native, after->native);
    }
    for (const tr_staging *each = tr_database_stagings(&self->database, step->before); each; each = each->next)
        if (relation->exists && (retypes || step->kind == TR_CHANGE_KEY))
            TR_TRY(tr_pg_flatten(self, each, relation->rows, error));
    return 0;
}

int tr_pg_alter(tr_sink *sink, const tr_alteration *step, tr_error *error)
{
    tr_pg_sink *self = (tr_pg_sink *)sink;
    const tr_table *table = step->before;
    TR_TRY(tr_database_before_alter(&self->database, step, error));
    if (step->after && tr_pg_check_names(step->after, error) < 0) {
        error->kind = TR_DATA;
        return -1;
    }
    TR_AUTO(tr_arena) arena = {0};
    tr_pg_relation relation = tr_pg_place_of(self, table, NULL, &arena);
    TR_TRY(tr_pg_describe(&self->wire.pg, relation.schema, relation.name, &arena, &relation, error));
    TR_TRY(tr_pg_spare_children(self, &relation, &arena, error));
    TR_TRY(flatten_overlays(self, step, &relation, error));
    int postpones = may_postpone(self, step, &relation, error);
    TR_TRY(postpones);
    if (step->kind == TR_REMOVE_TABLE)
        tr_pg_forget_postponed_types(self, &relation);
    bool may_lag = step->copy_follows && (postpones || step->kind != TR_RETYPE_COLUMN);
    if (!may_lag && tr_pg_has_postponed_types(self, &relation)) {
        TR_TRY(make_postponed_types(self, &relation, table, error));
        TR_TRY(tr_pg_describe(&self->wire.pg, relation.schema, relation.name, &arena, &relation, error));
    }
    script work = {.sink = self, .step = step, .arena = &arena, .postpones = postpones};
    int status = relation.exists ? make_step(&work, &relation, error) : 0;
    tr_buffer_free(&work.sql);
    if (status < 0)
        return tr_wrap(error, "altering %s at the sink", table->full_name);
    tr_pg_unbind(self, table);
    return tr_database_altered(&self->database, step, error);
}
