/* The keys of Debezium and of JDBC drivers, which Flink CDC's files pass through. None is ignored in silence. */
#pragma once

#include "core/config/option.h"

enum {
    TR_KEY_HARMLESS, /* `text` says why it has no effect */
    TR_KEY_REFUSED,  /* `text` is its replacement */
    TR_KEY_ONLY,     /* `text` is the one value that describes what tailrace does anyway */
    TR_KEY_OWN,      /* this and the numbers after it are the source's */
};

/* A key that ends in a dot is a prefix, and "" stands for any. A list of rules ends with {0}. */
typedef struct {
    const char *key;
    int treatment;
    const char *text;
} tr_key_rule;

typedef struct {
    const tr_key_rule *rule;
    const char *key, *value; /* the key with its prefix */
    tr_place place;
} tr_foreign_key;

/* Takes a key whose treatment is the source's own. */
typedef void tr_key_translator(void *context, const tr_foreign_key *key, tr_diagnostics *diagnostics);

/* `pairs` are the block's keys that start with `prefix`. The last of the rules must be for any key. */
void tr_translate_keys(const tr_node *block, const char *prefix, tr_pairs pairs, const tr_key_rule *rules,
                       tr_key_translator *translate, void *context, tr_diagnostics *diagnostics);
/* The same for `debezium.*`. A key that the rules do not cover is treated as it is for every database. */
void tr_translate_debezium_keys(const tr_node *block, tr_pairs pairs, const tr_key_rule *rules,
                                tr_key_translator *translate, void *context, tr_diagnostics *diagnostics);
