/* A table's start in a session, what is stored of it for the next, and its readers. */
#include "connectors/formats/known_table.h"

#include <strings.h>

static int find_id(const tr_table *table, int32_t id)
{
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (table->columns[i].id == id)
            return (int)i;
    }
    return -1;
}

int tr_known_table_find_named(const tr_known_table *known, const tr_table *table, const char *name)
{
    int index = tr_table_find(table, name);
    for (size_t i = known->former.count; index < 0 && i--;) {
        if (tr_same(known->former.items[i].name, name))
            index = find_id(table, known->former.items[i].id);
    }
    return index;
}

int tr_known_table_find_declared(const tr_known_table *known, const tr_table *table, const char *name)
{
    int index = tr_known_table_find_named(known, table, name);
    for (uint32_t i = 0; index < 0 && i < table->column_count; i++)
        index = strcasecmp(table->columns[i].name, name) == 0 ? (int)i : -1;
    return index;
}

/* The declared columns, as they are now, and then those that were learnt. */
static void add_learnt_columns(const tr_known_table *known, tr_table *table, const tr_table *stored,
                               const json_t *were_declared, tr_arena *arena)
{
    tr_column *columns = TR_NEW(arena, tr_column, (size_t)table->column_count + stored->column_count);
    for (uint32_t i = 0; i < table->column_count; i++) {
        columns[i] = table->columns[i];
        int index = tr_known_table_find_named(known, stored, columns[i].name);
        if (index >= 0 && (tr_same(stored->columns[index].name, columns[i].name) ||
                           tr_table_find(table, stored->columns[index].name) < 0)) {
            columns[i].name = stored->columns[index].name;
            columns[i].id = stored->columns[index].id;
        }
    }
    table->columns = columns;
    for (uint32_t i = 0; i < stored->column_count && table->column_count < TR_MESSAGE_COLUMN_LIMIT; i++) {
        const tr_column *column = &stored->columns[i];
        if (!json_object_get(were_declared, column->name) && tr_table_find(table, column->name) < 0)
            columns[table->column_count++] = *column;
    }
    if (table->key.count)
        return;
    uint32_t *key = TR_NEW(arena, uint32_t, stored->key.count);
    for (uint32_t i = 0; i < stored->key.count; i++) {
        int index = tr_table_find(table, stored->columns[stored->key.items[i]].name);
        if (index < 0)
            return;
        key[i] = (uint32_t)index;
        columns[index].not_null |= stored->columns[stored->key.items[i]].not_null;
    }
    table->key = (tr_column_set){key, stored->key.count};
}

/* Whether the stored key is the one that the pipeline file names. */
static bool is_declared_key(const tr_known_table *known, const tr_table *stored)
{
    const tr_strings names = known->declared ? known->declared->key_names : (tr_strings){0};
    bool same = names.count == stored->key.count;
    for (size_t i = 0; same && i < names.count; i++)
        same = tr_known_table_find_declared(known, stored, names.items[i]) == (int)stored->key.items[i];
    return same;
}

static json_t *copy_member(const json_t *record, const char *key, json_t *(*make_empty)(void))
{
    json_t *member = json_object_get(record, key);
    return member ? json_copy(member) : make_empty();
}

static void read_former_names(tr_known_table *known, const json_t *list, tr_arena *arena)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        TR_PUSH(known->former, (tr_former_name){tr_arena_string(arena, tr_string_in(entry, "name")),
                                                (int32_t)tr_number_in(entry, "id"), tr_number_in(entry, "until")});
    }
}

