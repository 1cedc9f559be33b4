#include "connectors/common/batch_sink/journal.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/storage/directory.h"

#define NAME "journal"
#define HEADER_KEY TR_NOTE_PREFIX "journal"

enum {
    FORMAT_VERSION = 1,
    NUMBER_GAP = 1 << 24,
    /* Locks on these bytes of the file say who has it open. */
    WRITER_BYTE = 0,
    WATCHER_BYTE = 1,
};

static bool lock_byte(const tr_journal *self, int byte)
{
    return fcntl(self->fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_start = byte, .l_len = 1}) == 0;
}

static bool is_locked(const tr_journal *self, int byte)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return fcntl(self->fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

int tr_journal_reload(tr_journal *self, tr_checkpoint *committed, tr_error *error)
{
    TR_AUTO(tr_checkpoint) all = {0};
    char *rest;
    TR_TRY(tr_checkpoint_load(self->store, &all, error));
    TR_TRY(tr_checkpoint_read_line(&all, HEADER_KEY, FORMAT_VERSION, &rest, error));
    self->next_number = rest ? strtoull(rest, &rest, 10) : NUMBER_GAP;
    self->next_version = TR_MAX(rest ? strtoull(rest, NULL, 10) : 0, (uint64_t)tr_wall_us() * 1000);
    tr_checkpoint_clear(&self->notes);
    TR_CHECKPOINT_EACH (key, &all, "")
        tr_checkpoint_set(tr_starts_with(key, TR_NOTE_PREFIX) ? &self->notes : committed, key,
                          tr_checkpoint_get(&all, key));
    return 0;
}

static int open_both(tr_journal *self, const tr_host *host, bool writable, tr_checkpoint *committed, tr_error *error)
{
    *self = (tr_journal){.path = tr_format("%s/" NAME ".data", host->state_directory), .fd = -1};
    TR_TRY(host->open_store(host, NAME, writable, &self->store, error));
    if (!self->store)
        return 0;
    self->fd = open(self->path, O_CLOEXEC | (writable ? O_RDWR | O_CREAT : O_RDONLY), 0600);
    if (self->fd < 0 && (writable || errno != ENOENT))
        return tr_fail_errno(error, "cannot open %s", self->path);
    return tr_journal_reload(self, committed, error);
}

static int note_end(void *context, TR_UNUSED const char *lane, const tr_journal_entry *entry, TR_UNUSED tr_error *error)
{
    uint64_t *end = context;
    *end = TR_MAX(*end, entry->offset + entry->length);
    return 0;
}

int tr_journal_open(tr_journal *self, const tr_host *host, tr_checkpoint *committed, tr_error *error)
{
    struct stat status;
    TR_TRY(open_both(self, host, true, committed, error));
    TR_TRY(tr_journal_each(self, false, note_end, &self->end, error));
    TR_TRY(tr_directory_sync(host->state_directory, error));
    if (fstat(self->fd, &status) < 0 || !lock_byte(self, WRITER_BYTE))
        return tr_fail_errno(error, "cannot use %s", self->path);
    if ((uint64_t)status.st_size < self->end)
        return tr_fail(error, TR_CONFIG,
                       "%s has lost changes that the sink has yet to get; run `tailrace drop` and start again",
                       self->path);
    self->end = (uint64_t)status.st_size;
    self->has_done = true;
    return 0;
}

int tr_journal_peek(tr_journal *self, const tr_host *host, tr_checkpoint *committed, tr_error *error)
{
    return open_both(self, host, false, committed, error);
}

int tr_journal_watch(tr_journal *self, tr_error *error)
{
    return lock_byte(self, WATCHER_BYTE) ? 0 : tr_fail_errno(error, "cannot lock %s", self->path);
}

bool tr_journal_has_writer(const tr_journal *self)
{
    return is_locked(self, WRITER_BYTE);
}

void tr_journal_close(tr_journal *self)
{
    if (self->store)
        self->store->close(self->store);
    if (self->path && self->fd >= 0)
        close(self->fd);
    free(self->path);
    tr_checkpoint_clear(&self->notes);
    *self = (tr_journal){0};
}

static tr_bytes key_of(bool done, uint64_t number, char key[static 16])
{
    char *end = stpcpy(key, done ? "done/" : "due/");
    number = htobe64(number);
    return (tr_bytes){key, (size_t)((char *)mempcpy(end, &number, sizeof number) - key)};
}

static int list_entry(tr_journal *self, bool done, const char *lane, const tr_journal_entry *entry, tr_error *error)
{
    char key[16];
    TR_AUTO(tr_buffer) value = {0};
    tr_buffer_add(&value, entry, sizeof *entry);
    tr_buffer_add(&value, lane, strlen(lane) + 1);
    return self->store->put(self->store, key_of(done, entry->number, key), tr_buffer_bytes(&value), error);
}

int tr_journal_add(tr_journal *self, const char *lane, tr_bytes bytes, tr_journal_entry *entry, tr_error *error)
{
    entry->number = self->replacing ? self->replacing++ : self->next_number;
    self->next_number += self->replacing ? 0 : NUMBER_GAP;
    entry->offset = self->end;
    entry->length = bytes.length;
    for (size_t done = 0; done < bytes.length;) {
        ssize_t written = pwrite(self->fd, (const char *)bytes.data + done, bytes.length - done, (off_t)self->end);
        if (written < 0)
            return tr_fail_errno(error, "cannot write to %s", self->path);
        done += (size_t)written;
        self->end += (size_t)written;
    }
    /* The disk can begin now, which leaves the commit less to wait for. */
    sync_file_range(self->fd, (off_t)entry->offset, (off_t)entry->length, SYNC_FILE_RANGE_WRITE);
    self->unsynced = true;
    return list_entry(self, false, lane, entry, error);
}

int tr_journal_read(const tr_journal *self, const tr_journal_entry *entry, tr_buffer *bytes, tr_error *error)
{
    bytes->length = 0;
    char *to = tr_buffer_reserve(bytes, entry->length + TR_ARENA_PADDING);
    while (bytes->length < entry->length) {
        ssize_t got =
            pread(self->fd, to + bytes->length, entry->length - bytes->length, (off_t)(entry->offset + bytes->length));
        if (got <= 0)
            return got ? tr_fail_errno(error, "cannot read %s", self->path)
                       : tr_fail(error, TR_RETRY, "%s is shorter than it was", self->path);
        bytes->length += (size_t)got;
    }
    return 0;
}

typedef struct {
    tr_journal_visitor *visit;
    void *context;
} walk;

static int visit_entry(void *context, TR_UNUSED tr_bytes key, tr_bytes value, tr_error *error)
{
    const walk *self = context;
    tr_journal_entry entry;
    memcpy(&entry, value.data, sizeof entry);
    return self->visit(self->context, (const char *)value.data + sizeof entry, &entry, error);
}

int tr_journal_each(tr_journal *self, bool done, tr_journal_visitor *visit, void *context, tr_error *error)
{
    return self->store->scan(self->store, tr_bytes_of(done ? "done/" : "due/"), false, visit_entry,
                             &(walk){visit, context}, error);
}

int tr_journal_remove(tr_journal *self, const char *lane, const tr_journal_entry *entries, size_t count,
                      tr_error *error)
{
    bool watched = count && is_locked(self, WATCHER_BYTE);
    self->has_done |= watched;
    for (size_t i = 0; i < count; i++) {
        char key[16];
        TR_TRY(self->store->remove(self->store, key_of(false, entries[i].number, key), error));
        if (watched)
            TR_TRY(list_entry(self, true, lane, &entries[i], error));
    }
    return 0;
}

int tr_journal_commit(tr_journal *self, const tr_checkpoint *changes, tr_error *error)
{
    if (self->unsynced) {
        if (fdatasync(self->fd) < 0)
            return tr_fail_errno(error, "cannot sync %s", self->path);
        TR_AUTO(char) *header =
            tr_format("%d %" PRIu64 " %" PRIu64, FORMAT_VERSION, self->next_number, self->next_version);
        TR_AUTO(tr_checkpoint) own = {0};
        tr_checkpoint_set(&own, HEADER_KEY, header);
        TR_TRY(tr_checkpoint_save(self->store, &own, error));
        self->unsynced = false;
    }
    if (changes)
        TR_TRY(tr_checkpoint_save(self->store, changes, error));
    return self->store->commit(self->store, error);
}

int tr_journal_empty(tr_journal *self, tr_error *error)
{
    if (!self->end || is_locked(self, WATCHER_BYTE))
        return 0;
    if (self->has_done) {
        TR_TRY(self->store->remove_prefix(self->store, tr_bytes_of("done/"), error));
        TR_TRY(self->store->commit(self->store, error));
    }
    self->has_done = false;
    self->end = 0;
    return ftruncate(self->fd, 0) < 0 ? tr_fail_errno(error, "cannot truncate %s", self->path) : 0;
}

const char *tr_journal_note(const tr_journal *self, const char *kind, const char *name)
{
    TR_AUTO(char) *key = tr_format(TR_NOTE_PREFIX "%s:%s", kind, name);
    return tr_checkpoint_get(&self->notes, key);
}

int tr_journal_set_note(tr_journal *self, const char *kind, const char *name, const char *value, tr_error *error)
{
    TR_AUTO(char) *key = tr_format(TR_NOTE_PREFIX "%s:%s", kind, name);
    TR_AUTO(tr_checkpoint) change = {0};
    if (tr_same(tr_checkpoint_get(&self->notes, key), value))
        return 0;
    tr_checkpoint_set(&change, key, value);
    tr_checkpoint_set(&self->notes, key, tr_checkpoint_get(&change, key));
    return tr_checkpoint_save(self->store, &change, error);
}
