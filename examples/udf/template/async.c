#include <pthread.h>
#include <stdlib.h>
#include <tailrace/udf.h>

/* Twice a number, worked out on another thread, as a client library's callback would be. */
typedef struct lookup {
    struct lookup *next;
    tr_ticket *ticket;
    int64_t key;
} lookup;

typedef struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    lookup *waiting;
    int closing;
} client;

static void answer(lookup *asked)
{
    tr_value result = tr_integer_value(0);
    if (__builtin_mul_overflow(asked->key, 2, &result.i64))
        tr_ticket_fail(asked->ticket, "BIGINT out of range");
    else
        tr_ticket_complete(asked->ticket, &result);
    free(asked);
}

static void *serve(void *state)
{
    client *self = state;
    for (;;) {
        pthread_mutex_lock(&self->lock);
        while (!self->waiting && !self->closing)
            pthread_cond_wait(&self->changed, &self->lock);
        lookup *asked = self->waiting;
        self->waiting = asked ? asked->next : NULL;
        pthread_mutex_unlock(&self->lock);
        if (!asked)
            return NULL;
        answer(asked);
    }
}

static int start(tr_call *call, const tr_value *args, tr_ticket *ticket)
{
    client *self = call->state;
    lookup *asked = malloc(sizeof *asked);
    if (!asked)
        return tr_call_fail(call, "out of memory");
    pthread_mutex_lock(&self->lock);
    *asked = (lookup){self->waiting, ticket, args[0].i64};
    self->waiting = asked;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return 0;
}

static int open_client(tr_call *call)
{
    client *self = call->state = malloc(sizeof *self);
    if (!self)
        return tr_call_fail(call, "out of memory");
    *self = (client){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (pthread_create(&self->thread, NULL, serve, self) == 0)
        return 0;
    free(self);
    return tr_call_fail(call, "cannot start a thread");
}

/* No ticket may be used after this returns, so it waits for the thread. */
static void close_client(tr_call *call)
{
    client *self = call->state;
    pthread_mutex_lock(&self->lock);
    self->closing = 1;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    free(self);
}

TR_PLUGIN({
    .name = "MyFunction",
    .signature = "(BIGINT) -> BIGINT",
    .kind = TR_ASYNC_SCALAR,
    .open = open_client,
    .close = close_client,
    .start = start,
})
