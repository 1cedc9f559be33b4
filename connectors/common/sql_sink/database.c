#include "connectors/common/sql_sink/database.h"

#include <inttypes.h>

#include "connectors/common/sql_sink/merging.h"
#include "connectors/common/sql_sink/staging.h"
#include "core/base/log.h"
#include "core/cdc/refusal.h"

#define NOTE_PREFIX "sink:"
/* What a "filled" note says, besides TR_DATABASE_STALE. */
#define CURRENT "current"
#define LOST "lost"
/* The note of a stage that was lost after its copy had ended; it names the table. The pipeline takes the old rows for
 * gone, so the next copy replaces them even if it says to keep rows. */
#define UNREPLACED "unreplaced"

int tr_database_check_version(int64_t version, tr_error *error)
{
    if (version <= TR_DATABASE_VERSION)
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "a newer tailrace wrote the sink's records (version %" PRId64
                   "; this one reads %d): upgrade tailrace",
                   version, TR_DATABASE_VERSION);
}

int tr_database_load(tr_database *self, const char *key, const char *value, tr_checkpoint *position, tr_error *error)
{
    if (self->rehearsing) {
        if (!tr_starts_with(key, NOTE_PREFIX))
            tr_checkpoint_set(position, key, value);
        else if (tr_starts_with(key, NOTE_PREFIX "stage:") && tr_staging_note_has_ended(value))
            tr_checkpoint_set(position, TR_CHECKPOINT_LOADING, "1");
        return 0;
    }
    if (tr_same(key, TR_CHECKPOINT_LOADING))
        self->copying = self->copying_recorded = true;
    tr_checkpoint_set(tr_starts_with(key, NOTE_PREFIX) ? &self->notes : position, key, value);
    return tr_starts_with(key, NOTE_PREFIX "stage:") ? tr_staging_load(self, value, error) : 0;
}

static void add_lacking(tr_database *self, const char *name, const char *reason)
{
    tr_pairs *lacking = &self->sink.lacking;
    tr_pair *tables = TR_NEW(&self->arena, tr_pair, lacking->count + 1);
    for (size_t i = 0; i < lacking->count; i++)
        tables[i] = lacking->items[i];
    tables[lacking->count] = (tr_pair){name, reason};
    *lacking = (tr_pairs){tables, lacking->count + 1};
}

int tr_database_lose_staging(tr_database *self, tr_staging *staging, tr_error *error)
{
    const char *name = staging->table->full_name;
    add_lacking(self, name, tr_arena_format(&self->arena, "the sink has lost its unfinished copy of %s", name));
    if (staging->ended)
        tr_database_set_note(self, UNREPLACED, staging->name, name);
    return tr_staging_drop(self, staging, error);
}

void tr_database_tell_of_merges(const tr_database *self, tr_checkpoint *position)
{
    if (self->merge_due)
        tr_checkpoint_set(position, TR_CHECKPOINT_LOADING, "1");
}

void tr_database_reset(tr_database *self)
{
    self->sink.busy = false;
    self->sink.lacking = (tr_pairs){0};
    tr_spool_clear(&self->apart.changes);
    tr_arena_free(&self->arena);
    tr_checkpoint_clear(&self->notes);
    tr_checkpoint_clear(&self->unsaved);
    tr_map_free(&self->stagings);
    tr_map_free(&self->owners);
    tr_map_free(&self->lost);
    free(self->truncated.items);
    tr_buffer_free(&self->scratch);
    *self = (tr_database){.sink = self->sink, .engine = self->engine, .host = self->host};
}

const char *tr_database_note(const tr_database *self, const char *kind, const char *name)
{
    TR_AUTO(char) *key = tr_format(NOTE_PREFIX "%s:%s", kind, name);
    return tr_checkpoint_get(&self->notes, key);
}

void tr_database_set_note(tr_database *self, const char *kind, const char *name, const char *value)
{
    TR_AUTO(char) *key = tr_format(NOTE_PREFIX "%s:%s", kind, name);
    if (tr_same(tr_checkpoint_get(&self->notes, key), value))
        return;
    tr_checkpoint_set(&self->notes, key, value);
    tr_checkpoint_set(&self->unsaved, key, value);
}

