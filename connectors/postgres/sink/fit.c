#include "connectors/postgres/sink/fit.h"

#include <ctype.h>

enum { MICROSECOND_DIGITS = 6, MODIFIER_HEADER = 4 };

/* A column and its place at the sink. In an array, `type` and `element` are those of its elements. */
typedef struct {
    const tr_column *column;
    const tr_type *type;
    const tr_pg_attribute *attribute;
    const char *element;
    tr_arena *arena;
    tr_pg_fit fit;
} pairing;

static bool holds(const pairing *self, const char *name)
{
    return tr_same(self->element, name);
}

static bool holds_time_of_day(const pairing *self)
{
    return tr_starts_with(self->element, "time with");
}

static bool holds_point_in_time(const pairing *self)
{
    return holds(self, "date") || tr_starts_with(self->element, "timestamp with");
}

static bool holds_number(const pairing *self)
{
    return holds(self, "numeric") || holds(self, "real") || holds(self, "double precision");
}

static bool holds_vector(const pairing *self)
{
    const char *dot = strrchr(self->attribute->base, '.');
    return !self->attribute->builtin && tr_same(dot ? dot + 1 : self->attribute->base, "vector");
}

static bool comes_from(const pairing *self, const char *base)
{
    TR_AUTO(json_t) *detail = self->column->native_detail ? json_loads(self->column->native_detail, 0, NULL) : NULL;
    return tr_same(json_string_value(json_object_get(detail, "base")), base);
}

static void require(pairing *self, tr_pg_tested tested, const char *condition)
{
    self->fit.condition = tr_arena_format(self->arena, "%s AND %s", self->fit.condition, condition);
    self->fit.tested = TR_MAX(self->fit.tested, tested);
}

/* The value and what is stored must be equal as a `wide` type, which holds both. */
static void require_equal_as(pairing *self, tr_pg_tested tested, const char *wide)
{
    const char *brackets = self->attribute->array ? "[]" : "";
    /* A float's cast to numeric keeps only 15 digits. */
    const char *through = holds_number(self) ? "::text" : "";
    require(self, tested,
            tr_arena_format(self->arena, "x::%s%s = x::%s%s::%s%s", wide, brackets, self->attribute->type, through,
                            wide, brackets));
}

static bool may_round_number(const pairing *self)
{
    const tr_type *type = self->type;
    int modifier = self->attribute->modifier;
    if (holds(self, "real"))
        return type->kind != TR_FLOAT && type->kind != TR_TINYINT && type->kind != TR_SMALLINT;
    if (holds(self, "double precision"))
        return !tr_kind_is_float(type->kind) && (!tr_kind_is_integer(type->kind) || type->kind == TR_BIGINT);
    if (holds(self, "money"))
        return tr_kind_is_number(type->kind);
    if (!holds(self, "numeric") || modifier < 0)
        return false;
    int scale = (((modifier - MODIFIER_HEADER) & 0x7ff) ^ 0x400) - 0x400; /* eleven bits, with a sign */
    if (type->kind == TR_DECIMAL)
        return type->precision == TR_UNBOUNDED || type->scale > scale;
    return !tr_kind_is_integer(type->kind) || scale < 0;
}

static void study_time(pairing *self)
{
    const tr_type *type = self->type;
    int modifier = self->attribute->modifier;
    bool fewer_digits = modifier >= 0 && tr_kind_has_time(type->kind) && modifier < type->precision;
    bool drops_part = type->kind == TR_STRING || (holds(self, "date") && type->kind != TR_DATE) ||
                      (holds(self, "timestamp without time zone") && type->kind == TR_TIMESTAMP_TZ);
    if (holds_time_of_day(self) && tr_kind_has_time(type->kind) && type->kind != TR_TIME)
        require(self, TR_PG_TEST_ALL, "x IS NULL");
    else if (fewer_digits || drops_part)
        require_equal_as(self, TR_PG_TEST_ALL, holds_time_of_day(self) ? "timetz" : "timestamptz");
}

