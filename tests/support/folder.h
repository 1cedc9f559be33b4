/* A temporary folder for a C test; one at a time. */
#pragma once

#include <ftw.h>

#include "tests/support/unit.h"

static char temporary_folder[64];

static inline const char *make_folder(void)
{
    CHECK(mkdtemp(strcpy(temporary_folder, "/tmp/tailrace-test-XXXXXX")));
    return temporary_folder;
}

static inline int remove_path(const char *path, TR_UNUSED const struct stat *facts, TR_UNUSED int kind,
                              TR_UNUSED struct FTW *walk)
{
    return remove(path);
}

static inline void remove_folder(const char *folder)
{
    nftw(folder, remove_path, 8, FTW_DEPTH | FTW_PHYS);
}