int tr_database_reserve(tr_database *self, const tr_table *table, const char *name, tr_error *error)
{
    const char *owner = tr_map_get(&self->owners, name);
    if (!owner)
        tr_map_put(&self->owners, name, tr_arena_string(&self->arena, table->full_name));
    else if (!tr_same(owner, table->full_name))
        return tr_fail(error, TR_CONFIG,
                       "%s and %s would both be the sink's table %s: add a route that gives one another name, or that "
                       "merges them",
                       owner, table->full_name, name);
    return 0;
}

bool tr_key_is_required(const tr_table *table)
{
    for (uint32_t i = 0; i < table->key.count; i++)
        if (!table->columns[table->key.items[i]].not_null)
            return false;
    return true;
}

void tr_database_warn_of_rows(tr_diagnostics *diagnostics, const tr_table *table)
{
    tr_diagnose(diagnostics, TR_WARNING, TR_NOWHERE,
                "the sink's table %s already has rows, and %s; empty it if they should go", table->full_name,
                table->key.count ? "those whose keys never arrive will stay" : "all of them will stay");
}

int tr_database_fail_unfit(const tr_column *column, const char *type, tr_error *error)
{
    return tr_fail(error, TR_DATA,
                   "column %s is %s at the sink, which cannot store this value as it is; change that type, or round or "
                   "cast the value in a projection",
                   column->name, type);
}

int tr_database_reject(tr_database *self, const tr_change *change, tr_error *cause)
{
    return tr_sink_refuse(self->host, change, cause);
}

const char *tr_database_stand_in(const tr_table *table, tr_arena *arena)
{
    return tr_arena_format(arena, "tailrace_expected_%016" PRIx64, tr_hash_string(table->full_name, 0));
}

int tr_compare_columns(const tr_comparison *comparison, bool exists, bool *compared, tr_error *error)
{
    const tr_table *table = comparison->table;
    if (!exists)
        return comparison->visit(comparison->context, &(tr_difference){TR_TABLE_MISSING}, error);
    bool has_key = true;
    for (uint32_t column = 0; column < table->column_count; column++) {
        if (!compared[column]) {
            tr_difference missing = {TR_COLUMN_MISSING, .columns = table->columns[column].name};
            TR_TRY(comparison->visit(comparison->context, &missing, error));
            has_key &= !tr_column_set_has(table->key, column);
        }
        compared[column] &= !comparison->skipped || !comparison->skipped[column];
    }
    return has_key;
}

/* Copies */

static int mark_snapshot(tr_database *self, const tr_table *table, bool ended, tr_error *error)
{
    return self->engine->mark_snapshot ? self->engine->mark_snapshot(self, table, ended, error) : 0;
}

/* Such a stage stands in for its table, and so takes every change. Any other takes only the rows of its copy, and
 * the changes to them. */
static bool stands_in(const tr_staging *staging)
{
    return staging->ended || staging->first;
}

static bool is_filled(tr_database *self, const tr_table *table, const char *state)
{
    return tr_same(tr_database_note(self, "filled", tr_staging_name(self, table, (tr_pairs){0})), state);
}

bool tr_database_has_filled(tr_database *self, const char *full_name)
{
    return !is_filled(self, &(tr_table){.full_name = full_name}, NULL);
}

static void set_filled(tr_database *self, const tr_table *table, const char *state)
{
    tr_database_set_note(self, "filled", tr_staging_name(self, table, (tr_pairs){0}), state);
    tr_map_put(&self->lost, table->full_name, tr_same(state, LOST) ? self : NULL);
}

static int fail_lost(const tr_table *table, tr_error *error)
{
    return tr_fail(error, TR_CONFIG,
                   "the sink's table %s was dropped there, and its rows with it: run `tailrace resnapshot` for the "
                   "source table that it is made from",
                   table->full_name);
}

static void mark_lost(tr_database *self, const tr_table *table)
{
    tr_error error;
    fail_lost(table, &error);
    tr_log(TR_LOG_WARNING, "%s", error.message);
    set_filled(self, table, LOST);
    /* This is too late to have it copied by itself, but a copy that is asked for must send every row. */
    add_lacking(self, table->full_name, "it was dropped at the sink");
}

