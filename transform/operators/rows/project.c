/* A list of terms over rows: a projection, a SELECT list, or the arguments of joins and aggregates. */
#include "transform/operators/rows/operators.h"

enum { PREFETCH_ROWS = 8 };

static void copy_untouched(tr_chunk *chunk, const tr_term *terms, size_t width)
{
    chunk->copied.count = 0;
    for (size_t i = 0; i < width; i++)
        TR_PUSH(chunk->copied, terms[i].untouched ? tr_expression_input_index(terms[i].expression) : -1);
    const int32_t *copied = chunk->copied.items;
    for (size_t k = 0, count = chunk->selected; k < count; k++) {
        const tr_value *row = chunk->cells[chunk->selection[k]];
        tr_value *out = chunk->outputs[chunk->selection[k]];
        /* Another core wrote the rows. */
        const tr_value *later = chunk->cells[chunk->selection[TR_MIN(k + PREFETCH_ROWS, count - 1)]];
        for (size_t i = 0; out != row && i < width; i++) {
            if (copied[i] >= 0) {
                __builtin_prefetch(&later[copied[i]]);
                out[i] = row[copied[i]];
            }
        }
    }
}

/* Fills chunk->results. */
static int compute(tr_chunk *chunk, const tr_term *term, tr_error *error)
{
    if (!(term->tolerates & TR_OLD_SKIPPED))
        return tr_evaluate(chunk->evaluator, term->expression, chunk->selection, chunk->selected, chunk->results,
                           error);
    uint32_t *new_rows = tr_arena_take(chunk->arena, chunk->selected * sizeof *new_rows);
    size_t count = 0;
    for (size_t k = 0; k < chunk->selected; k++) {
        uint32_t row = chunk->selection[k];
        chunk->results[row] = (tr_value){.state = TR_ABSENT};
        if (chunk->images[row]->weight > 0)
            new_rows[count++] = row;
    }
    return tr_evaluate(chunk->evaluator, term->expression, new_rows, count, chunk->results, error);
}

int tr_project(tr_chunk *chunk, const tr_term *terms, size_t width, tr_error *error)
{
    const uint32_t *selection = chunk->selection;
    const tr_value *results = chunk->results;
    tr_value *const *outputs = chunk->outputs;
    copy_untouched(chunk, terms, width);
    for (size_t i = 0; i < width; i++) {
        bool computed = !terms[i].untouched;
        if (computed)
            TR_TRY(compute(chunk, &terms[i], error));
        else if (terms[i].tolerates == TR_ANY_ABSENT)
            continue;
        for (size_t k = 0, count = chunk->selected; k < count; k++) {
            tr_value *cell = &outputs[selection[k]][i];
            if (computed)
                *cell = results[selection[k]];
            if (TR_UNLIKELY(cell->state == TR_ABSENT || cell->state == TR_FAILED) &&
                tr_chunk_tolerates(chunk, selection[k], &terms[i], cell) && computed)
                *cell = (tr_value){.state = TR_ABSENT};
        }
    }
    return 0;
}

int tr_project_records(tr_chunk *chunk, const tr_terms *terms, bool passes_rows, tr_error *error)
{
    size_t width = terms->count, kept = 0, total = chunk->loaded + chunk->rest;
    uint32_t *selection = chunk->selection;
    tr_records *const *images = chunk->images;
    tr_value **outputs = chunk->outputs;
    for (size_t k = 0, count = chunk->selected; k < count; k++) {
        uint32_t row = selection[k];
        tr_records *image = images[row];
        if (TR_UNLIKELY(image->failure != NULL))
            continue;
        tr_value *record = (tr_value *)chunk->cells[row];
        if (image->count) {
            record = (tr_value *)&image->cells[image->count * width];
        } else if (!passes_rows) {
            /* An image's records lie together, so its first makes room for all that may follow. */
            size_t end = row + 1;
            while (end < total && images[end] == image)
                end++;
            record = tr_arena_take(chunk->arena, (end - row) * width * sizeof *record);
        }
        if (image->count++ == 0)
            image->cells = record;
        outputs[row] = record;
        selection[kept++] = row;
    }
    chunk->selected = kept;
    return tr_project(chunk, terms->items, width, error);
}
