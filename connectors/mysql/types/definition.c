#include "connectors/mysql/types/definition.h"

#include <strings.h>
#include <utf8proc.h>

static void *copy_items(tr_arena *arena, const void *items, size_t count, size_t size)
{
    return tr_arena_copy(arena, items, count * size);
}

tr_my_definition *tr_my_definition_copy(const tr_my_definition *definition, tr_arena *arena)
{
    tr_my_definition *copy = copy_items(arena, definition, 1, sizeof *copy);
    copy->columns = copy_items(arena, copy->columns, copy->column_count, sizeof *copy->columns);
    for (tr_my_column *column = copy->columns; column < copy->columns + copy->column_count; column++) {
        const char **texts[] = {&column->name,    &column->charset,      &column->collation,
                                &column->comment, &column->default_text, &column->fill};
        for (size_t i = 0; i < TR_COUNT(texts); i++)
            *texts[i] = tr_arena_string(arena, *texts[i]);
        const char **labels = TR_NEW(arena, const char *, column->labels.count);
        for (size_t i = 0; i < column->labels.count; i++)
            labels[i] = tr_arena_string(arena, column->labels.items[i]);
        column->labels.items = labels;
    }
    tr_my_cause *causes = TR_NEW(arena, tr_my_cause, copy->cause_count);
    for (size_t i = 0; i < copy->cause_count; i++)
        causes[i] = (tr_my_cause){tr_arena_string(arena, copy->causes[i].table),
                                  tr_arena_string(arena, copy->causes[i].column)};
    copy->causes = causes;
    copy->key.items = copy_items(arena, copy->key.items, copy->key.count, sizeof *copy->key.items);
    copy->relatives.items = copy_items(arena, copy->relatives.items, copy->relatives.count, sizeof(uint64_t));
    copy->comment = tr_arena_string(arena, copy->comment);
    return copy;
}

static bool same_name(const char *a, const char *b)
{
    while (*a && *b) {
        utf8proc_int32_t left, right;
        utf8proc_ssize_t left_length = utf8proc_iterate((const uint8_t *)a, -1, &left);
        utf8proc_ssize_t right_length = utf8proc_iterate((const uint8_t *)b, -1, &right);
        if (left_length <= 0 || right_length <= 0 || utf8proc_tolower(left) != utf8proc_tolower(right))
            return false;
        a += left_length;
        b += right_length;
    }
    return *a == *b;
}

int tr_my_find_column(const tr_my_definition *definition, const char *name)
{
    for (uint32_t i = 0; i < definition->column_count; i++)
        if (same_name(definition->columns[i].name, name))
            return (int)i;
    return -1;
}

tr_my_variant tr_my_variant_of(const char *type)
{
    static const char *const names[] = {
        [TR_MY_UUID] = "uuid", [TR_MY_INET4] = "inet4", [TR_MY_INET6] = "inet6", [TR_MY_POINT] = "point"};
    for (tr_my_variant variant = TR_MY_UUID; variant <= TR_MY_POINT; variant++)
        if (tr_same(type, names[variant]))
            return variant;
    bool boolean = tr_same(type, "tinyint(1)") || tr_same(type, "int1(1)") || tr_starts_with(type, "bool");
    return boolean ? TR_MY_BOOLEAN : TR_MY_PLAIN;
}

uint64_t tr_my_hash_labels(tr_strings labels, size_t count)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < count && i < labels.count; i++)
        hash = tr_hash_string(labels.items[i], hash);
    return hash >> 1;
}

/* Labels are only counted: the catalog shows a question mark for a character outside Unicode's first plane. */
static bool same_type(const tr_my_column *a, const tr_my_column *b)
{
    return a->family == b->family && a->size == b->size && a->scale == b->scale && a->is_unsigned == b->is_unsigned &&
           tr_same(a->charset, b->charset);
}

