/*
 * The key index: two live rows must not share a key of a sink table. That can happen where tables are merged, or where
 * a rule or a view chooses the key, so such tables have an index. It is in the local state. So does a table whose
 * filter cannot test old rows, if the sink shows deletes: only the index knows whether a deleted row was ever sent.
 *
 * A key's entry lists the rows that claim it. The first is at the sink. The others are parked in the entry, and the
 * next is sent when the first leaves, so two rows can swap their keys. A key that still has two claims at the end of a
 * source transaction stops the run, unless a snapshot is ahead of the stream.
 *
 *   GENERATION k KEY -> for each claim: its flow's claimant, its owner and its parked row, each a netstring
 *   GENERATION c KEY -> nothing; it is there while the key is contested
 */
#include <inttypes.h>

#include "core/base/log.h"
#include "core/types/text.h"
#include "pipeline/control/evolve.h"
#include "pipeline/output/internal.h"
#include "udf/pack.h"

/* A member of a parked row that is ahead of its snapshot. No column has this name. */
#define AHEAD ""

typedef struct {
    int64_t claimant;
    tr_bytes owner; /* the row's key at the source, where the flow's key does not say which row it is */
    tr_bytes row;   /* empty unless it is parked: a JSON object of texts */
} claim;

typedef struct {
    TR_LIST(claim) list;
} claims;

static void claims_clear(claims *self)
{
    free(self->list.items);
}
TR_DEFINE_AUTO_VALUE(claims, claims_clear)

/* How the rows of one flow that have the same key are told apart. */
typedef enum {
    ONE_ROW, /* they are one row: the key is unique, or the source has no other way to tell rows apart */
    BY_SOURCE_KEY,
    EACH_ARRIVAL, /* the source sends each change once, with whole old rows */
} identity;

static identity identity_of(const tr_output *o, const tr_flow *flow)
{
    const tr_result *result = flow->fitted;
    if (result->key_is_unique && !result->table->key_deferrable)
        return ONE_ROW;
    if (result->source_has_key)
        return BY_SOURCE_KEY;
    return o->setup.definition->source->can_snapshot ? EACH_ARRIVAL : ONE_ROW;
}

static bool may_collide(const tr_output *o, const tr_flow *flow)
{
    const tr_definition *d = o->setup.definition;
    const tr_table *table = flow->fitted->table;
    bool has_origin = false;
    for (uint32_t i = 0; i < table->origin.count; i++)
        has_origin |= tr_column_set_has(table->key, table->origin.items[i]);
    /* A source that cannot replay would have no way to add the first table's rows once a second one appears. */
    bool merged = tr_sink_table_is_merged(flow->target) ||
                  (!d->source->can_snapshot && !o->setup.claim->shared && tr_router_may_merge(&d->routes, table));
    return flow->target->shape->key.count &&
           ((merged && !has_origin) ||
            ((flow->target->keeping || o->sink->needs_unique_keys) && table->key_deferrable) ||
            (!flow->fitted->key_is_unique && identity_of(o, flow) != ONE_ROW));
}

/* Whether a delete could show the key of a row that the filter keeps back. */
static bool may_reveal(const tr_output *o, const tr_flow *flow)
{
    return flow->fitted->filters_blindly && (!o->sink->holds_rows || o->sink->shows_deletes) &&
           o->setup.definition->source->can_snapshot && flow->target->shape->key.count && !flow->target->keeping;
}

/* Whether the index has every key that the sink has of the flow. */
static bool is_exhaustive(const tr_output *o, const tr_flow *flow)
{
    bool refills = flow->state == TR_FLOW_LOADING && flow->streamed && !(flow->snapshot_flags & TR_SNAPSHOT_AGAIN);
    return !refills && flow->cause != TR_CAUSE_UNINDEXED && !(flow->lacks_rows && may_collide(o, flow));
}

static void touch(tr_output *o, tr_sink_table *target)
{
    o->flows->unsaved = target->unsaved = true;
}

static int drop_index(tr_output *o, tr_flow *flow, tr_error *error)
{
    tr_sink_table *target = flow->target;
    if (flow->claimant)
        tr_flow_touch(o->flows, flow);
    flow->claimant = 0;
    target->guarded = false;
    if (!target->generation)
        return 0;
    TR_TRY(tr_local_state_retire(o->setup.state->state, &target->generation, error));
    touch(o, target);
    return 0;
}

