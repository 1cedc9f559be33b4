/*
 * What `replay` sends. Each row that a rule has set aside as a dead letter is also kept in the local state, under its
 * key at the source. A later change of that key, a TRUNCATE or a snapshot removes it. So what is there is exactly what
 * the sink lacks, and it commits with the data.
 *
 * Other dead letters cannot be followed that way: those of a view or of the sink, and those of a table with no key.
 * Their input is only marked, and `replay` has it copied again.
 */
#pragma once

#include "pipeline/output/output.h"

/* At the start of a session in which `replay` was asked for. Logs what will be done. */
void tr_replay_begin(const tr_definition *definition, tr_flows *flows);
/* Before the stages start: the version of the input's table that its letters were last seen with. */
int tr_replay_table(tr_local_state *state, const tr_input *input, tr_arena *arena, tr_table **table, tr_error *error);
/* At a boundary. Sends the letters of each input that is due, and whose table the source has declared. */
int tr_replay_send(tr_output *output, tr_error *error);
/* Marks the inputs whose letters since the last call could not be kept. Returns whether that changed any. */
bool tr_replay_note_unkept(tr_output *output);
