/*
 * The local state of views and key indexes: a store behind a bounded write-back cache, which can take back its last
 * commit.
 *
 * The state commits first and the sink second, so after a crash the state may be one commit ahead. Each commit
 * therefore keeps what it overwrote, and gets a random token that goes into the sink's checkpoint.
 */
#pragma once

#include "core/cdc/host.h"

typedef struct tr_local_state tr_local_state;

/* Brings the state to the commit with this token. If it has none such, or the token is 0, the state starts empty and
 * `intact` is false; what it held is lost only at the next commit. `budget` is about how much memory it may take. */
int tr_local_state_open(const tr_host *host, size_t budget, int64_t token, tr_local_state **state, bool *intact,
                        tr_error *error);
/* All but `remove_prefix`, `commit` and `close` may be used, on keys and prefixes that start with a packed generation
 * and at least one byte more. */
tr_store *tr_local_state_keys(tr_local_state *state);
/* Empties `key`, and starts it as the keys of one kind in a generation do. */
tr_bytes tr_local_key(tr_buffer *key, int64_t generation, char kind);
/* Sets a generation to 0, which has no keys. Its keys are removed once no commit that can be taken back needs them. */
int tr_local_state_retire(tr_local_state *state, int64_t *held, tr_error *error);
/* Retires a generation, and replaces it with one that has no keys yet. */
int tr_local_state_renew(tr_local_state *state, int64_t *generation, tr_error *error);
/* The bytes in a generation's keys and values. */
int tr_local_state_size(tr_local_state *state, int64_t generation, int64_t *bytes, tr_error *error);
/* The sink must hold the commit before this one. Sets `token` to 0 if nothing has changed. */
int tr_local_state_commit(tr_local_state *state, int64_t *token, tr_error *error);
void tr_local_state_close(tr_local_state *state);
/* Tells the metrics that no state is in use any more. */
void tr_local_state_note_unused(void);

/* A session's local state, which is opened only when something needs it. */
typedef struct {
    const tr_host *host;
    size_t budget;
    tr_local_state *state;
} tr_lazy_state;

/* If the state is not open, no record refers to it, so it starts empty. */
static inline int tr_lazy_state_need(tr_lazy_state *lazy, tr_error *error)
{
    return lazy->state ? 0 : tr_local_state_open(lazy->host, lazy->budget, 0, &lazy->state, &(bool){false}, error);
}
