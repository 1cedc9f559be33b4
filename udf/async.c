/*
 * Runs an async C function over a batch: keeps up to `async.capacity` tickets out, and returns when every row has its
 * answer, so results are in order and a slow function holds the pipeline back.
 *
 * A ticket belongs to the function from `start` until it is ended, however late. One that has timed out is abandoned:
 * it gives up its slot, and is used again only once it ends.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "udf/check.h"
#include "udf/native.h"
#include "udf/pack.h"
#include "udf/wrappers.h"

enum { FIRST_PAUSE_MS = 50, LONGEST_PAUSE_MS = 5000, ABANDONED_LIMIT = 10000 };

typedef struct runner runner;

typedef struct {
    tr_ticket base;
    runner *owner;
    /* The function's, until it ends the ticket. */
    tr_buffer packed, message;
    uint32_t rows;
    bool failed;
    tr_arena scratch;
    /* Under the lock. */
    bool ended, abandoned;
} ticket;

/* A row that is being looked up. */
typedef struct {
    uint32_t row;
    int64_t tries;
    ticket *ticket; /* NULL between tries */
    int64_t due_ms; /* when the try times out, or the next begins */
} slot;

typedef struct {
    tr_bytes packed;
    uint32_t rows;
} answer;

struct runner {
    tr_instance base;
    tr_instance *inner;
    const tr_bound_function *bound;
    const tr_registration *settings;
    int stop_fd, wake_fd;

    pthread_mutex_t lock;
    TR_LIST(ticket *) tickets, spare;
    size_t abandoned;
    bool woken; /* `wake_fd` has been written since the slots were last looked at */

    TR_LIST(slot) slots;
    const tr_value *arguments;
    answer *answers;
    size_t emitted;
    tr_arena *arena;
    tr_failures *failures;
};

TR_PRINTF(2, 0) static void note_failure(ticket *self, const char *format, va_list arguments)
{
    if (!self->failed)
        tr_buffer_vprintf(&self->message, format, arguments);
    self->failed = true;
}

TR_PRINTF(2, 3) static int refuse(ticket *self, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    note_failure(self, format, arguments);
    va_end(arguments);
    return -1;
}

static int add_row(ticket *self, const tr_value *cells)
{
    const tr_bound_function *bound = self->owner->bound;
    if (self->failed || ++self->rows > TR_EMIT_LIMIT)
        return refuse(self, "it emitted more than the limit of %d rows in one call", TR_EMIT_LIMIT);
    tr_arena_reset(&self->scratch);
    for (size_t i = 0; i < tr_result_width(bound); i++) {
        const tr_type *type = tr_result_type(bound, i);
        tr_value cell = cells[i];
        const char *wrong = tr_result_check(type, &cell, &self->scratch);
        if (wrong)
            return refuse(self, "a result is not a valid %s: %s", tr_type_name(&self->scratch, type), wrong);
        tr_pack(&self->packed, type, &cell);
    }
    return 0;
}

static void end_ticket(ticket *self)
{
    runner *owner = self->owner;
    pthread_mutex_lock(&owner->lock);
    self->ended = true;
    if (self->abandoned) {
        owner->abandoned--;
        TR_PUSH(owner->spare, self);
    } else if (!owner->woken) {
        owner->woken = true;
        eventfd_write(owner->wake_fd, 1);
    }
    pthread_mutex_unlock(&owner->lock);
}

static int serve_emit(tr_ticket *base, const tr_value *fields)
{
    ticket *self = (ticket *)base;
    if (!tr_function_emits(self->owner->bound->function))
        return refuse(self, "only an async table function may emit");
    return add_row(self, fields);
}

static void serve_complete(tr_ticket *base, const tr_value *result)
{
    ticket *self = (ticket *)base;
    tr_value null = tr_null_value();
    if (!tr_function_emits(self->owner->bound->function))
        add_row(self, result ? result : &null);
    end_ticket(self);
}

TR_PRINTF(2, 0) static void serve_fail(tr_ticket *base, const char *format, va_list arguments)
{
    note_failure((ticket *)base, format, arguments);
    end_ticket((ticket *)base);
}

