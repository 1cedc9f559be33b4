#include "transform/operators/dataflow/frames.h"

#include "core/types/compare.h"
#include "core/types/datetime.h"
#include "transform/operators/groups/sum.h"

/* False for NULL and the infinities, which are at no distance from anything. */
static bool measure(const tr_vertex *over, const tr_frame_row *row, tr_decimal *position)
{
    const tr_value *value = &row->cells[over->order.measured];
    tr_kind kind = over->table->columns[over->order.measured].type->kind;
    if (value->state != TR_SET || (kind >= TR_DATE && tr_is_infinite(value->i64)))
        return false;
    *position = kind == TR_DECIMAL ? *value->decimal
                : kind < TR_DATE   ? (tr_decimal){value->i64}
                : kind == TR_DATE  ? (tr_decimal){(tr_int128)value->i64 * TR_SECONDS_PER_DAY}
                                   : (tr_decimal){tr_nanos_of(value), 9};
    return true;
}

/* Negative if `other` lies before this edge of the row's frame, 0 if at it, and positive if after it. */
static int side_of(const tr_vertex *over, const tr_over_function *function, const tr_edge_plan *edge,
                   const tr_frame_row *row, const tr_frame_row *other)
{
    if (edge->kind == TR_UNBOUNDED_PRECEDING || edge->kind == TR_UNBOUNDED_FOLLOWING)
        return edge->kind == TR_UNBOUNDED_PRECEDING ? 1 : -1;
    if (function->by_rows)
        return (other->number - row->number > edge->rows) - (other->number - row->number < edge->rows);
    tr_decimal from, to, distance;
    if (edge->kind == TR_CURRENT_ROW || !measure(over, row, &from) || !measure(over, other, &to))
        return tr_bytes_order(other->order, row->order);
    bool descends = over->order.order.items[0]->descending;
    if (!tr_decimal_subtract(descends ? &from : &to, descends ? &to : &from, TR_BEST_SCALE, &distance))
        return tr_bytes_order(other->order, row->order);
    return tr_decimal_compare(&distance, &edge->distance);
}

static bool has_frame(const tr_over_function *function)
{
    return function->kind >= TR_OVER_COUNT;
}

/* LAST_VALUE needs no more than the row at its frame's end, but is simplest with a carry like the others. */
static bool carries(const tr_over_function *function)
{
    return function->start.kind == TR_UNBOUNDED_PRECEDING;
}

bool tr_frames_reach(const tr_vertex *over, const tr_frame_row *row, const tr_frame_row *other)
{
    for (size_t i = 0; i < over->order.functions.count; i++) {
        const tr_over_function *function = &over->order.functions.items[i];
        if (!has_frame(function))
            continue;
        int to_end = side_of(over, function, &function->end, row, other);
        if (other->number > row->number ? to_end <= 0
            : carries(function)         ? to_end > 0
                                        : side_of(over, function, &function->start, row, other) >= 0)
            return true;
    }
    return false;
}

bool tr_frames_only_carry(const tr_vertex *over)
{
    for (size_t i = 0; i < over->order.functions.count; i++) {
        const tr_over_function *function = &over->order.functions.items[i];
        if (has_frame(function) && !(carries(function) && function->end.kind == TR_CURRENT_ROW))
            return false;
    }
    return true;
}

bool tr_frames_look_ahead(const tr_vertex *over)
{
    for (size_t i = 0; i < over->order.functions.count; i++) {
        const tr_over_function *function = &over->order.functions.items[i];
        if (has_frame(function) && (!function->by_rows || function->end.kind > TR_CURRENT_ROW))
            return true;
    }
    return false;
}

/* What a function has gathered from some rows. */
typedef struct {
    const tr_over_function *function;
    const tr_type *type; /* of its argument */
    int64_t count;       /* of the rows or the values; for FIRST_VALUE and LAST_VALUE, 1 if there is any row */
    tr_value value;
    tr_sum sum;
} gathering;

