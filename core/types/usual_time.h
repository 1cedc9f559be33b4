/* Nearly every date and timestamp is written as 2031-04-05 06:07:08, and can be read without a search. */
#pragma once

#include "core/types/datetime.h"

enum { TR_USUAL_DATE_END = 10, TR_USUAL_SECONDS_END = 19 };

/* 100 if they are not digits. */
static inline int tr_two_digits(const char *text)
{
    return tr_is_digit(text[0]) && tr_is_digit(text[1]) ? (text[0] - '0') * 10 + text[1] - '0' : 100;
}

/* Whether the text starts with a day that exists. It reaches to TR_USUAL_DATE_END. */
static inline bool tr_usual_date_read(const char *text, tr_date *date)
{
    int century = tr_two_digits(text), year = tr_two_digits(text + 2), month = tr_two_digits(text + 5),
        day = tr_two_digits(text + 8);
    *date = (tr_date){century * 100 + year, month, day};
    return text[4] == '-' && text[7] == '-' && century && century <= 99 && year <= 99 && month && month <= 12 && day &&
           (day <= 28 || day <= tr_days_in_month(date->year, month));
}

/* The seconds since midnight that follow the date and a space or a T, or -1. It reaches to TR_USUAL_SECONDS_END. */
static inline int tr_usual_seconds_read(const char *text)
{
    int hour = tr_two_digits(text + 11), minute = tr_two_digits(text + 14), second = tr_two_digits(text + 17);
    bool usual = (text[TR_USUAL_DATE_END] == ' ' || text[TR_USUAL_DATE_END] == 'T') && text[13] == ':' &&
                 text[16] == ':' && hour <= 23 && minute <= 59 && second <= 59;
    return usual ? hour * 3600 + minute * 60 + second : -1;
}
