/* Finds the version of a table that holds all that it held, and one more event. */
#include "connectors/formats/known_table.h"
#include "connectors/formats/postgres_types.h"
#include "core/base/number.h"

/* Types from values */

static bool is_variable_decimal(const tr_json *node)
{
    return node->kind == TR_JSON_OBJECT && node->count == 2 && TR_KEY_IS(node + 1, "scale") &&
           node[1].kind == TR_JSON_NUMBER && TR_KEY_IS(node + 2, "value") && node[2].kind == TR_JSON_STRING;
}

static bool is_integer(const tr_json *node)
{
    int64_t number = 0;
    return node->kind == TR_JSON_NUMBER && tr_int_parse(node->text, node->length, &number) == TR_PARSED;
}

static bool is_special_number(const tr_json *node)
{
    return tr_json_text_is(node, "NaN") || tr_json_text_is(node, "Infinity") || tr_json_text_is(node, "-Infinity");
}

/* As PostgreSQL spells an array that JSON's cannot hold: {{1},{2}} or [0:1]={1,2}. */
static bool is_array_text(const tr_json *node)
{
    return node->kind == TR_JSON_STRING && node->length > 3 && node->text[node->length - 1] == '}' &&
           (node->text[0] == '[' || memcmp(node->text, "{{", 2) == 0);
}

bool tr_inferred_type_holds(const tr_type *type, const tr_json *node)
{
    if (node->kind == TR_JSON_NULL)
        return true;
    switch (type->kind) {
    case TR_UNTYPED:
        return false;
    case TR_BOOLEAN:
        return node->kind == TR_JSON_TRUE || node->kind == TR_JSON_FALSE;
    case TR_BIGINT:
        return is_integer(node);
    case TR_DECIMAL:
        return node->kind == TR_JSON_NUMBER || type->precision || is_variable_decimal(node) || is_special_number(node);
    case TR_ARRAY:
        if (node->kind != TR_JSON_ARRAY)
            return is_array_text(node);
        TR_JSON_EACH (element, node) {
            if (!tr_inferred_type_holds(type->fields->type, element))
                return false;
        }
        return true;
    default:
        return true;
    }
}

/* Any fraction is a DECIMAL, since only that keeps every digit. What has no common type is kept as text. */
static const tr_type *widen(const tr_type *type, const tr_json *node, bool from_debezium, tr_arena *arena)
{
    if (tr_inferred_type_holds(type, node))
        return type;
    bool fresh = type->kind == TR_UNTYPED;
    if (node->kind == TR_JSON_ARRAY && (fresh || type->kind == TR_ARRAY)) {
        const tr_type *inner = fresh ? type : type->fields->type;
        TR_JSON_EACH (element, node) {
            const tr_type *wider =
                element->kind == TR_JSON_ARRAY ? tr_type_of(TR_VARIANT) : widen(inner, element, from_debezium, arena);
            bool mixed = wider->kind == TR_STRING && element->kind != TR_JSON_NULL &&
                         (element->kind != TR_JSON_STRING || (inner->kind != TR_UNTYPED && inner->kind != TR_STRING));
            if (fresh && (mixed || wider->kind == TR_VARIANT))
                return tr_type_of(TR_VARIANT);
            inner = wider->kind == TR_VARIANT && inner->kind != TR_UNTYPED && inner->kind != TR_VARIANT
                        ? tr_type_of(TR_STRING)
                        : wider;
        }
        return tr_type_array(arena, inner);
    }
    if (fresh && node->kind <= TR_JSON_TRUE)
        return tr_type_of(TR_BOOLEAN);
    if (fresh && is_integer(node))
        return tr_type_of(TR_BIGINT);
    bool number = node->kind == TR_JSON_NUMBER || (from_debezium && is_variable_decimal(node));
    if (fresh ? number : type->kind == TR_BIGINT && (number || is_special_number(node)))
        return tr_type_of(TR_DECIMAL);
    return tr_type_of(fresh && node->kind == TR_JSON_OBJECT ? TR_VARIANT : TR_STRING);
}

/* Learning */

typedef struct {
    tr_known_table *known;
    tr_table *table;
    tr_column *columns;
    tr_map by_name; /* of those columns */
    tr_map settled; /* the names whose type does not come from values */
    bool first;     /* no row has been sent, so none lacks a new column */
    bool replaces;  /* the known columns are not kept */
    tr_arena *arena;
} draft;

