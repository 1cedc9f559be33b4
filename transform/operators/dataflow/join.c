/*
 * Inner, left, full and mark joins. A change meets the other side's rows of its key, as they are at that moment.
 *
 * A row of an outer side is padded, and its mark is false, while it meets none. Where equal keys are all that the join
 * asks, it meets all the other side's rows of its key. Otherwise each such row has its own count.
 */
#include "transform/operators/dataflow/bucket.h"

enum { OLD, NEW };

/* The old or the new row of the change at hand. */
typedef struct {
    const tr_value *cells; /* NULL if there is none */
    bool has_key;          /* else it is NULL, and meets nothing */
    tr_buffer key, packed;
    int64_t matches;
} image;

typedef struct {
    tr_operator base;
    const tr_join_plan *plan;
    tr_key_values keys[2];
    tr_evaluator *evaluator; /* of the conditions */
    tr_bucket bucket;
    image images[2];
    tr_buffer fault;
} join;

static bool is_outer(const join *self, int side)
{
    return self->plan->kind == TR_REL_FULL || (side == 0 && self->plan->kind != TR_REL_PRODUCT);
}

static uint32_t width_of(const join *self, int side)
{
    return self->plan->sides[side].kept.count;
}

/* Room for a pair, or for a marked row. */
static tr_value *new_row(join *self)
{
    return tr_arena_take(&self->base.arena, (width_of(self, 0) + width_of(self, 1) + 1) * sizeof(tr_value));
}

static tr_value *part_of(const join *self, tr_value *pair, int side)
{
    return side ? pair + width_of(self, 0) : pair;
}

static tr_value *fill(const join *self, tr_value *pair, int side, const tr_value *input_row)
{
    tr_column_set kept = self->plan->sides[side].kept;
    tr_value *cells = part_of(self, pair, side);
    for (uint32_t i = 0; i < kept.count; i++)
        cells[i] = input_row[kept.items[i]];
    return pair;
}

static tr_value *fill_stored(join *self, int side, tr_bytes packed)
{
    const tr_table *input = self->base.vertex->inputs[side]->table;
    tr_column_set kept = self->plan->sides[side].kept;
    tr_value *pair = new_row(self), *cells = part_of(self, pair, side);
    packed = tr_bytes_copy(&self->base.arena, packed);
    for (uint32_t i = 0; i < kept.count; i++)
        cells[i] = tr_unpack(&packed, input->columns[kept.items[i]].type, &self->base.arena);
    return pair;
}

static tr_value *copy_part(join *self, const tr_value *pair, int side)
{
    tr_value *copy = new_row(self);
    memcpy(part_of(self, copy, side), part_of(self, (tr_value *)pair, side), width_of(self, side) * sizeof *pair);
    return copy;
}

/* What an outer side's row gives by itself, made in place: itself with its mark, itself padded, or NULL. */
static tr_value *alone(const join *self, tr_value *pair, int side, int64_t matches)
{
    if (self->plan->kind == TR_REL_MARK) {
        pair[width_of(self, 0)] = tr_integer_value(matches > 0);
        return pair;
    }
    for (uint32_t i = 0; i < width_of(self, !side); i++)
        part_of(self, pair, !side)[i] = tr_null_value();
    return matches ? NULL : pair;
}

/* While it builds, the second side is padded only at the end. */
static bool shows_alone(const join *self, int side)
{
    return is_outer(self, side) && !(side && self->base.building);
}

