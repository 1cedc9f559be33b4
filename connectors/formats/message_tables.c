#include "connectors/formats/message_tables.h"

#include "core/base/log.h"
#include "core/base/nearest.h"

#define CHECKPOINT_PREFIX "table:"
enum { RECORD_VERSION = 2, NAME_LIMIT = 1024 };

static void list_in_topic(tr_message_tables *self, const char *topic, const char *full_name)
{
    void **names = tr_map_slot(&self->by_topic, topic, strlen(topic));
    *names = *names ? *names : tr_alloc(sizeof(tr_map));
    tr_map_put(*names, full_name, self);
}

int tr_message_tables_start(tr_message_tables *self, const tr_checkpoint *committed, tr_feed *feed, tr_error *error)
{
    self->feed = feed;
    TR_CHECKPOINT_EACH (key, committed, CHECKPOINT_PREFIX) {
        const char *full_name = key + strlen(CHECKPOINT_PREFIX);
        json_t *record;
        TR_TRY(tr_checkpoint_read_json(committed, key, RECORD_VERSION, &record, error));
        tr_map_put(&self->stored, full_name, record);
        json_t *topics = json_object_get(record, "topics");
        for (void *at = json_object_iter(topics); at; at = json_object_iter_next(topics, at))
            list_in_topic(self, json_object_iter_key(at), full_name);
        if (!json_object_size(topics))
            list_in_topic(self, "", full_name);
    }
    return 0;
}

void tr_message_tables_end(tr_message_tables *self)
{
    TR_MAP_EACH (entry, &self->known) {
        tr_known_table_free(entry->value);
    }
    TR_MAP_EACH (entry, &self->stored) {
        json_decref(entry->value);
    }
    TR_MAP_EACH (entry, &self->by_topic) {
        tr_map_free(entry->value);
        free(entry->value);
    }
    tr_map_free(&self->known);
    tr_map_free(&self->stored);
    tr_map_free(&self->by_name);
    tr_map_free(&self->by_topic);
    tr_buffer_free(&self->name);
    self->named = NULL;
}

/* A declared name may leave out leading parts. */
static const tr_declared_table *find_declared(const tr_message_tables *self, const tr_table *table)
{
    for (const char *name = table->full_name; name; name = strchr(name, '.') ? strchr(name, '.') + 1 : NULL) {
        const tr_declared_table *declared = tr_map_get(&self->declared_by_name, name);
        if (declared)
            return declared;
    }
    tr_nearest nearest = {.wanted = table->full_name};
    for (size_t i = 0; i < self->declared.count; i++)
        tr_nearest_offer(&nearest, self->declared.items[i].table.full_name);
    if (self->declared.count)
        tr_log(TR_LOG_WARNING, "%s is not in `schema`, so its types come from its messages%s", table->full_name,
               tr_nearest_hint(&nearest));
    return NULL;
}

static const char *name_part(const tr_json *node, tr_arena *arena)
{
    return node ? tr_arena_copy(arena, node->text, node->length) : NULL;
}

static void name_table(const tr_message_tables *self, const tr_event *event, const char *fallback, tr_table *table,
                       tr_arena *arena)
{
    bool qualified = self->include_database;
    if (event->table) {
        const char *database = name_part(event->database, arena), *schema = name_part(event->schema, arena);
        tr_table_set_name(table, arena, schema && qualified ? database : NULL, schema ? schema : database,
                          name_part(event->table, arena));
        table->database = database;
    } else if (self->declared.count == 1) {
        const tr_table *only = &self->declared.items->table;
        tr_table_set_name(table, arena, only->namespace_, only->schema, only->name);
        table->database = only->database;
    } else {
        tr_table_set_source_name(table, fallback, qualified, arena);
    }
}

/* `table` has only its name. */
static int open_table(tr_message_tables *self, tr_table *table, tr_known_table **known, tr_error *error)
{
    *known = tr_alloc(sizeof **known);
    tr_map_put(&self->known, table->full_name, *known);
    return tr_known_table_start(*known, table, find_declared(self, table), tr_map_get(&self->stored, table->full_name),
                                self->feed->arena, error);
}

