#include "transform/operators/rows/reject.h"

int tr_reject_with(const tr_host *host, tr_rejection rejection, const char *subject, const tr_cause *cause,
                   tr_error *error)
{
    TR_AUTO(char) *whole = tr_format("%s: %s", subject, cause->whole);
    rejection.whole_cause = whole;
    tr_fail(error, TR_DATA, "%s: %s", subject, cause->shown);
    return host->reject(host, &rejection, error);
}

int tr_reject_change(const tr_host *host, const char *view, const tr_change *change, const tr_cause *cause,
                     tr_error *error)
{
    TR_AUTO(tr_buffer) subject = {0};
    if (view)
        tr_buffer_printf(&subject, "view %s: ", view);
    tr_change_describe(&subject, change);
    const tr_rejection rejection = {.change = change,
                                    .partition = change->provenance ? change->provenance->partition : NULL,
                                    .offset = change->offset,
                                    .view = view};
    return tr_reject_with(host, rejection, tr_buffer_string(&subject), cause, error);
}
