#include "daemon/service/reload_request.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/secret.h"
#include "core/json/members.h"
#include "core/storage/directory.h"
#include "daemon/service/report.h"

enum { FORMAT_VERSION = 1, POLL_US = 20000, TAKEN_WITHIN_MS = 15000 };

#define ASKED ".asked"

bool tr_reload_requests_take(tr_reload_requests *taken, const char *state_directory)
{
    TR_AUTO(char) *folder = tr_format("%s/reload", state_directory);
    DIR *directory = opendir(folder);
    size_t had = taken->count;
    for (const struct dirent *file; directory && (file = readdir(directory));) {
        const char *ending = strrchr(file->d_name, '.');
        if (tr_same(ending, ASKED) && unlinkat(dirfd(directory), file->d_name, 0) == 0)
            TR_PUSH(*taken, tr_format("%s/%.*s", folder, (int)(ending - file->d_name), file->d_name));
    }
    if (directory)
        closedir(directory);
    return taken->count > had;
}

void tr_reload_requests_answer(tr_reload_requests *taken, tr_error_kind outcome, const char *message)
{
    TR_AUTO(tr_buffer) masked = {0};
    tr_secret_mask(&masked, message);
    TR_AUTO(json_t) *answer =
        json_pack("{si si ss}", "version", FORMAT_VERSION, "outcome", outcome, "message", tr_buffer_string(&masked));
    for (size_t i = 0; i < taken->count; i++) {
        TR_AUTO(char) *path = taken->items[i], *draft = tr_format("%s.new", path);
        if (json_dump_file(answer, draft, 0) < 0 || rename(draft, path) < 0)
            tr_log(TR_LOG_WARNING, "cannot write %s, so `tailrace reload` gets no answer", path);
    }
    free(taken->items);
    *taken = (tr_reload_requests){0};
}

static int leave_request(const char *state_directory, const char *folder, const char *request, tr_error *error)
{
    TR_TRY(tr_directory_make(folder, error));
    /* An operator who is root asks a daemon that is not. */
    struct stat owner;
    if (geteuid() == 0 && stat(state_directory, &owner) == 0 && lchown(folder, owner.st_uid, owner.st_gid) < 0)
        return tr_fail_errno(error, "cannot hand %s to the owner of the state", folder);
    int fd = open(request, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return fd < 0 || close(fd) < 0 ? tr_fail_errno(error, "cannot write %s", request) : 0;
}

static int take_answer(const char *path, tr_error *error)
{
    TR_AUTO(json_t) *answer = json_load_file(path, 0, NULL);
    unlink(path);
    if (tr_number_in(answer, "version") != FORMAT_VERSION)
        return tr_fail(error, TR_CONFIG, "the daemon is a newer tailrace; its log has the outcome");
    tr_error_kind outcome = (tr_error_kind)tr_number_in(answer, "outcome");
    if (outcome != TR_OK)
        return tr_fail(error, outcome, "%s", tr_string_in(answer, "message"));
    tr_log(TR_LOG_INFO, "%s", tr_string_in(answer, "message"));
    return 0;
}

int tr_reload_ask(const char *state_directory, tr_error *error)
{
    TR_AUTO(char) *folder = tr_format("%s/reload", state_directory);
    TR_AUTO(char) *path = tr_format("%s/%ld-%d", folder, (long)tr_wall_us(), getpid());
    TR_AUTO(char) *request = tr_format("%s" ASKED, path);
    TR_TRY(leave_request(state_directory, folder, request, error));
    /* A daemon lets go of the directory of a sink that has left the file, and answers there all the same. */
    int64_t asked_ms = tr_monotonic_ms(), seen_ms = asked_ms;
    for (; access(path, F_OK) < 0; usleep(POLL_US)) {
        int64_t now = tr_monotonic_ms();
        seen_ms = tr_report_daemon_runs(state_directory) ? now : seen_ms;
        if (now - asked_ms > TAKEN_WITHIN_MS && unlink(request) == 0)
            return tr_fail(error, TR_RETRY,
                           "the daemon did not take the request; if it is an earlier release, send it SIGHUP");
        if (now - seen_ms > TAKEN_WITHIN_MS + TR_RELOAD_PROOF_MS)
            return tr_fail(error, TR_RETRY, "the daemon ended before it answered; its log says why");
    }
    return take_answer(path, error);
}
