/* The store in SQLite against a sorted array, and the sort of keys against qsort. */
#include <sqlite3.h>

#include "core/storage/sort.h"
#include "core/storage/sqlite_store.h"
#include "tests/support/folder.h"
#include "tests/support/unit.h"

enum { KEYS = 3000, LONGEST_KEY = 5000, LONGEST_VALUE = 3000, ABSENT = -1 };

static tr_error error;
static tr_arena arena;
static unsigned seed = 1;
static tr_bytes keys[KEYS]; /* in order, and all different */
static size_t key_count;

/* A value is `length` times `letter`. */
typedef struct {
    int length[KEYS];
    char letter[KEYS];
} model;

static size_t below(size_t limit)
{
    return (size_t)rand_r(&seed) % limit;
}

/* Few letters, so that keys share much and many start others. A few are longer than a leaf. */
static tr_bytes random_key(void)
{
    size_t same = below(100) ? below(3) * 9 : below(LONGEST_KEY), length = same + below(8);
    char *key = memset(tr_arena_take(&arena, length), "a\xff"[below(2)], length);
    for (size_t i = same; i < length; i++)
        key[i] = "\0ab\xff"[below(4)];
    return (tr_bytes){key, length};
}

static int by_bytes(const void *a, const void *b)
{
    return tr_bytes_order(*(const tr_bytes *)a, *(const tr_bytes *)b);
}

static void make_keys(void)
{
    for (size_t i = 0; i < KEYS; i++)
        keys[i] = random_key();
    qsort(keys, KEYS, sizeof *keys, by_bytes);
    key_count = 0;
    for (size_t i = 0; i < KEYS; i++)
        if (!i || tr_bytes_order(keys[i], keys[key_count - 1]) != 0)
            keys[key_count++] = keys[i];
}

static bool starts_with(tr_bytes key, tr_bytes prefix)
{
    return key.length >= prefix.length && tr_bytes_order((tr_bytes){key.data, prefix.length}, prefix) == 0;
}

static tr_bytes value_of(const model *wanted, size_t i)
{
    static char bytes[LONGEST_VALUE];
    return (tr_bytes){memset(bytes, wanted->letter[i], (size_t)wanted->length[i]), (size_t)wanted->length[i]};
}

static void draw_value(model *wanted, size_t i)
{
    wanted->length[i] = (int)below(below(20) ? 200 : LONGEST_VALUE);
    wanted->letter[i] = (char)below(256);
}

static void expect_key(tr_store *store, const model *wanted, size_t i)
{
    TR_AUTO(tr_buffer) value = {0};
    int found = store->get(store, keys[i], &value, &error);
    CHECK_INT(found, wanted->length[i] != ABSENT);
    CHECK(found != 1 || wanted->length[i] == ABSENT || !tr_bytes_order(tr_buffer_bytes(&value), value_of(wanted, i)));
}

typedef struct {
    tr_store *store;
    const model *wanted;
    size_t due[KEYS], count, visited, most;
} walk;

/* It also gets another key, as a visitor may. */
static int expect_next(void *context, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *failure)
{
    walk *self = context;
    if (!below(10))
        expect_key(self->store, self->wanted, below(key_count));
    if (self->visited++ >= self->count)
        return 1;
    size_t i = self->due[self->visited - 1];
    CHECK(tr_bytes_order(key, keys[i]) == 0 && tr_bytes_order(value, value_of(self->wanted, i)) == 0);
    return self->visited == self->most;
}

static void expect_scan(tr_store *store, const model *wanted, tr_bytes prefix, const tr_bytes *from, size_t most)
{
    static walk way;
    bool reverse = below(2);
    way = (walk){store, wanted, .most = most};
    for (size_t n = 0; n < key_count; n++) {
        size_t i = reverse ? key_count - 1 - n : n;
        if (wanted->length[i] != ABSENT && starts_with(keys[i], prefix) &&
            (!from || (tr_bytes_order(keys[i], *from) < 0) == reverse))
            way.due[way.count++] = i;
    }
    CHECK_INT(from ? store->seek(store, prefix, *from, reverse, expect_next, &way, &error)
                   : store->scan(store, prefix, reverse, expect_next, &way, &error),
              0);
    CHECK_INT(way.visited, TR_MIN(way.count, most));
}

static void change_at_random(tr_store *store, model *wanted)
{
    size_t first = below(key_count), run = below(4) ? 1 : below(120);
    bool removes = !below(4);
    for (size_t i = first; i < TR_MIN(first + run, key_count); i++) {
        draw_value(wanted, i);
        CHECK_INT(removes ? store->remove(store, keys[i], &error)
                          : store->put(store, keys[i], value_of(wanted, i), &error),
                  0);
        wanted->length[i] = removes ? ABSENT : wanted->length[i];
    }
    tr_bytes from = keys[below(key_count)], prefix = {from.data, below(TR_MIN(from.length, 24) + 1)};
    if (!below(25)) {
        CHECK_INT(store->remove_prefix(store, prefix, &error), 0);
        for (size_t i = 0; i < key_count; i++)
            wanted->length[i] = starts_with(keys[i], prefix) ? ABSENT : wanted->length[i];
    }
    expect_key(store, wanted, below(key_count));
    expect_scan(store, wanted, prefix, below(2) ? &from : NULL, 1 + below(60));
}

