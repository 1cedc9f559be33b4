#include "connectors/mysql/binlog/gtid.h"

#include <ctype.h>
#include <inttypes.h>

#include "core/types/encoding.h"

enum { TAGGED_FORMAT = 1 };

/* A set is kept in this order, and then in that of its numbers. */
static int compare_origins(const tr_my_gtid *a, const tr_my_gtid *b)
{
    int order = memcmp(a->uuid, b->uuid, sizeof a->uuid);
    order = order ? order : strcmp(a->tag, b->tag);
    return order ? order : (a->domain > b->domain) - (a->domain < b->domain);
}

void tr_my_gtids_add(tr_my_gtids *set, const tr_my_gtid *ids)
{
    size_t at = 0;
    int order = 1;
    while (at < set->count && ((order = compare_origins(&set->items[at], ids)) < 0 ||
                               (!order && !ids->of_mariadb && set->items[at].last + 1 < ids->first)))
        at++;
    if (at == set->count || order || (!ids->of_mariadb && ids->last + 1 < set->items[at].first)) {
        TR_PUSH(*set, *ids);
        memmove(&set->items[at + 1], &set->items[at], (set->count - 1 - at) * sizeof *ids);
        set->items[at] = *ids;
        return;
    }
    tr_my_gtid *kept = &set->items[at], *next = kept + 1;
    if (ids->of_mariadb) {
        *kept = *ids;
        return;
    }
    kept->first = TR_MIN(kept->first, ids->first);
    kept->last = TR_MAX(kept->last, ids->last);
    while (at + 1 < set->count && !compare_origins(kept, next) && next->first <= kept->last + 1) {
        kept->last = TR_MAX(kept->last, next->last);
        memmove(next, next + 1, (--set->count - at - 1) * sizeof *next);
    }
}

bool tr_my_gtids_have(const tr_my_gtids *set, const tr_my_gtid *id)
{
    for (size_t i = 0; !id->of_mariadb && i < set->count; i++)
        if (set->items[i].first <= id->first && id->first <= set->items[i].last && !compare_origins(&set->items[i], id))
            return true;
    return false;
}

/* Reads "5" or "0-1-5", say. Returns how many numbers there are, or 0. */
static size_t read_numbers(const char *text, uint64_t numbers[3])
{
    for (size_t count = 0; count < 3 && tr_is_digit(*text);) {
        char *end;
        numbers[count++] = strtoull(text, &end, 10);
        if (*end != '-')
            return *end ? 0 : count;
        text = end + 1;
    }
    return 0;
}

static bool read_uuid(const char *text, uint8_t uuid[16], tr_arena *arena)
{
    tr_value bytes;
    if (strlen(text) != 36)
        return false;
    char *hex = tr_arena_format(arena, "%.8s%.4s%.4s%.4s%s", text, text + 9, text + 14, text + 19, text + 24);
    if (!tr_hex_decode(hex, strlen(hex), arena, &bytes))
        return false;
    memcpy(uuid, bytes.bytes, bytes.length);
    return true;
}

static bool set_tag(tr_my_gtid *ids, const char *text, size_t length)
{
    if (length > TR_MY_TAG_LIMIT)
        return false;
    for (size_t i = 0; i < length; i++) {
        if (!isalnum((unsigned char)text[i]) && text[i] != '_')
            return false;
        ids->tag[i] = (char)tolower((unsigned char)text[i]);
    }
    ids->tag[length] = 0;
    return true;
}

static bool parse_member(tr_my_gtids *set, char *text, tr_arena *arena)
{
    tr_my_gtid ids = {0};
    uint64_t numbers[3];
    if (read_numbers(text, numbers) == 3) {
        tr_my_gtids_add(set, &(tr_my_gtid){true, .domain = numbers[0], numbers[1], numbers[2], numbers[2]});
        return true;
    }
    if (!read_uuid(strsep(&text, ":"), ids.uuid, arena) || !text)
        return false;
    for (const char *part; (part = strsep(&text, ":"));) {
        size_t count = read_numbers(part, numbers);
        if (!count && (tr_is_digit(*part) || !*part || !set_tag(&ids, part, strlen(part))))
            return false;
        if (!count)
            continue;
        ids.first = numbers[0];
        ids.last = numbers[count - 1];
        if (count > 2 || !ids.first || ids.last < ids.first || ids.last > INT64_MAX)
            return false;
        tr_my_gtids_add(set, &ids);
    }
    return true;
}

