/*
 * How `tailrace reload` reaches a daemon: it leaves a file in STATE_DIRECTORY/reload, and waits for the daemon to
 * leave the answer beside it. Unlike a signal, that cannot reach a wrong process from another container.
 */
#pragma once

#include "core/base/error.h"

/* How long a daemon waits for the edit to reach the sink, before it answers that the file has taken over. */
enum { TR_RELOAD_PROOF_MS = 30000 };

/* The daemon's side: the requests that it has taken, and not yet answered. Zeroed is empty. */
typedef TR_LIST(char *) tr_reload_requests;

/* Takes the directory's new requests. Returns whether there were any. */
bool tr_reload_requests_take(tr_reload_requests *taken, const char *state_directory);
/* Answers them all, and empties the list. `outcome` is TR_OK or the kind of the failure. */
void tr_reload_requests_answer(tr_reload_requests *taken, tr_error_kind outcome, const char *message);

/* The command's side. Logs the daemon's answer, or fails with it. */
int tr_reload_ask(const char *state_directory, tr_error *error);
