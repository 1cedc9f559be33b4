/*
 * Putting stages in place. For database.c.
 *
 * A copy that ran beside the stream is merged apart, on another connection, so that no other table waits for it. That
 * merge reads the stage as one commit left it. The table's later changes still go to the stage, and also wait on disk.
 * Once the merge has committed they are applied to the table, and the stage is dropped. So a reader sees the old rows,
 * then the new as of that commit, then the present ones. After a crash the stage is whole, and is merged again.
 */
#pragma once

#include "connectors/common/sql_sink/database.h"

/* Merges the stages that have ended, or queues them to be merged apart. */
int tr_merge_ended(tr_database *self, tr_error *error);
/* Puts the table's queued stages in place now, since something else is to happen to it. */
int tr_merge_now(tr_database *self, const tr_table *table, tr_error *error);
/* Finishes the merge that runs apart, if it is over. */
int tr_merge_look(tr_database *self, tr_error *error);
/* These changes have gone to the stage. */
int tr_merge_note_changes(tr_database *self, const tr_staging *staging, const tr_change *changes, size_t count,
                          tr_error *error);
