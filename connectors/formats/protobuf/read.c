/* Reads a message in two passes: one finds each field's bytes, which may come in any order, and one adds the values. */
#include <endian.h>
#include <inttypes.h>

#include "connectors/formats/protobuf/protobuf.h"
#include "connectors/formats/spelling.h"
#include "core/types/datetime.h"

/* One field on the wire. A fixed number has both members. */
typedef struct {
    uint64_t number;
    tr_bytes bytes;
    tr_proto_wire wire;
} item;

/* Where a field occurs. */
typedef struct {
    const uint8_t *first, *end; /* the first tag, and the end of the last value; NULL if it does not */
    item last;
    bool several;
} place;

static tr_proto_wire wire_of(tr_proto_type type)
{
    switch (type) {
    case TR_PROTO_DOUBLE:
    case TR_PROTO_FIXED64:
    case TR_PROTO_SFIXED64:
        return TR_PROTO_EIGHT_BYTES;
    case TR_PROTO_FLOAT:
    case TR_PROTO_FIXED32:
    case TR_PROTO_SFIXED32:
        return TR_PROTO_FOUR_BYTES;
    case TR_PROTO_STRING ... TR_PROTO_BYTES:
        return TR_PROTO_SIZED;
    default:
        return TR_PROTO_VARINT;
    }
}

static bool take_item(tr_byte_cursor *in, unsigned wire, item *taken)
{
    *taken = (item){.wire = wire};
    if (wire == TR_PROTO_VARINT)
        return tr_take_varint(in, &taken->number);
    if (wire == TR_PROTO_SIZED)
        return tr_take_varint(in, &taken->number) && tr_take_bytes(in, taken->number, &taken->bytes);
    if ((wire != TR_PROTO_EIGHT_BYTES && wire != TR_PROTO_FOUR_BYTES) ||
        !tr_take_bytes(in, wire == TR_PROTO_FOUR_BYTES ? 4 : 8, &taken->bytes))
        return false;
    memcpy(&taken->number, taken->bytes.data, taken->bytes.length);
    taken->number = le64toh(taken->number);
    return true;
}

static bool take_field(tr_byte_cursor *in, uint64_t *number, item *taken)
{
    uint64_t tag = 0;
    if (!tr_take_varint(in, &tag))
        return false;
    *number = tag >> 3;
    return *number && take_item(in, tag & 7, taken);
}

/* Fields nearly always come in the order of their declaration, so the search starts at the last one found. */
static const tr_proto_field *find_field(const tr_proto_message *message, uint64_t number, uint32_t *index)
{
    for (uint32_t tried = 0; tried < message->count; tried++, *index = *index + 1 == message->count ? 0 : *index + 1) {
        if (message->fields[*index].number == number)
            return &message->fields[*index];
    }
    return NULL;
}

/* A field that the schema lacks is passed over, as Protobuf's own readers do. Of a oneof, the last field set counts. */
static int find_places(const tr_proto_message *message, tr_byte_cursor in, place *places, tr_tree *tree)
{
    for (uint32_t index = 0; in.at != in.end;) {
        const uint8_t *start = in.at;
        uint64_t number;
        item taken;
        if (!take_field(&in, &number, &taken))
            return tr_tree_refuse(tree, TR_CUT_OFF);
        const tr_proto_field *field = find_field(message, number, &index);
        if (!field)
            continue;
        if (taken.wire != wire_of(field->type) && !(field->repeated && taken.wire == TR_PROTO_SIZED))
            return tr_fail(tree->error, TR_DATA, "field %.100s of the record is not of its type in the schema",
                           field->name);
        for (uint32_t i = 0; field->oneof >= 0 && !places[index].first && i < message->count; i++)
            places[i].first = message->fields[i].oneof == field->oneof ? NULL : places[i].first;
        places[index] = (place){places[index].first ? places[index].first : start, in.at, taken, places[index].first};
    }
    return 0;
}

static int read_message(const tr_proto_message *message, tr_bytes bytes, tr_tree *tree);

static int read_enum(const tr_proto_field *field, int32_t number, tr_tree *tree)
{
    uint32_t low = 0, high = field->symbol_count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (field->symbols[middle].number < number)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < field->symbol_count && field->symbols[low].number == number)
        return tr_tree_add_string(tree, tr_bytes_of(field->symbols[low].name));
    tr_tree_add_printed(tree, TR_JSON_STRING, "%" PRId32, number);
    return 0;
}

static int read_nested(const tr_proto_field *field, tr_bytes bytes, tr_tree *tree)
{
    bool was_in_text = tree->in_text;
    size_t node = tree->count;
    tree->in_text |= field->as_json;
    TR_TRY(read_message(field->message, bytes, tree));
    tree->in_text = was_in_text;
    return field->as_json && !was_in_text ? tr_tree_fold(tree, node) : 0;
}

