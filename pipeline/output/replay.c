/*
 *   GENERATION t     -> the input's table, as JSON
 *   GENERATION r KEY -> the version, whether the sink may have a row under the key, the old and the new row, and the
 *                       provenance. A row is a list of columns, each with its id, its name and its value as text.
 */
#include "pipeline/output/replay.h"

#include "core/base/log.h"
#include "core/types/compare.h"
#include "core/types/text.h"
#include "pipeline/output/dead_letter.h"
#include "pipeline/output/internal.h"
#include "udf/pack.h"

enum { VERSION = 1, FILTER_BITS = 1 << 20, SENT_AT_ONCE = 256 };

static const tr_type string_type = {TR_STRING}, bigint_type = {TR_BIGINT}, instant_type = {TR_TIMESTAMP_LTZ, 3};
static const tr_type map_type = {TR_MAP, .field_count = 2,
                                 .fields = (const tr_field[]){{NULL, &string_type}, {NULL, &string_type}}};
static const tr_type *const metadata_types[TR_META_COUNT] = {&string_type, &bigint_type,  &string_type, &bigint_type,
                                                             &bigint_type, &instant_type, &map_type};

/* Keys */

static void pack_text(tr_output *o, tr_buffer *out, const tr_type *type, const tr_value *cell)
{
    tr_value text = *cell;
    if (cell->state == TR_SET) {
        o->scratch.length = 0;
        tr_text_print(&o->scratch, type, cell);
        text = (tr_value){.bytes = o->scratch.data, .length = (uint32_t)o->scratch.length, .state = TR_TEXT};
    }
    tr_pack(out, &string_type, &text);
}

/* Rows that are events have no later version, so each gets a key of its own. */
static bool has_versions(const tr_result *result)
{
    return result->mode != TR_OUTBOX && (result->source->key.count || !result->source->append_only);
}

static bool can_be_kept(const tr_output *o, const tr_result *result)
{
    return !o->setup.claim->shared && !o->setup.definition->settings.dead_letter_key_only &&
           (!has_versions(result) || result->source_has_key);
}

static tr_bytes key_of(tr_output *o, const tr_input *input, const tr_table *table, const tr_value *row)
{
    tr_local_key(&o->key, input->letters, 'r');
    for (uint32_t i = 0; i < table->key.count; i++)
        pack_text(o, &o->key, table->columns[table->key.items[i]].type, &row[table->key.items[i]]);
    return tr_buffer_bytes(&o->key);
}

/* A filter over the keys, so that other rows need not be looked for in the state. */

static uint32_t bit_of(tr_bytes key)
{
    return tr_hash(key.data, key.length, 0) % FILTER_BITS;
}

static int add_to_filter(void *filter, tr_bytes key, TR_UNUSED tr_bytes value, TR_UNUSED tr_error *error)
{
    ((uint8_t *)filter)[bit_of(key) / 8] |= (uint8_t)(1 << bit_of(key) % 8);
    return 0;
}

static int need_filter(tr_output *o, tr_error *error)
{
    if (o->letter_filter)
        return 0;
    o->letter_filter = tr_arena_zeroed(&o->arena, FILTER_BITS / 8);
    TR_MAP_EACH (entry, &o->flows->inputs) {
        int64_t generation = ((const tr_input *)entry->value)->letters;
        tr_store *store = generation ? tr_local_state_keys(o->setup.state->state) : NULL;
        if (store)
            TR_TRY(store->scan(store, tr_local_key(&o->key, generation, 'r'), false, add_to_filter, o->letter_filter,
                               error));
    }
    return 0;
}

static bool may_be_kept(const tr_output *o, tr_bytes key)
{
    return o->letter_filter[bit_of(key) / 8] >> bit_of(key) % 8 & 1;
}

/* Letters */

typedef struct {
    bool existed;
    tr_change change;
} letter;

static void pack_row(tr_output *o, tr_buffer *out, const tr_table *table, const tr_value *row)
{
    tr_pack_integer(out, row ? table->column_count : 0);
    for (uint32_t i = 0; row && i < table->column_count; i++) {
        tr_pack_integer(out, table->columns[i].id);
        tr_pack_blob(out, tr_bytes_of(table->columns[i].name));
        pack_text(o, out, table->columns[i].type, &row[i]);
    }
}

