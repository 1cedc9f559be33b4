#include "connectors/mysql/source/tape.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/storage/directory.h"

enum { MEMORY_LIMIT = 1 << 20 };

static int spill(tr_my_tape *tape, const char *directory, tr_error *error)
{
    if (!tape->file) {
        TR_TRY(tr_directory_make(directory, error));
        TR_AUTO(char) *path = tr_format("%s/events-XXXXXX", directory);
        int fd = mkostemp(path, O_CLOEXEC);
        if (fd < 0 || unlink(path) < 0 || !(tape->file = fdopen(fd, "w+")))
            return tr_fail_errno(error, "making a file in %s", directory);
    }
    if (fseeko(tape->file, (off_t)tape->filed, SEEK_SET) < 0 ||
        !fwrite(tape->tail.data, tape->tail.length, 1, tape->file) || fflush(tape->file) != 0)
        return tr_fail_errno(error, "putting a transaction aside in %s", directory);
    tape->filed += tape->tail.length;
    tape->tail.length = 0;
    return 0;
}

/* Each is its struct, in which only the length of the body still means something, and then the body. */
int tr_my_tape_add(tr_my_tape *tape, const char *directory, const tr_my_event *event, tr_error *error)
{
    tr_buffer_add(&tape->tail, event, sizeof *event);
    tr_buffer_add(&tape->tail, event->body.at, tr_my_left(&event->body));
    return tape->tail.length < MEMORY_LIMIT ? 0 : spill(tape, directory, error);
}

void tr_my_tape_cut(tr_my_tape *tape, uint64_t length)
{
    tape->filed = TR_MIN(tape->filed, length);
    tape->tail.length = length - tape->filed;
}

int tr_my_tape_play(const tr_my_tape *tape, tr_my_event_visitor *visit, void *context, tr_error *error)
{
    TR_AUTO(tr_buffer) body = {0};
    tr_my_event event;
    if (tape->filed)
        rewind(tape->file);
    for (uint64_t at = 0, length; at < tr_my_tape_length(tape); at += sizeof event + length) {
        const char *start = at < tape->filed ? NULL : tape->tail.data + (at - tape->filed);
        if (start)
            memcpy(&event, start, sizeof event);
        else if (!fread(&event, sizeof event, 1, tape->file))
            return tr_fail_errno(error, "reading a transaction that was put aside");
        length = tr_my_left(&event.body);
        if (!start && fread(tr_buffer_reserve(&body, length), 1, length, tape->file) != length)
            return tr_fail_errno(error, "reading a transaction that was put aside");
        event.body = tr_my_bytes_of(start ? start + sizeof event : body.data, length);
        TR_TRY(visit(context, &event, error));
    }
    return 0;
}

void tr_my_tape_clear(tr_my_tape *tape)
{
    if (tape->file)
        fclose(tape->file);
    tr_buffer_free(&tape->tail);
    *tape = (tr_my_tape){0};
}
