/*
 * Cells that the stream lacks and the server can supply, many rows to a query. A generated column is computed from the
 * change's own values, or read from a row that still has them, so it is exact. An unchanged large value is read from
 * the table as it is now, so it may be newer than its change; the change that made it so follows.
 */
#include "connectors/postgres/source/evolution.h"
#include "connectors/postgres/source/metrics.h"
#include "connectors/postgres/source/session.h"

/* The rows of one read-back are limited by the widest seen so far, so that the answer stays near this size. */
enum { READ_BACK_BYTES = 4 << 20, READ_BACK_ROWS = 128 };

typedef struct {
    TR_LIST(tr_value *) rows;
    tr_buffer values; /* "(0, 'a'), (1, 'b')", where the number is an index into `rows` */
} request;

static void request_clear(request *self)
{
    free(self->rows.items);
    tr_buffer_free(&self->values);
}
TR_DEFINE_AUTO_VALUE(request, request_clear)

static void add_literal(tr_buffer *sql, const tr_value *cell)
{
    if (cell->state != TR_TEXT) {
        tr_buffer_add_string(sql, "NULL");
        return;
    }
    tr_buffer_add_char(sql, '\'');
    for (const char *next = cell->bytes, *end = next + cell->length; next < end;) {
        const char *quote = memchr(next, '\'', (size_t)(end - next)), *stop = quote ? quote + 1 : end;
        tr_buffer_add(sql, next, (size_t)(stop - next));
        tr_buffer_add(sql, "'", quote != NULL);
        next = stop;
    }
    tr_buffer_add_char(sql, '\'');
}

/* Leaves out a row that lacks one of the cells. */
static void add_row(request *self, tr_value *row, tr_column_set columns)
{
    if (!row)
        return;
    for (uint32_t i = 0; i < columns.count; i++)
        if (row[columns.items[i]].state == TR_ABSENT)
            return;
    tr_buffer_printf(&self->values, "%s(%zu", self->rows.count ? "," : "", self->rows.count);
    for (uint32_t i = 0; i < columns.count; i++) {
        tr_buffer_add_char(&self->values, ',');
        add_literal(&self->values, &row[columns.items[i]]);
    }
    tr_buffer_add_char(&self->values, ')');
    TR_PUSH(self->rows, row);
}

static bool has_changed(const tr_value *cells, const PGresult *result, int row, tr_column_set columns,
                        const bool *tested)
{
    for (uint32_t i = 0; tested && i < columns.count; i++) {
        const tr_value *cell = &cells[columns.items[i]];
        const char *text = tr_pg_text(result, row, (int)i + 1);
        if (!tested[columns.items[i]] || cell->state == TR_ABSENT)
            continue;
        if (cell->state == TR_NULL ? text != NULL
                                   : !text || tr_bytes_order((tr_bytes){cell->bytes, cell->length}, tr_bytes_of(text)))
            return true;
    }
    return false;
}

/* The result's first field is the row's number, and the rest are for `columns`. `tested` is as in tr_declaration.
 * Returns the size of the widest row. */
static size_t fill(tr_batch *batch, const request *self, const PGresult *result, tr_column_set columns,
                   const bool *tested)
{
    size_t widest = 0;
    for (int row = 0; row < PQntuples(result); row++) {
        size_t size = 0;
        if (has_changed(self->rows.items[tr_pg_int(result, row, 0)], result, row, columns, tested))
            continue;
        for (uint32_t i = 0; i < columns.count; i++) {
            tr_value *cell = &self->rows.items[tr_pg_int(result, row, 0)][columns.items[i]];
            const char *text = tr_pg_text(result, row, (int)i + 1);
            uint32_t length = (uint32_t)PQgetlength(result, row, (int)i + 1);
            if (cell->state == TR_ABSENT && text)
                *cell =
                    (tr_value){.bytes = tr_arena_copy(&batch->arena, text, length), .length = length, .state = TR_TEXT};
            else if (cell->state == TR_ABSENT)
                *cell = (tr_value){.state = TR_NULL};
            size += length;
        }
        widest = TR_MAX(widest, size);
    }
    return widest;
}

/* A generated column that could not be computed may have changed, unlike any other absent cell. */
static bool is_wanted(const tr_pg_lookup *lookup, const tr_value *row, uint32_t column)
{
    const tr_pg_table *table = lookup->table;
    return row && row[column].state == TR_ABSENT &&
           (lookup->everything || table->schema->columns.items[column].computed ||
            (table->whole && table->whole[column]));
}