int tr_keys_review(tr_output *o, tr_flow *flow, tr_error *error)
{
    tr_sink_table *target = flow->target;
    bool for_another = target->generation && target->shape->key.count && tr_sink_table_is_merged(target);
    if (may_reveal(o, flow) && !flow->claimant && flow->state != TR_FLOW_PENDING)
        tr_log(TR_LOG_WARNING,
               "deletes may show the keys of rows that the filter of %s keeps back, since it is not known which rows "
               "were sent; `tailrace resnapshot` or REPLICA IDENTITY FULL ends that",
               flow->input->name->full_name);
    if (!for_another && !may_collide(o, flow) && !(flow->claimant && may_reveal(o, flow)))
        return drop_index(o, flow, error);
    if (o->setup.claim->shared)
        return tr_fail(error, tr_claim_refusal(o->setup.claim),
                       "rows of different partitions could share a key of %s, and another member of the consumer group "
                       "has some of them; run one daemon, or put the source's key and `__table_name__ AS origin` in "
                       "primary-keys",
                       target->name->full_name);
    if (!target->guarded)
        TR_PUSH(o->guarded, target);
    target->guarded = true;
    TR_TRY(tr_lazy_state_need(o->setup.state, error));
    o->state = o->setup.state->state;
    if (!target->generation) {
        TR_TRY(tr_local_state_renew(o->state, &target->generation, error));
        touch(o, target);
    }
    for (size_t i = 0; i < target->flows.count; i++) {
        tr_flow *member = target->flows.items[i];
        if (member->claimant || !tr_flow_is_attached(member))
            continue;
        member->claimant = ++target->last_claimant;
        tr_flow_touch(o->flows, member);
        touch(o, target);
        if (member->state != TR_FLOW_PENDING && !member->lacks_rows &&
            tr_definition_can_replay(o->setup.definition, member->input->name))
            tr_output_invalidate(o, member, TR_CAUSE_UNINDEXED, "its keys must be compared with those of other rows");
    }
    return 0;
}

int tr_keys_forget(tr_output *o, tr_flow *flow, tr_error *error)
{
    tr_sink_table *target = flow->target;
    if (!target->guarded)
        return 0;
    flow->claimant = ++target->last_claimant;
    target->uncontested = false;
    tr_flow_touch(o->flows, flow);
    touch(o, target);
    return tr_sink_table_is_merged(target) ? 0 : tr_local_state_renew(o->state, &target->generation, error);
}

int tr_keys_begin_snapshot(tr_output *o, tr_flow *flow, tr_error *error)
{
    if (!flow->claimant && may_reveal(o, flow)) {
        flow->claimant = ++flow->target->last_claimant;
        TR_TRY(tr_keys_review(o, flow, error));
    }
    return tr_keys_forget(o, flow, error);
}

int tr_keys_release(tr_output *o, tr_flow *flow, tr_error *error)
{
    for (size_t i = 0; i < flow->target->flows.count; i++)
        if (flow->target->flows.items[i]->state != TR_FLOW_DETACHED)
            return 0;
    return drop_index(o, flow, error);
}

/* Equal values give equal texts. Returns false if a cell is absent. */
static bool add_values(tr_output *o, tr_buffer *out, const tr_table *table, const tr_value *row)
{
    for (uint32_t i = 0; i < table->key.count; i++) {
        const tr_type *type = table->columns[table->key.items[i]].type;
        tr_value cell = row[table->key.items[i]], decoded;
        tr_error ignored;
        if (cell.state == TR_ABSENT)
            return false;
        if (i)
            tr_buffer_add_char(out, 0);
        size_t start = out->length;
        if (cell.state == TR_NULL)
            tr_buffer_add_char(out, 1);
        else
            tr_text_print(out, type,
                          tr_text_decode(type, &cell, &o->cells, &decoded, &ignored) == 0 ? &decoded : &cell);
        if (type->kind == TR_DECIMAL && memchr(out->data + start, '.', out->length - start)) {
            while (out->data[out->length - 1] == '0')
                out->length--;
            out->length -= out->data[out->length - 1] == '.';
        }
    }
    return true;
}

static size_t start_key(tr_buffer *key, const tr_sink_table *target, char kind)
{
    return tr_local_key(key, target->generation, kind).length;
}

static void add_netstring(tr_buffer *out, tr_bytes bytes)
{
    tr_buffer_printf(out, "%zu:", bytes.length);
    tr_buffer_add(out, bytes.data, bytes.length);
}

static tr_bytes take_netstring(char **cursor)
{
    size_t length = strtoull(*cursor, cursor, 10);
    *cursor += 1 + length;
    return (tr_bytes){*cursor - length, length};
}