/* Sets NULL for a new column. Returns false for one that was dropped since the message was written. */
static bool find_column(const draft *self, const tr_json *row, tr_bytes name, tr_column **column)
{
    const tr_column_reader *reader = self->replaces ? NULL : tr_known_table_find(self->known, row, name);
    if (reader == &tr_dropped_column)
        return false;
    *column =
        reader ? &self->columns[reader - self->known->readers] : tr_map_find(&self->by_name, name.data, name.length);
    return true;
}

static tr_column *add_column(draft *self, const tr_column *column, tr_error *error)
{
    if (self->table->column_count == TR_MESSAGE_COLUMN_LIMIT) {
        tr_fail(error, TR_DATA, "the table would have more than the limit of %d columns", TR_MESSAGE_COLUMN_LIMIT);
        return NULL;
    }
    tr_column *added = &self->columns[self->table->column_count++];
    *added = *column;
    tr_map_put(&self->by_name, added->name, added);
    return added;
}

static tr_column *add_new_column(draft *self, const tr_column *column, tr_error *error)
{
    tr_column *added = add_column(self, column, error);
    if (added) {
        added->not_null &= self->first;
        added->in_old_row = true;
        added->id = self->known->folds_case ? ++self->known->last_id : 0;
    }
    return added;
}

/* PostgreSQL's name for the type stays only where it is sure to hold the values of both. */
static void merge_column(tr_column *column, const tr_described_column *described, tr_arena *arena)
{
    const tr_column *newer = &described->column;
    column->not_null &= newer->not_null;
    if (newer->type->kind == TR_UNTYPED || tr_column_outlasts(column, &described->spelling) ||
        (tr_type_equal(column->type, newer->type) && tr_same(column->native, newer->native)))
        return;
    const tr_type *common = tr_type_common_exact(arena, column->type, newer->type);
    bool fresh = column->type->kind == TR_UNTYPED;
    column->type = common ? common : tr_type_of(TR_STRING);
    column->native = fresh ? newer->native : NULL;
    column->native_detail = fresh ? newer->native_detail : NULL;
}

/* A TIME becomes an interval, and a point becomes text. */
static void make_room(tr_column *column, const tr_spelling *spelling, const tr_json *value, tr_arena *arena)
{
    if (!value || !tr_spelling_overflows(spelling, value) || tr_column_outlasts(column, spelling))
        return;
    bool is_time = column->type->kind == TR_TIME;
    column->type = tr_type_of(TR_STRING);
    column->native = column->native_detail = NULL;
    if (is_time)
        tr_column_set_builtin(column, "interval", arena);
}

static int learn_description(draft *self, const tr_event *event, const tr_description *description, tr_error *error)
{
    const tr_table *declared = self->known->declared ? &self->known->declared->table : NULL;
    for (uint32_t i = 0; i < description->count; i++) {
        const tr_column *newer = &description->columns[i].column;
        if (!newer->name[0])
            return tr_fail(error, TR_DATA, "a column has an empty name");
        tr_column *column;
        if (!find_column(self, tr_event_row(event), tr_bytes_of(newer->name), &column))
            continue;
        if (column)
            merge_column(column, &description->columns[i], self->arena);
        else if (!(column = add_new_column(self, newer, error)))
            return -1;
        make_room(column, &description->columns[i].spelling, tr_json_get(event->after, newer->name), self->arena);
        make_room(column, &description->columns[i].spelling, tr_json_get(event->before, newer->name), self->arena);
        int index = declared ? tr_table_find(declared, newer->name) : -1;
        if (index >= 0)
            column->comment = declared->columns[index].comment;
        tr_map_put(&self->settled, column->name, column);
    }
    for (uint32_t i = 0; i < self->table->column_count; i++)
        self->columns[i].not_null &= tr_map_get(&self->settled, self->columns[i].name) != NULL;
    return 0;
}

static int learn_row(draft *self, const tr_event *event, const tr_json *row, bool row_is_old,
                     const tr_placeholder *placeholder, tr_error *error)
{
    TR_JSON_EACH (member, row) {
        tr_column *column;
        if (!find_column(self, row, tr_member_name(member), &column))
            continue;
        if (!column) {
            if (!member->key_length || memchr(member->key, 0, member->key_length))
                return tr_fail(error, TR_DATA, "a column's name is empty or has a NUL in it");
            const tr_column fresh = {
                .name = tr_arena_copy(self->arena, member->key, member->key_length),
                .type = tr_type_of(TR_UNTYPED),
            };
            if (tr_is_marker(event, row, member))
                continue;
            if (!(column = add_new_column(self, &fresh, error)))
                return -1;
        }
        if (tr_map_get(&self->settled, column->name))
            continue;
        column->not_null &= member->kind != TR_JSON_NULL || row_is_old;

        if (placeholder && event->op != TR_READ && tr_placeholder_matches(placeholder, member))
            continue;
        const tr_type *wider = widen(column->type, member, event->producer.debezium, self->arena);
        if (wider != column->type)
            column->native = column->native_detail = NULL;
        column->type = wider;
    }
    for (uint32_t i = 0; !row_is_old && i < self->table->column_count; i++) {
        tr_column *column = &self->columns[i];
        if (column->not_null && !tr_map_get(&self->settled, column->name))
            column->not_null = tr_json_get(row, column->name);
    }
    return 0;
}

