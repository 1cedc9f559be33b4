/* Patterns in the letters of Java's DateTimeFormatter, such as yyyy-MM-dd HH:mm:ss.SSS. Names are in English. */
#pragma once

#include "transform/builtins/clock.h"

typedef struct {
    char letter;    /* or [ or ] around an optional part, or 0 for `literal` */
    char literal;   /* one byte */
    uint16_t count; /* of the letter */
} tr_pattern_step;

typedef struct {
    const tr_pattern_step *steps, *end;
    bool shows_zone;
} tr_time_pattern;

extern const char *const tr_month_names[12], *const tr_weekday_names[7]; /* from January, and from Monday */

/* `wary` refuses what Java takes but is surely meant otherwise, as PostgreSQL's YYYY-MM-DD is. */
int tr_time_pattern_compile(const tr_value *text, bool wary, tr_arena *arena, tr_time_pattern *pattern,
                            tr_error *error);
void tr_time_pattern_print(tr_buffer *out, const tr_time_pattern *pattern, const tr_clock *clock);
/* Parts that the pattern lacks are those of 1970-01-01 00:00. Returns NULL, or a few words on what is wrong. */
const char *tr_time_pattern_read(const tr_time_pattern *pattern, const tr_value *text, bool ignore_rest,
                                 tr_moment *moment);
