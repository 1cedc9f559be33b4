#include "connectors/common/spool/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include "core/storage/directory.h"
#include "core/types/text.h"

/* Only this process reads the file, so addresses stay good. After the header come the texts of `position` and cells. */
typedef struct {
    uint64_t next;    /* where the queue's next record starts, or 0 if that follows this one */
    tr_change change; /* its `before`, `after` and `provenance` only say whether it has them */
    tr_provenance provenance;
    tr_log_place in_log;
    size_t length; /* of what follows */
} header;

static int open_file(tr_spool *self, const char *directory, tr_error *error)
{
    TR_TRY(tr_directory_make(directory, error));
    TR_AUTO(char) *path = tr_format("%s/spool-XXXXXX", directory);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return tr_fail_errno(error, "making a file in %s", directory);
    self->file = fdopen(fd, "w");
    int status = self->file ? 0 : tr_fail_errno(error, "opening %s", path);
    unlink(path);
    return status;
}

static void add_cell(tr_buffer *out, const tr_type *type, const tr_value *cell)
{
    bool has_text = cell->state == TR_SET || cell->state == TR_TEXT;
    tr_buffer_add_char(out, (char)(has_text ? TR_TEXT : cell->state));
    if (!has_text)
        return;
    uint32_t length = 0;
    size_t start = out->length;
    tr_buffer_add(out, &length, sizeof length);
    tr_text_print(out, type, cell);
    length = (uint32_t)(out->length - start - sizeof length);
    memcpy(out->data + start, &length, sizeof length);
}

/* Makes the record that is written next the last of a queue. */
static bool link_next(tr_spool *self, uint32_t number)
{
    while (self->queues.count <= number)
        TR_PUSH(self->queues, (tr_spool_queue){0});
    tr_spool_queue *queue = &self->queues.items[number];
    uint64_t start = self->size + 1;
    if (queue->first && queue->last != self->newest &&
        (fflush(self->file) != 0 ||
         pwrite(fileno(self->file), &start, sizeof start, (off_t)queue->last - 1) != sizeof start))
        return false;
    *queue = (tr_spool_queue){queue->first ? queue->first : start, self->newest = start};
    return true;
}

int tr_spool_add(tr_spool *self, uint32_t queue, const char *directory, const tr_change *change, tr_error *error)
{
    if (!self->file)
        TR_TRY(open_file(self, directory, error));
    header head = {0, *change, change->provenance ? *change->provenance : (tr_provenance){0}};
    if (head.provenance.in_log)
        head.in_log = *head.provenance.in_log;
    const tr_value *metadata = head.provenance.metadata, *rows[] = {change->before, change->after};
    self->record.length = 0;
    if (metadata)
        tr_buffer_add(&self->record, metadata[TR_META_POSITION].bytes, metadata[TR_META_POSITION].length);
    tr_buffer_add_char(&self->record, 0);
    for (size_t side = 0; side < TR_COUNT(rows); side++)
        for (uint32_t i = 0; rows[side] && i < change->table->column_count; i++)
            add_cell(&self->record, change->table->columns[i].type, &rows[side][i]);
    head.length = self->record.length;
    if (!link_next(self, queue) || !fwrite(&head, sizeof head, 1, self->file) ||
        !fwrite(self->record.data, head.length, 1, self->file))
        return tr_fail_errno(error, "setting changes aside in %s", directory);
    self->count++;
    self->size += sizeof head + head.length;
    return 0;
}

static tr_value *take_row(tr_batch *batch, const tr_table *table, const char **cursor)
{
    tr_value *row = tr_batch_row(batch, table);
    for (uint32_t i = 0; i < table->column_count; i++) {
        row[i] = (tr_value){.state = (uint8_t) * (*cursor)++};
        if (row[i].state != TR_TEXT)
            continue;
        memcpy(&row[i].length, *cursor, sizeof row[i].length);
        row[i].bytes = *cursor + sizeof row[i].length;
        *cursor = row[i].bytes + row[i].length;
    }
    return row;
}

static int read_at(tr_spool *self, uint64_t start, void *into, size_t length, tr_error *error)
{
    if (fflush(self->file) != 0 || pread(fileno(self->file), into, length, (off_t)start - 1) != (ssize_t)length)
        return tr_fail_errno(error, "reading the changes that were set aside");
    return 0;
}

int tr_spool_take(tr_spool *self, uint32_t number, tr_batch *batch, tr_error *error)
{
    header head = {0};
    TR_ASSERT(tr_spool_has(self, number));
    tr_spool_queue *queue = &self->queues.items[number];
    TR_TRY(read_at(self, queue->first, &head, sizeof head, error));
    char *position = tr_arena_take(&batch->arena, head.length);
    TR_TRY(read_at(self, queue->first + sizeof head, position, head.length, error));
    queue->first = queue->first == queue->last ? 0 : head.next ? head.next : queue->first + sizeof head + head.length;
    self->count--;

    const char *cursor = position + strlen(position) + 1;
    tr_change *change = tr_batch_add(batch, head.change.op, head.change.table);
    change->flags = head.change.flags;
    change->offset = head.change.offset;
    change->before = head.change.before ? take_row(batch, change->table, &cursor) : NULL;
    change->after = head.change.after ? take_row(batch, change->table, &cursor) : NULL;
    bool has_metadata = TR_TAKE(head.provenance.metadata);
    head.provenance.partition = head.provenance.snapshot = NULL;
    if (head.provenance.in_log)
        head.provenance.in_log = (const void *)tr_arena_copy(&batch->arena, &head.in_log, sizeof head.in_log);
    if (head.change.provenance)
        change->provenance = (const void *)tr_arena_copy(&batch->arena, &head.provenance, sizeof head.provenance);
    if (has_metadata)
        tr_batch_add_metadata(batch, change, position);
    return 0;
}

void tr_spool_clear(tr_spool *self)
{
    if (self->file)
        fclose(self->file);
    free(self->queues.items);
    tr_buffer_free(&self->record);
    *self = (tr_spool){0};
}
