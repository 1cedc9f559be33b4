/* What is known of a view from its text, and the hashes that are stored to tell when it must be built again. */
#include <inttypes.h>

#include "transform/operators/view/planner.h"
#include "transform/sql/bind/code_hash.h"
#include "udf/registry.h"

static void note_node(void *context, const tr_ast *ast)
{
    tr_view_facts *facts = context;
    facts->aggregates |= tr_is_aggregate(facts->settings, ast);
    const tr_function *function =
        ast->kind == TR_AST_CALL ? tr_registry_find(facts->settings->functions, ast->text) : NULL;
    if (function)
        facts->functions = facts->functions * 31 + tr_function_fingerprint(function);
}

static void walk(const tr_view *view, void (*visit)(void *, const tr_ast *), void *context)
{
    if (view->query)
        tr_query_walk(view->query, visit, context);
    for (uint32_t i = 0; !view->query && i < view->selects.count; i++)
        tr_select_walk(view->selects.items[i], &(tr_select_visitor){visit, .context = context});
}

tr_view_facts tr_view_facts_of(const tr_view *view)
{
    tr_view_facts facts = {view->settings, view->query && (view->query->has_group_by || view->query->having)};
    walk(view, note_node, &facts);
    return facts;
}

bool tr_view_aggregates(const tr_view *view)
{
    return tr_view_facts_of(view).aggregates;
}

bool tr_view_has_state(const tr_view *view)
{
    return !view->query || view->query->distinct || tr_view_aggregates(view);
}

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return tr_hash(&number, sizeof number, hash);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return tr_hash_string(text, hash);
}

uint64_t tr_view_fingerprint(const tr_view *view)
{
    uint64_t hash = mix(view->fingerprint, tr_view_facts_of(view).functions);
    hash = mix(mix(hash, view->settings->dialect), (uint64_t)view->settings->decimal_digits);
    for (size_t i = 0; i < view->primary_keys.count; i++)
        hash = mix_text(hash, view->primary_keys.items[i]);
    return mix_text(mix_text(hash, view->settings->time_zone), view->watermark ? "final" : NULL);
}

uint64_t tr_view_code_hash(const tr_view *view, uint64_t salt)
{
    tr_code_hasher hasher = {view->settings, salt};
    walk(view, tr_code_hash_node, &hasher);
    return hasher.hash;
}

/* Only what changes a stored value's meaning: a wider integer or a longer string does not. */
static uint64_t mix_type(uint64_t hash, const tr_type *type)
{
    hash = mix(mix(hash, tr_kind_is_integer(type->kind) ? TR_BIGINT : type->kind), (uint64_t)type->scale);
    hash = mix(hash, type->kind == TR_DECIMAL && type->precision == TR_UNBOUNDED);
    for (uint32_t i = 0; i < type->field_count; i++)
        hash = mix_type(hash, type->fields[i].type);
    return hash;
}

/* A type that is not known yet has given only NULLs, which suit whatever it turns out to be. */
void tr_layout_add_type(tr_buffer *layout, const tr_type *type)
{
    if (type->kind == TR_UNTYPED)
        tr_buffer_add_string(layout, "????");
    else
        tr_buffer_printf(layout, "%04x", (unsigned)(mix_type(0, type) & 0xffff));
}

const char *tr_plan_layout(const tr_view_plan *plan, tr_arena *arena)
{
    TR_AUTO(tr_buffer) types = {0};
    uint64_t hash = mix_text(0, plan->input->full_name);
    for (size_t i = 0; plan->grouped && i < plan->cells.count; i++)
        if (plan->cells.items[i].depth == 0)
            hash = mix(hash, (uint64_t)plan->input->columns[plan->cells.items[i].field].id);
    for (size_t i = 0; i < plan->aggregates.count; i++) {
        const tr_aggregate *aggregate = &plan->aggregates.items[i];
        hash = mix(mix(hash, aggregate->keeps_values), aggregate->function ? aggregate->function->state_version : 0);
        /* Overloads for different integers need not share an accumulator. */
        for (uint32_t j = 0; aggregate->function && j < aggregate->argument_count; j++)
            if (tr_kind_is_integer(aggregate->argument_types[j]->kind))
                hash = mix(hash, aggregate->argument_types[j]->kind);
    }
    /* A row is taken back by computing it again, so what any other function gave must not change either. */
    uint64_t versions = tr_program_versions(plan->program) + tr_program_versions(plan->group_program);
    for (size_t i = 0; i < plan->joins.count; i++)
        versions += plan->joins.items[i].function ? plan->joins.items[i].function->state_version : 0;
    hash = versions ? mix(hash, versions) : hash;
    for (size_t i = 0; plan->grouped && i < plan->record.count; i++)
        tr_layout_add_type(&types, tr_record_type(plan, i));
    for (uint32_t i = 0; plan->grouped && i < plan->output->column_count; i++)
        tr_layout_add_type(&types, plan->output->columns[i].type);
    return tr_arena_format(arena, "%016" PRIx64 "%s", hash, tr_buffer_string(&types));
}

bool tr_view_layout_fits(const char *made, const char *wanted)
{
    for (; *made && *wanted; made++, wanted++)
        if (*made != *wanted && *made != '?')
            return false;
    return *made == *wanted;
}
