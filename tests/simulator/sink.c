#include "tests/simulator/sink.h"

#include "connectors/common/sql_sink/staging.h"
#include "tests/simulator/dice.h"
#include "tests/simulator/promises.h"
#include "tests/simulator/stamps.h"
#include "tests/simulator/steps.h"
#include "tests/simulator/story.h"

replica delivered;
struct trouble trouble;
_Atomic bool sink_is_busy;

/* With what is not committed yet. */
static replica written;

int trouble_at(trouble_spot spot, tr_error *error)
{
    if (spot != trouble.spot || trouble.countdown--)
        return 0;
    trouble.struck = true;
    return tr_fail(error, spot >= AT_ROW ? TR_DATA : TR_RETRY, TROUBLE_MESSAGE);
}

static void watch_cells(const tr_change *change, const tr_value *cells, const char *heading, tr_buffer *line)
{
    for (uint32_t c = 0; cells && c < change->table->column_count; c++) {
        const char *cell = replica_text(&change->table->columns[c], &cells[c]);
        if (cell)
            promises_watch_cell(cell, change->table);
        /* Times and positions come from the clock, and a seed must replay exactly. */
        if (cell && change->table->columns[c].name[0] == '_' && change->table->columns[c].type->kind != TR_STRING)
            cell = "set";
        if (cells[c].state != TR_ABSENT)
            tr_buffer_printf(line, "%s %s=%s", heading, change->table->columns[c].name, cell ? cell : "NULL");
        heading = cells[c].state == TR_ABSENT ? heading : "";
    }
}

static int watch(const tr_change *change, tr_error *error)
{
    static const char *const ops[] = {"insert", "update", "delete", "read", "truncate", "begin", "end"};
    TR_AUTO(tr_buffer) line = {0};
    watch_cells(change, change->before, " | old", &line);
    watch_cells(change, change->after, " | new", &line);
    tell_detail("sink: %s %s, flags %d%s", ops[change->op], change->table->full_name, change->flags,
                tr_buffer_string(&line));
    return trouble_at(AT_ROW, error);
}

static int save(const tr_checkpoint *changes, tr_error *error)
{
    for (size_t i = 0; i < tr_checkpoint_count(changes); i++) {
        const char *key, *value;
        tr_checkpoint_at(changes, i, &key, &value);
        if (value)
            promises_watch(value, "the checkpoint");
        if (value)
            stamps_watch_record(key, value);
        tr_checkpoint_set(&written.checkpoint, key, value);
    }
    TR_TRY(trouble_at(BEFORE_COMMIT, error));
    replica_copy(&delivered, &written);
    tell_detail("sink: commit");
    return trouble_at(AFTER_COMMIT, error);
}

/* The database */

static replica_table *table_for(const tr_table *shape, const tr_staging *staging)
{
    return replica_need(&written, staging ? staging->name : shape->full_name, shape);
}

static int write_rows(TR_UNUSED tr_database *self, const tr_staging *staging, const tr_change *changes, size_t count,
                      TR_UNUSED tr_error *error)
{
    for (size_t i = 0; i < count; i++)
        replica_apply(table_for(changes->table, staging), &changes[i]);
    return 0;
}

static int empty(TR_UNUSED tr_database *self, const tr_portion *portions, size_t count, TR_UNUSED tr_error *error)
{
    for (size_t i = 0; i < count; i++)
        replica_empty(table_for(portions[i].table, portions[i].staging), portions[i].scope);
    return 0;
}

