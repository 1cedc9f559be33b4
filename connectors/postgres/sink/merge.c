#include "connectors/postgres/sink/merge.h"

#include "connectors/postgres/sink/builder.h"

void tr_pg_add_scope(tr_buffer *sql, const tr_pg_target *target, tr_pairs scope)
{
    tr_buffer_add_string(sql, "true");
    for (size_t i = 0; i < scope.count; i++) {
        const tr_pg_attribute *attribute = tr_pg_attribute_named(&target->relation, scope.items[i].key);
        tr_buffer_add_string(sql, " AND t.");
        tr_pg_add_identifier(sql, scope.items[i].key);
        if (attribute && attribute->domain)
            tr_buffer_printf(sql, "::%s", attribute->base);
        tr_buffer_printf(sql, " %s ", !scope.items[i].value ? "IS" : attribute ? attribute->equals : "=");
        tr_pg_add_literal(sql, scope.items[i].value);
    }
}

typedef enum {
    ALL_ROWS,  /* every row goes, and every staged row is added */
    BY_VALUES, /* rows that differ go and come again, so that values may pass between rows under a unique index */
    BY_KEY,    /* rows that differ are updated, which keeps what the user has attached to them */
    BY_COUNT,  /* no key, and no row goes: each row is added as many times as the stage has it more often */
} merge_method;

static merge_method method_of(const tr_pg_merge *merge)
{
    const tr_pg_target *target = merge->target;
    if (!target->table->key.count && merge->copy->keeps)
        return BY_COUNT;
    if (!target->table->key.count || (target->key_pending && merge->copy->replaces))
        return ALL_ROWS;
    bool attached = target->has_extra || target->relation.has_triggers || tr_pg_is_linked(target);
    return attached || merge->copy->scope.count || !merge->copy->replaces ? BY_KEY : BY_VALUES;
}

static void add_counterpart(const tr_pg_builder *self, merge_method method)
{
    tr_pg_build_key_match(self, TR_PG_NEW, TR_PG_EQUAL);
    if (method == BY_VALUES) {
        TR_SQL(self, " AND (");
        tr_pg_build_same_values(self, TR_PG_NEW);
        TR_SQL(self, ") IS TRUE");
    }
    TR_SQL(self, ")");
}

/* The rows of the scope in `from`, each as text, and numbered among its equals. */
static void add_numbered(const tr_pg_builder *self, const tr_pg_merge *merge, const tr_pg_target *from)
{
    TR_SQL(self, "(SELECT *, row_number() OVER (PARTITION BY image) AS place FROM (SELECT tableoid, ctid, ROW(NULL");
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (!self->target->columns[column]->generated)
            TR_SQL(self, ", t.%s", self->target->columns[column]->quoted);
    TR_SQL(self, ")::text COLLATE \"C\" AS image FROM %s t WHERE ", from->relation.rows);
    tr_pg_add_scope(self->sql, from, merge->copy->scope);
    TR_SQL(self, ") images)");
}

/* Selects `columns` of the rows that are left in one table once each row of the other has cancelled an equal one. */
static void add_surplus(const tr_pg_builder *self, const tr_pg_merge *merge, const char *columns,
                        const tr_pg_target *one, const tr_pg_target *other)
{
    TR_SQL(self, "(SELECT %s FROM ", columns);
    add_numbered(self, merge, one);
    TR_SQL(self, " a WHERE NOT EXISTS (SELECT FROM ");
    add_numbered(self, merge, other);
    TR_SQL(self, " b WHERE b.image = a.image AND b.place = a.place))");
}

static void add_not_staged(const tr_pg_builder *self, merge_method method)
{
    TR_SQL(self, " AND NOT EXISTS (SELECT FROM ");
    tr_pg_build_input(self);
    TR_SQL(self, " WHERE ");
    add_counterpart(self, method);
}

/* A row that has the marks already is not written again. */
static void add_marking(const tr_pg_builder *self, const tr_pg_merge *merge, merge_method method)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) differs = {0};
    tr_pairs marks = merge->copy->marks;
    TR_SQL(self, "(UPDATE %s t SET ", self->target->relation.rows);
    for (size_t i = 0; i < marks.count; i++) {
        const tr_pg_attribute *attribute = tr_pg_attribute_named(&self->target->relation, marks.items[i].key);
        const char *value = tr_pg_literal(&arena, marks.items[i].value);
        TR_SQL(self, "%s%s = %s", i ? ", " : "", attribute->quoted, value);
        if (tr_mark_is_time(&self->table->columns[tr_table_find(self->table, marks.items[i].key)]))
            tr_buffer_printf(&differs, " OR t.%s IS NULL", attribute->quoted);
        else
            tr_buffer_printf(&differs, " OR t.%s::text IS DISTINCT FROM %s::%s::text", attribute->quoted, value,
                             attribute->base);
    }
    TR_SQL(self, " WHERE (false%s) AND ", tr_buffer_string(&differs));
    tr_pg_add_scope(self->sql, self->target, merge->copy->scope);
    if (method == BY_COUNT) {
        TR_SQL(self, " AND (t.tableoid, t.ctid) IN ");
        add_surplus(self, merge, "tableoid, ctid", self->target, self->staging);
    } else {
        add_not_staged(self, method);
    }
    TR_SQL(self, " RETURNING 1)");
}

