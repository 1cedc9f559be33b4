#include "transform/eval/native_text.h"

static tr_folding folding_of(const char *rules)
{
    if (!*rules)
        return TR_FOLDS_CHARACTERS;
    return tr_same(rules, "ascii") ? TR_FOLDS_ASCII : tr_same(rules, "full") ? TR_FOLDS_WORDS : TR_KEEPS_CASE;
}

static tr_strings labels_of(const json_t *list, tr_arena *arena)
{
    const char **labels = TR_NEW(arena, const char *, json_array_size(list));
    for (size_t i = 0; i < json_array_size(list); i++)
        labels[i] = tr_arena_string(arena, json_string_value(json_array_get(list, i)));
    return (tr_strings){labels, json_array_size(list)};
}

static bool is_plain(const char *base)
{
    return tr_same(base, "text") || tr_same(base, "varchar") || tr_same(base, "name") || tr_same(base, "char");
}

const tr_native_text *tr_native_text_of(const tr_column *column, tr_collations *collations, tr_arena *arena)
{
    const tr_type *type = column->type->kind == TR_ARRAY ? column->type->fields[0].type : column->type;
    if (type->kind != TR_STRING || !column->native_detail)
        return NULL;
    TR_AUTO(json_t) *detail = json_loads(column->native_detail, 0, NULL);
    tr_native_text *native = TR_NEW(arena, tr_native_text, 1);
    native->column = native->collated_column = tr_arena_string(arena, column->name);
    native->array = column->type->kind == TR_ARRAY;
    native->collation = tr_arena_string(arena, tr_text_in(detail, "collation"));
    native->nondeterministic = tr_flag_in(detail, "nondeterministic");
    native->rules = collations && native->collation ? collations->find(collations, native->collation) : NULL;
    native->keeps_case = tr_flag_in(detail, "keeps_case");
    native->precedence = (int)tr_number_in(detail, "precedence");
    native->likeness = tr_column_likeness(column);
    const char *base = tr_string_in(detail, "base");
    if (native->likeness == TR_TEXT_ALIKE && (type->fixed || is_plain(base)))
        return native->collation ? native : NULL;

    native->type = tr_arena_string(arena, column->native ? column->native : base);
    if (tr_flag_in(detail, "opaque")) {
        native->likeness = TR_TEXT_HAS_SYNONYMS;
        return native;
    }
    native->base = tr_arena_string(arena, base);
    native->labels = labels_of(json_object_get(detail, "labels"), arena);
    if (tr_same(base, "citext"))
        native->folding = folding_of(tr_string_in(detail, "case"));
    native->money_scale = json_object_get(detail, "money_scale") ? (int)tr_number_in(detail, "money_scale") : 2;
    return native;
}
