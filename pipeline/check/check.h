/* A pipeline held against its servers before anything is changed: what `check` shows, and what `run` does first. */
#pragma once

#include "pipeline/control/reconcile.h"

typedef struct {
    bool offline;   /* connect nowhere */
    bool forecast;  /* read the stored records, and find what the next session would refuse */
    bool notes;     /* add notes for a person */
    tr_buffer *sql; /* if not NULL, gets the set-up script */
} tr_check_request;

/* Zeroed is empty. */
typedef struct {
    tr_arena arena;
    tr_survey survey;
    tr_outline outline; /* each plan has its first seat open */
} tr_checked;

/* Lists what is wrong. Fails only if it cannot look. */
int tr_check(const tr_definition *definition, const tr_check_request *request, tr_checked *checked,
             tr_diagnostics *diagnostics, tr_error *error);
void tr_checked_clear(tr_checked *checked);
TR_DEFINE_AUTO_VALUE(tr_checked, tr_checked_clear)
