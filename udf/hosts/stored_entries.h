/* A worker's use of its groups' entries during a fold: see READ and `writes` in wire.h. */
#pragma once

#include "udf/entries.h"
#include "udf/hosts/wire.h"

/* Reads a question, and makes the request that answers it. After a failure, that request tells the worker so. */
int tr_hosted_answer(const tr_fold *fold, int stop_fd, tr_wire_reader *question, tr_buffer *answer, tr_error *error);
/* Makes the writes that a reply lists. */
int tr_hosted_take_writes(const tr_fold *fold, tr_wire_reader *reply, tr_error *error);
