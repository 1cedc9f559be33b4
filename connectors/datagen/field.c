#include "connectors/datagen/field.h"

#include <math.h>
#include <strings.h>

#include "connectors/formats/declared.h"
#include "core/base/nearest.h"
#include "core/types/datetime.h"
#include "core/types/text.h"

enum { DEFAULT_TEXT_LENGTH = 100, DEFAULT_ITEMS = 3, DEFAULT_SCALE = 2, DEFAULT_DIGITS = 10 };

typedef struct {
    const tr_field_options *options;
    const char *path; /* "tags.element" */
    tr_generator *generator;
} field;

static const char *full_key(const field *self, const char *option)
{
    return tr_arena_format(self->options->arena, "fields.%s.%s", self->path, option);
}

static const char *option_text(const field *self, const char *option)
{
    const char *key = full_key(self, option) + strlen("fields."), *text = NULL;
    for (size_t i = 0; i < self->options->pairs.count; i++) {
        if (tr_same(self->options->pairs.items[i].key, key)) {
            self->options->used[i] = true;
            text = self->options->pairs.items[i].value;
        }
    }
    return text;
}

static void complain(const field *self, const char *option, const char *problem)
{
    const char *key = full_key(self, option);
    tr_diagnose(self->options->diagnostics, TR_PROBLEM, tr_node_place(self->options->block, key), "%s: %s", key,
                problem);
}

static bool parse_value(const field *self, const char *option, const char *text, const tr_type *type, tr_value *value)
{
    tr_error error;
    if (text && tr_text_parse(type, text, strlen(text), self->options->arena, value, &error) < 0) {
        complain(self, option, error.message);
        return false;
    }
    return text;
}

static bool read_value(const field *self, const char *option, const tr_type *type, tr_value *value)
{
    return parse_value(self, option, option_text(self, option), type, value);
}

static bool is_text(const tr_type *type)
{
    return type->kind == TR_STRING || type->kind == TR_BYTES;
}

static void read_bound(const field *self, const char *option, tr_int128 *bound)
{
    const tr_generator *generator = self->generator;
    const tr_type *type = generator->type;
    tr_value value;
    if (!read_value(self, option, type->kind == TR_TIMESTAMP_TZ ? tr_type_of(TR_TIMESTAMP_LTZ) : type, &value))
        return;
    if (type->kind == TR_DECIMAL)
        *bound = value.decimal->unscaled;
    else if (type->kind >= TR_DATE && tr_is_infinite(value.i64))
        complain(self, option, "it must be finite");
    else if (type->kind >= TR_TIMESTAMP)
        *bound = tr_nanos_of(&value) / generator->tick;
    else
        *bound = type->kind == TR_TIME ? value.i64 / generator->tick : value.i64;
}

static void set_whole_range(tr_generator *generator)
{
    static const int bits[] = {[TR_BOOLEAN] = 1, [TR_TINYINT] = 7, [TR_SMALLINT] = 15, [TR_INT] = 31, [TR_BIGINT] = 63};
    const tr_type *type = generator->type;
    if (type->kind == TR_DECIMAL) {
        generator->high = tr_powers_of_ten[type->precision] - 1;
        generator->low = -generator->high;
    } else {
        generator->high =
            ((tr_int128)1
             << bits[tr_kind_is_integer(type->kind) || type->kind == TR_BOOLEAN ? type->kind : TR_BIGINT]) -
            1;
        generator->low = type->kind == TR_BOOLEAN ? 0 : -generator->high - 1;
    }
}

static void read_sequence(const field *self)
{
    tr_generator *generator = self->generator;
    const tr_type *type = generator->type;
    if (!tr_kind_is_number(type->kind) && type->kind != TR_STRING) {
        complain(self, "kind", "only a number or a STRING can be a sequence");
        return;
    }
    set_whole_range(generator);
    tr_int128 unit = type->kind == TR_DECIMAL ? tr_powers_of_ten[type->scale] : 1;
    tr_int128 lowest = generator->low / unit, highest = TR_MIN(generator->high / unit, INT64_MAX);
    if (type->kind == TR_STRING && type->precision && type->precision < 19)
        highest = tr_powers_of_ten[type->precision] - 1;
    tr_value start = {.i64 = 1}, end = {.i64 = (int64_t)highest};
    read_value(self, "start", tr_type_of(TR_BIGINT), &start);
    read_value(self, "end", tr_type_of(TR_BIGINT), &end);
    if (start.i64 < lowest || end.i64 > highest)
        complain(self, start.i64 < lowest ? "start" : "end", "it does not fit the column's type");
    else if (start.i64 > end.i64)
        complain(self, "end", "it is below the start");
    generator->kind = TR_GENERATE_SEQUENCE;
    generator->low = start.i64;
    generator->rows = (uint64_t)TR_MIN((tr_int128)end.i64 - start.i64 + 1, INT64_MAX);
}

