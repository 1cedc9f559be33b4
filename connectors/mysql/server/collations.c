/*
 * MySQL compares two texts by their weights, which WEIGHT_STRING shows. Under the collations that are followed here, a
 * text's weights are those of its parts, one after another. A part is one character, or a cluster of them that
 * Unicode's table may weigh as one, such as a letter with its accents.
 */
#include "connectors/mysql/server/collations.h"

#include <stdatomic.h>
#include <utf8proc.h>

#include "connectors/mysql/server/server.h"
#include "core/types/encoding.h"

enum { PAGE_SIZE = 128, PAGE_COUNT = 0x110000 / PAGE_SIZE, MOST_ANSWERS = 1 << 16, LONGEST_KEPT = 64 };

typedef struct {
    tr_bytes weights[PAGE_SIZE]; /* `data` is NULL for a character that the character set lacks */
} page;

typedef struct {
    tr_collation base;
    tr_my_collations *all;
    const char *name, *charset;
    int levels;        /* letters, accents, case */
    bool has_clusters; /* it is one of Unicode's */
    bool pads;         /* it compares as if spaces followed the shorter text; known once page 0 is */
    tr_map answers;    /* tr_bytes, by a letter for the question and then the characters */
    _Atomic(const page *) pages[PAGE_COUNT];
} collation;

/* Asking the server. The caller holds the lock. */

static void add_text(tr_buffer *sql, const collation *self, const char *text, size_t length)
{
    tr_buffer_add_string(sql, "CONVERT(_utf8mb4 x'");
    tr_hex_add(sql, text, length);
    tr_buffer_printf(sql, "' USING %s) COLLATE %s", self->charset, self->name);
}

/* NULL if the character set lacks a character, which the server would take for a question mark. */
static void add_weights(tr_buffer *sql, const collation *self, const char *text, size_t length)
{
    tr_buffer_add_string(sql, "IF(CAST(CONVERT(");
    add_text(sql, self, text, length);
    tr_buffer_add_string(sql, " USING utf8mb4) AS BINARY) = x'");
    tr_hex_add(sql, text, length);
    tr_buffer_add_string(sql, "', WEIGHT_STRING(");
    add_text(sql, self, text, length);
    tr_buffer_add_string(sql, "), NULL)");
}

/* The connection may have been idle for days, so a failure on one that was open gets a second try. */
static int ask(tr_my_collations *all, tr_buffer *values, tr_arena *arena, tr_bytes *answers, tr_error *error)
{
    TR_AUTO(MYSQL_RES) *result = NULL;
    for (bool was_open = all->connection.raw; !result; was_open = false) {
        tr_my_address address;
        if ((was_open || tr_my_connect_first(&all->connection, all->settings, &address, error) == 0) &&
            tr_my_query(&all->connection, &result, error, "SELECT %s", tr_buffer_string(values)) == 0)
            break;
        tr_my_close(&all->connection);
        if (!was_open)
            return tr_wrap(error, "asking the source how it compares text");
    }
    MYSQL_ROW row = mysql_fetch_row(result);
    const unsigned long *lengths = mysql_fetch_lengths(result);
    for (unsigned i = 0; i < mysql_num_fields(result); i++)
        answers[i] = (tr_bytes){row[i] ? tr_arena_copy(arena, row[i], lengths[i]) : NULL, lengths[i]};
    return 0;
}

static int load_page(collation *self, int32_t number, tr_error *error)
{
    TR_AUTO(tr_buffer) values = {0};
    for (int32_t code = number * PAGE_SIZE; code < (number + 1) * PAGE_SIZE; code++) {
        char text[4];
        add_weights(&values, self, text, (size_t)utf8proc_encode_char(code, (uint8_t *)text));
        tr_buffer_add_char(&values, ',');
    }
    add_text(&values, self, "a", 1);
    tr_buffer_add_string(&values, " = 'a '");
    tr_bytes answers[PAGE_SIZE + 1];
    TR_TRY(ask(self->all, &values, &self->all->arena, answers, error));
    if (!number)
        self->pads = tr_same(answers[PAGE_SIZE].data, "1");
    self->pages[number] = (const void *)tr_arena_copy(&self->all->arena, answers, sizeof(page));
    return 0;
}

