/* Events that are put aside: in memory up to a limit, and beyond that in a file with no name. Zeroed is empty. */
#pragma once

#include <stdio.h>

#include "connectors/mysql/binlog/events.h"

typedef struct {
    FILE *file;
    uint64_t filed; /* the bytes in the file; the rest are in `tail` */
    tr_buffer tail;
} tr_my_tape;

static inline uint64_t tr_my_tape_length(const tr_my_tape *tape)
{
    return tape->filed + tape->tail.length;
}

/* The file is made in `directory` when it is first needed. */
int tr_my_tape_add(tr_my_tape *tape, const char *directory, const tr_my_event *event, tr_error *error);
/* Forgets what was added since the tape had this length. */
void tr_my_tape_cut(tr_my_tape *tape, uint64_t length);
int tr_my_tape_play(const tr_my_tape *tape, tr_my_event_visitor *visit, void *context, tr_error *error);
void tr_my_tape_clear(tr_my_tape *tape);
TR_DEFINE_AUTO_VALUE(tr_my_tape, tr_my_tape_clear)
