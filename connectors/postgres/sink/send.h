/* Sends a plan's steps to the server. */
#pragma once

#include "connectors/postgres/sink/plan.h"
#include "connectors/postgres/sink/wire.h"

/* Does not wait for the last answers. It stops early once the wire holds a refusal. */
int tr_pg_send_plan(tr_pg_wire *wire, const tr_pg_plan *plan, tr_error *error);
/* Whether the step's rows are inserted with no look for their keys, in the hope that none is there. */
bool tr_pg_step_is_hopeful(const tr_pg_step *step);
