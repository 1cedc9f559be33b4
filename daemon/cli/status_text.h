/* The object that `status --json` prints, as text for people. */
#pragma once

#include "core/base/buffer.h"
#include "core/json/members.h"

/* Fits one screen however many tables there are, with what is wrong first. */
void tr_status_add_summary(tr_buffer *out, json_t *status);
void tr_status_add_all(tr_buffer *out, json_t *status);
