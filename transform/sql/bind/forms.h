/*
 * What the parts of the binder share: ways to build expressions, and each form in its standard meaning.
 * A function that gives an expression gives NULL after listing a problem.
 */
#pragma once

#include "core/types/decimal.h"
#include "transform/eval/dialect.h"
#include "transform/eval/kernel.h"

static inline tr_arena *tr_binder_arena(const tr_binder *binder)
{
    return &binder->program->arena;
}

static inline const char *tr_type_name_of(const tr_binder *binder, const tr_expression *expression)
{
    return tr_type_name(tr_binder_arena(binder), expression->type);
}

static inline bool tr_is_written_text(const tr_expression *expression)
{
    return expression->literal && expression->type->kind == TR_STRING;
}

/* bind.c */

tr_expression *tr_make_constant(tr_binder *binder, const tr_ast *ast, const tr_type *type, tr_value value);
/* Passes on a NULL operand. */
const tr_expression *tr_make_call(tr_binder *binder, const tr_ast *ast, tr_kernel kernel, intptr_t variant,
                                  const tr_type *result, const tr_expression *const *operands, uint32_t count);
const tr_expression *tr_make_unary(tr_binder *binder, const tr_ast *ast, tr_kernel kernel, intptr_t variant,
                                   const tr_type *result, const tr_expression *operand);
const tr_expression *tr_make_binary(tr_binder *binder, const tr_ast *ast, tr_kernel kernel, intptr_t variant,
                                    const tr_type *result, const tr_expression *a, const tr_expression *b);
/* Lists a finding at the tree's place, unless the program has had so many that nobody would read on. */
void tr_bind_find(tr_binder *binder, tr_severity severity, const tr_ast *ast, const char *text);
/* Lists a failed call's error as a problem at the tree's place. */
const tr_expression *tr_bind_error(tr_binder *binder, const tr_ast *ast, const tr_error *error);

/* logic.c; these pass on a NULL operand */

typedef enum { TR_IS_NULL = 1, TR_IS_FALSE = 2, TR_IS_TRUE = 4, TR_IS_ANYTHING = 7 } tr_truths;

const tr_expression *tr_as_condition(tr_binder *binder, const tr_ast *ast, const tr_expression *operand,
                                     const char *what);
/* `step` is TR_STEP_AND or TR_STEP_OR. */
const tr_expression *tr_make_logic(tr_binder *binder, const tr_ast *ast, tr_step step,
                                   const tr_expression *const *operands, uint32_t count);
const tr_expression *tr_make_not(tr_binder *binder, const tr_ast *ast, const tr_expression *operand);
/* Whether a condition has one of these tr_truths. Never NULL. */
const tr_expression *tr_make_truth_test(tr_binder *binder, const tr_ast *ast, unsigned truths,
                                        const tr_expression *condition);
const tr_expression *tr_make_null_test(tr_binder *binder, const tr_ast *ast, const tr_expression *operand);
/* The operands are each condition and its result, then the default. */
const tr_expression *tr_make_case(tr_binder *binder, const tr_ast *ast, const tr_expression **operands, uint32_t count);

/* coerce.c */

typedef enum {
    TR_TO_CHOOSE,  /* one of the values is the result */
    TR_TO_COMPARE, /* no value may be rounded, and no scale need change */
} tr_purpose;

/* The type that the operands can all take, or NULL, which lists nothing. Text as written takes the others' type. */
const tr_type *tr_common_type(tr_binder *binder, tr_purpose purpose, const tr_expression *const *operands,
                              uint32_t count);
/* Converts the operands to their common type, and gives it. `what` names them: "the results of CASE". */
const tr_type *tr_unify(tr_binder *binder, const tr_ast *ast, tr_purpose purpose, const char *what,
                        const tr_expression **operands, uint32_t count);
/* A column's type for values of `type`: text is STRING, and precisions are at most these. */
const tr_type *tr_column_type(tr_arena *arena, const tr_type *type, int decimal_digits, int time_digits);

