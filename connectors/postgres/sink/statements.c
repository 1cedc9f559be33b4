#include "connectors/postgres/sink/statements.h"

#include "connectors/postgres/sink/builder.h"

/* The separator before an item of a list; `count` is of the items so far. */
static const char *then(size_t *count, const char *separator)
{
    return (*count)++ ? separator : "";
}

static bool is_key(const tr_table *table, uint32_t column)
{
    return tr_column_set_has(table->key, column);
}

bool tr_pg_form_takes(const tr_pg_form *form, tr_pg_side side, uint32_t column)
{
    const tr_table *table = form->target->table;
    int flags = tr_pg_shape_at(form->shape, column);
    bool key = is_key(table, column), generated = form->target->columns[column]->generated;
    if (side == TR_PG_OLD) {
        if (form->verb == TR_PG_INSERT || form->verb == TR_PG_UPSERT || form->verb == TR_PG_RENUMBER)
            return false;
        return key || (tr_finds_by_values(table) && !generated && !(flags & TR_PG_OLD_ABSENT));
    }
    if (form->verb == TR_PG_DELETE || (flags & TR_PG_NEW_ABSENT))
        return false;
    if (form->verb == TR_PG_DISPLACE)
        return key;
    return !generated || (key && form->verb != TR_PG_INSERT);
}

static bool is_inserted(const tr_pg_builder *self, uint32_t column)
{
    return tr_pg_form_takes(self->form, TR_PG_NEW, column) && !self->target->columns[column]->generated;
}

static bool is_partial(const tr_pg_builder *self)
{
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (tr_pg_shape_at(self->form->shape, column) & TR_PG_NEW_ABSENT)
            return true;
    return false;
}

/* Pieces */

static void add_stage_input(const tr_pg_builder *self)
{
    size_t count = 0;
    TR_SQL(self, "(SELECT ");
    for (uint32_t column = 0; column < self->table->column_count; column++) {
        const tr_pg_attribute *attribute = self->target->columns[column];
        TR_SQL(self, "%s%s::%s AS n%u", then(&count, ", "), attribute->quoted, attribute->base, column);
    }
    TR_SQL(self, ", ctid AS at FROM %s) v", self->staging->relation.quoted);
}

void tr_pg_build_input(const tr_pg_builder *self)
{
    static const tr_pg_side sides[] = {TR_PG_NEW, TR_PG_OLD};
    if (self->staging) {
        add_stage_input(self);
        return;
    }
    /* Equal rows with no key come once, with their number. */
    bool counted = self->form->verb == TR_PG_DELETE && !self->table->key.count;
    TR_AUTO(tr_buffer) arrays = {0}, casts = {0}, names = {0};
    size_t count = 0;
    for (size_t i = 0; i < TR_COUNT(sides); i++) {
        for (uint32_t column = 0; column < self->table->column_count; column++) {
            if (!tr_pg_form_takes(self->form, sides[i], column))
                continue;
            const char *comma = then(&count, ", "), *base = self->target->columns[column]->base;
            if (counted) {
                tr_buffer_printf(&arrays, "%sunnest($%zu::text[]) AS p%zu", comma, count, count);
                tr_buffer_printf(&casts, "%sp%zu::%s AS %c%u", comma, count, base, sides[i], column);
                tr_buffer_printf(&names, "%sp%zu", comma, count);
            } else {
                bool binary = self->form->binary && self->target->encoders[column];
                tr_buffer_printf(&casts, "%sunnest($%zu::%s[])::%s AS %c%u", comma, count, binary ? base : "text", base,
                                 sides[i], column);
            }
        }
    }
    TR_SQL(self, "(SELECT %s", tr_buffer_string(&casts));
    /* Grouped apart from the casts: together, each column would count twice against the server's limit of 1,664. */
    if (counted)
        TR_SQL(self, ", times FROM (SELECT *, count(*) AS times FROM (SELECT %s) p GROUP BY %s) g",
               tr_buffer_string(&arrays), tr_buffer_string(&names));
    TR_SQL(self, ") v");
}

