/*
 * Typed expressions, and their evaluation over many rows at a time.
 *
 * A binder turns trees into expressions over rows of one shape. All of them belong to one program, which is immutable
 * from then on. Each thread opens its own evaluator of that program.
 */
#pragma once

#include "core/types/table.h"
#include "transform/eval/cause.h"
#include "transform/eval/settings.h"
#include "transform/sql/parse/syntax.h"

typedef struct tr_program tr_program;
typedef struct tr_expression tr_expression;
typedef struct tr_evaluator tr_evaluator;

/* Borrows `settings`, and the trees that are bound. */
tr_program *tr_program_new(const tr_sql_settings *settings);
/* Lives as long as the program. */
tr_arena *tr_program_arena(tr_program *program);
/* Changes when stored results no longer fit: with a user function's state version, or an enum's stored ranks. */
uint64_t tr_program_versions(const tr_program *program);
void tr_program_free(tr_program *program);
TR_DEFINE_AUTO(tr_program, tr_program_free)

/* A tree that is being bound, and the ones around it. */
typedef struct tr_ast_path {
    const tr_ast *ast;
    const struct tr_ast_path *outer;
} tr_ast_path;

typedef struct tr_binder tr_binder;
struct tr_binder {
    tr_program *program;
    tr_diagnostics *diagnostics;
    /*
     * Optional. Gives names their meaning. It is offered every node, outermost first, so it may also stand an input in
     * for a qualified name, a grouped expression or an aggregate. Returns 1 with *expression set, 0 to leave the node
     * to the binder, or -1 after listing a problem.
     */
    int (*resolve)(tr_binder *binder, const tr_ast *ast, const tr_expression **expression);
    void *context;
    const tr_ast_path *within; /* starts as NULL */
};

/* Each of these gives NULL after listing a problem, and passes on a NULL operand. */
const tr_expression *tr_bind(tr_binder *binder, const tr_ast *ast);
/* The same for a tree that must be BOOLEAN. `what` names it in the message: "the filter". */
const tr_expression *tr_bind_condition(tr_binder *binder, const tr_ast *ast, const char *what);
/* Converts as an argument is converted to its parameter's type. `ast` is for messages. */
const tr_expression *tr_bind_coerce(tr_binder *binder, const tr_expression *operand, const tr_type *type,
                                    const tr_ast *ast);
/* Makes a computed value fit for a column: a bare NULL becomes a STRING, and the dialect's limits apply. */
const tr_expression *tr_bind_output(tr_binder *binder, const tr_expression *operand, const tr_ast *ast);
/* Passes on a value that may be written or stored, and refuses one that would show a secret. */
const tr_expression *tr_bind_keep(tr_binder *binder, const tr_expression *operand, const tr_ast *ast);
/* For GROUP BY and DISTINCT: values that are equal where the source calls the operand's equal. Citext is lowered. */
const tr_expression *tr_bind_matched(tr_binder *binder, const tr_ast *ast, const tr_expression *operand);
/* For a join on an equality: its two sides, as values of one type that are equal where it is true. */
int tr_bind_equal_keys(tr_binder *binder, const tr_ast *ast, const tr_expression *operands[2]);
/* For MIN and MAX: keys that are ordered as the source orders the operand's values. */
const tr_expression *tr_bind_sort_key(tr_binder *binder, const tr_ast *ast, const tr_expression *operand);
/* From such keys back to the values of `operand`, which may be of another program. */
const tr_expression *tr_bind_from_sort_key(tr_binder *binder, const tr_ast *ast, const tr_expression *key,
                                           const tr_expression *operand);
/* Lists a problem at the tree's place. Returns NULL. */
const tr_expression *tr_bind_fail(tr_binder *binder, const tr_ast *ast, const char *format, ...) TR_PRINTF(3, 4);

/* Cell `index` of each row, decoded when it is first read. The column needs only a type, and a name for messages. */
const tr_expression *tr_expression_column(tr_program *program, uint32_t index, const tr_column *column);
/* The same values, whose text compares as that of `model` does. `model` may be NULL, or of another program. */
const tr_expression *tr_expression_like(tr_program *program, const tr_expression *expression,
                                        const tr_expression *model);
/* The same values, computed at most once a row however many expressions use them. */
const tr_expression *tr_expression_shared(tr_program *program, const tr_expression *expression);

const tr_type *tr_expression_type(const tr_expression *expression);
/* Its value, if that is the same for every row; else NULL. */
const tr_value *tr_expression_value(const tr_expression *expression);
/* The cell that it is, untouched, or -1. */
int32_t tr_expression_input_index(const tr_expression *expression);
/* Sets reads[i] for each cell i that it may read. */
void tr_expression_reads(const tr_expression *expression, bool *reads);
/* The name of a function in it that is not deterministic, or NULL. */
const char *tr_expression_volatile(const tr_expression *expression);
/* Whether its values come from a withheld column, so that no message may quote them. */
bool tr_expression_withheld(const tr_expression *expression);

/* Opens the user functions, whose waits end once `stop_fd`, which may be -1, is readable. */
int tr_evaluator_open(const tr_program *program, int stop_fd, tr_evaluator **evaluator, tr_error *error);
/*
 * Starts on new rows, which are borrowed and not modified. Results go in `arena` or point into the rows' cells, or
 * into the program. Working memory grows with `count`, and TR_EVALUATOR_ROWS keeps it in the processor's cache.
 */
void tr_evaluator_load(tr_evaluator *evaluator, const tr_value *const *rows, size_t count, tr_arena *arena);
enum { TR_EVALUATOR_ROWS = 1024 };
/*
 * Sets results[i] for each row i in `selection`, or for the first `count` rows if that is NULL. A result is TR_SET,
 * TR_NULL, TR_ABSENT or TR_FAILED. This fails only for what is no row's fault, such as a function's host that died.
 */
int tr_evaluate(tr_evaluator *evaluator, const tr_expression *expression, const uint32_t *selection, size_t count,
                tr_value *results, tr_error *error);
void tr_evaluator_close(tr_evaluator *evaluator);
TR_DEFINE_AUTO(tr_evaluator, tr_evaluator_close)
