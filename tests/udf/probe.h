#pragma once

#include <tailrace/udf.h>

int open_service(tr_call *call);
void close_service(tr_call *call);
int start_request(tr_call *call, const tr_value *args, tr_ticket *ticket);

/* An option that is a number, or 0. */
int64_t number_option(tr_call *call, const char *key);
