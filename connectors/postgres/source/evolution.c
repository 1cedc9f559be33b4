#include "connectors/postgres/source/evolution.h"

#include "connectors/postgres/source/history.h"
#include "connectors/postgres/source/types.h"

/* A column that the stream's description may have. With neither `old` nor `now`, it was added and dropped again. */
typedef struct {
    int64_t attnum;
    const tr_pg_schema_column *old, *now;
    uint32_t dropped_by;
    const tr_pgoutput_column *sent; /* NULL if the description lacks it */
} candidate;

typedef struct {
    TR_LIST(candidate) list;
    bool any_dropped;
} candidates;

static void candidates_clear(candidates *self)
{
    free(self->list.items);
}
TR_DEFINE_AUTO_VALUE(candidates, candidates_clear)

static bool was_rewritten(const tr_pg_schema *stored, const tr_pg_schema *present)
{
    for (size_t i = 0; i < stored->members.count; i++) {
        const tr_pg_schema_member *now = tr_pg_schema_member_of(present, stored->members.items[i].oid);
        if (now && now->filenode != stored->members.items[i].filenode)
            return true;
    }
    return false;
}

/* ALTER TYPE ... USING may keep the type. VACUUM FULL, CLUSTER and TRUNCATE rewrite a table and leave its columns
 * alone, but for forgetting a fill. */
static bool was_altered(const tr_pg_schema_column *old, const tr_pg_schema_column *now)
{
    return old->changed_by != now->changed_by && !(old->default_id && old->default_id == now->default_id);
}

#define REWRITTEN_IN_PLACE "it was rewritten when a column was altered"

bool tr_pg_integer_widens(int64_t from, int64_t to)
{
    return (from == TR_OID_INT2 && to == TR_OID_INT4) ||
           ((from == TR_OID_INT2 || from == TR_OID_INT4) && to == TR_OID_INT8);
}

bool tr_pg_schema_widens(const tr_pg_schema_column *old, int64_t type, int64_t modifier)
{
    if (type == TR_OID_TEXT || (type == TR_OID_VARCHAR && modifier < 0))
        return true;
    if (type != old->type)
        return tr_pg_integer_widens(old->type, type) || (old->type == TR_OID_FLOAT4 && type == TR_OID_FLOAT8);
    if (modifier < 0 || old->modifier < 0)
        return modifier < 0;
    if (type != TR_OID_NUMERIC)
        return modifier >= old->modifier;
    int32_t more_scale = tr_pg_numeric_scale(modifier) - tr_pg_numeric_scale(old->modifier);
    return more_scale >= 0 && tr_pg_numeric_precision(modifier) - tr_pg_numeric_precision(old->modifier) >= more_scale;
}

static uint32_t dropped_by(const tr_pg_schema *schema, int64_t attnum)
{
    for (size_t i = 0; schema && i < schema->dropped.count; i++)
        if (schema->dropped.items[i].attnum == attnum)
            return (uint32_t)schema->dropped.items[i].dropped_by;
    return 0;
}

static void list_candidates(candidates *all, const tr_pg_schema *stored, const tr_pg_schema *present,
                            uint32_t sent_count)
{
    int64_t last = present ? TR_MAX(present->last_attnum, stored->last_attnum) : stored->last_attnum + sent_count;
    for (int64_t attnum = 1; attnum <= last; attnum++) {
        candidate each = {attnum, tr_pg_schema_column_at(stored, attnum), tr_pg_schema_column_at(present, attnum),
                          dropped_by(present, attnum)};
        bool existed = each.old || (attnum > stored->last_attnum && (each.now || each.dropped_by || !present));
        bool computed = each.old ? each.old->computed : each.now && each.now->computed;
        if (existed && !computed) {
            TR_PUSH(all->list, each);
            all->any_dropped |= !each.now;
        }
    }
}

static bool has_name(const candidate *each, const char *name)
{
    return (each->old && tr_same(each->old->name, name)) || (each->now && tr_same(each->now->name, name));
}

static bool is_name_of_later(const candidates *all, size_t index, const char *name)
{
    while (++index < all->list.count)
        if (all->list.items[index].now)
            return has_name(&all->list.items[index], name);
    return false;
}