static int find_column(const tr_table *table, int64_t id, tr_bytes name)
{
    for (uint32_t i = 0; i < table->column_count; i++)
        if (id ? table->columns[i].id == id : tr_bytes_order(name, tr_bytes_of(table->columns[i].name)) == 0)
            return (int)i;
    return -1;
}

/* A column that has come since gets the value that the source gave its older rows. */
static tr_value *unpack_row(tr_bytes *in, const tr_table *table, tr_arena *arena)
{
    int64_t count = tr_unpack_integer(in);
    tr_value *row = count ? TR_NEW(arena, tr_value, table->column_count) : NULL;
    for (uint32_t i = 0; row && i < table->column_count; i++) {
        const char *fill = table->columns[i].fill;
        row[i] = fill ? (tr_value){.bytes = fill, .length = (uint32_t)strlen(fill), .state = TR_TEXT}
                      : (tr_value){.state = TR_NULL};
    }
    while (count-- > 0) {
        int64_t id = tr_unpack_integer(in);
        int column = find_column(table, id, tr_unpack_blob(in));
        tr_value cell = tr_unpack(in, &string_type, arena);
        if (column >= 0)
            row[column] = tr_value_copy(&string_type, &cell, arena);
    }
    return row;
}

static tr_bytes pack_letter(tr_output *o, const letter *kept)
{
    const tr_change *change = &kept->change;
    const tr_provenance *from = change->provenance ? change->provenance : &(tr_provenance){0};
    const int64_t numbers[] = {VERSION,
                               kept->existed,
                               change->op,
                               (int64_t)change->offset,
                               from->time_us,
                               (int64_t)from->transaction,
                               (int64_t)from->commit_lsn,
                               from->metadata != NULL};
    tr_buffer *out = &o->next_entry;
    out->length = 0;
    for (size_t i = 0; i < TR_COUNT(numbers); i++)
        tr_pack_integer(out, numbers[i]);
    for (size_t i = 0; from->metadata && i < TR_META_COUNT; i++)
        tr_pack(out, metadata_types[i], &from->metadata[i]);
    tr_pack_blob(out, tr_bytes_of(from->connector ? from->connector : ""));
    tr_pack_blob(out, tr_bytes_of(from->partition ? from->partition : ""));
    pack_row(o, out, change->table, change->before);
    pack_row(o, out, change->table, change->after);
    return tr_buffer_bytes(out);
}

static const char *unpack_string(tr_bytes *in, tr_arena *arena)
{
    tr_bytes text = tr_unpack_blob(in);
    return text.length ? tr_arena_copy(arena, text.data, text.length) : NULL;
}

static int unpack_letter(tr_bytes in, const tr_table *table, tr_arena *arena, letter *kept, tr_error *error)
{
    in = tr_bytes_copy(arena, in);
    if (tr_unpack_integer(&in) != VERSION)
        return tr_fail(error, TR_CONFIG, "the local state was written by a newer tailrace; upgrade this one");
    tr_provenance *from = TR_NEW(arena, tr_provenance, 1);
    tr_value *metadata = TR_NEW(arena, tr_value, TR_META_COUNT);
    *kept = (letter){tr_unpack_integer(&in), {.table = table, .provenance = from}};
    kept->change.op = (uint8_t)tr_unpack_integer(&in);
    kept->change.offset = (uint64_t)tr_unpack_integer(&in);
    from->time_us = tr_unpack_integer(&in);
    from->transaction = (uint64_t)tr_unpack_integer(&in);
    from->commit_lsn = (uint64_t)tr_unpack_integer(&in);
    bool has_metadata = tr_unpack_integer(&in);
    for (size_t i = 0; i < TR_META_COUNT; i++)
        metadata[i] = has_metadata ? tr_unpack(&in, metadata_types[i], arena) : (tr_value){.state = TR_NULL};
    from->metadata = metadata;
    from->connector = unpack_string(&in, arena);
    from->partition = unpack_string(&in, arena);
    kept->change.before = unpack_row(&in, table, arena);
    kept->change.after = unpack_row(&in, table, arena);
    return 0;
}

/* Following the stream */

static void touch(tr_output *o, tr_input *input)
{
    o->flows->unsaved = input->letters_unsaved = true;
}

static int store_table(tr_output *o, const tr_input *input, tr_error *error)
{
    tr_store *store = tr_local_state_keys(o->setup.state->state);
    TR_AUTO(json_t) *json = tr_table_to_json(input->result->source);
    TR_AUTO(char) *text = json_dumps(json, JSON_COMPACT);
    return store->put(store, tr_local_key(&o->key, input->letters, 't'), tr_bytes_of(text), error);
}

