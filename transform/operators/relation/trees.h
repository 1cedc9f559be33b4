/* Expressions that the query does not spell out. Each has the place of `at`, and passes on a NULL operand. */
#pragma once

#include "transform/sql/parse/select.h"

tr_ast *tr_tree_of(tr_arena *arena, const tr_ast *at, tr_ast_kind kind, const char *text, tr_ast *const *children,
                   uint32_t count);
#define TR_TREE(arena, at, kind, text, ...)                                                                            \
    tr_tree_of(arena, at, kind, text, (tr_ast *const[]){__VA_ARGS__},                                                  \
               sizeof((tr_ast *const[]){__VA_ARGS__}) / sizeof(tr_ast *))

/* One whose children may be replaced. */
tr_ast *tr_tree_copy(tr_arena *arena, const tr_ast *ast);
tr_ast *tr_tree_null(tr_arena *arena, const tr_ast *at);
tr_ast *tr_tree_boolean(tr_arena *arena, const tr_ast *at, bool truth);
tr_ast *tr_tree_number(tr_arena *arena, const tr_ast *at, int64_t number);
tr_ast *tr_tree_cast(tr_arena *arena, tr_ast *operand, const tr_type *type);
tr_ast *tr_tree_count_rows(tr_arena *arena, const tr_ast *at);
/* A call in keyword syntax, such as ARRAY[...], or of a built-in that no function of the user's may hide. */
tr_ast *tr_tree_keyword(tr_arena *arena, const tr_ast *at, const char *name, tr_ast *const *children, uint32_t count);
tr_ast *tr_tree_coalesce(tr_arena *arena, tr_ast *first, tr_ast *second);
/* a = b, or with `null_safe` a IS NOT DISTINCT FROM b */
tr_ast *tr_tree_equal(tr_arena *arena, const tr_ast *at, tr_ast *a, tr_ast *b, bool null_safe);
/* `kind` is TR_AST_AND or TR_AST_OR. One operand stands for itself. */
tr_ast *tr_tree_logic(tr_arena *arena, const tr_ast *at, tr_ast_kind kind, tr_asts operands);
/* False unless it is a whole number as written. */
bool tr_tree_integer(const tr_ast *ast, int64_t *number);
bool tr_tree_has_over(const tr_ast *ast);
