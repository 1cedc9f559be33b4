#include "connectors/file/fingerprint.h"

#include <unistd.h>

enum { SAMPLE_BYTES = 1024 };

int tr_fingerprint_take(int fd, const char *path, int64_t length, tr_fingerprint *fingerprint, tr_error *error)
{
    *fingerprint = (tr_fingerprint){.length = length};
    int64_t size = TR_MIN(length, SAMPLE_BYTES);
    const int64_t starts[] = {0, length - size};
    for (size_t i = 0; i < TR_COUNT(starts); i++) {
        char sample[SAMPLE_BYTES];
        ssize_t got = pread(fd, sample, (size_t)size, starts[i]);
        if (got < 0)
            return tr_fail_errno(error, "reading %s", path);
        fingerprint->hash = tr_hash(sample, (size_t)got, fingerprint->hash + (uint64_t)got);
    }
    return 0;
}

int tr_fingerprint_matches(int fd, const char *path, tr_fingerprint fingerprint, tr_error *error)
{
    tr_fingerprint now;
    TR_TRY(tr_fingerprint_take(fd, path, fingerprint.length, &now, error));
    return now.hash == fingerprint.hash;
}

char *tr_absolute_path(const char *path)
{
    TR_AUTO(char) *here = path[0] == '/' ? NULL : get_current_dir_name();
    return here ? tr_format("%s/%s", here, path) : tr_strdup(path);
}
