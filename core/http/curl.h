/* What the HTTP client and the socket share. */
#pragma once

#include <curl/curl.h>

#include "core/http/http.h"

void tr_curl_configure(const tr_http_settings *settings, CURL *easy);
/* `detail` is the handle's error buffer. */
int tr_curl_fail(const tr_http_settings *settings, CURLcode code, const char *detail, tr_error *error);
