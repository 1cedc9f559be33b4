/* Bytes as base64 and as hex. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "core/types/value.h"

/* The standard alphabet, padded, on one line. */
void tr_base64_add(tr_buffer *out, const void *bytes, size_t length);
/* Padding is optional, and white space is skipped. False if the text is not base64. */
bool tr_base64_decode(const char *text, size_t length, tr_arena *arena, tr_value *bytes);

/* Lower case. The first writes 2 * length bytes and no NUL, and returns the end. */
char *tr_hex_print(char *out, const void *bytes, size_t length);
void tr_hex_add(tr_buffer *out, const void *bytes, size_t length);
/* Either case. False if the text is not pairs of hex digits. The first writes length / 2 bytes. */
bool tr_hex_read(char *out, const char *text, size_t length);
bool tr_hex_decode(const char *text, size_t length, tr_arena *arena, tr_value *bytes);
