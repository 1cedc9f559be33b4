/* Reporting a change that a rule or a view cannot take. */
#pragma once

#include "core/cdc/host.h"
#include "transform/eval/cause.h"

/* `view` is the view's name, or NULL for a rule. Returns as host->reject does. */
int tr_reject_change(const tr_host *host, const char *view, const tr_change *change, const tr_cause *cause,
                     tr_error *error);
/* For a row whose window is closed. It becomes a dead letter under any on-error. */
int tr_reject_late(const tr_host *host, const char *view, const tr_change *change, tr_error *error);
/* The same for anything else, which `subject` names in the error. */
int tr_reject_with(const tr_host *host, tr_rejection rejection, const char *subject, const tr_cause *cause,
                   tr_error *error);