static void study_other_type(pairing *self, bool in_key)
{
    const tr_pg_attribute *attribute = self->attribute;
    bool is_time = holds_time_of_day(self) || holds_point_in_time(self);
    self->fit.amounts = holds_number(self) && comes_from(self, "money");
    self->fit.vector =
        self->column->type->kind == TR_ARRAY && tr_kind_is_number(self->type->kind) && holds_vector(self);
    /* A vector's elements are single-precision. */
    if (self->fit.vector && self->type->kind != TR_FLOAT)
        require(self, TR_PG_TEST_ALL,
                "translate(x, '[]', '{}')::numeric[] = translate(x, '[]', '{}')::real[]::text::numeric[]");
    if (may_round_number(self))
        require_equal_as(self, TR_PG_TEST_ALL, "numeric");
    else if (is_time)
        study_time(self);
    else if (holds(self, "interval") && attribute->modifier >= 0)
        require_equal_as(self, TR_PG_TEST_ALL, "interval");
    else if (holds(self, "name") || holds(self, "\"char\""))
        require_equal_as(self, TR_PG_TEST_ALL, "text");

    /* Of the texts that are read as one value, such as 7 and 007, a key may be only the one that it is printed as. */
    if (!in_key || self->column->type->kind != TR_STRING || is_time || self->fit.amounts || attribute->is_enum)
        return;
    if (holds(self, "bpchar") && !comes_from(self, "bpchar"))
        require_equal_as(self, TR_PG_TEST_PADDED, "text");
    else if (!attribute->textual)
        require(self, TR_PG_TEST_ALL, tr_arena_format(self->arena, "x = format('%%s', x::%s)", attribute->type));
}

tr_pg_fit tr_pg_fit_of(const tr_table *table, uint32_t column, const char *wanted, const tr_pg_attribute *attribute,
                       tr_arena *arena)
{
    const tr_type *type = table->columns[column].type;
    size_t length = strlen(attribute->base);
    pairing self = {
        .column = &table->columns[column],
        .type = type->kind == TR_ARRAY ? type->fields[0].type : type,
        .attribute = attribute,
        .element = tr_arena_copy(arena, attribute->base, attribute->array && length > 2 ? length - 2 : length),
        .arena = arena,
        .fit = {.condition = tr_arena_format(arena, "x::%s::text IS NOT NULL", attribute->type),
                .as_wanted = tr_pg_has_type(attribute, wanted)},
    };
    bool in_key = tr_column_set_has(table->key, column);
    /* A key that is citext at the source too is left to that type. */
    self.fit.folds = in_key && attribute->folds && (attribute->builtin || !self.fit.as_wanted);
    if (!self.fit.as_wanted)
        study_other_type(&self, in_key);

    /* The server refuses a string that is too long, unless all the excess is spaces. */
    tr_pg_tested padded = self.fit.as_wanted ? TR_PG_TEST_NONE : attribute->array ? TR_PG_TEST_ALL : TR_PG_TEST_PADDED;
    if (holds(&self, "character varying") && attribute->modifier >= 0)
        require_equal_as(&self, padded, "text");
    else if (holds(&self, "bpchar") && attribute->modifier >= 0)
        require_equal_as(&self, TR_PG_TEST_NONE, "bpchar");

    bool may_have_nanoseconds = tr_kind_has_time(self.type->kind) ? self.type->precision > MICROSECOND_DIGITS
                                                                  : self.type->kind == TR_STRING && !self.fit.as_wanted;
    if (may_have_nanoseconds && (holds_time_of_day(&self) || holds_point_in_time(&self)))
        require(&self, TR_PG_TEST_ALL, "x !~ '\\.\\d{6}0*[1-9]'");
    return self.fit;
}

uint32_t tr_pg_strip_money(char *text, uint32_t length)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < length; i++)
        if (text[i] != '$' && !(text[i] == ',' && i + 1 < length && isdigit((unsigned char)text[i + 1])))
            text[kept++] = text[i];
    return kept;
}
