/* The models of `pipeline.model`, and AI_EMBED and AI_COMPLETE, which are functions of the registry in all else. */
#pragma once

#include "udf/language.h"

typedef struct tr_models tr_models;

/* Answers are kept in `directory`, unless that is NULL. Lists every problem. Does no I/O. */
tr_models *tr_models_read(const tr_node *entries, const char *directory, tr_arena *arena, tr_diagnostics *diagnostics);
/* The function with this name, in any letter case, or NULL. `models` may be NULL. */
const tr_function *tr_models_function(const tr_models *models, const char *name);

extern const tr_language tr_model_language;

static inline bool tr_function_asks_model(const tr_function *function)
{
    return function->language == &tr_model_language;
}

/* Stored: a hash of all that decides the answers of the model with this name, which may be NULL or unknown. */
uint64_t tr_model_code_hash(const tr_function *function, const char *name, uint64_t salt);

/* For the reference page. */
extern const tr_option tr_model_entry_options[], tr_model_options[];
