#include "connectors/common/translation/translation.h"

#include <strings.h>

#define NO_FORMAT "values keep the database's own form; the sink's format decides how they are written"
#define NO_QUEUE "batches and queues size themselves"
#define NO_RETRIES "once connected, tailrace retries without end"
#define USE_TABLES "use tables and tables.exclude"
#define USE_FILTER "use a transform rule with a filter"

static const tr_key_rule debezium_keys[] = {
    {"skipped.operations", TR_KEY_ONLY, "none"},
    {"event.processing.failure.handling.mode", TR_KEY_ONLY, "fail"},
    {"errors.max.retries", TR_KEY_HARMLESS, NO_RETRIES},
    {"retriable.restart.connector.wait.ms", TR_KEY_HARMLESS, NO_RETRIES},
    {"max.batch.size", TR_KEY_HARMLESS, NO_QUEUE},
    {"max.queue.size", TR_KEY_HARMLESS, NO_QUEUE},
    {"max.queue.size.in.bytes", TR_KEY_HARMLESS, NO_QUEUE},
    {"poll.interval.ms", TR_KEY_HARMLESS, NO_QUEUE},
    {"decimal.handling.mode", TR_KEY_HARMLESS, NO_FORMAT},
    {"time.precision.mode", TR_KEY_HARMLESS, NO_FORMAT},
    {"binary.handling.mode", TR_KEY_HARMLESS, NO_FORMAT},
    {"hstore.handling.mode", TR_KEY_HARMLESS, NO_FORMAT},
    {"interval.handling.mode", TR_KEY_HARMLESS, NO_FORMAT},
    {"include.unknown.datatypes", TR_KEY_HARMLESS, "columns of every type are captured"},
    {"include.schema.changes", TR_KEY_HARMLESS, "schema changes are always found"},
    {"tombstones.on.delete", TR_KEY_REFUSED, "use the kafka sink's tombstones"},
    {"column.", TR_KEY_REFUSED, "use a transform rule with a projection"},
    {"table.", TR_KEY_REFUSED, USE_TABLES},
    {"schema.", TR_KEY_REFUSED, USE_TABLES},
    {"message.key.columns", TR_KEY_REFUSED, "use a transform rule with primary-keys"},
    {"snapshot.select.statement.overrides", TR_KEY_REFUSED, USE_FILTER},
    {"snapshot.select.statement.overrides.", TR_KEY_REFUSED, USE_FILTER},
    {"", TR_KEY_REFUSED, "tailrace has nothing like it, so remove it"},
    {0},
};

static bool covers(const char *rule, const char *key)
{
    size_t length = strlen(rule);
    return !length || rule[length - 1] == '.' ? tr_starts_with(key, rule) : !strcasecmp(rule, key);
}

static const tr_key_rule *find_rule(const tr_key_rule *rules, const char *key)
{
    while (rules->key && !covers(rules->key, key))
        rules++;
    return rules->key ? rules : find_rule(debezium_keys, key);
}

void tr_translate_keys(const tr_node *block, const char *prefix, tr_pairs pairs, const tr_key_rule *rules,
                       tr_key_translator *translate, void *context, tr_diagnostics *diagnostics)
{
    for (size_t i = 0; i < pairs.count; i++) {
        TR_AUTO(char) *key = tr_format("%s%s", prefix, pairs.items[i].key);
        const tr_node *node = tr_node_get(block, key);
        tr_place place = node ? node->key_place : tr_node_place(block, key);
        const tr_key_rule *rule = find_rule(rules, pairs.items[i].key);
        if (rule->treatment >= TR_KEY_OWN)
            translate(context, &(tr_foreign_key){rule, key, pairs.items[i].value, place}, diagnostics);
        else if (rule->treatment == TR_KEY_HARMLESS)
            tr_diagnose(diagnostics, TR_WARNING, place, "%s has no effect: %s", key, rule->text);
        else if (rule->treatment == TR_KEY_REFUSED)
            tr_diagnose(diagnostics, TR_PROBLEM, place, "%s cannot be honoured: %s", key, rule->text);
        else if (strcasecmp(pairs.items[i].value, rule->text) != 0)
            tr_diagnose(diagnostics, TR_PROBLEM, place, "%s can only be %s; remove it", key, rule->text);
    }
}

void tr_translate_debezium_keys(const tr_node *block, tr_pairs pairs, const tr_key_rule *rules,
                                tr_key_translator *translate, void *context, tr_diagnostics *diagnostics)
{
    tr_translate_keys(block, "debezium.", pairs, rules, translate, context, diagnostics);
}
