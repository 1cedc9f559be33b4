#include "udf/signature.h"

#include <ctype.h>
#include <strings.h>

typedef enum {
    PATTERN_TYPE,     /* `type`, which is not nested */
    PATTERN_NESTED,   /* `kind`, of `fields` */
    PATTERN_VARIABLE, /* `variable` */
    PATTERN_ANY,      /* any type of `kind`, or any at all if that is TR_UNTYPED */
} pattern_form;

typedef struct {
    const char *name;
    const tr_type_pattern *pattern;
} pattern_field;

struct tr_type_pattern {
    pattern_form form;
    tr_kind kind;
    const tr_type *type;
    bool sized; /* the text gave a length or precision */
    bool generic;
    int variable;
    pattern_field *fields;
    uint32_t field_count;
};

enum { VARIABLES = 26, NO_FIT = -1 };

typedef struct {
    const char *cursor;
    tr_arena *arena;
    tr_error *error;
} reader;

static void skip_spaces(reader *in)
{
    while (isspace((unsigned char)*in->cursor))
        in->cursor++;
}

static bool accept(reader *in, const char *symbol)
{
    skip_spaces(in);
    if (!tr_starts_with(in->cursor, symbol))
        return false;
    in->cursor += strlen(symbol);
    return true;
}

static int expect(reader *in, const char *symbol)
{
    return accept(in, symbol) ? 0 : tr_fail(in->error, TR_CONFIG, "expected %s before '%s'", symbol, in->cursor);
}

static size_t word_length(reader *in)
{
    skip_spaces(in);
    size_t length = 0;
    while (isalnum((unsigned char)in->cursor[length]) || in->cursor[length] == '_')
        length++;
    return length;
}

static bool accept_word(reader *in, const char *word)
{
    size_t length = word_length(in);
    if (length != strlen(word) || strncasecmp(in->cursor, word, length) != 0)
        return false;
    in->cursor += length;
    return true;
}

static int read_field_name(reader *in, const char **name)
{
    bool quoted = accept(in, "`");
    size_t length = quoted ? strcspn(in->cursor, "`") : word_length(in);
    if (!length)
        return tr_fail(in->error, TR_CONFIG, "expected a field's name before '%s'", in->cursor);
    *name = tr_arena_copy(in->arena, in->cursor, length);
    in->cursor += length;
    return quoted ? expect(in, "`") : 0;
}

/* Each item but the last is followed by a comma, so this is enough room for any list in the rest of the text. */
static size_t most_items(const reader *in)
{
    size_t count = 1;
    for (const char *c = in->cursor; *c; c++)
        count += *c == ',';
    return count;
}

static int read_pattern(reader *in, int depth, const tr_type_pattern **out);

static int read_nested(reader *in, int depth, tr_kind kind, tr_type_pattern *pattern)
{
    pattern->kind = kind;
    if (!accept(in, "<")) {
        pattern->form = PATTERN_ANY;
        pattern->generic = true;
        return 0;
    }
    pattern->form = PATTERN_NESTED;
    pattern->fields = TR_NEW(in->arena, pattern_field, most_items(in));
    do {
        pattern_field *field = &pattern->fields[pattern->field_count++];
        if (kind == TR_ROW)
            TR_TRY(read_field_name(in, &field->name));
        TR_TRY(read_pattern(in, depth + 1, &field->pattern));
        pattern->generic |= field->pattern->generic;
    } while (accept(in, ","));
    if (kind != TR_ROW && pattern->field_count != (kind == TR_MAP ? 2U : 1U))
        return tr_fail(in->error, TR_CONFIG, "an ARRAY takes one type, and a MAP two");
    return expect(in, ">");
}