int tr_known_table_start(tr_known_table *known, tr_table *table, const tr_declared_table *declared,
                         const json_t *record, tr_arena *arena, tr_error *error)
{
    *known = (tr_known_table){
        .declared = declared,
        .table = table,
        .delivered = record != NULL,
        .described = tr_flag_in(record, "described"),
        .whole_old_rows = tr_flag_in(record, "whole_old_rows"),
        .whole_new_rows = tr_flag_in(record, "whole_new_rows"),
        .last_id = (int32_t)tr_number_in(record, "last_id"),
        .statements = copy_member(record, "statements", json_array),
        .since_us = tr_number_in(record, "since"),
        .dropped = tr_flag_in(record, "dropped"),
        .topics = copy_member(record, "topics", json_object),
        .producer = {tr_flag_in(record, "debezium"), tr_flag_in(record, "postgres"), tr_flag_in(record, "mysql"),
                     tr_flag_in(record, "mongodb")},
    };
    read_former_names(known, json_object_get(record, "former"), arena);
    if (declared && !known->described) {
        table->columns = declared->table.columns;
        table->column_count = declared->table.column_count;
        table->key = declared->table.key;
    }
    table->comment = declared ? declared->table.comment : NULL;
    if (!record)
        return 0;
    tr_table *stored = NULL;
    TR_TRY(tr_table_from_json(json_object_get(record, "table"), arena, &stored, error));
    if (tr_flag_in(record, "key_declared") && !is_declared_key(known, stored))
        stored->key.count = 0;
    /* What old rows hold is learnt anew, since their source may have been mended. */
    for (uint32_t i = 0; i < stored->column_count; i++)
        ((tr_column *)stored->columns)[i].in_old_row = true;
    add_learnt_columns(known, table, stored, json_object_get(record, "declared"), arena);
    table->append_only = stored->append_only;
    table->database = stored->database;
    return 0;
}

json_t *tr_known_table_record(const tr_known_table *known)
{
    json_t *declared = json_object(), *former = json_array();
    for (uint32_t i = 0; i < tr_known_table_declared_count(known); i++)
        json_object_set_new(declared, known->table->columns[i].name, json_true());
    for (size_t i = 0; i < known->former.count; i++) {
        const tr_former_name *each = &known->former.items[i];
        json_array_append_new(
            former, json_pack("{ss si sI}", "name", each->name, "id", each->id, "until", (json_int_t)each->until_us));
    }
    json_t *record = json_pack("{so so so si sO sI sO}", "table", tr_table_to_json(known->table), "declared", declared,
                               "former", former, "last_id", known->last_id, "statements", known->statements, "since",
                               (json_int_t)known->since_us, "topics", known->topics);
    tr_set_flag(record, "key_declared", tr_known_table_has_declared_key(known));
    tr_set_flag(record, "described", known->described);
    tr_set_flag(record, "whole_old_rows", known->whole_old_rows);
    tr_set_flag(record, "whole_new_rows", known->whole_new_rows);
    tr_set_flag(record, "dropped", known->dropped);
    tr_set_flag(record, "debezium", known->producer.debezium);
    tr_set_flag(record, "postgres", known->producer.postgres);
    tr_set_flag(record, "mysql", known->producer.mysql);
    tr_set_flag(record, "mongodb", known->producer.mongodb);
    return record;
}

void tr_known_table_free(tr_known_table *known)
{
    tr_known_table_unbind(known);
    free(known->former.items);
    json_decref(known->statements);
    json_decref(known->topics);
    free(known);
}

/* Readers */

const tr_column_reader tr_dropped_column;

void tr_known_table_unbind(tr_known_table *known)
{
    tr_map_free(&known->by_name);
    tr_arena_free(&known->arena);
    known->readers = NULL;
    known->description = NULL;
}

static bool precedes(const tr_event *event, const tr_former_name *former)
{
    return event->provenance.time_us && event->provenance.time_us < former->until_us;
}

size_t tr_known_table_era(const tr_known_table *known, const tr_event *event)
{
    size_t era = 0;
    for (size_t i = 0; i < known->former.count; i++)
        era += precedes(event, &known->former.items[i]);
    return era;
}

static void name_reader(tr_known_table *known, tr_column_reader *reader, const char *name)
{
    reader->name = name;
    reader->name_length = strlen(name);
    tr_map_put(&known->by_name, name, reader);
}

/* A message that lagged in another partition has the names of its own time, which other columns may have by now. */
static void turn_names_back(tr_known_table *known, const tr_event *event)
{
    for (size_t i = known->former.count; i--;) {
        const tr_former_name *former = &known->former.items[i];
        if (!precedes(event, former))
            continue;
        tr_column_reader *holder = tr_map_get(&known->by_name, former->name);
        if (holder && holder != &tr_dropped_column)
            holder->name_length = UINT32_MAX; /* which no member matches */
        int index = find_id(known->table, former->id);
        if (index < 0) {
            tr_map_put(&known->by_name, former->name, (void *)&tr_dropped_column);
            continue;
        }
        if (tr_map_get(&known->by_name, known->readers[index].name) == &known->readers[index])
            tr_map_put(&known->by_name, known->readers[index].name, NULL);
        name_reader(known, &known->readers[index], former->name);
    }
}

