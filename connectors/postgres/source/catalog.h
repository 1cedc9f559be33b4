/* The server's catalog at one moment, as far as it concerns the pipeline: the tables that match, and the publications.
 */
#pragma once

#include "connectors/postgres/source/history.h"
#include "connectors/postgres/source/partitions.h"
#include "connectors/postgres/source/schema.h"
#include "connectors/postgres/source/settings.h"
#include "connectors/postgres/source/types.h"
#include "connectors/postgres/source/unselected.h"

typedef enum { TR_PUBLICATION_CHANGES, TR_PUBLICATION_INSERTS, TR_PUBLICATION_COUNT } tr_pg_publication_role;

typedef struct {
    int64_t oid; /* 0 if it does not exist */
    bool ours;   /* tailrace made it for this slot, and so maintains it */
    bool publishes_changes, publishes_truncate, publishes_inserts;
    bool through_root;
} tr_pg_publication;

typedef struct {
    char *key;   /* the qualified and quoted name */
    char *owner; /* the role's quoted name */
    tr_pg_schema *schema;
    bool published_in[TR_PUBLICATION_COUNT];
    bool owned, readable, row_security;
    /* Why the table cannot be captured, to follow its name; and the SQL that mends that, if some does. */
    char *unfit, *mend;
    bool lacks_identity; /* publishing its updates would make the application's own fail */
} tr_pg_entry;

/* Zeroed, with `settings` set, is not read yet. */
typedef struct {
    const tr_pg_settings *settings;
    bool without_inserts;      /* the slot is older than any publication for inserts, and so cannot read one */
    bool was_without_inserts;  /* when what follows was read */
    uint64_t generation;       /* grows whenever what follows is read anew */
    tr_pg_visibility snapshot; /* the latest in which the catalog was known to be like this */
    tr_pg_publication publications[TR_PUBLICATION_COUNT];
    tr_map entries; /* by key */
    tr_map by_oid;
    tr_map of_extensions; /* the OIDs of tables that only a wildcard matches, and that belong to an extension */
    tr_pg_unselected unselected;
    tr_pg_split split;
    tr_pg_types types;
    char *fingerprint;
    tr_pg_visibility types_snapshot; /* the same as `snapshot`, for enums and composites alone */
    char *types_fingerprint;
} tr_pg_catalog;

/* Reads the catalog again if it has changed. This is one quick query if it has not, and takes no lock on any table but
 * one with a generated column or a row filter that has itself changed. In a transaction, it reads that one's snapshot.
 */
int tr_pg_catalog_refresh(tr_pg_catalog *catalog, tr_pg *pg, tr_error *error);
/* The same, but it looks no further unless an enum or a composite has changed. */
int tr_pg_catalog_refresh_types(tr_pg_catalog *catalog, tr_pg *pg, tr_error *error);
/* Runs SQL that creates empty publications, which change no entry, and reads just those. */
int tr_pg_catalog_add_publications(tr_pg_catalog *catalog, tr_pg *pg, const char *sql, tr_error *error);
/* For each entry, whether the server, as `pg` sees it now, has the table just as the entry does. */
int tr_pg_catalog_are_current(tr_pg_catalog *catalog, tr_pg *pg, const tr_pg_entry *const *entries, size_t count,
                              bool *current, tr_error *error);
/* The same for one entry, as 1 or 0. */
int tr_pg_catalog_is_current(tr_pg_catalog *catalog, tr_pg *pg, const tr_pg_entry *entry, tr_error *error);
void tr_pg_catalog_clear(tr_pg_catalog *catalog);
TR_DEFINE_AUTO_VALUE(tr_pg_catalog, tr_pg_catalog_clear)

static inline tr_pg_entry *tr_pg_catalog_find(const tr_pg_catalog *catalog, int64_t oid)
{
    return tr_map_find(&catalog->by_oid, &oid, sizeof oid);
}

/* Whether tailrace maintains the publications, or will once it has made them. */
static inline bool tr_pg_catalog_manages(const tr_pg_catalog *catalog)
{
    return catalog->publications[TR_PUBLICATION_CHANGES].ours || !catalog->publications[TR_PUBLICATION_CHANGES].oid;
}

static inline tr_pg_publication_role tr_pg_entry_role(const tr_pg_entry *entry)
{
    return entry->schema->append_only ? TR_PUBLICATION_INSERTS : TR_PUBLICATION_CHANGES;
}

/* Whether the stream has all that the pipeline wants of the table. */
static inline bool tr_pg_entry_is_published(const tr_pg_entry *entry)
{
    return entry->published_in[TR_PUBLICATION_CHANGES] || entry->published_in[tr_pg_entry_role(entry)];
}

/* The comment that marks a publication as tailrace's own. */
const char *tr_pg_publication_mark(const tr_pg_settings *settings, tr_arena *arena);