static int read_pattern(reader *in, int depth, const tr_type_pattern **out)
{
    tr_type_pattern *pattern = TR_NEW(in->arena, tr_type_pattern, 1);
    *out = pattern;
    if (depth > TR_TYPE_DEPTH_LIMIT)
        return tr_fail(in->error, TR_CONFIG, "types nest more than %d deep", TR_TYPE_DEPTH_LIMIT);
    if (accept_word(in, "ARRAY"))
        return read_nested(in, depth, TR_ARRAY, pattern);
    if (accept_word(in, "MAP"))
        return read_nested(in, depth, TR_MAP, pattern);
    if (accept_word(in, "ROW"))
        return read_nested(in, depth, TR_ROW, pattern);
    if (accept_word(in, "ANY")) {
        *pattern = (tr_type_pattern){.form = PATTERN_ANY, .generic = true};
        return 0;
    }
    if (word_length(in) == 1 && isupper((unsigned char)*in->cursor)) {
        *pattern = (tr_type_pattern){.form = PATTERN_VARIABLE, .generic = true, .variable = *in->cursor++ - 'A'};
        return 0;
    }
    const char *start = in->cursor;
    if (accept_word(in, "INTERVAL_MONTHS"))
        pattern->type = tr_type_of(TR_INTERVAL_MONTHS);
    else if (accept_word(in, "INTERVAL_SECONDS"))
        pattern->type = tr_type_of(TR_INTERVAL_SECONDS);
    else
        TR_TRY(tr_type_read(&in->cursor, in->arena, &pattern->type, in->error));
    pattern->kind = pattern->type->kind;
    pattern->sized = memchr(start, '(', (size_t)(in->cursor - start)) != NULL;
    if (!pattern->sized)
        pattern->type = tr_type_of(pattern->kind);
    return 0;
}

/* The variables in a pattern, one bit each, and above them a bit for ANY. */
static uint32_t unknowns(const tr_type_pattern *pattern)
{
    if (pattern->form == PATTERN_VARIABLE || pattern->form == PATTERN_ANY)
        return 1U << (pattern->form == PATTERN_ANY ? VARIABLES : pattern->variable);
    uint32_t found = 0;
    for (uint32_t i = 0; i < pattern->field_count; i++)
        found |= unknowns(pattern->fields[i].pattern);
    return found;
}

static int read_signature(reader *in, tr_signature *signature)
{
    const tr_type_pattern **parameters = TR_NEW(in->arena, const tr_type_pattern *, most_items(in));
    signature->parameters = parameters;
    uint32_t known = 0;
    TR_TRY(expect(in, "("));
    if (!accept(in, ")")) {
        do {
            TR_TRY(read_pattern(in, 0, &parameters[signature->parameter_count]));
            known |= unknowns(parameters[signature->parameter_count++]);
            signature->variadic = accept(in, "...");
            size_t name_length = word_length(in);
            in->cursor += name_length;
            signature->variadic |= accept(in, "...");
        } while (!signature->variadic && accept(in, ","));
        TR_TRY(expect(in, ")"));
    }
    if (accept(in, "->")) {
        TR_TRY(read_pattern(in, 0, &signature->result));
        if (signature->result->form == PATTERN_ANY)
            signature->result = NULL;
        else if (unknowns(signature->result) & ~(known & ~(1U << VARIABLES)))
            return tr_fail(in->error, TR_CONFIG, "the parameters do not settle the result's type");
    }
    skip_spaces(in);
    return *in->cursor ? tr_fail(in->error, TR_CONFIG, "unexpected '%s'", in->cursor) : 0;
}

int tr_signature_parse(const char *text, tr_arena *arena, tr_signature *signature, tr_error *error)
{
    reader in = {text, arena, error};
    *signature = (tr_signature){.text = text};
    return read_signature(&in, signature) < 0 ? tr_wrap(error, "the signature '%s'", text) : 0;
}