static void merge_one(const tr_staging *staging)
{
    const tr_table *shape = staging->table;
    replica_table *t = table_for(shape, NULL), *staged = table_for(shape, staging);
    if (staging->replaces)
        replica_empty(t, staging->scope);
    size_t unmatched = t->rows.count; /* the rows before this one */
    for (const replica_row *new = staged->rows.items; new &&new < staged->rows.items + staged->rows.count; new ++) {
        size_t at = 0;
        while (at < unmatched && !replica_same_row(shape, t, &t->rows.items[at], staged, new))
            at++;
        if (at < unmatched) {
            t->rows.items[at] = t->rows.items[--unmatched];
            t->rows.items[unmatched] = t->rows.items[--t->rows.count];
        }
        replica_row r = {0};
        for (int c = 0; c < MOST_COLUMNS; c++)
            r.cells[c] = t->columns[c] ? replica_cell(staged, new, t->columns[c]) : NULL;
        TR_PUSH(t->rows, r);
    }
    for (size_t at = 0; at < unmatched; at++)
        for (size_t i = 0; i < staging->marks.count && replica_in_scope(t, &t->rows.items[at], staging->scope); i++) {
            tr_pair mark = staging->marks.items[i];
            const char **cell = &t->rows.items[at].cells[replica_find(t, mark.key)];
            if (!*cell || !tr_mark_is_time(&shape->columns[tr_table_find(shape, mark.key)]))
                *cell = mark.value ? intern("%s", mark.value) : NULL;
        }
}

static int merge(TR_UNUSED tr_database *self, const tr_staging *const *stagings, size_t count,
                 TR_UNUSED tr_error *error)
{
    for (size_t i = 0; i < count; i++)
        merge_one(stagings[i]);
    return 0;
}

static int has_references(TR_UNUSED tr_database *self, TR_UNUSED const tr_table *shape, TR_UNUSED tr_error *error)
{
    return with(WITH_REFERENCES);
}

/* It commits by itself, and is seen to have done so a little later. */
static int polls_left;

static int can_merge_apart(TR_UNUSED tr_database *self, TR_UNUSED const tr_staging *staging, TR_UNUSED tr_error *error)
{
    return 1;
}

static int start_merge(TR_UNUSED tr_database *self, const tr_staging *staging, TR_UNUSED tr_error *error)
{
    tell_detail("sink: merge %s apart", staging->table->full_name);
    polls_left = 2;
    merge_one(staging);
    replica_copy(&delivered, &written);
    return 0;
}

static int await_merge(TR_UNUSED tr_database *self, TR_UNUSED const tr_staging *staging, bool wait,
                       TR_UNUSED tr_error *error)
{
    return wait || !polls_left-- ? TR_MERGE_DONE : TR_MERGE_RUNS;
}

static int create_staging(TR_UNUSED tr_database *self, const tr_staging *staging, TR_UNUSED tr_error *error)
{
    table_for(staging->table, staging);
    return 0;
}

static int drop_staging(TR_UNUSED tr_database *self, const tr_staging *staging, TR_UNUSED tr_error *error)
{
    replica_drop(&written, staging->name);
    return 0;
}

static int define(tr_sink *sink, const tr_table *shape, TR_UNUSED bool altered, tr_error *error)
{
    tr_database *self = (tr_database *)sink;
    TR_TRY(tr_database_define(self, shape, error));
    if (!tr_map_get(&written.tables, shape->full_name))
        tr_database_created(self, shape);
    table_for(shape, NULL);
    return 0;
}

static int alter(tr_sink *sink, const tr_alteration *step, tr_error *error)
{
    static const char *const kinds[] = {"add", "drop", "rename", "retype", "change key", "comment", "remove"};
    tr_database *self = (tr_database *)sink;
    const tr_table *with_column = step->kind == TR_ADD_COLUMN ? step->after : step->before;
    tell_detail("sink: alter %s: %s %s", step->before->full_name, kinds[step->kind],
                step->kind < TR_CHANGE_KEY ? with_column->columns[step->column].name : "");
    TR_TRY(tr_database_before_alter(self, step, error));
    TR_TRY(trouble_at(AT_ALTER, error));
    if (step->kind == TR_CHANGE_KEY && !step->copy_follows &&
        replica_repeats_key(table_for(step->before, NULL), step->after)) {
        trouble.refused_key = true;
        return tr_fail(error, TR_DATA, "its rows repeat the new key");
    }
    replica_alter(table_for(step->before, NULL), step);
    for (const tr_staging *staging = tr_database_stagings(self, step->before); staging; staging = staging->next)
        replica_alter(table_for(step->before, staging), step);
    if (step->kind == TR_REMOVE_TABLE) {
        promises_watch_drop(step->before->full_name);
        replica_drop(&written, step->before->full_name);
    }
    return tr_database_altered(self, step, error);
}

