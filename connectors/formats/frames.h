/*
 * Most of a Debezium message is the frame around its rows: a schema before them, and after them a source that differs
 * from an earlier message's only in the digits of its times and positions. A message in a known frame has only its
 * rows parsed. The outcome is always what tr_event_read would give.
 */
#pragma once

#include "connectors/formats/event.h"

typedef struct tr_frames tr_frames;

/* `reader` parses the rows, and outlives the result. */
tr_frames *tr_frames_new(tr_json_reader *reader);
void tr_frames_free(tr_frames *frames);

/* Returns 1, or 0 if the message must be parsed whole. The rows' text is put in `arena`; the rest of the event lasts
 * until the next call. */
int tr_frames_read(tr_frames *frames, const char *text, size_t length, tr_arena *arena, tr_event *event,
                   tr_error *error);
/* Offers a message that was parsed whole. */
void tr_frames_learn(tr_frames *frames, const tr_json *root);