int tr_message_tables_look_up(tr_message_tables *self, const tr_event *event, const char *fallback,
                              tr_known_table **known, tr_error *error)
{
    tr_buffer *name = &self->name;
    const tr_json *parts[] = {event->database, event->schema, event->table};
    name->length = 0;
    for (size_t i = 0; event->table && i < TR_COUNT(parts); i++) {
        if (parts[i])
            tr_buffer_add(name, parts[i]->text, parts[i]->length);
        tr_buffer_add_char(name, 0);
    }
    if (!event->table)
        tr_buffer_add_string(name, fallback);
    if ((*known = self->named = tr_map_find(&self->by_name, name->data, name->length)))
        return 0;
    if (name->length > NAME_LIMIT || self->by_name.entries.count >= TR_MESSAGE_TABLE_LIMIT)
        return tr_fail(error, TR_DATA, "messages may name at most %d tables, in at most %d bytes each",
                       TR_MESSAGE_TABLE_LIMIT, NAME_LIMIT);

    tr_table *table = TR_NEW(&self->feed->batch->arena, tr_table, 1);
    name_table(self, event, fallback, table, &self->feed->batch->arena);
    /* In MySQL the database is the schema, and so already a part of the name. */
    const char *database = event->table && !event->schema ? NULL : table->database;
    if (!(*known = tr_map_get(&self->known, table->full_name)))
        TR_TRY(open_table(self, tr_table_copy(self->feed->arena, table), known, error));
    const char *first = (*known)->table->database;
    bool declared_name = !event->table && self->declared.count == 1;
    if (database && first && !tr_same(database, first) && !declared_name)
        return tr_fail(error, TR_DATA,
                       "databases %s and %s both have a table %s, whose rows would overwrite each other; set "
                       "table-id.include-database: true, and route them to the tables that they belong in",
                       first, database, table->full_name);
    if (database && !first) {
        tr_table *placed = tr_table_copy(self->feed->arena, (*known)->table);
        placed->database = tr_arena_string(self->feed->arena, database);
        (*known)->table = placed;
        (*known)->announced = false;
    }
    *tr_map_slot(&self->by_name, name->data, name->length) = *known;
    return 0;
}

int tr_message_tables_get(tr_message_tables *self, const char *full_name, tr_known_table **known, tr_error *error)
{
    const json_t *stored = json_object_get(tr_map_get(&self->stored, full_name), "table");
    if (!(*known = tr_map_get(&self->known, full_name)) && stored) {
        tr_table *table = TR_NEW(self->feed->arena, tr_table, 1);
        tr_table_set_name(table, self->feed->arena, tr_text_in(stored, "namespace"), tr_text_in(stored, "schema"),
                          tr_string_in(stored, "name"));
        TR_TRY(open_table(self, table, known, error));
    }
    if (*known && !(*known)->delivered)
        *known = NULL;
    return 0;
}

void tr_message_tables_note_topic(tr_message_tables *self, tr_known_table *known, const char *topic)
{
    if (tr_same(known->last_topic, topic))
        return;
    void *noted = json_object_iter_at(known->topics, topic);
    known->last_topic = json_object_iter_key(noted);
    if (noted)
        return;
    list_in_topic(self, topic, known->table->full_name);
    json_object_set_new(known->topics, topic, json_true());
    known->recorded = false;
}

int tr_message_tables_announce(tr_message_tables *self, tr_known_table *known, tr_error *error)
{
    tr_feed *feed = self->feed;
    if (!known->announced)
        TR_TRY(feed->declare(feed, &(tr_declaration){known->table}, error));
    known->announced = known->delivered = known->recorded = true;
    TR_AUTO(json_t) *record = tr_known_table_record(known);
    TR_AUTO(char) *text = tr_checkpoint_print_json(record, RECORD_VERSION);
    TR_AUTO(char) *key = tr_format(CHECKPOINT_PREFIX "%s", known->table->full_name);
    tr_batch_record(feed->batch, key, text);
    return 0;
}
