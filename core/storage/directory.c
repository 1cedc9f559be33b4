#include "core/storage/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

int tr_directory_make(const char *path, tr_error *error)
{
    TR_AUTO(char) *copy = tr_format("%s/", path);
    for (char *slash = strchr(copy + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        if (access(copy, F_OK) < 0 && mkdir(copy, 0700) < 0 && errno != EEXIST)
            return tr_fail_errno(error, "cannot create the directory %s (--state-dir chooses another)", copy);
        *slash = '/';
    }
    return 0;
}

int tr_directory_sync(const char *path, tr_error *error)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int result = fd < 0 || fsync(fd) < 0 ? tr_fail_errno(error, "cannot sync the directory %s", path) : 0;
    if (fd >= 0)
        close(fd);
    return result;
}

static int remove_entry(const char *path, TR_UNUSED const struct stat *status, TR_UNUSED int kind,
                        TR_UNUSED struct FTW *walk)
{
    return remove(path);
}

typedef DIR directory_stream;
TR_DEFINE_AUTO(directory_stream, closedir)

int tr_directory_clear(const char *path, const char *kept, tr_error *error)
{
    TR_AUTO(directory_stream) *directory = opendir(path);
    if (!directory)
        return errno == ENOENT ? 0 : tr_fail_errno(error, "cannot read %s", path);
    for (const struct dirent *file; (file = readdir(directory));) {
        TR_AUTO(char) *member = tr_format("%s/%s", path, file->d_name);
        bool stays = tr_same(file->d_name, ".") || tr_same(file->d_name, "..") || tr_same(file->d_name, kept);
        if (!stays && nftw(member, remove_entry, 8, FTW_DEPTH | FTW_PHYS) < 0)
            return tr_fail_errno(error, "cannot remove %s", member);
    }
    return rmdir(path) < 0 && errno != ENOTEMPTY ? tr_fail_errno(error, "cannot remove %s", path) : 0;
}

int tr_directory_lock(const char *directory, const char *name, int *fd, tr_error *error)
{
    TR_TRY(tr_directory_make(directory, error));
    TR_AUTO(char) *path = tr_format("%s/%s.lock", directory, name);
    *fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*fd < 0)
        return tr_fail_errno(error, "cannot open %s", path);
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return 0;
    close(*fd);
    *fd = -1;
    return tr_fail(error, TR_RETRY, "another process is using the state in %s", directory);
}
