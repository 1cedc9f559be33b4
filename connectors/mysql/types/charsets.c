#include "connectors/mysql/types/charsets.h"

#include "core/base/utf8.h"

enum { UTF8_WIDEST = 4 };

/* Servers before MySQL 8.0.30 and MariaDB 10.6 have the older name. */
static const char *usual_name(const char *name)
{
    return tr_same(name, "utf8") ? "utf8mb3" : name;
}

static void choose_scheme(tr_my_charset *charset)
{
    static const struct {
        const char *name;
        int scheme;
    } schemes[] = {
        {"utf8mb3", TR_MY_UTF8}, {"utf8mb4", TR_MY_UTF8}, {"binary", TR_MY_UTF8},     {"ucs2", TR_MY_WIDE},
        {"utf32", TR_MY_WIDE},   {"utf16", TR_MY_UTF16},  {"utf16le", TR_MY_UTF16LE}, {"sjis", TR_MY_SJIS},
        {"cp932", TR_MY_SJIS},   {"ujis", TR_MY_EUC_JP},  {"eucjpms", TR_MY_EUC_JP},
    };
    charset->scheme = charset->widest == 1 ? TR_MY_ONE_BYTE : TR_MY_CJK;
    for (size_t i = 0; i < TR_COUNT(schemes); i++)
        if (tr_same(charset->name, schemes[i].name))
            charset->scheme = schemes[i].scheme;
    charset->extends_ascii =
        (charset->scheme < TR_MY_WIDE || charset->scheme > TR_MY_UTF16LE) && !tr_same(charset->name, "swe7");
}

const char *tr_my_usual_collation(const char *name, tr_arena *arena)
{
    if (!name || !*name || tr_same(name, "binary"))
        return NULL;
    return tr_starts_with(name, "utf8_") ? tr_arena_format(arena, "utf8mb3%s", strchr(name, '_'))
                                         : tr_arena_string(arena, name);
}

void tr_my_charsets_add(tr_my_charsets *all, uint32_t collation, const char *collation_name, const char *name,
                        uint32_t widest)
{
    tr_my_charset *charset = tr_my_charset_named(all, name);
    if (!charset) {
        charset = TR_NEW(&all->arena, tr_my_charset, 1);
        *charset = (tr_my_charset){tr_arena_string(&all->arena, usual_name(name)), TR_MAX(widest, 1U), .all = all};
        choose_scheme(charset);
        tr_map_put(&all->by_name, charset->name, charset);
    }
    *tr_map_slot(&all->by_collation, &(uint64_t){collation}, sizeof(uint64_t)) = charset;
    *tr_map_slot(&all->collation_names, &(uint64_t){collation}, sizeof(uint64_t)) =
        (void *)tr_my_usual_collation(collation_name, &all->arena);
}

tr_my_charset *tr_my_charset_named(const tr_my_charsets *all, const char *name)
{
    return name ? tr_map_get(&all->by_name, usual_name(name)) : NULL;
}

tr_my_charset *tr_my_charset_of(const tr_my_charsets *all, uint64_t collation)
{
    return tr_map_find(&all->by_collation, &collation, sizeof collation);
}

const char *tr_my_collation_of(const tr_my_charsets *all, uint64_t collation)
{
    return tr_map_find(&all->collation_names, &collation, sizeof collation);
}

void tr_my_charsets_clear(tr_my_charsets *all)
{
    TR_MAP_EACH (each, &all->by_name)
        tr_map_free(&((tr_my_charset *)each->value)->characters);
    tr_map_free(&all->by_name);
    tr_map_free(&all->by_collation);
    tr_map_free(&all->collation_names);
    tr_arena_free(&all->arena);
}

static size_t character_length(const tr_my_charset *charset, const uint8_t *at, size_t left)
{
    uint8_t first = at[0], second = left > 1 ? at[1] : 0;
    switch (charset->scheme) {
    case TR_MY_WIDE:
        return charset->widest;
    case TR_MY_UTF16:
    case TR_MY_UTF16LE:
        return ((charset->scheme == TR_MY_UTF16 ? first : second) & 0xfc) == 0xd8 ? 4 : 2;
    case TR_MY_SJIS:
        return first <= 0x80 || (first >= 0xa0 && first < 0xe0) ? 1 : 2;
    case TR_MY_EUC_JP:
        return first == 0x8f ? 3 : 2;
    case TR_MY_CJK:
        return charset->widest == 4 && tr_is_digit((char)second) ? 4 : 2;
    default:
        return 1;
    }
}

static int refuse(const tr_my_charset *charset, tr_error *error)
{
    return tr_fail(error, TR_DATA, "its value is not text in %s that Unicode can hold; correct it at the source",
                   charset->name);
}

/* What is known of a character is its length in UTF-8, and then those bytes. */
static int look_up(tr_my_charset *charset, tr_bytes character, const char **known, tr_error *error)
{
    if ((*known = tr_map_find(&charset->characters, character.data, character.length)))
        return 0;
    TR_AUTO(tr_buffer) text = {0};
    tr_buffer_add_char(&text, 0);
    TR_TRY(charset->all->ask(charset->all->context, charset->name, character, &text, error));
    size_t length = text.length - 1;
    if (!length || length > UTF8_WIDEST || !tr_utf8_valid(text.data + 1, length))
        return refuse(charset, error);
    text.data[0] = (char)length;
    *known = tr_arena_copy(&charset->all->arena, text.data, text.length);
    *tr_map_slot(&charset->characters, character.data, character.length) = (void *)*known;
    return 0;
}

static bool is_ascii(const uint8_t *bytes, size_t length)
{
    uint64_t bits = 0, word;
    size_t i = 0;
    for (; i + sizeof word <= length; i += sizeof word) {
        memcpy(&word, bytes + i, sizeof word);
        bits |= word;
    }
    for (; i < length; i++)
        bits |= bytes[i];
    return !(bits & UINT64_MAX / 255 * 128);
}

int tr_my_to_utf8(tr_my_charset *charset, tr_value *cell, tr_arena *arena, tr_error *error)
{
    const uint8_t *at = (const uint8_t *)cell->bytes, *end = at + cell->length;
    if (charset->extends_ascii && is_ascii(at, cell->length))
        return 0;
    if (charset->scheme == TR_MY_UTF8)
        return tr_utf8_valid(cell->bytes, cell->length) ? 0 : refuse(charset, error);
    TR_AUTO(tr_buffer) text = {0};
    tr_buffer_reserve(&text, 2 * (size_t)cell->length);
    while (at < end) {
        if (charset->extends_ascii && *at < 0x80) {
            tr_buffer_add_char(&text, (char)*at++);
            continue;
        }
        size_t length = TR_MIN(character_length(charset, at, (size_t)(end - at)), (size_t)(end - at));
        const char *known;
        TR_TRY(look_up(charset, (tr_bytes){at, length}, &known, error));
        tr_buffer_add(&text, known + 1, (size_t)known[0]);
        at += length;
    }
    *cell = (tr_value){.bytes = tr_arena_copy(arena, text.data, text.length), .length = (uint32_t)text.length};
    return 0;
}
