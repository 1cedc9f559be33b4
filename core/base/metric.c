#include "core/base/metric.h"

#include <pthread.h>

#include "core/base/buffer.h"
#include "core/base/map.h"
#include "core/base/scope.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tr_map families; /* name -> tr_map of the labels' values -> tr_metric */

tr_metric *tr_metric_get(const tr_metric_family *family, ...)
{
    const char *labels[TR_COUNT(family->labels)] = {0};
    TR_AUTO(tr_buffer) key = {0};
    va_list arguments;
    va_start(arguments, family);
    for (size_t i = 0; i < TR_COUNT(labels) && family->labels[i]; i++) {
        labels[i] = va_arg(arguments, const char *);
        tr_buffer_add(&key, labels[i], strlen(labels[i]) + 1);
    }
    va_end(arguments);
    tr_buffer_add_string(&key, tr_scope() ? tr_scope() : "");

    pthread_mutex_lock(&lock);
    void **members = tr_map_slot(&families, family->name, strlen(family->name));
    if (!*members)
        *members = tr_alloc(sizeof(tr_map));
    void **slot = tr_map_slot(*members, key.data, key.length);
    tr_metric *metric = *slot;
    if (!metric) {
        *slot = metric = tr_alloc(sizeof *metric);
        metric->family = family;
        metric->scope = tr_scope();
        for (size_t i = 0; i < TR_COUNT(labels) && labels[i]; i++)
            metric->labels[i] = tr_strdup(labels[i]);
    }
    metric->retired = false;
    pthread_mutex_unlock(&lock);
    return metric;
}

void tr_metric_each(void (*visit)(void *context, const tr_metric *metric), void *context)
{
    pthread_mutex_lock(&lock);
    TR_MAP_EACH (family, &families) {
        const tr_map *members = family->value;
        TR_MAP_EACH (member, members)
            if (!((const tr_metric *)member->value)->retired)
                visit(context, member->value);
    }
    pthread_mutex_unlock(&lock);
}

bool tr_metric_in_scope(const tr_metric *metric)
{
    return !metric->scope || metric->scope == tr_scope();
}

void tr_metric_retire(const char *scope)
{
    pthread_mutex_lock(&lock);
    TR_MAP_EACH (family, &families) {
        const tr_map *members = family->value;
        TR_MAP_EACH (member, members) {
            tr_metric *metric = member->value;
            metric->retired |= tr_same(metric->scope, scope);
        }
    }
    pthread_mutex_unlock(&lock);
}
