/* What `check` learns of the server and its tables. */
#pragma once

#include "connectors/mysql/server/catalog.h"
#include "core/cdc/source.h"

int tr_my_survey(tr_my_server *server, tr_survey *survey, tr_diagnostics *diagnostics, tr_error *error);
/* Lists what keeps the server's log from being read, or from showing every change. */
void tr_my_check_log(tr_my_server *server, tr_diagnostics *diagnostics);
/* The statements that make the user, and set the server up. `server` may be closed. */
void tr_my_write_script(const tr_my_settings *settings, const tr_my_server *server, tr_buffer *sql);