/* Columns keep their order, and new ones come last. So names matter only where a column was dropped. */
static bool match_in_order(candidates *all, const tr_pgoutput_relation *relation)
{
    uint32_t next = 0;
    for (size_t i = 0; i < all->list.count; i++) {
        candidate *each = &all->list.items[i];
        const char *name = next < relation->column_count ? relation->columns[next].name : NULL;
        bool matches = name && (each->now   ? !all->any_dropped || has_name(each, name)
                                : each->old ? has_name(each, name)
                                            : !is_name_of_later(all, i, name));
        if (matches)
            each->sent = &relation->columns[next++];
        else if (each->now && (each->old || name))
            return false;
    }
    return next == relation->column_count;
}

static bool match_by_name(candidates *all, const tr_pgoutput_relation *relation)
{
    for (uint32_t i = 0; i < relation->column_count; i++) {
        const tr_pgoutput_column *sent = &relation->columns[i];
        candidate *named = NULL, *unnamed = NULL;
        for (size_t at = 0; at < all->list.count && !named; at++) {
            candidate *each = &all->list.items[at];
            if (!each->sent && has_name(each, sent->name))
                named = each;
            else if (!each->sent && !each->old && !each->now && !unnamed)
                unnamed = each;
        }
        if (!named && !unnamed)
            return false;
        (named ? named : unnamed)->sent = sent;
    }
    for (size_t i = 0; i < all->list.count; i++)
        if (all->list.items[i].old && all->list.items[i].now && !all->list.items[i].sent)
            return false;
    return true;
}

/* A dropped column and one that was added later can be taken for each other, unless a third stands between them. The
 * transactions that dropped them say on which side of the drop this one was. */
static bool is_certain(const candidates *all, bool ordered, uint32_t xid)
{
    bool all_sent = true, contested = false, uses_dropped = false, uses_added = false, after = true, before = true;
    bool dropped = false;
    for (size_t i = 0; i < all->list.count; i++) {
        const candidate *each = &all->list.items[i];
        all_sent &= each->sent != NULL;
        if (each->old && each->now && ordered) {
            dropped = uses_dropped = false;
            after = before = true;
        } else if (!each->now) {
            dropped = true;
            uses_dropped |= each->sent != NULL;
            after &= tr_xid_precedes(each->dropped_by, xid);
            before &= tr_xid_precedes(xid, each->dropped_by);
        } else if (!each->old && dropped) {
            contested = true;
            uses_added |= each->sent != NULL;
        }
    }
    return !contested || all_sent || (after && !uses_dropped) || (before && !uses_added);
}

/* Whether a name has passed from one column to another. */
static bool reuses_a_name(const tr_pg_schema *stored, const tr_pg_schema *present)
{
    for (size_t i = 0; present && i < present->columns.count; i++) {
        const tr_pg_schema_column *now = &present->columns.items[i],
                                  *old = tr_pg_schema_column_named(stored, now->name);
        if (old && old->attnum != now->attnum)
            return true;
    }
    return false;
}

/* Takes over what the catalog now says of a column's type and expression. False if old values have another meaning. */
static bool follow_definition(tr_pg_schema_column *column, const tr_pg_schema_column *now)
{
    if (!now || now->type != column->type || now->modifier != column->modifier)
        return true;
    if (column->detail && !tr_pg_detail_keeps_values(column->detail, now->detail))
        return false;
    tr_pg_set_text(&column->native, now->native);
    tr_pg_set_text(&column->detail, now->detail);
    column->user_code = now->user_code;
    return true;
}

typedef struct {
    const tr_pg_schema *stored, *present;
    tr_pg_schema *schema;
    bool rewritten, any_retype;
    const char *copy_because;
} inference;

static bool fail(inference *self, const char *reason)
{
    self->copy_because = reason;
    return false;
}

static bool add_sent_column(inference *self, const candidate *each)
{
    const tr_pgoutput_column *sent = each->sent;
    const tr_pg_schema_column unknown = {.attnum = each->attnum, .toastable = true};
    TR_PUSH(self->schema->columns, tr_pg_schema_column_copy(each->old ? each->old : each->now ? each->now : &unknown));
    tr_pg_schema_column *column = &self->schema->columns.items[self->schema->columns.count - 1];
    bool retyped = column->type != sent->type || column->modifier != sent->modifier;

    if (!each->old) {
        self->schema->last_attnum = each->attnum;
        column->key = 0;
        column->identity = false;
        column->not_null &= column->fill && !self->rewritten;
        if (retyped && self->rewritten)
            tr_pg_set_text(&column->fill, NULL);
        if (self->rewritten && each->now)
            self->copy_because = "it was rewritten after a column was added";
    } else if (retyped) {
        bool widens = tr_pg_schema_widens(each->old, sent->type, sent->modifier);
        if (!widens && !self->any_retype)
            return fail(self, "a column's type changed");
        if (!widens || self->rewritten)
            self->copy_because = "a column's type changed";
    } else if (self->rewritten && each->now && each->now->type == sent->type && each->now->modifier == sent->modifier &&
               was_altered(each->old, each->now)) {
        /* Old rows may have new values from here on, which a view or a table with no key would not know. */
        self->copy_because = REWRITTEN_IN_PLACE;
    }
    tr_pg_set_text(&column->name, sent->name);
    if (retyped) {
        column->type = sent->type;
        column->modifier = sent->modifier;
        column->toastable = !each->now || each->now->type != sent->type || each->now->toastable;
        tr_pg_set_text(&column->native, NULL);
        tr_pg_set_text(&column->detail, NULL);
    }
    return follow_definition(column, each->now) || fail(self, "a type that it uses changed");
}