/* cast.c */

typedef enum {
    TR_WIDENING, /* to a type that holds the value: nothing is cut or rounded to fit */
    TR_CASTING,
    TR_FITTING,         /* to a tr_column_type: only decimals change, and one that is too large fails */
    TR_FITTING_OR_NULL, /* or is NULL */
} tr_conversion;

/* Adds `flags` to the kernel's. Passes on a NULL operand. */
const tr_expression *tr_convert(tr_binder *binder, const tr_ast *ast, const tr_expression *operand, const tr_type *type,
                                tr_conversion conversion, unsigned flags);
const tr_expression *tr_standard_cast(tr_binder *, const tr_ast *, const tr_expression *, bool trying);
/* Text without the spaces at its end. */
const tr_expression *tr_make_unpadded(tr_binder *binder, const tr_ast *ast, const tr_expression *text);
const tr_expression *tr_standard_operand(tr_binder *, const tr_ast *, const tr_expression *);

/* arithmetic.c */

const tr_expression *tr_standard_arithmetic(tr_binder *, const tr_ast *, char symbol, const tr_expression *a,
                                            const tr_expression *b);
/* The DECIMAL type that holds the values of an integer or a decimal. */
const tr_type *tr_decimal_type_for(tr_arena *arena, const tr_type *type);

/* temporal.c */

/* Arithmetic in which an operand is a date, a time or an interval. */
const tr_expression *tr_temporal_arithmetic(tr_binder *, const tr_ast *, char symbol, const tr_expression *a,
                                            const tr_expression *b);
/* The conversion between two kinds of date and time, or NULL if there is none. */
tr_builtin_eval *tr_temporal_conversion(tr_kind from, tr_kind to);
/* To the digits of a second that `type` has. */
void tr_temporal_round(tr_invocation *call, const tr_type *type, tr_value *value);

/* comparison.c */

const tr_expression *tr_standard_compare(tr_binder *, const tr_ast *, unsigned orders, const tr_expression *a,
                                         const tr_expression *b);
const tr_expression *tr_standard_same(tr_binder *, const tr_ast *, const tr_expression *a, const tr_expression *b);
const tr_expression *tr_standard_in(tr_binder *, const tr_ast *, const tr_expression **operands, uint32_t count);
/* IN, as a run of the dialect's = and OR. */
const tr_expression *tr_equals_any(tr_binder *, const tr_ast *, const tr_expression **operands, uint32_t count);
const tr_expression *tr_bind_between(tr_binder *, const tr_ast *, const tr_expression **operands);
/* GREATEST or LEAST, for TR_GREATER or TR_LESS. */
const tr_expression *tr_make_extreme(tr_binder *, const tr_ast *, unsigned order, const tr_expression **operands,
                                     uint32_t count);

/* nested.c */

/* 0 for a type that is not nested. */
int tr_type_depth(const tr_type *type);
const tr_expression *tr_bind_array(tr_binder *, const tr_ast *, const tr_expression **operands);
const tr_expression *tr_bind_map(tr_binder *, const tr_ast *, const tr_expression **operands);
const tr_expression *tr_bind_row(tr_binder *, const tr_ast *, const tr_expression **operands);
const tr_expression *tr_bind_subscript(tr_binder *, const tr_ast *, const tr_expression **operands);
const tr_expression *tr_bind_field(tr_binder *, const tr_ast *, const tr_expression **operands);

/* json.c */

const tr_expression *tr_bind_json_object(tr_binder *, const tr_ast *, const tr_expression **operands);
const tr_expression *tr_bind_json_array(tr_binder *, const tr_ast *, const tr_expression **operands);
/* The elements of a JSON array, as an ARRAY<VARIANT>. Passes on an operand that is NULL, or is no JSON. */
const tr_expression *tr_make_json_elements(tr_binder *, const tr_ast *, const tr_expression *operand);