void tr_database_created(tr_database *self, const tr_table *table)
{
    if (is_filled(self, table, CURRENT))
        mark_lost(self, table);
}

static void keep_rows(tr_staging *staging)
{
    staging->replaces = false;
    staging->keeps = true;
}

static bool copy_keeps(tr_database *self, const tr_change *bound, tr_pairs scope)
{
    return (bound->flags & TR_SNAPSHOT_KEEPS) &&
           !tr_database_note(self, UNREPLACED, tr_staging_name(self, bound->table, scope));
}

/* A note made under the other kind of scope goes too, or it would wait to remove rows that are written later. */
static void forget_unreplaced(tr_database *self, const tr_change *end, tr_pairs scope)
{
    const tr_table *table = end->table;
    tr_database_set_note(self, UNREPLACED, tr_staging_name(self, table, scope), NULL);
    tr_database_set_note(self, UNREPLACED, tr_staging_name(self, table, (tr_pairs){0}), NULL);
    if (scope.count || !(end->flags & TR_SNAPSHOT_AGAIN))
        return;
    TR_CHECKPOINT_EACH (key, &self->notes, NOTE_PREFIX UNREPLACED ":")
        if (tr_same(tr_checkpoint_get(&self->notes, key), table->full_name))
            tr_database_set_note(self, UNREPLACED, key + strlen(NOTE_PREFIX UNREPLACED ":"), NULL);
}

/* For a stage that stood in for its table: it has taken changes which no copy will bring again. */
static int salvage(tr_database *self, tr_staging *staging, tr_error *error)
{
    if (!staging->ended)
        keep_rows(staging);
    return self->engine->merge(self, &(const tr_staging *){staging}, 1, error);
}

/*
 * A table that has become a merged one, or ceased to be, never ends a copy that began under the other kind of scope.
 * And a stage that was merged after the new one would undo it. Only the first rows of a merged table may go on waiting,
 * if they do no more than add to it and the new copy takes its own out of them.
 */
static int clear_way(tr_database *self, const tr_table *table, tr_pairs scope, bool keeps, tr_error *error)
{
    for (tr_staging *staging = tr_database_stagings(self, table), *next; staging; staging = next) {
        next = staging->next;
        bool shared = staging->first && !staging->scope.count;
        if (!staging->scope.count == !scope.count || (shared && !staging->replaces && !staging->keeps && !keeps))
            continue;
        if (staging->ended || shared || (staging->first && staging->keeps))
            TR_TRY(self->engine->merge(self, &(const tr_staging *){staging}, 1, error));
        if (stands_in(staging) || staging->replaces)
            TR_TRY(tr_staging_drop(self, staging, error));
    }
    return 0;
}

/* A stage of the whole table that stands in for it may have rows of a scope whose new copy replaces them. */
static int empty_in_shared_stage(tr_database *self, const tr_table *table, tr_pairs scope, tr_error *error)
{
    const tr_staging *shared = scope.count ? tr_staging_find(self, table, (tr_pairs){0}) : NULL;
    return shared && stands_in(shared) ? self->engine->empty(self, &(tr_portion){table, shared, scope}, 1, error) : 0;
}

/* The source has no copy under way, so nothing else will end a first stage whose copy was given up. */
static void end_first_stages(tr_database *self)
{
    TR_MAP_EACH (entry, &self->stagings) {
        for (tr_staging *staging = entry->value; staging; staging = staging->next) {
            if (staging->first && !staging->ended) {
                staging->ended = self->merge_due = true;
                tr_staging_save(self, staging);
            }
        }
    }
}

static int expect_rows(tr_database *self, const tr_table *table, tr_staging *staging, bool beside, tr_error *error)
{
    if (!beside)
        return staging ? 0 : mark_snapshot(self, table, false, error);
    if (staging && !staging->beside) {
        staging->beside = true;
        tr_staging_save(self, staging);
    }
    return self->engine->expect_changes ? self->engine->expect_changes(self, table, staging, error) : 0;
}