/* One that the catalog no longer has is dropped at once, since its inputs may be gone too. */
static bool add_computed_column(inference *self, const tr_pg_schema_column *old)
{
    const tr_pg_schema_column *now = tr_pg_schema_column_at(self->present, old->attnum);
    if (!now && self->present)
        return true;
    if (now && (!now->computed || now->default_id != old->default_id))
        return fail(self, "a generated column changed");
    TR_PUSH(self->schema->columns, tr_pg_schema_column_copy(old));
    return follow_definition(&self->schema->columns.items[self->schema->columns.count - 1], now) ||
           fail(self, "a type that it uses changed");
}

static bool add_columns(inference *self, const candidates *all)
{
    size_t old = 0;
    for (size_t i = 0; i <= all->list.count; i++) {
        const candidate *each = i < all->list.count ? &all->list.items[i] : NULL;
        for (; old < self->stored->columns.count; old++) {
            const tr_pg_schema_column *column = &self->stored->columns.items[old];
            if (each && column->attnum > each->attnum)
                break;
            if (column->computed && !add_computed_column(self, column))
                return false;
        }
        if (each && each->sent && !add_sent_column(self, each))
            return false;
    }
    return true;
}

static size_t key_length(const tr_pg_schema *schema)
{
    size_t length = 0;
    for (size_t i = 0; i < schema->columns.count; i++)
        length += schema->columns.items[i].key != 0;
    return length;
}

/* The key is the stored one for as long as old rows have it. */
static bool follow_identity(inference *self, const tr_pgoutput_relation *relation)
{
    tr_pg_schema *schema = self->schema;
    if (key_length(schema) != key_length(self->stored))
        return fail(self, "its key changed");
    if (schema->append_only)
        return true;
    bool keyless = key_length(schema) == 0, was_full = schema->identity_full;
    /* The root's own identity says nothing of its partitions'. */
    bool unknown = schema->through_root;
    bool full = schema->partitioned ? was_full && (unknown || relation->identity_full) : relation->identity_full;
    if ((keyless || schema->key_deferrable || (schema->partitioned && was_full)) && !full)
        return fail(self, "its replica identity changed");
    schema->identity_full = full;
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column *column = &schema->columns.items[i];
        column->identity = full || column->key;
        if (column->key && column->computed && !full)
            return fail(self, "its replica identity changed");
    }

    for (uint32_t i = 0; i < relation->column_count && !unknown && !relation->identity_full; i++) {
        const tr_pg_schema_column *column = tr_pg_schema_column_named(schema, relation->columns[i].name);
        if (column->key && !relation->columns[i].identity)
            return fail(self, "its replica identity changed");
        if (!column->key && relation->columns[i].identity && !schema->partitioned)
            self->copy_because = "its key changed";
    }
    return true;
}

tr_explanation tr_pg_schema_explain(const tr_pg_schema *stored, const tr_pg_schema *present,
                                    const tr_pgoutput_relation *relation, bool of_partition, uint32_t xid,
                                    bool any_retype)
{
    TR_AUTO(candidates) all = {0};
    list_candidates(&all, stored, present, relation->column_count);
    if (!(of_partition ? match_by_name(&all, relation) : match_in_order(&all, relation)))
        return (tr_explanation){NULL, "its columns changed in a way that the stream does not explain"};

    TR_AUTO(tr_pg_schema) *schema = tr_pg_schema_copy(stored);
    for (; schema->columns.count; schema->columns.count--)
        tr_pg_schema_column_clear(&schema->columns.items[schema->columns.count - 1]);
    inference self = {stored, present, schema, was_rewritten(stored, present), any_retype};
    if (!add_columns(&self, &all) || !follow_identity(&self, relation))
        return (tr_explanation){NULL, self.copy_because};
    if (!is_certain(&all, !of_partition, xid) || reuses_a_name(stored, present))
        self.copy_because = "the stream does not say which of its columns is which";
    return (tr_explanation){TR_TAKE(schema), self.copy_because};
}

