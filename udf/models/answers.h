/*
 * A model's earlier answers, by a hash of the request, in a SQLite file of the state directory. Several threads and
 * processes may each have it open. It only saves calls, so it may be removed at any time that no run is using it.
 */
#pragma once

#include "udf/models/model.h"

enum { TR_QUESTION_HASH_BYTES = 32 };

typedef struct tr_answers tr_answers;

/* Gives NULL, which the calls below take as empty, for a model that keeps none. */
int tr_answers_open(const tr_model *model, tr_answers **answers, tr_error *error);
/* Returns 1 with the answer in the arena, or 0. */
int tr_answers_find(tr_answers *answers, const uint8_t *hash, tr_arena *arena, tr_bytes *answer, tr_error *error);
/* Adds those of the answers that have `data`, and drops the oldest if the file is then too large. */
int tr_answers_add(tr_answers *answers, const uint8_t *const *hashes, const tr_bytes *added, size_t count,
                   tr_error *error);
void tr_answers_close(tr_answers *answers);
