/* A source that reads the world. It treats tables as connectors/postgres/source does, and ends when it has caught up.
 */
#pragma once

#include "core/cdc/source.h"

extern const tr_source_type world_source;
/* Called after some commits, while the pipeline is idle. Returns whether it changed the world. */
extern bool (*source_meanwhile)(bool amid_copy);
