/* The server's collations, for expressions. The server is asked for the weights of each character, once. */
#pragma once

#include <pthread.h>

#include "connectors/mysql/server/connection.h"
#include "core/base/map.h"
#include "core/types/collation.h"

typedef struct tr_my_settings tr_my_settings;

typedef struct {
    tr_collations base;
    const tr_my_settings *settings;
    pthread_mutex_t lock; /* for the rest, and for what each collation learns */
    tr_my connection;     /* opened when it is first needed */
    tr_map by_name;
    tr_arena arena;
} tr_my_collations;

void tr_my_collations_init(tr_my_collations *all, const tr_my_settings *settings);
void tr_my_collations_clear(tr_my_collations *all);