static ticket *take_ticket(runner *self)
{
    static const tr_ticket_services services = {sizeof services, serve_emit, serve_complete, serve_fail};
    pthread_mutex_lock(&self->lock);
    ticket *taken = self->spare.count ? self->spare.items[--self->spare.count] : NULL;
    pthread_mutex_unlock(&self->lock);
    if (!taken) {
        taken = tr_alloc(sizeof *taken);
        *taken = (ticket){{sizeof(tr_ticket), &services}, self};
        TR_PUSH(self->tickets, taken);
    }
    taken->packed.length = taken->message.length = taken->rows = 0;
    taken->failed = taken->ended = taken->abandoned = false;
    return taken;
}

/* Under the lock. */
static void give_up_ticket(runner *self, slot *lookup)
{
    if (lookup->ticket->ended) {
        TR_PUSH(self->spare, lookup->ticket);
    } else {
        lookup->ticket->abandoned = true;
        self->abandoned++;
    }
    lookup->ticket = NULL;
}

static void begin_try(runner *self, slot *lookup)
{
    uint32_t width = self->bound->argument_count;
    lookup->tries++;
    lookup->due_ms = tr_monotonic_ms() + self->settings->async_timeout_ms;
    lookup->ticket = take_ticket(self);
    const char *cause = tr_native_start(self->inner, width ? &self->arguments[(size_t)lookup->row * width] : NULL,
                                        &lookup->ticket->base, self->arena);
    if (cause)
        tr_ticket_fail(&lookup->ticket->base, "%s", cause);
}

/* Under the lock. Returns whether the row has its answer, or has failed for good. */
static bool review(runner *self, slot *lookup, int64_t now_ms)
{
    const ticket *current = lookup->ticket;
    if (!current || (!current->ended && now_ms <= lookup->due_ms))
        return false;
    bool good = current->ended && !current->failed, last = lookup->tries > self->settings->async_retries;
    if (good) {
        const char *packed = tr_arena_copy(self->arena, current->packed.data, current->packed.length);
        self->answers[lookup->row] = (answer){{packed, current->packed.length}, current->rows};
        self->emitted += current->rows;
    } else if (last) {
        const char *cause = current->ended ? tr_arena_copy(self->arena, current->message.data, current->message.length)
                                           : tr_arena_format(self->arena, "it timed out after %lld ms (async.timeout)",
                                                             (long long)self->settings->async_timeout_ms);
        if (lookup->tries > 1)
            cause = tr_arena_format(self->arena, "%s, on the last of %lld tries", cause, (long long)lookup->tries);
        TR_PUSH(*self->failures, (tr_failure){lookup->row, cause});
    }
    lookup->due_ms = now_ms + TR_MIN((int64_t)FIRST_PAUSE_MS << TR_MIN(lookup->tries - 1, 10), LONGEST_PAUSE_MS);
    give_up_ticket(self, lookup);
    return good || last;
}

/* Waits until a ticket ends or something falls due, and frees the slots that are done. */
static int advance(runner *self, tr_error *error)
{
    int64_t due_ms = INT64_MAX, now_ms = tr_monotonic_ms();
    for (slot *lookup = self->slots.items; lookup < self->slots.items + self->slots.count; lookup++) {
        if (!lookup->ticket && lookup->due_ms <= now_ms)
            begin_try(self, lookup);
        due_ms = TR_MIN(due_ms, lookup->due_ms);
    }
    struct pollfd waits[] = {{self->wake_fd, POLLIN, 0}, {self->stop_fd, POLLIN, 0}};
    int64_t wait_ms = due_ms + 1 - tr_monotonic_ms();
    if (poll(waits, TR_COUNT(waits), (int)TR_MAX(wait_ms, 0)) < 0 && errno != EINTR)
        return tr_fail_errno(error, "cannot wait for lookups");
    if (waits[1].revents)
        return tr_fail(error, TR_STOPPED, "stopped");

    eventfd_t unused;
    now_ms = tr_monotonic_ms();
    pthread_mutex_lock(&self->lock);
    eventfd_read(self->wake_fd, &unused);
    self->woken = false;
    for (size_t i = self->slots.count; i-- > 0;)
        if (review(self, &self->slots.items[i], now_ms))
            self->slots.items[i] = self->slots.items[--self->slots.count];
    size_t abandoned = self->abandoned;
    pthread_mutex_unlock(&self->lock);
    if (abandoned > ABANDONED_LIMIT)
        return tr_fail(error, TR_RETRY, "it has not ended more than %d lookups that timed out", ABANDONED_LIMIT);
    return 0;
}