/* A copy that joins live rows has a stage of its own only where it needs one, and those rows are not in one too. */
static int scope_of_copy(tr_database *self, const tr_change *bound, tr_pairs *scope, tr_error *error)
{
    *scope = tr_scope_of(self, bound);
    if (!(bound->flags & TR_SNAPSHOT_JOINS) || tr_staging_find(self, bound->table, *scope))
        return 0;
    const tr_staging *shared = tr_staging_find(self, bound->table, (tr_pairs){0});
    bool starts = bound->op == TR_SNAPSHOT_BEGIN && !(bound->flags & TR_SNAPSHOT_RESUMED);
    int own = starts && !(shared && shared->first) ? tr_staging_has_references(self, bound->table, error) : 0;
    *scope = own > 0 ? *scope : (tr_pairs){0};
    return own;
}

static int begin_copy(tr_database *self, const tr_change *change, tr_error *error)
{
    const tr_table *table = change->table;
    tr_pairs scope;
    TR_TRY(scope_of_copy(self, change, &scope, error));
    tr_staging *staging = tr_staging_find(self, table, scope);
    /* The copies of other origins may go on while one is merged. */
    if (!scope.count || (staging && staging->queued) || tr_staging_find(self, table, (tr_pairs){0}))
        TR_TRY(tr_merge_now(self, table, error));
    staging = tr_staging_find(self, table, scope);
    bool again = change->flags & TR_SNAPSHOT_AGAIN, keeps = copy_keeps(self, change, scope);
    bool beside = change->flags & TR_SNAPSHOT_BESIDE;
    self->copying |= !again;
    if (tr_map_get(&self->lost, table->full_name) && (again || !(change->flags & TR_SNAPSHOT_RESUMED)))
        set_filled(self, table, CURRENT);
    if (change->flags & TR_SNAPSHOT_RESUMED) {
        if (again && !staging)
            return tr_fail(error, TR_DATA, "the sink has lost its unfinished copy of %s: run `tailrace resnapshot`",
                           table->full_name);
        return expect_rows(self, table, staging, beside, error);
    }
    if (again)
        TR_TRY(clear_way(self, table, scope, keeps, error));
    if (again && !keeps)
        TR_TRY(empty_in_shared_stage(self, table, scope, error));
    /* The first copies of tables that are merged into one share its stage. */
    if (staging && !again)
        return 0;
    if (staging && keeps && stands_in(staging))
        TR_TRY(salvage(self, staging, error));
    if (staging)
        TR_TRY(tr_staging_drop(self, staging, error));
    const char *name = tr_staging_name(self, table, scope);
    bool replaces = !keeps && (again || tr_same(tr_database_note(self, "filled", name), TR_DATABASE_STALE));
    tr_database_set_note(self, "filled", name, CURRENT);
    bool would_stop_others = (change->flags & TR_SNAPSHOT_JOINS) && !scope.count;
    int staged = replaces || keeps ? 1 : would_stop_others ? 0 : tr_staging_has_references(self, table, error);
    TR_TRY(staged);
    if (staged)
        TR_TRY(tr_staging_create(
            self, (tr_staging){.table = table, .scope = scope, .replaces = replaces, .keeps = keeps, .first = !again},
            error));
    return expect_rows(self, table, staged ? tr_staging_find(self, table, scope) : NULL, beside, error);
}

static int end_copy(tr_database *self, const tr_change *change, tr_error *error)
{
    tr_pairs scope;
    TR_TRY(scope_of_copy(self, change, &scope, error));
    tr_staging *staging = tr_staging_find(self, change->table, scope);
    bool keeps = copy_keeps(self, change, scope);
    forget_unreplaced(self, change, scope);
    if (!staging)
        return mark_snapshot(self, change->table, true, error);
    /* The stage may have been begun without the flag, by an earlier session or for another merged table. */
    if (keeps) {
        keep_rows(staging);
        staging->marks = tr_marks_of(self, change);
    }
    staging->table = change->table;
    staging->ended = self->merge_due = true;
    tr_staging_save(self, staging);
    return 0;
}

