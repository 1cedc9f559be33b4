#include "core/storage/sqlite_store.h"
#include "pipeline/state/state.h"
#include "tests/support/folder.h"
#include "tests/support/unit.h"
#include "udf/pack.h"

/* Together, more than the cache holds. */
enum { KEYS = 3600, VALUE_BYTES = 20000 };

static tr_error error;
static tr_buffer key, value;

static int open_store(TR_UNUSED const tr_host *host, const char *name, bool writable, tr_store **store,
                      tr_error *failure)
{
    return tr_store_open(temporary_folder, name, writable, store, failure);
}

static const tr_host host = {.state_directory = temporary_folder, .open_store = open_store};

static tr_bytes key_of(int64_t generation, int number)
{
    key.length = 0;
    tr_pack_integer(&key, generation);
    tr_pack_integer(&key, number);
    return (tr_bytes){key.data, key.length};
}

/* Fills every `step`th value with a letter, or removes it if that is 0. */
static void fill(tr_local_state *state, int64_t generation, int step, char letter)
{
    static char bytes[VALUE_BYTES];
    tr_store *store = tr_local_state_keys(state);
    memset(bytes, letter, sizeof bytes);
    for (int i = 0; i < KEYS; i += step)
        CHECK_INT(letter ? store->put(store, key_of(generation, i), (tr_bytes){bytes, sizeof bytes}, &error)
                         : store->remove(store, key_of(generation, i), &error),
                  0);
}

static int count(tr_local_state *state, int64_t generation, char letter)
{
    tr_store *store = tr_local_state_keys(state);
    int found = 0;
    for (int i = 0; i < KEYS; i++)
        found += store->get(store, key_of(generation, i), &value, &error) == 1 && value.data[VALUE_BYTES - 1] == letter;
    return found;
}

static int64_t commit(tr_local_state *state)
{
    int64_t token;
    CHECK_INT(tr_local_state_commit(state, &token, &error), 0);
    return token;
}

static bool reopen(tr_local_state **state, int64_t token)
{
    bool intact;
    tr_local_state_close(*state);
    CHECK_INT(tr_local_state_open(&host, 128 << 20, token, state, &intact, &error), 0);
    return intact;
}

TEST(a_commit_larger_than_the_cache_is_taken_back)
{
    make_folder();
    tr_local_state *state = NULL;
    int64_t first = 0;
    CHECK(!reopen(&state, 0));
    CHECK_INT(tr_local_state_renew(state, &first, &error), 0);
    fill(state, first, 2, 'a');
    int64_t kept = commit(state), second = first;
    CHECK_INT(commit(state), 0);

    fill(state, first, 1, 'b');
    fill(state, first, 4, 'c');
    fill(state, first, 10, 0);
    CHECK_INT(tr_local_state_renew(state, &second, &error), 0);
    fill(state, second, 100, 'd');
    int64_t undone = commit(state);
    CHECK(reopen(&state, kept));
    CHECK_INT(count(state, first, 'a'), KEYS / 2);
    CHECK_INT(count(state, first, 'b') + count(state, second, 'd'), 0);

    /* A state that is not the sink's starts empty, but is not lost unless that is committed. */
    CHECK(!reopen(&state, undone));
    CHECK_INT(count(state, first, 'a'), 0);
    CHECK(reopen(&state, kept));

    /* A retired generation outlives the commit that retires it, and no more. */
    second = first;
    CHECK_INT(tr_local_state_renew(state, &second, &error), 0);
    CHECK(reopen(&state, commit(state)));
    CHECK_INT(count(state, first, 'a'), KEYS / 2);
    fill(state, second, KEYS, 'e');
    CHECK(reopen(&state, commit(state)));
    CHECK_INT(count(state, first, 'a'), 0);
    tr_local_state_close(state);

    tr_store *store;
    bool intact;
    value.length = 0;
    tr_pack_integer(&value, 3);
    CHECK_INT(open_store(&host, "views", true, &store, &error), 0);
    CHECK_INT(store->put(store, tr_bytes_of("\001"), (tr_bytes){value.data, value.length}, &error), 0);
    CHECK_INT(store->commit(store, &error), 0);
    store->close(store);
    CHECK(tr_local_state_open(&host, 128 << 20, kept, &state, &intact, &error) < 0 &&
          strstr(error.message, "newer tailrace"));
    remove_folder(temporary_folder);
}

/* They are more than are sorted at once, and more than a small cache holds. */
TEST(keys_in_no_order_outlive_the_cache)
{
    enum { COUNT = 200000, STEP = 7919 };
    make_folder();
    tr_local_state *state;
    CHECK_INT(tr_local_state_open(&host, 16 << 20, 0, &state, &(bool){false}, &error), 0);
    CHECK_INT(tr_local_state_renew(state, &(int64_t){0}, &error), 0);
    tr_store *store = tr_local_state_keys(state);
    int wrong = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < COUNT; i += 1 + 49 * pass) {
            key_of(1, 0);
            tr_pack_integer(&key, i * STEP % COUNT);
            wrong += store->get(store, tr_buffer_bytes(&key), &value, &error) != pass;
            wrong += store->put(store, tr_buffer_bytes(&key), tr_bytes_of("x"), &error) != 0;
        }
    }
    CHECK_INT(wrong, 0);
    tr_local_state_close(state);
    remove_folder(temporary_folder);
}

/* Enough keys of each kind for a write-back in slices. A key's value is `length` times `letter`; 0 is none. */
enum { KINDS = 2, NUMBERS = 12000, LONGEST = 300 };