bool tr_my_same_rows(const tr_my_definition *a, const tr_my_definition *b)
{
    bool same = a->column_count == b->column_count && a->key.count == b->key.count;
    for (uint32_t i = 0; same && i < a->column_count; i++)
        same = tr_same(a->columns[i].name, b->columns[i].name) && same_type(&a->columns[i], &b->columns[i]) &&
               a->columns[i].nullable == b->columns[i].nullable &&
               tr_same(a->columns[i].collation, b->columns[i].collation);
    for (uint32_t i = 0; same && i < a->key.count; i++)
        same = a->key.items[i] == b->key.items[i];
    return same;
}

static bool suits(const tr_my_column *column, tr_my_variant variant)
{
    if (variant == TR_MY_BOOLEAN)
        return column->family == TR_MY_INTEGER && column->size == 1 && !column->is_unsigned;
    if (variant == TR_MY_POINT)
        return column->family == TR_MY_GEOMETRY;
    return column->family == TR_MY_CHAR && tr_my_is_binary(column) && column->size == (variant == TR_MY_INET4 ? 4 : 16);
}

void tr_my_definition_complete(tr_my_definition *from_log, const tr_my_definition *known)
{
    for (tr_my_column *column = from_log->columns; column < from_log->columns + from_log->column_count; column++) {
        int index = tr_my_find_column(known, column->name);
        if (index < 0)
            continue;
        const tr_my_column *other = &known->columns[index];
        tr_my_variant variant = other->edit ? other->next_variant : other->variant;
        column->variant = suits(column, variant) ? variant : TR_MY_PLAIN;
        column->comment = other->comment;
        column->default_text = other->edit ? NULL : other->default_text;
    }
    from_log->comment = known->comment;
    from_log->key_is_ordered = known->key_is_ordered;
    from_log->causes = known->causes;
    from_log->cause_count = known->cause_count;
}

/* Whether each value of the old type is still that value. `strict` says that none was cut to fit. */
static bool keeps_values(const tr_my_column *old, const tr_my_column *now, bool strict)
{
    bool both_text = old->family >= TR_MY_CHAR && old->family <= TR_MY_TEXT && now->family >= TR_MY_CHAR &&
                     now->family <= TR_MY_TEXT;
    if (old->variant != now->variant || (old->nullable && !now->nullable && !strict))
        return false;
    if (both_text) {
        bool recoded = !tr_same(old->charset, now->charset);
        if (recoded && (!strict || tr_my_is_binary(old) || !tr_same(now->charset, "utf8mb4")))
            return false;
        /* BINARY pads, and even a strict statement cuts off spaces, so the new type must be at least as long. */
        if (old->family == now->family && now->family == TR_MY_CHAR && tr_my_is_binary(now))
            return now->size == old->size;
        uint32_t least = !recoded || now->family == TR_MY_TEXT ? old->size
                         : tr_same(old->charset, "utf8mb3")    ? old->size / 3 * 4
                                                               : old->size * 4;
        if (old->family == now->family || now->family == TR_MY_VARCHAR)
            return old->family <= now->family && now->size >= least;
        return now->family == TR_MY_TEXT && now->size >= 2;
    }
    if (old->family != now->family)
        return false;
    switch (old->family) {
    case TR_MY_INTEGER:
        return strict || (old->is_unsigned == now->is_unsigned && now->size >= old->size);
    case TR_MY_DECIMAL:
        return now->scale == old->scale && (strict || (now->size >= old->size && !now->is_unsigned));
    case TR_MY_TIME:
    case TR_MY_DATETIME:
    case TR_MY_TIMESTAMP:
        return now->scale == old->scale;
    case TR_MY_ENUM:
    case TR_MY_SET:
        return now->size >= old->size && tr_my_hash_labels(now->labels, old->size) == old->labels_hash;
    case TR_MY_FLOAT: /* FLOAT(5, 2) rounds, and the log does not tell it from FLOAT */
        return false;
    default:
        return same_type(old, now);
    }
}