static int write_database(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (watch(&changes[i], error) < 0)
            return tr_op_is_row(changes[i].op) ? tr_database_reject((tr_database *)sink, &changes[i], error) : -1;
    return tr_database_write(sink, changes, count, error);
}

static int commit_database(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    tr_database *self = (tr_database *)sink;
    TR_TRY(tr_database_prepare_commit(self, changes, error));
    TR_TRY(save(&self->unsaved, error));
    tr_checkpoint_clear(&self->unsaved);
    TR_TRY(tr_database_committed(self, error));
    sink_is_busy = sink->busy;
    return 0;
}

/* The log */

static int write_log(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    for (const tr_change *change = changes; change < changes + count; change++) {
        TR_TRY(watch(change, error));
        bool starts_over = change->op == TR_SNAPSHOT_BEGIN &&
                           (change->flags & (TR_SNAPSHOT_AGAIN | TR_SNAPSHOT_RESUMED)) == TR_SNAPSHOT_AGAIN;
        replica_table *t = table_for(change->table, NULL);
        if (tr_op_is_row(change->op))
            replica_apply(t, change);
        else if (change->op == TR_TRUNCATE || starts_over)
            replica_empty(t, tr_scope_of((tr_database *)sink, change));
    }
    return 0;
}

static int commit_log(TR_UNUSED tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    return save(changes, error);
}

/* Both */

static tr_sink *create(TR_UNUSED const void *config, const tr_node *block, const tr_host *host,
                       TR_UNUSED tr_diagnostics *diagnostics)
{
    static const tr_database_engine engine = {write_rows,
                                              empty,
                                              merge,
                                              create_staging,
                                              drop_staging,
                                              .has_references = has_references,
                                              .can_merge_apart = can_merge_apart,
                                              .start_merge = start_merge,
                                              .await_merge = await_merge};
    tr_database *self = tr_alloc(sizeof *self);
    bool is_log = tr_same(tr_node_get(block, "type")->text, log_sink.name);
    *self = (tr_database){{is_log ? &log_sink : &database_sink, .holds_rows = !is_log, .says_snapshots = is_log,
                           .checks_references = !is_log && with(WITH_REFERENCES)},
                          &engine,
                          host};
    return &self->sink;
}

static int load(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    TR_CHECKPOINT_EACH (key, &delivered.checkpoint, "")
        TR_TRY(tr_database_load((tr_database *)sink, key, tr_checkpoint_get(&delivered.checkpoint, key), committed,
                                error));
    return 0;
}

static int claim(tr_sink *sink, TR_UNUSED const tr_claim *share, tr_checkpoint *committed, tr_error *error)
{
    tr_database *self = (tr_database *)sink;
    replica_copy(&written, &delivered);
    sink_is_busy = false;
    TR_TRY(load(sink, committed, error));
    /* A crash of the database may have emptied a stage. */
    TR_MAP_EACH (entry, &self->stagings)
        if (tr_staging_is_expendable(entry->value) && one_in(4))
            TR_TRY(tr_database_lose_staging(self, entry->value, error));
    return 0;
}

static void release(tr_sink *sink)
{
    tr_database_reset((tr_database *)sink);
    replica_clear(&written);
}

static int peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    int status = load(sink, committed, error);
    release(sink);
    return status;
}

static void close_sink(tr_sink *sink)
{
    free(sink);
}

#define COMMON                                                                                                         \
    .options = (const tr_option[]){{0}}, .create = create, .claim = claim, .release = release, .peek = peek,           \
    .close = close_sink

const tr_sink_type database_sink = {
    "database", COMMON, .define = define, .alter = alter, .write = write_database, .commit = commit_database};
const tr_sink_type log_sink = {"log", COMMON, .write = write_log, .commit = commit_log};