/* What is known, or else is asked for. */

static int weigh_character(collation *self, int32_t code, tr_bytes *weights, tr_error *error)
{
    int32_t number = code / PAGE_SIZE;
    const page *known = atomic_load_explicit(&self->pages[number], memory_order_acquire);
    if (TR_UNLIKELY(!known)) {
        pthread_mutex_lock(&self->all->lock);
        int status = self->pages[number] ? 0 : load_page(self, number, error);
        pthread_mutex_unlock(&self->all->lock);
        TR_TRY(status);
        known = self->pages[number];
    }
    *weights = known->weights[code % PAGE_SIZE];
    return 0;
}

/* Gives the weights of `text`; or with `pattern`, "1" if the text is LIKE it. The answer may be in `scratch`. */
static int recall(collation *self, tr_bytes text, const tr_value *pattern, tr_arena *scratch, tr_bytes *answer,
                  tr_error *error)
{
    TR_AUTO(tr_buffer) key = {0}, value = {0};
    tr_buffer_add_char(&key, pattern ? 'l' : 'w');
    tr_buffer_add(&key, text.data, text.length);
    if (pattern)
        tr_buffer_add(&key, pattern->bytes, pattern->length);
    pthread_mutex_lock(&self->all->lock);
    tr_bytes *known = tr_map_find(&self->answers, key.data, key.length);
    int status = 0;
    if (!known) {
        (pattern ? add_text : add_weights)(&value, self, text.data, text.length);
        if (pattern) {
            tr_buffer_add_string(&value, strchr("%_\\", *pattern->bytes) && *pattern->bytes ? " LIKE CONCAT('\\\\', "
                                                                                            : " LIKE CONCAT(");
            add_text(&value, self, pattern->bytes, pattern->length);
            tr_buffer_add_char(&value, ')');
        }
        bool keeps = key.length <= LONGEST_KEPT && self->answers.entries.count < MOST_ANSWERS;
        tr_arena *arena = keeps ? &self->all->arena : scratch;
        status = ask(self->all, &value, arena, known = TR_NEW(arena, tr_bytes, 1), error);
        if (status == 0 && keeps)
            *tr_map_slot(&self->answers, key.data, key.length) = known;
    }
    pthread_mutex_unlock(&self->all->lock);
    *answer = *known;
    return status;
}

/* A byte that is not UTF-8 counts as the replacement character. */
static size_t read_character(const char *at, const char *end, int32_t *code)
{
    if ((*code = (uint8_t)*at) < 0x80)
        return 1;
    utf8proc_ssize_t length = utf8proc_iterate((const uint8_t *)at, end - at, code);
    *code = length > 0 ? *code : 0xfffd;
    return (size_t)TR_MAX(length, 1);
}

/* In Thai and its neighbours some vowels are written before their consonant, and sorted after it. */
static bool joins_next(int32_t code)
{
    return (code >= 0xe40 && code <= 0xe44) || (code >= 0xec0 && code <= 0xec4) || code == 0xe4d || code == 0xecd ||
           (code >= 0x19b5 && code <= 0x19ba) || (code >= 0xaab5 && code <= 0xaabc);
}

/* A mark, or the dot in Catalan's l·l. */
static bool joins_previous(int32_t code)
{
    utf8proc_category_t category = code < 0x300 ? UTF8PROC_CATEGORY_CN : utf8proc_category(code);
    return code == 0xb7 || code == 0x387 || (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME);
}