static void add_removal(const tr_pg_builder *self, const tr_pg_merge *merge, merge_method method)
{
    TR_SQL(self, "(DELETE FROM %s t WHERE ", self->target->relation.rows);
    tr_pg_add_scope(self->sql, self->target, merge->copy->scope);
    add_not_staged(self, method);
    TR_SQL(self, " RETURNING 1)");
}

/* Most rows of a later copy are as the table has them. Their stored bytes show that much faster than their text. */
static void add_same_bytes(const tr_pg_builder *self)
{
    TR_AUTO(tr_buffer) stored = {0}, given = {0};
    for (uint32_t column = 0; column < self->table->column_count; column++) {
        const tr_pg_attribute *attribute = self->target->columns[column];
        if (!tr_pg_form_takes(self->form, TR_PG_NEW, column))
            continue;
        tr_buffer_printf(&stored, "%st.%s", stored.length ? ", " : "", attribute->quoted);
        tr_buffer_printf(&given, "%sv.n%u::%s", given.length ? ", " : "", column, attribute->type);
    }
    TR_SQL(self, "record_image_eq(ROW(%s), ROW(%s))", tr_buffer_string(&stored), tr_buffer_string(&given));
}

static void add_equality(const tr_pg_builder *self)
{
    TR_SQL(self, "(");
    add_same_bytes(self);
    TR_SQL(self, " OR ");
    tr_pg_build_same_values(self, TR_PG_NEW);
    TR_SQL(self, ")");
}

/* A full join takes only plain equalities, and gives each row one partner only if the key is unique. */
bool tr_pg_merge_pairs_up(const tr_pg_merge *merge)
{
    const tr_pg_target *target = merge->target;
    for (uint32_t i = 0; i < target->table->key.count; i++)
        if (target->fits[target->table->key.items[i]].folds)
            return false;
    return method_of(merge) == BY_VALUES && target->key_unique && target->relation.is_table;
}

/* The stage's rows whose keys are on one side of the last that an overlay has compared. */
static void add_input_part(const tr_pg_builder *self, const char *comparison)
{
    TR_SQL(self, "(SELECT * FROM ");
    tr_pg_build_input(self);
    for (uint32_t i = 0; i < self->table->key.count; i++)
        TR_SQL(self, "%sn%u", i ? ", " : " WHERE (", self->table->key.items[i]);
    TR_SQL(self, ") %s ", comparison);
    tr_pg_add_last_key(self->sql, self->table, self->staging->overlay);
    TR_SQL(self, ") v");
}

#define PAIRS "SELECT t.tableoid AS holder, t.ctid AS was, v.at FROM "

static void add_differs(const tr_pg_builder *self)
{
    TR_SQL(self, " ON ");
    tr_pg_build_key_match(self, TR_PG_NEW, TR_PG_EQUAL);
    TR_SQL(self, " WHERE t.ctid IS NULL OR v.at IS NULL OR NOT ");
    add_equality(self);
}

/* Past the last key both tables are read whole. Up to it, only the staged and the superseded keys are looked up. */
static void add_overlay_pairs(const tr_pg_builder *self, const tr_pg_overlay *overlay)
{
    TR_SQL(self, PAIRS "(SELECT tableoid, ctid, * FROM %s WHERE ", overlay->rows);
    tr_pg_add_key_row(self->sql, self->table, "");
    TR_SQL(self, " > ");
    tr_pg_add_last_key(self->sql, self->table, overlay);
    TR_SQL(self, ") t FULL JOIN ");
    add_input_part(self, ">");
    add_differs(self);
    TR_SQL(self, " UNION ALL " PAIRS "%s t RIGHT JOIN ", overlay->rows);
    add_input_part(self, "<=");
    add_differs(self);
    TR_SQL(self, " UNION ALL SELECT t.tableoid, t.ctid, NULL FROM %s t JOIN %s x ON ", overlay->rows,
           overlay->superseded);
    tr_pg_add_key_row(self->sql, self->table, "t.");
    TR_SQL(self, " = ");
    tr_pg_add_superseded_row(self->sql, self->table, "x.");
    TR_SQL(self, " WHERE NOT EXISTS (SELECT FROM %s s WHERE ", overlay->stage);
    tr_pg_add_key_row(self->sql, self->table, "s.");
    TR_SQL(self, " = ");
    tr_pg_add_superseded_row(self->sql, self->table, "x.");
    TR_SQL(self, ")");
}