/* How far an argument must be converted, without being asked to. */
static int widening_cost(const tr_type *from, tr_kind to)
{
    if (tr_kind_is_integer(from->kind) && tr_kind_is_integer(to))
        return to > from->kind ? (int)(to - from->kind) : NO_FIT;
    if (tr_kind_is_integer(from->kind))
        return to == TR_DECIMAL ? 4 : to == TR_DOUBLE ? 5 : to == TR_FLOAT ? 6 : NO_FIT;
    switch (from->kind) {
    case TR_DECIMAL:
        return to == TR_DOUBLE ? 1 : to == TR_FLOAT ? 2 : NO_FIT;
    case TR_FLOAT:
        return to == TR_DOUBLE ? 1 : NO_FIT;
    case TR_DATE:
        return to == TR_TIMESTAMP ? 1 : to == TR_TIMESTAMP_LTZ ? 2 : NO_FIT;
    case TR_TIMESTAMP:
    case TR_TIMESTAMP_TZ:
        return to == TR_TIMESTAMP_LTZ ? 1 : NO_FIT;
    case TR_STRING:
        return to == TR_VARIANT && from->json ? 1 : NO_FIT;
    default:
        return NO_FIT;
    }
}

/* A parameter with a size takes only what it can hold whole. */
static int resizing_cost(const tr_type *from, const tr_type *to)
{
    if (from->precision == to->precision && from->scale == to->scale)
        return 0;
    if (to->kind != TR_DECIMAL && to->kind != TR_STRING && to->kind != TR_BYTES)
        return 1;
    bool holds = from->precision != TR_UNBOUNDED && from->scale <= to->scale &&
                 from->precision - from->scale <= to->precision - to->scale;
    return holds ? 1 : NO_FIT;
}

typedef struct {
    tr_arena *arena;
    const tr_type *variables[VARIABLES];
} matcher;

/* The cost of passing `type`. Widens the variables to hold it. */
static int match(matcher *state, const tr_type_pattern *pattern, const tr_type *type)
{
    if (type->kind == TR_UNTYPED)
        return 0;
    switch (pattern->form) {
    case PATTERN_ANY:
        return pattern->kind == TR_UNTYPED || pattern->kind == type->kind ? 0 : NO_FIT;
    case PATTERN_VARIABLE: {
        const tr_type **bound = &state->variables[pattern->variable];
        *bound = *bound ? tr_type_common(state->arena, *bound, type) : type;
        return *bound ? 0 : NO_FIT;
    }
    case PATTERN_TYPE:
        if (type->kind != pattern->kind)
            return widening_cost(type, pattern->kind);
        return pattern->sized ? resizing_cost(type, pattern->type) : 0;
    case PATTERN_NESTED:
        break;
    }
    if (type->kind != pattern->kind || type->field_count != pattern->field_count)
        return NO_FIT;
    int total = 0;
    for (uint32_t i = 0; i < pattern->field_count; i++) {
        int cost = match(state, pattern->fields[i].pattern, type->fields[i].type);
        if (cost == NO_FIT)
            return NO_FIT;
        total += cost;
    }
    return total;
}

/* The type that a pattern stands for. `given` is the argument's type, or NULL for a result. */
static const tr_type *instantiate(matcher *state, const tr_type_pattern *pattern, const tr_type *given)
{
    static const int32_t integer_digits[] = {[TR_TINYINT] = 3, [TR_SMALLINT] = 5, [TR_INT] = 10, [TR_BIGINT] = 19};
    if (given && given->kind == TR_UNTYPED)
        given = NULL;
    switch (pattern->form) {
    case PATTERN_ANY:
        return given ? given : tr_type_of(TR_UNTYPED);
    case PATTERN_VARIABLE:
        return state->variables[pattern->variable] ? state->variables[pattern->variable] : tr_type_of(TR_UNTYPED);
    case PATTERN_TYPE:
        if (!given || pattern->sized)
            return tr_type_copy(state->arena, pattern->type);
        if (pattern->kind == TR_DECIMAL && tr_kind_is_integer(given->kind))
            return tr_type_sized(state->arena, TR_DECIMAL, integer_digits[given->kind], 0);
        return given->kind == pattern->kind ? given : pattern->type;
    case PATTERN_NESTED:
        break;
    }
    tr_field *fields = TR_NEW(state->arena, tr_field, pattern->field_count);
    for (uint32_t i = 0; i < pattern->field_count; i++) {
        fields[i].name = tr_arena_string(state->arena, pattern->fields[i].name);
        fields[i].type = instantiate(state, pattern->fields[i].pattern, given ? given->fields[i].type : NULL);
    }
    if (pattern->kind == TR_ARRAY)
        return tr_type_array(state->arena, fields[0].type);
    if (pattern->kind == TR_MAP)
        return tr_type_map(state->arena, fields[0].type, fields[1].type);
    return tr_type_row(state->arena, fields, pattern->field_count);
}

