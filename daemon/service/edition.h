/* One reading of the pipeline file, and the threads that load, check and run it. */
#pragma once

#include "pipeline/load.h"
#include "pipeline/runtime/run.h"

/* Work on a thread of its own. */
typedef struct {
    pthread_t thread;
    bool busy; /* the thread has not been joined */
    _Atomic bool done;
    int done_fd, result;
    tr_error error;
} tr_job;

/* The pipeline of one sink. */
typedef struct {
    const char *name; /* NULL unless `sink` is a list */
    tr_definition *definition;
    tr_run run;
    tr_job job;
} tr_branch;

typedef struct {
    tr_arena arena;
    tr_launch launch;
    bool goes_back;    /* its text is that of an earlier edition, since a later one was refused */
    tr_buffer earlier; /* the text of the file that this one took over from, if it may go back to that */
    tr_job job;        /* loads it, and checks it if it comes from a reload */
    tr_branch *branches;
    size_t count;
} tr_edition;

/* Starts loading. `done_fd` becomes readable whenever one of its jobs ends. */
tr_edition *tr_edition_load(const tr_launch *launch, bool checks, int done_fd);
void tr_edition_run(tr_edition *edition);
/* Whether every branch has ended. */
bool tr_edition_has_ended(tr_edition *edition);
/* Once no job of it is running. Takes NULL. */
void tr_edition_free(tr_edition *edition);

bool tr_job_has_finished(tr_job *job);