static int64_t number_from(const char *folder, const char *query)
{
    TR_AUTO(char) *path = tr_format("%s/s.db", folder);
    sqlite3 *database;
    sqlite3_stmt *statement;
    sqlite3_open(path, &database);
    sqlite3_prepare_v2(database, query, -1, &statement, NULL);
    CHECK_INT(sqlite3_step(statement), SQLITE_ROW);
    int64_t number = sqlite3_column_int64(statement, 0);
    sqlite3_finalize(statement);
    sqlite3_close(database);
    return number;
}

TEST(random_changes_with_a_reader_beside)
{
    static model now, committed;
    const char *folder = make_folder();
    tr_store *store, *reader;
    make_keys();
    memset(now.length, ABSENT, sizeof now.length);
    committed = now;
    CHECK_INT(tr_store_open(folder, "s", true, &store, &error), 0);
    CHECK_INT(tr_store_open(folder, "s", false, &reader, &error), 0);
    for (int round = 0; round < 12; round++) {
        for (int i = 0; i < 150; i++)
            change_at_random(store, &now);
        if (round % 3 == 1) {
            store->close(store);
            CHECK_INT(tr_store_open(folder, "s", true, &store, &error), 0);
            now = committed;
        }
        expect_scan(reader, &committed, tr_bytes_of(""), NULL, SIZE_MAX);
        CHECK_INT(store->commit(store, &error), 0);
        committed = now;
        expect_key(reader, &committed, below(key_count));
    }
    int64_t large = 0;
    for (size_t i = 0; i < key_count; i++)
        large += now.length[i] > 1400;
    CHECK_INT(number_from(folder, "SELECT count(*) FROM large"), large);
    CHECK_INT(store->remove_prefix(store, tr_bytes_of(""), &error) + store->commit(store, &error), 0);
    CHECK_INT(number_from(folder, "SELECT (SELECT count(*) FROM leaves) + (SELECT count(*) FROM large)"), 0);
    store->close(store);
    reader->close(reader);
    tr_arena_free(&arena);
    remove_folder(folder);
}

static void insert(sqlite3 *database, const char *text, tr_bytes key, const tr_bytes *value)
{
    sqlite3_stmt *statement;
    sqlite3_prepare_v2(database, text, -1, &statement, NULL);
    sqlite3_bind_blob64(statement, 1, key.data, key.length, SQLITE_STATIC);
    if (value)
        sqlite3_bind_blob64(statement, 2, value->data, value->length, SQLITE_STATIC);
    CHECK_INT(sqlite3_step(statement), SQLITE_DONE);
    sqlite3_finalize(statement);
}

TEST(format_1_is_read_as_it_is_and_converted_by_a_writer)
{
    static model wanted;
    const char *folder = make_folder();
    TR_AUTO(char) *path = tr_format("%s/s.db", folder);
    sqlite3 *database;
    make_keys();
    sqlite3_open(path, &database);
    sqlite3_exec(database,
                 "BEGIN; CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID;"
                 "CREATE TABLE large (key BLOB UNIQUE, value BLOB NOT NULL); PRAGMA user_version = 1",
                 NULL, NULL, NULL);
    for (size_t i = 0; i < key_count; i++) {
        draw_value(&wanted, i);
        tr_bytes value = value_of(&wanted, i);
        insert(database, "INSERT INTO entries VALUES (?, ?)", keys[i], value.length > 1400 ? NULL : &value);
        if (value.length > 1400)
            insert(database, "INSERT INTO large VALUES (?, ?)", keys[i], &value);
    }
    sqlite3_exec(database, "COMMIT", NULL, NULL, NULL);
    sqlite3_close(database);
    for (int turn = 0; turn < 3; turn++) {
        tr_store *store;
        CHECK_INT(tr_store_open(folder, "s", turn == 1, &store, &error), 0);
        expect_scan(store, &wanted, tr_bytes_of(""), NULL, SIZE_MAX);
        store->close(store);
        CHECK_INT(number_from(folder, "PRAGMA user_version"), turn ? 2 : 1);
    }
    tr_arena_free(&arena);
    remove_folder(folder);
}

TEST(keys_are_sorted_in_byte_order)
{
    static tr_sorted_key sorted[KEYS];
    for (uint32_t count = 0; count < KEYS; count = count * 3 + 1) {
        for (uint32_t i = 0; i < count; i++) {
            keys[i] = random_key();
            sorted[i] = (tr_sorted_key){keys[i].data, (uint32_t)keys[i].length, i};
        }
        tr_sort_keys(sorted, count);
        for (uint32_t i = 0; i < count; i++)
            CHECK(sorted[i].key == keys[sorted[i].number].data);
        qsort(keys, count, sizeof *keys, by_bytes);
        for (uint32_t i = 0; i < count; i++)
            CHECK_INT(tr_bytes_order((tr_bytes){sorted[i].key, sorted[i].length}, keys[i]), 0);
    }
    tr_arena_free(&arena);
}
