#include "connectors/mysql/types/mapping.h"

#include "core/types/decimal.h"

static tr_type integer_type(const tr_my_column *column, const tr_my_mapping *mapping)
{
    enum { UNSIGNED_DIGITS = 20 };
    uint32_t bytes = column->size + column->is_unsigned;
    if (column->variant == TR_MY_BOOLEAN && mapping->booleans)
        return (tr_type){TR_BOOLEAN};
    if (bytes > 8 && !mapping->narrow_unsigned)
        return (tr_type){TR_DECIMAL, UNSIGNED_DIGITS};
    if (bytes == 1 && mapping->compatibility != TR_DEBEZIUM)
        return (tr_type){TR_TINYINT};
    return (tr_type){bytes <= 2 ? TR_SMALLINT : bytes <= 4 ? TR_INT : TR_BIGINT};
}

static tr_type string_type(const tr_my_column *column, const tr_my_mapping *mapping, const tr_my_charsets *charsets)
{
    const tr_my_charset *charset = tr_my_charset_named(charsets, column->charset);
    if (column->variant)
        return (tr_type){TR_STRING};
    int32_t length =
        column->family == TR_MY_TEXT || !charset ? TR_UNBOUNDED : (int32_t)(column->size / charset->widest);
    return (tr_type){tr_my_is_binary(column) ? TR_BYTES : TR_STRING, length,
                     .fixed = length && column->family == TR_MY_CHAR && mapping->compatibility == TR_FLINK_CDC};
}

static tr_type type_of(const tr_my_column *column, const tr_my_mapping *mapping, const tr_my_charsets *charsets)
{
    static const tr_kind times[] = {TR_STRING, TR_TIME, TR_INTERVAL_SECONDS, TR_BIGINT};
    bool debezium = mapping->compatibility == TR_DEBEZIUM;
    int32_t size = (int32_t)column->size, scale = (int32_t)column->scale;
    switch (column->family) {
    case TR_MY_INTEGER:
        return integer_type(column, mapping);
    case TR_MY_DECIMAL:
        if (size <= TR_DECIMAL_DIGITS)
            return (tr_type){TR_DECIMAL, size, scale};
        return (tr_type){mapping->compatibility == TR_FLINK_CDC ? TR_STRING : TR_DECIMAL};
    case TR_MY_FLOAT:
        return (tr_type){size == 4 ? TR_FLOAT : TR_DOUBLE};
    case TR_MY_BIT:
        return size == 1  ? (tr_type){TR_BOOLEAN}
               : debezium ? (tr_type){TR_STRING}
                          : (tr_type){TR_BYTES, (size + 7) / 8};
    case TR_MY_YEAR:
        return (tr_type){TR_INT};
    case TR_MY_TIME:
        return mapping->times == TR_MY_TIME_OF_DAY ? (tr_type){TR_TIME, scale} : *tr_type_of(times[mapping->times]);
    case TR_MY_DATE:
    case TR_MY_DATETIME:
    case TR_MY_TIMESTAMP:
        if (mapping->zero_dates == TR_MY_ZERO_TEXT)
            return (tr_type){TR_STRING};
        return (tr_type){column->family == TR_MY_DATE       ? TR_DATE
                         : column->family == TR_MY_DATETIME ? TR_TIMESTAMP
                                                            : TR_TIMESTAMP_LTZ,
                         scale};
    case TR_MY_CHAR:
    case TR_MY_VARCHAR:
    case TR_MY_TEXT:
        return string_type(column, mapping, charsets);
    case TR_MY_GEOMETRY:
        return (tr_type){debezium ? TR_STRING : TR_BYTES};
    case TR_MY_VECTOR:
        return (tr_type){TR_BYTES};
    default:
        return (tr_type){TR_STRING, .json = column->family == TR_MY_JSON};
    }
}

static bool has_date(const tr_my_column *column)
{
    return column->family == TR_MY_DATE || column->family == TR_MY_DATETIME || column->family == TR_MY_TIMESTAMP;
}

/* What the formats need to spell a column as Debezium does, in the terms of connectors/postgres/detail.h. */
static json_t *debezium_detail(const tr_my_column *column, const tr_my_mapping *mapping)
{
    TR_AUTO(tr_buffer) allowed = {0};
    for (size_t i = 0; i < column->labels.count; i++) {
        tr_buffer_add(&allowed, ",", i > 0);
        for (const char *at = column->labels.items[i]; *at; at++)
            tr_buffer_printf(&allowed, *at == ',' ? "\\%c" : "%c", *at);
    }
    switch (column->family) {
    case TR_MY_DECIMAL:
        return json_pack("{ss si}", "base", "numeric", "modifier", (column->size << 16 | column->scale) + 4);
    case TR_MY_BIT:
        return column->size > 1 ? json_pack("{ss si}", "base", "bit", "modifier", column->size) : NULL;
    case TR_MY_GEOMETRY:
        return json_pack("{ss ss}", "base", "geometry", "debezium",
                         column->variant ? "io.debezium.data.geometry.Point" : "io.debezium.data.geometry.Geometry");
    case TR_MY_YEAR:
        return json_pack("{ss}", "debezium", "io.debezium.time.Year");
    case TR_MY_TIME:
        return mapping->times == TR_MY_TIME_COUNT ? json_pack("{ss}", "debezium", "io.debezium.time.MicroTime") : NULL;
    case TR_MY_ENUM:
    case TR_MY_SET:
        return json_pack("{ss ss}", "allowed", tr_buffer_string(&allowed), "debezium",
                         column->family == TR_MY_ENUM ? "io.debezium.data.Enum" : "io.debezium.data.EnumSet");
    default:
        return NULL;
    }
}

