/* A rule's keys, and the grammar of a projection. */
#include <ctype.h>

#include "core/cdc/outbox.h"
#include "transform/operators/rule/internal.h"
#include "udf/registry.h"

enum { SOFT_DELETE }; /* the choices of converter-after-transform */

typedef struct {
    const char *source_table, *description, *table_options, *delimiter;
    const char *projection, *filter;
    const tr_node *outbox;
    tr_strings primary_keys, partition_keys;
    bool optional;
    int new_columns, converter, keeping;
} config;

const tr_option tr_rule_options[] = {
    TR_STRING(config, source_table, "source-table", .required = true, .verbatim = true,
              .doc = "Pattern of the tables that the rule is for. Only the first rule that matches a table applies."),
    TR_STRING(config, projection, "projection", .verbatim = true,
              .doc = "The output's columns, as in a SELECT list: `*`, `* EXCEPT (a, b)`, columns, and expressions with "
                     "`AS name`. Left out, it is `*`."),
    TR_STRING(config, filter, "filter", .verbatim = true,
              .doc = "Keeps the rows for which it is TRUE. It sees the output's columns first, then the source's."),
    TR_NODE(config, outbox, "outbox",
            .doc =
                "Makes one Kafka message of each inserted row, from the expressions in {topic, key, payload, headers}. "
                "`headers` maps names to expressions."),
    TR_STRINGS(config, primary_keys, "primary-keys", .verbatim = true,
               .doc = "The output's key, as a list or with commas. Left out, it is the source's."),
    TR_STRINGS(config, partition_keys, "partition-keys", .verbatim = true,
               .doc = "The output's partition key, for sinks that have one."),
    TR_STRING(config, table_options, "table-options", .verbatim = true,
              .doc = "Options of the output table, for sinks that have them: `key=value,key=value`."),
    TR_STRING(config, delimiter, "table-options.delimiter", .fallback = ",", .verbatim = true,
              .doc = "What separates the pairs in `table-options`."),
    TR_WRITE_MODE_OPTION(config, keeping),
    TR_CHOICE(config, converter, "converter-after-transform", .choices = TR_CHOICES("SOFT_DELETE"),
              .doc = "With SOFT_DELETE, a deleted row is written again instead. Project `__data_event_type__` to tell "
                     "it apart."),
    TR_CHOICE(config, new_columns, "new-columns", .choices = TR_CHOICES("include", "ignore", "stop"),
              .fallback = "include", .doc = "What `*` does with a column that the table gains later."),
    TR_BOOL(config, optional, "optional", .fallback = "false",
            .doc = "Lets the rule match no table, or be hidden by an earlier rule."),
    TR_STRING(config, description, "description", .verbatim = true, .doc = "For people. It has no effect."),
    {0},
};

static bool is_blank(const char *text)
{
    return !text || !text[strspn(text, " \t\r\n")];
}

static int parse_item(tr_parser *parser, tr_query_item *item)
{
    int star = tr_query_parse_star(parser, item);
    if (star)
        return star;
    const tr_ast *ast = item->ast = tr_parse_expression(parser);
    if (!ast)
        return -1;

    /* Two names in a row are far more often a missing comma than an alias. */
    const tr_token *next = tr_parser_peek(parser, 0);
    bool named = ast->kind == TR_AST_NAME || ast->kind == TR_AST_FIELD;
    if (tr_parser_accept(parser, "AS") || (!named && tr_token_is_name(next))) {
        item->alias_quoted = tr_parser_peek(parser, 0)->kind == TR_TOKEN_QUOTED;
        return tr_parse_name(parser, &item->alias);
    }
    if (!named && (next->kind == TR_TOKEN_END || tr_token_is(next, ",")))
        return tr_parser_fail(parser, ast->start, "this expression needs a name: write %s AS name",
                              tr_ast_quote(parser->arena, ast));
    return 0;
}

static int parse_projection(tr_rule *rule, tr_parser *parser)
{
    enum { ITEM_LIMIT = 4096 };
    tr_query *query = &rule->query;
    query->items = TR_NEW(parser->arena, tr_query_item, TR_MIN(parser->token_count, ITEM_LIMIT));
    do {
        if (query->item_count == ITEM_LIMIT)
            return tr_parser_fail(parser, tr_parser_peek(parser, 0)->start,
                                  "the projection has more than the limit of %d items", ITEM_LIMIT);
        TR_TRY(parse_item(parser, &query->items[query->item_count++]));
    } while (tr_parser_accept(parser, ","));
    return tr_parser_peek(parser, 0)->kind == TR_TOKEN_END ? 0 : tr_parser_unexpected(parser, "a comma, AS or the end");
}