/* Weighs the part that starts at `*at`, and moves past it. */
static int weigh_part(collation *self, const char **at, const char *end, tr_arena *scratch, tr_bytes *weights,
                      tr_error *error)
{
    const char *start = *at;
    int32_t code, next;
    const char *first_end = *at += read_character(start, end, &code);
    while (self->has_clusters && *at < end && (**at & 0x80)) {
        size_t length = read_character(*at, end, &next);
        if (!joins_next(code) && !joins_previous(next))
            break;
        *at += length;
        code = next;
    }
    TR_TRY(*at == first_end ? weigh_character(self, code, weights, error)
                            : recall(self, (tr_bytes){start, (size_t)(*at - start)}, NULL, scratch, weights, error));
    return weights->data ? 0 : tr_fail(error, TR_DATA, "it has a character that the source's %s lacks", self->charset);
}

/* The levels have weights of two bytes, and a zero between one and the next. */
static tr_bytes level_of(tr_bytes weights, int level)
{
    const char *start = weights.data, *end = start + weights.length, *at = start;
    for (; at < end; at += 2) {
        if (at[0] || at[1])
            continue;
        if (!level--)
            break;
        start = at + 2;
    }
    return (tr_bytes){start, (size_t)(at - start)};
}

/*
 * Under PAD SPACE 'a' equals 'a ', and comes after 'a\t'. So the spaces at the end go, and each other space is followed
 * by a byte that says whether the next weight is less than a space's. One more space stands for the endless padding.
 */
static void pad(tr_buffer *out, size_t start, tr_bytes space)
{
    enum { BEFORE_LESS, AT_END, BEFORE_GREATER };
    size_t width = space.length, spaces = 0;
    while (out->length > start && !memcmp(out->data + out->length - width, space.data, width))
        out->length -= width;
    for (size_t at = start; at < out->length; at += width)
        spaces += out->data[at + width - 1] == ((const char *)space.data)[width - 1] &&
                  !memcmp(out->data + at, space.data, width);
    size_t from = out->length, to = from + spaces;
    tr_buffer_reserve(out, spaces);
    out->length = to;
    for (char mark = 0; to > from;) {
        int order = memcmp(out->data + (from -= width), space.data, width);
        if (order)
            mark = order < 0 ? BEFORE_LESS : BEFORE_GREATER;
        else
            out->data[--to] = mark;
        memmove(out->data + (to -= width), out->data + from, width);
    }
    tr_buffer_add(out, space.data, width);
    tr_buffer_add_char(out, AT_END);
}

static int weigh(tr_collation *base, const tr_value *text, tr_buffer *out, tr_error *error)
{
    collation *self = (collation *)base;
    TR_AUTO(tr_arena) scratch = {0};
    size_t start = out->length;
    tr_bytes space, weights;
    TR_TRY(weigh_character(self, ' ', &space, error));
    for (int level = 0; level < self->levels; level++) {
        tr_buffer_add(out, "\0", level ? 2 : 0);
        for (const char *at = text->bytes, *end = at + text->length; at < end;) {
            TR_TRY(weigh_part(self, &at, end, &scratch, &weights, error));
            weights = self->levels > 1 ? level_of(weights, level) : weights;
            tr_buffer_add(out, weights.data, weights.length);
        }
    }
    if (self->pads)
        pad(out, start, space);
    return 0;
}

/* Equal weights are not enough: utf8mb4_unicode_ci takes any two emoji for equal, but not in LIKE. */
static int matches(tr_collation *base, const tr_value *a, const tr_value *b, tr_error *error)
{
    collation *self = (collation *)base;
    TR_AUTO(tr_arena) scratch = {0};
    int32_t codes[2];
    tr_bytes weights[2], answer;
    read_character(a->bytes, a->bytes + a->length, &codes[0]);
    read_character(b->bytes, b->bytes + b->length, &codes[1]);
    if (codes[0] == codes[1])
        return 1;
    for (int i = 0; i < 2; i++)
        TR_TRY(weigh_character(self, codes[i], &weights[i], error));
    if (!weights[0].data || !weights[1].data || tr_bytes_order(weights[0], weights[1]) != 0)
        return 0;
    if (codes[0] < 0x80 && codes[1] < 0x80 && weights[0].length)
        return 1;
    TR_TRY(recall(self, (tr_bytes){a->bytes, a->length}, b, &scratch, &answer, error));
    return tr_same(answer.data, "1");
}