int tr_replay_table(tr_local_state *state, const tr_input *input, tr_arena *arena, tr_table **table, tr_error *error)
{
    TR_AUTO(tr_buffer) key = {0}, text = {0};
    tr_store *store = tr_local_state_keys(state);
    TR_TRY(store->get(store, tr_local_key(&key, input->letters, 't'), &text, error));
    TR_AUTO(json_t) *json = json_loads(tr_buffer_string(&text), 0, NULL);
    return tr_table_from_json(json, arena, table, error);
}

static int forget_letters(tr_output *o, tr_input *input, tr_error *error)
{
    if (!input->letters)
        return 0;
    TR_TRY(tr_local_state_retire(o->setup.state->state, &input->letters, error));
    touch(o, input);
    return 0;
}

static bool mark_unkept(tr_output *o, tr_input *input)
{
    if (input->lacks_letters)
        return false;
    input->lacks_letters = true;
    touch(o, input);
    return true;
}

/* The sink still has the row from before the key's first letter, and should have the one after its last. */
static int keep_under_key(tr_output *o, const tr_input *input, tr_change change, tr_error *error)
{
    tr_store *store = tr_local_state_keys(o->setup.state->state);
    const tr_table *table = change.table;
    tr_bytes key = key_of(o, input, table, change.after ? change.after : change.before);
    int found = store->get(store, key, &o->entry, error);
    TR_TRY(found);
    letter earlier,
        kept = {change.op == TR_UPDATE || change.op == TR_DELETE || (change.flags & TR_MAY_REPLACE), change};
    if (found) {
        TR_TRY(unpack_letter(tr_buffer_bytes(&o->entry), table, &o->cells, &earlier, error));
        kept.existed = earlier.existed;
        if (earlier.change.before || change.after)
            kept.change.before = earlier.change.before;
        kept.change.after = change.after
                                ? (void *)tr_arena_copy(&o->cells, change.after, table->column_count * sizeof(tr_value))
                                : NULL;
        for (uint32_t i = 0; change.after && earlier.change.after && i < table->column_count; i++)
            if (change.after[i].state == TR_ABSENT)
                kept.change.after[i] = earlier.change.after[i];
    }
    if (!kept.existed && !change.after)
        return store->remove(store, key, error);
    kept.change.op = !change.after ? TR_DELETE : kept.existed ? TR_UPDATE : TR_INSERT;
    add_to_filter(o->letter_filter, key, key, NULL);
    return store->put(store, key, pack_letter(o, &kept), error);
}

static bool moves(tr_output *o, const tr_input *input, const tr_change *change)
{
    if (!change->before || !change->after)
        return false;
    tr_bytes old = tr_bytes_copy(&o->cells, key_of(o, input, change->table, change->before));
    return tr_bytes_order(old, key_of(o, input, change->table, change->after)) != 0;
}

static int keep(tr_output *o, tr_input *input, const tr_change *change, tr_error *error)
{
    if (!can_be_kept(o, input->result)) {
        mark_unkept(o, input);
        return 0;
    }
    if (!input->letters) {
        TR_TRY(tr_lazy_state_need(o->setup.state, error));
        TR_TRY(tr_local_state_renew(o->setup.state->state, &input->letters, error));
        TR_TRY(store_table(o, input, error));
        touch(o, input);
    }
    TR_TRY(need_filter(o, error));
    if (!has_versions(input->result)) {
        tr_store *store = tr_local_state_keys(o->setup.state->state);
        tr_local_key(&o->key, input->letters, 'r');
        tr_pack_integer(&o->key, o->last_letter_us = TR_MAX(o->last_letter_us + 1, tr_wall_us()));
        letter kept = {false, *change};
        kept.change.op = TR_INSERT;
        return store->put(store, tr_buffer_bytes(&o->key), pack_letter(o, &kept), error);
    }
    if (!moves(o, input, change))
        return keep_under_key(o, input, *change, error);
    tr_change left = *change, arrived = *change;
    left.op = TR_DELETE;
    left.after = arrived.before = NULL;
    arrived.op = TR_INSERT;
    TR_TRY(keep_under_key(o, input, left, error));
    return keep_under_key(o, input, arrived, error);
}