/* The column as the table has it now, if its values still read the same. */
static const tr_pg_schema_column *present_column(const tr_pg_schema *present, const tr_pg_schema_column *column)
{
    const tr_pg_schema_column *now = tr_pg_schema_column_at(present, column->attnum);
    bool textual = now && (now->type == TR_OID_TEXT || now->type == TR_OID_VARCHAR) &&
                   (column->type == TR_OID_TEXT || (column->type == TR_OID_VARCHAR && column->modifier < 0));
    return textual || (now && now->type == column->type && now->modifier == column->modifier) ? now : NULL;
}

/* Joins the table, as `t`, to rows `v` that have its key from their second field on. False if it no longer has that. */
static bool add_join(tr_buffer *sql, const tr_pg_table *table, const tr_pg_entry *entry, request *wanted)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_buffer_printf(sql, " FROM (VALUES %s) v JOIN %s%s t ON true", tr_buffer_string(&wanted->values),
                     entry->schema->partitioned ? "" : "ONLY ", entry->key);
    for (uint32_t i = 0; i < table->table->key.count; i++) {
        const tr_pg_schema_column *old = &table->schema->columns.items[table->table->key.items[i]];
        const tr_pg_schema_column *key = tr_pg_schema_column_at(entry->schema, old->attnum);
        if (!key || (key->type != old->type && !tr_pg_schema_widens(old, key->type, key->modifier)))
            return false;
        tr_buffer_printf(sql, " AND t.%s OPERATOR(%s.=) v.column%u::%s", tr_pg_identifier(&arena, key->name),
                         tr_pg_detail_operator_schema(key->detail, &arena), i + 2, key->native);
    }
    return table->table->key.count > 0;
}

static int query_table(tr_pg_session *session, const tr_pg_table *table, const tr_pg_entry *entry, const char *sql,
                       PGresult **result, tr_error *error)
{
    TR_TRY(tr_pg_await_visible(session, error));
    if (tr_pg_query(&session->control, sql, TR_PG_NO_PARAMETERS, result, error) == 0)
        return 0;
    tr_error ignored;
    if (error->kind != TR_RETRY && tr_pg_catalog_is_current(&session->catalog, &session->control, entry, &ignored) == 0)
        error->kind = TR_RESTART;
    return tr_wrap(error, "reading values back from %s", table->name->full_name);
}

/* Returns false if the table no longer has its key, or any of the columns. */
static bool write_read_back(tr_buffer *sql, const tr_pg_table *table, const tr_pg_entry *entry, request *wanted,
                            const bool *columns, uint32_t *selected, uint32_t *count)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_pg_schema *schema = table->schema;
    tr_buffer_add_string(sql, "SELECT v.column1");
    for (uint32_t i = 0; i < schema->columns.count; i++) {
        const tr_pg_schema_column *now = columns[i] ? present_column(entry->schema, &schema->columns.items[i]) : NULL;
        if (now) {
            tr_buffer_printf(sql, ", t.%s", tr_pg_identifier(&arena, now->name));
            selected[(*count)++] = i;
        }
    }
    return *count && add_join(sql, table, entry, wanted);
}

static int read_back(tr_pg_session *session, tr_pg_table *table, tr_error *error)
{
    tr_batch *batch = session->feed->batch;
    uint32_t width = table->table->column_count, count = 0;
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(request) wanted = {0};
    bool *columns = TR_NEW(&arena, bool, width);
    for (size_t i = 0; i < session->lookups.list.count; i++) {
        const tr_pg_lookup *lookup = &session->lookups.list.items[i];
        tr_value *row = batch->changes.items[lookup->change].after;
        bool any = false;
        for (uint32_t column = 0; lookup->table == table && column < width; column++)
            if (is_wanted(lookup, row, column))
                any = columns[column] = true;
        if (any)
            add_row(&wanted, row, table->table->key);
    }
    for (uint32_t column = 0; table->tested && column < width; column++)
        columns[column] |= table->tested[column];
    const tr_pg_entry *entry = tr_pg_catalog_find(&session->catalog, table->schema->oid);
    uint32_t *selected = TR_NEW(&arena, uint32_t, width);
    TR_AUTO(tr_buffer) sql = {0};
    if (!wanted.rows.count || !entry || !write_read_back(&sql, table, entry, &wanted, columns, selected, &count))
        return 0;

    TR_AUTO(PGresult) *result = NULL;
    TR_TRY(query_table(session, table, entry, tr_buffer_string(&sql), &result, error));
    size_t widest = fill(batch, &wanted, result, (tr_column_set){selected, count}, table->tested);
    table->read_back_widest = TR_MAX(table->read_back_widest - table->read_back_widest / 64, widest);
    table->read_back_rows =
        TR_MIN(TR_MIN(2 * table->read_back_rows + 1, READ_BACK_ROWS), READ_BACK_BYTES / (table->read_back_widest + 1));
    tr_metric_add(tr_metric_get(&tr_pg_read_back_metric, table->name->full_name), (int64_t)wanted.rows.count);
    return 0;
}