static bool is_listed(const char *names, const char *name)
{
    TR_AUTO(char) *word = tr_format(" %s ", name);
    return strstr(names, word);
}

/*
 * Returns its levels, or 0 if it cannot be followed. That is so for a language that weighs two letters as one, as Czech
 * does "ch"; for the East Asian character sets, whose text does not all survive UTF-8; and for MariaDB's collations of
 * several levels, which it pads one by one.
 */
static int count_levels(const char *charset, const char *rest)
{
    static const char unicode[] =
        " bin nopad_bin 0900_bin general_ci general_nopad_ci general_mysql500_ci unicode_ci unicode_nopad_ci"
        " unicode_520_ci unicode_520_nopad_ci 0900_ai_ci uca1400_ai_ci uca1400_nopad_ai_ci"
        " estonian_ci german2_ci icelandic_ci latvian_ci persian_ci polish_ci roman_ci romanian_ci slovenian_ci"
        " spanish_ci swedish_ci turkish_ci vietnamese_ci"
        " bg_0900_ai_ci de_pb_0900_ai_ci es_0900_ai_ci et_0900_ai_ci is_0900_ai_ci lv_0900_ai_ci pl_0900_ai_ci"
        " ro_0900_ai_ci ru_0900_ai_ci sl_0900_ai_ci sv_0900_ai_ci tr_0900_ai_ci vi_0900_ai_ci ";
    static const char one_byte[] = " bin nopad_bin general_ci general_nopad_ci general_cs swedish_ci swedish_nopad_ci"
                                   " danish_ci german1_ci spanish_ci turkish_ci bulgarian_ci ukrainian_ci ";
    if (is_listed(" ascii latin1 latin2 latin5 latin7 cp1250 cp1251 cp1256 cp1257 greek hebrew koi8r koi8u ", charset))
        return is_listed(one_byte, rest);
    if (!is_listed(" utf8mb3 utf8mb4 ucs2 utf16 utf16le utf32 ", charset))
        return 0;
    return tr_same(rest, "0900_as_cs") ? 3 : tr_same(rest, "0900_as_ci") ? 2 : is_listed(unicode, rest);
}

static tr_collation *find(tr_collations *base, const char *name)
{
    tr_my_collations *all = (tr_my_collations *)base;
    size_t length = strcspn(name, "_");
    TR_AUTO(char) *charset = tr_strdup(name);
    charset[length] = 0;
    const char *rest = name + length + (name[length] != 0);
    int levels = strchr(name, ' ') ? 0 : count_levels(charset, rest);
    if (!levels)
        return NULL;
    pthread_mutex_lock(&all->lock);
    collation *self = tr_map_get(&all->by_name, name);
    if (!self) {
        tr_map_put(&all->by_name, name, self = tr_alloc(sizeof *self));
        self->base = (tr_collation){weigh, matches};
        self->all = all;
        self->name = tr_arena_string(&all->arena, name);
        self->charset = tr_arena_string(&all->arena, charset);
        self->levels = levels;
        self->has_clusters = *name == 'u' && !strstr(rest, "bin") && !strstr(rest, "general");
    }
    pthread_mutex_unlock(&all->lock);
    return &self->base;
}

void tr_my_collations_init(tr_my_collations *all, const tr_my_settings *settings)
{
    *all = (tr_my_collations){{find}, settings, PTHREAD_MUTEX_INITIALIZER};
}

void tr_my_collations_clear(tr_my_collations *all)
{
    TR_MAP_EACH (each, &all->by_name) {
        tr_map_free(&((collation *)each->value)->answers);
        free(each->value);
    }
    tr_map_free(&all->by_name);
    tr_my_close(&all->connection);
    tr_arena_free(&all->arena);
}
