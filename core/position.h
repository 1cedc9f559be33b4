/*
 * A position: how far a pipeline has come, as a map from keys to UTF-8 text that only its writer understands. A sink
 * stores it with the data. Keys that start with "pipeline:" are the pipeline's; all others are the source's, which
 * may also keep its catalog and copy progress here. Each writer gives its values a version, and refuses a newer one.
 */
#pragma once

#include "core/map.h"
#include "core/store.h"

/* The one entry that sinks read: it is there from a source's first TR_COPY_BEGIN until its tables agree. */
#define TR_POSITION_COPYING "copying"

/* Zeroed is empty. */
typedef struct {
    tr_map entries;
} tr_position;

/* Copies both. A NULL value records that the entry is removed. */
void tr_position_set(tr_position *position, const char *key, const char *value);
/* NULL if the entry is missing or removed. */
const char *tr_position_get(const tr_position *position, const char *key);
size_t tr_position_count(const tr_position *position);
/* The value of a removed entry is NULL. */
void tr_position_at(const tr_position *position, size_t index, const char **key, const char **value);
void tr_position_clear(tr_position *position);
TR_DEFINE_AUTO_VALUE(tr_position, tr_position_clear)

/* For sinks that cannot hold a position themselves. These use the store's keys that start with "position/". */
int tr_position_load(tr_store *store, tr_position *position, tr_error *error);
/* Writes the changed entries; the caller commits. */
int tr_position_save(tr_store *store, const tr_position *changes, tr_error *error);