static const tr_type_pattern *parameter_at(const tr_signature *signature, uint32_t index)
{
    return signature->parameters[TR_MIN(index, signature->parameter_count - 1)];
}

/* Lower is better: variadic weighs most, then each generic parameter, then widening. */
static int64_t rank(matcher *state, const tr_signature *signature, const tr_type *const *arguments, uint32_t count)
{
    if (signature->variadic ? count + 1 < signature->parameter_count : count != signature->parameter_count)
        return NO_FIT;
    int64_t total = signature->variadic ? INT64_C(1) << 48 : 0;
    for (uint32_t i = 0; i < count; i++) {
        const tr_type_pattern *parameter = parameter_at(signature, i);
        int cost = match(state, parameter, arguments[i]);
        if (cost == NO_FIT)
            return NO_FIT;
        /* ARRAY<T> says more than T or ANY does. */
        if (parameter->generic)
            total += (int64_t)(parameter->kind == TR_UNTYPED ? 2 : 1) << 24;
        total += cost;
    }
    return total;
}

static void print_arguments(tr_buffer *out, const tr_type *const *arguments, uint32_t count)
{
    tr_buffer_add_char(out, '(');
    for (uint32_t i = 0; i < count; i++) {
        tr_buffer_add_string(out, i ? ", " : "");
        tr_type_print(out, arguments[i]);
    }
    tr_buffer_add_char(out, ')');
}

int tr_overload_choose(const char *name, const tr_signature *signatures, size_t signature_count,
                       const tr_type *const *arguments, uint32_t argument_count, tr_arena *arena, tr_overload *chosen,
                       tr_error *error)
{
    bool has_bare_null = false;
    for (uint32_t i = 0; i < argument_count; i++)
        has_bare_null |= arguments[i]->kind == TR_UNTYPED;

    int64_t *ranks = TR_NEW(arena, int64_t, signature_count), best = NO_FIT;
    matcher winner = {arena};
    bool tied = false;
    for (size_t i = 0; i < signature_count; i++) {
        matcher state = {arena};
        ranks[i] = rank(&state, &signatures[i], arguments, argument_count);
        if (ranks[i] == NO_FIT || (best != NO_FIT && ranks[i] > best))
            continue;
        tied = ranks[i] == best;
        if (!tied) {
            best = ranks[i];
            winner = state;
            chosen->index = i;
        }
    }

    /* A bare NULL is the same to every overload, so the first will do. */
    if (best == NO_FIT || (tied && !has_bare_null)) {
        TR_AUTO(tr_buffer) given = {0};
        TR_AUTO(tr_buffer) listed = {0};
        print_arguments(&given, arguments, argument_count);
        for (size_t i = 0; i < signature_count; i++)
            if (ranks[i] == best)
                tr_buffer_printf(&listed, "%s%s", listed.length ? " or " : "", signatures[i].text);
        if (best == NO_FIT)
            return tr_fail(error, TR_CONFIG, "no overload of %s takes %s; it takes %s", name, tr_buffer_string(&given),
                           tr_buffer_string(&listed));
        return tr_fail(error, TR_CONFIG, "%s%s is ambiguous: it may mean %s; CAST an argument to choose", name,
                       tr_buffer_string(&given), tr_buffer_string(&listed));
    }

    const tr_signature *signature = &signatures[chosen->index];
    const tr_type **parameters = TR_NEW(arena, const tr_type *, argument_count);
    for (uint32_t i = 0; i < argument_count; i++)
        parameters[i] = instantiate(&winner, parameter_at(signature, i), arguments[i]);
    chosen->parameters = parameters;
    chosen->result = signature->result ? instantiate(&winner, signature->result, NULL) : NULL;
    return 0;
}