/* BY_VALUES in one pass over both tables. */
static void add_paired_merge(const tr_pg_builder *self, size_t number)
{
    const char *rows = self->target->relation.rows;
    const tr_pg_overlay *overlay = self->staging->overlay;
    TR_SQL(self, "differing%zu AS MATERIALIZED (", number);
    if (overlay && overlay->last_key) {
        add_overlay_pairs(self, overlay);
    } else {
        TR_SQL(self, PAIRS "%s t FULL JOIN ", rows);
        tr_pg_build_input(self);
        add_differs(self);
    }
    TR_SQL(self, "), gone%zu AS (DELETE FROM %s t USING differing%zu d", number, rows, number);
    TR_SQL(self, " WHERE t.ctid = d.was AND t.tableoid = d.holder AND EXISTS (TABLE differing%zu) RETURNING 1),",
           number);
    TR_SQL(self, " added%zu AS (", number);
    tr_pg_build_insert(self);
    TR_SQL(self, " WHERE (SELECT count(*) FROM gone%zu) >= 0 AND EXISTS (TABLE differing%zu)", number, number);
    TR_SQL(self, " AND v.at IN (SELECT at FROM differing%zu))", number);
}

static void add_checksum(const tr_pg_builder *self, const tr_pg_merge *merge, const tr_pg_target *from)
{
    TR_SQL(self, "(SELECT concat(count(*), ' ', sum(hashtextextended(ROW(NULL");
    for (uint32_t column = 0; column < self->table->column_count; column++)
        if (!self->target->columns[column]->generated)
            TR_SQL(self, ", t.%s", self->target->columns[column]->quoted);
    TR_SQL(self, ")::text COLLATE \"C\", 0))) FROM %s t WHERE ", from->relation.rows);
    tr_pg_add_scope(self->sql, from, merge->copy->scope);
    TR_SQL(self, ")");
}

/* ALL_ROWS, unless the table has just those rows already. */
static void add_wholesale_merge(const tr_pg_builder *self, const tr_pg_merge *merge, size_t number)
{
    TR_SQL(self, "compared%zu AS MATERIALIZED (SELECT ", number);
    add_checksum(self, merge, self->target);
    TR_SQL(self, " <> ");
    add_checksum(self, merge, self->staging);
    TR_SQL(self, " AS differs), gone%zu AS (DELETE FROM %s t WHERE (TABLE compared%zu) AND ", number,
           self->target->relation.rows, number);
    tr_pg_add_scope(self->sql, self->target, merge->copy->scope);
    TR_SQL(self, " RETURNING 1), added%zu AS (", number);
    tr_pg_build_insert(self);
    TR_SQL(self, " WHERE (SELECT count(*) FROM gone%zu) >= 0 AND (TABLE compared%zu))", number, number);
}

/* Each part counts the rows of the one before, which makes it run later. */
static void add_merge(const tr_pg_builder *self, const tr_pg_merge *merge, size_t number)
{
    merge_method method = method_of(merge);
    TR_SQL(self, "gone%zu AS ", number);
    if (merge->copy->replaces)
        add_removal(self, merge, method);
    else if (merge->copy->marks.count)
        add_marking(self, merge, method);
    else
        TR_SQL(self, "(SELECT WHERE false)");
    TR_SQL(self, ", ");

    if (method == BY_KEY) {
        TR_AUTO(tr_buffer) differs = {0};
        tr_pg_builder condition = *self;
        condition.sql = &differs;
        TR_SQL(&condition, " AND (SELECT count(*) FROM gone%zu) >= 0 AND NOT ", number);
        add_equality(&condition);
        TR_SQL(self, "changed%zu AS ", number);
        tr_pg_build_update_query(self, TR_PG_NEW, tr_buffer_string(&differs));
        TR_SQL(self, ", ");
    }

    TR_SQL(self, "added%zu AS (", number);
    tr_pg_build_insert(self);
    TR_SQL(self, " WHERE (SELECT count(*) FROM gone%zu) >= 0", number);
    if (method == BY_KEY)
        TR_SQL(self, " AND (SELECT count(*) FROM changed%zu) >= 0", number);
    if (method == BY_COUNT) {
        TR_SQL(self, " AND v.at IN ");
        add_surplus(self, merge, "ctid", self->staging, self->target);
    } else if (method != ALL_ROWS) {
        TR_SQL(self, " AND NOT EXISTS (SELECT FROM %s t WHERE ", self->target->relation.rows);
        add_counterpart(self, method);
    }
    TR_SQL(self, ")");
}

void tr_pg_add_merges(tr_buffer *sql, const tr_pg_merge *merges, size_t count)
{
    TR_AUTO(tr_buffer) parts = {0};
    for (size_t i = 0; i < count; i++) {
        const tr_pg_target *target = merges[i].target;
        tr_pg_builder self = {sql, &(tr_pg_form){target, TR_PG_UPSERT}, target, target->table, merges[i].staging};
        if (target->has_identity && method_of(&merges[i]) == BY_KEY) {
            tr_pg_build_renumber(&self, TR_PG_NEW);
            TR_SQL(&self, ";");
        }
        self.sql = &parts;
        TR_SQL(&self, "%s", i ? ", " : "");
        if (tr_pg_merge_pairs_up(&merges[i]))
            add_paired_merge(&self, i);
        else if (method_of(&merges[i]) == ALL_ROWS && merges[i].copy->replaces)
            add_wholesale_merge(&self, &merges[i], i);
        else
            add_merge(&self, &merges[i], i);
    }
    tr_buffer_printf(sql, "WITH %s SELECT", tr_buffer_string(&parts));
}
