#include "daemon/service.h"

#include <sys/stat.h>
#include <unistd.h>

bool tr_service_has_journal(void)
{
    struct stat stream;
    if (fstat(STDERR_FILENO, &stream) < 0)
        return false;
    TR_AUTO(char) *identity = tr_format("%lu:%lu", (unsigned long)stream.st_dev, (unsigned long)stream.st_ino);
    return tr_same(getenv("JOURNAL_STREAM"), identity);
}

int tr_service_adopt(const char *name, tr_launch *launch, tr_arena *arena, tr_error *error)
{
    if (strchr(name, '/') || *name == '.')
        return tr_fail(error, TR_CONFIG, "--service takes the NAME of tailrace@NAME, not a path");
    if (!launch->path)
        launch->path = tr_arena_format(arena, "/etc/tailrace/%s.yaml", name);
    if (!launch->state_root)
        launch->state_root = tr_arena_format(arena, "/var/lib/tailrace/%s", name);
    setenv("CREDENTIALS_DIRECTORY", tr_arena_format(arena, "/run/credentials/tailrace@%s.service", name), 1);
    return 0;
}
