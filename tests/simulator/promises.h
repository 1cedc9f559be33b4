/* What must hold at every moment, however stale the file: nothing that is kept back leaks, and no kept row is lost. */
#pragma once

#include "tests/simulator/history.h"

/* Call it before a run, and when the world has changed during one. */
void promises_renew(void);
/* Looks for texts that must not reach `place`: a sink table, the checkpoint or an error. */
void promises_watch(const char *content, const char *place);
/* A view's history or log keeps what it was sent, so to repeat that is no leak. */
void promises_watch_cell(const char *cell, const tr_table *target);
void promises_watch_drop(const char *sink_table);
/* After every run. */
void promises_check_kept_rows(void);
/* The sink has caught up, so the pipeline knows all that the file says. */
void promises_confirm(void);

/* A new table has the rows or the looks of an older one, and is kept back like it. */
void promises_inherit(int heir, int index, bool with_mask);
/* The pipeline can no longer know what is to be kept back of the table, until the file says so. */
void promises_void(int index);
/* The user has seen that a table was attached to another, and its texts now go by the parent's rule. */
void promises_hand_over(int index, int parent);
/* `resnapshot --replace` */
void promises_release_rows(int name);
void promises_clear(void);