static int supersede(tr_output *o, const tr_input *input, const tr_change *change, tr_error *error)
{
    tr_store *store = tr_local_state_keys(o->setup.state->state);
    const tr_value *rows[] = {change->before, change->after};
    TR_TRY(need_filter(o, error));
    for (size_t i = 0; i < TR_COUNT(rows); i++)
        if (rows[i] && may_be_kept(o, key_of(o, input, change->table, rows[i])))
            TR_TRY(store->remove(store, tr_buffer_bytes(&o->key), error));
    return 0;
}

static bool same_key_columns(const tr_table *a, const tr_table *b)
{
    bool same = a->key.count == b->key.count && a->id == b->id;
    for (uint32_t i = 0; same && i < a->key.count; i++) {
        const tr_column *one = &a->columns[a->key.items[i]], *other = &b->columns[b->key.items[i]];
        same = one->id ? one->id == other->id : tr_same(one->name, other->name);
    }
    return same;
}

/* Under another key, later changes would no longer find the letters. */
static int follow_schema(tr_output *o, tr_input *input, tr_error *error)
{
    tr_table *earlier;
    TR_TRY(tr_replay_table(o->setup.state->state, input, &o->cells, &earlier, error));
    if (same_key_columns(earlier, input->result->source))
        return tr_table_equal(earlier, input->result->source) ? 0 : store_table(o, input, error);
    mark_unkept(o, input);
    return forget_letters(o, input, error);
}

static int follow_event(tr_output *o, tr_input *input, const tr_change *event, tr_error *error)
{
    const tr_result *result = input->result;
    if (event->op == TR_SCHEMA)
        return input->letters && result->source ? follow_schema(o, input, error) : 0;
    /* Rows may be deleted at the sink with no snapshot, and which of the letters went with them is not known. */
    if (event->op == TR_GAP && input->letters && !event->table->append_only) {
        mark_unkept(o, input);
        return forget_letters(o, input, error);
    }
    bool copies = event->op == TR_SNAPSHOT_BEGIN && !(event->flags & TR_SNAPSHOT_RESUMED);
    bool empties = event->op == TR_TRUNCATE || event->op == TR_DROP_TABLE;
    if (!(copies || empties) || (result && result->mode == TR_OUTBOX) ||
        (empties && result && result->source && result->source->append_only))
        return 0;
    /* A view with groups has taken its rows by the time that it sends its own snapshot. */
    if (input->lacks_letters && (!input->is_view || tr_input_find(input, TR_FLOW_PENDING, TR_CAUSE_NONE))) {
        input->lacks_letters = false;
        touch(o, input);
    }
    return forget_letters(o, input, error);
}

int tr_replay_follow(tr_output *o, const tr_change *changes, const tr_change *originals, size_t count, tr_error *error)
{
    const tr_table *table = NULL;
    tr_input *input = NULL;
    if (changes->table && !tr_op_is_row(changes->op)) {
        tr_replay_note_unkept(o);
        input = tr_map_get(&o->flows->inputs, changes->table->full_name);
        return input ? follow_event(o, input, changes, error) : 0;
    }
    for (size_t i = 0; originals && i < count; i++) {
        if (originals[i].table != table)
            input = tr_map_get(&o->flows->inputs, (table = originals[i].table)->full_name);
        if (!input || !input->result || !input->result->source)
            continue;
        if (tr_rule_has_rejected(&changes[i]))
            TR_TRY(keep(o, input, &originals[i], error));
        else if (input->letters && has_versions(input->result))
            TR_TRY(supersede(o, input, &originals[i], error));
    }
    return 0;
}

bool tr_replay_note_unkept(tr_output *o)
{
    tr_dead_letters *letters = o->setup.definition->dead_letters;
    TR_AUTO(tr_map) names = letters ? tr_dead_letters_take_unkept(letters) : (tr_map){0};
    bool changed = false;
    TR_MAP_EACH (name, &names) {
        tr_input *view = tr_map_get(&o->flows->inputs, name->key);
        const tr_sink_table *target = tr_map_get(&o->flows->sink_tables, name->key);
        if (view && view->is_view)
            changed |= mark_unkept(o, view);
        for (size_t i = 0; target && i < target->flows.count; i++)
            changed |= tr_flow_is_attached(target->flows.items[i]) && mark_unkept(o, target->flows.items[i]->input);
    }
    return changed;
}

/* Replaying */

