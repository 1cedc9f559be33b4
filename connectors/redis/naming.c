#include "connectors/redis/naming.h"

#include "core/types/text.h"

typedef struct {
    const tr_table *table;
    tr_arena *arena;
    tr_bytes *texts;
    uint32_t *columns, count;
    tr_buffer text;
} draft;

static void draft_free(draft *d)
{
    tr_buffer_free(&d->text);
}
TR_DEFINE_AUTO_VALUE(draft, draft_free)

/* Puts a backslash before each backslash and each `end` that was appended from `start` on. */
static void escape(tr_buffer *out, size_t start, char end)
{
    size_t count = 0;
    for (size_t i = start; i < out->length; i++)
        count += out->data[i] == '\\' || out->data[i] == end;
    char *from = tr_buffer_reserve(out, count), *to = from + count;
    out->length += count;
    while (to > from) {
        *--to = *--from;
        if (*from == '\\' || *from == end)
            *--to = '\\';
    }
}

static void add_part(draft *d, const char *part)
{
    size_t start = d->text.length;
    tr_buffer_add_string(&d->text, part ? part : "");
    escape(&d->text, start, ':');
}

static void end_text(draft *d)
{
    d->texts[d->count] = tr_bytes_copy(d->arena, tr_buffer_bytes(&d->text));
    d->text.length = 0;
}

static int add_column(draft *d, uint32_t column, tr_error *error)
{
    if (d->count && (!d->text.length || d->text.data[0] == '\\' || d->text.data[0] == 'N'))
        return tr_fail(error, TR_CONFIG, "key needs a separator, such as :, between two columns");
    end_text(d);
    d->columns[d->count++] = column;
    return 0;
}

static int fill_in(draft *d, const char *name, bool per_row, tr_error *error)
{
    const tr_table *table = d->table;
    const char *parts[][2] = {{"id", table->full_name}, {"schema", table->schema}, {"name", table->name}};
    for (size_t i = 0; i < TR_COUNT(parts); i++) {
        if (tr_starts_with(name, "table.") ? tr_same(name + strlen("table."), parts[i][0])
                                           : !i && tr_same(name, "table")) {
            add_part(d, parts[i][1]);
            return 0;
        }
    }
    if (!per_row)
        return tr_fail(error, TR_CONFIG,
                       "key has {%s}, but a stream's name can have only {table}, {table.schema} and {table.name}",
                       name);
    for (uint32_t i = 0; tr_same(name, "key") && i < table->key.count; i++) {
        tr_buffer_add_string(&d->text, i ? ":" : "");
        TR_TRY(add_column(d, table->key.items[i], error));
    }
    int column = tr_table_find(table, name);
    if (!tr_same(name, "key") && (column < 0 || !tr_column_set_has(table->key, (uint32_t)column)))
        return tr_fail(error, TR_CONFIG,
                       "key has {%s}, which is no column of the key of %s; write {key} for all of those, or {table}",
                       name, table->full_name);
    return tr_same(name, "key") ? 0 : add_column(d, (uint32_t)column, error);
}

int tr_redis_naming_make(const char *template, const tr_table *table, bool per_row, tr_arena *arena,
                         tr_redis_naming *naming, tr_error *error)
{
    size_t room = (strlen(template) / 2 + 1) * (table->key.count + 1);
    TR_AUTO(draft) d = {table, arena, TR_NEW(arena, tr_bytes, room), TR_NEW(arena, uint32_t, room)};
    for (const char *at = template; *at; at++) {
        size_t length = *at == '{' ? strcspn(at + 1, "{}") : 0;
        if (length && at[length + 1] == '}') {
            TR_TRY(fill_in(&d, tr_arena_copy(arena, at + 1, length), per_row, error));
            at += length + 1;
        } else {
            tr_buffer_add_char(&d.text, *at);
        }
    }
    end_text(&d);
    *naming = (tr_redis_naming){d.texts, d.columns, d.count};
    for (uint32_t i = 0; per_row && i < table->key.count; i++)
        if (!tr_column_set_has((tr_column_set){d.columns, d.count}, table->key.items[i]))
            return tr_fail(error, TR_CONFIG,
                           "key lacks {%s}, so rows of %s would share a Redis key; {key} is the whole key",
                           table->columns[table->key.items[i]].name, table->full_name);
    if (tr_starts_with(d.texts[0].data, TR_REDIS_OWN_PREFIX))
        return tr_fail(error, TR_CONFIG,
                       "the keys of %s would start with " TR_REDIS_OWN_PREFIX ", as tailrace's own do; "
                       "give the sink another key",
                       table->full_name);
    return 0;
}

bool tr_redis_namings_overlap(const tr_redis_naming *a, const tr_redis_naming *b)
{
    tr_bytes end_a = a->texts[a->count], end_b = b->texts[b->count];
    size_t start = TR_MIN(a->texts->length, b->texts->length), end = TR_MIN(end_a.length, end_b.length);
    return memcmp(a->texts->data, b->texts->data, start) == 0 &&
           memcmp((const char *)end_a.data + end_a.length - end, (const char *)end_b.data + end_b.length - end, end) ==
               0;
}

/* 1.50 and 1.5 are one key, and so are -0 and 0. */
static void make_canonical(tr_buffer *out, size_t start, const tr_type *type)
{
    if (type->kind == TR_DECIMAL && memchr(out->data + start, '.', out->length - start)) {
        while (out->data[out->length - 1] == '0')
            out->length--;
        out->length -= out->data[out->length - 1] == '.';
    } else if (tr_kind_is_float(type->kind) && out->length == start + 2 && memcmp(out->data + start, "-0", 2) == 0) {
        out->data[start] = out->data[--out->length];
    }
}

bool tr_redis_add_name(tr_buffer *out, const tr_redis_naming *naming, const tr_table *table, const tr_value *row,
                       const tr_value *other)
{
    for (uint32_t i = 0; i < naming->count; i++) {
        uint32_t column = naming->columns[i];
        const tr_value *cell = row[column].state == TR_ABSENT && other ? &other[column] : &row[column];
        const tr_type *type = table->columns[column].type;
        tr_buffer_add(out, naming->texts[i].data, naming->texts[i].length);
        size_t start = out->length;
        if (cell->state == TR_ABSENT)
            return false;
        if (cell->state == TR_NULL) {
            tr_buffer_add_string(out, "\\N");
            continue;
        }
        tr_text_print(out, type, cell);
        make_canonical(out, start, type);
        escape(out, start, i + 1 < naming->count ? *(const char *)naming->texts[i + 1].data : '\\');
    }
    tr_buffer_add(out, naming->texts[naming->count].data, naming->texts[naming->count].length);
    return true;
}

const char *tr_redis_naming_glob(const tr_redis_naming *naming, tr_arena *arena)
{
    TR_AUTO(tr_buffer) glob = {0};
    for (const char *c = naming->texts->data; *c; c++)
        tr_buffer_printf(&glob, strchr("*?[]\\", *c) ? "\\%c" : "%c", *c);
    return tr_arena_format(arena, "%s*", tr_buffer_string(&glob));
}
