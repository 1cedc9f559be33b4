/* The list of stages, and the notes that keep it from one session to the next. For database.c. */
#pragma once

#include "connectors/common/sql_sink/database.h"

/* The scope of a TR_TRUNCATE or of a copy's mark, in the session's arena. */
tr_pairs tr_scope_of(tr_database *self, const tr_change *change);
/* The cells that a TR_SNAPSHOT_END gives to the rows that its snapshot lacks, in the session's arena. */
tr_pairs tr_marks_of(tr_database *self, const tr_change *change);
/* Whether a row of `table` belongs to the scope. */
bool tr_scope_holds(tr_database *self, tr_pairs scope, const tr_table *table, const tr_value *row);

/* Stands for the pipeline, the table and the scope, whether or not there is such a stage. */
const char *tr_staging_name(tr_database *self, const tr_table *table, tr_pairs scope);
tr_staging *tr_staging_find(tr_database *self, const tr_table *table, tr_pairs scope);
/* Whether a note is that of a stage that has all its rows. */
bool tr_staging_note_has_ended(const char *note);
/* These two also call the engine. A new stage is given its name. */
int tr_staging_create(tr_database *self, tr_staging staging, tr_error *error);
int tr_staging_drop(tr_database *self, tr_staging *staging, tr_error *error);
/* Returns 1 if the database checks the table's rows against other rows, else 0. */
int tr_staging_has_references(tr_database *self, const tr_table *table, tr_error *error);
void tr_staging_save(tr_database *self, const tr_staging *staging);
int tr_staging_load(tr_database *self, const char *note, tr_error *error);