/* The rows that a dropped or renamed table left behind are not live, so they claim no key. */
static const tr_flow *find_claimant(const tr_sink_table *target, int64_t claimant)
{
    for (size_t i = 0; i < target->flows.count; i++)
        if (target->flows.items[i]->claimant == claimant && target->flows.items[i]->state != TR_FLOW_DETACHED)
            return target->flows.items[i];
    return NULL;
}

/* Reads the entry of o->key, bar the claims of rows that were forgotten. Returns how many it had. */
static int load(tr_output *o, const tr_sink_table *target, claims *found, tr_error *error)
{
    tr_store *store = tr_local_state_keys(o->state);
    int count = store->get(store, tr_buffer_bytes(&o->key), &o->entry, error);
    if (count <= 0)
        return count;
    char *cursor = tr_buffer_string(&o->entry);
    for (count = 0; cursor < o->entry.data + o->entry.length; count++) {
        claim each = {strtoll(cursor, &cursor, 10)};
        cursor++;
        each.owner = take_netstring(&cursor);
        each.row = take_netstring(&cursor);
        if (find_claimant(target, each.claimant))
            TR_PUSH(found->list, each);
    }
    return count;
}

static tr_bytes park(tr_output *o, const tr_change *change, const tr_value *row)
{
    const tr_table *shape = change->table;
    TR_AUTO(json_t) *json = json_object();
    if (tr_change_is_ahead(change))
        json_object_set_new(json, AHEAD, json_true());
    for (uint32_t i = 0; i < shape->column_count; i++) {
        o->scratch.length = 0;
        if (row[i].state != TR_SET && row[i].state != TR_TEXT)
            continue;
        tr_text_print(&o->scratch, shape->columns[i].type, &row[i]);
        json_object_set_new(json, shape->columns[i].name,
                            json_stringn(tr_buffer_string(&o->scratch), o->scratch.length));
    }
    TR_AUTO(char) *text = json_dumps(json, JSON_COMPACT);
    return tr_bytes_copy(&o->cells, tr_bytes_of(text));
}

static void unpark(tr_output *o, const tr_sink_table *target, claim *first, const tr_provenance *provenance)
{
    const tr_table *shape = target->shape;
    TR_AUTO(json_t) *json = json_loadb(first->row.data, first->row.length, JSON_ALLOW_NUL, NULL);
    tr_value *row = TR_NEW(&o->cells, tr_value, shape->column_count);
    for (uint32_t i = 0; i < shape->column_count; i++) {
        const json_t *text = json_object_get(json, shape->columns[i].name);
        row[i] = (tr_value){.state = text ? TR_TEXT : TR_NULL, .length = (uint32_t)json_string_length(text)};
        row[i].bytes = text ? tr_arena_copy(&o->cells, json_string_value(text), row[i].length) : NULL;
    }
    const tr_flow *flow = find_claimant(target, first->claimant);
    uint8_t flags = flow->state == TR_FLOW_LOADING && json_object_get(json, AHEAD) ? TR_AHEAD_OF_SNAPSHOT : 0;
    tr_output_queue_row(o, flow, (tr_change){TR_INSERT, flags, shape, .after = row, .provenance = provenance});
    first->row.length = 0;
}

/* Writes the entry of o->key, which had `had` claims, and sends the row whose turn has come. */
static int save(tr_output *o, tr_sink_table *target, claims *all, int had, const tr_provenance *provenance,
                tr_error *error)
{
    tr_store *store = tr_local_state_keys(o->state);
    if (all->list.count && all->list.items[0].row.length)
        unpark(o, target, &all->list.items[0], provenance);
    o->next_entry.length = 0;
    for (size_t i = 0; i < all->list.count; i++) {
        tr_buffer_printf(&o->next_entry, "%" PRId64 " ", all->list.items[i].claimant);
        add_netstring(&o->next_entry, all->list.items[i].owner);
        add_netstring(&o->next_entry, all->list.items[i].row);
    }
    tr_bytes key = tr_buffer_bytes(&o->key);
    TR_TRY(all->list.count ? store->put(store, key, tr_buffer_bytes(&o->next_entry), error)
                           : store->remove(store, key, error));
    if ((had > 1) == (all->list.count > 1))
        return 0;
    target->uncontested = false;
    o->key.data[start_key(&o->scratch, target, 'c') - 1] = 'c';
    return had > 1 ? store->remove(store, key, error) : store->put(store, key, tr_bytes_of(""), error);
}

