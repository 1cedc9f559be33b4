#include "connectors/datagen/field.h"
#include "core/types/compare.h"
#include "core/types/datetime.h"

__extension__ typedef unsigned __int128 wide;

static uint64_t next_random(tr_generation *generation)
{
    uint64_t mixed = generation->random += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

static double next_fraction(tr_generation *generation)
{
    return (double)(next_random(generation) >> 11) * 0x1p-53;
}

static tr_int128 next_between(tr_generation *generation, tr_int128 low, tr_int128 high)
{
    wide count = (wide)high - (wide)low + 1, random = next_random(generation);
    wide chosen = count <= UINT32_MAX ? random * count >> 64 : (random << 64 | next_random(generation)) % count;
    return (tr_int128)((wide)low + chosen);
}

static uint32_t next_length(const tr_generator *generator, tr_generation *generation)
{
    return (uint32_t)(generator->length_varies && generator->length ? next_between(generation, 1, generator->length)
                                                                    : generator->length);
}

static tr_value sequence_value(const tr_generator *generator, tr_generation *generation)
{
    const tr_type *type = generator->type;
    if (generator->listed)
        return generator->listed[generation->row % generator->listed_count];
    int64_t number = (int64_t)(generator->low + generation->row);
    switch (type->kind) {
    case TR_FLOAT:
        return (tr_value){.f64 = (float)number};
    case TR_DOUBLE:
        return (tr_value){.f64 = (double)number};
    case TR_DECIMAL:
        return tr_decimal_value(generation->arena, (tr_decimal){number * tr_powers_of_ten[type->scale], type->scale});
    case TR_STRING: {
        char *text = tr_arena_take(generation->arena, TR_NUMBER_SIZE);
        return (tr_value){.bytes = text, .length = (uint32_t)(tr_int_print(text, number) - text)};
    }
    default:
        return (tr_value){.i64 = number};
    }
}

/* A STRING is made of hex digits, as Flink's is. */
static tr_value random_text(const tr_generator *generator, tr_generation *generation)
{
    uint32_t length = next_length(generator, generation);
    char *text = tr_arena_take(generation->arena, length);
    bool hex = generator->type->kind == TR_STRING;
    uint64_t random = 0;
    for (uint32_t i = 0; i < length; i++, random >>= 8) {
        if (i % 8 == 0)
            random = next_random(generation);
        text[i] = (char)(hex ? (uint8_t) "0123456789abcdef"[random & 15] : (uint8_t)random);
    }
    return (tr_value){.bytes = text, .length = length};
}

static tr_value random_time(const tr_generator *generator, tr_generation *generation)
{
    tr_kind kind = generator->type->kind;
    tr_int128 ticks = next_between(generation, generator->low, generator->high);
    if (generator->from_now)
        ticks += (tr_int128)generation->now_us * 1000 / generator->tick;
    if (kind == TR_DATE || kind == TR_TIME)
        return (tr_value){.i64 = (int64_t)(kind == TR_DATE ? ticks : ticks * generator->tick)};
    tr_value value = tr_value_of_nanos(ticks * generator->tick);
    if (kind != TR_TIMESTAMP_TZ)
        return value;
    tr_zoned *zoned = TR_NEW(generation->arena, tr_zoned, 1);
    *zoned = (tr_zoned){.seconds = value.i64, .nanos = value.nanos};
    return (tr_value){.zoned = zoned};
}

/* A key that is drawn twice is used once, so a map may be shorter than asked. */
static tr_value random_map(const tr_generator *generator, tr_generation *generation)
{
    uint32_t wanted = next_length(generator, generation), count = 0;
    size_t slot_count = (size_t)wanted * 2;
    tr_value *items = TR_NEW(generation->arena, tr_value, slot_count);
    const tr_value **slots = TR_NEW(generation->arena, const tr_value *, slot_count);
    const tr_type *key_type = generator->children->type;
    for (uint32_t i = 0; i < wanted; i++) {
        items[count] = tr_generate(generator->children, generation);
        size_t slot = tr_value_hash(key_type, &items[count], 0) % slot_count;
        while (slots[slot] && !tr_value_equal(key_type, slots[slot], &items[count]))
            slot = (slot + 1) % slot_count;
        if (!slots[slot])
            slots[slot] = &items[count++];
    }
    for (uint32_t i = 0; i < count; i++)
        items[count + i] = tr_generate(generator->children + 1, generation);
    return (tr_value){.items = items, .length = count};
}

static tr_value random_items(const tr_generator *generator, tr_generation *generation)
{
    bool row = generator->type->kind == TR_ROW;
    uint32_t count = row ? generator->type->field_count : next_length(generator, generation);
    tr_value *items = TR_NEW(generation->arena, tr_value, count);
    for (uint32_t i = 0; i < count; i++)
        items[i] = tr_generate(generator->children + (row ? i : 0), generation);
    return (tr_value){.items = items, .length = count};
}

tr_value tr_generate(const tr_generator *generator, tr_generation *generation)
{
    const tr_type *type = generator->type;
    if (generator->null_rate > 0 && next_fraction(generation) < generator->null_rate)
        return (tr_value){.state = TR_NULL};
    if (generator->kind == TR_GENERATE_SEQUENCE)
        return sequence_value(generator, generation);
    if (generator->kind == TR_GENERATE_LISTED)
        return generator->listed[next_between(generation, 0, (tr_int128)generator->listed_count - 1)];

    switch (type->kind) {
    case TR_FLOAT:
    case TR_DOUBLE: {
        double fraction = next_fraction(generation);
        double number = generator->real_low * (1 - fraction) + generator->real_high * fraction;
        return (tr_value){.f64 = type->kind == TR_FLOAT ? (float)number : number};
    }
    case TR_DECIMAL:
        return tr_decimal_value(generation->arena,
                                (tr_decimal){next_between(generation, generator->low, generator->high), type->scale});
    case TR_STRING:
    case TR_BYTES:
        return random_text(generator, generation);
    case TR_DATE ... TR_TIMESTAMP_TZ:
        return random_time(generator, generation);
    case TR_MAP:
        return random_map(generator, generation);
    case TR_ARRAY:
    case TR_ROW:
        return random_items(generator, generation);
    default:
        return (tr_value){.i64 = (int64_t)next_between(generation, generator->low, generator->high)};
    }
}
