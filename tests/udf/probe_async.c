/*
 * A made-up service for the async probes. Key k gives the text "k", or k % 3 rows of it. Its options:
 *
 *     delay-ms   each answer comes this long after its request
 *     hold       requests are answered only once this many are waiting, the latest first
 *     flaky      this many tries at key 7 fail
 *
 * Key 13 is refused by `start`, 14 gives bytes that are not UTF-8, and 99 is answered only at `close`.
 */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "probe.h"

typedef struct request {
    struct request *next;
    tr_ticket *ticket;
    int64_t key;
    struct timespec due;
} request;

typedef struct {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    request *first, *last, *ignored;
    int64_t delay_ms, hold, flaky, calls, waiting, most_waiting;
    bool emits, closing, releasing;
} service;

static void answer(service *self, request *asked)
{
    char text[32];
    tr_value value = tr_bytes_value(text, (size_t)snprintf(text, sizeof text, "%lld", (long long)asked->key));
    if (asked->key == 14)
        text[0] = (char)0xff;
    for (int64_t i = 0; self->emits && i < asked->key % 3; i++)
        tr_ticket_emit(asked->ticket, &value);
    if (asked->key == 7 && self->flaky-- > 0)
        tr_ticket_fail(asked->ticket, "try again");
    else
        tr_ticket_complete(asked->ticket, self->emits ? NULL : &value);
    free(asked);
}

static void *serve(void *state)
{
    service *self = state;
    for (;;) {
        pthread_mutex_lock(&self->lock);
        while (!self->closing && !(self->first && self->releasing))
            pthread_cond_wait(&self->changed, &self->lock);
        request *asked = self->first;
        if (asked) {
            self->first = asked->next;
            self->releasing = --self->waiting > 0;
        }
        pthread_mutex_unlock(&self->lock);
        if (!asked)
            return NULL;
        if (self->delay_ms)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &asked->due, NULL);
        answer(self, asked);
    }
}

int start_request(tr_call *call, const tr_value *args, tr_ticket *ticket)
{
    service *self = call->state;
    self->calls++;
    if (args[0].i64 == 13)
        return tr_call_fail(call, "unlucky");
    request *asked = malloc(sizeof *asked);
    *asked = (request){.ticket = ticket, .key = args[0].i64};
    clock_gettime(CLOCK_MONOTONIC, &asked->due);
    asked->due.tv_nsec += self->delay_ms * 1000000;
    asked->due.tv_sec += asked->due.tv_nsec / 1000000000;
    asked->due.tv_nsec %= 1000000000;
    if (asked->key == 99) {
        asked->next = self->ignored;
        self->ignored = asked;
        tr_call_log(call, TR_LEVEL_INFO, "ignoring 99");
        return 0;
    }
    pthread_mutex_lock(&self->lock);
    if (self->first && !self->hold) {
        self->last = self->last->next = asked;
    } else {
        asked->next = self->first;
        self->first = self->last = asked;
    }
    if (++self->waiting > self->most_waiting)
        self->most_waiting = self->waiting;
    self->releasing |= self->waiting >= self->hold;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return 0;
}

int open_service(tr_call *call)
{
    service *self = call->state = malloc(sizeof *self);
    *self = (service){.lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .delay_ms = number_option(call, "delay-ms"),
                      .hold = number_option(call, "hold"),
                      .flaky = number_option(call, "flaky"),
                      .emits = tr_call_type_kind(call, call->result_type) == TR_ROW};
    return pthread_create(&self->thread, NULL, serve, self);
}

void close_service(tr_call *call)
{
    service *self = call->state;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    for (request *asked = self->ignored, *next; asked; asked = next) {
        next = asked->next;
        answer(self, asked);
    }
    tr_call_log(call, TR_LEVEL_INFO, "closed calls=%lld most=%lld", (long long)self->calls,
                (long long)self->most_waiting);
    free(self);
}