static void read_listed(const field *self, const char *text)
{
    tr_arena *arena = self->options->arena;
    const tr_node *list = tr_node_get(self->options->block, full_key(self, "values"));
    tr_strings items = tr_strings_split((tr_strings){&text, 1}, arena);
    bool as_list = list && list->kind == TR_NODE_LIST;
    size_t count = as_list ? list->count : items.count;
    tr_value *values = TR_NEW(arena, tr_value, count);
    for (size_t i = 0; i < count; i++)
        parse_value(self, "values", as_list ? list->items[i]->text : items.items[i], self->generator->type, &values[i]);
    if (!count)
        complain(self, "values", "it lists nothing");
    self->generator->kind = TR_GENERATE_LISTED;
    self->generator->listed = values;
    self->generator->listed_count = count;
}

static int64_t read_duration(const field *self, const char *option)
{
    typedef struct {
        int64_t milliseconds;
    } config;
    const char *text = option_text(self, option), *key = full_key(self, option);
    const tr_option options[] = {TR_DURATION(config, milliseconds, key, .doc = ""), {0}};
    const tr_node *member = tr_node_get(self->options->block, key);
    config read = {0};
    if (text && member)
        tr_options_read(&(tr_node){.kind = TR_NODE_MAP, .items = &member, .count = 1}, "datagen", options, &read,
                        self->options->arena, self->options->diagnostics);
    return read.milliseconds;
}

static void read_time_range(const field *self)
{
    tr_generator *generator = self->generator;
    const tr_type *type = generator->type;
    generator->tick =
        type->kind == TR_DATE ? TR_NANOS_PER_DAY : (int64_t)tr_powers_of_ten[9 - TR_MIN(type->precision, 9)];
    bool has_min = option_text(self, "min"), has_max = option_text(self, "max");
    if (type->kind == TR_TIME) {
        generator->high = TR_NANOS_PER_DAY / generator->tick - 1;
    } else if (has_min != has_max) {
        complain(self, has_min ? "min" : "max", "a date or timestamp takes both min and max, or max-past");
        return;
    } else if (!has_min) {
        enum { LONGEST_PAST_DAYS = 365 * 1000 };
        tr_int128 past = (tr_int128)read_duration(self, "max-past") * 1000000;
        generator->from_now = true;
        generator->low = -TR_MIN(past, (tr_int128)LONGEST_PAST_DAYS * TR_NANOS_PER_DAY) / generator->tick;
    }
    read_bound(self, "min", &generator->low);
    read_bound(self, "max", &generator->high);
}

static void read_real_range(const field *self)
{
    tr_generator *generator = self->generator;
    tr_value low = {.f64 = 0}, high = {.f64 = 1};
    read_value(self, "min", generator->type, &low);
    if (!read_value(self, "max", generator->type, &high))
        high.f64 = low.f64 + 1;
    if (!isfinite(low.f64) || !isfinite(high.f64) || low.f64 > high.f64)
        complain(self, "max", "min and max must be finite, and min not above max");
    generator->real_low = low.f64;
    generator->real_high = high.f64;
}

static void read_length(const field *self, int64_t fallback)
{
    tr_generator *generator = self->generator;
    const tr_type *type = generator->type;
    tr_value length = {.i64 = is_text(type) && type->precision ? TR_MIN(type->precision, 1 << 16) : fallback},
             varies = {0};
    read_value(self, "length", tr_type_of(TR_INT), &length);
    read_value(self, "var-len", tr_type_of(TR_BOOLEAN), &varies);
    if (length.i64 < 0 || (is_text(type) && type->precision && length.i64 > type->precision))
        complain(self, "length", "it does not fit the column's type");
    generator->length = length.i64;
    generator->length_varies = varies.i64;
}

static void read_field(const field *self, bool not_null, bool in_key);

static void read_children(const field *self)
{
    const tr_type *type = self->generator->type;
    tr_generator *children = TR_NEW(self->options->arena, tr_generator, type->field_count);
    for (uint32_t i = 0; i < type->field_count; i++) {
        const char *name = type->kind == TR_ROW     ? type->fields[i].name
                           : type->kind == TR_ARRAY ? "element"
                           : i                      ? "value"
                                                    : "key";
        const field child = {self->options, tr_arena_format(self->options->arena, "%s.%s", self->path, name),
                             &children[i]};
        children[i].type = type->fields[i].type;
        read_field(&child, type->kind == TR_MAP && i == 0, false);
        self->generator->rows = TR_MIN(self->generator->rows, children[i].rows);
    }
    self->generator->children = children;
    if (type->kind != TR_ROW)
        read_length(self, DEFAULT_ITEMS);
}

