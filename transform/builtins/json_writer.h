/*
 * The JSON that SQL makes, which is PostgreSQL's. It differs from the formats' (core/types/value_json.h) in how it
 * shows times and bytes, and in that a column of json stays JSON.
 */
#pragma once

#include "core/json/json_reader.h"
#include "core/types/type.h"
#include "core/types/zone.h"

#define TR_JSON_NULL_KEY "a key in JSON cannot be NULL"

/* Appends a TR_SET or TR_NULL value. An instant is shown in `zone`. */
void tr_sql_json_add(tr_buffer *out, const tr_type *type, const tr_value *value, const tr_zone *zone);
/* Appends a value as a string, and a colon. */
void tr_sql_json_key(tr_buffer *out, const tr_type *type, const tr_value *key, const tr_zone *zone);

static inline bool tr_json_can_be_key(const tr_type *type)
{
    return !tr_kind_is_nested(type->kind) && type->kind != TR_VARIANT && !type->json;
}

/* A copy of a node as a VARIANT. Overwrites `scratch`. */
tr_value tr_json_node_value(const tr_json *node, tr_buffer *scratch, tr_arena *arena);
/* The same as a STRING, in which a string has no quotes. */
tr_value tr_json_node_text(const tr_json *node, tr_arena *arena);
