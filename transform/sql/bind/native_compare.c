/* Compares text of a native type, or under a collation, as the source does; or refuses to, and gives the way out. */
#include <ctype.h>
#include <regex.h>
#include <strings.h>

#include "transform/sql/bind/forms.h"

typedef const tr_expression *key_maker(tr_binder *, const tr_ast *, const tr_native_text *, const tr_expression *);

/* The flink-cdc dialect compares all of it as text, as Flink does. There this only warns, and returns 0. */
static int refuse(tr_binder *binder, const tr_ast *ast, const char *cause, const char *way_out)
{
    bool refuses = binder->program->dialect->compares_as_source;
    TR_AUTO(char) *text =
        refuses
            ? tr_format("%s; %s", cause, way_out)
            : tr_format("%s, so it is compared as text, as in Flink CDC, and the result may differ from the source's",
                        cause);
    tr_bind_find(binder, refuses ? TR_PROBLEM : TR_WARNING, ast, text);
    return refuses ? -1 : 0;
}

static int refuse_type(tr_binder *binder, const tr_ast *ast, const tr_native_text *native, const char *trouble)
{
    TR_AUTO(char) *cause = tr_format("%s is of type %s at the source, %s", native->column, native->type, trouble);
    TR_AUTO(char) *way_out =
        tr_same(native->base, "money") && !native->array
            ? tr_format("write CAST(%s AS DECIMAL(19, %d)) for its amount", native->column, native->money_scale)
            : tr_format("write CAST(%s AS %s) if its text is meant", native->column,
                        native->array ? "ARRAY<STRING>" : "STRING");
    return refuse(binder, ast, cause, way_out);
}

static int refuse_collation(tr_binder *binder, const tr_ast *ast, const tr_native_text *native)
{
    const char *trouble = native->rival
                              ? tr_arena_format(tr_binder_arena(binder), ", and %s has another", native->rival)
                          : !native->rules                               ? ", which tailrace cannot follow"
                          : binder->program->dialect->compares_as_source ? ", which tailrace cannot follow here"
                                                                         : "";
    TR_AUTO(char) *cause =
        tr_format("%s has the collation %s at the source%s", native->collated_column, native->collation, trouble);
    TR_AUTO(char) *way_out = tr_format("write %s COLLATE \"C\" to compare by code point", native->collated_column);
    return refuse(binder, ast, cause, way_out);
}

/* With or without hyphens and braces, and in either letter case. */
static const tr_expression *respell_uuid(tr_binder *binder, const tr_expression *literal, bool alone)
{
    enum { DIGITS = 32 };
    TR_AUTO(tr_buffer) lowered = {0}, digits = {0};
    for (uint32_t i = 0; i < literal->value.length; i++) {
        char c = (char)tolower((unsigned char)literal->value.bytes[i]);
        tr_buffer_add_char(&lowered, c);
        if (!strchr("{-}", c))
            tr_buffer_add_char(&digits, c);
    }
    const char *d = tr_buffer_string(&digits);
    const char *text =
        alone && digits.length == DIGITS
            ? tr_arena_format(tr_binder_arena(binder), "%.8s-%.4s-%.4s-%.4s-%s", d, d + 8, d + 12, d + 16, d + 20)
            : tr_arena_string(tr_binder_arena(binder), tr_buffer_string(&lowered));
    tr_expression *spelt = tr_make_constant(binder, literal->ast, literal->type, tr_bytes_value(text, strlen(text)));
    spelt->literal = true;
    return spelt;
}

#define OCTET "(0|[1-9][0-9]*)"
#define IPV4 OCTET "([.]" OCTET "){3}"

