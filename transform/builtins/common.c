#include "transform/builtins/common.h"

const tr_builtin_group tr_builtin_groups[] = {
    {"Numbers", tr_math_builtins},
    {"Logarithms, angles and chance", tr_real_builtins},
    {"Text", tr_text_builtins},
    {"Characters and splitting", tr_character_builtins},
    {"Letter case", tr_case_builtins},
    {"Patterns", tr_like_builtins},
    {"Regular expressions", tr_regexp_builtins},
    {"Dates and times", tr_calendar_builtins},
    {"Converting dates and times", tr_time_text_builtins},
    {"Arrays and maps", tr_nested_builtins},
    {"Making arrays and maps", tr_array_builtins},
    {"JSON", tr_json_builtins},
    {"Searching JSON", tr_json_path_builtins},
    {"URLs", tr_url_builtins},
    {"Hashes and encodings", tr_digest_builtins},
    {"Digits and character sets", tr_encoding_builtins},
    {"In the flink-cdc dialect", tr_flink_builtins},
    {0},
};

int tr_site_refuse(tr_site *site, size_t index, const char *wanted, tr_error *error)
{
    site->blame = (int)index;
    return tr_fail(error, TR_CONFIG, "this argument must be %s, not %s", wanted,
                   tr_type_name(site->arena, site->given[index]));
}

int tr_check_growth(tr_invocation *call, const tr_value *source, uint64_t length)
{
    if (length > (uint64_t)source->length + TR_GROWTH_LIMIT)
        return tr_fail(call->error, TR_DATA, "the text would grow by more than the limit of %d MiB",
                       TR_GROWTH_LIMIT >> 20);
    return tr_check_length(call, length);
}

int64_t tr_text_search(const tr_value *text, size_t from, const tr_value *needle)
{
    if (from + needle->length > text->length)
        return -1;
    if (needle->length == 0)
        return (int64_t)from;
    const char *found = memmem(text->bytes + from, text->length - from, needle->bytes, needle->length);
    return found ? found - text->bytes : -1;
}
