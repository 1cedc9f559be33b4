#include "connectors/postgres/source/record.h"

#include <inttypes.h>
#include <stdio.h>

#include "connectors/postgres/source/redaction.h"

#define SLOT_KEY "postgres:slot"
#define PLACE_KEY "postgres:place"

/* Format 2 of a table's schema has no numbers for its columns, and may be redacted. */
enum { VERSION = 1, SCHEMA_VERSION = 2 };

static int version_of(const char *prefix)
{
    return tr_same(prefix, TR_PG_TABLE_KEY) ? SCHEMA_VERSION : VERSION;
}

/* Sets NULL if there is no such entry. */
static int read_entry(const tr_checkpoint *position, const char *prefix, const char *name, json_t **json,
                      tr_error *error)
{
    TR_AUTO(char) *key = tr_format("%s%s", prefix, name);
    return tr_checkpoint_read_json(position, key, version_of(prefix), json, error);
}

/* Takes `json` over. */
static void write_entry(tr_batch *batch, const char *prefix, const char *name, json_t *json)
{
    TR_AUTO(char) *key = tr_format("%s%s", prefix, name),
                  *text = json ? tr_checkpoint_print_json(json, version_of(prefix)) : NULL;
    json_decref(json);
    tr_batch_record(batch, key, text);
}

int tr_pg_read_slot_record(const tr_checkpoint *position, tr_pg_slot_record *slot, tr_error *error)
{
    TR_AUTO(json_t) *json = NULL;
    TR_TRY(read_entry(position, SLOT_KEY, "", &json, error));
    *slot = (tr_pg_slot_record){
        .exists = json != NULL,
        .ours = tr_flag_in(json, "ours"),
        .timeline = tr_number_in(json, "timeline"),
        .publications = {tr_number_in(json, "publication_oid"), tr_number_in(json, "inserts_oid")},
    };
    snprintf(slot->name, sizeof slot->name, "%s", tr_string_in(json, "name"));
    snprintf(slot->database, sizeof slot->database, "%s", tr_string_in(json, "database"));
    snprintf(slot->publication, sizeof slot->publication, "%s", tr_string_in(json, "publication"));
    snprintf(slot->system, sizeof slot->system, "%s", tr_string_in(json, "system"));
    return 0;
}

void tr_pg_write_slot_record(tr_batch *batch, const tr_pg_slot_record *slot)
{
    write_entry(batch, SLOT_KEY, "",
                json_pack("{sb ss ss ss ss sI sI sI}", "ours", slot->ours, "name", slot->name, "database",
                          slot->database, "publication", slot->publication, "system", slot->system, "timeline",
                          (json_int_t)slot->timeline, "publication_oid", (json_int_t)slot->publications[0],
                          "inserts_oid", (json_int_t)slot->publications[1]));
}

int tr_pg_read_place(const tr_checkpoint *position, tr_pg_place *place, tr_error *error)
{
    TR_AUTO(json_t) *json = NULL;
    TR_TRY(read_entry(position, PLACE_KEY, "", &json, error));
    *place = (tr_pg_place){tr_lsn_parse(tr_string_in(json, "lsn")), tr_lsn_parse(tr_string_in(json, "commit")),
                           (uint64_t)tr_number_in(json, "changes"), (uint64_t)tr_number_in(json, "messages")};
    return 0;
}

/* This one is written for every batch. */
void tr_pg_write_place(tr_batch *batch, tr_pg_place place)
{
    char text[192];
    int length = sprintf(text, "{\"version\":%d,\"lsn\":\"" TR_LSN_FORMAT "\"", VERSION, TR_LSN_PARTS(place.lsn));
    if (place.commit)
        length += sprintf(text + length, ",\"commit\":\"" TR_LSN_FORMAT "\",\"changes\":%" PRIu64,
                          TR_LSN_PARTS(place.commit), place.changes);
    if (place.messages)
        length += sprintf(text + length, ",\"messages\":%" PRIu64, place.messages);
    sprintf(text + length, "}");
    tr_batch_record(batch, PLACE_KEY, text);
}

int tr_pg_read_schema(const tr_checkpoint *position, const char *table, tr_pg_schema **schema, tr_error *error)
{
    TR_AUTO(json_t) *json = NULL;
    TR_TRY(read_entry(position, TR_PG_TABLE_KEY, table, &json, error));
    *schema = json ? tr_pg_schema_from_json(json) : NULL;
    return 0;
}

int tr_pg_recall(const tr_pg_settings *settings, const tr_checkpoint *position, tr_recall_visitor *visit, void *context,
                 tr_error *error)
{
    TR_CHECKPOINT_EACH (key, position, TR_PG_TABLE_KEY) {
        TR_AUTO(tr_arena) arena = {0};
        TR_AUTO(json_t) *json = NULL;
        TR_TRY(tr_checkpoint_read_json(position, key, VERSION, &json, error));
        TR_AUTO(tr_pg_schema) *schema = tr_pg_schema_from_json(json);
        int32_t *numbers = TR_NEW(&arena, int32_t, schema->columns.count);
        for (size_t i = 0; i < schema->columns.count; i++)
            numbers[i] = (int32_t)tr_number_in(json_array_get(json_object_get(json, "columns"), i), "number");
        visit(context, tr_pg_schema_table(schema, settings, &arena), numbers);
    }
    return 0;
}

void tr_pg_write_schema(tr_batch *batch, const char *table, const tr_pg_schema *schema)
{
    TR_AUTO(tr_pg_schema) *redacted = tr_pg_redact(schema);
    write_entry(batch, TR_PG_TABLE_KEY, table, tr_pg_schema_to_json(redacted));
}

int tr_pg_read_progress(const tr_checkpoint *position, const char *table, tr_copy_progress *progress, tr_error *error)
{
    TR_AUTO(char) *key = tr_format(TR_PG_PROGRESS_KEY "%s", table);
    return tr_copy_progress_read(position, key, progress, error);
}