/* Whether the older rows have exactly the default that the statement spelt out. */
static bool fill_is_exact(const tr_my_column *column)
{
    const char *fill = column->fill;
    if (!fill)
        return column->nullable;
    for (size_t i = 0; i < column->labels.count; i++)
        if (tr_same(fill, column->labels.items[i]))
            return true;
    switch (column->family) {
    case TR_MY_INTEGER:
        return column->variant != TR_MY_BOOLEAN || tr_same(fill, "0") || tr_same(fill, "1");
    case TR_MY_DECIMAL:
        return strlen(strchrnul(fill, '.')) <= column->scale + (column->scale > 0);
    case TR_MY_FLOAT:
        return !strpbrk(fill, ".e");
    case TR_MY_DATE:
    case TR_MY_DATETIME: /* MySQL takes a year of two digits for one of our own time */
        return !column->scale && !strchr(fill, '.') && *fill != '0';
    case TR_MY_CHAR:
    case TR_MY_VARCHAR:
    case TR_MY_TEXT: /* a number such as 007 or .5 is stored as it prints */
        return !tr_my_is_binary(column) &&
               (!*fill || (fill[strlen(fill) - 1] != ' ' && (!strchr("0.-", *fill) || !fill[1])));
    default:
        return false;
    }
}

static bool has_id(const tr_my_definition *definition, int32_t id)
{
    for (uint32_t i = 0; i < definition->column_count; i++)
        if (definition->columns[i].id == id)
            return true;
    return false;
}

/* A column that no statement explains may be one that has gone, renamed unseen. It takes that one's id, and so its
 * mask.
 */
static int32_t id_for_stranger(tr_my_definition *next, const tr_my_definition *earlier)
{
    for (uint32_t i = 0; i < earlier->column_count; i++)
        if (!has_id(next, earlier->columns[i].id))
            return earlier->columns[i].id;
    return ++next->last_column_id;
}

static bool same_key(const tr_my_definition *a, const tr_my_definition *b)
{
    bool same = a->key.count == b->key.count;
    for (uint32_t i = 0; same && i < a->key.count; i++)
        same = a->columns[a->key.items[i]].id == b->columns[b->key.items[i]].id;
    return same;
}

static const char *follow_column(tr_my_column *column, const tr_my_column *old, bool compares)
{
    column->id = old->id;
    column->shown = old->shown;
    if (compares && old->collation && !tr_same(old->collation, column->collation))
        return "has another collation";
    if (old->edit == TR_MY_REDEFINED)
        return keeps_values(old, column, !old->lenient) ? NULL : "was given a type that may have changed its values";
    if (old->edit == TR_MY_UNEDITED)
        return same_type(old, column) && old->variant == column->variant ? NULL : "has another type";
    column->fill = old->fill;
    if (fill_is_exact(column))
        return NULL;
    column->fill = NULL;
    return "was added with values that the log does not show";
}

const char *tr_my_definition_follow(tr_my_definition *next, const tr_my_definition *earlier, bool compares,
                                    tr_arena *arena)
{
    const char *reason = NULL;
    next->id = earlier->id;
    next->last_column_id = earlier->last_column_id;
    next->relatives = earlier->relatives;
    for (tr_my_column *column = next->columns; column < next->columns + next->column_count; column++) {
        int index = tr_my_find_column(earlier, column->name);
        column->id = 0;
        const char *change = index < 0 ? "is new, with no statement in the log"
                                       : follow_column(column, &earlier->columns[index], compares);
        reason = reason || !change ? reason : tr_arena_format(arena, "column %s %s", column->name, change);
    }
    for (uint32_t i = 0; i < next->column_count; i++)
        if (!next->columns[i].id)
            next->columns[i].id = id_for_stranger(next, earlier);
    if (!earlier->column_count)
        return NULL;
    return reason ? reason : same_key(earlier, next) ? NULL : "its key changed";
}
