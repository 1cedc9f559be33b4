/* The inside of programs and expressions, for the binder, the evaluator and rules. */
#pragma once

#include "transform/eval/builtin.h"
#include "transform/eval/expression.h"
#include "transform/eval/native_text.h"
#include "udf/function.h"

typedef enum {
    TR_STEP_CONSTANT, /* `value`, which may be TR_FAILED: that matters only to the rows that reach it */
    TR_STEP_INPUT,    /* cell `index` */
    TR_STEP_SUPPLIED, /* see tr_evaluator_supply */
    TR_STEP_SHARED,   /* its operand, remembered */
    TR_STEP_RETYPE,   /* its operand, whose values are also values of this type */
    TR_STEP_CALL,     /* an operator, a cast or a built-in: `site` */
    TR_STEP_USER_CALL,
    TR_STEP_AND,
    TR_STEP_OR,
    TR_STEP_CASE, /* each condition and its result, then the default */
    TR_STEP_COALESCE,
} tr_step;

/* A value for each row: row i has values[i & mask], so a constant's mask is 0. */
typedef struct {
    const tr_value *values;
    uint32_t mask;
} tr_vector;

/* Computes rows until it meets one that has an operand which is not TR_SET, or that fails. Returns how many it did. */
typedef size_t tr_kernel_loop(tr_invocation *call, const tr_vector *operands, const uint32_t *selection, size_t count,
                              tr_value *results);

/* Flags beside the TR_BUILTIN_ ones. */
enum {
    TR_KERNEL_TOTAL = 1 << 8,     /* gives NULL only for a NULL operand, and never if it sees NULLs */
    TR_KERNEL_FORGIVING = 1 << 9, /* a row for which it fails is NULL */
};

typedef struct {
    tr_builtin_eval *row;
    unsigned flags;
    tr_kernel_loop *loop; /* optional */
} tr_kernel;

/* Defines `name`, a total kernel of two operands, with the row function compiled into a loop of its own. */
#define TR_BINARY_KERNEL(name, function)                                                                               \
    static size_t name##_loop(tr_invocation *call, const tr_vector *operands, const uint32_t *selection, size_t count, \
                              tr_value *results)                                                                       \
    {                                                                                                                  \
        const tr_vector a = operands[0], b = operands[1];                                                              \
        for (size_t i = 0; i < count; i++) {                                                                           \
            uint32_t row = selection[i];                                                                               \
            const tr_value pair[] = {a.values[row & a.mask], b.values[row & b.mask]};                                  \
            if (TR_UNLIKELY((pair[0].state | pair[1].state) != TR_SET))                                                \
                return i;                                                                                              \
            results[row] = (tr_value){0};                                                                              \
            if (TR_UNLIKELY(function(call, pair, &results[row]) < 0))                                                  \
                return i;                                                                                              \
        }                                                                                                              \
        return count;                                                                                                  \
    }                                                                                                                  \
    static const tr_kernel name = {function, TR_KERNEL_TOTAL, name##_loop}

struct tr_expression {
    tr_step step;
    const tr_type *type;
    const tr_ast *ast; /* NULL for an input, or a constant from outside */
    const tr_expression *const *operands;
    uint32_t count;
    uint32_t slot; /* which of an evaluator's working states is this expression's */

    tr_value value;
    uint32_t index;
    const char *name;             /* of an input */
    const tr_native_text *native; /* NULL if its text compares by its bytes */
    tr_site *site;
    tr_kernel kernel;
    const tr_bound_function *function;

    const char *volatile_name;
    bool reads_supplied;
    bool asks_model;
    bool literal;      /* a number or text as written, whose type may yield to what it meets */
    bool never_null;   /* for certain */
    bool meets_nulls;  /* NULL is to be expected: from a nullable column, say */
    bool in_days;      /* an interval whose days are days of the calendar, not 24 hours */
    bool was_char;     /* text from a CHAR(n), without its padding */
    bool java_double;  /* a DECIMAL that Flink CDC computes as a double */
    bool shows_secret; /* a SECRET could be read from its values */
    bool withheld;     /* it reads a withheld column */
};

typedef struct tr_dialect_forms tr_dialect_forms;

struct tr_program {
    const tr_sql_settings *settings;
    const tr_dialect_forms *dialect;
    const tr_zone *zone; /* NULL until the first expression is bound */
    tr_arena arena;
    TR_LIST(const tr_expression *) stateful; /* by slot */
    TR_LIST(tr_site *) sites;
    TR_LIST(tr_expression *) inputs; /* by cell; NULL where none is made */
    bool calls_users;
    uint64_t native_version;   /* see tr_program_versions */
    size_t problems, warnings; /* listed so far */
};

/* Copies the list of operands, and sets what follows from them. */
tr_expression *tr_expression_new(tr_program *program, tr_step step, const tr_type *type, const tr_ast *ast,
                                 const tr_expression *const *operands, uint32_t count);
/* The same values, which compare as `native` says. Passes on a NULL expression. */
const tr_expression *tr_expression_as_native(tr_program *program, const tr_expression *expression,
                                             const tr_native_text *native);
/* A site whose `types` are its operands' own, and which ends with the program. */
tr_site *tr_site_new(tr_program *program, const tr_type *result, const tr_expression *const *operands, uint32_t count);
/* Computes the call now if its operands are constant. */
tr_expression *tr_expression_call(tr_program *program, const tr_ast *ast, tr_site *site, tr_kernel kernel,
                                  const tr_expression *const *operands);

/* Computes one row of a call from operands in any state. Fails only for what is not the row's fault. */
int tr_call_row(const tr_expression *expression, tr_invocation *call, const tr_value *operands, tr_value *result);
/* A TR_FAILED value. `may_quote` says whether the reason may hold part of a value. */
tr_value tr_expression_failure(const tr_expression *expression, const char *reason, bool may_quote, tr_arena *arena);

/* Where the caller puts the value of a TR_STEP_SUPPLIED expression for each row, after tr_evaluator_load. */
tr_value *tr_evaluator_supply(tr_evaluator *evaluator, const tr_expression *supplied);
