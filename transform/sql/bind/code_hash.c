#include "transform/sql/bind/code_hash.h"

#include <strings.h>

#include "core/base/secret.h"
#include "core/base/slow_hash.h"
#include "udf/models/models.h"
#include "udf/registry.h"

static void add(tr_code_hasher *hasher, uint64_t hash)
{
    hasher->hash += hash;
    hasher->hash += !hasher->hash; /* 0 says that nothing is called */
}

void tr_code_hash_node(void *context, const tr_ast *ast)
{
    tr_code_hasher *hasher = context;
    if (ast->kind != TR_AST_CALL || ast->keyword)
        return;
    const tr_function *function = tr_registry_find(hasher->settings->functions, ast->text);
    if (function && tr_function_asks_model(function)) {
        const char *name = ast->count && ast->children[0]->kind == TR_AST_STRING ? ast->children[0]->text : NULL;
        add(hasher, tr_model_code_hash(function, name, hasher->salt));
    } else if (function) {
        add(hasher, tr_function_code_hash(function, hasher->salt));
    } else if (strcasecmp(ast->text, "SECRET") == 0 && ast->count == 1 && ast->children[0]->kind == TR_AST_STRING) {
        /* Binding refuses a secret that is not set. */
        const char *name = ast->children[0]->text, *value = "";
        tr_error ignored;
        tr_secret_read(name, &value, &ignored);
        add(hasher, tr_hash_string(name, tr_slow_hash(value, strlen(value), hasher->salt)));
    }
}
