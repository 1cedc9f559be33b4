#include "core/base/base.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sysexits.h>
#include <time.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

static void *present(void *memory)
{
    if (!memory) {
        fputs("tailrace: out of memory\n", stderr);
        _exit(EX_TEMPFAIL);
    }
    return memory;
}

void *tr_alloc(size_t size)
{
    return present(calloc(1, size ? size : 1));
}

void *tr_realloc(void *memory, size_t size)
{
    return present(realloc(memory, size ? size : 1));
}

char *tr_strdup(const char *text)
{
    return present(strdup(text));
}

char *tr_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return present(length < 0 ? NULL : text);
}

bool tr_text_is_in_any_case(const char *text, size_t length, const char *word)
{
    return length == strlen(word) && (!length || strncasecmp(text, word, length) == 0);
}

uint64_t tr_hash(const void *bytes, size_t length, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes, length, seed);
}

uint64_t tr_hash_string(const char *text, uint64_t seed)
{
    return text ? tr_hash(text, strlen(text), seed) : seed;
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int64_t tr_monotonic_ns(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t tr_wall_us(void)
{
    return read_clock(CLOCK_REALTIME) / 1000;
}

bool tr_readable(int fd, int timeout_ms)
{
    struct pollfd wanted = {.fd = fd, .events = POLLIN};
    int ready;
    do
        ready = poll(&wanted, 1, timeout_ms);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

void tr_assertion_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, condition);
    abort();
}