void tr_replay_begin(const tr_definition *definition, tr_flows *flows)
{
    bool any = false;
    TR_MAP_EACH (entry, &flows->inputs) {
        tr_input *input = entry->value;
        bool can_copy = tr_definition_can_replay(definition, input->name);
        for (size_t i = 0; i < input->flows.count; i++)
            can_copy &= input->flows.items[i]->mode != TR_OUTBOX;
        any |= input->letters || input->lacks_letters;
        flows->replays |= input->replay_due = input->letters;
        if (input->lacks_letters && can_copy) {
            tr_log(TR_LOG_INFO, "%s will be copied again, since only that can bring its dead letters", entry->key);
            tr_input_invalidate(flows, input, TR_CAUSE_GAP, "`replay` asked for its dead letters");
        } else if (input->lacks_letters) {
            tr_log(TR_LOG_WARNING,
                   "%s has dead letters that cannot be replayed, since it is not known whether their rows have changed "
                   "since; have the rows sent again at the source",
                   entry->key);
        }
    }
    if (!any)
        tr_log(TR_LOG_INFO, "no dead letter is waiting to be replayed");
}

typedef struct {
    const tr_table *table;
    tr_arena arena;
    tr_buffer next; /* the least key that has not been taken */
    size_t count;
    tr_change changes[SENT_AT_ONCE], results[SENT_AT_ONCE];
    uint32_t selection[SENT_AT_ONCE];
    tr_rule_runner *runner;
    size_t sent, failed;
} replayer;

static int take_letter(void *context, tr_bytes key, tr_bytes value, tr_error *error)
{
    replayer *self = context;
    letter kept;
    TR_TRY(unpack_letter(value, self->table, &self->arena, &kept, error));
    self->selection[self->count] = (uint32_t)self->count;
    self->results[self->count] = self->changes[self->count] = kept.change;
    self->next.length = 0;
    tr_buffer_add(&self->next, key.data, key.length);
    tr_buffer_add_char(&self->next, 0);
    return ++self->count == SENT_AT_ONCE;
}

/* A retired generation can be read until the next commit. What fails again goes into a new one. */
static int send_letters(tr_output *o, tr_input *input, replayer *self, tr_error *error)
{
    tr_store *store = tr_local_state_keys(o->setup.state->state);
    tr_bytes prefix = tr_bytes_copy(&o->arena, tr_local_key(&self->next, input->letters, 'r'));
    TR_TRY(forget_letters(o, input, error));
    if (input->result->rule)
        TR_TRY(tr_rule_open(input->result->rule, &o->setup.definition->source_host, &self->runner, error));
    do {
        tr_arena_reset(&self->arena);
        self->count = 0;
        TR_TRY(store->seek(store, prefix, tr_bytes_copy(&self->arena, tr_buffer_bytes(&self->next)), false, take_letter,
                           self, error));
        if (self->runner)
            TR_TRY(tr_rule_apply(self->runner, self->changes, self->selection, self->count, self->results, &self->arena,
                                 error));
        for (size_t i = 0; i < self->count; i++)
            ++*(tr_rule_has_rejected(&self->results[i]) ? &self->failed : &self->sent);
        TR_TRY(tr_output_write(o, self->results, self->changes, self->count, error));
    } while (self->count == SENT_AT_ONCE);
    tr_log(self->failed ? TR_LOG_WARNING : TR_LOG_INFO, "%s: dead letters replayed: %zu, failed again: %zu",
           input->name->full_name, self->sent, self->failed);
    return 0;
}

static bool is_ready(const tr_input *input)
{
    bool ready = input->result && input->result->table;
    for (size_t i = 0; i < input->flows.count; i++)
        ready &= !input->flows.items[i]->waits && input->flows.items[i]->state != TR_FLOW_LOADING;
    return ready;
}

int tr_replay_send(tr_output *o, tr_error *error)
{
    if (!o->flows->replays)
        return 0;
    o->flows->replays = false;
    TR_MAP_EACH (entry, &o->flows->inputs) {
        tr_input *input = entry->value;
        input->replay_due &= input->letters != 0;
        o->flows->replays |= input->replay_due && !is_ready(input);
        if (!input->replay_due || !is_ready(input))
            continue;
        input->replay_due = false;
        replayer *self = tr_alloc(sizeof *self);
        self->table = input->result->source;
        int result = send_letters(o, input, self, error);
        tr_rule_close(self->runner);
        tr_arena_free(&self->arena);
        tr_buffer_free(&self->next);
        free(self);
        TR_TRY(result);
    }
    return 0;
}