/* These types read a value in several spellings, and print it in one. False if `text` may not be that one. */
static bool is_spelt_as_printed(const char *base, const char *text)
{
    static const tr_pair spellings[] = {
        {"bit", "^[01]*$"},
        {"varbit", "^[01]*$"},
        {"cidr", "^" IPV4 "/" OCTET "$"},
        {"inet", "^" IPV4 "(/([12]?[0-9]|3[01]))?$"},
        {"macaddr", "^[0-9a-f]{2}(:[0-9a-f]{2}){5}$"},
        {"macaddr8", "^[0-9a-f]{2}(:[0-9a-f]{2}){7}$"},
        {"oid", "^" OCTET "$"},
        {"ENUM", "^"},
        {"INET4", "^" IPV4 "$"},
        {"SET", "^"},
        {"TIME", "^(-?[1-9][0-9][0-9]?|0[0-9]|-0[1-9]):[0-5][0-9]:[0-5][0-9]$"},
        {"UUID", "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"},
    };
    const char *pattern = base ? tr_pairs_get((tr_pairs){spellings, TR_COUNT(spellings)}, base) : NULL;
    regex_t compiled;
    if (!pattern || regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool matches = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return matches;
}

static int review_literal(tr_binder *binder, const tr_ast *ast, const tr_native_text *native, bool alone,
                          const tr_expression **literal)
{
    const tr_value *text = &(*literal)->value;
    if (native->likeness == TR_TEXT_IS_UUID) {
        *literal = respell_uuid(binder, *literal, alone);
    } else if (native->labels.count) {
        if (alone && !tr_native_has_label(native, text))
            return refuse_type(binder, (*literal)->ast, native,
                               tr_arena_format(tr_binder_arena(binder), "which has no label %s",
                                               tr_ast_quote(tr_binder_arena(binder), (*literal)->ast)));
    } else if (native->base && !is_spelt_as_printed(native->base, text->bytes)) {
        return refuse_type(binder, ast, native, "which may print this value in another spelling");
    }
    return 0;
}

/* NULL if the type has no key that compares in this way. */
static key_maker *key_for(const tr_native_text *native, tr_comparing how, uint32_t count)
{
    if (native->rules)
        return how == TR_BY_SORT_KEY ? tr_make_sort_key : tr_make_weights;
    if (how == TR_BY_SORT_KEY)
        return native->folding || native->labels.count ? tr_make_sort_key : NULL;
    if (native->folding)
        return tr_make_folded;
    if (native->labels.count && how == TR_BY_ORDER)
        return tr_make_rank;
    return tr_same(native->base, "money") && count > 1 ? tr_make_amount : NULL;
}

/* A view stores what it compares, so its state depends on the rules. */
static void note_rules(tr_binder *binder, const tr_native_text *native)
{
    binder->program->native_version +=
        native->rules ? tr_hash(native->collation, strlen(native->collation), 0) : 1 + native->folding;
}

int tr_compare_as_source(tr_binder *binder, const tr_ast *ast, tr_comparing how, const tr_expression **operands,
                         uint32_t count)
{
    const tr_native_text *native = tr_native_in_common(binder, operands, count);
    if (!native)
        return 0;
    bool alone = true, all_text = true;
    for (uint32_t i = 0; i < count; i++) {
        alone &= !tr_kind_is_nested(operands[i]->type->kind);
        all_text &= operands[i]->type->kind == TR_STRING || operands[i]->type->kind == TR_UNTYPED;
    }
    key_maker *make_key = alone && binder->program->dialect->compares_as_source ? key_for(native, how, count) : NULL;
    bool weighs = make_key && native->rules;
    /* Citext is equal by its lower case, under any collation. */
    if (!weighs && (how == TR_BY_EQUALITY ? native->nondeterministic && !native->folding : native->collation != NULL))
        return refuse_collation(binder, ast, native);
    if (!weighs && !native->type)
        return 0;
    if ((!make_key || weighs) &&
        native->likeness >= (how == TR_BY_EQUALITY ? TR_TEXT_HAS_SYNONYMS : TR_TEXT_SORTS_OTHERWISE))
        return refuse_type(binder, ast, native,
                           how == TR_BY_EQUALITY ? "where texts that differ may be equal"
                                                 : "whose order is not its text's");
    for (uint32_t i = 0; i < count; i++) {
        if (tr_is_written_text(operands[i]) && (!make_key || native->labels.count))
            TR_TRY(review_literal(binder, ast, native, alone, &operands[i]));
    }
    /* Only money meets numbers. For any other type the caller then finds no common type, and says so. */
    if (!make_key || (!all_text && make_key != tr_make_amount))
        return 0;

    for (uint32_t i = 0; i < count; i++) {
        if (operands[i]->type->kind != TR_STRING)
            continue;
        operands[i] = make_key(binder, ast, native, operands[i]);
        if (operands[i]->step == TR_STEP_CONSTANT && operands[i]->value.state == TR_FAILED) {
            tr_bind_fail(binder, ast, "%s", operands[i]->value.bytes);
            return -1;
        }
    }
    note_rules(binder, native);
    return 1;
}

/* The letter after a backslash is no letter in a regular expression: \d, say. */
static bool may_have_letters(const tr_expression *pattern, bool has_escapes)
{
    const tr_value *text = tr_expression_value(pattern);
    for (uint32_t i = 0; text && text->state == TR_SET && pattern->type->kind == TR_STRING && i < text->length; i++) {
        if (has_escapes && text->bytes[i] == '\\')
            i++;
        else if (isalpha((unsigned char)text->bytes[i]) || text->bytes[i] & 0x80)
            return true;
    }
    return !text;
}

static bool is_regexp(const tr_ast *ast)
{
    return strncasecmp(ast->text, "REGEXP", strlen("REGEXP")) == 0;
}

static bool has_flag_i(const tr_ast *ast)
{
    if (ast->children[1]->kind == TR_AST_STRING && tr_starts_with(ast->children[1]->text, "(?i)"))
        return is_regexp(ast);
    return ast->count == 4 && ast->children[3]->kind == TR_AST_STRING && strchr(ast->children[3]->text, 'i');
}

/* PostgreSQL's citext has its own LIKE, SIMILAR TO, REPLACE, REGEXP_REPLACE, SPLIT_PART and TRANSLATE. All other
 * functions read it as text. */
static int search_citext(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                         const tr_expression **operands)
{
    bool is_like = tr_ast_calls(ast, TR_CHOICES("LIKE", "ILIKE"));
    if (is_like && native->folding && binder->program->dialect->compares_as_source) {
        for (uint32_t i = 0; i < ast->count; i++) {
            if (operands[i]->type->kind == TR_STRING)
                operands[i] = tr_make_folded(binder, ast, native, operands[i]);
        }
        note_rules(binder, native);
        return 0;
    }
    bool is_regular = tr_ast_calls(ast, TR_CHOICES("SIMILAR TO", "REGEXP_REPLACE"));
    if ((is_like || is_regular || tr_ast_calls(ast, TR_CHOICES("REPLACE", "SPLIT_PART", "TRANSLATE"))) &&
        !has_flag_i(ast) && may_have_letters(operands[1], is_regular))
        return refuse_type(binder, ast, native,
                           tr_arena_format(tr_binder_arena(binder), "where %s ignores its case%s", ast->text,
                                           ast->count == 4 ? ", as it does here with the flag i" : ""));
    return 0;
}

/* In MySQL, LIKE goes by the collation. So do regular expressions and the search for a position, each in a way of its
 * own. REPLACE and the other functions match characters exactly. */
static int search_collated(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                           const tr_expression **operands, tr_collation **collation)
{
    if (tr_ast_calls(ast, TR_CHOICES("LIKE"))) {
        if (!native->rules || !binder->program->dialect->compares_as_source)
            return refuse_collation(binder, ast, native);
        *collation = native->rules;
        note_rules(binder, native);
        return 0;
    }
    bool is_regular = is_regexp(ast) || tr_ast_calls(ast, TR_CHOICES("SIMILAR TO"));
    bool pattern_is_first = tr_ast_calls(ast, TR_CHOICES("POSITION", "LOCATE"));
    bool searches = is_regular || pattern_is_first || tr_ast_calls(ast, TR_CHOICES("INSTR"));
    if (!searches || native->keeps_case || has_flag_i(ast) ||
        !may_have_letters(operands[!pattern_is_first], is_regular))
        return 0;
    TR_AUTO(char) *cause = tr_format("%s has the collation %s at the source, under which %s ignores case",
                                     native->collated_column, native->collation, ast->text);
    TR_AUTO(char) *way_out =
        tr_format("%s, or write %s COLLATE \"C\" to match by code point",
                  is_regexp(ast) ? "start the pattern with (?i)" : "use LIKE", native->collated_column);
    return refuse(binder, ast, cause, way_out);
}

int tr_search_as_source(tr_binder *binder, const tr_ast *ast, const tr_expression **operands, tr_collation **collation)
{
    if (tr_ast_calls(ast, TR_CHOICES("ARRAY_SORT", "ARRAY_MIN", "ARRAY_MAX")))
        return tr_compare_as_source(binder, ast, TR_BY_ORDER, operands, 1) < 0 ? -1 : 0;
    if (tr_ast_calls(ast, TR_CHOICES("ARRAY_CONTAINS", "ARRAY_POSITION", "ARRAY_REMOVE", "ARRAY_DISTINCT",
                                     "ARRAY_UNION", "ARRAY_INTERSECT", "ARRAY_EXCEPT")))
        return tr_compare_as_source(binder, ast, TR_BY_EQUALITY, operands, ast->count) < 0 ? -1 : 0;
    if (ast->count < 2)
        return 0;
    const tr_native_text *native = tr_native_in_common(binder, operands, 2);
    if (native && native->precedence)
        return search_collated(binder, ast, native, operands, collation);
    if (native && native->nondeterministic &&
        tr_ast_calls(ast,
                     TR_CHOICES("LIKE", "ILIKE", "SIMILAR TO", "POSITION", "INSTR", "LOCATE", "REPLACE", "STARTSWITH",
                                "ENDSWITH", "SPLIT_INDEX", "SPLIT", "SPLIT_PART", "STRING_TO_ARRAY")))
        return refuse_collation(binder, ast, native);
    native = operands[0]->native;
    bool is_citext = native && tr_same(native->base, "citext") && operands[0]->type->kind == TR_STRING;
    return is_citext ? search_citext(binder, ast, native, operands) : 0;
}

int tr_review_money(tr_binder *binder, const tr_ast *ast, const tr_expression **operands)
{
    for (uint32_t i = 0; i < ast->count; i++) {
        const tr_native_text *native = operands[i]->native;
        if (!native || !tr_same(native->base, "money") || operands[i]->type->kind != TR_STRING)
            continue;
        if (ast->kind == TR_AST_CAST && tr_kind_is_number(ast->type->kind))
            operands[i] = tr_make_amount(binder, ast, native, operands[i]);
        else if (ast->kind == TR_AST_OPERATOR && strpbrk(ast->text, "+-*/%") &&
                 binder->program->dialect->compares_as_source)
            return refuse_type(binder, ast, native, "which is text here");
    }
    return 0;
}

bool tr_is_weighed(const tr_expression *key)
{
    return key->type->kind == TR_BYTES && key->native && key->native->rules;
}

const tr_expression *tr_bind_matched(tr_binder *binder, const tr_ast *ast, const tr_expression *operand)
{
    const tr_expression *matched = operand;
    if (!operand || tr_compare_as_source(binder, ast, TR_BY_EQUALITY, &matched, 1) < 0)
        return NULL;
    return tr_expression_like(binder->program, matched, operand);
}

static const tr_expression *bind_key(tr_binder *binder, const tr_ast *ast, tr_comparing how,
                                     const tr_expression *operand)
{
    const tr_expression *key = operand;
    int replaced = operand ? tr_compare_as_source(binder, ast, how, &key, 1) : -1;
    /* A view stores ranks, and a new label may move them. */
    for (size_t i = 0; replaced > 0 && i < operand->native->labels.count; i++) {
        const char *label = operand->native->labels.items[i];
        binder->program->native_version += tr_hash_string(label, i);
    }
    return replaced < 0 ? NULL : key;
}

const tr_expression *tr_bind_sort_key(tr_binder *binder, const tr_ast *ast, const tr_expression *operand)
{
    return bind_key(binder, ast, TR_BY_SORT_KEY, operand);
}

const tr_expression *tr_bind_order_key(tr_binder *binder, const tr_ast *ast, const tr_expression *operand)
{
    const tr_native_text *native = operand ? operand->native : NULL;
    /* MySQL compares these as text everywhere else. */
    if (native && !native->collation_written && (tr_same(native->base, "ENUM") || tr_same(native->base, "SET")) &&
        refuse_type(binder, ast, native, "which ORDER BY sorts by the numbers of its labels") < 0)
        return NULL;
    return bind_key(binder, ast, TR_BY_ORDER, operand);
}

const tr_expression *tr_bind_from_sort_key(tr_binder *binder, const tr_ast *ast, const tr_expression *key,
                                           const tr_expression *operand)
{
    const tr_native_text *native = operand->native;
    if (native && operand->type->kind == TR_STRING && binder->program->dialect->compares_as_source &&
        key_for(native, TR_BY_SORT_KEY, 1))
        key = tr_make_from_sort_key(binder, ast, native, key);
    return tr_expression_like(binder->program, key, operand);
}
