/* The tables that messages name: finding one, and telling the pipeline and the checkpoint what is known of it. */
#pragma once

#include "connectors/formats/known_table.h"

typedef struct {
    tr_declared_tables declared;
    tr_map declared_by_name;
    bool include_database;

    /* A session's. */
    tr_feed *feed;
    tr_map stored;         /* json_t, by full name: what earlier sessions learnt */
    tr_map known;          /* tr_known_table, by full name */
    tr_map by_name;        /* the same, by all that messages call them */
    tr_map by_topic;       /* tr_map whose keys are ids; under "", the stored tables whose topics are not known */
    tr_buffer name;        /* the last that was sought in `by_name`: its parts, with a NUL after each */
    tr_known_table *named; /* what was found there */
} tr_message_tables;

int tr_message_tables_start(tr_message_tables *self, const tr_checkpoint *committed, tr_feed *feed, tr_error *error);
void tr_message_tables_end(tr_message_tables *self);

/* Sets NULL if no table with this full name has had rows. */
int tr_message_tables_get(tr_message_tables *self, const char *full_name, tr_known_table **known, tr_error *error);
/* Remembers that the table's messages come in this topic, since a tombstone names no table. */
void tr_message_tables_note_topic(tr_message_tables *self, tr_known_table *known, const char *topic);
/* Declares the table if the pipeline lacks this version, and records it in the batch's checkpoint. */
int tr_message_tables_announce(tr_message_tables *self, tr_known_table *known, tr_error *error);

/* Finds or adds the table that the event names, or else `fallback`. */
int tr_message_tables_look_up(tr_message_tables *self, const tr_event *event, const char *fallback,
                              tr_known_table **known, tr_error *error);

/* The table that the last message named, if this event names it too; else NULL. */
static inline tr_known_table *tr_message_tables_again(const tr_message_tables *self, const tr_event *event)
{
    const tr_json *parts[] = {event->database, event->schema, event->table};
    const tr_buffer *name = &self->name;
    size_t at = 0;
    for (size_t i = 0; event->table && i < TR_COUNT(parts); i++) {
        size_t length = parts[i] ? parts[i]->length : 0;
        if (at + length >= name->length || name->data[at + length] ||
            (length && !tr_names_equal(name->data + at, parts[i]->text, length)))
            return NULL;
        at += length + 1;
    }
    return event->table && at == name->length ? self->named : NULL;
}
