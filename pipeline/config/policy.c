#include "pipeline/config/policy.h"

#include <strings.h>

#include "core/base/nearest.h"

enum {
    COLUMN_EVENTS = TR_EVENT_ADD_COLUMN | TR_EVENT_DROP_COLUMN | TR_EVENT_RENAME_COLUMN | TR_EVENT_RETYPE_COLUMN,
    TABLE_EVENTS = TR_EVENT_CREATE_TABLE | TR_EVENT_DROP_TABLE | TR_EVENT_TRUNCATE | TR_EVENT_COMMENT,
    ALL_EVENTS = COLUMN_EVENTS | TABLE_EVENTS,
};

static const struct {
    const char *name;
    unsigned events;
} names[] = {
    {"add.column", TR_EVENT_ADD_COLUMN},
    {"drop.column", TR_EVENT_DROP_COLUMN},
    {"rename.column", TR_EVENT_RENAME_COLUMN},
    {"alter.column.type", TR_EVENT_RETYPE_COLUMN},
    {"create.table", TR_EVENT_CREATE_TABLE},
    {"drop.table", TR_EVENT_DROP_TABLE},
    {"truncate.table", TR_EVENT_TRUNCATE},
    {"alter.table.comment", TR_EVENT_COMMENT},
    {"add", TR_EVENT_ADD_COLUMN},
    {"alter", TR_EVENT_RETYPE_COLUMN | TR_EVENT_COMMENT},
    {"create", TR_EVENT_CREATE_TABLE},
    {"drop", TR_EVENT_DROP_COLUMN | TR_EVENT_DROP_TABLE},
    {"rename", TR_EVENT_RENAME_COLUMN},
    {"column", COLUMN_EVENTS},
    {"table", TABLE_EVENTS},
    {"all", ALL_EVENTS},
};

static unsigned read_list(tr_strings list, tr_place place, tr_diagnostics *diagnostics)
{
    unsigned events = 0;
    for (size_t i = 0; i < list.count; i++) {
        tr_nearest nearest = {.wanted = list.items[i]};
        size_t n = 0;
        for (; n < TR_COUNT(names) && strcasecmp(names[n].name, list.items[i]) != 0; n++)
            tr_nearest_offer(&nearest, names[n].name);
        if (n < TR_COUNT(names))
            events |= names[n].events;
        else
            tr_diagnose(diagnostics, TR_PROBLEM, place, "%s is not a kind of schema change, such as add.column%s",
                        list.items[i], tr_nearest_hint(&nearest));
    }
    return events;
}

tr_policy tr_policy_make(tr_compatibility compatibility, int behavior, const tr_node *sink, tr_strings include,
                         tr_strings exclude, tr_diagnostics *diagnostics)
{
    unsigned included = read_list(include, tr_node_place(sink, "include.schema.changes"), diagnostics);
    unsigned excluded = read_list(exclude, tr_node_place(sink, "exclude.schema.changes"), diagnostics);
    tr_policy policy = {.behavior = behavior >= 0                   ? (tr_behavior)behavior
                                    : compatibility == TR_FLINK_CDC ? TR_LENIENT
                                                                    : TR_EVOLVE};
    /* What removes rows is off unless the file asks for it, by the behavior or by a list. */
    unsigned off = 0;
    if (behavior < 0 && compatibility != TR_FLINK_CDC)
        off |= TR_EVENT_DROP_TABLE;
    if (policy.behavior == TR_LENIENT && !tr_node_get(sink, "exclude.schema.changes"))
        off |= TR_EVENT_DROP_TABLE | TR_EVENT_TRUNCATE;
    if (compatibility == TR_DEBEZIUM || (compatibility == TR_FLINK_CDC && policy.behavior >= TR_IGNORE))
        off |= TR_EVENT_TRUNCATE;
    policy.events = (include.count ? included : ALL_EVENTS & ~off) & ~excluded;
    policy.names_truncate = policy.events & included & TR_EVENT_TRUNCATE;
    policy.asks_to_drop = behavior >= 0 || (included & TR_EVENT_DROP_COLUMN);
    if (excluded & TR_EVENT_CREATE_TABLE)
        tr_diagnose(diagnostics, TR_WARNING, tr_node_place(sink, "exclude.schema.changes"),
                    "create.table cannot be excluded: a table that the sink lacks is created");
    return policy;
}
