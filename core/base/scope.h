/* With a list of sinks, each thread works for one of them: its scope. Its log lines and metrics bear that name. */
#pragma once

#include <pthread.h>

/* NULL is the process as a whole. The name is copied. */
void tr_scope_enter(const char *sink_name);
/* The calling thread's scope. The text lives as long as the process. */
const char *tr_scope(void);
/* pthread_create, with the new thread in the caller's scope. Returns 0 or an error number. */
int tr_thread_start(pthread_t *thread, void *(*work)(void *), void *argument);
