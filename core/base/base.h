/* What every file needs: allocation, scope-bound clean-up, growable lists and the clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define TR_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define TR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TR_MAX(a, b) ((a) > (b) ? (a) : (b))
#define TR_PRINTF(format_index, first_index) __attribute__((format(printf, format_index, first_index)))
#define TR_UNUSED __attribute__((unused))
#define TR_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* An invariant. It is checked in builds with -Dassertions=true, which the tests and the simulator use. */
#ifdef TR_ASSERTIONS
#define TR_ASSERT(condition) ((condition) ? (void)0 : tr_assertion_failed(__FILE__, __LINE__, #condition))
#else
#define TR_ASSERT(condition) ((void)sizeof(!(condition)))
#endif
void tr_assertion_failed(const char *file, int line, const char *condition) __attribute__((noreturn));

/* Returns -1 from the calling function if `call` fails. */
#define TR_TRY(call)                                                                                                   \
    do {                                                                                                               \
        if (TR_UNLIKELY((call) < 0))                                                                                   \
            return -1;                                                                                                 \
    } while (0)

/* `TR_AUTO(T) *name = ...` is released at the end of its scope, by the function given to TR_DEFINE_AUTO(T, ...). */
#define TR_AUTO(type) __attribute__((cleanup(tr_auto_##type))) type
#define TR_DEFINE_AUTO(type, release)                                                                                  \
    static inline void tr_auto_##type(type **pointer)                                                                  \
    {                                                                                                                  \
        if (*pointer)                                                                                                  \
            release(*pointer);                                                                                         \
    }
/* The same for a struct held by value: `TR_AUTO(T) name = {0}`. */
#define TR_DEFINE_AUTO_VALUE(type, release)                                                                            \
    static inline void tr_auto_##type(type *value)                                                                     \
    {                                                                                                                  \
        release(value);                                                                                                \
    }
/* Moves a pointer out of a TR_AUTO variable. */
#define TR_TAKE(pointer)                                                                                               \
    __extension__({                                                                                                    \
        __typeof__(pointer) taken_ = (pointer);                                                                        \
        (pointer) = NULL;                                                                                              \
        taken_;                                                                                                        \
    })

TR_DEFINE_AUTO(char, free)

/* These end the process when memory runs out, which loses nothing: a restart resumes from the committed position. */
void *tr_alloc(size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *tr_realloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *tr_strdup(const char *text) __attribute__((returns_nonnull));
char *tr_format(const char *format, ...) TR_PRINTF(1, 2) __attribute__((returns_nonnull));

/* A growable array on the heap. Zeroed is empty; free `items` when done. */
#define TR_LIST(type)                                                                                                  \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }
#define TR_PUSH(list, ...)                                                                                             \
    do {                                                                                                               \
        if (TR_UNLIKELY((list).count == (list).capacity)) {                                                            \
            (list).capacity = (list).capacity ? (list).capacity * 2 : 8;                                               \
            (list).items = tr_realloc((list).items, (list).capacity * sizeof *(list).items);                           \
        }                                                                                                              \
        (list).items[(list).count] = (__VA_ARGS__);                                                                    \
        (list).count++;                                                                                                \
    } while (0)

/* Equality of strings that may be NULL. */
static inline bool tr_same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static inline bool tr_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether bytes with no NUL after them are this string. */
static inline bool tr_text_is(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && (!length || memcmp(text, word, length) == 0);
}

/* The same, in any case of ASCII letters. */
bool tr_text_is_in_any_case(const char *text, size_t length, const char *word);

static inline bool tr_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* The same in every release, so it may be stored. */
uint64_t tr_hash(const void *bytes, size_t length, uint64_t seed);
/* Of a string without its NUL. NULL gives the seed. */
uint64_t tr_hash_string(const char *text, uint64_t seed);

int64_t tr_monotonic_ns(void);
int64_t tr_wall_us(void); /* since 1970 */

static inline int64_t tr_monotonic_ms(void)
{
    return tr_monotonic_ns() / 1000000;
}

/* Waits until `fd` is readable, for at most `timeout_ms`. Returns whether it is. */
bool tr_readable(int fd, int timeout_ms);
