/* Interval literals: SQL's INTERVAL '1 02:03' DAY TO MINUTE, and PostgreSQL's INTERVAL '90 minutes'. */
#include <ctype.h>
#include <strings.h>

#include "core/types/datetime.h"
#include "transform/sql/parse/grammar.h"

typedef struct {
    const char *name;
    tr_kind kind;
    int64_t worth;  /* in months or nanoseconds */
    char separator; /* what stands before it in a range of units, if it can follow the row above */
    int64_t limit;  /* which it then stays below */
} unit;

static const unit units[] = {
    {"QUARTER", TR_INTERVAL_MONTHS, 3},
    {"YEAR", TR_INTERVAL_MONTHS, 12},
    {"MONTH", TR_INTERVAL_MONTHS, 1, '-', 12},
    {"WEEK", TR_INTERVAL_SECONDS, 7 * TR_NANOS_PER_DAY},
    {"DAY", TR_INTERVAL_SECONDS, TR_NANOS_PER_DAY},
    {"HOUR", TR_INTERVAL_SECONDS, 3600 * TR_NANOS_PER_SECOND, ' ', 24},
    {"MINUTE", TR_INTERVAL_SECONDS, 60 * TR_NANOS_PER_SECOND, ':', 60},
    {"SECOND", TR_INTERVAL_SECONDS, TR_NANOS_PER_SECOND, ':', 60},
    {"MILLISECOND", TR_INTERVAL_SECONDS, 1000000},
    {"MICROSECOND", TR_INTERVAL_SECONDS, 1000},
};

/* Takes a unit, singular or plural, and passes over its precision. */
static const unit *accept_unit(tr_parser *parser)
{
    const tr_token *token = tr_parser_peek(parser, 0);
    for (const unit *candidate = units; token->kind == TR_TOKEN_WORD && candidate < units + TR_COUNT(units);
         candidate++) {
        size_t length = strlen(candidate->name);
        if (strncasecmp(token->text, candidate->name, length) != 0 ||
            (token->text[length] && strcasecmp(token->text + length, "S") != 0))
            continue;
        tr_parser_take(parser);
        if (tr_parser_peek(parser, 1)->kind == TR_TOKEN_NUMBER && tr_parser_accept(parser, "(")) {
            while (tr_parser_peek(parser, 0)->kind == TR_TOKEN_NUMBER || tr_token_is(tr_parser_peek(parser, 0), ","))
                tr_parser_take(parser);
            tr_parser_accept(parser, ")");
        }
        return candidate;
    }
    return NULL;
}

static bool read_fields(const char *text, const unit *first, const unit *last, tr_int128 *total)
{
    text += strspn(text, " ");
    bool negative = *text == '-';
    text += negative || *text == '+';
    *total = 0;
    for (const unit *field = first; field <= last; field++) {
        if (field > first && (!field->separator || *text++ != field->separator))
            return false;
        size_t digits = strspn(text, "0123456789");
        int64_t number;
        if (!digits || digits > 12 || tr_int_parse(text, digits, &number) != TR_PARSED ||
            (field > first && number >= field->limit))
            return false;
        *total += (tr_int128)number * field->worth;
        text += digits;
    }
    if (*text == '.' && last->worth == TR_NANOS_PER_SECOND) {
        int64_t worth = TR_NANOS_PER_SECOND;
        while (isdigit((unsigned char)*++text))
            *total += (*text - '0') * (worth /= 10);
    }
    *total = negative ? -*total : *total;
    return !text[strspn(text, " ")];
}

/* Sets the type, and `total` in months or nanoseconds. */
static int read_with_units(tr_parser *parser, tr_ast *ast, const tr_token *amount, const unit *first, tr_int128 *total)
{
    const unit *last = tr_parser_accept(parser, "TO") ? accept_unit(parser) : first;
    if (!last || last < first)
        return tr_parser_fail(parser, ast->at, "an interval's units run from larger to smaller, as in DAY TO SECOND");
    if (!read_fields(amount->text, first, last, total))
        return tr_parser_fail(parser, amount->start,
                              "this does not fit the interval's units; write it as in '3' DAY, '1-6' YEAR TO MONTH or "
                              "'1 02:03:04.5' DAY TO SECOND");
    ast->type = tr_type_of(first->kind);
    ast->in_days = first->worth >= TR_NANOS_PER_DAY;
    return 0;
}

/* Whether one of its units is days or weeks, however that is spelt: '3 days', '1 w', 'P1D'. */
static bool names_days(const char *text)
{
    for (const char *letter = text; (letter = strpbrk(letter, "dDwW")); letter++) {
        if (letter > text && !isalpha((unsigned char)letter[-1]))
            return true;
    }
    return false;
}

static int read_in_words(tr_parser *parser, tr_ast *ast, const tr_token *amount, tr_int128 *total)
{
    if (amount->kind != TR_TOKEN_STRING)
        return tr_parser_unexpected(parser, "a unit of time, such as DAY");
    tr_value value = {0};
    if (!tr_interval_parse(TR_INTERVAL_SECONDS, amount->text, amount->length, &value)) {
        ast->type = tr_type_of(TR_INTERVAL_SECONDS);
        ast->in_days = names_days(amount->text);
        *total = tr_nanos_of(&value);
    } else if (!tr_interval_parse(TR_INTERVAL_MONTHS, amount->text, amount->length, &value)) {
        ast->type = tr_type_of(TR_INTERVAL_MONTHS);
        *total = value.i64;
    } else {
        return tr_parser_fail(parser, amount->start,
                              "an interval is either years and months ('1 year 2 months') or days and time ('3 days "
                              "04:05'); add two intervals in turn to have both");
    }
    return 0;
}

tr_ast *tr_parse_interval(tr_parser *parser)
{
    tr_ast *ast = tr_ast_begin(parser, TR_AST_INTERVAL, tr_parser_take(parser));
    bool negative = !tr_parser_accept(parser, "+") && tr_parser_accept(parser, "-");
    const tr_token *amount = tr_parser_take(parser);
    const unit *first = accept_unit(parser);
    tr_int128 total = 0;
    if ((first ? read_with_units(parser, ast, amount, first, &total) : read_in_words(parser, ast, amount, &total)) < 0)
        return NULL;

    total = negative ? -total : total;
    ast->value = ast->type->kind == TR_INTERVAL_SECONDS ? tr_value_of_nanos(total) : (tr_value){.i64 = (int64_t)total};
    return tr_ast_finish(parser, ast);
}