/* A zeroed item gives the type's default. */
static int read_item(const tr_proto_field *field, const item *taken, tr_tree *tree)
{
    uint64_t number = taken->number, stored = htole64(number);
    switch (field->type) {
    case TR_PROTO_DOUBLE:
    case TR_PROTO_FLOAT:
        tr_tree_add_float(tree, (const uint8_t *)&stored, field->type == TR_PROTO_FLOAT);
        return 0;
    case TR_PROTO_UINT64:
    case TR_PROTO_FIXED64:
        tr_tree_add_printed(tree, TR_JSON_NUMBER, "%" PRIu64, number);
        return 0;
    case TR_PROTO_BOOL:
        tr_tree_add_boolean(tree, number);
        return 0;
    case TR_PROTO_STRING:
        return tr_tree_add_string(tree, taken->bytes);
    case TR_PROTO_BYTES:
        tr_tree_add_bytes(tree, taken->bytes);
        return 0;
    case TR_PROTO_ENUM:
        return read_enum(field, (int32_t)number, tree);
    case TR_PROTO_MESSAGE:
        return read_nested(field, taken->bytes, tree);
    case TR_PROTO_SINT32:
    case TR_PROTO_SINT64:
        tr_tree_add_integer(tree, tr_unzigzag(field->type == TR_PROTO_SINT32 ? (uint32_t)number : number));
        return 0;
    case TR_PROTO_INT32:
    case TR_PROTO_SFIXED32:
        tr_tree_add_integer(tree, (int32_t)number);
        return 0;
    default:
        tr_tree_add_integer(tree, (int64_t)(field->type == TR_PROTO_UINT32 ? (uint32_t)number : number));
        return 0;
    }
}

/* The field's next occurrence, in bytes that find_places has checked. */
static bool next_item(const tr_proto_field *field, tr_byte_cursor *in, item *taken)
{
    for (uint64_t number; in->at != in->end && take_field(in, &number, taken);) {
        if (number == field->number)
            return true;
    }
    return false;
}

/* A message that comes in several parts is their merger, which is what their bytes say when they are joined. */
static int read_single(const tr_proto_field *field, const place *at, tr_tree *tree)
{
    item taken = at->first ? at->last : (item){0};
    if (field->message && at->first && at->several) {
        char *joined = tr_arena_take(tree->arena, (size_t)(at->end - at->first)), *end = joined;
        for (tr_byte_cursor in = {at->first, at->end}; next_item(field, &in, &taken);)
            end = taken.bytes.length ? mempcpy(end, taken.bytes.data, taken.bytes.length) : end;
        taken.bytes = (tr_bytes){joined, (size_t)(end - joined)};
    }
    return read_item(field, &taken, tree);
}

static int read_entry(const tr_proto_message *entry, tr_bytes bytes, tr_tree *tree)
{
    place places[2] = {0};
    size_t node = tree->count;
    TR_TRY(find_places(entry, tr_byte_cursor_over(bytes), places, tree));
    TR_TRY(read_single(&entry->fields[0], &places[0], tree));
    const tr_bytes key = {tree->nodes[node].text, tree->nodes[node].length};
    tree->count = node;
    TR_TRY(read_single(&entry->fields[1], &places[1], tree));
    tr_tree_name(tree, node, key);
    return 0;
}

static int read_packed(const tr_proto_field *field, tr_bytes bytes, size_t *count, tr_tree *tree)
{
    for (tr_byte_cursor in = tr_byte_cursor_over(bytes); in.at != in.end; ++*count) {
        item taken;
        if (!take_item(&in, wire_of(field->type), &taken))
            return tr_tree_refuse(tree, TR_CUT_OFF);
        TR_TRY(tr_tree_check_room(tree));
        TR_TRY(read_item(field, &taken, tree));
    }
    return 0;
}

static int read_repeated(const tr_proto_field *field, const place *at, tr_tree *tree)
{
    size_t node = tree->count, count = 0;
    TR_TRY(tr_tree_open(tree, field->is_map ? TR_JSON_OBJECT : TR_JSON_ARRAY));
    item taken;
    for (tr_byte_cursor in = {at->first, at->end}; at->first && next_item(field, &in, &taken);) {
        TR_TRY(tr_tree_check_room(tree));
        if (taken.wire != wire_of(field->type)) {
            TR_TRY(read_packed(field, taken.bytes, &count, tree));
            continue;
        }
        TR_TRY(field->is_map ? read_entry(field->message, taken.bytes, tree) : read_item(field, &taken, tree));
        count++;
    }
    tr_tree_close(tree, node, count);
    return 0;
}

static int read_field(const tr_proto_field *field, const place *at, tr_tree *tree)
{
    if (field->repeated)
        return read_repeated(field, at, tree);
    if (at->first || !field->has_presence)
        return read_single(field, at, tree);
    tr_tree_add_null(tree);
    return 0;
}

