/* JSON off the row path, in jansson. A member that is missing, or of another type, reads as NULL, 0 or false. */
#pragma once

#include <jansson.h>

#include "core/base/base.h"

TR_DEFINE_AUTO(json_t, json_decref)

static inline const char *tr_text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* The same, but "" for NULL. */
static inline const char *tr_string_in(const json_t *object, const char *key)
{
    const char *text = tr_text_in(object, key);
    return text ? text : "";
}

static inline int64_t tr_number_in(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline bool tr_flag_in(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Leaves the member out if it would be false. */
static inline void tr_set_flag(json_t *object, const char *key, bool flag)
{
    if (flag)
        json_object_set_new(object, key, json_true());
}
