#include "transform/operators/rows/rows.h"

void tr_image_fail(tr_records *image, const tr_cause *cause)
{
    image->failure = image->failure ? image->failure : cause;
    image->count = 0;
}

void tr_rows_grow(tr_rows *rows)
{
    rows->capacity = TR_MAX(2 * rows->capacity, 16);
    rows->cells = tr_realloc((void *)rows->cells, rows->capacity * sizeof *rows->cells);
    rows->images = tr_realloc((void *)rows->images, rows->capacity * sizeof *rows->images);
}

void tr_rows_free(tr_rows *rows)
{
    free((void *)rows->cells);
    free((void *)rows->images);
}

int tr_rowset_open(tr_rowset *self, const tr_program *program, size_t limit, int stop_fd, tr_error *error)
{
    *self = (tr_rowset){.limit = limit};
    return tr_evaluator_open(program, stop_fd, &self->evaluator, error);
}

void tr_rowset_close(tr_rowset *self)
{
    tr_evaluator_close(self->evaluator);
    free(self->selection);
    free(self->results);
    free((void *)self->outputs);
    free(self->copied.items);
}

void tr_rowset_start(tr_rowset *self, const tr_rows *rows, tr_arena *arena)
{
    self->cells = rows->cells;
    self->images = rows->images;
    self->loaded = 0;
    self->rest = rows->count;
    self->arena = arena;
}

bool tr_rowset_next(tr_rowset *self)
{
    if (!self->rest)
        return false;
    self->cells += self->loaded;
    self->images += self->loaded;
    size_t count = self->selected = self->loaded = TR_MIN(self->rest, self->limit);
    self->rest -= count;
    if (count > self->capacity) {
        self->capacity = TR_MAX(count, 2 * self->capacity);
        self->selection = tr_realloc(self->selection, self->capacity * sizeof *self->selection);
        self->results = tr_realloc(self->results, self->capacity * sizeof *self->results);
        self->outputs = tr_realloc((void *)self->outputs, self->capacity * sizeof *self->outputs);
    }
    for (uint32_t i = 0; i < count; i++)
        self->selection[i] = i;
    tr_evaluator_load(self->evaluator, self->cells, count, self->arena);
    return true;
}

bool tr_rowset_tolerates(tr_rowset *self, uint32_t row, const tr_term *term, const tr_value *value)
{
    tr_records *image = self->images[row];
    bool old = image->weight < 0, absent = value->state == TR_ABSENT;
    if (term->tolerates & (absent ? (old ? TR_OLD_ABSENT : TR_NEW_ABSENT) : (old ? TR_OLD_FAILED : 0)))
        return true;
    if (image->failure)
        return false;
    const tr_cause *cause = absent ? tr_cause_new(self->arena, "a value is needed that the source did not send; have "
                                                               "it send whole old rows, as PostgreSQL does under "
                                                               "REPLICA IDENTITY FULL")
                                   : tr_cause_of(value);
    if (term->name)
        cause = tr_cause_after(
            self->arena, tr_arena_format(self->arena, "in %s%s, ", term->name, old ? " of the old row" : ""), cause);
    tr_image_fail(image, cause);
    image->lacking = absent;
    return false;
}
