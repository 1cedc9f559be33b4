/* Under on-error: dead-letter, what cannot be processed is kept, at least once, before the checkpoint moves past it. */
#pragma once

#include "pipeline/config/definition.h"

/* Does no I/O. NULL if a problem is listed, and under any other on-error unless a view may have late rows. */
tr_dead_letters *tr_dead_letters_create(tr_definition *definition, tr_diagnostics *diagnostics);
/* The `reject` of a tr_host whose context is a tr_definition. */
int tr_reject(const tr_host *host, const tr_rejection *rejection, tr_error *cause);
/* Makes all that were added durable. Any thread may call it. After a failure it fails again, until `reset`. */
int tr_dead_letters_flush(tr_dead_letters *letters, tr_error *error);
/* Its keys are the names of the views and sink tables that have had letters since the last call. To be freed. */
tr_map tr_dead_letters_take_unkept(tr_dead_letters *letters);
/* Between sessions. What was not flushed will be rejected again. */
void tr_dead_letters_reset(tr_dead_letters *letters);
void tr_dead_letters_free(tr_dead_letters *letters);
