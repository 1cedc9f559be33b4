/* What messages say of their own columns. Each distinct text is read once. */
#pragma once

#include "connectors/formats/connect.h"

typedef struct tr_cached_description tr_cached_description;

/* Zeroed is empty. */
typedef struct {
    tr_map by_text;
    tr_arena arena;
    const tr_cached_description *last;
} tr_descriptions;

/* `node` is a tr_event's `description`. The result lasts until tr_descriptions_clear. */
int tr_descriptions_find(tr_descriptions *self, const tr_decoding *decoding, const tr_json *node,
                         const tr_description **found, tr_error *error);
void tr_descriptions_clear(tr_descriptions *self);

static inline bool tr_descriptions_full(const tr_descriptions *self)
{
    return self->arena.size > 16 << 20;
}
