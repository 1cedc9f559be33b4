/* The process's metrics. Look one up once, off the row path; any thread may then update it. None is ever freed. */
#pragma once

#include <stdatomic.h>

#include "core/base/base.h"

typedef enum { TR_COUNTER, TR_GAUGE } tr_metric_kind;

/* Declared static by the code that measures it. */
typedef struct {
    const char *name; /* tailrace_*, by Prometheus's conventions */
    tr_metric_kind kind;
    const char *help;
    const char *labels[3]; /* their names */
    double unit;           /* what 1 is worth when shown, such as 1e-9 for nanoseconds shown as seconds; 0 means 1 */
} tr_metric_family;

typedef struct {
    const tr_metric_family *family;
    char *labels[3];   /* their values */
    const char *scope; /* as in core/base/scope.h */
    bool retired;
    _Atomic int64_t value;
} tr_metric;

/* Takes one string for each of the family's labels. The same labels, in the same scope, give the same metric. */
tr_metric *tr_metric_get(const tr_metric_family *family, ...);
/* Visits every metric, family by family. */
void tr_metric_each(void (*visit)(void *context, const tr_metric *metric), void *context);
/* Whether it belongs to the calling thread's scope, or to the whole process. */
bool tr_metric_in_scope(const tr_metric *metric);
/* The metrics of this scope are not visited any more, until they are looked up again. */
void tr_metric_retire(const char *scope);

static inline void tr_metric_add(tr_metric *metric, int64_t amount)
{
    atomic_fetch_add_explicit(&metric->value, amount, memory_order_relaxed);
}

static inline void tr_metric_set(tr_metric *metric, int64_t value)
{
    atomic_store_explicit(&metric->value, value, memory_order_relaxed);
}