bool tr_column_outlasts(const tr_column *column, const tr_spelling *spelling)
{
    /* Release 0.1.0 made a ROW of a geometry. */
    bool array = column->type->kind == TR_ARRAY && spelling->type->kind == TR_ARRAY && spelling->children;
    if ((array ? spelling->children : spelling)->form == TR_FORM_GEOMETRY)
        return (array ? column->type->fields->type : column->type)->kind == TR_ROW;
    return column->type->kind == TR_STRING && spelling->type->kind == TR_TIME && tr_form_is_count(spelling->form);
}

static void assume_precision(tr_spelling *spelling)
{
    spelling->precision_assumed = true;
    for (uint32_t i = 0; i < spelling->type->field_count; i++)
        assume_precision((tr_spelling *)&spelling->children[i]);
}

static void describe_reader(tr_column_reader *reader, const tr_column *column, const tr_described_column *described)
{
    const tr_spelling *spelling = &described->spelling;
    if (!tr_column_outlasts(column, spelling)) {
        reader->narrower = !tr_type_equal(column->type, spelling->type);
        reader->spelling = *spelling;
        reader->may_overflow = spelling->type->kind == TR_TIME || (spelling->form == TR_FORM_POINT && column->native);
    } else if (column->type->kind == TR_STRING) {
        reader->spelling.form = TR_FORM_HOURS;
        reader->spelling.scale = (int32_t)tr_form_ticks_per_second(spelling->form);
    }
    reader->fallback = described->fallback;
    reader->inferred = false;
    reader->described = true;
}

void tr_known_table_bind(tr_known_table *known, const tr_description *description, const tr_event *event,
                         const tr_debezium_modes *modes)
{
    const tr_table *table = known->table;
    uint32_t declared_count = tr_known_table_declared_count(known);
    tr_known_table_unbind(known);
    known->description = description;
    known->first = 0;
    known->era = tr_known_table_era(known, event);
    known->folds_case = event->from_canal || event->producer.mysql;
    known->readers = TR_NEW(&known->arena, tr_column_reader, table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++) {
        known->readers[i] = (tr_column_reader){
            .next = i + 1,
            .spelling = tr_spelling_for_reading(modes, table->columns[i].type, &known->arena),
            .inferred = i >= declared_count,
            .in_key = tr_column_set_has(table->key, i),
        };
        if (i < declared_count && known->declared->lacks_precision[i])
            assume_precision(&known->readers[i].spelling);
        name_reader(known, &known->readers[i], table->columns[i].name);
    }
    turn_names_back(known, event);
    for (uint32_t i = 0; description && i < description->count; i++) {
        const tr_described_column *described = &description->columns[i];
        const tr_column_reader *found =
            tr_known_table_find(known, tr_event_row(event), tr_bytes_of(described->column.name));
        if (!found || found == &tr_dropped_column || found->described)
            continue;
        size_t index = (size_t)(found - known->readers);
        name_reader(known, &known->readers[index], described->column.name);
        describe_reader(&known->readers[index], &table->columns[index], described);
    }
}

static bool is_alike(const char *a, tr_bytes b)
{
    return tr_text_is_in_any_case(b.data, b.length, a);
}

static const tr_column_reader *if_lacking(const tr_json *row, const tr_column_reader *reader)
{
    return reader->name_length == UINT32_MAX || tr_json_member(row, reader->name, reader->name_length) ? NULL : reader;
}

const tr_column_reader *tr_known_table_find(const tr_known_table *known, const tr_json *row, tr_bytes name)
{
    const tr_column_reader *reader = tr_map_find(&known->by_name, name.data, name.length);
    uint32_t folding = known->folds_case ? known->table->column_count : tr_known_table_declared_count(known);
    for (uint32_t i = 0; !reader && i < folding; i++) {
        if (is_alike(known->readers[i].name, name))
            reader = if_lacking(row, &known->readers[i]);
    }
    /* A statement has the time of its start, so rows that were written while it ran still have the former names. */
    for (size_t i = known->former.count; !reader && i--;) {
        int index = is_alike(known->former.items[i].name, name) ? find_id(known->table, known->former.items[i].id) : -1;
        if (index >= 0)
            reader = if_lacking(row, &known->readers[index]);
    }
    return reader;
}