/* A generated column whose cells are wanted. */
typedef struct {
    tr_pg_session *session;
    const tr_pg_table *table;
    uint32_t index;
    const tr_pg_schema_column *column;
    tr_column_set inputs;
    tr_column_set key_and_inputs;
    const char *typed_inputs; /* ", column2::integer AS n" for each */
} generated;

/* Returns false if the table has lost one of them. */
static bool find_inputs(generated *self, tr_arena *arena)
{
    const tr_pg_schema *schema = self->table->schema;
    tr_column_set key = self->table->table->key;
    TR_AUTO(json_t) *inputs = json_loads(self->column->inputs, 0, NULL);
    TR_AUTO(tr_buffer) typed = {0};
    uint32_t count = (uint32_t)json_array_size(inputs), *places = TR_NEW(arena, uint32_t, key.count + count);
    for (uint32_t i = 0; i < key.count; i++)
        places[i] = key.items[i];
    for (uint32_t i = 0; i < count; i++) {
        const json_t *each = json_array_get(inputs, i);
        const tr_pg_schema_column *input = tr_pg_schema_column_at(schema, tr_number_in(each, "attnum"));
        const char *collation = tr_text_in(each, "collation");
        if (!input)
            return false;
        places[key.count + i] = (uint32_t)(input - schema->columns.items);
        tr_buffer_printf(&typed, ", column%u::%s%s%s AS %s", i + 2, input->native, collation ? " COLLATE " : "",
                         collation ? collation : "", tr_pg_identifier(arena, tr_text_in(each, "name")));
    }
    self->inputs = (tr_column_set){places + key.count, count};
    self->key_and_inputs = (tr_column_set){places, key.count + count};
    self->typed_inputs = tr_arena_string(arena, tr_buffer_string(&typed));
    return true;
}

/*
 * A user's function is written for the application's session, so it runs with the database's own search path and time
 * zone. The WHERE clause waits for the last value, and puts UTC back before the first is printed.
 */
static char *as_the_application(const generated *self, const char *query)
{
    TR_AUTO(tr_arena) arena = {0};
    return tr_format("SET LOCAL TimeZone TO DEFAULT; SET LOCAL search_path TO DEFAULT;"
                     " SELECT pg_catalog.set_config('search_path', pg_catalog.concat_ws(',', "
                     "nullif(pg_catalog.current_setting('search_path'), ''), %s), true);"
                     " WITH computed AS MATERIALIZED (%s) SELECT * FROM computed"
                     " WHERE (SELECT pg_catalog.set_config('TimeZone', 'UTC', true) || pg_catalog.count(*) FROM "
                     "computed) IS NOT NULL",
                     tr_pg_literal(&arena, tr_pg_identifier(&arena, self->table->schema->namespace_)), query);
}

static int compute(const generated *self, tr_error *error)
{
    tr_pg_session *session = self->session;
    tr_batch *batch = session->feed->batch;
    TR_AUTO(request) wanted = {0};
    for (size_t i = 0; i < session->lookups.list.count; i++) {
        tr_change *change = &batch->changes.items[session->lookups.list.items[i].change];
        if (session->lookups.list.items[i].table != self->table)
            continue;
        add_row(&wanted, change->before, self->inputs);
        add_row(&wanted, change->after, self->inputs);
    }
    if (!wanted.rows.count)
        return 0;
    /* No column can be called ctid, so that name is free for the row's number. */
    TR_AUTO(char) *query = tr_format(
        "SELECT ctid, (%s)::%s AS value FROM (SELECT column1 AS ctid, %lld::oid AS tableoid%s FROM (VALUES %s) v) t",
        self->column->expression, self->column->native, (long long)self->table->schema->oid, self->typed_inputs,
        tr_buffer_string(&wanted.values));
    TR_AUTO(char) *wrapped = self->column->user_code ? as_the_application(self, query) : NULL;
    TR_AUTO(PGresult) *result = NULL;
    if (tr_pg_query(&session->control, wrapped ? wrapped : query, TR_PG_NO_PARAMETERS, &result, error) < 0)
        return tr_wrap(error, "computing the generated column %s of %s", self->column->name,
                       self->table->name->full_name);
    fill(batch, &wanted, result, (tr_column_set){&self->index, 1}, NULL);
    return 0;
}

