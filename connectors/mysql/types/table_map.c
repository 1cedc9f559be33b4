#include "connectors/mysql/types/table_map.h"

#include "core/base/utf8.h"

enum {
    TINY = 1,
    SHORT,
    LONG,
    FLOAT,
    DOUBLE,
    LONGLONG = 8,
    INT24,
    DATE,
    YEAR = 13,
    VARCHAR = 15,
    BIT,
    TIMESTAMP2,
    DATETIME2,
    TIME2,
    TYPED_ARRAY,
    COMPRESSED_BLOB = 140,
    COMPRESSED_VARCHAR,
    VECTOR = 242,
    JSON = 245,
    DECIMAL,
    ENUM,
    SET,
    BLOB = 252,
    STRING = 254,
    GEOMETRY,
};

enum { SIGNS = 1, USUAL_CHARSET, CHARSETS, NAMES, SET_LABELS, ENUM_LABELS, KEY = 8, PREFIXED_KEY };
enum { USUAL_LABEL_CHARSET = 10, LABEL_CHARSETS, PART_COUNT };

typedef struct {
    tr_my_column *columns; /* one for each field, until the hidden ones are removed */
    tr_my_field *fields;
    uint32_t count;
    bool of_mariadb;
    const tr_my_charsets *charsets;
    tr_arena *arena;
    tr_my_bytes parts[PART_COUNT]; /* of the optional metadata, by their numbers */
} draft;

int tr_my_map_heading_read(const tr_my_event *event, tr_my_map_heading *heading, tr_error *error)
{
    tr_my_bytes bytes = event->body;
    heading->table_id = tr_my_little(&bytes, 6);
    tr_my_take(&bytes, 2);
    const uint8_t *start = bytes.at;
    heading->database = tr_my_take(&bytes, tr_my_little(&bytes, 1));
    tr_my_take(&bytes, 1);
    heading->name = tr_my_take(&bytes, tr_my_little(&bytes, 1));
    tr_my_take(&bytes, 1);
    heading->names = (tr_my_bytes){start, bytes.at};
    heading->rest = bytes;
    return bytes.overrun ? tr_my_malformed("table map", error) : 0;
}

/* CHAR, ENUM and SET share a code. The two high bits of a CHAR's length are in the byte that tells them apart. */
static bool read_string_type(tr_my_bytes *details, tr_my_column *column, tr_my_field *field)
{
    uint32_t type = (uint32_t)tr_my_little(details, 1), size = (uint32_t)tr_my_little(details, 1);
    if (type == ENUM || type == SET) {
        column->family = type == ENUM ? TR_MY_ENUM : TR_MY_SET;
        return (field->size = size) >= 1 && size <= 8;
    }
    column->family = TR_MY_CHAR;
    column->size = size | ((type & 0x30) ^ 0x30) << 4;
    field->length_size = column->size > UINT8_MAX ? 2 : 1;
    return true;
}

