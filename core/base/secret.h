/* Values that come from the environment or a systemd credential, and must never be printed or stored. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/error.h"

/* The file NAME in $CREDENTIALS_DIRECTORY, else $NAME. The value lives as long as the process, and is masked. */
int tr_secret_read(const char *name, const char **value, tr_error *error);
/* Appends `text` with each ${NAME} replaced. $${ stands for a literal ${. */
int tr_secret_expand(tr_buffer *out, const char *text, tr_error *error);
/* Appends `text` as it may be shown or stored: each value read so far becomes ${NAME}, and a byte that is not UTF-8
 * becomes a question mark. */
void tr_secret_mask(tr_buffer *out, const char *text);
/* Overwrites each occurrence of `value`, which may be NULL, with asterisks. This is for secrets that masking does not
 * know: those that are written in the file, or are only part of a variable. */
void tr_secret_blot_out(char *text, size_t length, const char *value);