static void read_random(const field *self)
{
    tr_generator *generator = self->generator;
    const tr_type *type = generator->type;
    if (tr_kind_is_nested(type->kind)) {
        read_children(self);
    } else if (is_text(type)) {
        read_length(self, DEFAULT_TEXT_LENGTH);
    } else if (tr_kind_is_float(type->kind)) {
        read_real_range(self);
    } else if (type->kind >= TR_DATE && type->kind <= TR_TIMESTAMP_TZ) {
        read_time_range(self);
    } else if (type->kind >= TR_BOOLEAN && type->kind <= TR_DECIMAL) {
        set_whole_range(generator);
        read_bound(self, "min", &generator->low);
        read_bound(self, "max", &generator->high);
    } else {
        complain(self, "values", "this type has no random values, so list some here");
    }
    if (generator->low > generator->high)
        complain(self, "max", "it is below min");
}

static void read_field(const field *self, bool not_null, bool in_key)
{
    tr_generator *generator = self->generator;
    if (generator->type->kind == TR_DECIMAL && !generator->type->precision)
        generator->type = tr_type_sized(self->options->arena, TR_DECIMAL, DEFAULT_DIGITS, DEFAULT_SCALE);
    generator->rows = UINT64_MAX;
    tr_value rate = {.f64 = 0};
    read_value(self, "null-rate", tr_type_of(TR_DOUBLE), &rate);
    generator->null_rate = rate.f64;
    if (!(rate.f64 >= 0 && rate.f64 <= 1) || (rate.f64 > 0 && not_null))
        complain(self, "null-rate", not_null ? "the column is NOT NULL" : "it must be from 0 to 1");

    const char *kind = option_text(self, "kind"), *values = option_text(self, "values");
    bool counts = in_key && tr_kind_is_integer(generator->type->kind) && !kind && !option_text(self, "min") &&
                  !option_text(self, "max");
    bool sequence = kind ? strcasecmp(kind, "sequence") == 0
                         : !values && (counts || option_text(self, "start") || option_text(self, "end"));
    if (kind && !sequence && strcasecmp(kind, "random") != 0)
        complain(self, "kind", "it must be random or sequence");
    else if (values)
        read_listed(self, values);
    else if (sequence)
        read_sequence(self);
    else
        read_random(self);
    if (values && sequence)
        generator->kind = TR_GENERATE_SEQUENCE;
}

/* In doubles, so that nested lengths cannot overflow. */
static double largest_size(const tr_generator *generator)
{
    double inside = 0;
    for (uint32_t i = 0; generator->children && i < generator->type->field_count; i++)
        inside += largest_size(&generator->children[i]);
    return sizeof(tr_value) +
           (generator->type->kind == TR_ROW ? inside : (double)generator->length * TR_MAX(inside, 1));
}

tr_generator tr_generator_read(const tr_field_options *options, const tr_column *column, bool in_key)
{
    tr_generator generator = {.type = column->type};
    const field self = {options, column->name, &generator};
    read_field(&self, column->not_null, in_key);
    if (largest_size(&generator) > TR_DATAGEN_SIZE_LIMIT)
        complain(&self, "length", "a value may take at most 16 MiB");
    return generator;
}

void tr_field_options_finish(const tr_field_options *options, const tr_table *const *tables, size_t count)
{
    static const char *const names[] = {"kind",     "start",  "end",     "min",    "max",
                                        "max-past", "length", "var-len", "values", "null-rate"};
    for (size_t i = 0; i < options->pairs.count; i++) {
        if (options->used[i])
            continue;
        const char *key = tr_arena_format(options->arena, "fields.%s", options->pairs.items[i].key);
        TR_AUTO(tr_arena) candidates = {0};
        tr_nearest nearest = {.wanted = key};
        bool exists = false;
        for (size_t t = 0; t < count; t++) {
            for (size_t n = 0; n < tables[t]->column_count * TR_COUNT(names); n++) {
                const char *candidate =
                    tr_arena_format(&candidates, "fields.%s.%s", tables[t]->columns[n / TR_COUNT(names)].name,
                                    names[n % TR_COUNT(names)]);
                exists |= tr_same(candidate, key);
                tr_nearest_offer(&nearest, candidate);
            }
        }
        if (exists)
            tr_diagnose(options->diagnostics, TR_PROBLEM, tr_node_place(options->block, key),
                        "%s does not apply to that column's type and kind", key);
        else
            tr_diagnose(options->diagnostics, TR_PROBLEM, tr_node_place(options->block, key),
                        "the datagen source has no key %s%s", key, tr_nearest_hint(&nearest));
    }
}