/* Sets `meets` for each pair, of which the even ones are for the old row and the odd ones for the new. */
static int test_pairs(join *self, int side, tr_value **pairs, bool *meets, tr_error *error)
{
    tr_operator *base = &self->base;
    const tr_bucket_rows *others = self->bucket.page;
    size_t count = 2 * others->count, selected = 0;
    uint32_t *selection = tr_arena_take(&base->arena, count * sizeof *selection);
    tr_value *results = tr_arena_take(&base->arena, count * sizeof *results);
    const tr_cause **causes = TR_NEW(&base->arena, const tr_cause *, count);
    for (uint32_t i = 0; i < count; i++)
        if (meets[i])
            selection[selected++] = i;
    tr_evaluator_load(self->evaluator, (const tr_value *const *)pairs, count, &base->arena);
    for (size_t term = 0, kept = 0; term < self->plan->conditions.count; term++, selected = kept, kept = 0) {
        TR_TRY(tr_evaluate(self->evaluator, self->plan->conditions.items[term].expression, selection, selected, results,
                           error));
        for (size_t k = 0; k < selected; k++) {
            uint32_t i = selection[k];
            causes[i] = results[i].state == TR_FAILED ? tr_cause_of(&results[i]) : NULL;
            meets[i] = results[i].state == TR_SET && results[i].i64;
            selection[kept] = i;
            kept += meets[i];
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        const image *own = &self->images[i % 2];
        if (!causes[i] && !(i % 2 == OLD && own->cells && base->has_faults))
            continue;
        const tr_bytes parts[] = {tr_buffer_bytes(&own->packed), others->items[i / 2].row};
        self->fault.length = 0;
        tr_buffer_add_char(&self->fault, 'p');
        tr_buffer_add(&self->fault, own->key.data, own->key.length);
        for (int k = 0; k < 2; k++)
            tr_buffer_add(&self->fault, parts[k ^ side].data, parts[k ^ side].length);
        int left_out = (i % 2 == OLD ? tr_faults_take : tr_faults_add)(base, tr_buffer_bytes(&self->fault),
                                                                       others->items[i / 2].weight, causes[i], error);
        TR_TRY(left_out);
        meets[i] &= !left_out;
    }
    return 0;
}

/* `met` is how many of this side's rows each of the other's met before the change, where they keep no count. */
static int meet_page(join *self, int side, int64_t met, tr_error *error)
{
    tr_operator *base = &self->base;
    tr_bucket_rows *others = self->bucket.page;
    tr_value **pairs = tr_arena_take(&base->arena, 2 * others->count * sizeof *pairs);
    bool *meets = tr_arena_take(&base->arena, 2 * others->count), counts = self->plan->conditions.count;
    const tr_value *own[] = {self->images[OLD].cells, self->images[NEW].cells};
    for (size_t i = 0; i < others->count; i++) {
        tr_value *pair = pairs[2 * i] = fill_stored(self, !side, others->items[i].row);
        pairs[2 * i + 1] = own[OLD] && own[NEW] ? copy_part(self, pair, !side) : pair;
        for (int age = OLD; age <= NEW; age++)
            if ((meets[2 * i + age] = own[age]))
                fill(self, pairs[2 * i + age], side, own[age]);
    }
    if (counts)
        TR_TRY(test_pairs(self, side, pairs, meets, error));
    for (size_t i = 0; i < others->count; i++) {
        tr_bucket_row *other = &others->items[i];
        const tr_value *rows[2];
        int64_t matches[2] = {counts ? other->matches : met};
        int change = meets[2 * i + NEW] - meets[2 * i + OLD];
        matches[NEW] = matches[OLD] + change;
        self->images[NEW].matches += meets[2 * i + NEW] ? other->weight : 0;
        bool turns = shows_alone(self, !side) && !matches[OLD] != !matches[NEW];
        for (int age = OLD; age <= NEW; age++)
            rows[age] = meets[2 * i + age] && self->plan->kind != TR_REL_MARK ? pairs[2 * i + age]
                        : turns ? alone(self, copy_part(self, pairs[2 * i], !side), !side, matches[age])
                                : NULL;
        for (int64_t copy = 0; (rows[OLD] || rows[NEW]) && copy < other->weight; copy++)
            TR_TRY(tr_operator_emit(base, rows[OLD], rows[NEW], error));
        if (counts && change && is_outer(self, !side)) {
            other->matches = matches[NEW];
            TR_TRY(tr_bucket_recount(&self->bucket, !side, other, error));
        }
    }
    return tr_operator_relieve(base, error);
}

static const tr_value *image_alone(join *self, int side, int age)
{
    const image *own = &self->images[age];
    bool shown = own->cells && (own->has_key ? shows_alone(self, side) : is_outer(self, side));
    return shown ? alone(self, fill(self, new_row(self), side, own->cells), side, own->matches) : NULL;
}

/* For images that have one key. */
static int apply(join *self, int side, tr_error *error)
{
    tr_bucket *bucket = &self->bucket;
    image *old = &self->images[OLD], *new = &self->images[NEW], *any = old->cells ? old : new;
    bool counts = self->plan->conditions.count, marks = self->plan->kind == TR_REL_MARK;
    old->matches = new->matches = 0;
    if (!any->has_key)
        return tr_operator_emit(&self->base, image_alone(self, side, OLD), image_alone(self, side, NEW), error);
    TR_TRY(tr_bucket_load(bucket, tr_buffer_bytes(&any->key), error));
    int64_t met = bucket->sides[side].total, others = bucket->sides[!side].total;
    if (old->cells)
        TR_TRY(tr_bucket_change(bucket, side, tr_buffer_bytes(&old->packed), -1, &old->matches, error));
    old->matches = counts ? old->matches : others;

    /* A padded row goes before its pairs come, and comes after they have gone. */
    bool in_one = marks || !others;
    if (!in_one)
        TR_TRY(tr_operator_emit(&self->base, image_alone(self, side, OLD), NULL, error));
    bool only_counts = marks && !counts && (side == 0 || !met == !(bucket->sides[side].total + (new->cells != NULL)));
    for (int first = 1, found; others && !only_counts && (found = tr_bucket_page(bucket, !side, first, error));
         first = 0)
        TR_TRY(found < 0 ? -1 : meet_page(self, side, met, error));
    new->matches = counts ? new->matches : others;
    TR_TRY(tr_operator_emit(&self->base, in_one ? image_alone(self, side, OLD) : NULL, image_alone(self, side, NEW),
                            error));

    new->matches = counts &&is_outer(self, side) ? new->matches : 0;
    if (new->cells)
        TR_TRY(tr_bucket_change(bucket, side, tr_buffer_bytes(&new->packed), 1, &new->matches, error));
    return tr_bucket_save(bucket, error);
}

/* A row whose key cannot be computed is known by the cells that the join reads. Returns 1 if it is left out. */
static int review_key(join *self, int side, int age, const tr_cause *cause, tr_error *error)
{
    const tr_table *input = self->base.vertex->inputs[side]->table;
    const tr_terms *keys = &self->plan->sides[side].keys;
    const image *own = &self->images[age];
    bool *reads = TR_NEW(&self->base.arena, bool, input->column_count);
    for (size_t i = 0; i < keys->count; i++)
        tr_expression_reads(keys->items[i].expression, reads);
    self->fault.length = 0;
    tr_buffer_add_char(&self->fault, (char)('0' + side));
    tr_buffer_add(&self->fault, own->packed.data, own->packed.length);
    for (uint32_t i = 0; i < input->column_count; i++)
        if (reads[i])
            tr_pack(&self->fault, input->columns[i].type, &own->cells[i]);
    if (age == OLD)
        return tr_faults_take(&self->base, tr_buffer_bytes(&self->fault), 1, cause, error);
    return tr_faults_add(&self->base, tr_buffer_bytes(&self->fault), 1, cause, error) < 0 ? -1 : 1;
}

static int take_image(join *self, int side, int age, const tr_value *cells, tr_error *error)
{
    const tr_join_side_plan *plan = &self->plan->sides[side];
    image *own = &self->images[age];
    const tr_cause *cause = NULL;
    own->has_key = (own->cells = cells);
    own->key.length = own->packed.length = 0;
    if (!cells)
        return 0;
    for (size_t i = 0; i < plan->keys.count; i++) {
        const tr_value *value = tr_key_value(&self->keys[side], i);
        own->has_key &= value->state == TR_SET || self->plan->null_safe[i];
        if (value->state == TR_FAILED)
            cause = tr_cause_of(value);
        else
            tr_pack_canonical(&own->key, tr_expression_type(plan->keys.items[i].expression), value);
    }
    self->keys[side].next++;
    tr_row_pack(&own->packed, self->base.vertex->inputs[side]->table, plan->kept, cells);
    int left_out = cause || (age == OLD && self->base.has_faults) ? review_key(self, side, age, cause, error) : 0;
    own->cells = left_out ? NULL : cells;
    return left_out < 0 ? -1 : 0;
}

static bool same_bytes(const tr_buffer *a, const tr_buffer *b)
{
    return tr_bytes_order(tr_buffer_bytes(a), tr_buffer_bytes(b)) == 0;
}

static int take_change(join *self, int side, const tr_change *change, tr_error *error)
{
    image *old = &self->images[OLD], *new = &self->images[NEW];
    TR_TRY(take_image(self, side, OLD, change->before, error));
    TR_TRY(take_image(self, side, NEW, change->after, error));
    if (old->cells && new->cells && !same_bytes(&old->key, &new->key)) {
        const tr_value *cells = TR_TAKE(new->cells);
        TR_TRY(apply(self, side, error));
        old->cells = NULL;
        new->cells = cells;
    }
    bool changes = old->cells && new->cells ? !same_bytes(&old->packed, &new->packed) : old->cells || new->cells;
    TR_TRY(changes ? apply(self, side, error) : 0);
    return tr_operator_relieve(&self->base, error);
}

static void expect_buckets(join *self, int side)
{
    const tr_terms *terms = &self->plan->sides[side].keys;
    tr_key_values *keys = &self->keys[side];
    for (; keys->next < keys->row_count; keys->next++) {
        tr_buffer *key = tr_operator_key(&self->base, TR_KEY_BUCKET, (tr_bytes){0});
        for (size_t i = 0; i < terms->count && tr_key_value(keys, i)->state != TR_FAILED; i++)
            tr_pack_canonical(key, tr_expression_type(terms->items[i].expression), tr_key_value(keys, i));
        tr_store_expect(self->base.store, tr_buffer_bytes(key));
    }
    keys->next = 0;
}

static int join_push(tr_operator *base, int side, const tr_change *changes, size_t count, tr_error *error)
{
    join *self = (join *)base;
    for (size_t i = 0; i < count; i++) {
        if (i % TR_KEYED_CHANGES == 0) {
            TR_TRY(tr_key_values_compute(&self->keys[side], &self->plan->sides[side].keys, &changes[i],
                                         TR_MIN(count - i, TR_KEYED_CHANGES), error));
            expect_buckets(self, side);
        }
        TR_TRY(take_change(self, side, &changes[i], error));
    }
    return tr_operator_send(base, error);
}

static int pad_unmatched(join *self, tr_error *error)
{
    tr_bucket *bucket = &self->bucket;
    for (int first = 1, found; (found = tr_bucket_page(bucket, 1, first, error)); first = 0) {
        TR_TRY(found);
        for (const tr_bucket_row *each = bucket->page->items; each < bucket->page->items + bucket->page->count;
             each++) {
            const tr_value *row = alone(self, fill_stored(self, 1, each->row), 1,
                                        self->plan->conditions.count ? each->matches : bucket->sides[0].total);
            for (int64_t copy = 0; row && copy < each->weight; copy++)
                TR_TRY(tr_operator_emit(&self->base, NULL, row, error));
        }
        TR_TRY(tr_operator_relieve(&self->base, error));
    }
    return 0;
}

static int join_finish(tr_operator *base, tr_error *error)
{
    join *self = (join *)base;
    TR_AUTO(tr_cursor) cursor = {0};
    tr_bytes prefix = tr_buffer_bytes(tr_operator_key(base, TR_KEY_BUCKET, (tr_bytes){0}));
    tr_cursor_start(&cursor, base->store, prefix, prefix.length, false);
    tr_entry entry;
    for (int found; is_outer(self, 1) && (found = tr_cursor_next(&cursor, &entry, error));) {
        TR_TRY(found);
        TR_TRY(tr_bucket_load(&self->bucket, tr_bytes_after(entry.key, cursor.prefix_length), error));
        TR_TRY(pad_unmatched(self, error));
    }
    return tr_operator_send(base, error);
}

static int join_open(tr_operator *base, tr_error *error)
{
    join *self = (join *)base;
    self->plan = &base->vertex->join;
    self->bucket.join = base;
    for (int side = 0; side < 2; side++) {
        self->bucket.sides[side].packs =
            base->vertex->inputs[side]->table->append_only && !(self->plan->conditions.count && is_outer(self, side));
        TR_TRY(tr_evaluator_open(self->plan->sides[side].program, base->host->stop_fd, &self->keys[side].evaluator,
                                 error));
    }
    return tr_evaluator_open(self->plan->program, base->host->stop_fd, &self->evaluator, error);
}

static void join_close(tr_operator *base)
{
    join *self = (join *)base;
    for (int i = 0; i < 2; i++) {
        tr_key_values_close(&self->keys[i]);
        tr_buffer_free(&self->images[i].key);
        tr_buffer_free(&self->images[i].packed);
    }
    tr_evaluator_close(self->evaluator);
    tr_bucket_close(&self->bucket);
    tr_buffer_free(&self->fault);
}

const tr_operator_type tr_join_operator = {sizeof(join), join_open, join_push, .finish = join_finish, join_close};
