/* `resnapshot` leaves each request as a file in STATE_DIRECTORY/resnapshot, where a run finds it now or later. */
#pragma once

#include "core/base/error.h"

/* With `replaces`, the snapshot also removes the rows that only the sink has. */
int tr_request_copy(const char *state_directory, const char *table_name, bool replaces, tr_error *error);
/* Visits each request. Whoever has dealt with one removes its file. */
void tr_requests_each(const char *state_directory,
                      void (*visit)(void *context, const char *path, const char *table_name, bool replaces),
                      void *context);

/* `replay` leaves an empty file, which the next session finds. That removes it once it has committed the replay. */
int tr_request_replay(const char *state_directory, tr_error *error);
bool tr_replay_is_requested(const char *state_directory);
void tr_replay_request_remove(const char *state_directory);
