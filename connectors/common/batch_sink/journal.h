/*
 * The journal: what has been committed for a server, and not yet taken by it. It is in the state directory. The bytes
 * of its entries are in a file; a store lists them, and has the checkpoint and the sink's notes, so one commit of the
 * store covers all of these.
 *
 *   position/KEY   the checkpoint; the notes are its entries that start with "sink:"
 *   due/NUMBER     an entry that is still to be delivered: a tr_journal_entry, then the name of its lane
 *   done/NUMBER    the same once it is delivered, while `verify` runs
 */
#pragma once

#include "core/cdc/checkpoint.h"
#include "core/cdc/host.h"

#define TR_NOTE_PREFIX "sink:"

typedef enum {
    TR_ENTRY_ITEMS,   /* a bundle that can be sent */
    TR_ENTRY_PATCHES, /* a bundle that must be resolved first */
    TR_ENTRY_ACTION,  /* JSON, for the engine's `perform` */
} tr_entry_kind;

typedef struct {
    uint64_t number; /* rises with time */
    uint64_t offset, length, bodies_length;
    uint64_t kind; /* a tr_entry_kind */
} tr_journal_entry;

/* Zeroed is closed. */
typedef struct {
    tr_store *store;
    char *path;
    int fd;
    tr_checkpoint notes;
    uint64_t end;          /* of the file */
    uint64_t next_number;  /* of an entry */
    uint64_t next_version; /* of an item: above every earlier one, even if the state directory was lost since */
    uint64_t replacing; /* if not 0, new entries are numbered from here, in the gap after the one that they replace */
    bool unsynced, has_done;
} tr_journal;

typedef int tr_journal_visitor(void *context, const char *lane, const tr_journal_entry *, tr_error *);

/* Opens it for the one process that writes it. */
int tr_journal_open(tr_journal *journal, const tr_host *host, tr_checkpoint *committed, tr_error *error);
/* Opens it to be read beside that process. `store` stays NULL if there is no journal. */
int tr_journal_peek(tr_journal *journal, const tr_host *host, tr_checkpoint *committed, tr_error *error);
/* For a reader: until it closes the journal, delivered entries are kept, so that it can tell what has changed. */
int tr_journal_watch(tr_journal *journal, tr_error *error);
/* For a reader: the latest checkpoint, notes and `next_number`. */
int tr_journal_reload(tr_journal *journal, tr_checkpoint *committed, tr_error *error);
/* For a reader: whether a process has it open to write. */
bool tr_journal_has_writer(const tr_journal *journal);
/* Discards what is not committed. */
void tr_journal_close(tr_journal *journal);
TR_DEFINE_AUTO_VALUE(tr_journal, tr_journal_close)

/* Takes the entry's `kind` and `bodies_length`, and sets the rest. */
int tr_journal_add(tr_journal *journal, const char *lane, tr_bytes bytes, tr_journal_entry *entry, tr_error *error);
int tr_journal_read(const tr_journal *journal, const tr_journal_entry *entry, tr_buffer *bytes, tr_error *error);
/* Visits the entries that are due, oldest first; or those that are done. The visitor must not write to the journal. */
int tr_journal_each(tr_journal *journal, bool done, tr_journal_visitor *visit, void *context, tr_error *error);
int tr_journal_remove(tr_journal *journal, const char *lane, const tr_journal_entry *entries, size_t count,
                      tr_error *error);
/* Makes all since the last commit durable, with these changes of the checkpoint, which may be NULL. */
int tr_journal_commit(tr_journal *journal, const tr_checkpoint *changes, tr_error *error);
/* Straight after a commit that left no entry due: gives the file's space back. */
int tr_journal_empty(tr_journal *journal, tr_error *error);

/* A note is found by a kind and a name. NULL is no note. */
const char *tr_journal_note(const tr_journal *journal, const char *kind, const char *name);
int tr_journal_set_note(tr_journal *journal, const char *kind, const char *name, const char *value, tr_error *error);