void tr_pg_build_key_match(const tr_pg_builder *self, tr_pg_side side, tr_pg_match style)
{
    size_t count = 0;
    for (uint32_t i = 0; i < self->table->key.count; i++) {
        uint32_t column = self->table->key.items[i];
        const tr_pg_attribute *attribute = self->target->columns[column];
        /* A domain over an enum has no operator of its own. */
        TR_AUTO(char) *cell = tr_format("t.%s%s%s", attribute->quoted, attribute->domain ? "::" : "",
                                        attribute->domain ? attribute->base : "");
        TR_SQL(self, "%s", then(&count, " AND "));
        bool nullable = self->staging && !self->table->columns[column].not_null;
        if (nullable && attribute->array) /* ARRAY[] makes an empty array of a NULL one */
            TR_SQL(self, "(%s IS NULL) = (v.n%u IS NULL) AND ", cell, column);
        if (nullable)
            TR_SQL(self, "ARRAY[%s] = ARRAY[v.n%u]", cell, column); /* NULL equals NULL, and it can still be hashed */
        else if (tr_pg_shape_at(self->form->shape, column) &
                 (side == TR_PG_NEW ? TR_PG_NEW_NULL_KEY : TR_PG_OLD_NULL_KEY))
            TR_SQL(self, "%s IS NULL", cell);
        else if (style == TR_PG_PROBING && !self->staging && !attribute->array &&
                 attribute->number == self->target->leading)
            TR_SQL(self, "%s %s ANY (ARRAY[v.%c%u])", cell, attribute->equals, side, column);
        else
            TR_SQL(self, "%s %s v.%c%u", cell, attribute->equals, side, column);
        if (self->target->fits[column].folds)
            TR_SQL(self, " AND %s::text COLLATE \"C\" IS NOT DISTINCT FROM v.%c%u::text", cell, side, column);
    }
}

static void add_exists(const tr_pg_builder *self, tr_pg_side side)
{
    TR_SQL(self, "EXISTS (SELECT FROM %s t WHERE ", self->target->relation.rows);
    tr_pg_build_key_match(self, side, TR_PG_EQUAL);
    TR_SQL(self, "%s)", self->staging ? "" : " OFFSET 0");
}

/* Compares rows as text, which every type has, and which tells 1.0 from 1.00. */
void tr_pg_build_same_values(const tr_pg_builder *self, tr_pg_side side)
{
    TR_AUTO(tr_buffer) stored = {0}, given = {0};
    size_t count = 0;
    for (uint32_t column = 0; column < self->table->column_count; column++) {
        const tr_pg_attribute *attribute = self->target->columns[column];
        if (!tr_pg_form_takes(self->form, side, column))
            continue;
        const char *comma = then(&count, ", ");
        tr_buffer_printf(&stored, "%st.%s", comma, attribute->quoted);
        tr_buffer_printf(&given, "%sv.%c%u::%s", comma, side, column, attribute->type);
    }
    TR_SQL(self, "ROW(%s)::text COLLATE \"C\" = ROW(%s)::text", tr_buffer_string(&stored), tr_buffer_string(&given));
}

static bool is_hashed(const tr_pg_target *target, uint32_t column)
{
    const tr_pg_attribute *attribute = target->columns[column];
    return attribute->hashable && !attribute->generated && target->table->columns[column].in_old_row;
}

/* Of the table's own cells, with `prefix` before each, or of the old row's if it is NULL. */
static bool add_hash(tr_buffer *sql, const tr_pg_target *target, const char *prefix)
{
    size_t count = 0;
    tr_buffer_add_string(sql, "hash_record_extended(ROW(");
    for (uint32_t column = 0; column < target->table->column_count; column++) {
        const tr_pg_attribute *attribute = target->columns[column];
        if (!is_hashed(target, column))
            continue;
        if (prefix)
            tr_buffer_printf(sql, "%s%s%s", then(&count, ", "), prefix, attribute->quoted);
        else
            tr_buffer_printf(sql, "%sv.o%u::%s", then(&count, ", "), column, attribute->type);
    }
    tr_buffer_add_string(sql, "), 0)");
    return count > 0;
}

bool tr_pg_add_row_hash(tr_buffer *sql, const tr_pg_target *target)
{
    return add_hash(sql, target, "");
}

static bool can_hash_old_row(const tr_pg_builder *self)
{
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (is_hashed(self->target, column) && (tr_pg_shape_at(self->form->shape, column) & TR_PG_OLD_ABSENT))
            return false;
    return true;
}

/* The input, and a condition that joins each of its rows with the row of the table that it means. */
static void add_join(const tr_pg_builder *self, tr_pg_side side)
{
    tr_pg_build_input(self);
    if (side == TR_PG_NEW || !tr_finds_by_values(self->table)) {
        TR_SQL(self, " WHERE ");
        tr_pg_build_key_match(self, side, TR_PG_PROBING);
        return;
    }
    TR_SQL(self, ", LATERAL (SELECT t.tableoid, t.ctid FROM %s t WHERE ", self->target->relation.rows);
    if (self->table->key.count) {
        /* Of two rows that share a deferrable key for now, the one that equals the old row. */
        tr_pg_build_key_match(self, side, TR_PG_EQUAL);
        TR_SQL(self, " ORDER BY ");
        tr_pg_build_same_values(self, side);
        TR_SQL(self, " DESC");
    } else {
        if (self->target->indexed && can_hash_old_row(self)) {
            add_hash(self->sql, self->target, "t.");
            TR_SQL(self, " = ");
            add_hash(self->sql, self->target, NULL);
            TR_SQL(self, " AND ");
        }
        tr_pg_build_same_values(self, side);
    }
    TR_SQL(self, " LIMIT %s) m WHERE t.ctid = m.ctid AND t.tableoid = m.tableoid",
           self->form->verb == TR_PG_DELETE && !self->table->key.count ? "v.times" : "1");
}

