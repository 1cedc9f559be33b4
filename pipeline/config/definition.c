#include "pipeline/config/definition.h"

const tr_listed_rule *tr_definition_rule(const tr_definition *definition, const tr_table *table)
{
    for (size_t i = 0; i < definition->rules.count; i++)
        if (tr_pattern_matches(definition->rules.items[i].pattern, table))
            return &definition->rules.items[i];
    return NULL;
}

bool tr_definition_leaves_out(const tr_definition *definition, const tr_table *table)
{
    return (definition->sink_tables && !tr_pattern_matches(definition->sink_tables, table)) ||
           (definition->sink_exclude && tr_pattern_matches(definition->sink_exclude, table));
}

bool tr_definition_can_replay(const tr_definition *definition, const tr_table *table)
{
    return definition->source->can_snapshot && !tr_same(definition->source->transient_table, table->full_name);
}
