/* The key `write-mode` of rules and views: what a sink table keeps beyond the rows that there are now. */
#pragma once

#include "core/config/option.h"

typedef enum { TR_KEEPS_CURRENT, TR_KEEPS_DELETED, TR_KEEPS_VERSIONS, TR_KEEPS_CHANGES } tr_keeping;

#define TR_KEEPING_NAMES "mirror", "soft-delete", "history", "append"

/* `field` is an int that gets a tr_keeping. */
#define TR_WRITE_MODE_OPTION(config, field)                                                                            \
    TR_CHOICE(config, field, "write-mode", .choices = TR_CHOICES(TR_KEEPING_NAMES), .fallback = "mirror",              \
              .doc = "What the sink table keeps: the present rows, deleted rows too, every committed version of each " \
                     "row, or a row for each change.")

static inline bool tr_keeping_needs_ledger(tr_keeping keeping)
{
    return keeping >= TR_KEEPS_VERSIONS;
}
