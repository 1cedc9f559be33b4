/* The order of a table's key, for ranges. Text is compared by the server, which alone knows its collations. */
#include <inttypes.h>

#include "connectors/mysql/source/session.h"
#include "core/types/compare.h"
#include "core/types/datetime.h"
#include "core/types/decimal.h"
#include "core/types/encoding.h"
#include "core/types/text.h"

enum { TESTS_IN_A_QUERY = 500 };

/* An ENUM sorts by its number and compares as text, and the older multi-byte sets do not all survive a round trip. */
static bool has_order(const tr_my_reader *reader)
{
    const tr_my_column *column = reader->column;
    switch (column->family) {
    case TR_MY_INTEGER:
    case TR_MY_YEAR:
        return true;
    case TR_MY_DECIMAL:
        return column->size <= TR_DECIMAL_DIGITS;
    case TR_MY_DATE:
    case TR_MY_DATETIME:
    case TR_MY_TIMESTAMP:
        return reader->kind != TR_STRING;
    case TR_MY_CHAR:
    case TR_MY_VARCHAR:
        return tr_my_is_binary(column) || (column->collation && reader->charset->scheme < TR_MY_SJIS);
    default:
        return false;
    }
}

bool tr_my_has_key_order(const tr_my_table *table)
{
    tr_column_set key = table->definition->key;
    bool ordered = key.count && table->definition->key_is_ordered;
    for (uint32_t i = 0; ordered && i < key.count; i++)
        ordered = has_order(&table->readers[key.items[i]]);
    return ordered;
}

static int parse_key(const tr_table *table, const char *const *texts, tr_arena *arena, tr_value **key, tr_error *error)
{
    *key = TR_NEW(arena, tr_value, table->key.count);
    for (uint32_t i = 0; i < table->key.count; i++) {
        const char *text = texts[i] ? texts[i] : "";
        TR_TRY(tr_text_parse(table->columns[table->key.items[i]].type, text, strlen(text), arena, &(*key)[i], error));
    }
    return 0;
}

static void add_moment(tr_buffer *sql, tr_kind kind, const tr_value *value)
{
    char text[TR_MY_CLOCK_SIZE];
    int64_t seconds = kind == TR_DATE ? value->i64 * TR_SECONDS_PER_DAY : value->i64;
    uint32_t of_day = (uint32_t)tr_floor_modulo(seconds, TR_SECONDS_PER_DAY);
    tr_date date = tr_date_of(tr_floor_divide(seconds, TR_SECONDS_PER_DAY));
    tr_my_clock clock = {date.year,        date.month,  date.day,           of_day / 3600,
                         of_day / 60 % 60, of_day % 60, value->nanos / 1000};
    tr_buffer_add_char(sql, '\'');
    tr_buffer_add(sql, text, (size_t)(tr_my_clock_print(text, &clock, true, kind != TR_DATE, 6) - text));
    tr_buffer_add_char(sql, '\'');
}

static void add_value(tr_buffer *sql, const tr_my_column *column, const tr_type *type, const tr_value *value)
{
    static const char *const variants[] = {[TR_MY_UUID] = "UUID", [TR_MY_INET4] = "INET4", [TR_MY_INET6] = "INET6"};
    if (type->kind <= TR_BIGINT) {
        tr_buffer_add_int(sql, value->i64);
    } else if (type->kind == TR_DECIMAL) {
        tr_text_print(sql, type, value);
    } else if (type->kind >= TR_DATE) {
        add_moment(sql, type->kind, value);
    } else {
        tr_buffer_add_string(sql, type->kind == TR_BYTES ? "x'"
                                  : column->variant      ? "CAST(_utf8mb4 x'"
                                                         : "CONVERT(_utf8mb4 x'");
        tr_hex_add(sql, value->bytes, value->length);
        tr_buffer_add_char(sql, '\'');
    }
    if (type->kind == TR_STRING && column->variant) {
        tr_buffer_printf(sql, " AS %s)", variants[column->variant]);
    } else if (type->kind == TR_STRING) {
        tr_buffer_add_string(sql, " USING ");
        tr_buffer_add_quoted(sql, column->charset, '`');
        tr_buffer_add_string(sql, ") COLLATE ");
        tr_buffer_add_quoted(sql, column->collation, '`');
    }
}

/* a > x OR a = x AND (b > y), since the optimizer makes no range of (a, b) > (x, y). With no `left`, a is the column.
 */
static void add_greater(tr_buffer *sql, const tr_my_table *table, const tr_value *left, const tr_value *right)
{
    tr_column_set key = table->table->key;
    for (uint32_t i = 0; i < key.count; i++) {
        const tr_my_column *column = &table->definition->columns[key.items[i]];
        const tr_type *type = table->table->columns[key.items[i]].type;
        for (int equal = 0; equal <= (i + 1 < key.count); equal++) {
            tr_buffer_add_string(sql, equal ? " OR " : i ? " AND (" : "(");
            if (left)
                add_value(sql, column, type, &left[i]);
            else
                tr_buffer_add_quoted(sql, column->name, '`');
            tr_buffer_add_string(sql, equal ? " = " : " > ");
            add_value(sql, column, type, &right[i]);
        }
    }
    for (uint32_t i = 0; i < key.count; i++)
        tr_buffer_add_char(sql, ')');
}

int tr_my_add_after(tr_buffer *sql, const tr_my_table *table, const char *last_key, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_value *key;
    TR_TRY(parse_key(table->table, tr_range_key_parts(last_key, table->table->key.count, &arena), &arena, &key, error));
    add_greater(sql, table, NULL, key);
    return 0;
}

/* Returns false if it takes the server to tell. */
static bool compare_here(const tr_table *table, const tr_value *key, const tr_value *last, bool *within)
{
    int order = 0;
    for (uint32_t i = 0; !order && i < table->key.count; i++) {
        const tr_type *type = table->columns[table->key.items[i]].type;
        order = tr_value_compare(type, &key[i], &last[i]);
        if (order && type->kind == TR_STRING)
            return false;
    }
    *within = order <= 0;
    return true;
}

static int ask(tr_my_session *session, tr_buffer *sql, tr_key_test *const *asked, size_t count, tr_error *error)
{
    TR_AUTO(char) *answers = NULL;
    TR_TRY(tr_my_value(&session->server.control, &answers, error, "SELECT CONCAT(''%s)", tr_buffer_string(sql)));
    if (!answers || strlen(answers) != count)
        return tr_fail(error, TR_DATA, "the server could not compare them");
    for (size_t i = 0; i < count; i++)
        asked[i]->within = answers[i] == '0';
    sql->length = 0;
    return 0;
}

int tr_my_compare_keys(tr_copier *copier, tr_key_test *tests, size_t count, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) sql = {0};
    tr_key_test *asked[TESTS_IN_A_QUERY];
    size_t asking = 0;
    for (tr_key_test *test = tests; test < tests + count; test++) {
        tr_value *key, *last;
        TR_TRY(parse_key(test->table, test->key, &arena, &key, error));
        TR_TRY(parse_key(test->table, test->last_key, &arena, &last, error));
        if (!compare_here(test->table, key, last, &test->within)) {
            tr_buffer_add_char(&sql, ',');
            add_greater(&sql, (const tr_my_table *)test->copy, key, last);
            asked[asking++] = test;
        }
        if (asking == TESTS_IN_A_QUERY || (asking && test + 1 == tests + count)) {
            TR_TRY(ask((tr_my_session *)copier, &sql, asked, asking, error));
            asking = 0;
        }
    }
    return 0;
}
