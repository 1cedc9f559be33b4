/*
 * What operators pass to each other: rows, each of which belongs to an image, the old or the new row of one change.
 *
 * A row has its image's weight, -1 or +1. A row that cannot be computed fails its whole image, and no other. Operators
 * work on a rowset of rows at a time, and share its evaluator, so a cell is decoded once however many of them read it.
 */
#pragma once

#include "core/cdc/batch.h"
#include "transform/operators/view/plan.h"

/* One image, and the records that it gives. */
typedef struct {
    const tr_value *cells; /* record by record */
    uint32_t count;
    int8_t weight;           /* -1 for an old row, +1 for a new one; 0 if the change has no such image */
    bool doubtful;           /* an old row that may have passed the conditions, whatever they say of it now */
    bool lacking;            /* the failure is that the change left a cell out */
    const tr_cause *failure; /* why it cannot be computed; it then has no records */
} tr_records;

typedef struct {
    const tr_change *change;
    tr_records before, after;
} tr_view_step;

/* Only for an image that is part of a step. */
static inline tr_view_step *tr_step_of(tr_records *image)
{
    size_t offset = image->weight < 0 ? offsetof(tr_view_step, before) : offsetof(tr_view_step, after);
    return (void *)((char *)image - offset);
}

#define TR_NOT_AN_INSERT "the view is append-only, and this is an update or a delete"

/* The first failure counts. */
void tr_image_fail(tr_records *image, const tr_cause *cause);

/* In the order of their images. Zeroed is empty. */
typedef struct {
    const tr_value **cells;
    tr_records **images;
    size_t count, capacity;
} tr_rows;

void tr_rows_grow(tr_rows *rows);
void tr_rows_free(tr_rows *rows);
TR_DEFINE_AUTO_VALUE(tr_rows, tr_rows_free)

static inline void tr_rows_add(tr_rows *rows, const tr_value *cells, tr_records *image)
{
    if (TR_UNLIKELY(rows->count == rows->capacity))
        tr_rows_grow(rows);
    rows->cells[rows->count] = cells;
    rows->images[rows->count++] = image;
}

/* A window that moves over some rows, with its rows loaded into an evaluator. One thread's. */
typedef struct {
    const tr_value *const *cells;
    tr_records *const *images;
    size_t loaded, rest; /* how many rows are in it, and how many follow */
    uint32_t *selection; /* those that no operator has dropped */
    size_t selected;

    tr_evaluator *evaluator;
    tr_arena *arena;    /* for computed values and failures */
    tr_value *results;  /* room for a value for each row */
    tr_value **outputs; /* for each row, where tr_project writes */
    size_t limit, capacity;
    TR_LIST(int32_t) copied; /* working memory of tr_project */
} tr_rowset;

/* A rowset has at most `limit` rows. Close it even if this fails. */
int tr_rowset_open(tr_rowset *rowset, const tr_program *program, size_t limit, int stop_fd, tr_error *error);
/* Borrows the rows. Then each tr_rowset_next loads some, until it returns false. */
void tr_rowset_start(tr_rowset *rowset, const tr_rows *rows, tr_arena *arena);
bool tr_rowset_next(tr_rowset *rowset);
/* For a term's value that is absent or failed: returns whether the term tolerates that, and else fails the image. */
bool tr_rowset_tolerates(tr_rowset *rowset, uint32_t row, const tr_term *term, const tr_value *value);
void tr_rowset_close(tr_rowset *rowset);