static bool read_type(uint64_t type, tr_my_bytes *details, tr_my_column *column, tr_my_field *field)
{
    static const uint8_t integer_sizes[] = {[TINY] = 1, [SHORT] = 2, [INT24] = 3, [LONG] = 4, [LONGLONG] = 8};
    field->compressed = type == COMPRESSED_BLOB || type == COMPRESSED_VARCHAR;
    switch (type) {
    case TINY ... LONG:
    case LONGLONG ... INT24:
        *column = (tr_my_column){.family = TR_MY_INTEGER, .size = field->size = integer_sizes[type]};
        return true;
    case FLOAT ... DOUBLE:
        *column = (tr_my_column){.family = TR_MY_FLOAT, .size = field->size = type == FLOAT ? 4 : 8};
        return tr_my_little(details, 1) == field->size;
    case DECIMAL:
        *column = (tr_my_column){.family = TR_MY_DECIMAL, .size = (uint32_t)tr_my_little(details, 1)};
        column->scale = (uint32_t)tr_my_little(details, 1);
        field->size = tr_my_decimal_size(column->size, column->scale);
        return column->size && column->scale <= column->size;
    case BIT:
        *column = (tr_my_column){.family = TR_MY_BIT, .size = (uint32_t)tr_my_little(details, 1)};
        column->size += 8 * (uint32_t)tr_my_little(details, 1);
        return (field->size = (column->size + 7) / 8) >= 1 && field->size <= 8;
    case YEAR:
    case DATE:
        column->family = type == YEAR ? TR_MY_YEAR : TR_MY_DATE;
        field->size = type == YEAR ? 1 : 3;
        return true;
    case TIMESTAMP2 ... TIME2:
        column->family = type == TIME2 ? TR_MY_TIME : type == DATETIME2 ? TR_MY_DATETIME : TR_MY_TIMESTAMP;
        column->scale = (uint32_t)tr_my_little(details, 1);
        field->size = (type == TIME2 ? 3 : type == DATETIME2 ? 5 : 4) + (column->scale + 1) / 2;
        return column->scale <= 6;
    case VARCHAR:
    case COMPRESSED_VARCHAR:
        *column = (tr_my_column){.family = TR_MY_VARCHAR, .size = (uint32_t)tr_my_little(details, 2)};
        field->length_size = column->size > UINT8_MAX ? 2 : 1;
        column->size -= field->compressed && column->size;
        return true;
    case STRING:
        return read_string_type(details, column, field);
    case BLOB:
    case COMPRESSED_BLOB:
    case JSON:
    case GEOMETRY:
    case VECTOR:
        column->family = type == JSON       ? TR_MY_JSON
                         : type == GEOMETRY ? TR_MY_GEOMETRY
                         : type == VECTOR   ? TR_MY_VECTOR
                                            : TR_MY_TEXT;
        field->length_size = (uint8_t)tr_my_little(details, 1);
        column->size = column->family == TR_MY_TEXT ? field->length_size : 0;
        return field->length_size >= 1 && field->length_size <= 4;
    case TYPED_ARRAY: /* the hidden column of a multi-valued index, which holds JSON */
        type = tr_my_little(details, 1);
        tr_my_take(details, type == VARCHAR ? 3 : type == DECIMAL ? 2 : type == TIME2 || type == DATETIME2);
        field->length_size = 4;
        return true;
    default:
        return false;
    }
}

static void read_signs(draft *self)
{
    uint64_t byte = 0;
    uint32_t taken = 0;
    for (tr_my_column *column = self->columns; column < self->columns + self->count; column++) {
        if ((column->family < TR_MY_INTEGER || column->family > TR_MY_FLOAT) && column->family != TR_MY_YEAR)
            continue;
        byte = taken++ % 8 ? byte << 1 : tr_my_little(&self->parts[SIGNS], 1);
        column->is_unsigned = (byte & 0x80) && column->family <= TR_MY_DECIMAL;
    }
}

static bool has_labels(const tr_my_column *column)
{
    return column->family == TR_MY_ENUM || column->family == TR_MY_SET;
}

/* There is either a collation for each column of the kind, or the usual one and then the exceptions. */
static bool read_charsets(draft *self, bool of_labels)
{
    tr_my_bytes *each = &self->parts[of_labels ? LABEL_CHARSETS : CHARSETS];
    tr_my_bytes exceptions = self->parts[of_labels ? USUAL_LABEL_CHARSET : USUAL_CHARSET];
    uint64_t usual = tr_my_packed(&exceptions), index = 0;
    uint64_t next = tr_my_left(&exceptions) ? tr_my_packed(&exceptions) : UINT64_MAX;
    for (tr_my_column *column = self->columns; column < self->columns + self->count; column++) {
        bool is_string = column->family >= TR_MY_CHAR && column->family <= TR_MY_TEXT;
        bool counted = column->family == TR_MY_VECTOR || (column->family == TR_MY_GEOMETRY && self->of_mariadb);
        if (of_labels ? !has_labels(column) : !is_string && !counted)
            continue;
        uint64_t collation = usual ? usual : tr_my_packed(each);
        if (index++ == next) {
            collation = tr_my_packed(&exceptions);
            next = tr_my_left(&exceptions) ? tr_my_packed(&exceptions) : UINT64_MAX;
        }
        const tr_my_charset *charset = tr_my_charset_of(self->charsets, collation);
        if (!charset)
            return false;
        column->charset = counted ? NULL : charset->name;
        column->collation = counted ? NULL : tr_my_collation_of(self->charsets, collation);
    }
    return true;
}

static int read_labels(draft *self, tr_my_column *column, tr_error *error)
{
    tr_my_bytes *bytes = &self->parts[column->family == TR_MY_ENUM ? ENUM_LABELS : SET_LABELS];
    uint64_t count = tr_my_packed(bytes);
    if (count > tr_my_left(bytes))
        return tr_my_malformed("table map", error);
    const char **labels = TR_NEW(self->arena, const char *, count);
    for (uint64_t i = 0; i < count; i++) {
        tr_my_bytes raw = tr_my_take(bytes, tr_my_packed(bytes));
        tr_value label = {.bytes = (const char *)raw.at, .length = (uint32_t)tr_my_left(&raw)};
        TR_TRY(tr_my_to_utf8(tr_my_charset_named(self->charsets, column->charset), &label, self->arena, error));
        labels[i] = tr_arena_copy(self->arena, label.bytes, label.length);
    }
    column->labels = (tr_strings){labels, count};
    column->size = (uint32_t)count;
    column->labels_hash = tr_my_hash_labels(column->labels, count);
    return 0;
}

