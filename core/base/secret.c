#include "core/base/secret.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>

#include "core/base/utf8.h"

typedef struct {
    char *name, *value;
} secret;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TR_LIST(secret) secrets;

static const char *remember(const char *name, const char *value)
{
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < secrets.count && !(tr_same(secrets.items[i].name, name) && tr_same(secrets.items[i].value, value)))
        i++;
    if (i == secrets.count)
        TR_PUSH(secrets, (secret){tr_strdup(name), tr_strdup(value)});
    const char *kept = secrets.items[i].value;
    pthread_mutex_unlock(&lock);
    return kept;
}

/* The line end that an editor or `echo` leaves is not part of the secret. */
static char *read_credential(const char *name)
{
    const char *directory = getenv("CREDENTIALS_DIRECTORY");
    if (!directory)
        return NULL;
    TR_AUTO(char) *path = tr_format("%s/%s", directory, name);
    FILE *file = fopen(path, "re");
    TR_AUTO(char) *listed = tr_format("%s/secret_%s", directory, name); /* from the unit's directory of credentials */
    file = file ? file : fopen(listed, "re");
    if (!file)
        return NULL;
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, 0, file);
    fclose(file);
    if (length <= 0) {
        free(text);
        return tr_strdup("");
    }
    length -= text[length - 1] == '\n';
    length -= length && text[length - 1] == '\r';
    text[length] = 0;
    return text;
}

int tr_secret_read(const char *name, const char **value, tr_error *error)
{
    bool plain = *name && *name != '.';
    for (const char *c = name; *c; c++)
        plain = plain && (isalnum((unsigned char)*c) || strchr("_.-", *c));
    if (!plain)
        return tr_fail(error, TR_CONFIG, "the name of a secret may hold only letters, digits, '_', '-' and '.'");
    TR_AUTO(char) *credential = read_credential(name);
    const char *found = credential ? credential : getenv(name);
    if (!found)
        return tr_fail(error, TR_CONFIG, "%s is not set: export it, or give the service a credential of that name",
                       name);
    *value = remember(name, found);
    return 0;
}

int tr_secret_expand(tr_buffer *out, const char *text, tr_error *error)
{
    while (*text) {
        if (tr_starts_with(text, "$${")) {
            tr_buffer_add_string(out, "${");
            text += 3;
        } else if (tr_starts_with(text, "${")) {
            const char *end = strchr(text, '}'), *value = "";
            if (!end)
                return tr_fail(error, TR_CONFIG, "${ has no closing }; write $${ for a literal ${");
            TR_AUTO(char) *name = tr_format("%.*s", (int)(end - text - 2), text + 2);
            TR_TRY(tr_secret_read(name, &value, error));
            tr_buffer_add_string(out, value);
            text = end + 1;
        } else {
            tr_buffer_add_char(out, *text++);
        }
    }
    return 0;
}

/* A short value counts only as a whole word, so that a port of 80 does not mask part of every number. */
static bool stands_at(const char *text, const char *at, const char *value, size_t length)
{
    if (!length || strncmp(at, value, length) != 0)
        return false;
    return length >= 8 || ((at == text || !isalnum((unsigned char)at[-1])) && !isalnum((unsigned char)at[length]));
}

static void repair_utf8(char *text, size_t length)
{
    for (size_t at = 0, size; at < length; at += size) {
        uint8_t first = (uint8_t)text[at];
        size = first < 0xC0 ? 1 : first < 0xE0 ? 2 : first < 0xF0 ? 3 : 4;
        if (first >= 0x80 && (size > length - at || !tr_utf8_valid(text + at, size))) {
            text[at] = '?';
            size = 1;
        }
    }
}

void tr_secret_mask(tr_buffer *out, const char *text)
{
    size_t start = out->length;
    pthread_mutex_lock(&lock);
    for (const char *at = text; *at;) {
        const secret *longest = NULL;
        size_t skip = 0;
        for (size_t i = 0; i < secrets.count; i++) {
            size_t length = strlen(secrets.items[i].value);
            if (length > skip && stands_at(text, at, secrets.items[i].value, length)) {
                longest = &secrets.items[i];
                skip = length;
            }
        }
        if (longest)
            tr_buffer_printf(out, "${%s}", longest->name);
        else
            tr_buffer_add_char(out, *at);
        at += longest ? skip : 1;
    }
    pthread_mutex_unlock(&lock);
    repair_utf8(tr_buffer_string(out) + start, out->length - start);
}

void tr_secret_blot_out(char *text, size_t length, const char *value)
{
    size_t size = value ? strlen(value) : 0;
    for (char *at = text; size && (at = memmem(at, length - (size_t)(at - text), value, size)); at += size)
        memset(at, '*', size);
}