/* Statements */

/* It yields no row, and takes the parameters that a statement with something to do would. */
static void add_nothing(const tr_pg_builder *self)
{
    TR_SQL(self, "SELECT FROM ");
    tr_pg_build_input(self);
    TR_SQL(self, " WHERE false");
}

/* Returns false, having added nothing, if there is no column to set. */
static bool add_update(const tr_pg_builder *self, tr_pg_side side)
{
    TR_AUTO(tr_buffer) assignments = {0};
    size_t count = 0;
    for (uint32_t column = 0; column < self->table->column_count; column++) {
        const tr_pg_attribute *attribute = self->target->columns[column];
        if (is_inserted(self, column) && !attribute->identity_always &&
            (side == TR_PG_OLD || !is_key(self->table, column)))
            tr_buffer_printf(&assignments, "%s%s = v.n%u", then(&count, ", "), attribute->quoted, column);
    }
    if (!count)
        return false;
    TR_SQL(self, "UPDATE %s t SET %s FROM ", self->target->relation.rows, tr_buffer_string(&assignments));
    add_join(self, side);
    return true;
}

/* The same as a query to name in WITH, which yields a row for each one changed. `condition` may be empty. */
void tr_pg_build_update_query(const tr_pg_builder *self, tr_pg_side side, const char *condition)
{
    TR_SQL(self, "(");
    if (add_update(self, side))
        TR_SQL(self, "%s RETURNING 1", condition);
    else
        add_nothing(self);
    TR_SQL(self, ")");
}

static void add_column_list(const tr_pg_builder *self)
{
    size_t count = 0;
    TR_SQL(self, "%s (", self->target->relation.quoted);
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (is_inserted(self, column))
            TR_SQL(self, "%s%s", then(&count, ", "), self->target->columns[column]->quoted);
    TR_SQL(self, ")");
}

void tr_pg_build_insert(const tr_pg_builder *self)
{
    size_t count = 0;
    TR_SQL(self, "INSERT INTO ");
    add_column_list(self);
    TR_SQL(self, " OVERRIDING SYSTEM VALUE SELECT ");
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (is_inserted(self, column))
            TR_SQL(self, "%sv.n%u", then(&count, ", "), column);
    TR_SQL(self, " FROM ");
    tr_pg_build_input(self);
}

/* Not ON CONFLICT: that needs an immediate unique index, costs more, and runs defaults and triggers as for an insert.
 */
static void add_upsert(const tr_pg_builder *self)
{
    TR_SQL(self, "WITH changed AS ");
    tr_pg_build_update_query(self, TR_PG_NEW, "");
    if (is_partial(self) && self->table->partial_needs_row) {
        TR_SQL(self, " SELECT ('" TR_PG_MISSING_MARK "' || count(*))::integer FROM ");
        tr_pg_build_input(self);
        TR_SQL(self, " WHERE NOT ");
        add_exists(self, TR_PG_NEW);
        TR_SQL(self, " HAVING count(*) > 0");
        return;
    }
    if (is_partial(self)) {
        TR_SQL(self, " SELECT");
        return;
    }
    tr_pg_build_insert(self);
    TR_SQL(self, " WHERE (SELECT count(*) FROM changed) %s AND NOT ",
           self->target->key_unique && !self->form->shape ? "< cardinality($1)" : ">= 0");
    add_exists(self, TR_PG_NEW);
}

static void add_displace(const tr_pg_builder *self)
{
    TR_SQL(self, "DELETE FROM %s t USING ", self->target->relation.rows);
    add_join(self, TR_PG_NEW);
    TR_SQL(self, " AND (");
    tr_pg_build_key_match(self, TR_PG_OLD, TR_PG_EQUAL);
    TR_SQL(self, ") IS NOT TRUE AND ");
    add_exists(self, TR_PG_OLD);
}

/* The row may have its new key already, from a cascade or from TR_PG_RENUMBER_OLD. */
static void add_rekey(const tr_pg_builder *self)
{
    TR_AUTO(tr_buffer) old_is_gone = {0};
    tr_pg_builder condition = *self;
    condition.sql = &old_is_gone;
    TR_SQL(&condition, " AND NOT ");
    add_exists(&condition, TR_PG_OLD);

    bool partial = is_partial(self);
    TR_SQL(self, "WITH moved AS ");
    tr_pg_build_update_query(self, TR_PG_OLD, "");
    if (!partial || self->target->has_identity || self->target->relation.references) {
        TR_SQL(self, ", changed AS ");
        tr_pg_build_update_query(self, TR_PG_NEW, tr_buffer_string(&old_is_gone));
    }
    if (partial) {
        TR_SQL(self, " SELECT");
        return;
    }
    tr_pg_build_insert(self);
    TR_SQL(self, " WHERE NOT ");
    add_exists(self, TR_PG_NEW);
    TR_SQL(self, "%s", tr_buffer_string(&old_is_gone));
}

