/* The daemon's account of itself, STATE_DIRECTORY/status.json, which `status` reads while it runs and afterwards. */
#pragma once

#include "core/types/table.h"

typedef struct {
    char *directory;
    bool creates; /* the directory, if it is missing: a pipeline that never passed its check leaves none */
    int lock_fd;  /* held while the daemon runs; -1 before */
} tr_report;

/* Replaces the file with the phase, the message if any, and the metrics in scope. Does nothing while another daemon,
 * for which this one is a standby, holds the directory. A failure is only logged. */
void tr_report_write(tr_report *report, const char *phase, const char *message);
void tr_report_close(tr_report *report);

bool tr_report_daemon_runs(const char *directory);
/* `*report` is NULL if there is none. */
int tr_report_read(const char *directory, json_t **report, tr_error *error);