typedef struct {
    struct {
        uint16_t length;
        char letter;
    } values[KINDS][NUMBERS];
} model;

static tr_bytes modelled_key(int kind, int number)
{
    key_of(1, kind);
    if (number >= 0)
        tr_pack_integer(&key, number);
    return (tr_bytes){key.data, key.length};
}

static void change_at_random(tr_local_state *state, model *wanted, int changes, unsigned *seed)
{
    static char bytes[LONGEST];
    tr_store *store = tr_local_state_keys(state);
    while (changes--) {
        int kind = rand_r(seed) % KINDS, number = rand_r(seed) % NUMBERS;
        size_t length = rand_r(seed) % 8 ? (size_t)rand_r(seed) % (kind ? 40 : LONGEST) : 0;
        wanted->values[kind][number].length = (uint16_t)length;
        memset(bytes, wanted->values[kind][number].letter = (char)rand_r(seed), length);
        CHECK_INT(length ? store->put(store, modelled_key(kind, number), (tr_bytes){bytes, length}, &error)
                         : store->remove(store, modelled_key(kind, number), &error),
                  0);
    }
}

static int add_length(void *total, TR_UNUSED tr_bytes found_key, tr_bytes found, TR_UNUSED tr_error *failure)
{
    *(int64_t *)total += (int64_t)found.length;
    return 0;
}

static void expect_kind(tr_local_state *state, const model *wanted, int kind)
{
    tr_store *store = tr_local_state_keys(state);
    int64_t total = 0, scanned = 0, wrong = 0;
    CHECK_INT(store->scan(store, modelled_key(kind, -1), false, add_length, &scanned, &error), 0);
    for (int number = 0; number < NUMBERS; number++) {
        size_t length = wanted->values[kind][number].length;
        total += (int64_t)length;
        wrong += store->get(store, modelled_key(kind, number), &value, &error) != (length > 0) ||
                 value.length != length || (length && value.data[length - 1] != wanted->values[kind][number].letter);
    }
    CHECK_INT(wrong, 0);
    CHECK_INT(scanned, total);
}

typedef struct {
    const model *wanted;
    tr_store *store;
    int kind, number, step, left, wrong; /* `number` is where the model is searched from */
} walk;

static int next_in_model(walk *self)
{
    while (self->number >= 0 && self->number < NUMBERS && !self->wanted->values[self->kind][self->number].length)
        self->number += self->step;
    return self->number < NUMBERS ? self->number : -1;
}

/* It also gets a key of the other kind, as a visitor may. */
static int expect_next(void *context, tr_bytes found_key, tr_bytes found, tr_error *failure)
{
    walk *self = context;
    int number = next_in_model(self);
    if (number < 0)
        return ++self->wrong > 0;
    int other = self->store->get(self->store, modelled_key(!self->kind, number), &value, failure);
    self->wrong += (other ? value.length : 0) != self->wanted->values[!self->kind][number].length ||
                   tr_bytes_order(found_key, modelled_key(self->kind, number)) != 0 ||
                   found.length != self->wanted->values[self->kind][number].length;
    self->number += self->step;
    return --self->left == 0;
}

static void seek_at_random(tr_local_state *state, const model *wanted, int kind, unsigned *seed)
{
    TR_AUTO(tr_arena) arena = {0};
    bool reverse = rand_r(seed) % 2, whole = rand_r(seed) % 8 == 0;
    int number = !whole ? rand_r(seed) % NUMBERS : reverse ? NUMBERS : 0;
    tr_store *store = tr_local_state_keys(state);
    tr_bytes prefix = tr_bytes_copy(&arena, modelled_key(kind, -1));
    tr_bytes from = tr_bytes_copy(&arena, modelled_key(kind, number));
    walk way = {wanted, store, kind, number - reverse, reverse ? -1 : 1, 1 + rand_r(seed) % 20};
    CHECK_INT(whole ? store->scan(store, prefix, reverse, expect_next, &way, &error)
                    : store->seek(store, prefix, from, reverse, expect_next, &way, &error),
              0);
    CHECK_INT(way.wrong, 0);
    CHECK(!way.left || next_in_model(&way) < 0);
}

TEST(random_changes_scans_and_restarts)
{
    static model now, at_sink;
    make_folder();
    tr_local_state *state = NULL;
    int64_t token = 0;
    unsigned seed = 1;
    reopen(&state, 0);
    CHECK_INT(tr_local_state_renew(state, &(int64_t){0}, &error), 0);
    for (int round = 0; round < 6; round++) {
        for (int part = 0; part < 1000; part++) {
            change_at_random(state, &now, 24, &seed);
            seek_at_random(state, &now, 1, &seed);
        }
        if (round % 2)
            expect_kind(state, &now, 1);
        /* The process dies before the state's commit, before the sink's, or after both, or goes on. */
        int fate = round % 6;
        int64_t made = fate == 3 ? 0 : commit(state);
        if (fate == 3 || fate == 4) {
            now = at_sink;
        } else {
            at_sink = now;
            token = made;
        }
        if (fate < 3)
            continue;
        CHECK(reopen(&state, token));
        expect_kind(state, &now, 0);
        expect_kind(state, &now, 1);
    }
    tr_store *store = tr_local_state_keys(state);
    CHECK(store->put(store, modelled_key(0, 0), (tr_bytes){"", 1 << 29}, &error) < 0 &&
          strstr(error.message, "512 MiB"));
    tr_local_state_close(state);
    remove_folder(temporary_folder);
}
