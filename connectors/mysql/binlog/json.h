/* MySQL's binary JSON. */
#pragma once

#include "connectors/mysql/binlog/bytes.h"

/* Appends the text that the server would give for the document, or with `compact` the same with no spaces. */
int tr_my_json_print(tr_buffer *out, tr_my_bytes document, bool compact, tr_error *error);