/* With no key, the statement has one row. If the old row is missing, as after a dead letter, the new one is added. */
static void add_rewrite(const tr_pg_builder *self)
{
    TR_SQL(self, "WITH changed AS ");
    tr_pg_build_update_query(self, TR_PG_OLD, "");
    if (self->table->key.count || is_partial(self)) {
        TR_SQL(self, " SELECT");
        return;
    }
    tr_pg_build_insert(self);
    TR_SQL(self, " WHERE NOT EXISTS (TABLE changed)");
    if (!self->target->has_identity)
        return;
    /* TR_PG_RENUMBER_OLD may have made the change. */
    TR_SQL(self, " AND NOT EXISTS (SELECT FROM %s t WHERE ", self->target->relation.rows);
    tr_pg_build_same_values(self, TR_PG_NEW);
    TR_SQL(self, ")");
}

/* An identity column can only be set to DEFAULT, so its sequence is first made to yield the wanted value. */
void tr_pg_build_renumber(const tr_pg_builder *self, tr_pg_side side)
{
    TR_AUTO(tr_buffer) assignments = {0}, differs = {0}, prime = {0};
    size_t count = 0;
    for (uint32_t column = 0; column < self->table->column_count; column++) {
        const tr_pg_attribute *attribute = self->target->columns[column];
        if (!is_inserted(self, column))
            continue;
        if (attribute->identity_always) {
            tr_buffer_printf(&assignments, "%s%s = DEFAULT", then(&count, ", "), attribute->quoted);
            tr_buffer_printf(&differs, " OR t.%s <> v.n%u", attribute->quoted, column);
            tr_buffer_add_string(&prime, " AND setval(pg_get_serial_sequence(");
            tr_pg_add_literal(&prime, self->target->relation.quoted);
            tr_buffer_add_string(&prime, ", ");
            tr_pg_add_literal(&prime, attribute->name);
            tr_buffer_printf(&prime, "), v.n%u, false) IS NOT NULL", column);
        } else if (side == TR_PG_OLD) {
            tr_buffer_printf(&assignments, "%s%s = v.n%u", then(&count, ", "), attribute->quoted, column);
        }
    }
    if (!differs.length) {
        add_nothing(self);
        return;
    }
    TR_SQL(self, "UPDATE %s t SET %s FROM ", self->target->relation.rows, tr_buffer_string(&assignments));
    add_join(self, side);
    TR_SQL(self, " AND CASE WHEN false%s THEN true%s END", tr_buffer_string(&differs), tr_buffer_string(&prime));
}

static void add_type_check(const tr_pg_builder *self)
{
    TR_SQL(self, "SELECT 1 / (true");
    for (uint32_t column = 0; column < self->table->column_count; column++)
        TR_SQL(self, " AND pg_typeof(t.%s)::oid = %u", self->target->columns[column]->quoted,
               self->target->columns[column]->type_oid);
    TR_SQL(self, ")::integer AS same_types FROM (SELECT) one LEFT JOIN %s t ON false", self->target->relation.rows);
}

void tr_pg_add_statement(tr_buffer *sql, const tr_pg_form *form)
{
    const tr_pg_builder *self = &(tr_pg_builder){sql, form, form->target, form->target->table};
    switch (form->verb) {
    case TR_PG_DELETE:
        TR_SQL(self, "DELETE FROM %s t USING ", form->target->relation.rows);
        add_join(self, TR_PG_OLD);
        break;
    case TR_PG_INSERT:
        tr_pg_build_insert(self);
        break;
    case TR_PG_UPSERT:
        add_upsert(self);
        break;
    case TR_PG_DISPLACE:
        add_displace(self);
        break;
    case TR_PG_REKEY:
        add_rekey(self);
        break;
    case TR_PG_REWRITE:
        add_rewrite(self);
        break;
    case TR_PG_CHECK_TYPES:
        add_type_check(self);
        break;
    case TR_PG_RENUMBER:
    case TR_PG_RENUMBER_OLD:
        tr_pg_build_renumber(self, form->verb == TR_PG_RENUMBER ? TR_PG_NEW : TR_PG_OLD);
        break;
    }
}

void tr_pg_add_copy(tr_buffer *sql, const tr_pg_form *form)
{
    const tr_pg_builder *self = &(tr_pg_builder){sql, form, form->target, form->target->table};
    TR_SQL(self, "COPY ");
    add_column_list(self);
    TR_SQL(self, " FROM STDIN");
}
