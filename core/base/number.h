/* Numbers to and from text. A printer writes at most TR_NUMBER_SIZE bytes and no NUL, and returns the end. */
#pragma once

#include "core/base/base.h"

__extension__ typedef __int128 tr_int128;

enum { TR_NUMBER_SIZE = 48 };

typedef enum { TR_PARSED, TR_MALFORMED, TR_OUT_OF_RANGE } tr_parsed;

/* An optional sign and digits, with no spaces. */
tr_parsed tr_int_parse(const char *text, size_t length, int64_t *number);
char *tr_int_print(char *out, int64_t number);

/* Decimal notation, NaN, Infinity or inf, with an optional sign and no spaces. `single` rounds once, to a float. */
tr_parsed tr_float_parse(const char *text, size_t length, bool single, double *number);
/* The shortest digits that read back the same. As PostgreSQL: `3`, `1e+15`, `1e-05`, `NaN`, `-Infinity`. */
char *tr_float_print(char *out, double number, bool single);
/* As Java: `3.0`, `1.0E7`, `1.0E-4`. */
char *tr_float_display(char *out, double number, bool single);