static int refuse(const tr_output *o, const tr_sink_table *target, const claims *all, tr_error *error)
{
    const tr_table *shape = target->shape;
    TR_AUTO(tr_buffer) text = {0}, prefix = {0};
    const char *value = o->key.data + start_key(&prefix, target, 'k'), *end = o->key.data + o->key.length;
    for (uint32_t i = 0; i < shape->key.count; i++) {
        int length = (int)strnlen(value, (size_t)TR_MAX(end - value, 0));
        bool null = length == 1 && *value == 1;
        tr_buffer_printf(&text, "%s%s=%.*s", i ? ", " : "", shape->columns[shape->key.items[i]].name, null ? 4 : length,
                         null ? "NULL" : value);
        value += length + 1;
    }
    for (size_t i = 0; i < 2; i++) {
        const claim *each = &all->list.items[i];
        bool quoted = each->owner.length && *(const char *)each->owner.data == '=';
        tr_buffer_printf(&text, "%s %s", i ? " and" : ":", quoted ? "the row (" : "a row");
        for (size_t at = 1; quoted && at < each->owner.length; at++)
            tr_buffer_add_char(&text,
                               ((const char *)each->owner.data)[at] ? ((const char *)each->owner.data)[at] : ',');
        tr_buffer_printf(&text, "%s of %s", quoted ? ")" : "",
                         find_claimant(target, each->claimant)->input->name->full_name);
    }
    return tr_fail(
        error, TR_DATA, "two rows of %s would have the key %s. Give primary-keys columns that are unique%s%s",
        shape->full_name, tr_buffer_string(&text),
        tr_sink_table_is_merged(target) ? ", with `__table_name__ AS origin` among them; " TR_NEW_MERGED_KEY : "",
        o->setup.definition->source->can_snapshot
            ? ". Or mend the rows at the source, and run `tailrace resnapshot` for one of their tables"
            : "");
}

typedef struct {
    tr_output *output;
    tr_flow *flow;
    const tr_change *change, *original;
    identity identity;
} step;

/* A key that is withheld is kept only as a hash, since an error may quote the owner. */
static tr_bytes owner_of(const step *s, bool old)
{
    tr_buffer *owner = &s->output->owner;
    owner->length = 0;
    if (s->identity != BY_SOURCE_KEY)
        return tr_bytes_of("");
    const tr_table *table = s->original->table;
    const tr_value *row =
        (old && s->original->before) || !s->original->after ? s->original->before : s->original->after;
    bool withheld = false;
    for (uint32_t i = 0; i < table->key.count; i++)
        withheld |= table->columns[table->key.items[i]].withheld;
    tr_buffer_add_char(owner, '=');
    add_values(s->output, owner, table, row);
    if (withheld) {
        uint64_t hash = tr_hash(owner->data, owner->length, 0);
        owner->length = 0;
        tr_buffer_printf(owner, "#%" PRIx64, hash);
    }
    return tr_bytes_copy(&s->output->cells, tr_buffer_bytes(owner));
}

/* The index of a row's own claim, or the count of claims if it has none. `row` is its old version, or NULL. */
static size_t find_own(const step *s, const claims *all, tr_bytes owner, const tr_value *row)
{
    size_t found = all->list.count;
    if (s->identity == EACH_ARRIVAL && !row)
        return found;
    tr_bytes parked = s->identity == EACH_ARRIVAL && found > 1 ? park(s->output, s->change, row) : (tr_bytes){0};
    for (size_t i = 0; i < all->list.count; i++) {
        const claim *each = &all->list.items[i];
        if (each->claimant == s->flow->claimant && tr_bytes_order(each->owner, owner) == 0 &&
            (found == all->list.count || tr_bytes_order(each->row, parked) == 0))
            found = i;
    }
    return found;
}

static int open_entry(const step *s, const tr_value *row, claims *all, tr_error *error)
{
    start_key(&s->output->key, s->flow->target, 'k');
    add_values(s->output, &s->output->key, s->change->table, row);
    return load(s->output, s->flow->target, all, error);
}

/* Takes the old row's claim away, and deletes the row if it is at the sink. If no other row waits for its key, that is
 * left to the caller, and it returns 1. */
static int leave(const step *s, tr_error *error)
{
    TR_AUTO(claims) all = {0};
    int had = open_entry(s, s->change->before, &all, error);
    TR_TRY(had);
    size_t own = find_own(s, &all, owner_of(s, true), s->change->before), count = all.list.count;
    if (own == count)
        return !count && !(may_reveal(s->output, s->flow) && is_exhaustive(s->output, s->flow));
    memmove(&all.list.items[own], &all.list.items[own + 1], (--all.list.count - own) * sizeof(claim));
    if (own == 0 && count > 1) {
        tr_change delete = *s->change;
        delete.op = TR_DELETE;
        delete.after = NULL;
        tr_output_queue_row(s->output, s->flow, delete);
    }
    TR_TRY(save(s->output, s->flow->target, &all, had, s->change->provenance, error));
    return count == 1;
}