static bool adds_up(const tr_over_function *function)
{
    return function->kind == TR_OVER_SUM || function->kind == TR_OVER_AVG;
}

static void load(gathering *self, tr_bytes carry, tr_arena *arena)
{
    self->count = 0;
    self->value = tr_null_value();
    if (adds_up(self->function))
        tr_sum_load(&self->sum, carry);
    else if (carry.length && self->function->kind == TR_OVER_COUNT)
        self->count = tr_unpack_integer(&carry);
    else if ((self->count = carry.length > 0))
        self->value = tr_unpack(&carry, self->type, arena);
}

static void save(const gathering *self, tr_buffer *out)
{
    if (adds_up(self->function))
        tr_sum_save(&self->sum, out);
    else if (self->function->kind == TR_OVER_COUNT)
        tr_pack_integer(out, self->count);
    else if (self->count)
        tr_pack(out, self->type, &self->value);
}

/* Only counts and sums can take a row out. */
static void gather(gathering *self, const tr_frame_row *row, int sign)
{
    tr_over_kind kind = self->function->kind;
    const tr_value *value = self->function->argument < 0 ? &(tr_value){0} : &row->cells[self->function->argument];
    if (kind >= TR_OVER_FIRST_VALUE) {
        self->value = kind == TR_OVER_LAST_VALUE || !self->count ? *value : self->value;
        self->count = 1;
    } else if (value->state == TR_NULL) {
        return;
    } else if (kind == TR_OVER_COUNT) {
        self->count += sign;
    } else if (adds_up(self->function)) {
        tr_sum_add(&self->sum, self->type->kind, value, sign);
    } else if (!self->count || (tr_value_compare(self->type, value, &self->value) > 0) == (kind == TR_OVER_MAX)) {
        self->value = *value;
        self->count = 1;
    }
}

static int value_of(const tr_vertex *over, const gathering *self, tr_arena *arena, tr_value *value, tr_error *error)
{
    const tr_over_function *function = self->function;
    *value = function->kind == TR_OVER_COUNT ? tr_integer_value(self->count) : self->value;
    if (!adds_up(function) || tr_sum_value(&self->sum, function->kind == TR_OVER_AVG, function->type, arena, value))
        return 0;
    return tr_fail(error, TR_DATA, "view %s: a sum over a frame is out of range for %s", over->table->full_name,
                   tr_type_name(arena, function->type));
}

/* Brings a gathering of the rows up to `end` to those from `start`, given that it begins at `was`. */
static void drop_rows(gathering *self, const tr_frame_row *rows, size_t was, size_t start, size_t end, tr_arena *arena)
{
    tr_over_kind kind = self->function->kind;
    bool anew = start >= end || kind == TR_OVER_FIRST_VALUE;
    for (size_t i = was; i < start && !anew && kind != TR_OVER_LAST_VALUE; i++) {
        const tr_value *value = &rows[i].cells[TR_MAX(self->function->argument, 0)];
        if (kind <= TR_OVER_AVG)
            gather(self, &rows[i], -1);
        else
            anew = value->state != TR_NULL && tr_value_equal(self->type, value, &self->value);
    }
    if (!anew)
        return;
    load(self, (tr_bytes){0}, arena);
    for (size_t i = start; i < (kind == TR_OVER_FIRST_VALUE ? TR_MIN(start + 1, end) : end); i++)
        gather(self, &rows[i], 1);
}

