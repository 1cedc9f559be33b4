/*
 * A table's files are TABLE.000001.avro and so on, and a new schema starts the next. Each record is there once:
 *
 * - A file's number is stored before the file is made.
 * - Files are synced before the last one's number and length are committed with the checkpoint.
 * - A session starts and ends by removing the files after that one, and cutting it back to that length.
 */
#include "connectors/file/avro_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connectors/file/fingerprint.h"
#include "connectors/file/output.h"
#include "connectors/formats/avro/container.h"
#include "core/base/failpoint.h"

#define KEY_PREFIX "avro:"

enum { RECORD_VERSION = 1, BLOCK_BYTES = 128 << 10, HELD_BYTES = 4 << 20 };

/* A table's last file. It is stored as these bytes, under the start of its files' paths. */
typedef struct {
    uint64_t version;
    uint64_t number, made; /* the second is higher while later files are not committed */
    uint64_t schema;       /* a hash */
    tr_fingerprint contents;
    uint8_t sync[TR_AVRO_SYNC_SIZE];
} last_file;

typedef struct {
    char *stem;
    last_file committed, now;
    const tr_table *table; /* the version that `now` has the schema of, once that is known */
    tr_buffer records;     /* of the next block */
    int64_t count;
    bool unsynced;
} series;

typedef struct {
    tr_file_output base; /* only for its host and its store */
    tr_encoder *encoder;
    char *folder;
    int lock;      /* the folder; -1 outside a session */
    tr_map series; /* by stem */
    series *last;
    size_t held; /* bytes in their next blocks, at most */
    bool has_new_files;
} folder_sink;

typedef struct {
    int fd;
    char *path;
} open_file;

static void close_file(open_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->path);
}
TR_DEFINE_AUTO_VALUE(open_file, close_file)

static char *path_of(const series *files, uint64_t number)
{
    return tr_format("%s.%06" PRIu64 ".avro", files->stem, number);
}

static open_file open_last(const series *files, int flags)
{
    char *path = path_of(files, files->now.number);
    return (open_file){open(path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0666), path};
}

static int store(folder_sink *self, const series *files, const last_file *record, tr_error *error)
{
    TR_AUTO(char) *key = tr_format(KEY_PREFIX "%s", files->stem);
    return self->base.store->put(self->base.store, tr_bytes_of(key), (tr_bytes){record, sizeof *record}, error);
}

static series *series_at(folder_sink *self, const char *stem)
{
    void **slot = tr_map_slot(&self->series, stem, strlen(stem));
    if (!*slot) {
        series *files = *slot = tr_alloc(sizeof *files);
        files->stem = tr_strdup(stem);
        files->now.version = files->committed.version = RECORD_VERSION;
    }
    return *slot;
}

/* Sessions */

/* Only the last file is written to again, so the ones before it may be moved away. */
static int roll_back(const folder_sink *self, series *files, tr_error *error)
{
    for (; files->committed.made > files->committed.number; files->committed.made--) {
        TR_AUTO(char) *path = path_of(files, files->committed.made);
        if (unlink(path) < 0 && errno != ENOENT)
            return tr_fail_errno(error, "removing %s, which was never committed", path);
    }
    files->now = files->committed;
    if (!files->now.number)
        return 0;
    TR_AUTO(open_file) file = open_last(files, 0);
    if (file.fd < 0 && errno != ENOENT)
        return tr_fail_errno(error, "opening %s", file.path);
    int same = file.fd < 0 ? 0 : tr_fingerprint_matches(file.fd, file.path, files->now.contents, error);
    TR_TRY(same);
    if (same)
        return ftruncate(file.fd, files->now.contents.length) < 0
                   ? tr_fail_errno(error, "cutting %s back to its committed length", file.path)
                   : 0;
    if (!tr_starts_with(files->stem, self->folder) || strrchr(files->stem, '/') != files->stem + strlen(self->folder))
        return 0;
    return tr_fail(error, TR_CONFIG,
                   "%s is gone, or was changed since the last commit; put it back, or set `path` to a new folder to go "
                   "on from where it ended",
                   file.path);
}

static int load_series(void *context, tr_bytes key, tr_bytes value, tr_error *error)
{
    TR_AUTO(char) *name = tr_format("%.*s", (int)key.length, (const char *)key.data);
    series *files = series_at(context, name + strlen(KEY_PREFIX));
    last_file record = {0};
    memcpy(&record, value.data, TR_MIN(value.length, sizeof record));
    if (value.length != sizeof record || record.version != RECORD_VERSION)
        return tr_fail(error, TR_CONFIG, "the file sink's state was written by a newer tailrace; upgrade this one");
    files->committed = record;
    return 0;
}

