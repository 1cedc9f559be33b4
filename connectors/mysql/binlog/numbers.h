/* MySQL's packed decimals and times, which rows and JSON documents share. */
#pragma once

#include "connectors/mysql/binlog/bytes.h"

enum { TR_MY_DECIMAL_DIGITS = 81, TR_MY_DECIMAL_SIZE = TR_MY_DECIMAL_DIGITS + 4, TR_MY_CLOCK_SIZE = 48 };

/* The bytes that a DECIMAL(precision, scale) takes. */
uint32_t tr_my_decimal_size(uint32_t precision, uint32_t scale);
/* Writes at most TR_MY_DECIMAL_SIZE bytes and no NUL, and returns the end; or NULL if the bytes are no such number. */
char *tr_my_decimal_print(char *out, tr_my_bytes bytes, uint32_t precision, uint32_t scale);

/* A date, a time or both, as MySQL has it: any part of the date may be zero, and a TIME runs to 838 hours. */
typedef struct {
    uint32_t year, month, day, hour, minute, second, micros;
    bool negative;
} tr_my_clock;

/* From the 64 bits that have the date, the time of day and 24 bits of microseconds. */
tr_my_clock tr_my_clock_unpack(int64_t packed, bool has_date);
/* From the server's text. False if it is not a date or a time. */
bool tr_my_clock_parse(const char *text, size_t length, bool has_date, tr_my_clock *clock);
/* As the server prints it, with `digits` of a second: at most TR_MY_CLOCK_SIZE bytes. Returns the end. */
char *tr_my_clock_print(char *out, const tr_my_clock *clock, bool has_date, bool has_time, uint32_t digits);
