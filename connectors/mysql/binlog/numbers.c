#include "connectors/mysql/binlog/numbers.h"

#include <stdio.h>

/* A decimal is in groups of nine digits, with a shorter one at each end. */
enum { GROUP = 9 };
static const uint8_t group_sizes[] = {0, 1, 1, 2, 2, 3, 3, 4, 4, 4};

static uint32_t size_of_digits(uint32_t digits)
{
    return digits / GROUP * 4 + group_sizes[digits % GROUP];
}

uint32_t tr_my_decimal_size(uint32_t precision, uint32_t scale)
{
    return size_of_digits(precision - scale) + size_of_digits(scale);
}

char *tr_my_decimal_print(char *out, tr_my_bytes bytes, uint32_t precision, uint32_t scale)
{
    if (!precision || scale > precision || precision > TR_MY_DECIMAL_DIGITS ||
        tr_my_left(&bytes) != tr_my_decimal_size(precision, scale))
        return NULL;
    /* The first bit is inverted, and in a negative number all bits are. */
    bool negative = !(*bytes.at & 0x80), zero = true;
    char digits[TR_MY_DECIMAL_DIGITS];
    uint32_t whole = precision - scale;
    for (uint32_t done = 0; done < precision;) {
        uint32_t count = !done && whole % GROUP ? whole % GROUP : TR_MIN(precision - done, (uint32_t)GROUP);
        uint32_t bits = 8 * group_sizes[count];
        uint64_t group = tr_my_big(&bytes, bits / 8) ^ (negative ? (UINT64_C(1) << bits) - 1 : 0);
        group ^= done ? 0 : UINT64_C(1) << (bits - 1);
        zero &= !group;
        done += count;
        for (uint32_t i = 1; i <= count; i++, group /= 10)
            digits[done - i] = (char)('0' + group % 10);
        if (group)
            return NULL;
    }
    uint32_t first = 0;
    while (first < whole && digits[first] == '0')
        first++;
    if (negative && !zero)
        *out++ = '-';
    if (first == whole)
        *out++ = '0';
    out = mempcpy(out, digits + first, whole - first);
    if (scale)
        *out++ = '.';
    return mempcpy(out, digits + whole, scale);
}

tr_my_clock tr_my_clock_unpack(int64_t packed, bool has_date)
{
    uint64_t bits = packed < 0 ? -(uint64_t)packed : (uint64_t)packed;
    uint32_t months = has_date ? (uint32_t)(bits >> 46) : 0;
    return (tr_my_clock){months / 13,
                         months % 13,
                         has_date ? bits >> 41 & 31 : 0,
                         bits >> 36 & (has_date ? 31 : 1023),
                         bits >> 30 & 63,
                         bits >> 24 & 63,
                         bits & 0xffffff,
                         packed < 0};
}

bool tr_my_clock_parse(const char *text, size_t length, bool has_date, tr_my_clock *clock)
{
    enum { FIRST_OF_TIME = 3, FRACTION = 6, LONGEST_PART = 6 };
    uint32_t parts[FRACTION + 1] = {0}, part = has_date ? 0 : FIRST_OF_TIME, digits = 0;
    bool negative = length && *text == '-';
    for (size_t i = negative; i < length; i++) {
        if (tr_is_digit(text[i]) && ++digits <= LONGEST_PART)
            parts[part] = parts[part] * 10 + (uint32_t)(text[i] - '0');
        else if (part < FRACTION && text[i] == "-- ::."[part++])
            digits = 0;
        else
            return false;
    }
    while (digits++ < LONGEST_PART)
        parts[FRACTION] *= 10;
    *clock = (tr_my_clock){parts[0], parts[1], parts[2], parts[3], parts[4], parts[5], parts[6], negative};
    return part >= 2;
}

char *tr_my_clock_print(char *out, const tr_my_clock *clock, bool has_date, bool has_time, uint32_t digits)
{
    enum { MICRO_DIGITS = 6 };
    if (has_date)
        out += sprintf(out, "%04u-%02u-%02u%s", clock->year, clock->month, clock->day, has_time ? " " : "");
    if (!has_time)
        return out;
    out += sprintf(out, "%s%02u:%02u:%02u.%06u", clock->negative ? "-" : "", clock->hour, clock->minute, clock->second,
                   clock->micros);
    return out - (MICRO_DIGITS - digits) - !digits;
}