bool tr_my_gtids_parse(tr_my_gtids *set, const char *text)
{
    TR_AUTO(tr_arena) arena = {0};
    char *rest = tr_arena_string(&arena, text);
    for (char *member; (member = strsep(&rest, ", \t\r\n"));)
        if (*member && !parse_member(set, member, &arena))
            return false;
    return true;
}

void tr_my_gtids_print(tr_buffer *out, const tr_my_gtid *items, size_t count)
{
    for (const tr_my_gtid *ids = items; count--; ids++) {
        char hex[2 * sizeof ids->uuid];
        const char *comma = ids > items ? "," : "";
        if (ids->of_mariadb) {
            tr_buffer_printf(out, "%s%" PRIu32 "-%" PRIu32 "-%" PRIu64, comma, ids->domain, ids->server, ids->last);
            continue;
        }
        tr_hex_print(hex, ids->uuid, sizeof ids->uuid);
        if (ids == items || compare_origins(ids - 1, ids))
            tr_buffer_printf(out, "%s%.8s-%.4s-%.4s-%.4s-%.12s%s%s", comma, hex, hex + 8, hex + 12, hex + 16, hex + 20,
                             *ids->tag ? ":" : "", ids->tag);
        tr_buffer_printf(out, ":%" PRIu64, ids->first);
        if (ids->last > ids->first)
            tr_buffer_printf(out, "-%" PRIu64, ids->last);
    }
}

/* Servers before 8.3 know only the form with no tags. */
void tr_my_gtids_encode(tr_buffer *out, const tr_my_gtids *set)
{
    uint64_t origins = 0;
    bool tagged = false;
    for (size_t i = 0; i < set->count; i++) {
        origins += !i || compare_origins(&set->items[i - 1], &set->items[i]);
        tagged |= *set->items[i].tag != 0;
    }
    tr_my_add_little(out, tagged ? (uint64_t)TAGGED_FORMAT << 56 | origins << 8 | TAGGED_FORMAT : origins, 8);
    for (size_t i = 0, end = 0; i < set->count;) {
        const tr_my_gtid *ids = &set->items[i];
        while (end < set->count && !compare_origins(ids, &set->items[end]))
            end++;
        tr_buffer_add(out, ids->uuid, sizeof ids->uuid);
        if (tagged) {
            tr_my_add_little(out, strlen(ids->tag) << 1, 1);
            tr_buffer_add_string(out, ids->tag);
        }
        tr_my_add_little(out, end - i, 8);
        for (; i < end; i++) {
            tr_my_add_little(out, set->items[i].first, 8);
            tr_my_add_little(out, set->items[i].last + 1, 8);
        }
    }
}

bool tr_my_gtids_decode(tr_my_gtids *set, tr_my_bytes bytes)
{
    uint64_t origins = tr_my_little(&bytes, 8);
    bool tagged = origins >> 56 == TAGGED_FORMAT;
    for (origins = tagged ? origins << 8 >> 16 : origins; origins; origins--) {
        tr_my_gtid ids = {0};
        tr_my_bytes uuid = tr_my_take(&bytes, sizeof ids.uuid);
        tr_my_bytes tag = tr_my_take(&bytes, tagged ? tr_my_varying(&bytes) : 0);
        if (bytes.overrun || !set_tag(&ids, (const char *)tag.at, tr_my_left(&tag)))
            return false;
        memcpy(ids.uuid, uuid.at, sizeof ids.uuid);
        for (uint64_t count = tr_my_little(&bytes, 8); count; count--) {
            ids.first = tr_my_little(&bytes, 8);
            ids.last = tr_my_little(&bytes, 8) - 1;
            if (!ids.first || ids.last < ids.first || ids.last > INT64_MAX)
                return false;
            tr_my_gtids_add(set, &ids);
        }
    }
    return !bytes.overrun;
}
