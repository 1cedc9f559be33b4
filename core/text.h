/*
 * The text form of values: what a TR_TEXT cell holds, and what a database sink is sent.
 *
 * It is PostgreSQL's, under DateStyle ISO, TimeZone UTC, hex bytea and shortest floats: `t`, `\x00ff`,
 * `2031-04-05 06:07:08.12+00`, `{1,NULL}`. A MAP, a ROW and a VARIANT are JSON. A source leaves a cell as text
 * where it can, so that a column which no expression reads is never decoded, and cannot be altered.
 */
#pragma once

#include "core/type.h"

/* Decodes a TR_TEXT cell; any other cell is copied. `value` may be `cell`. What cannot be held is a TR_DATA error. */
int tr_text_decode(const tr_type *type, const tr_value *cell, tr_arena *arena, tr_value *value, tr_error *error);
/* Appends the text form of a TR_SET or TR_TEXT cell, with no quoting or escapes around it. */
void tr_text_print(tr_buffer *out, const tr_type *type, const tr_value *cell);