static int add_truncation(tr_database *self, const tr_change *change, tr_error *error)
{
    TR_TRY(tr_merge_now(self, change->table, error));
    tr_pairs scope = tr_scope_of(self, change);
    TR_PUSH(self->truncated, (tr_portion){change->table, NULL, scope});
    for (const tr_staging *staging = tr_database_stagings(self, change->table); staging; staging = staging->next)
        if (stands_in(staging))
            TR_PUSH(self->truncated, (tr_portion){change->table, staging, scope});
    return 0;
}

static int catch_up(tr_database *self, tr_error *error)
{
    size_t count = self->truncated.count;
    self->truncated.count = 0;
    if (count)
        TR_TRY(self->engine->empty(self, self->truncated.items, count, error));
    return self->merge_due ? tr_merge_ended(self, error) : 0;
}

static int check_health(const tr_database *self, tr_error *error)
{
    if (!self->failure)
        return 0;
    *error = *self->failure;
    return -1;
}

static void note_withheld(tr_database *self, const tr_table *table)
{
    for (uint32_t column = 0; table && column < table->column_count; column++)
        self->withholds |= table->columns[column].withheld;
}

int tr_database_before_alter(tr_database *self, const tr_alteration *step, tr_error *error)
{
    note_withheld(self, step->after);
    TR_TRY(check_health(self, error));
    if (catch_up(self, error) == 0 && tr_merge_now(self, step->before, error) == 0 &&
        (!self->engine->drain || self->engine->drain(self, error) == 0))
        return 0;
    /* The session may go on after a refused step, and the caller cannot tell this error from one. */
    self->failure = memcpy(TR_NEW(&self->arena, tr_error, 1), error, sizeof *error);
    return -1;
}

int tr_database_catch_up(tr_database *self, tr_error *error)
{
    TR_TRY(check_health(self, error));
    return catch_up(self, error);
}

int tr_database_define(tr_database *self, const tr_table *table, tr_error *error)
{
    TR_TRY(tr_database_catch_up(self, error));
    /* The changes that wait for a merge are of the version that it began with. */
    if (self->apart.changes.count)
        TR_TRY(tr_merge_now(self, table, error));
    note_withheld(self, table);
    if (is_filled(self, table, LOST))
        mark_lost(self, table);
    for (tr_staging *staging = tr_database_stagings(self, table); staging; staging = staging->next) {
        staging->table = table;
        tr_staging_save(self, staging);
    }
    return 0;
}

/* Marks name their columns, so they must follow a rename or a drop. */
static tr_pairs marks_after(tr_database *self, tr_pairs marks, const tr_alteration *step)
{
    tr_pair *pairs = TR_NEW(&self->arena, tr_pair, marks.count);
    size_t count = 0;
    for (size_t i = 0; i < marks.count; i++) {
        tr_pair mark = marks.items[i];
        if (step->kind == TR_RENAME_COLUMN && tr_same(mark.key, step->before->columns[step->column].name))
            mark.key = tr_arena_string(&self->arena, step->after->columns[step->column].name);
        if (tr_table_find(step->after, mark.key) >= 0)
            pairs[count++] = mark;
    }
    return (tr_pairs){pairs, count};
}

int tr_database_altered(tr_database *self, const tr_alteration *step, tr_error *error)
{
    if (step->kind == TR_REMOVE_TABLE) {
        set_filled(self, step->before, NULL);
        for (tr_staging *staging; (staging = tr_database_stagings(self, step->before));)
            TR_TRY(tr_staging_drop(self, staging, error));
        return 0;
    }
    for (tr_staging *staging = tr_database_stagings(self, step->before); staging; staging = staging->next) {
        staging->table = tr_table_copy(&self->arena, step->after);
        staging->marks = marks_after(self, staging->marks, step);
        tr_staging_save(self, staging);
    }
    return 0;
}

int tr_database_prepare_commit(tr_database *self, const tr_checkpoint *changes, tr_error *error)
{
    TR_TRY(check_health(self, error));
    for (size_t i = 0; i < tr_checkpoint_count(changes); i++) {
        const char *key, *value;
        tr_checkpoint_at(changes, i, &key, &value);
        if (!self->rehearsing)
            tr_checkpoint_set(&self->unsaved, key, value);
        if (tr_same(key, TR_CHECKPOINT_LOADING))
            self->copying_recorded = value != NULL;
        if (tr_same(key, TR_CHECKPOINT_LOADING) && !value)
            end_first_stages(self);
    }
    self->merge_due |= self->copying && !self->copying_recorded;
    self->copying = self->copying_recorded;
    TR_TRY(catch_up(self, error));
    return tr_merge_look(self, error);
}