static int read_row(const tr_proto_message *message, const place *places, tr_tree *tree)
{
    size_t node = tree->count;
    TR_TRY(tr_tree_open(tree, TR_JSON_OBJECT));
    for (uint32_t i = 0; i < message->count; i++) {
        const tr_proto_field *field = &message->fields[i];
        size_t child = tree->count;
        if (read_field(field, &places[i], tree) < 0)
            return tree->depth > 8 ? -1 : tr_wrap(tree->error, "field %.100s", field->name);
        tr_tree_name(tree, child, (tr_bytes){field->name, field->name_length});
    }
    tr_tree_close(tree, node, message->count);
    return 0;
}

/* A box is no level of the tree, but may hold itself. */
static int read_boxed(const tr_proto_message *message, const place *places, tr_tree *tree)
{
    uint32_t set = 0;
    while (message->meaning == TR_PROTO_JSON_VALUE && set < message->count && !places[set].first)
        set++;
    tree->depth++;
    TR_TRY(tr_tree_check_room(tree));
    if (message->meaning == TR_PROTO_JSON_VALUE && set % message->count == 0)
        tr_tree_add_null(tree);
    else
        TR_TRY(read_field(&message->fields[set], &places[set], tree));
    tree->depth--;
    return 0;
}

static int read_time(tr_proto_meaning meaning, const place *places, uint32_t count, tr_tree *tree)
{
    int64_t parts[4] = {0};
    for (uint32_t i = 0; i < count; i++)
        parts[i] = meaning <= TR_PROTO_DURATION && !i ? (int64_t)places[i].last.number : (int32_t)places[i].last.number;
    if (meaning == TR_PROTO_DATE) {
        if (parts[0] < 1 || parts[0] > 9999 || parts[1] < 1 || parts[1] > 12 || parts[2] < 1 ||
            parts[2] > tr_days_in_month((int32_t)parts[0], (int)parts[1]))
            return tr_tree_refuse(tree, "has a Date that is not one whole date");
        const tr_date date = {(int32_t)parts[0], (int)parts[1], (int)parts[2]};
        return tr_tree_add_time(tree, TR_DATE, (tr_value){.i64 = tr_days_of(date)});
    }
    if (meaning == TR_PROTO_TIME) {
        int64_t seconds = parts[0] * 3600 + parts[1] * 60 + parts[2];
        bool valid = seconds >= 0 && seconds <= TR_SECONDS_PER_DAY;
        return tr_tree_add_time(tree, TR_TIME,
                                (tr_value){.i64 = valid ? seconds * TR_NANOS_PER_SECOND + parts[3] : -1});
    }
    tr_value value = {.i64 = parts[0], .nanos = (uint32_t)parts[1]};
    if (meaning == TR_PROTO_DURATION && parts[1] < 0 && tr_seconds_in_range(parts[0]))
        value = (tr_value){.i64 = parts[0] - 1, .nanos = (uint32_t)(parts[1] + TR_NANOS_PER_SECOND)};
    else if (parts[0] == TR_DEBEZIUM_INFINITY / 1000000 ||
             parts[0] == tr_floor_divide(TR_DEBEZIUM_MINUS_INFINITY, 1000000))
        value = (tr_value){.i64 = parts[0] > 0 ? TR_INFINITY : TR_MINUS_INFINITY};
    return tr_tree_add_time(tree, meaning == TR_PROTO_DURATION ? TR_INTERVAL_SECONDS : TR_TIMESTAMP_LTZ, value);
}

static int read_places(const tr_proto_message *message, const place *places, tr_tree *tree)
{
    switch ((tr_proto_meaning)message->meaning) {
    case TR_PROTO_ROW:
        return read_row(message, places, tree);
    case TR_PROTO_TIMESTAMP ... TR_PROTO_TIME:
        return read_time(message->meaning, places, message->count, tree);
    case TR_PROTO_DECIMAL:
        return tr_tree_add_decimal(tree, places[0].last.bytes, (int32_t)places[2].last.number);
    default:
        return read_boxed(message, places, tree);
    }
}

static int read_message(const tr_proto_message *message, tr_bytes bytes, tr_tree *tree)
{
    place few[24];
    place *places = message->count <= TR_COUNT(few) ? memset(few, 0, sizeof *few * message->count)
                                                    : tr_alloc(sizeof *places * message->count);
    int result =
        find_places(message, tr_byte_cursor_over(bytes), places, tree) < 0 ? -1 : read_places(message, places, tree);
    if (places != few)
        free(places);
    return result;
}

int tr_proto_read(const void *steps, tr_byte_cursor *in, tr_tree *tree)
{
    const tr_bytes all = {in->at, (size_t)(in->end - in->at)};
    in->at = in->end;
    return read_message(steps, all, tree);
}
