#include "connectors/common/snapshot/progress.h"

#include <inttypes.h>

#include "core/types/text.h"

/* Format 2 may have ranges of buckets. */
enum { VERSION = 2 };

static const char *const state_names[] = {"waiting", "copying", "staged", "live", "gone"};

static uint64_t parse_lsn(const char *text)
{
    char *slash;
    uint64_t high = strtoull(text, &slash, 16);
    return *slash == '/' ? high << 32 | strtoull(slash + 1, NULL, 16) : 0;
}

int tr_copy_progress_read(const tr_checkpoint *checkpoint, const char *key, tr_copy_progress *progress, tr_error *error)
{
    TR_AUTO(json_t) *json = NULL;
    TR_TRY(tr_checkpoint_read_json(checkpoint, key, VERSION, &json, error));
    *progress = (tr_copy_progress){.state = TR_TABLE_LIVE,
                                   .delivered = true,
                                   .again = tr_flag_in(json, "again"),
                                   .in_buckets = tr_flag_in(json, "in_buckets"),
                                   .torn = tr_flag_in(json, "torn"),
                                   .has_gap = tr_flag_in(json, "stale"),
                                   .rows = tr_number_in(json, "rows"),
                                   .expected_rows = tr_number_in(json, "expected_rows"),
                                   .rate = tr_number_in(json, "rate")};
    for (size_t i = 0; i < TR_COUNT(state_names); i++)
        if (tr_same(tr_string_in(json, "state"), state_names[i]))
            progress->state = (tr_table_state)i;
    const json_t *ranges = json_object_get(json, "ranges");
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *each = json_array_get(ranges, i);
        const char *last_key = tr_text_in(each, "last_key");
        TR_PUSH(progress->ranges,
                (tr_range){last_key ? tr_strdup(last_key) : NULL, tr_strdup(tr_string_in(each, "snapshot")),
                           parse_lsn(tr_string_in(each, "lsn"))});
    }
    return 0;
}

void tr_copy_progress_write(tr_batch *batch, const char *key, const tr_copy_progress *progress)
{
    if (progress->state == TR_TABLE_LIVE && !progress->ranges.count) {
        tr_batch_record(batch, key, NULL);
        return;
    }
    json_t *ranges = json_array();
    for (size_t i = 0; i < progress->ranges.count; i++) {
        const tr_range *range = &progress->ranges.items[i];
        json_array_append_new(ranges,
                              json_pack("{ss* ss so}", "last_key", range->last_key, "snapshot", range->snapshot, "lsn",
                                        json_sprintf("%X/%X", (unsigned)(range->lsn >> 32), (unsigned)range->lsn)));
    }
    TR_AUTO(json_t) *json = json_pack(
        "{ss sb sb sb sI sI sI so}", "state", state_names[progress->state], "again", progress->again, "in_buckets",
        progress->in_buckets, "torn", progress->torn, "rows", (json_int_t)progress->rows, "expected_rows",
        (json_int_t)progress->expected_rows, "rate", (json_int_t)progress->rate, "ranges", ranges);
    TR_AUTO(char) *text = tr_checkpoint_print_json(json, VERSION);
    tr_batch_record(batch, key, text);
}

json_t *tr_copy_progress_describe(const tr_copy_progress *progress)
{
    if (progress->state == TR_TABLE_GONE || progress->state == TR_TABLE_LIVE)
        return NULL;
    if (progress->state != TR_TABLE_COPYING)
        return json_string(state_names[progress->state]);
    TR_AUTO(tr_buffer) text = {0};
    tr_buffer_printf(&text, "%" PRId64 " of about %" PRId64 " rows (%" PRId64 "%%)", progress->rows,
                     progress->expected_rows, progress->rows * 100 / TR_MAX(progress->expected_rows, 1));
    if (progress->rate)
        tr_buffer_printf(&text, ", about %" PRId64 " s left",
                         (progress->expected_rows - progress->rows) / progress->rate);
    return json_string(tr_buffer_string(&text));
}

void tr_copy_progress_trim(tr_copy_progress *progress, size_t count)
{
    for (; progress->ranges.count > count; progress->ranges.count--) {
        free(tr_last_range(progress)->last_key);
        free(tr_last_range(progress)->snapshot);
    }
}

void tr_copy_progress_clear(tr_copy_progress *progress)
{
    tr_copy_progress_trim(progress, 0);
    free(progress->ranges.items);
    *progress = (tr_copy_progress){0};
}

char *tr_range_key_of(const tr_table *table, const tr_value *row)
{
    TR_AUTO(json_t) *list = json_array();
    TR_AUTO(tr_buffer) text = {0};
    for (uint32_t i = 0; i < table->key.count; i++) {
        text.length = 0;
        tr_text_print(&text, table->columns[table->key.items[i]].type, &row[table->key.items[i]]);
        json_array_append_new(list, json_string(tr_buffer_string(&text)));
    }
    return table->key.count == 1 ? tr_strdup(text.data) : json_dumps(list, JSON_COMPACT);
}

const char *const *tr_range_key_parts(const char *key, size_t column_count, tr_arena *arena)
{
    const char **parts = TR_NEW(arena, const char *, column_count);
    TR_AUTO(json_t) *list = column_count > 1 ? json_loads(key, 0, NULL) : NULL;
    for (size_t i = 0; i < column_count; i++)
        parts[i] = tr_arena_string(arena, list ? json_string_value(json_array_get(list, i)) : key);
    return parts;
}