/* Returns false if the table has changed so that its rows cannot be compared with the changes. */
static bool write_stored_query(tr_buffer *sql, const generated *self, const tr_pg_entry *entry, request *wanted)
{
    TR_AUTO(tr_arena) arena = {0};
    const tr_pg_schema_column *now = present_column(entry->schema, self->column);
    if (!now || now->default_id != self->column->default_id)
        return false;
    tr_buffer_printf(sql, "SELECT v.column1, t.%s", tr_pg_identifier(&arena, now->name));
    if (!add_join(sql, self->table, entry, wanted))
        return false;
    for (uint32_t i = 0; i < self->inputs.count; i++) {
        const tr_pg_schema_column *input =
            present_column(entry->schema, &self->table->schema->columns.items[self->inputs.items[i]]);
        if (!input)
            return false;
        tr_buffer_printf(sql, " AND t.%s::text COLLATE \"C\" IS NOT DISTINCT FROM v.column%u::%s::text",
                         tr_pg_identifier(&arena, input->name), self->table->table->key.count + i + 2, input->native);
    }
    return true;
}

static bool has_text(const tr_value *cell, const char *text)
{
    return text ? cell->state == TR_TEXT && tr_text_is(cell->bytes, cell->length, text) : cell->state == TR_NULL;
}

/*
 * A user's function may be declared IMMUTABLE and still read a setting of the session that wrote the row. So the stored
 * value replaces the computed one wherever the row still has the change's inputs; if it has not, a later change
 * follows. An old row's value can only be computed, so a table that sends old rows must give the same both ways.
 */
static int prefer_stored(const generated *self, tr_error *error)
{
    tr_pg_session *session = self->session;
    tr_batch *batch = session->feed->batch;
    const tr_pg_entry *entry = tr_pg_catalog_find(&session->catalog, self->table->schema->oid);
    TR_AUTO(request) wanted = {0};
    TR_AUTO(tr_buffer) sql = {0};
    TR_AUTO(PGresult) *result = NULL;
    for (size_t i = 0; i < session->lookups.list.count; i++)
        if (session->lookups.list.items[i].table == self->table)
            add_row(&wanted, batch->changes.items[session->lookups.list.items[i].change].after, self->key_and_inputs);
    if (!wanted.rows.count || !entry || !write_stored_query(&sql, self, entry, &wanted))
        return 0;
    TR_TRY(query_table(session, self->table, entry, tr_buffer_string(&sql), &result, error));
    bool sends_old_rows = self->table->schema->identity_full && !self->table->schema->append_only;
    for (int row = 0; row < PQntuples(result); row++) {
        tr_value *cell = &wanted.rows.items[tr_pg_int(result, row, 0)][self->index];
        if (sends_old_rows && !self->table->copy.orders.snapshot && !has_text(cell, tr_pg_text(result, row, 1)))
            return tr_fail(error, TR_DATA,
                           "the generated column %s of %s has a value that its expression does not give here, so its "
                           "old values cannot be known. Give its function the settings that it reads, as with ALTER "
                           "FUNCTION ... SET TimeZone; then run `tailrace resnapshot` for the table",
                           self->column->name, self->table->name->full_name);
        cell->state = TR_ABSENT;
    }
    fill(batch, &wanted, result, (tr_column_set){&self->index, 1}, NULL);
    return 0;
}

static int generate(tr_pg_session *session, const tr_pg_table *table, uint32_t index, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    generated self = {session, table, index, &table->schema->columns.items[index]};
    if (!find_inputs(&self, &arena))
        return 0;
    TR_TRY(compute(&self, error));
    return self.column->user_code ? prefer_stored(&self, error) : 0;
}

int tr_pg_finish_lookups(tr_pg_session *session, tr_error *error)
{
    TR_AUTO(tr_map) done = {0};
    for (size_t i = 0; i < session->lookups.list.count; i++) {
        tr_pg_table *table = session->lookups.list.items[i].table;
        if (tr_map_get_address(&done, table))
            continue;
        tr_map_put_address(&done, table, table);
        for (size_t at = 0; at < table->computed.count; at++)
            TR_TRY(generate(session, table, table->computed.items[at], error));
        TR_TRY(read_back(session, table, error));
    }
    for (size_t i = 0; session->checks_text && i < session->lookups.list.count; i++)
        TR_TRY(tr_pg_check_text(&session->feed->batch->changes.items[session->lookups.list.items[i].change], error));
    session->lookups.list.count = session->lookups.read_backs = 0;
    return 0;
}

int tr_pg_look_up(tr_pg_session *session, tr_pg_table *table, bool everything, tr_error *error)
{
    const tr_batch *batch = session->feed->batch;
    tr_pg_lookup lookup = {batch->changes.count - 1, table, everything};
    const tr_value *row = batch->changes.items[lookup.change].after;
    bool reads_back = false;
    for (uint32_t i = 0; row && i < table->table->column_count; i++)
        if (!table->schema->columns.items[i].computed)
            reads_back |= table->computed.count ? row[i].state == TR_ABSENT : is_wanted(&lookup, row, i);
    if (reads_back || table->computed.count)
        TR_PUSH(session->lookups.list, lookup);
    return reads_back && ++session->lookups.read_backs > table->read_back_rows ? tr_pg_finish_lookups(session, error)
                                                                               : 0;
}