/* concatenation.c */

const tr_expression *tr_standard_concatenate(tr_binder *, const tr_ast *, const tr_expression **operands,
                                             uint32_t count);

/* call.c and special_forms.c */

typedef const tr_expression *tr_form_binder(tr_binder *, const tr_ast *, const tr_expression **operands);

/* How the binder treats a row of tr_builtin_forms that is written as a call. The row's `variant` points to this. */
typedef struct {
    tr_form_binder *bind;
    uint32_t least, most; /* arguments */
} tr_special_form;

/* Refuses, before its arguments are bound, a call that no scalar function can answer. */
int tr_check_call(tr_binder *binder, const tr_ast *ast);
const tr_expression *tr_bind_call(tr_binder *, const tr_ast *, const tr_expression **operands);

/* native_result.c */

/* How values that are compared with each other, or stand for each other, compare at the source. May be NULL. */
const tr_native_text *tr_native_in_common(tr_binder *binder, const tr_expression *const *operands, uint32_t count);
/* The same for the result of a tree with these operands, should it hold text. */
const tr_native_text *tr_native_of_result(tr_binder *binder, const tr_ast *ast, const tr_expression *const *operands);
bool tr_type_holds_text(const tr_type *type);
bool tr_native_has_label(const tr_native_text *native, const tr_value *text);

/* native_keys.c; each takes a STRING of that native type, and passes on a NULL operand */

/* An enum's label as its place, an INT. */
const tr_expression *tr_make_rank(tr_binder *, const tr_ast *, const tr_native_text *, const tr_expression *);
const tr_expression *tr_make_folded(tr_binder *, const tr_ast *, const tr_native_text *, const tr_expression *);
/* Text under a collation that has `rules`, as its weights, which are BYTES. */
const tr_expression *tr_make_weights(tr_binder *, const tr_ast *, const tr_native_text *, const tr_expression *);
/* Money as a DECIMAL. Text as written is an amount too, with or without its $ and commas. */
const tr_expression *tr_make_amount(tr_binder *, const tr_ast *, const tr_native_text *, const tr_expression *);
/* For an enum, citext or such text: a value that has its order, and that tr_make_from_sort_key turns back. */
const tr_expression *tr_make_sort_key(tr_binder *, const tr_ast *, const tr_native_text *, const tr_expression *);
const tr_expression *tr_make_from_sort_key(tr_binder *, const tr_ast *, const tr_native_text *, const tr_expression *);

/* native_compare.c */

typedef enum { TR_BY_EQUALITY, TR_BY_ORDER, TR_BY_SORT_KEY } tr_comparing;

/*
 * Replaces operands that are about to be compared with values that compare as they do at the source, or refuses them.
 * Returns 1 if it replaced them, 0 if they compare as they are, or -1.
 */
int tr_compare_as_source(tr_binder *binder, const tr_ast *ast, tr_comparing how, const tr_expression **operands,
                         uint32_t count);
/* The same for the arguments of a built-in, which may search text or an array. Sets `collation` for a tr_site.
 * Returns 0 or -1. */
int tr_search_as_source(tr_binder *binder, const tr_ast *ast, const tr_expression **operands, tr_collation **collation);
/* Whether these keys, from tr_bind_matched or tr_bind_equal_keys, are the weights of text, which cannot be shown. */
bool tr_is_weighed(const tr_expression *key);
/* For ORDER BY: keys that are ordered, and equal, as the operand's values are at the source. Passes on a NULL. */
const tr_expression *tr_bind_order_key(tr_binder *binder, const tr_ast *ast, const tr_expression *operand);
/* For a cast or an operator: reads money as its amount, or refuses it. Returns 0 or -1. */
int tr_review_money(tr_binder *binder, const tr_ast *ast, const tr_expression **operands);

/* Whether the tree is a call with one of these names, which end with NULL. */
bool tr_ast_calls(const tr_ast *ast, const char *const *names);
