/* The log: one line an event, on stderr, from any thread. Secrets are masked, and a repeated warning is counted. */
#pragma once

#include "core/base/base.h"

/* syslog's priorities */
typedef enum { TR_LOG_ERROR = 3, TR_LOG_WARNING = 4, TR_LOG_INFO = 6, TR_LOG_DEBUG = 7 } tr_log_level;
typedef enum { TR_LOG_PLAIN, TR_LOG_JOURNAL, TR_LOG_JSON, TR_LOG_JOURNAL_JSON } tr_log_format;

void tr_log_configure(tr_log_level most, tr_log_format format);
void tr_log(tr_log_level level, const char *format, ...) TR_PRINTF(2, 3);
/* On a terminal, shows this below the log until the next call; NULL shows nothing. Elsewhere it does nothing. */
void tr_log_progress(const char *text);
/* Has the next warning shown even if it is a repeat, as it must be once the log has said that its cause is gone. */
void tr_log_forget_repeats(void);