/* Where two collations meet, MySQL takes that of the wider character set, and within one the binary collation. */
static int precedence_of(const tr_my_column *column)
{
    const char *charset = column->charset;
    int width = tr_same(charset, "utf8mb4")                                  ? 4
                : tr_starts_with(charset, "utf") || tr_same(charset, "ucs2") ? 3
                : tr_same(charset, "ascii")                                  ? 1
                                                                             : 2;
    return 2 * width + (strstr(column->collation, "_bin") != NULL);
}

/* The type of a STRING, if expressions cannot take it for plain text. tr_column_likeness knows these names. */
static const char *base_of(const tr_my_column *column)
{
    static const char *const variants[] = {[TR_MY_UUID] = "UUID", [TR_MY_INET4] = "INET4", [TR_MY_INET6] = "INET6"};
    switch (column->family) {
    case TR_MY_CHAR ... TR_MY_TEXT:
        return column->variant ? variants[column->variant] : "text";
    case TR_MY_ENUM:
        return "ENUM";
    case TR_MY_SET:
        return "SET";
    case TR_MY_JSON:
        return "JSON";
    case TR_MY_TIME:
        return column->scale ? "TIME(n)" : "TIME";
    default:
        return NULL;
    }
}

/* How expressions are to compare a STRING. Even a binary collation may take 'a' and 'a ' for equal. */
static json_t *text_detail(const tr_my_column *column)
{
    if (!column->collation)
        return base_of(column) ? json_pack("{ss}", "base", base_of(column)) : NULL;
    return json_pack("{ss ss sb sb si}", "base", base_of(column), "collation", column->collation, "nondeterministic",
                     true, "keeps_case", !strstr(column->collation, "_ci") && !strstr(column->collation, "_ai"),
                     "precedence", precedence_of(column));
}

static const char *detail_of(const tr_my_column *column, tr_kind kind, const tr_my_mapping *mapping, tr_arena *arena)
{
    TR_AUTO(json_t) *detail = json_object();
    json_object_update_new(detail, kind == TR_STRING ? text_detail(column) : NULL);
    json_object_update_new(detail, mapping->compatibility == TR_DEBEZIUM ? debezium_detail(column, mapping) : NULL);
    if (!json_object_size(detail))
        return NULL;
    json_object_set_new(detail, "version", json_integer(1));
    json_object_set_new(detail, "kind", json_string("builtin"));
    TR_AUTO(char) *text = json_dumps(detail, JSON_COMPACT);
    return tr_arena_string(arena, text);
}

void tr_my_describe(tr_table *table, const tr_my_definition *definition, const tr_my_mapping *mapping,
                    const tr_my_charsets *charsets, tr_arena *arena)
{
    tr_column *columns = TR_NEW(arena, tr_column, definition->column_count);
    table->id = definition->id;
    table->partitions = definition->relatives;
    table->comment = mapping->comments ? definition->comment : NULL;
    table->key = definition->key;
    table->columns = columns;
    /* Statements add columns at the end, so the key's indexes hold. */
    for (uint32_t i = 0; i < definition->column_count; i++) {
        const tr_my_column *column = &definition->columns[i];
        if (!column->family && table->selection != TR_EXCLUDED)
            continue;
        tr_type *type = TR_NEW(arena, tr_type, 1);
        *type = type_of(column, mapping, charsets);
        bool made_null =
            has_date(column) && mapping->zero_dates == TR_MY_ZERO_NULL && !tr_column_set_has(definition->key, i);
        columns[table->column_count++] = (tr_column){
            .name = column->name,
            .type = type,
            .not_null = !column->nullable && !made_null,
            .in_old_row = true,
            .id = column->id,
            .comment = mapping->comments ? column->comment : NULL,
            .default_text = column->default_text,
            .native_detail = detail_of(column, type->kind, mapping, arena),
            .fill = type->kind == TR_BOOLEAN && column->fill ? (tr_same(column->fill, "0") ? "f" : "t") : column->fill,
        };
    }
}

uint64_t tr_my_mapping_hash(const tr_my_mapping *mapping, const tr_my_definition *definition)
{
    static const tr_my_charsets none;
    uint64_t hash = 0;
    for (uint32_t i = 0; i < definition->column_count; i++) {
        tr_kind kind = type_of(&definition->columns[i], mapping, &none).kind;
        hash = tr_hash(&(uint8_t){kind}, 1, hash);
    }
    return hash >> 1;
}
