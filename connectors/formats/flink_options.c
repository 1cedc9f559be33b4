#include "connectors/formats/flink_options.h"

#include <strings.h>

#include "core/base/nearest.h"

typedef struct {
    const char *key, *choices;
} flink_option;

static const flink_option flink_options[] = {
    {"timestamp-format.standard", "SQL|ISO-8601"},
    {"map-null-key.mode", "FAIL|DROP|LITERAL"},
    {"map-null-key.literal", NULL},
    {"encode.decimal-as-plain-number", "true|false"},
    {"encode.ignore-null-fields", "true|false"},
    /* These are for reading, and have no effect on Flink's sinks either. */
    {"ignore-parse-errors", "true|false"},
    {"fail-on-missing-field", "true|false"},
};

static bool is_choice(const char *choices, const char *value)
{
    for (size_t length; *choices; choices += length + (choices[length] == '|')) {
        length = strcspn(choices, "|");
        if (tr_text_is_in_any_case(choices, length, value))
            return true;
    }
    return false;
}

static void check_format(const char *prefix, tr_pairs pairs, const tr_node *block, tr_diagnostics *diagnostics)
{
    for (size_t i = 0; i < pairs.count; i++) {
        const tr_pair *pair = &pairs.items[i];
        TR_AUTO(char) *key = tr_format("%s%s", prefix, pair->key);
        tr_nearest nearest = {.wanted = pair->key};
        const flink_option *option = NULL;
        for (size_t j = 0; j < TR_COUNT(flink_options); j++) {
            tr_nearest_offer(&nearest, flink_options[j].key);
            option = tr_same(pair->key, flink_options[j].key) ? &flink_options[j] : option;
        }
        tr_nearest_offer(&nearest, "include-schema.enabled");
        if (!option)
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, key), "unknown key %s%s", key,
                        tr_nearest_hint(&nearest));
        else if (option->choices && !is_choice(option->choices, pair->value))
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, key), "%s must be one of %s", key,
                        option->choices);
    }
}

static bool option_is(tr_pairs pairs, const char *key, const char *value)
{
    const char *given = tr_pairs_get(pairs, key);
    return given && strcasecmp(given, value) == 0;
}

void tr_flink_options_check(const tr_encoding *encoding, const tr_node *block, tr_diagnostics *diagnostics)
{
    check_format("debezium-json.", encoding->flink_debezium, block, diagnostics);
    check_format("canal-json.", encoding->flink_canal, block, diagnostics);
    check_format("json.", encoding->flink_json, block, diagnostics);
}

void tr_flink_options_apply(const tr_encoding *encoding, tr_style *style)
{
    const tr_pairs by_format[] = {encoding->flink_debezium, encoding->flink_canal, encoding->flink_json};
    const tr_pairs pairs = by_format[tr_format_chosen(&encoding->format)->envelope];
    const char *literal = tr_pairs_get(pairs, "map-null-key.literal");
    style->sql_timestamps = style->compatibility == TR_FLINK_CDC
                                ? !option_is(pairs, "timestamp-format.standard", "ISO-8601")
                                : option_is(pairs, "timestamp-format.standard", "SQL");
    style->plain_decimals = option_is(pairs, "encode.decimal-as-plain-number", "true");
    style->drop_null_keys = option_is(pairs, "map-null-key.mode", "DROP");
    if (option_is(pairs, "map-null-key.mode", "LITERAL"))
        style->null_key = literal ? literal : "null";
    style->omit_nulls = option_is(pairs, "encode.ignore-null-fields", "true");
}