static const char *column_needs_copy(const tr_pg_schema_column *old, const tr_pg_schema_column *now, bool rewritten)
{
    if ((old ? old->key : 0) != now->key)
        return "its key changed";
    if (now->generated && (!old || old->default_id != now->default_id))
        return "a generated column changed";
    if (!old)
        return rewritten ? "it was rewritten after a column was added" : NULL;
    if (old->type != now->type || old->modifier != now->modifier)
        return rewritten || !tr_pg_schema_widens(old, now->type, now->modifier) ? "a column's type changed" : NULL;
    if (!tr_pg_detail_keeps_values(old->detail, now->detail))
        return "a type that it uses changed";
    return rewritten && was_altered(old, now) ? REWRITTEN_IN_PLACE : NULL;
}

/* SET LOGGED leaves no trace but new storage and a new TOAST table. VACUUM FULL and CLUSTER keep the TOAST table, so
 * they can be told from it only where there is one. */
bool tr_pg_member_may_have_been_unlogged(const tr_pg_schema_member *old, const tr_pg_schema_member *now)
{
    if (!now->filenode || now->filenode == now->oid || now->truncated)
        return false;
    return !old || (old->filenode != now->filenode && !(old->toast && old->toast == now->toast));
}

static const char *find_missed_rows(const tr_pg_schema *stored, const tr_pg_schema *present)
{
    if (stored->oid != present->oid)
        return "another table has taken its name";
    if (!tr_same(stored->published, present->published))
        return "it was out of its publication";
    if (!stored->row_filter != !present->row_filter)
        return "its publication's row filter changed";
    for (size_t i = 0; i < stored->members.count; i++) {
        const tr_pg_schema_member *old = &stored->members.items[i], *now = tr_pg_schema_member_of(present, old->oid);
        if (now && now->attached_by != old->attached_by)
            return "a partition was detached and attached again";
    }
    return NULL;
}

static const char *find_changed_values(const tr_pg_schema *stored, const tr_pg_schema *present, bool rewritten)
{
    if (key_length(stored) != key_length(present) || stored->key_deferrable != present->key_deferrable)
        return "its key changed";
    if (reuses_a_name(stored, present))
        return "a column has taken another's name";
    for (size_t i = 0; i < present->columns.count; i++) {
        const tr_pg_schema_column *now = &present->columns.items[i];
        const char *reason = column_needs_copy(tr_pg_schema_column_at(stored, now->attnum), now, rewritten);
        if (reason)
            return reason;
    }
    return NULL;
}

static bool may_have_been_unlogged(const tr_pg_schema *stored, const tr_pg_schema *present)
{
    for (size_t i = 0; !present->stays_logged && i < stored->members.count; i++) {
        const tr_pg_schema_member *old = &stored->members.items[i], *now = tr_pg_schema_member_of(present, old->oid);
        if (now && tr_pg_member_may_have_been_unlogged(old, now))
            return true;
    }
    return false;
}

#define UNLOGGED "it was rewritten, and may have been unlogged for a while"

const char *tr_pg_schema_find_missed(const tr_pg_schema *stored, const tr_pg_schema *present)
{
    const char *missed = find_missed_rows(stored, present);
    return missed ? missed : may_have_been_unlogged(stored, present) ? UNLOGGED : NULL;
}

const char *tr_pg_schema_find_gap(const tr_pg_schema *stored, const tr_pg_schema *present, int *flags)
{
    bool rewritten = was_rewritten(stored, present);
    const char *reason = stored->oid == present->oid ? find_changed_values(stored, present, rewritten) : NULL;
    const char *missed = find_missed_rows(stored, present);
    *flags = !missed ? 0 : reason ? TR_GAP_MISSED | TR_GAP_REWRITTEN : TR_GAP_MISSED;
    if (missed || reason)
        return missed ? missed : reason;
    *flags = TR_GAP_MISSED;
    if (may_have_been_unlogged(stored, present))
        return UNLOGGED;
    *flags = TR_GAP_REMOVED;
    for (size_t i = 0; i < stored->members.count; i++)
        if (!tr_pg_schema_member_of(present, stored->members.items[i].oid))
            return "a partition was detached or dropped";
    return rewritten && (stored->through_root || present->through_root) ? "a partition may have been truncated" : NULL;
}
