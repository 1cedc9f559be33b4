/* A list of terms over rows: a projection, a SELECT list, or the arguments of joins and aggregates. */
#include "transform/operators/rows/operators.h"

enum { PREFETCH_ROWS = 8 };

static void copy_untouched(tr_rowset *rowset, const tr_term *terms, size_t width)
{
    rowset->copied.count = 0;
    for (size_t i = 0; i < width; i++)
        TR_PUSH(rowset->copied, terms[i].untouched ? tr_expression_input_index(terms[i].expression) : -1);
    const int32_t *copied = rowset->copied.items;
    for (size_t k = 0, count = rowset->selected; k < count; k++) {
        const tr_value *row = rowset->cells[rowset->selection[k]];
        tr_value *out = rowset->outputs[rowset->selection[k]];
        /* Another core wrote the rows. */
        const tr_value *later = rowset->cells[rowset->selection[TR_MIN(k + PREFETCH_ROWS, count - 1)]];
        for (size_t i = 0; out != row && i < width; i++) {
            if (copied[i] >= 0) {
                __builtin_prefetch(&later[copied[i]]);
                out[i] = row[copied[i]];
            }
        }
    }
}

/* Fills rowset->results. */
static int compute(tr_rowset *rowset, const tr_term *term, tr_error *error)
{
    if (!(term->tolerates & TR_OLD_SKIPPED))
        return tr_evaluate(rowset->evaluator, term->expression, rowset->selection, rowset->selected, rowset->results,
                           error);
    uint32_t *new_rows = tr_arena_take(rowset->arena, rowset->selected * sizeof *new_rows);
    size_t count = 0;
    for (size_t k = 0; k < rowset->selected; k++) {
        uint32_t row = rowset->selection[k];
        rowset->results[row] = (tr_value){.state = TR_ABSENT};
        if (rowset->images[row]->weight > 0)
            new_rows[count++] = row;
    }
    return tr_evaluate(rowset->evaluator, term->expression, new_rows, count, rowset->results, error);
}

int tr_project(tr_rowset *rowset, const tr_term *terms, size_t width, tr_error *error)
{
    const uint32_t *selection = rowset->selection;
    const tr_value *results = rowset->results;
    tr_value *const *outputs = rowset->outputs;
    copy_untouched(rowset, terms, width);
    for (size_t i = 0; i < width; i++) {
        bool computed = !terms[i].untouched;
        if (computed)
            TR_TRY(compute(rowset, &terms[i], error));
        else if (terms[i].tolerates == TR_ANY_ABSENT)
            continue;
        for (size_t k = 0, count = rowset->selected; k < count; k++) {
            tr_value *cell = &outputs[selection[k]][i];
            if (computed)
                *cell = results[selection[k]];
            if (TR_UNLIKELY(cell->state == TR_ABSENT || cell->state == TR_FAILED) &&
                tr_rowset_tolerates(rowset, selection[k], &terms[i], cell) && computed)
                *cell = (tr_value){.state = TR_ABSENT};
        }
    }
    return 0;
}

int tr_project_records(tr_rowset *rowset, const tr_terms *terms, bool passes_rows, tr_error *error)
{
    size_t width = terms->count, kept = 0, total = rowset->loaded + rowset->rest;
    uint32_t *selection = rowset->selection;
    tr_records *const *images = rowset->images;
    tr_value **outputs = rowset->outputs;
    for (size_t k = 0, count = rowset->selected; k < count; k++) {
        uint32_t row = selection[k];
        tr_records *image = images[row];
        if (TR_UNLIKELY(image->failure != NULL))
            continue;
        tr_value *record = (tr_value *)rowset->cells[row];
        if (image->count) {
            record = (tr_value *)&image->cells[image->count * width];
        } else if (!passes_rows) {
            /* An image's records lie together, so its first makes room for all that may follow. */
            size_t end = row + 1;
            while (end < total && images[end] == image)
                end++;
            record = tr_arena_take(rowset->arena, (end - row) * width * sizeof *record);
        }
        if (image->count++ == 0)
            image->cells = record;
        outputs[row] = record;
        selection[kept++] = row;
    }
    rowset->selected = kept;
    return tr_project(rowset, terms->items, width, error);
}
