#include "transform/operators/rows/reject.h"

int tr_reject_with(const tr_host *host, tr_rejection rejection, const char *subject, const tr_cause *cause,
                   tr_error *error)
{
    TR_AUTO(char) *whole = tr_format("%s: %s", subject, cause->whole);
    rejection.whole_cause = whole;
    tr_fail(error, TR_DATA, "%s: %s", subject, cause->shown);
    return host->reject(host, &rejection, error);
}

static int reject_row(const tr_host *host, const char *view, const tr_change *change, const tr_cause *cause,
                      bool is_late, tr_error *error)
{
    TR_AUTO(tr_buffer) subject = {0};
    if (view)
        tr_buffer_printf(&subject, "view %s: ", view);
    tr_change_describe(&subject, change);
    const tr_rejection rejection = {.change = change,
                                    .partition = change->provenance ? change->provenance->partition : NULL,
                                    .offset = change->offset,
                                    .view = view,
                                    .is_late = is_late};
    return tr_reject_with(host, rejection, tr_buffer_string(&subject), cause, error);
}

int tr_reject_change(const tr_host *host, const char *view, const tr_change *change, const tr_cause *cause,
                     tr_error *error)
{
    return reject_row(host, view, change, cause, false, error);
}

int tr_reject_late(const tr_host *host, const char *view, const tr_change *change, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    return reject_row(host, view, change, tr_cause_new(&arena, "it is late: the watermark has closed its window"), true,
                      error);
}