static int parse_filter(tr_rule *rule, tr_parser *parser)
{
    if (tr_token_is(tr_parser_peek(parser, 0), "WHERE"))
        return tr_parser_fail(parser, tr_parser_peek(parser, 0)->start,
                              "a filter is the condition alone: leave out WHERE");
    if (!(rule->query.where = tr_parse_expression(parser)))
        return -1;
    return tr_parser_peek(parser, 0)->kind == TR_TOKEN_END ? 0 : tr_parser_unexpected(parser, "an operator or the end");
}

static void add_to_fingerprint(tr_rule *rule, const void *bytes, size_t length)
{
    rule->fingerprint = tr_hash(bytes, length, rule->fingerprint);
}

/* A function's registration decides rows as much as the call does. */
static void add_functions(tr_rule *rule, const tr_parser *parser)
{
    for (size_t i = 0; i + 1 < parser->token_count; i++) {
        const tr_token *token = &parser->tokens[i];
        const tr_function *function =
            tr_token_is(token + 1, "(") ? tr_registry_find(rule->view.settings->functions, token->text) : NULL;
        if (function)
            add_to_fingerprint(rule, &(uint64_t){tr_function_fingerprint(function)}, sizeof(uint64_t));
    }
}

static void parse_sql(tr_rule *rule, const tr_node *node, int (*parse)(tr_rule *, tr_parser *), tr_arena *arena,
                      tr_diagnostics *diagnostics)
{
    tr_error error;
    tr_parser parser;
    if (tr_parser_start(&parser, node, arena, &error) < 0 || parse(rule, &parser) < 0) {
        tr_diagnose_error(diagnostics, &error);
        return;
    }
    rule->fingerprint = tr_parser_fingerprint(&parser, rule->fingerprint);
    add_functions(rule, &parser);
}

static int parse_message_part(tr_rule *rule, tr_parser *parser)
{
    if (!(rule->query.items[rule->query.item_count - 1].ast = tr_parse_expression(parser)))
        return -1;
    return tr_parser_peek(parser, 0)->kind == TR_TOKEN_END ? 0 : tr_parser_unexpected(parser, "an operator or the end");
}

static void add_message_part(tr_rule *rule, const char *name, const tr_node *node, tr_arena *arena,
                             tr_diagnostics *diagnostics)
{
    rule->query.items[rule->query.item_count++] = (tr_query_item){.alias = name, .alias_quoted = true};
    add_to_fingerprint(rule, name, strlen(name));
    if (node->kind == TR_NODE_SCALAR)
        parse_sql(rule, node, parse_message_part, arena, diagnostics);
    else
        tr_diagnose(diagnostics, TR_PROBLEM, node->place, "%s must be an expression; put one with brackets in quotes",
                    name);
}

/* An outbox stands for a projection with a column for each part of the message. */
static void parse_outbox(tr_rule *rule, const tr_node *block, tr_arena *arena, tr_diagnostics *diagnostics)
{
    typedef struct {
        const char *topic, *key, *payload;
        const tr_node *headers;
    } parts;
    static const tr_option options[] = {
        TR_STRING(parts, topic, "topic", .required = true, .verbatim = true),
        TR_STRING(parts, key, "key", .verbatim = true),
        TR_STRING(parts, payload, "payload", .required = true, .verbatim = true),
        TR_NODE(parts, headers, "headers"),
        {0},
    };
    static const char *const of_tables[] = {
        "projection",  "primary-keys", "partition-keys", "table-options", "converter-after-transform",
        "new-columns", "write-mode"};
    static const tr_node no_key = {.text = "CAST(NULL AS STRING)"};
    for (size_t i = 0; i < TR_COUNT(of_tables); i++)
        if (tr_node_get(rule->view.entry, of_tables[i]))
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(rule->view.entry, of_tables[i]),
                        "a rule with outbox makes messages and no table, so it cannot have %s", of_tables[i]);
    parts given = {0};
    if (tr_options_read(block, "outbox", options, &given, arena, diagnostics) < 0)
        return;
    if (given.headers && given.headers->kind != TR_NODE_MAP) {
        tr_diagnose(diagnostics, TR_PROBLEM, given.headers->place, "write headers as {NAME: EXPRESSION, ...}");
        return;
    }
    size_t headers = given.headers ? given.headers->count : 0;
    rule->query.items = TR_NEW(arena, tr_query_item, TR_OUTBOX_FIRST_HEADER + headers);
    add_message_part(rule, "outbox.topic", tr_node_get(block, "topic"), arena, diagnostics);
    add_message_part(rule, "outbox.key", is_blank(given.key) ? &no_key : tr_node_get(block, "key"), arena, diagnostics);
    add_message_part(rule, "outbox.payload", tr_node_get(block, "payload"), arena, diagnostics);
    for (size_t i = 0; i < headers; i++)
        add_message_part(rule, tr_arena_format(arena, TR_OUTBOX_HEADER_PREFIX "%s", given.headers->items[i]->key),
                         given.headers->items[i], arena, diagnostics);
}