static int claim_folder(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    folder_sink *self = (folder_sink *)sink;
    TR_TRY(tr_file_output_open_store(&self->base, claim, error));
    tr_store *state = self->base.store;
    if ((mkdir(self->base.path, 0777) < 0 && errno != EEXIST) ||
        (self->lock = open(self->base.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        !(self->folder = realpath(self->base.path, NULL)))
        return tr_fail_errno(error, "opening the folder %s", self->base.path);
    if (flock(self->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return tr_fail(error, TR_CONFIG, "another pipeline is writing to %s; give each its own folder", self->folder);
    TR_TRY(tr_sync_folder_of(self->folder, error));
    TR_TRY(state->scan(state, tr_bytes_of(KEY_PREFIX), false, load_series, self, error));
    TR_MAP_EACH (entry, &self->series) {
        TR_TRY(roll_back(self, entry->value, error));
        TR_TRY(store(self, entry->value, &((series *)entry->value)->committed, error));
    }
    TR_TRY(state->commit(state, error));
    return tr_checkpoint_load(state, committed, error);
}

static void release(tr_sink *sink)
{
    folder_sink *self = (folder_sink *)sink;
    TR_MAP_EACH (entry, &self->series) {
        series *files = entry->value;
        tr_error left_to_the_next_claim;
        if (files->table)
            roll_back(self, files, &left_to_the_next_claim);
        tr_buffer_free(&files->records);
        free(files->stem);
        free(files);
    }
    tr_map_free(&self->series);
    if (self->lock >= 0)
        close(self->lock);
    free(self->folder);
    tr_encoder_reset(self->encoder);
    tr_file_output_release(sink);
    *self = (folder_sink){self->base, self->encoder, .lock = -1};
}

/* Writing */

static int append(series *files, const open_file *file, const tr_buffer *bytes, tr_error *error)
{
    for (size_t done = 0; done < bytes->length;) {
        ssize_t wrote = file->fd < 0 ? -1 : write(file->fd, bytes->data + done, bytes->length - done);
        if (wrote < 0 && errno != EINTR)
            return tr_fail_errno(error, "writing %s", file->path);
        done += (size_t)TR_MAX(wrote, 0);
    }
    files->now.contents.length += (int64_t)bytes->length;
    files->unsynced = true;
    return 0;
}

static int write_block(series *files, tr_error *error)
{
    if (!files->count)
        return 0;
    TR_AUTO(tr_buffer) block = {0};
    tr_avro_add_block(&block, files->now.sync, (tr_avro_block){files->count, tr_buffer_bytes(&files->records)});
    tr_buffer_free(&files->records);
    files->count = 0;
    TR_AUTO(open_file) file = open_last(files, 0);
    return append(files, &file, &block, error);
}

static int sync_last(series *files, tr_error *error)
{
    TR_TRY(write_block(files, error));
    if (!files->unsynced)
        return 0;
    TR_AUTO(open_file) file = open_last(files, 0);
    struct stat facts;
    if (file.fd < 0 || fdatasync(file.fd) < 0 || fstat(file.fd, &facts) < 0)
        return tr_fail_errno(error, "syncing %s", file.path);
    if (facts.st_size != files->now.contents.length)
        return tr_fail(error, TR_CONFIG, "another program changed %s while it was being written", file.path);
    files->unsynced = false;
    return tr_fingerprint_take(file.fd, file.path, facts.st_size, &files->now.contents, error);
}

static int start_file(folder_sink *self, series *files, const char *schema, tr_error *error)
{
    TR_TRY(sync_last(files, error));
    uint64_t number = files->now.number + 1;
    TR_AUTO(char) *path = path_of(files, number);
    if (access(path, F_OK) == 0)
        return tr_fail(error, TR_CONFIG,
                       "%s exists, and pipeline %s has no record of writing it; move it away, or set `path` to a new "
                       "folder",
                       path, self->base.host->pipeline);
    files->committed.made = number;
    TR_TRY(store(self, files, &files->committed, error));
    TR_TRY(self->base.store->commit(self->base.store, error));

    tr_avro_header header = {tr_bytes_of(schema), tr_bytes_of(files->table->full_name)};
    if (getrandom(header.sync, sizeof header.sync, 0) < 0)
        return tr_fail_errno(error, "making a marker for %s", path);
    files->now = (last_file){RECORD_VERSION, number, number, tr_hash_string(schema, 0)};
    memcpy(files->now.sync, header.sync, sizeof header.sync);
    self->has_new_files = true;
    TR_AUTO(tr_buffer) bytes = {0};
    tr_avro_add_header(&bytes, &header);
    TR_AUTO(open_file) file = open_last(files, O_CREAT | O_EXCL);
    return append(files, &file, &bytes, error);
}

static int turn_to(folder_sink *self, const tr_table *table, tr_error *error)
{
    TR_AUTO(tr_buffer) stem = {0};
    tr_buffer_printf(&stem, "%s/", self->folder);
    for (const char *at = table->full_name; *at; at++) {
        if (*at == '/' || *at == '%' || (uint8_t)*at < ' ' || (*at == '.' && at == table->full_name))
            tr_buffer_printf(&stem, "%%%02X", *at);
        else
            tr_buffer_add_char(&stem, *at);
    }
    series *files = self->last = series_at(self, tr_buffer_string(&stem));
    if (files->table == table)
        return 0;
    const char *schema = NULL;
    TR_TRY(tr_encoder_define(self->encoder, table, NULL, &schema, error));
    files->table = table;
    return files->now.number && files->now.schema == tr_hash_string(schema, 0) ? 0
                                                                               : start_file(self, files, schema, error);
}

static int write_change(folder_sink *self, const tr_change *change, tr_error *error)
{
    tr_change records[2];
    int count = tr_encoder_records(self->encoder, change, records);
    if (!count)
        return 0;
    if (!self->last || self->last->table != change->table)
        TR_TRY(turn_to(self, change->table, error));
    series *files = self->last;
    size_t start = files->records.length;
    for (int i = 0; i < count; i++) {
        int result = tr_encode_value(self->encoder, &records[i], &files->records, error);
        if (result == 0 && files->records.length > TR_AVRO_BLOCK_LIMIT)
            result = tr_fail(error, TR_DATA, "a record of %s is larger than the limit of %d MiB",
                             change->table->full_name, TR_AVRO_BLOCK_LIMIT >> 20);
        if (result < 0) {
            files->records.length = start;
            return self->base.host->reject(self->base.host, &(tr_rejection){.change = change}, error);
        }
    }
    files->count += count;
    self->held += files->records.length - start;
    return files->records.length < BLOCK_BYTES ? 0 : write_block(files, error);
}

static int write_changes(tr_sink *sink, const tr_change *changes, size_t count, tr_error *error)
{
    folder_sink *self = (folder_sink *)sink;
    tr_encoder_read_clock(self->encoder);
    for (size_t i = 0; i < count; i++) {
        tr_encoder_prefetch(changes + i, count - i);
        TR_TRY(write_change(self, &changes[i], error));
    }
    if (self->held < HELD_BYTES)
        return 0;
    self->held = 0;
    TR_MAP_EACH (entry, &self->series) {
        TR_TRY(write_block(entry->value, error));
    }
    return 0;
}

static int commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    folder_sink *self = (folder_sink *)sink;
    TR_MAP_EACH (entry, &self->series) {
        TR_TRY(sync_last(entry->value, error));
    }
    if (self->has_new_files && fsync(self->lock) < 0)
        return tr_fail_errno(error, "syncing %s", self->folder);
    self->has_new_files = false;
    tr_failpoint("file-synced");
    /* A commit that fails may still have happened, so from here on only the next claim may undo anything. */
    TR_MAP_EACH (entry, &self->series) {
        series *files = entry->value;
        if (memcmp(&files->committed, &files->now, sizeof files->now) != 0)
            TR_TRY(store(self, files, &files->now, error));
        files->committed = files->now;
    }
    TR_TRY(tr_checkpoint_save(self->base.store, changes, error));
    return self->base.store->commit(self->base.store, error);
}

static bool needs_value(const tr_sink *sink, const tr_column *column)
{
    return tr_encoder_needs_value(((const folder_sink *)sink)->encoder, column);
}

static void close_sink(tr_sink *sink)
{
    tr_encoder_free(((folder_sink *)sink)->encoder);
    free(sink);
}

static const tr_sink_type folder_type = {
    .name = "file",
    .needs_value = needs_value,
    .claim = claim_folder,
    .write = write_changes,
    .commit = commit,
    .release = release,
    .peek = tr_file_output_peek,
    .close = close_sink,
};

tr_sink *tr_avro_folder_create(const char *path, tr_encoder *encoder, const tr_node *block, const tr_host *host,
                               tr_diagnostics *diagnostics)
{
    if (tr_same(path, "-")) {
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "path"), "for Avro, `path` names a folder");
        tr_encoder_free(encoder);
        return NULL;
    }
    folder_sink *self = tr_alloc(sizeof *self);
    const tr_sink sink = {.type = &folder_type,
                          .whole_rows = tr_encoder_whole_rows(encoder),
                          .says_snapshots = tr_encoder_says_snapshots(encoder)};
    *self = (folder_sink){{.sink = sink, .host = host, .path = path}, encoder, .lock = -1};
    return &self->base.sink;
}
