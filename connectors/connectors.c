#include "connectors/connectors.h"

#include "connectors/types.h"

#define DECLARE_SOURCE(name) extern const tr_source_type tr_##name##_source;
#define DECLARE_SINK(name) extern const tr_sink_type tr_##name##_sink;
TR_EACH_SOURCE(DECLARE_SOURCE)
TR_EACH_SINK(DECLARE_SINK)

#define SOURCE(name) &tr_##name##_source,
#define SINK(name) &tr_##name##_sink,
const tr_source_type *const tr_source_types[] = {TR_EACH_SOURCE(SOURCE) NULL};
const tr_sink_type *const tr_sink_types[] = {TR_EACH_SINK(SINK) NULL};
