/* What decides an expression's results besides its text: the user functions that it calls and the secrets it reads. */
#pragma once

#include "transform/eval/settings.h"
#include "transform/sql/parse/syntax.h"

typedef struct {
    const tr_sql_settings *settings;
    uint64_t salt;
    uint64_t hash; /* 0 while there is neither. It may be stored, and does not depend on the order of the calls. */
} tr_code_hasher;

/* Adds one node, without its children. `hasher` is a tr_code_hasher. */
void tr_code_hash_node(void *hasher, const tr_ast *ast);
