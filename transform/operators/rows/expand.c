/* Table functions, UNNEST and windows. */
#include "core/types/datetime.h"
#include "core/types/decimal.h"
#include "transform/operators/rows/operators.h"

/* No further step is begun once there are this many joined rows. */
enum { ROW_BUDGET = 32768 };

static void unnest(const tr_join *join, const tr_value *list, tr_emitted *emitted)
{
    for (uint32_t i = 0; i < list->length; i++) {
        const tr_value *element = &list->items[i];
        for (uint32_t field = 0; field < join->row->field_count; field++) {
            if (join->spreads)
                TR_PUSH(emitted->cells, element->state == TR_NULL ? *element : element->items[field]);
            else
                TR_PUSH(emitted->cells, element[(size_t)field * list->length]);
        }
    }
}

static tr_int128 floor_to(tr_int128 number, tr_int128 unit)
{
    /* Dividing a machine word takes no call. */
    tr_int128 rest =
        number == (int64_t)number && unit == (int64_t)unit ? (int64_t)number % (int64_t)unit : number % unit;
    return number - (rest < 0 ? rest + unit : rest);
}

/* Windows are counted from 1970-01-01 00:00, plus the offset. False if one would lie outside the calendar. */
static bool add_windows(const tr_join *join, const tr_value *time, tr_emitted *emitted)
{
    tr_int128 at = tr_nanos_of(time);
    if (tr_is_infinite(time->i64) || !tr_seconds_in_range(tr_value_of_nanos(at - join->size).i64) ||
        !tr_seconds_in_range(tr_value_of_nanos(at + join->size).i64))
        return false;
    if (join->cumulates) {
        tr_int128 start = floor_to(at - join->offset, join->size) + join->offset;
        for (tr_int128 end = start + floor_to(at - start, join->slide); end < start + join->size;) {
            TR_PUSH(emitted->cells, tr_value_of_nanos(start));
            TR_PUSH(emitted->cells, tr_value_of_nanos(end += join->slide));
        }
        return true;
    }
    tr_int128 start = floor_to(at - join->size - join->offset, join->slide) + join->offset + join->slide;
    for (; start <= at; start += join->slide) {
        TR_PUSH(emitted->cells, tr_value_of_nanos(start));
        TR_PUSH(emitted->cells, tr_value_of_nanos(start + join->size));
    }
    return true;
}

/* As tr_function_expand, with one argument for each input. */
static void expand_builtin(const tr_join *join, const tr_value *arguments, size_t count, tr_emitted *emitted,
                           tr_failures *failures)
{
    emitted->cells.count = emitted->ends.count = failures->count = 0;
    for (size_t i = 0, rows = 0; i < count && rows < TR_EXPAND_ROWS; i++) {
        if (arguments[i].state == TR_SET && join->kind == TR_JOIN_UNNEST)
            unnest(join, &arguments[i], emitted);
        else if (arguments[i].state == TR_SET && !add_windows(join, &arguments[i], emitted))
            TR_PUSH(*failures, (tr_failure){(uint32_t)i, "the time is infinite, or too far off to be in a window"});
        rows = emitted->cells.count / join->row->field_count;
        TR_PUSH(emitted->ends, (uint32_t)rows);
    }
}

int tr_expander_open(tr_expander *self, const tr_view_plan *plan, uint32_t depth, int stop_fd, tr_error *error)
{
    const tr_bound_function *function = plan->joins.items[depth - 1].function;
    *self = (tr_expander){plan, depth};
    return function ? tr_function_open(function, stop_fd, &self->function, error) : 0;
}

void tr_expander_close(tr_expander *self)
{
    tr_function_close(self->function);
    tr_emitted_free(&self->emitted);
    free(self->failures.items);
}

/* Joins a row to the fields that it gave, or to NULLs. */
static const tr_value *join_row(const tr_expander *self, const tr_value *row, const tr_value *fields, size_t ordinal,
                                tr_arena *arena)
{
    const tr_view_plan *plan = self->plan;
    uint32_t field_count = plan->joins.items[self->depth - 1].row->field_count;
    tr_value *cells = tr_arena_take(arena, plan->cells.count * sizeof *cells);
    for (size_t i = 0; i < plan->cells.count; i++) {
        const tr_cell_source *source = &plan->cells.items[i];
        cells[i] = source->depth != self->depth || !fields ? row[i]
                   : source->field < field_count           ? fields[source->field]
                                                           : tr_integer_value((int64_t)ordinal);
    }
    return cells;
}

/* Takes in what these rows of the rowset emitted. */
static void take_emitted(tr_expander *self, tr_rowset *rowset, const uint32_t *rows, tr_rows *out, tr_arena *row_arena)
{
    const tr_join *join = &self->plan->joins.items[self->depth - 1];
    for (size_t i = 0; i < self->failures.count; i++)
        tr_image_fail(rowset->images[rows[self->failures.items[i].index]],
                      tr_cause_quoting(rowset->arena, join->text, self->failures.items[i].message,
                                       join->function && join->withheld));
    for (size_t i = 0, start = 0; i < self->emitted.ends.count; start = self->emitted.ends.items[i++]) {
        size_t count = self->emitted.ends.items[i] - start;
        const tr_value *row = rowset->cells[rows[i]];
        tr_records *image = rowset->images[rows[i]];
        self->image_rows = (out->count && image == self->image ? self->image_rows : 0) + count;
        self->image = image;
        if (self->image_rows > TR_EMIT_LIMIT)
            tr_image_fail(
                image, tr_cause_new(rowset->arena,
                                    tr_arena_format(rowset->arena, "%s: the row gives more than the limit of %d rows",
                                                    join->text, TR_EMIT_LIMIT)));
        if (!count && join->outer && !image->failure)
            tr_rows_add(out, join_row(self, row, NULL, 0, row_arena), image);
        for (size_t k = 0; k < count && !image->failure; k++) {
            const tr_value *fields = &self->emitted.cells.items[(start + k) * join->row->field_count];
            tr_rows_add(out, join_row(self, row, fields, k + 1, row_arena), image);
        }
    }
}

int tr_expand(tr_expander *self, tr_rowset *rowset, tr_rows *out, tr_arena *row_arena, tr_view_step **cut,
              tr_error *error)
{
    const tr_join *join = &self->plan->joins.items[self->depth - 1];
    tr_value *arguments = tr_arena_take(row_arena, rowset->selected * join->argument_count * sizeof *arguments);
    for (size_t k = 0; k < rowset->selected; k++)
        rowset->outputs[rowset->selection[k]] = &arguments[k * join->argument_count];
    TR_TRY(tr_project(rowset, join->arguments, join->argument_count, error));
    for (size_t next = 0; next < rowset->selected;) {
        tr_records *image = rowset->images[rowset->selection[next]];
        if (out->count >= ROW_BUDGET && tr_step_of(image) > tr_step_of(out->images[0])) {
            *cut = tr_step_of(image);
            while (tr_step_of(out->images[out->count - 1]) == *cut)
                out->count--;
            break;
        }
        size_t count = 0;
        while (next + count < rowset->selected && !rowset->images[rowset->selection[next + count]]->failure)
            count++;
        if (!count) {
            next++;
            continue;
        }
        const tr_value *rest = &arguments[next * join->argument_count];
        if (join->function)
            TR_TRY(
                tr_function_expand(self->function, rest, count, &self->emitted, rowset->arena, &self->failures, error));
        else
            expand_builtin(join, rest, count, &self->emitted, &self->failures);
        take_emitted(self, rowset, &rowset->selection[next], out, row_arena);
        next += self->emitted.ends.count;
    }
    return 0;
}
