#include "connectors/common/sql_sink/staging.h"

#include <inttypes.h>

#include "core/types/text.h"

/* In the scratch buffer; NULL for a cell with no value. */
static const char *cell_text(tr_database *self, const tr_table *table, const tr_value *row, uint32_t column)
{
    if (row[column].state == TR_NULL || row[column].state == TR_ABSENT)
        return NULL;
    self->scratch.length = 0;
    tr_text_print(&self->scratch, table->columns[column].type, &row[column]);
    return tr_buffer_string(&self->scratch);
}

tr_pairs tr_scope_of(tr_database *self, const tr_change *change)
{
    const tr_table *table = change->table;
    if (!change->before || !table->origin.count)
        return (tr_pairs){0};
    tr_pair *pairs = TR_NEW(&self->arena, tr_pair, table->origin.count);
    for (uint32_t i = 0; i < table->origin.count; i++) {
        uint32_t column = table->origin.items[i];
        pairs[i].key = table->columns[column].name;
        pairs[i].value = tr_arena_string(&self->arena, cell_text(self, table, change->before, column));
    }
    return (tr_pairs){pairs, table->origin.count};
}

tr_pairs tr_marks_of(tr_database *self, const tr_change *change)
{
    const tr_table *table = change->table;
    tr_pair *pairs = TR_NEW(&self->arena, tr_pair, table->column_count);
    size_t count = 0;
    for (uint32_t column = 0; change->after && column < table->column_count; column++)
        if (change->after[column].state != TR_ABSENT)
            pairs[count++] = (tr_pair){table->columns[column].name,
                                       tr_arena_string(&self->arena, cell_text(self, table, change->after, column))};
    return (tr_pairs){pairs, count};
}

bool tr_scope_holds(tr_database *self, tr_pairs scope, const tr_table *table, const tr_value *row)
{
    for (size_t i = 0; i < TR_MIN(scope.count, table->origin.count); i++)
        if (!tr_same(scope.items[i].value, cell_text(self, table, row, table->origin.items[i])))
            return false;
    return true;
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? tr_hash(text, strlen(text) + 1, seed) : tr_hash("", 0, seed);
}

const char *tr_staging_name(tr_database *self, const tr_table *table, tr_pairs scope)
{
    uint64_t hash = hash_text(table->full_name, hash_text(self->host->pipeline, self->rehearsing));
    for (size_t i = 0; i < scope.count; i++)
        hash = hash_text(scope.items[i].value, hash);
    return tr_arena_format(&self->arena, "tailrace_stage_%016" PRIx64, hash);
}

tr_staging *tr_staging_find(tr_database *self, const tr_table *table, tr_pairs scope)
{
    tr_staging *staging = tr_database_stagings(self, table);
    const char *name = staging ? tr_staging_name(self, table, scope) : NULL;
    while (staging && !tr_same(staging->name, name))
        staging = staging->next;
    return staging;
}

static const tr_staging *add(tr_database *self, tr_staging staging)
{
    staging.name = tr_staging_name(self, staging.table, staging.scope);
    staging.next = tr_database_stagings(self, staging.table);
    tr_staging *added = memcpy(TR_NEW(&self->arena, tr_staging, 1), &staging, sizeof staging);
    tr_map_put(&self->stagings, staging.table->full_name, added);
    return added;
}

int tr_staging_create(tr_database *self, tr_staging staging, tr_error *error)
{
    const tr_staging *added = add(self, staging);
    tr_staging_save(self, added);
    return self->engine->create_staging(self, added, error);
}

int tr_staging_drop(tr_database *self, tr_staging *staging, tr_error *error)
{
    tr_staging *first = tr_database_stagings(self, staging->table), **link = &first;
    while (*link != staging)
        link = &(*link)->next;
    *link = staging->next;
    tr_map_put(&self->stagings, staging->table->full_name, first);
    tr_database_set_note(self, "stage", staging->name, NULL);
    return self->engine->drop_staging(self, staging, error);
}

int tr_staging_has_references(tr_database *self, const tr_table *table, tr_error *error)
{
    return self->engine->has_references ? self->engine->has_references(self, table, error) : 0;
}

static json_t *pairs_to_json(tr_pairs pairs)
{
    json_t *list = json_array();
    for (size_t i = 0; i < pairs.count; i++)
        json_array_append_new(list, json_pack("[s,s?]", pairs.items[i].key, pairs.items[i].value));
    return list;
}

static tr_pairs pairs_from_json(const json_t *list, tr_arena *arena)
{
    size_t count = json_array_size(list);
    tr_pair *pairs = TR_NEW(arena, tr_pair, count);
    for (size_t i = 0; i < count; i++) {
        const json_t *pair = json_array_get(list, i);
        pairs[i].key = tr_arena_string(arena, json_string_value(json_array_get(pair, 0)));
        pairs[i].value = tr_arena_string(arena, json_string_value(json_array_get(pair, 1)));
    }
    return (tr_pairs){pairs, count};
}

void tr_staging_save(tr_database *self, const tr_staging *staging)
{
    TR_AUTO(json_t) *note =
        json_pack("{s:o,s:o,s:o,s:b,s:b,s:b,s:b,s:b}", "table", tr_table_to_json(staging->table), "scope",
                  pairs_to_json(staging->scope), "marks", pairs_to_json(staging->marks), "replaces", staging->replaces,
                  "keeps", staging->keeps, "first", staging->first, "beside", staging->beside, "ended", staging->ended);
    TR_AUTO(char) *text = json_dumps(note, JSON_COMPACT);
    tr_database_set_note(self, "stage", staging->name, text);
}

bool tr_staging_note_has_ended(const char *note)
{
    TR_AUTO(json_t) *json = json_loads(note, 0, NULL);
    return tr_flag_in(json, "ended");
}

int tr_staging_load(tr_database *self, const char *note, tr_error *error)
{
    TR_AUTO(json_t) *json = json_loads(note, 0, NULL);
    json_t *stored, *scope, *marks = NULL;
    int replaces, first, ended;
    if (json_unpack(json, "{s:o,s:o,s?o,s:b,s:b,s:b}", "table", &stored, "scope", &scope, "marks", &marks, "replaces",
                    &replaces, "first", &first, "ended", &ended) < 0)
        return tr_fail(error, TR_CONFIG, "the sink's record of a copy in progress is damaged");
    tr_table *table;
    TR_TRY(tr_table_from_json(stored, &self->arena, &table, error));
    add(self, (tr_staging){.table = table,
                           .scope = pairs_from_json(scope, &self->arena),
                           .marks = pairs_from_json(marks, &self->arena),
                           .replaces = replaces,
                           .keeps = json_is_true(json_object_get(json, "keeps")),
                           .first = first,
                           .beside = tr_flag_in(json, "beside"),
                           .ended = ended});
    self->merge_due |= ended;
    return 0;
}
