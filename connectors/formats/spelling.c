/* Chooses spellings. */
#include "connectors/formats/spelling.h"

static tr_form counted_form(int mode, const tr_type *type)
{
    if (type->kind == TR_DATE)
        return TR_FORM_DAYS;
    switch (mode) {
    case TR_TIME_CONNECT:
        return TR_FORM_MILLISECONDS;
    case TR_TIME_MICROSECONDS:
        return TR_FORM_MICROSECONDS;
    case TR_TIME_NANOSECONDS:
        return TR_FORM_NANOSECONDS;
    default:
        if (mode == TR_TIME_ADAPTIVE_MICROSECONDS && type->kind == TR_TIME)
            return TR_FORM_MICROSECONDS;
        return type->precision <= 3   ? TR_FORM_MILLISECONDS
               : type->precision <= 6 ? TR_FORM_MICROSECONDS
                                      : TR_FORM_NANOSECONDS;
    }
}

static tr_form binary_form(int mode)
{
    return mode == TR_BINARY_HEX ? TR_FORM_HEX : mode == TR_BINARY_BASE64_URL ? TR_FORM_BASE64_URL : TR_FORM_PLAIN;
}

static bool is_date_or_time(const tr_type *type)
{
    return type->kind >= TR_DATE && type->kind <= TR_TIMESTAMP_TZ;
}

tr_spelling tr_spelling_for_reading(const tr_debezium_modes *modes, const tr_type *type, tr_arena *arena)
{
    tr_spelling spelling = {.type = type, .scale = type->scale};
    if (tr_kind_is_nested(type->kind)) {
        tr_spelling *children = TR_NEW(arena, tr_spelling, type->field_count);
        for (uint32_t i = 0; i < type->field_count; i++)
            children[i] = tr_spelling_for_reading(modes, type->fields[i].type, arena);
        spelling.form = TR_FORM_NESTED;
        spelling.children = children;
    } else if (type->kind == TR_DECIMAL && modes->decimal < TR_DECIMAL_STRING) {
        spelling.form =
            modes->decimal == TR_DECIMAL_PRECISE && type->precision ? TR_FORM_UNSCALED : TR_FORM_ANY_DECIMAL;
    } else if (type->kind == TR_BYTES) {
        spelling.form = binary_form(modes->binary);
    } else if (is_date_or_time(type)) {
        spelling.form = counted_form(modes->time, type);
        spelling.unit_assumed = modes->time <= TR_TIME_ADAPTIVE_MICROSECONDS || modes->time == TR_TIME_ISO;
    } else if (type->kind == TR_INTERVAL_SECONDS) {
        spelling.form = modes->time == TR_TIME_CONNECT ? TR_FORM_MILLISECONDS : TR_FORM_MICROSECONDS;
    }
    return spelling;
}

/* Always in microseconds, so that a change of precision is no change of unit. Anything finer is text. */
static bool is_counted(const tr_style *style, const tr_type *type)
{
    if (type->kind < TR_DATE || type->kind > TR_TIMESTAMP_LTZ || type->precision > 6)
        return false;
    return type->kind == TR_TIMESTAMP_LTZ ? style->counts_instants : style->counts_times;
}

static void choose_native(const tr_style *style, tr_spelling *spelling)
{
    const tr_type *type = spelling->type;
    if (type->kind == TR_DECIMAL) {
        /* Kafka Connect's Decimal has one scale for all values. */
        if (style->modes.decimal == TR_DECIMAL_STRING || (style->with_schema && !type->precision))
            spelling->form = TR_FORM_TEXT;
        else if (style->modes.decimal == TR_DECIMAL_PRECISE)
            spelling->form = TR_FORM_UNSCALED;
    } else if (is_counted(style, type)) {
        spelling->form = type->kind == TR_DATE ? TR_FORM_DAYS : TR_FORM_MICROSECONDS;
    } else if (type->kind == TR_TIMESTAMP || type->kind == TR_TIMESTAMP_LTZ) {
        spelling->form = style->sql_timestamps ? TR_FORM_SQL_TIME : TR_FORM_PLAIN;
    }
}

