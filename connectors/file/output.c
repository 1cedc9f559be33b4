#include "connectors/file/output.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/failpoint.h"
#include "core/base/log.h"
#include "core/storage/directory.h"

#define STORE "output"
#define WAY_OUT "put it back, or set `path` to a new file to go on from where it ended"

enum { RECORD_VERSION = 1 };

/* What the last commit left in the file. It is stored as these bytes, with the file's path after them. */
typedef struct {
    uint64_t version;
    uint64_t identity;
    tr_fingerprint contents;
} file_record;

static const char *name_of(const tr_file_output *output)
{
    return output->path ? output->path : "stdout";
}

/* An inode's number is reused, so its time of birth counts too. */
static int identify(int fd, const char *path, uint64_t *identity, int64_t *length, tr_error *error)
{
    struct statx facts;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_SIZE | STATX_BTIME, &facts) < 0)
        return tr_fail_errno(error, "looking at %s", path);
    int64_t birth[2] = {0};
    if (facts.stx_mask & STATX_BTIME) {
        birth[0] = facts.stx_btime.tv_sec;
        birth[1] = facts.stx_btime.tv_nsec;
    }
    *identity = tr_hash(birth, sizeof birth, facts.stx_ino);
    *length = (int64_t)facts.stx_size;
    return 0;
}

/* Sets `path`, to be freed, unless there is no record. */
static int load_record(tr_store *store, file_record *record, char **path, tr_error *error)
{
    TR_AUTO(tr_buffer) stored = {0};
    int found = store ? store->get(store, tr_bytes_of("file"), &stored, error) : 0;
    if (found <= 0)
        return found;
    memcpy(record, stored.data, TR_MIN(stored.length, sizeof *record));
    if (stored.length < sizeof *record || record->version != RECORD_VERSION)
        return tr_fail(error, TR_CONFIG, "the file sink's state was written by a newer tailrace; upgrade this one");
    *path = tr_strdup(tr_buffer_string(&stored) + sizeof *record);
    return 0;
}

static int save_record(tr_file_output *output, tr_error *error)
{
    file_record record = {.version = RECORD_VERSION, .identity = output->identity};
    TR_TRY(tr_fingerprint_take(output->fd, output->path, output->written, &record.contents, error));
    TR_AUTO(char) *path = tr_absolute_path(output->path);
    TR_AUTO(tr_buffer) stored = {0};
    tr_buffer_add(&stored, &record, sizeof record);
    tr_buffer_add_string(&stored, path);
    return output->store->put(output->store, tr_bytes_of("file"), (tr_bytes){stored.data, stored.length}, error);
}

/* Whether this is the recorded file. A copy of it will do, unless it has more, which may be someone else's. */
static int is_recorded(int fd, const char *path, const file_record *record, tr_error *error)
{
    uint64_t identity = 0;
    int64_t length = 0;
    TR_TRY(identify(fd, path, &identity, &length, error));
    if (length < record->contents.length || (identity != record->identity && length > record->contents.length))
        return 0;
    return tr_fingerprint_matches(fd, path, record->contents, error);
}

/* Finds how much of the file at `fd` (-1 if there is none) is committed, or refuses it. */
static int committed_length(const tr_file_output *output, int fd, const file_record *record, const char *recorded_path,
                            int64_t *committed, tr_error *error)
{
    const char *path = output->path;
    uint64_t identity = 0;
    int64_t length = 0;
    if (fd >= 0)
        TR_TRY(identify(fd, path, &identity, &length, error));
    int known = recorded_path && fd >= 0 ? is_recorded(fd, path, record, error) : 0;
    TR_TRY(known);
    *committed = known ? record->contents.length : 0;
    if (known)
        return 0;

    TR_AUTO(char) *absolute = tr_absolute_path(path);
    if (!tr_same(absolute, recorded_path) || record->contents.length == 0) {
        if (length == 0)
            return 0;
        return tr_fail(error, TR_CONFIG,
                       "%s is not empty, and pipeline %s has no record of writing it; move it away, or set `path` to "
                       "a new file",
                       path, output->host->pipeline);
    }
    if (length < record->contents.length)
        return tr_fail(error, TR_CONFIG,
                       "%s is %s than the %lld bytes that were committed to it, so changes are missing; " WAY_OUT, path,
                       fd < 0 ? "gone, and so shorter" : "shorter", (long long)record->contents.length);
    return tr_fail(error, TR_CONFIG, "%s was replaced or edited since the last commit; " WAY_OUT, path);
}

