/* The model of the write modes with stamps: what such a table says of the present, and what it must say of the past. */
#pragma once

#include "tests/simulator/history.h"
#include "tests/simulator/replica.h"

/* Leaves each table of `copy` with the rows that its stamps call current. Periods must not overlap. */
void stamps_keep_current(replica *copy);
/* The sink has caught up. A history or a table of changes must have grown by exactly what the source's log says. */
void stamps_confirm(void);
/* For each record that the sink is given to store. */
void stamps_watch_record(const char *key, const char *value);
void stamps_clear(void);