static void choose_flink(const tr_style *style, tr_spelling *spelling)
{
    tr_kind kind = spelling->type->kind;
    choose_native(style, spelling);
    if (kind == TR_FLOAT || kind == TR_DOUBLE)
        spelling->form = TR_FORM_JAVA_FLOAT;
    else if (kind == TR_DECIMAL && spelling->form == TR_FORM_PLAIN)
        spelling->form = style->plain_decimals ? TR_FORM_TRIMMED_PLAIN : TR_FORM_TRIMMED;
    else if (kind == TR_TIME)
        spelling->form = TR_FORM_WHOLE_SECONDS;
}

static tr_form debezium_decimal_form(int mode, const tr_type *type)
{
    if (mode == TR_DECIMAL_STRING)
        return TR_FORM_TEXT;
    if (mode == TR_DECIMAL_DOUBLE)
        return TR_FORM_DOUBLE;
    return type->precision ? TR_FORM_UNSCALED : TR_FORM_SCALE_AND_VALUE;
}

static const char *joined_labels(const json_t *labels, tr_arena *arena)
{
    TR_AUTO(tr_buffer) text = {0};
    for (size_t i = 0; i < json_array_size(labels); i++)
        tr_buffer_printf(&text, "%s%s", i ? "," : "", json_string_value(json_array_get(labels, i)));
    return tr_arena_string(arena, tr_buffer_string(&text));
}

static void choose_debezium_string(const tr_style *style, const json_t *detail, tr_spelling *spelling, tr_arena *arena)
{
    static const struct {
        const char *base;
        tr_form form;
        const char *name;
    } spellings[] = {
        {"uuid", TR_FORM_PLAIN, "io.debezium.data.Uuid"},
        {"xml", TR_FORM_PLAIN, "io.debezium.data.Xml"},
        {"ltree", TR_FORM_PLAIN, "io.debezium.data.Ltree"},
        {"hstore", TR_FORM_HSTORE, "io.debezium.data.Json"},
        {"bit", TR_FORM_BITS, NULL},
        {"varbit", TR_FORM_BITS, NULL},
        {"interval", TR_FORM_DURATION, "io.debezium.time.MicroDuration"},
        {"timetz", TR_FORM_ZONED_TIME, "io.debezium.time.ZonedTime"},
        {"point", TR_FORM_POINT, TR_DEBEZIUM_POINT},
        {"tsvector", TR_FORM_PLAIN, "io.debezium.data.Tsvector"},
        {"geometry", TR_FORM_POSTGIS, "io.debezium.data.geometry.Geometry"},
        {"geography", TR_FORM_POSTGIS, "io.debezium.data.geometry.Geography"},
        {"vector", TR_FORM_VECTOR, "io.debezium.data.DoubleVector"},
        {"halfvec", TR_FORM_HALF_VECTOR, "io.debezium.data.FloatVector"},
        {"sparsevec", TR_FORM_SPARSE_VECTOR, "io.debezium.data.SparseDoubleVector"},
        {"oid", TR_FORM_OID, NULL},
        {"money", TR_FORM_MONEY, NULL},
    };
    const char *base = tr_text_in(detail, "base");
    if (tr_same(tr_text_in(detail, "kind"), "enum")) {
        spelling->name = "io.debezium.data.Enum";
        spelling->allowed = joined_labels(json_object_get(detail, "labels"), arena);
        return;
    }
    if (tr_same(tr_text_in(detail, "kind"), "composite")) /* the user's own, whatever its name */
        return;
    for (size_t i = 0; i < TR_COUNT(spellings); i++) {
        if (tr_same(base, spellings[i].base)) {
            spelling->form = spellings[i].form;
            spelling->name = spellings[i].name;
        }
    }
    if (spelling->form == TR_FORM_POSTGIS && tr_flag_in(detail, "opaque")) {
        tr_spelling *element = TR_NEW(arena, tr_spelling, 1);
        *element = *spelling;
        *spelling = (tr_spelling){.form = TR_FORM_POSTGIS_ARRAY, .type = element->type, .children = element};
    } else if (spelling->form == TR_FORM_BITS) {
        spelling->scale = (int32_t)tr_number_in(detail, "modifier");
        if (spelling->scale == 1)
            spelling->form = TR_FORM_BIT;
    } else if (spelling->form == TR_FORM_MONEY) {
        tr_spelling *amount = TR_NEW(arena, tr_spelling, 1);
        amount->type = tr_type_sized(arena, TR_DECIMAL, 19, 2);
        amount->scale = 2;
        amount->form = debezium_decimal_form(style->modes.decimal, amount->type);
        spelling->children = amount;
    }
}

