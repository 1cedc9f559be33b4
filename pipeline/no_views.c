#include "pipeline/views/views.h"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define WEAK __attribute__((weak))
WEAK const tr_views *tr_views_parse(const tr_node *l, const tr_sql_settings *s, tr_arena *a, tr_findings *f)
{
    tr_find(f, TR_PROBLEM, l->place, "this build has no views");
    return NULL;
}
WEAK void tr_views_inspect(const tr_views *v, const tr_source *s, const tr_survey *u, tr_survey *o, tr_findings *f)
{
}
WEAK const char *tr_views_reader_of(const tr_views *v, const tr_table *t, uint32_t c)
{
    return NULL;
}
WEAK int tr_views_open(const tr_views *v, const tr_host *h, const tr_source *s, const tr_claim *c, const tr_position *p,
                       size_t w, tr_views_output o, tr_views_run **r, tr_error *e)
{
    return 0;
}
WEAK int tr_views_declare(tr_views_run *r, const tr_table *t, tr_error *e)
{
    return 0;
}
WEAK bool tr_views_wants_copy(tr_views_run *r, const char *t)
{
    return false;
}
WEAK void tr_views_copy_begins(tr_views_run *r, const char *t)
{
}
WEAK int tr_views_prepare(tr_views_run *r, size_t w, tr_batch *b, void **p, tr_error *e)
{
    return 0;
}
WEAK int tr_views_apply(tr_views_run *r, tr_batch *b, void *p, tr_error *e)
{
    return 0;
}
WEAK int tr_views_commit(tr_views_run *r, tr_position *c, tr_error *e)
{
    return 0;
}
WEAK void tr_views_close(tr_views_run *r)
{
}
WEAK void tr_views_retire(const tr_position *c, tr_position *p)
{
}