/* Sets `count` to how many rows it did, which for a table function may be fewer. */
static int look_up(runner *self, const tr_value *arguments, size_t *count, tr_arena *arena, tr_failures *failures,
                   tr_error *error)
{
    self->arguments = arguments;
    self->arena = arena;
    self->failures = failures;
    self->answers = TR_NEW(arena, answer, *count);
    self->emitted = 0;
    int status = 0;
    for (size_t next = 0; status == 0 && (next < *count || self->slots.count);) {
        while (next < *count && self->slots.count < (size_t)self->settings->async_capacity)
            TR_PUSH(self->slots, (slot){(uint32_t)next++});
        status = advance(self, error);
        if (tr_function_emits(self->bound->function) && self->emitted >= TR_EXPAND_ROWS)
            *count = next;
    }
    pthread_mutex_lock(&self->lock);
    for (; self->slots.count; self->slots.count--)
        if (self->slots.items[self->slots.count - 1].ticket)
            give_up_ticket(self, &self->slots.items[self->slots.count - 1]);
    pthread_mutex_unlock(&self->lock);
    return status;
}

static int call_rows(tr_instance *instance, const tr_value *arguments, size_t count, tr_value *results, tr_arena *arena,
                     tr_failures *failures, tr_error *error)
{
    runner *self = (runner *)instance;
    TR_TRY(look_up(self, arguments, &count, arena, failures, error));
    for (size_t i = 0; i < count; i++)
        results[i] = tr_unpack(&self->answers[i].packed, self->bound->result, arena);
    return 0;
}

static int expand_rows(tr_instance *instance, const tr_value *arguments, size_t count, tr_emitted *emitted,
                       tr_arena *arena, tr_failures *failures, tr_error *error)
{
    runner *self = (runner *)instance;
    TR_TRY(look_up(self, arguments, &count, arena, failures, error));
    size_t width = tr_result_width(self->bound);
    for (size_t i = 0; i < count; i++) {
        answer *found = &self->answers[i];
        for (size_t cell = 0; cell < found->rows * width; cell++)
            TR_PUSH(emitted->cells, tr_unpack(&found->packed, tr_result_type(self->bound, cell % width), arena));
        TR_PUSH(emitted->ends, (uint32_t)(emitted->cells.count / width));
    }
    return 0;
}

static void close_runner(tr_instance *instance)
{
    runner *self = (runner *)instance;
    /* First, since the function may end tickets until its `close` returns. */
    tr_function_close(self->inner);
    for (size_t i = 0; i < self->tickets.count; i++) {
        ticket *each = self->tickets.items[i];
        tr_buffer_free(&each->packed);
        tr_buffer_free(&each->message);
        tr_arena_free(&each->scratch);
        free(each);
    }
    close(self->wake_fd);
    free(self->tickets.items);
    free(self->spare.items);
    free(self->slots.items);
    free(self);
}

int tr_async_wrap(const tr_bound_function *bound, int stop_fd, tr_instance **instance, tr_error *error)
{
    static const tr_instance_type type = {call_rows, expand_rows, NULL, close_runner};
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0) {
        tr_fail_errno(error, "cannot make an event");
        tr_function_close(*instance);
        return -1;
    }
    runner *self = tr_alloc(sizeof *self);
    *self =
        (runner){{&type}, *instance, bound, bound->function->registration, stop_fd, wake_fd, PTHREAD_MUTEX_INITIALIZER};
    *instance = &self->base;
    return 0;
}
