#include "core/base/error.h"

#include <errno.h>
#include <stdio.h>

#include "core/base/buffer.h"

static void add_place(tr_buffer *out, tr_place place)
{
    if (place.file && place.line)
        tr_buffer_printf(out, "%s:%u:%u: ", place.file, place.line, place.column);
    else if (place.file)
        tr_buffer_printf(out, "%s: ", place.file);
}

/* A message that is too long loses its middle: the cause and the fix come last. */
static int store(tr_error *error, tr_error_kind kind, tr_buffer *text)
{
    const char *whole = tr_buffer_string(text);
    error->kind = kind;
    if (text->length < sizeof error->message) {
        memcpy(error->message, whole, text->length + 1);
        return -1;
    }
    size_t head = sizeof error->message / 2 - 8, tail = text->length - head;
    while (head && (whole[head] & 0xC0) == 0x80)
        head--;
    while ((whole[tail] & 0xC0) == 0x80)
        tail++;
    snprintf(error->message, sizeof error->message, "%.*s ... %s", (int)head, whole, whole + tail);
    return -1;
}

#define ADD_ARGUMENTS(text, format)                                                                                    \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        tr_buffer_vprintf(text, format, arguments);                                                                    \
        va_end(arguments);                                                                                             \
    } while (0)

int tr_fail(tr_error *error, tr_error_kind kind, const char *format, ...)
{
    TR_AUTO(tr_buffer) text = {0};
    ADD_ARGUMENTS(&text, format);
    return store(error, kind, &text);
}

int tr_fail_at(tr_error *error, tr_place place, const char *format, ...)
{
    TR_AUTO(tr_buffer) text = {0};
    add_place(&text, place);
    ADD_ARGUMENTS(&text, format);
    return store(error, TR_CONFIG, &text);
}

static tr_error_kind kind_of_errno(int number)
{
    switch (number) {
    case EACCES:
    case EEXIST:
    case EINVAL:
    case EISDIR:
    case ELOOP:
    case ENAMETOOLONG:
    case ENOENT:
    case ENOEXEC:
    case ENOTDIR:
    case EPERM:
    case EROFS:
    case ESPIPE:
        return TR_CONFIG;
    default:
        return TR_RETRY;
    }
}

static const char *hint_for(int number)
{
    switch (number) {
    case ENOSPC:
    case EDQUOT:
        return "; make room on that disk";
    case EACCES:
        return "; give the user that tailrace runs as access to it, and to the directories above it";
    case EROFS:
        return "; choose a path that can be written, or under systemd add it to ReadWritePaths";
    default:
        return "";
    }
}

int tr_fail_errno(tr_error *error, const char *format, ...)
{
    int number = errno;
    char scratch[128];
    TR_AUTO(tr_buffer) text = {0};
    ADD_ARGUMENTS(&text, format);
    tr_buffer_printf(&text, ": %s%s", strerror_r(number, scratch, sizeof scratch), hint_for(number));
    return store(error, kind_of_errno(number), &text);
}

int tr_wrap(tr_error *error, const char *format, ...)
{
    TR_AUTO(tr_buffer) text = {0};
    ADD_ARGUMENTS(&text, format);
    tr_buffer_printf(&text, ": %s", error->message);
    return store(error, error->kind, &text);
}

void tr_diagnose(tr_diagnostics *diagnostics, tr_severity severity, tr_place place, const char *format, ...)
{
    TR_AUTO(tr_buffer) text = {0};
    add_place(&text, place);
    ADD_ARGUMENTS(&text, format);
    /* A repeat counts, since callers compare the count to learn whether a step found a problem. */
    diagnostics->problems += severity == TR_PROBLEM;
    for (size_t i = 0; i < diagnostics->list.count; i++)
        if (strcmp(diagnostics->list.items[i].text, tr_buffer_string(&text)) == 0)
            return;
    TR_PUSH(diagnostics->list, (tr_diagnostic){severity, tr_strdup(tr_buffer_string(&text))});
}

void tr_diagnose_error(tr_diagnostics *diagnostics, const tr_error *error)
{
    tr_diagnose(diagnostics, TR_PROBLEM, TR_NOWHERE, "%s", error->message);
}

void tr_diagnostics_clear(tr_diagnostics *diagnostics)
{
    for (size_t i = 0; i < diagnostics->list.count; i++)
        free(diagnostics->list.items[i].text);
    free(diagnostics->list.items);
    *diagnostics = (tr_diagnostics){0};
}
