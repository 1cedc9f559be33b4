/* Signs a request as the Standard Webhooks specification says. */
#pragma once

#include "core/config/option.h"
#include "core/storage/store.h"

/* Zeroed signs nothing. */
typedef struct {
    const tr_bytes *keys;
    size_t count;
} tr_signer;

/* Each secret is `whsec_` and base64. Several are for the time in which a receiver moves from one to the next. */
int tr_signer_make(tr_strings secrets, tr_arena *arena, tr_signer *signer, tr_error *error);
/* The value of the header webhook-signature. */
const char *tr_signer_sign(const tr_signer *signer, const char *id, const char *timestamp, tr_bytes body,
                           tr_arena *arena);
