#include "udf/hosts/jars.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>
#include <zip.h>

#include "core/types/encoding.h"
#include "udf/hosts/process.h"
#include "udf/private_copy.h"

#define MANIFEST "META-INF/MANIFEST.MF"

enum { MANIFEST_LIMIT = 1 << 20 }; /* only its first section is wanted */

TR_DEFINE_AUTO(zip_t, zip_discard)
TR_DEFINE_AUTO(zip_file_t, zip_fclose)

static bool describes_the_build(const char *name)
{
    return name[0] == 0 || name[strlen(name) - 1] == '/' || strcasecmp(name, MANIFEST) == 0 ||
           tr_starts_with(name, "META-INF/maven/");
}

/* The order of the entries, their times and their compression mean nothing. */
static uint64_t hash_entries(zip_t *jar)
{
    uint64_t sum = 0;
    for (zip_int64_t i = 0, count = zip_get_num_entries(jar, 0); i < count; i++) {
        zip_stat_t entry;
        if (zip_stat_index(jar, (zip_uint64_t)i, ZIP_FL_ENC_RAW, &entry) == 0 && !describes_the_build(entry.name))
            sum += tr_hash_string(entry.name, entry.size << 32 | entry.crc);
    }
    return sum;
}

/* The manifest's main section, with each attribute on one line, and "\n" before each. */
static void read_manifest(zip_t *jar, tr_buffer *out)
{
    TR_AUTO(zip_file_t) *file = zip_fopen(jar, MANIFEST, ZIP_FL_NOCASE);
    TR_AUTO(char) *text = tr_alloc(MANIFEST_LIMIT + 1);
    if (!file || zip_fread(file, text, MANIFEST_LIMIT) < 0)
        return;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line && *line != '\r';) {
        if (*line == ' ')
            line++;
        else
            tr_buffer_add_char(out, '\n');
        tr_buffer_add(out, line, strcspn(line, "\r"));
    }
}

static char *attribute(tr_buffer *manifest, const char *name)
{
    TR_AUTO(char) *start = tr_format("\n%s: ", name);
    const char *found = strcasestr(tr_buffer_string(manifest), start);
    const char *value = found ? found + strlen(start) : "";
    return tr_format("%.*s", (int)strcspn(value, "\n"), value);
}

/* Each item of a Class-Path is a URL, relative to the jar. */
static int add_class_path(tr_jars *jars, const char *jar, char *items, tr_error *error)
{
    for (char *rest = NULL, *url = strtok_r(items, " ", &rest); url; url = strtok_r(NULL, " ", &rest)) {
        url += tr_starts_with(url, "file:") ? strlen("file:") : 0;
        TR_AUTO(tr_buffer) path = {0};
        if (*url != '/')
            tr_buffer_add(&path, jar, (size_t)(basename(jar) - jar));
        for (const char *c = url; *c; c++) {
            char byte = *c;
            c += *c == '%' && c[1] && tr_hex_read(&byte, c + 1, 2) ? 2 : 0;
            tr_buffer_add_char(&path, byte);
        }
        TR_TRY(tr_jars_add(jars, tr_buffer_string(&path), error));
    }
    return 0;
}

static int add_copy(tr_jars *jars, const char *path, tr_error *error)
{
    int copy = tr_private_copy(path, error);
    TR_TRY(copy);
    int lifted = fcntl(copy, F_DUPFD_CLOEXEC, TR_PROCESS_FIRST_FILE + (int)jars->copies.count);
    int status = lifted < 0 ? tr_fail_errno(error, "cannot keep a copy of %s", path) : lifted;
    close(copy);
    if (status >= 0)
        TR_PUSH(jars->copies, lifted);
    return status;
}

int tr_jars_add(tr_jars *jars, const char *path, tr_error *error)
{
    TR_AUTO(char) *real = realpath(path, NULL);
    if (!real || tr_map_get(&jars->paths, real))
        return 0;
    tr_map_put(&jars->paths, real, jars);
    TR_AUTO(zip_t) *original = zip_open(real, ZIP_RDONLY, NULL);
    if (!original)
        return 0;

    int copy = add_copy(jars, real, error);
    TR_TRY(copy);
    TR_AUTO(char) *name = tr_format("/proc/self/fd/%d", copy);
    TR_AUTO(zip_t) *jar = zip_open(name, ZIP_RDONLY, NULL);
    if (!jar)
        return tr_fail(error, TR_CONFIG, "%s changed while it was read; try again", path);
    TR_AUTO(tr_buffer) manifest = {0};
    read_manifest(jar, &manifest);
    TR_AUTO(char) *multi_release = attribute(&manifest, "Multi-Release");
    jars->code = tr_hash_string(multi_release, tr_hash(&jars->code, sizeof jars->code, hash_entries(jar)));
    TR_AUTO(char) *class_path = attribute(&manifest, "Class-Path");
    return add_class_path(jars, real, class_path, error);
}

void tr_jars_free(tr_jars *jars)
{
    for (size_t i = 0; i < jars->copies.count; i++)
        close(jars->copies.items[i]);
    free(jars->copies.items);
    tr_map_free(&jars->paths);
    *jars = (tr_jars){0};
}