/* MySQL makes one for an index on an expression, and MariaDB for a unique index on long values. */
static bool is_hidden(const draft *self, const tr_my_column *column)
{
    return !column->family || tr_starts_with(column->name, self->of_mariadb ? "DB_ROW_HASH_" : "!hidden!");
}

static int read_columns(draft *self, tr_my_definition *definition, tr_error *error)
{
    definition->columns = self->columns;
    for (uint32_t i = 0; i < self->count; i++) {
        tr_my_column column = self->columns[i];
        column.name = tr_my_string(tr_my_take(&self->parts[NAMES], tr_my_packed(&self->parts[NAMES])), self->arena);
        if (!*column.name || !tr_utf8_valid(column.name, strlen(column.name)))
            return tr_my_malformed("table map", error);
        if (has_labels(&column))
            TR_TRY(read_labels(self, &column, error));
        self->fields[i].column = is_hidden(self, &column) ? -1 : (int32_t)definition->column_count;
        if (self->fields[i].column >= 0)
            self->columns[definition->column_count++] = column;
    }
    return 0;
}

static bool read_key(draft *self, tr_my_definition *definition)
{
    bool prefixed = tr_my_left(&self->parts[PREFIXED_KEY]);
    tr_my_bytes *bytes = &self->parts[prefixed ? PREFIXED_KEY : KEY];
    uint32_t *items = TR_NEW(self->arena, uint32_t, tr_my_left(bytes));
    for (definition->key.items = items; tr_my_left(bytes);) {
        uint64_t field = tr_my_packed(bytes);
        if (field >= self->count || self->fields[field].column < 0)
            return false;
        items[definition->key.count++] = (uint32_t)self->fields[field].column;
        if (prefixed)
            tr_my_packed(bytes);
    }
    return true;
}

int tr_my_table_map_read(tr_my_bytes rest, bool of_mariadb, const tr_my_charsets *charsets, tr_arena *arena,
                         tr_my_table_map *map, tr_error *error)
{
    tr_my_bytes types = tr_my_take(&rest, tr_my_packed(&rest)), details = tr_my_take(&rest, tr_my_packed(&rest));
    uint32_t count = (uint32_t)tr_my_left(&types);
    tr_my_bytes nullable = tr_my_take(&rest, (count + 7) / 8);
    if (rest.overrun)
        return tr_my_malformed("table map", error);
    draft self = {
        TR_NEW(arena, tr_my_column, count), TR_NEW(arena, tr_my_field, count), count, of_mariadb, charsets, arena};
    for (size_t i = 0; i < PART_COUNT; i++)
        self.parts[i] = (tr_my_bytes){rest.at, rest.at};
    while (tr_my_left(&rest)) {
        uint64_t number = tr_my_little(&rest, 1);
        self.parts[number < PART_COUNT ? number : 0] = tr_my_take(&rest, tr_my_packed(&rest));
    }
    if (!tr_my_left(&self.parts[NAMES]))
        return tr_fail(error, TR_DATA, "the log lacks the names of its columns; set binlog_row_metadata to FULL");
    for (uint32_t i = 0; i < count; i++) {
        if (!read_type(types.at[i], &details, &self.columns[i], &self.fields[i]))
            return tr_fail(error, TR_DATA,
                           "its column number %u has a type that tailrace cannot read (%u); if that is an old form of "
                           "a date or a time, ALTER TABLE ... FORCE renews it",
                           i + 1, types.at[i]);
        self.columns[i].nullable = nullable.at[i / 8] >> i % 8 & 1;
    }
    read_signs(&self);
    if (!read_charsets(&self, false) || !read_charsets(&self, true))
        return tr_fail(error, TR_DATA, "the log gives one of its columns a collation that the server does not list");
    *map = (tr_my_table_map){.fields = self.fields, .field_count = count};
    TR_TRY(read_columns(&self, &map->definition, error));
    bool whole = read_key(&self, &map->definition) && map->definition.column_count && !rest.overrun && !details.overrun;
    for (size_t i = 1; i < PART_COUNT; i++)
        whole &= !self.parts[i].overrun;
    return whole ? 0 : tr_my_malformed("table map", error);
}
