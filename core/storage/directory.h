/* The state directory. */
#pragma once

#include "core/base/error.h"

/* Makes the directory and its parents, for this user alone. */
int tr_directory_make(const char *path, tr_error *error);
/* Makes the names in a directory durable, as a new file needs. */
int tr_directory_sync(const char *path, tr_error *error);
/* Removes all in the directory but the file named `kept`, and the directory if that leaves it empty. */
int tr_directory_clear(const char *path, const char *kept, tr_error *error);
/* Takes an exclusive lock on DIRECTORY/NAME.lock, which lasts until `fd` is closed. TR_RETRY if it is taken. */
int tr_directory_lock(const char *directory, const char *name, int *fd, tr_error *error);
