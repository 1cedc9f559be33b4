#pragma once

#include "core/cdc/host.h"

/* For a row that a sink cannot store: names the row in `cause`, and gives it to host->reject. */
int tr_sink_refuse(const tr_host *host, const tr_change *change, tr_error *cause);