/* Claims the new row's key. `stays` says that the old row had it. Returns 1 if the row may go to the sink. */
static int arrive(const step *s, bool stays, tr_error *error)
{
    TR_AUTO(claims) all = {0};
    const tr_change *change = s->change;
    int had = open_entry(s, change->after, &all, error);
    TR_TRY(had);
    tr_bytes owner = owner_of(s, false);
    size_t own = find_own(s, &all, stays ? owner_of(s, true) : owner,
                          !stays           ? NULL
                          : change->before ? change->before
                                           : change->after);
    if (own == 0 && had == 1 && all.list.count == 1 && tr_bytes_order(all.list.items[0].owner, owner) == 0)
        return 1;
    if (own == all.list.count)
        TR_PUSH(all.list, (claim){s->flow->claimant});
    all.list.items[own].owner = owner;
    if (own && tr_row_has_absent(change->table, change->after))
        return refuse(s->output, s->flow->target, &all, error);
    all.list.items[own].row = own ? park(s->output, change, change->after) : tr_bytes_of("");
    TR_TRY(save(s->output, s->flow->target, &all, had, change->provenance, error));
    return own == 0;
}

static bool keeps_key(const step *s)
{
    tr_output *o = s->output;
    if (!s->change->before || !s->change->after)
        return s->change->op == TR_UPDATE;
    o->key.length = o->owner.length = 0;
    return !add_values(o, &o->key, s->change->table, s->change->before) ||
           !add_values(o, &o->owner, s->change->table, s->change->after) ||
           tr_bytes_order(tr_buffer_bytes(&o->key), tr_buffer_bytes(&o->owner)) == 0;
}

int tr_keys_take_row(tr_output *o, tr_flow *flow, const tr_change *change, const tr_change *original, tr_error *error)
{
    const step s = {o, flow, change, original, identity_of(o, flow)};
    TR_ASSERT(flow->claimant && (original || s.identity != BY_SOURCE_KEY));
    bool stays = keeps_key(&s);
    int old_at_sink = stays || !change->before ? 0 : leave(&s, error);
    TR_TRY(old_at_sink);
    int new_at_sink = change->after ? arrive(&s, stays, error) : 0;
    TR_TRY(new_at_sink);

    tr_change sent = *change;
    if (!new_at_sink) {
        sent.op = TR_DELETE;
        sent.after = NULL;
    } else if (change->before && !stays && !old_at_sink) {
        sent.op = TR_INSERT;
        sent.before = NULL;
    }
    if (new_at_sink || old_at_sink)
        tr_output_queue_row(o, flow, sent);
    return 0;
}

static int take_first_key(void *key, tr_bytes found, TR_UNUSED tr_bytes value, TR_UNUSED tr_error *error)
{
    tr_buffer_add(key, found.data, found.length);
    return 1;
}

/* A key that is marked as contested may have ceased to be, when the rows of a flow were forgotten. */
static int judge_table(tr_output *o, tr_sink_table *target, tr_error *error)
{
    tr_store *store = tr_local_state_keys(o->state);
    for (;;) {
        TR_AUTO(tr_buffer) prefix = {0};
        TR_AUTO(claims) all = {0};
        start_key(&prefix, target, 'c');
        o->key.length = 0;
        TR_TRY(store->scan(store, tr_buffer_bytes(&prefix), false, take_first_key, &o->key, error));
        if ((target->uncontested = !o->key.length))
            return 0;
        o->key.data[prefix.length - 1] = 'k';
        int had = load(o, target, &all, error);
        TR_TRY(had);
        TR_ASSERT(had > 1);
        if (all.list.count > 1)
            return refuse(o, target, &all, error);
        TR_TRY(save(o, target, &all, had, NULL, error));
    }
}

int tr_output_judge(tr_output *o, tr_error *error)
{
    for (size_t i = 0; i < o->guarded.count; i++) {
        tr_sink_table *target = o->guarded.items[i];
        bool due = target->guarded && !target->uncontested && target->shape;
        for (size_t at = 0; due && at < target->flows.count; at++)
            due = target->flows.items[at]->state >= TR_FLOW_LIVE || !target->flows.items[at]->written;
        if (due && judge_table(o, target, error) < 0)
            return tr_output_blame(o, NULL, target, error);
    }
    return tr_output_flush(o, error);
}
