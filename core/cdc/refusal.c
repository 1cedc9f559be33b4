#include "core/cdc/refusal.h"

int tr_sink_refuse(const tr_host *host, const tr_change *change, tr_error *cause)
{
    TR_AUTO(tr_buffer) row = {0};
    tr_change_describe(&row, change);
    tr_wrap(cause, "the sink refused %s", tr_buffer_string(&row));
    return host->reject(host, &(tr_rejection){.change = change}, cause);
}
