/*
 * What the sink must hold once it has caught up: the user's wishes applied to the world as it is now. Where the file
 * itself asks for less, as with `on-rule-change: continue`, the model notes what it can no longer be sure of.
 */
#pragma once

#include "tests/simulator/history.h"

/* After every run, however it ended. */
void model_note_run(void);
/* With `some_paused`, only of the sink tables that no paused flow writes to. */
void model_compare(bool some_paused);
/* The table was copied again with --replace, and nothing else happened meanwhile. */
void model_note_rebuild(int index);
void model_clear(void);

typedef enum { UNEXPECTED, TRY_AGAIN, WRITE_THE_FILE, NAME_THE_TABLE, LET_IT_EVOLVE, REPLACE_THE_ROWS, GIVE_UP } remedy;

/* Whether the model expects the error, and what a user does about it. Sets `index` to the table that is held back. */
remedy model_judge_error(const tr_error *error, int *index);