/* A message key that is not made of the table's columns is no key of the table. */
static int learn_key(draft *self, const tr_event *event, const tr_message_key *key, tr_error *error)
{
    const tr_strings declared = self->known->declared ? self->known->declared->key_names : (tr_strings){0};
    size_t count = declared.count ? declared.count : key->names.count;
    uint32_t *items = TR_NEW(self->arena, uint32_t, count);
    tr_column_set set = {items, 0};
    for (size_t i = 0; i < count; i++) {
        tr_column *column = NULL;
        int index = declared.count ? tr_known_table_find_declared(self->known, self->table, declared.items[i]) : -1;
        if (index >= 0)
            column = &self->columns[index];
        else if (!declared.count)
            find_column(self, NULL, key->names.items[i], &column);
        if (!column && declared.count)
            return tr_fail(error, TR_DATA, "the row has no column %s, which `primary-keys` names", declared.items[i]);
        if (!column)
            return 0;
        if (!tr_column_set_has(set, (uint32_t)(column - self->columns)))
            items[set.count++] = (uint32_t)(column - self->columns);
    }
    if (set.count || key->none)
        self->table->key = set;
    for (uint32_t i = 0; i < set.count; i++) {
        tr_column *column = &self->columns[items[i]];
        const tr_json *value = tr_json_get(tr_event_row(event), column->name);
        /* The key of a view is its group, which may be NULL. */
        column->not_null |= declared.count || event->key_required ||
                            (self->first && !event->description && value && value->kind != TR_JSON_NULL);
    }
    return 0;
}

static int learn_event(draft *self, const tr_event *event, const tr_description *description, const tr_message_key *key,
                       const tr_placeholder *placeholder, tr_error *error)
{
    if (description)
        TR_TRY(learn_description(self, event, description, error));
    const tr_json *rows[] = {event->after, event->before};
    for (size_t side = 0; side < TR_COUNT(rows); side++) {
        const tr_json *row = rows[side];
        for (uint32_t i = 0; row && i < event->row_count; i++, row += row->span)
            TR_TRY(learn_row(self, event, row, side == 1, placeholder, error));
    }
    if (!self->table->column_count)
        return tr_fail(error, TR_DATA, "the row has no columns");
    return learn_key(self, event, key, error);
}

int tr_learn(tr_known_table *known, const tr_event *event, const tr_description *description, const tr_message_key *key,
             const tr_placeholder *placeholder, tr_arena *arena, const tr_table **table, tr_error *error)
{
    const tr_table *old = known->table;
    draft self = {
        .known = known,
        .table = TR_NEW(arena, tr_table, 1),
        .columns = tr_arena_take(arena, sizeof(tr_column) * TR_MESSAGE_COLUMN_LIMIT),
        .first = !known->delivered,
        .replaces = description && !known->delivered, /* a message's own schema counts before the declared one */
        .arena = arena,
    };
    *self.table = *old;
    self.table->columns = self.columns;
    self.table->column_count = 0;
    if (self.replaces)
        self.table->key.count = 0;
    for (uint32_t i = 0; !self.replaces && i < old->column_count; i++) {
        tr_column *column = add_column(&self, &old->columns[i], error);
        if (!description && i < tr_known_table_declared_count(known))
            tr_map_put(&self.settled, old->columns[i].name, column);
    }
    int result = learn_event(&self, event, description, key, placeholder, error);
    tr_map_free(&self.by_name);
    tr_map_free(&self.settled);

    bool grew = !self.first && self.table->column_count > old->column_count;
    for (uint32_t i = 0; i < self.table->column_count; i++)
        self.columns[i].vanished = grew && !tr_json_get(tr_event_row(event), self.columns[i].name);

    int append_only = known->declared ? known->declared->append_only : -1;
    self.table->append_only = append_only < 0 ? event->plain && !self.table->key.count : append_only;
    for (uint32_t i = 0;
         known->declared && known->declared->identity == TR_IDENTITY_DEFAULT && i < self.table->column_count; i++)
        self.columns[i].in_old_row = tr_column_set_has(self.table->key, i);
    *table = self.table;
    return result;
}
