/* Follows a schema's steps over a record's bytes. */
#include <endian.h>

#include "connectors/formats/avro/avro.h"
#include "connectors/formats/spelling.h"
#include "core/types/datetime.h"
#include "core/types/encoding.h"

static int read_value(const tr_avro_step *step, tr_byte_cursor *in, tr_tree *tree);

static inline bool take_sized(const tr_avro_step *step, tr_byte_cursor *in, tr_bytes *bytes)
{
    int64_t length = step ? step->size : -1;
    return (length >= 0 || tr_take_zigzag(in, &length)) && tr_take_bytes(in, (uint64_t)length, bytes);
}

static inline bool take_index(const tr_avro_step *step, tr_byte_cursor *in, const tr_avro_member **member)
{
    int64_t index = 0;
    if (!tr_take_zigzag(in, &index) || (uint64_t)index >= step->count)
        return false;
    *member = &step->members[index];
    return true;
}

/* An array or a map is a series of blocks. A negative count has the block's size after it. */
static bool take_block(tr_byte_cursor *in, uint64_t *count)
{
    int64_t number = 0, size = 0;
    if (!tr_take_zigzag(in, &number) || (number < 0 && !tr_take_zigzag(in, &size)))
        return false;
    *count = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;
    return true;
}

static int add_time(const tr_avro_step *step, int64_t count, tr_tree *tree)
{
    int64_t nanos_per_tick = TR_NANOS_PER_SECOND / step->ticks;
    tr_value value = {.i64 = count};
    if (step->time == TR_DATE && (count == TR_DEBEZIUM_LAST_DAY || count == TR_DEBEZIUM_FIRST_DAY))
        value.i64 = count == TR_DEBEZIUM_LAST_DAY ? TR_INFINITY : TR_MINUS_INFINITY;
    else if (step->time == TR_TIME && __builtin_mul_overflow(count, nanos_per_tick, &value.i64))
        value.i64 = -1;
    else if (step->time > TR_TIME && (count == TR_DEBEZIUM_INFINITY || count == TR_DEBEZIUM_MINUS_INFINITY))
        value.i64 = count > 0 ? TR_INFINITY : TR_MINUS_INFINITY;
    else if (step->time > TR_TIME)
        value = tr_value_of_ticks(count, step->ticks);
    return tr_tree_add_time(tree, step->time, value);
}

static int add_sized(const tr_avro_step *step, tr_bytes bytes, tr_tree *tree)
{
    if (step->op == TR_AVRO_DECIMAL)
        return tr_tree_add_decimal(tree, bytes, step->scale);
    if (step->op == TR_AVRO_UUID) {
        char hex[32];
        tr_hex_print(hex, bytes.data, bytes.length);
        tr_tree_add_printed(tree, TR_JSON_STRING, "%.8s-%.4s-%.4s-%.4s-%.12s", hex, hex + 8, hex + 12, hex + 16,
                            hex + 20);
    } else if (step->op == TR_AVRO_DURATION) {
        uint32_t parts[3];
        memcpy(parts, bytes.data, sizeof parts);
        tr_tree_add_printed(tree, TR_JSON_STRING, "P%uM%uDT%u.%03uS", le32toh(parts[0]), le32toh(parts[1]),
                            le32toh(parts[2]) / 1000, le32toh(parts[2]) % 1000);
    } else {
        tr_tree_add_bytes(tree, bytes);
    }
    return 0;
}

static int read_entry(const tr_avro_step *step, tr_byte_cursor *in, tr_tree *tree)
{
    tr_bytes key;
    if (!take_sized(NULL, in, &key))
        return tr_tree_refuse(tree, TR_CUT_OFF);
    TR_TRY(tr_tree_add_string(tree, key));
    size_t node = --tree->count;
    key.data = tree->nodes[node].text;
    TR_TRY(read_value(step, in, tree));
    tr_tree_name(tree, node, key);
    return 0;
}

static int read_collection(const tr_avro_step *step, tr_byte_cursor *in, tr_tree *tree)
{
    size_t node = tree->count, total = 0;
    TR_TRY(tr_tree_open(tree, step->op == TR_AVRO_MAP ? TR_JSON_OBJECT : TR_JSON_ARRAY));
    for (uint64_t count = 1; count;) {
        if (!take_block(in, &count))
            return tr_tree_refuse(tree, TR_CUT_OFF);
        for (uint64_t i = 0; i < count; i++, total++) {
            TR_TRY(tr_tree_check_room(tree));
            TR_TRY((step->op == TR_AVRO_MAP ? read_entry : read_value)(step->members->step, in, tree));
        }
    }
    tr_tree_close(tree, node, total);
    return 0;
}

static int read_as_json(const tr_avro_step *step, tr_byte_cursor *in, tr_tree *tree)
{
    bool was_in_text = tree->in_text;
    size_t node = tree->count;
    tree->in_text = true;
    TR_TRY(read_value(step->members->step, in, tree));
    tree->in_text = was_in_text;
    return was_in_text ? 0 : tr_tree_fold(tree, node);
}

static int read_record(const tr_avro_step *step, tr_byte_cursor *in, tr_tree *tree);

