#include "connectors/file/lines.h"

#include <errno.h>
#include <unistd.h>

enum { READ_BYTES = 128 << 10 };

bool tr_lines_peek(tr_lines *lines, tr_bytes *line)
{
    size_t length = lines->buffer.length;
    if (lines->start == length)
        return false;
    const char *data = lines->buffer.data;
    const char *end = memchr(data + lines->searched, '\n', length - lines->searched);
    lines->searched = end ? (size_t)(end - data) : length;
    *line = (tr_bytes){data + lines->start, lines->searched - lines->start};
    return end || lines->ended;
}

void tr_lines_take(tr_lines *lines, tr_bytes line)
{
    bool has_break = lines->start + line.length < lines->buffer.length;
    lines->breaks += has_break;
    lines->offset += (int64_t)line.length + has_break;
    lines->start += line.length + has_break;
    lines->searched = lines->start;
}

int tr_lines_fill(tr_lines *lines, size_t limit, tr_error *error)
{
    tr_buffer *buffer = &lines->buffer;
    if (lines->start) {
        buffer->length -= lines->start;
        memmove(buffer->data, buffer->data + lines->start, buffer->length);
        lines->searched -= lines->start;
        lines->start = 0;
    }
    if (buffer->length > limit)
        return tr_fail(error, TR_DATA, "%s line %lld is longer than the limit of %zu MiB; write one event a line",
                       lines->name, (long long)lines->breaks + 1, limit >> 20);
    ssize_t got = read(lines->fd, tr_buffer_reserve(buffer, READ_BYTES), READ_BYTES);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN ? 0 : tr_fail_errno(error, "reading %s", lines->name);
    buffer->length += (size_t)got;
    lines->ended = got == 0;
    return 0;
}
