#include "pipeline/control/request.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/storage/directory.h"
#include "core/types/table.h"

enum { FORMAT_VERSION = 1 };

int tr_request_copy(const char *state_directory, const char *table_name, bool replaces, tr_error *error)
{
    TR_AUTO(char) *folder = tr_format("%s/resnapshot", state_directory);
    TR_AUTO(char) *name = tr_format("%ld-%d", (long)tr_wall_us(), getpid());
    TR_AUTO(char) *draft = tr_format("%s/.%s", folder, name);
    TR_AUTO(char) *path = tr_format("%s/%s", folder, name);
    TR_AUTO(json_t) *request =
        json_pack("{si ss sb}", "version", FORMAT_VERSION, "table", table_name, "replace", replaces);
    TR_TRY(tr_directory_make(folder, error));
    if (json_dump_file(request, draft, 0) < 0)
        return tr_fail_errno(error, "cannot write %s", draft);
    /* An operator who is root asks a daemon that is not. */
    struct stat owner;
    if (geteuid() == 0 && stat(state_directory, &owner) == 0 &&
        (lchown(folder, owner.st_uid, owner.st_gid) < 0 || lchown(draft, owner.st_uid, owner.st_gid) < 0))
        return tr_fail_errno(error, "cannot hand %s to the owner of the state", draft);
    return rename(draft, path) < 0 ? tr_fail_errno(error, "cannot write %s", path) : 0;
}

void tr_requests_each(const char *state_directory,
                      void (*visit)(void *context, const char *path, const char *table_name, bool replaces),
                      void *context)
{
    TR_AUTO(char) *folder = tr_format("%s/resnapshot", state_directory);
    DIR *directory = opendir(folder);
    if (!directory) {
        if (errno == EACCES)
            tr_log(TR_LOG_WARNING, "requests in %s cannot be read", folder);
        return;
    }
    for (const struct dirent *file; (file = readdir(directory));) {
        if (file->d_name[0] == '.')
            continue;
        TR_AUTO(char) *path = tr_format("%s/%s", folder, file->d_name);
        TR_AUTO(json_t) *request = json_load_file(path, 0, NULL);
        const char *table_name = tr_text_in(request, "table");
        if (table_name && tr_number_in(request, "version") == FORMAT_VERSION)
            visit(context, path, table_name, tr_flag_in(request, "replace"));
        else
            tr_log(TR_LOG_WARNING, "%s is damaged or from a newer tailrace; remove it, and run resnapshot again", path);
    }
    closedir(directory);
}

int tr_request_replay(const char *state_directory, tr_error *error)
{
    TR_AUTO(char) *path = tr_format("%s/replay", state_directory);
    TR_TRY(tr_directory_make(state_directory, error));
    int fd = open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    return fd < 0 || close(fd) < 0 ? tr_fail_errno(error, "cannot write %s", path) : 0;
}

bool tr_replay_is_requested(const char *state_directory)
{
    TR_AUTO(char) *path = tr_format("%s/replay", state_directory);
    return access(path, F_OK) == 0;
}

void tr_replay_request_remove(const char *state_directory)
{
    TR_AUTO(char) *path = tr_format("%s/replay", state_directory);
    unlink(path);
}