__attribute__((always_inline)) static inline int read_inline(const tr_avro_step *step, tr_byte_cursor *in,
                                                             tr_tree *tree)
{
    const tr_avro_member *member;
    tr_bytes bytes;
    int64_t number;
    if (step->op == TR_AVRO_UNION) {
        if (!take_index(step, in, &member))
            return tr_tree_refuse(tree, TR_CUT_OFF);
        step = member->step;
    }
    switch (step->op) {
    case TR_AVRO_NULL:
        tr_tree_add_null(tree);
        return 0;
    case TR_AVRO_BOOLEAN:
        if (in->at == in->end || *in->at > 1)
            break;
        tr_tree_add_boolean(tree, *in->at++);
        return 0;
    case TR_AVRO_INT:
    case TR_AVRO_LONG:
        if (!tr_take_zigzag(in, &number) || (step->op == TR_AVRO_INT && number != (int32_t)number))
            break;
        if (step->time && (tree->readable || tree->in_text))
            return add_time(step, number, tree);
        tr_tree_add_integer(tree, number);
        return 0;
    case TR_AVRO_FLOAT:
    case TR_AVRO_DOUBLE:
        if (!tr_take_bytes(in, step->op == TR_AVRO_FLOAT ? 4 : 8, &bytes))
            break;
        tr_tree_add_float(tree, bytes.data, step->op == TR_AVRO_FLOAT);
        return 0;
    case TR_AVRO_STRING:
        if (!take_sized(NULL, in, &bytes))
            break;
        return tr_tree_add_string(tree, bytes);
    case TR_AVRO_BYTES ... TR_AVRO_DURATION:
        if (!take_sized(step, in, &bytes))
            break;
        return add_sized(step, bytes, tree);
    case TR_AVRO_ENUM:
        if (!take_index(step, in, &member))
            break;
        return tr_tree_add_string(tree, member->name);
    case TR_AVRO_ARRAY:
    case TR_AVRO_MAP:
        return read_collection(step, in, tree);
    case TR_AVRO_AS_JSON:
        return read_as_json(step, in, tree);
    default:
        return read_record(step, in, tree);
    }
    return tr_tree_refuse(tree, TR_CUT_OFF);
}

static int read_value(const tr_avro_step *step, tr_byte_cursor *in, tr_tree *tree)
{
    return read_inline(step, in, tree);
}

static int read_record(const tr_avro_step *step, tr_byte_cursor *in, tr_tree *tree)
{
    size_t node = tree->count;
    bool named = step->op == TR_AVRO_RECORD;
    TR_TRY(tr_tree_open(tree, named ? TR_JSON_OBJECT : TR_JSON_ARRAY));
    for (const tr_avro_member *field = step->members, *end = field + step->count; field < end; field++) {
        size_t child = tree->count;
        if (TR_UNLIKELY(read_inline(field->step, in, tree) < 0))
            return tree->depth > 8 ? -1 : tr_wrap(tree->error, "field %.100s", (const char *)field->name.data);
        if (named)
            tr_tree_name(tree, child, field->name);
    }
    tr_tree_close(tree, node, step->count);
    return 0;
}

int tr_avro_read(const void *steps, tr_byte_cursor *in, tr_tree *tree)
{
    return read_value(steps, in, tree);
}

/* Skipping */

static bool skip_nested(const tr_avro_step *step, tr_byte_cursor *in, int depth, int64_t *allowance);

static inline bool skip(const tr_avro_step *step, tr_byte_cursor *in, int depth, int64_t *allowance)
{
    const tr_avro_member *member;
    tr_bytes bytes;
    uint64_t number;
    if (step->op == TR_AVRO_UNION) {
        if (!take_index(step, in, &member))
            return false;
        step = member->step;
    }
    switch (step->op) {
    case TR_AVRO_NULL:
        return true;
    case TR_AVRO_BOOLEAN ... TR_AVRO_LONG:
    case TR_AVRO_ENUM:
        return tr_take_varint(in, &number);
    case TR_AVRO_FLOAT:
    case TR_AVRO_DOUBLE:
        return tr_take_bytes(in, step->op == TR_AVRO_FLOAT ? 4 : 8, &bytes);
    case TR_AVRO_STRING ... TR_AVRO_DURATION:
        return take_sized(step, in, &bytes);
    default:
        return skip_nested(step, in, depth + (step->op != TR_AVRO_AS_JSON), allowance);
    }
}

static bool skip_nested(const tr_avro_step *step, tr_byte_cursor *in, int depth, int64_t *allowance)
{
    if (depth > TR_JSON_DEPTH_LIMIT || (*allowance -= step->count) < 0)
        return false;
    if (step->op > TR_AVRO_MAP) {
        for (uint32_t i = 0; i < step->count; i++) {
            if (!skip(step->members[i].step, in, depth, allowance))
                return false;
        }
        return true;
    }
    tr_bytes key;
    for (uint64_t count = 1; count;) {
        if (!take_block(in, &count))
            return false;
        for (uint64_t i = 0; i < count; i++) {
            if (--*allowance < 0 || (step->op == TR_AVRO_MAP && !take_sized(NULL, in, &key)) ||
                !skip(step->members->step, in, depth, allowance))
                return false;
        }
    }
    return true;
}

bool tr_avro_skip(const tr_avro_step *step, tr_byte_cursor *in)
{
    int64_t allowance = 2 * (int64_t)TR_JSON_VALUE_LIMIT;
    return skip(step, in, 0, &allowance);
}