/* Rows */

void tr_complete_update(const tr_table *table, tr_value *before, tr_value *after)
{
    for (uint32_t i = 0; i < table->key.count; i++) {
        uint32_t column = table->key.items[i];
        if (before[column].state == TR_ABSENT)
            before[column] = after[column];
        else if (after[column].state == TR_ABSENT)
            after[column] = before[column];
    }
    for (uint32_t column = 0; !table->key.count && column < table->column_count; column++)
        if (after[column].state == TR_ABSENT)
            after[column] = before[column];
}

static bool has_cell(const tr_value *row, uint32_t column)
{
    return row && row[column].state != TR_ABSENT;
}

static bool says_which_row(const tr_change *change)
{
    const tr_table *table = change->table;
    for (uint32_t i = 0; i < table->key.count; i++)
        if (!has_cell(change->after, table->key.items[i]) && !has_cell(change->before, table->key.items[i]))
            return false;
    if (table->key.count || change->op == TR_INSERT || change->op == TR_READ)
        return true;
    for (uint32_t column = 0; column < table->column_count; column++)
        if (has_cell(change->before, column))
            return true;
    return false;
}

static const tr_staging *staging_for(tr_database *self, const tr_staging *staging, const tr_change *change)
{
    for (; staging; staging = staging->next)
        if ((change->op == TR_READ || (change->flags & TR_AMENDS_SNAPSHOT) || stands_in(staging)) &&
            tr_scope_holds(self, staging->scope, change->table, change->after ? change->after : change->before))
            break;
    return staging;
}

/* Writes the rows at the start of `changes` that go to one place, and says how many they were. */
static int write_run(tr_database *self, const tr_change *changes, size_t count, size_t *taken, tr_error *error)
{
    *taken = 1;
    if (tr_map_get(&self->lost, changes->table->full_name))
        return fail_lost(changes->table, error);
    if (!says_which_row(changes)) {
        tr_fail(error, TR_DATA, "%s",
                changes->table->key.count
                    ? "the change lacks its key"
                    : "the table has no key and the change has no old row: name its key with `primary-keys`");
        return tr_database_reject(self, changes, error);
    }
    const tr_staging *stagings = tr_database_stagings(self, changes->table),
                     *staging = staging_for(self, stagings, changes);
    size_t length = 1;
    while (length < count && changes[length].table == changes->table && tr_op_is_row(changes[length].op) &&
           says_which_row(&changes[length]) && staging_for(self, stagings, &changes[length]) == staging &&
           (!staging || (changes[length].op == TR_READ) == (changes->op == TR_READ)))
        length++;
    *taken = length;
    /* A table that keeps its rows stays current during its copy, since the copy cannot say which rows went. */
    if (staging && staging->keeps && !stands_in(staging) && changes->op != TR_READ)
        TR_TRY(self->engine->write_rows(self, NULL, changes, length, error));
    if (staging)
        TR_TRY(tr_merge_note_changes(self, staging, changes, length, error));
    return self->engine->write_rows(self, staging, changes, length, error);
}

int tr_database_write(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    tr_database *self = (tr_database *)sink;
    TR_TRY(check_health(self, error));
    for (size_t i = 0, taken; i < count; i += taken) {
        const tr_change *change = &changes[i];
        taken = 1;
        if ((self->truncated.count && change->op != TR_TRUNCATE) || (self->merge_due && change->op != TR_SNAPSHOT_END))
            TR_TRY(catch_up(self, error));
        if (tr_op_is_row(change->op))
            TR_TRY(write_run(self, change, count - i, &taken, error));
        else if (change->op == TR_TRUNCATE)
            TR_TRY(add_truncation(self, change, error));
        else if (change->op == TR_SNAPSHOT_BEGIN)
            TR_TRY(begin_copy(self, change, error));
        else if (change->op == TR_SNAPSHOT_END)
            TR_TRY(end_copy(self, change, error));
    }
    return 0;
}