/* A numeric(50, 5) is a DECIMAL with no bounds here, but has a fixed scale for Debezium. That takes the scale's bits as
 * they are, so to it numeric(5, -2) has a scale of 2046. */
static void take_declared_digits(const json_t *detail, tr_spelling *spelling, tr_arena *arena)
{
    int64_t bits = tr_number_in(detail, "modifier") - 4;
    if (spelling->type->precision || bits <= 0 || !tr_same(tr_text_in(detail, "base"), "numeric"))
        return;
    tr_type *declared = TR_NEW(arena, tr_type, 1);
    *declared = *spelling->type;
    declared->precision = (int32_t)(bits >> 16);
    spelling->type = declared;
    spelling->scale = (int32_t)(bits & 0xffff);
}

static void choose_debezium(const tr_style *style, const json_t *detail, tr_spelling *spelling, tr_arena *arena)
{
    const tr_type *type = spelling->type;
    if (type->kind == TR_FLOAT || type->kind == TR_DOUBLE) {
        spelling->form = TR_FORM_JAVA_FLOAT;
    } else if (type->kind == TR_DECIMAL) {
        take_declared_digits(detail, spelling, arena);
        spelling->form = debezium_decimal_form(style->modes.decimal, spelling->type);
    } else if (type->kind == TR_BYTES) {
        spelling->form = binary_form(style->modes.binary);
    } else if (type->kind == TR_TIMESTAMP_LTZ) {
        spelling->form = TR_FORM_ISO_UTC;
        spelling->scale = type->precision;
    } else if (type->kind >= TR_DATE && type->kind <= TR_TIMESTAMP) {
        spelling->form = style->modes.time == TR_TIME_ISO ? TR_FORM_ISO_UTC : counted_form(style->modes.time, type);
    } else if (type->kind == TR_VARIANT) {
        spelling->form = TR_FORM_TEXT;
    } else if (type->kind == TR_STRING) {
        choose_debezium_string(style, detail, spelling, arena);
    }
    /* The MySQL source names the types that Debezium has for MySQL alone. */
    if (tr_text_in(detail, "debezium")) {
        spelling->name = tr_arena_string(arena, tr_text_in(detail, "debezium"));
        spelling->allowed = tr_arena_string(arena, tr_text_in(detail, "allowed"));
        spelling->plain_wkb = spelling->form == TR_FORM_POSTGIS;
    }
}

static tr_spelling choose(const tr_style *style, const tr_type *type, const json_t *detail, tr_arena *arena)
{
    tr_spelling spelling = {.type = type, .scale = type->scale};
    if (tr_kind_is_nested(type->kind)) {
        tr_spelling *children = TR_NEW(arena, tr_spelling, type->field_count);
        for (uint32_t i = 0; i < type->field_count; i++)
            children[i] = choose(style, type->fields[i].type, detail, arena);
        spelling.form = TR_FORM_NESTED;
        spelling.children = children;
    } else if (type->kind == TR_VARIANT && style->with_schema) {
        spelling.form = TR_FORM_TEXT;
    } else if (style->compatibility == TR_DEBEZIUM) {
        choose_debezium(style, detail, &spelling, arena);
    } else if (style->compatibility == TR_FLINK_CDC) {
        choose_flink(style, &spelling);
    } else {
        choose_native(style, &spelling);
    }
    return spelling;
}

tr_spelling tr_spelling_for_writing(const tr_style *style, const tr_column *column, bool as_text, tr_arena *arena)
{
    tr_kind kind = column->type->kind;
    if (as_text && ((kind >= TR_FLOAT && kind <= TR_DECIMAL) || tr_kind_is_nested(kind)))
        return (tr_spelling){.form = TR_FORM_TEXT, .type = column->type};
    TR_AUTO(json_t) *detail = column->native_detail ? json_loads(column->native_detail, 0, NULL) : NULL;
    return choose(style, column->type, detail, arena);
}
