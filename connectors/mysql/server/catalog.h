/* The server's tables as they are now. The stream may be far behind this. */
#pragma once

#include "connectors/mysql/server/server.h"

typedef struct {
    const char *key, *database, *name;
    tr_my_role role;
    tr_my_definition *definition; /* with no ids */
    const char *obstacle;         /* why it cannot be captured, or NULL */
    tr_strings parents;           /* the keys of the tables that it refers to */
    int64_t rows, bytes;          /* about */
} tr_my_entry;

/* Zeroed is empty. */
typedef struct {
    tr_arena arena;
    tr_map entries; /* of the tables that are captured or excluded, by key */
} tr_my_catalog;

typedef struct {
    const char *database, *name;
} tr_my_name;
typedef TR_LIST(tr_my_name) tr_my_names;

/* Reads these tables anew. A table's entry stays at its address until it is gone. */
int tr_my_catalog_refresh(tr_my_catalog *catalog, tr_my_server *server, const tr_my_name *names, size_t count,
                          tr_error *error);
/* The same for all that the settings select. If `all` is not NULL it gets every table that the user can see. */
int tr_my_catalog_read(tr_my_catalog *catalog, tr_my_server *server, tr_my_names *all, tr_error *error);
void tr_my_catalog_clear(tr_my_catalog *catalog);
TR_DEFINE_AUTO_VALUE(tr_my_catalog, tr_my_catalog_clear)

/* cascades.c: sets the entry's parents and its definition's causes, and the obstacle if they make one. */
int tr_my_read_cascades(tr_my_server *server, tr_my_entry *entry, tr_arena *arena, tr_error *error);