static char *trimmed(tr_arena *arena, const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return tr_arena_copy(arena, start, (size_t)(end - start));
}

static void parse_table_options(tr_rule *rule, const config *keys, tr_arena *arena, tr_diagnostics *diagnostics)
{
    enum { OPTION_LIMIT = 1000 };
    if (is_blank(keys->table_options))
        return;
    const char *delimiter = keys->delimiter && *keys->delimiter ? keys->delimiter : ",";
    tr_pair *pairs = TR_NEW(arena, tr_pair, TR_MIN(strlen(keys->table_options) / 2 + 1, OPTION_LIMIT));
    rule->table_options.items = pairs;
    for (const char *start = keys->table_options; !is_blank(start);) {
        const char *next = strstr(start, delimiter), *end = next ? next : start + strlen(start);
        const char *equals = memchr(start, '=', (size_t)(end - start));
        if (!equals || !*trimmed(arena, start, equals)) {
            const tr_node *node = tr_node_get(rule->view.entry, "table-options");
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place_within(node, (size_t)(start - keys->table_options)),
                        "table-options takes key=value pairs with \"%s\" between them; if a value holds that, choose "
                        "another table-options.delimiter",
                        delimiter);
            return;
        }
        tr_pair pair = {trimmed(arena, start, equals), trimmed(arena, equals + 1, end)};
        size_t slot = 0;
        while (slot < rule->table_options.count && !tr_same(pairs[slot].key, pair.key))
            slot++;
        if (slot == OPTION_LIMIT) {
            tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(rule->view.entry, "table-options"),
                        "table-options has more than the limit of %d keys", OPTION_LIMIT);
            return;
        }
        pairs[slot] = pair;
        rule->table_options.count = TR_MAX(rule->table_options.count, slot + 1);
        start = next ? next + strlen(delimiter) : end;
    }
}

const tr_rule *tr_rule_parse(const tr_node *entry, const tr_sql_settings *settings, tr_arena *arena,
                             tr_diagnostics *diagnostics)
{
    static const tr_node everything = {.text = "*"};
    size_t problems = diagnostics->problems;
    config keys = {0};
    int status = tr_options_read(entry, "a transform rule", tr_rule_options, &keys, arena, diagnostics);

    tr_rule *rule = TR_NEW(arena, tr_rule, 1);
    *rule = (tr_rule){.scope = {keys.source_table, keys.optional, keys.new_columns, keys.converter == SOFT_DELETE,
                                !is_blank(keys.filter)},
                      .view = {entry, NULL, &rule->query, settings}};
    rule->scope.outbox = keys.outbox != NULL;
    rule->scope.keeping = (tr_keeping)TR_MAX(keys.keeping, 0);
    if (rule->scope.keeping && rule->scope.soft_delete)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(entry, "write-mode"),
                    "write-mode and converter-after-transform both say what a delete does; leave the converter out");
    if (keys.outbox)
        parse_outbox(rule, keys.outbox, arena, diagnostics);
    else
        parse_sql(rule, is_blank(keys.projection) ? &everything : tr_node_get(entry, "projection"), parse_projection,
                  arena, diagnostics);
    if (rule->scope.has_filter)
        parse_sql(rule, tr_node_get(entry, "filter"), parse_filter, arena, diagnostics);
    parse_table_options(rule, &keys, arena, diagnostics);
    if (status < 0 || diagnostics->problems > problems)
        return NULL;

    rule->scope.may_withhold = rule->query.item_count > 1 || !rule->query.items->star || rule->query.items->except ||
                               keys.new_columns != TR_NEW_COLUMNS_INCLUDE;
    rule->partition_keys = tr_query_split_names(keys.partition_keys, arena);
    tr_strings key = rule->view.primary_keys = tr_query_split_names(keys.primary_keys, arena);
    for (size_t i = 0; i < key.count; i++)
        add_to_fingerprint(rule, key.items[i], strlen(key.items[i]));
    const uint8_t choices[] = {rule->scope.soft_delete, (uint8_t)settings->dialect, (uint8_t)settings->decimal_digits};
    add_to_fingerprint(rule, choices, sizeof choices);
    if (rule->scope.keeping)
        add_to_fingerprint(rule, &(uint8_t){rule->scope.keeping}, 1);
    return rule;
}

const tr_rule_scope *tr_rule_scope_of(const tr_rule *rule)
{
    return &rule->scope;
}

uint64_t tr_rule_fingerprint(const tr_rule *rule)
{
    return rule->fingerprint;
}

uint64_t tr_rule_code_hash(const tr_rule *rule, uint64_t salt)
{
    return tr_view_code_hash(&rule->view, salt);
}

bool tr_rule_has_star(const tr_rule *rule)
{
    for (size_t i = 0; i < rule->query.item_count; i++) {
        if (rule->query.items[i].star)
            return true;
    }
    return false;
}
