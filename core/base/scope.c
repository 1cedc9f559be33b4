#include "core/base/scope.h"

#include "core/base/map.h"

typedef struct {
    const char *scope;
    void *(*work)(void *);
    void *argument;
} beginning;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tr_map names;
static _Thread_local const char *current;

void tr_scope_enter(const char *sink_name)
{
    pthread_mutex_lock(&lock);
    if (sink_name && !tr_map_get(&names, sink_name))
        tr_map_put(&names, sink_name, tr_strdup(sink_name));
    current = sink_name ? tr_map_get(&names, sink_name) : NULL;
    pthread_mutex_unlock(&lock);
}

const char *tr_scope(void)
{
    return current;
}

static void *begin(void *argument)
{
    beginning given = *(beginning *)argument;
    free(argument);
    current = given.scope;
    return given.work(given.argument);
}

int tr_thread_start(pthread_t *thread, void *(*work)(void *), void *argument)
{
    beginning *given = tr_alloc(sizeof *given);
    *given = (beginning){current, work, argument};
    int failure = pthread_create(thread, NULL, begin, given);
    if (failure)
        free(given);
    return failure;
}
