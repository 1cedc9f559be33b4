/*
 * tailrace.lookup.so: an async function that looks a key up in PostgreSQL, over a pool of connections.
 *
 *     - name: customer_name
 *       classpath: tailrace.lookup.Postgres
 *       options:
 *         connection: host=crm user=app password=${CRM_PASSWORD}
 *         query: SELECT name FROM customers WHERE id = $1
 */
#include <libpq-fe.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <tailrace/udf.h>

enum { USUAL_CONNECTIONS = 8, MOST_CONNECTIONS = 256 };

typedef struct request {
    struct request *next;
    tr_ticket *ticket;
    char key[];
} request;

typedef struct pool pool;

typedef struct {
    pool *owner;
    pthread_t thread;
    PGconn *connection;
    /* Under the lock. */
    PGcancel *cancel; /* NULL while there is no connection */
    bool busy;
} worker;

struct pool {
    const char *query;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    request *first, **end;
    bool closing;
    int count;
    worker workers[MOST_CONNECTIONS];
};

static void reconnect(worker *self)
{
    PQreset(self->connection);
    pthread_mutex_lock(&self->owner->lock);
    PQfreeCancel(self->cancel);
    self->cancel = PQgetCancel(self->connection);
    pthread_mutex_unlock(&self->owner->lock);
}

/* Only a query shows that the server has closed an idle connection, and that must not fail the row. */
static PGresult *ask(worker *self, const char *key)
{
    PGresult *result = PQexecParams(self->connection, self->owner->query, 1, NULL, &key, NULL, NULL, 0);
    if (PQstatus(self->connection) == CONNECTION_OK)
        return result;
    PQclear(result);
    reconnect(self);
    if (PQstatus(self->connection) != CONNECTION_OK)
        return NULL;
    return PQexecParams(self->connection, self->owner->query, 1, NULL, &key, NULL, NULL, 0);
}

/* The first column of the first row, or NULL if there is none. */
static void answer(worker *self, request *asked)
{
    PGresult *result = ask(self, asked->key);
    if (PQresultStatus(result) == PGRES_TUPLES_OK) {
        tr_value value = tr_null_value();
        if (PQntuples(result) && PQnfields(result) && !PQgetisnull(result, 0, 0))
            value = tr_bytes_value(PQgetvalue(result, 0, 0), (size_t)PQgetlength(result, 0, 0));
        tr_ticket_complete(asked->ticket, &value);
    } else {
        const char *cause = PQerrorMessage(self->connection);
        tr_ticket_fail(asked->ticket, "%.*s", (int)strcspn(cause, "\n"), cause);
    }
    PQclear(result);
}

static void *serve(void *context)
{
    worker *self = context;
    pool *shared = self->owner;
    for (;;) {
        pthread_mutex_lock(&shared->lock);
        self->busy = false;
        while (!shared->first && !shared->closing)
            pthread_cond_wait(&shared->changed, &shared->lock);
        request *asked = shared->closing ? NULL : shared->first;
        if (asked && !(shared->first = asked->next))
            shared->end = &shared->first;
        self->busy = asked != NULL;
        pthread_mutex_unlock(&shared->lock);
        if (!asked)
            return NULL;
        answer(self, asked);
        free(asked);
    }
}

static int start_lookup(tr_call *call, const tr_value *args, tr_ticket *ticket)
{
    pool *shared = call->state;
    tr_value key = tr_call_text(call, call->argument_types[0], &args[0]);
    if (memchr(key.bytes, 0, key.length))
        return tr_call_fail(call, "PostgreSQL cannot hold a key with a NUL in it");
    request *asked = calloc(1, sizeof *asked + key.length + 1);
    if (!asked)
        return tr_call_fail(call, "out of memory");
    asked->ticket = ticket;
    memcpy(asked->key, key.bytes, key.length);
    pthread_mutex_lock(&shared->lock);
    *shared->end = asked;
    shared->end = &asked->next;
    pthread_cond_signal(&shared->changed);
    pthread_mutex_unlock(&shared->lock);
    return 0;
}

static void close_pool(tr_call *call)
{
    pool *shared = call->state;
    char ignored[256];
    pthread_mutex_lock(&shared->lock);
    shared->closing = true;
    for (int i = 0; i < shared->count; i++)
        if (shared->workers[i].busy && shared->workers[i].cancel)
            PQcancel(shared->workers[i].cancel, ignored, sizeof ignored);
    pthread_cond_broadcast(&shared->changed);
    pthread_mutex_unlock(&shared->lock);
    for (int i = 0; i < shared->count; i++) {
        pthread_join(shared->workers[i].thread, NULL);
        PQfreeCancel(shared->workers[i].cancel);
        PQfinish(shared->workers[i].connection);
    }
    for (request *asked = shared->first, *next; asked; asked = next) {
        next = asked->next;
        tr_ticket_fail(asked->ticket, "the pool is closed");
        free(asked);
    }
    free(shared);
}

static int add_worker(tr_call *call, pool *shared, const char *address)
{
    const char *const keys[] = {"connect_timeout", "dbname", "client_encoding", NULL};
    const char *const values[] = {"10", address, "UTF8", NULL};
    worker *added = &shared->workers[shared->count];
    *added = (worker){.owner = shared, .connection = PQconnectdbParams(keys, values, 1)};
    added->cancel = PQgetCancel(added->connection);
    if (PQstatus(added->connection) != CONNECTION_OK) {
        const char *cause = PQerrorMessage(added->connection);
        tr_call_fail(call, "%.*s", (int)strcspn(cause, "\n"), cause);
    } else if (pthread_create(&added->thread, NULL, serve, added) != 0) {
        tr_call_fail(call, "cannot start a thread");
    } else {
        shared->count++;
        return 0;
    }
    PQfreeCancel(added->cancel);
    PQfinish(added->connection);
    return -1;
}

static int open_pool(tr_call *call)
{
    const char *address = tr_call_option(call, "connection"), *query = tr_call_option(call, "query");
    const char *size = tr_call_option(call, "pool-size");
    char *rest = "";
    long count = size ? strtol(size, &rest, 10) : USUAL_CONNECTIONS;
    if (!address || !query)
        return tr_call_fail(call, "it needs the options connection and query, with $1 for the key");
    if (*rest || count < 1 || count > MOST_CONNECTIONS)
        return tr_call_fail(call, "pool-size must be a number from 1 to %d", MOST_CONNECTIONS);
    pool *shared = call->state = malloc(sizeof *shared);
    if (!shared)
        return tr_call_fail(call, "out of memory");
    *shared = (pool){query, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .end = &shared->first};
    while (shared->count < count) {
        if (add_worker(call, shared, address) < 0) {
            close_pool(call);
            return -1;
        }
    }
    return 0;
}

TR_PLUGIN({
    .name = "Postgres",
    .signature = "(ANY key) -> STRING",
    .doc = "The first value that the option `query` gives for the key, in the database of the option `connection`.",
    .kind = TR_ASYNC_SCALAR,
    .open = open_pool,
    .close = close_pool,
    .start = start_lookup,
})