/* The next file gets the lines that were not committed to this one. */
static int trim_earlier_file(const char *path, const file_record *record, tr_error *error)
{
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return 0;
    int result = is_recorded(fd, path, record, error);
    if (result > 0 && (ftruncate(fd, record->contents.length) < 0 || fdatasync(fd) < 0))
        result = tr_fail_errno(error, "cutting %s back to its committed length", path);
    close(fd);
    return result;
}

int tr_sync_folder_of(const char *path, tr_error *error)
{
    TR_AUTO(char) *copy = tr_strdup(path);
    return tr_directory_sync(dirname(copy), error);
}

static int open_file(tr_file_output *output, tr_error *error)
{
    const char *path = output->path;
    file_record record = {0};
    TR_AUTO(char) *recorded_path = NULL;
    TR_TRY(load_record(output->store, &record, &recorded_path, error));
    if (access(path, F_OK) < 0)
        TR_TRY(committed_length(output, -1, &record, recorded_path, &output->committed, error));

    output->fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (output->fd < 0)
        return tr_fail_errno(error, "opening %s", path);
    if (flock(output->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return tr_fail(error, TR_CONFIG, "another pipeline is writing %s; give each its own file", path);
    TR_TRY(committed_length(output, output->fd, &record, recorded_path, &output->committed, error));
    TR_TRY(identify(output->fd, path, &output->identity, &output->written, error));

    if (recorded_path && output->identity != record.identity)
        TR_TRY(trim_earlier_file(recorded_path, &record, error));
    if (output->written > output->committed) {
        tr_log(TR_LOG_INFO, "cutting %lld bytes that were never committed from %s",
               (long long)(output->written - output->committed), path);
        if (ftruncate(output->fd, output->committed) < 0)
            return tr_fail_errno(error, "cutting %s back to its committed length", path);
        output->written = output->committed;
    }
    output->owned = true;
    /* The file is recorded before it gets a line, so that a crash before the first commit leaves it known. */
    TR_TRY(tr_sync_folder_of(path, error));
    TR_TRY(save_record(output, error));
    return output->store->commit(output->store, error);
}

static bool is_stream(const char *path)
{
    struct stat facts;
    return tr_same(path, "/dev/stdout") || (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode));
}

static int open_stream(tr_file_output *output, tr_error *error)
{
    bool standard = !output->path || tr_same(output->path, "/dev/stdout");
    output->fd =
        standard ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0) : open(output->path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (output->fd < 0 && errno == ENXIO)
        return tr_fail(error, TR_RETRY, "nothing is reading the pipe %s yet", output->path);
    struct stat facts;
    if (output->fd < 0 || fstat(output->fd, &facts) < 0)
        return tr_fail_errno(error, "opening %s", name_of(output));
    output->may_block = S_ISFIFO(facts.st_mode) || S_ISSOCK(facts.st_mode) || isatty(output->fd);
    return 0;
}

int tr_file_output_open_store(tr_file_output *output, const tr_claim *claim, tr_error *error)
{
    output->fd = -1;
    if (claim->shared)
        return tr_fail(error, tr_claim_refusal(claim),
                       "the %s sink keeps its position to itself, so it cannot share a consumer group with other "
                       "daemons; run one, or use the kafka or postgres sink",
                       output->sink.type->name);
    return output->host->open_store(output->host, STORE, true, &output->store, error);
}

int tr_file_output_claim(tr_sink *sink, const tr_claim *claim, tr_checkpoint *committed, tr_error *error)
{
    tr_file_output *output = (tr_file_output *)sink;
    TR_TRY(tr_file_output_open_store(output, claim, error));
    TR_TRY(!output->path || is_stream(output->path) ? open_stream(output, error) : open_file(output, error));
    return tr_checkpoint_load(output->store, committed, error);
}

static int wait_for_reader(const tr_file_output *output, tr_error *error)
{
    struct pollfd waits[] = {{.fd = output->fd, .events = POLLOUT}, {.fd = output->host->stop_fd, .events = POLLIN}};
    while (poll(waits, TR_COUNT(waits), -1) < 0) {
        if (errno != EINTR)
            return tr_fail_errno(error, "waiting for %s", name_of(output));
    }
    return waits[0].revents ? 0 : tr_fail(error, TR_STOPPED, "stopped while waiting for %s", name_of(output));
}

int tr_file_output_flush(tr_file_output *output, tr_error *error)
{
    for (size_t done = 0; done < output->pending.length;) {
        size_t size = output->pending.length - done;
        if (output->may_block) {
            /* A pipe that is ready takes this much without blocking, so a reader that stalls cannot hold up a stop. */
            TR_TRY(wait_for_reader(output, error));
            size = TR_MIN(size, PIPE_BUF);
        }
        ssize_t wrote = write(output->fd, output->pending.data + done, size);
        if (wrote < 0 && errno == EPIPE)
            return tr_fail(error, TR_CONFIG, "the program that was reading %s has closed it", name_of(output));
        if (wrote < 0 && errno != EINTR && errno != EAGAIN)
            return tr_fail_errno(error, "writing %s", name_of(output));
        done += (size_t)TR_MAX(wrote, 0);
    }
    output->written += (int64_t)output->pending.length;
    output->pending.length = 0;
    return 0;
}

static int sync_file(tr_file_output *output, tr_error *error)
{
    struct stat facts;
    if (fdatasync(output->fd) < 0 || fstat(output->fd, &facts) < 0)
        return tr_fail_errno(error, "syncing %s", output->path);
    if (facts.st_nlink == 0 || facts.st_size != output->written)
        return tr_fail(error, TR_CONFIG, "another program %s %s while it was being written; " WAY_OUT,
                       facts.st_nlink ? "changed" : "removed", output->path);
    tr_failpoint("file-synced");
    return save_record(output, error);
}

int tr_file_output_commit(tr_sink *sink, const tr_checkpoint *changes, tr_error *error)
{
    tr_file_output *output = (tr_file_output *)sink;
    TR_TRY(tr_file_output_flush(output, error));
    if (output->owned && output->written != output->committed)
        TR_TRY(sync_file(output, error));
    TR_TRY(tr_checkpoint_save(output->store, changes, error));
    /* A commit that fails may still have happened, so from here on only the next claim may cut the file. */
    output->committed = output->written;
    return output->store->commit(output->store, error);
}

void tr_file_output_release(tr_sink *sink)
{
    tr_file_output *output = (tr_file_output *)sink;
    if (output->store) {
        struct stat facts;
        bool has_more = output->owned && fstat(output->fd, &facts) == 0 && facts.st_size > output->committed;
        if (has_more && ftruncate(output->fd, output->committed) < 0)
            tr_log(TR_LOG_WARNING, "%s ends in lines that are not committed; the next run cuts them", output->path);
        if (output->fd >= 0)
            close(output->fd);
        output->store->close(output->store);
    }
    tr_buffer_free(&output->pending);
    *output = (tr_file_output){.sink = output->sink, .host = output->host, .path = output->path};
}

int tr_file_output_peek(tr_sink *sink, tr_checkpoint *committed, tr_error *error)
{
    const tr_host *host = ((tr_file_output *)sink)->host;
    tr_store *store = NULL;
    TR_TRY(host->open_store(host, STORE, false, &store, error));
    if (!store)
        return 0;
    int result = tr_checkpoint_load(store, committed, error);
    store->close(store);
    return result;
}

static int inspect_file(const tr_file_output *output, tr_store *store, tr_error *error)
{
    file_record record = {0};
    TR_AUTO(char) *recorded_path = NULL;
    TR_TRY(load_record(store, &record, &recorded_path, error));
    TR_AUTO(char) *folder = tr_strdup(output->path);
    int fd = open(output->path, O_RDWR | O_CLOEXEC);
    if (fd < 0 && (errno != ENOENT || access(dirname(folder), W_OK) < 0))
        return tr_fail_errno(error, "cannot write %s", output->path);
    int64_t committed = 0;
    int result = committed_length(output, fd, &record, recorded_path, &committed, error);
    if (fd >= 0)
        close(fd);
    return result;
}

int tr_file_output_inspect(tr_sink *sink, const tr_table *const *tables TR_UNUSED, size_t count TR_UNUSED,
                           tr_buffer *sql TR_UNUSED, tr_diagnostics *diagnostics, tr_error *error)
{
    const tr_file_output *output = (tr_file_output *)sink;
    if (!output->path || is_stream(output->path))
        return 0;
    tr_store *store = NULL;
    TR_TRY(output->host->open_store(output->host, STORE, false, &store, error));
    if (inspect_file(output, store, error) < 0)
        tr_diagnose_error(diagnostics, error);
    if (store)
        store->close(store);
    return 0;
}