static int compute_framed(const tr_vertex *over, const tr_frame_run *run, size_t index, tr_bytes anchor,
                          tr_error *error)
{
    const tr_over_function *function = &over->order.functions.items[index];
    const tr_frame_row *rows = run->rows;
    gathering self;
    self.function = function;
    self.type = function->argument < 0 ? NULL : over->table->columns[function->argument].type;
    size_t start = run->anchored, end = start;
    load(&self, anchor, run->arena);
    for (size_t i = run->first; i < run->end; i++) {
        while (end < run->count && side_of(over, function, &function->end, &rows[i], &rows[end]) <= 0)
            gather(&self, &rows[end++], 1);
        size_t was = start;
        while (start < end && side_of(over, function, &function->start, &rows[i], &rows[start]) < 0)
            start++;
        if (start > was)
            drop_rows(&self, rows, was, start, end, run->arena);
        TR_TRY(value_of(over, &self, run->arena, &rows[i].cells[over->order.kept.count + index], error));
    }
    tr_buffer *saved = run->saved;
    load(&self, anchor, run->arena);
    for (size_t i = run->anchored; i < run->end; i++) {
        saved->length = 0;
        if (carries(function)) {
            gather(&self, &rows[i], 1);
            save(&self, saved);
        }
        if (i >= run->first)
            tr_pack_blob(&run->carries[i - run->first], tr_buffer_bytes(saved));
    }
    return 0;
}

static void compute_rank(const tr_vertex *over, const tr_frame_run *run, size_t index, tr_bytes anchor)
{
    tr_over_kind kind = over->order.functions.items[index].kind;
    int64_t rank = anchor.length ? tr_unpack_integer(&anchor) : 0,
            count = anchor.length ? tr_unpack_integer(&anchor) : 0;
    tr_buffer *saved = run->saved;
    for (size_t i = run->anchored; i < run->end; i++) {
        count += kind == TR_OVER_RANK;
        if (kind == TR_OVER_ROW_NUMBER || !i || tr_bytes_order(run->rows[i - 1].order, run->rows[i].order) != 0)
            rank = kind == TR_OVER_RANK ? count : rank + 1;
        if (i < run->first)
            continue;
        run->rows[i].cells[over->order.kept.count + index] = tr_integer_value(rank);
        saved->length = 0;
        tr_pack_integer(saved, rank);
        tr_pack_integer(saved, count);
        tr_pack_blob(&run->carries[i - run->first], tr_buffer_bytes(saved));
    }
}

static bool is_later(const tr_type *type, const tr_value *time, const tr_type *end_type, const tr_value *end)
{
    tr_value midnight = {.i64 = tr_is_infinite(time->i64) ? time->i64 : time->i64 * TR_SECONDS_PER_DAY};
    return tr_value_compare(end_type, type->kind == TR_DATE && end_type->kind != TR_DATE ? &midnight : time, end) > 0;
}

/* A row starts a session if it is later than the end that the row before it would give. It carries both on. */
static void compute_session(const tr_vertex *over, const tr_frame_run *run, size_t index, tr_bytes anchor)
{
    const tr_over_function *function = &over->order.functions.items[index];
    const tr_type *end_type = over->table->columns[function->argument].type;
    tr_value start = tr_unpack(&anchor, function->type, run->arena), end = tr_unpack(&anchor, end_type, run->arena);
    for (size_t i = run->anchored; i < run->end; i++) {
        tr_value *cells = run->rows[i].cells, time = cells[over->order.measured];
        if (end.state != TR_SET || is_later(function->type, &time, end_type, &end))
            start = time;
        end = cells[function->argument];
        if (i < run->first)
            continue;
        cells[over->order.kept.count + index] = start;
        run->saved->length = 0;
        tr_pack(run->saved, function->type, &start);
        tr_pack(run->saved, end_type, &end);
        tr_pack_blob(&run->carries[i - run->first], tr_buffer_bytes(run->saved));
    }
}

int tr_frames_compute(const tr_vertex *over, const tr_frame_run *run, tr_error *error)
{
    tr_bytes carry = run->anchored ? run->rows->carry : (tr_bytes){0};
    for (size_t i = 0; i < over->order.functions.count; i++) {
        tr_bytes own = carry.length ? tr_unpack_blob(&carry) : carry;
        if (has_frame(&over->order.functions.items[i]))
            TR_TRY(compute_framed(over, run, i, own, error));
        else if (over->order.functions.items[i].kind == TR_OVER_SESSION)
            compute_session(over, run, i, own);
        else
            compute_rank(over, run, i, own);
    }
    return 0;
}
