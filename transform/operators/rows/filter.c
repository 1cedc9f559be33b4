/* WHERE, HAVING and a rule's filter. */
#include "transform/operators/rows/operators.h"

/* Where a condition may be unknown, an old row is kept, since the sink may have it, and a new one is dropped. */
static int test(tr_rowset *rowset, const tr_term *condition, tr_error *error)
{
    uint32_t *selection = rowset->selection;
    TR_TRY(tr_evaluate(rowset->evaluator, condition->expression, selection, rowset->selected, rowset->results, error));
    size_t kept = 0;
    for (size_t i = 0, count = rowset->selected; i < count; i++) {
        uint32_t row = selection[i];
        const tr_value *result = &rowset->results[row];
        bool passes = (result->state == TR_SET && result->i64) | rowset->images[row]->doubtful;
        if (TR_UNLIKELY(result->state > TR_NULL))
            passes = tr_rowset_tolerates(rowset, row, condition, result) && rowset->images[row]->weight < 0;
        selection[kept] = row;
        kept += passes;
    }
    rowset->selected = kept;
    return 0;
}

int tr_filter(tr_rowset *rowset, const tr_terms *conditions, uint32_t depth, tr_error *error)
{
    for (size_t i = 0; i < conditions->count; i++)
        if (conditions->items[i].depth == depth)
            TR_TRY(test(rowset, &conditions->items[i], error));
    return 0;
}
