/* What the option tables in keys.c fill, besides tr_pipeline_settings. */
#pragma once

#include "pipeline/config/definition.h"

typedef struct {
    const tr_node *source, *sink, *transform, *route, *view, *pipeline;
} tr_file_blocks;

/* The keys of a source or sink block that are not the connector's. */
typedef struct {
    const char *type, *name, *tables, *exclude_tables;
    tr_strings include_changes, exclude_changes;
} tr_end_settings;

enum { TR_STREAMING, TR_BATCH };
enum { TR_ALL_MATCH, TR_FIRST_MATCH };
enum { TR_UP_TO_19, TR_UP_TO_38 };
