/* Whether a rule's or a view's key is sure to be unique, so that the pipeline need not watch for two rows sharing it.
 */
#include "tests/support/unit.h"
#include "transform/operators/rule/rule.h"
#include "transform/operators/view/plan.h"

static const tr_type integer = {TR_INT};
static const tr_column columns[] = {
    {"a", &integer, true, true}, {"b", &integer, true, true}, {"c", &integer, false, true}};
static const tr_table keyed = {
    .full_name = "t", .name = "t", .columns = columns, .column_count = 3, .key = {(const uint32_t[]){0, 1}, 2}};
static const tr_table keyless = {.full_name = "t", .name = "t", .columns = columns, .column_count = 3};
static const tr_sql_settings settings = {.decimal_digits = 38, .time_zone = "UTC"};

/* 1 or 0; -1 if it is refused. */
static int rule_is_unique(const tr_table *table, const char *projection, const char *key)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    const tr_node *members[] = {&(tr_node){.key = "source-table", .text = "t"},
                                &(tr_node){.key = "projection", .text = projection},
                                &(tr_node){.key = "primary-keys", .text = key}};
    const tr_node entry = {TR_NODE_MAP, .items = members, .count = key ? 3 : 2};
    const tr_rule *rule = tr_rule_parse(&entry, &settings, &arena, &diagnostics);
    tr_bound_rule *bound = rule ? tr_rule_bind(rule, table, NULL, &diagnostics) : NULL;
    int unique = bound ? tr_bound_rule_facts(bound)->key_is_unique : -1;
    tr_bound_rule_free(bound);
    return unique;
}

static int view_is_unique(const tr_table *table, const char *query, const char *key)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    const tr_node entry = {TR_NODE_MAP}, text = {.text = query};
    tr_view view = {&entry, "v", NULL, &settings, tr_query_split_names((tr_strings){&key, key != NULL}, &arena)};
    tr_error error;
    const tr_select *select;
    TR_TRY(tr_select_parse(&text, &arena, &select, &(uint64_t){0}, &error));
    view.query = tr_query_of(select, &arena);
    TR_AUTO(tr_view_plan) *plan = tr_view_bind(&view, table, &diagnostics);
    return plan ? plan->key_is_unique : -1;
}

TEST(a_rule_must_keep_the_whole_key_as_it_is)
{
    CHECK_INT(rule_is_unique(&keyed, "*", NULL), 1);
    CHECK_INT(rule_is_unique(&keyed, "a AS x, b", NULL), 1);
    CHECK_INT(rule_is_unique(&keyed, "a, c", NULL), 1);
    CHECK_INT(rule_is_unique(&keyed, "*", "c, B, a"), 1);
    CHECK_INT(rule_is_unique(&keyed, "*, a AS x", "x, b"), 1);
    CHECK_INT(rule_is_unique(&keyed, "*", "a, c"), 0);
    CHECK_INT(rule_is_unique(&keyed, "*, a / 2 AS a", NULL), 0);
    CHECK_INT(rule_is_unique(&keyed, "*, a / 2 AS a, a AS x", NULL), 0);
    CHECK_INT(rule_is_unique(&keyless, "*", "a, b, c"), 0);
}

TEST(a_view_must_keep_the_key_that_its_query_implies)
{
    CHECK_INT(view_is_unique(&keyed, "SELECT * FROM t", NULL), 1);
    CHECK_INT(view_is_unique(&keyed, "SELECT * FROM t", "c, b, a"), 1);
    CHECK_INT(view_is_unique(&keyed, "SELECT * FROM t", "a"), 0);
    CHECK_INT(view_is_unique(&keyless, "SELECT * FROM t", "a"), 0);
    CHECK_INT(view_is_unique(&keyed, "SELECT c, count(*) AS n FROM t GROUP BY c", "c"), 1);
    CHECK_INT(view_is_unique(&keyed, "SELECT c, count(*) AS n FROM t GROUP BY c", "n"), 0);
    CHECK_INT(view_is_unique(&keyed, "SELECT count(*) AS n FROM t", "n"), 1);
    CHECK_INT(view_is_unique(&keyed, "SELECT * FROM t, UNNEST(ARRAY[c, c]) AS u(x)", NULL), 1);
    CHECK_INT(view_is_unique(&keyed, "SELECT * FROM t, UNNEST(ARRAY[c, c]) AS u(x)", "a, b, x"), 0);
    CHECK_INT(view_is_unique(&keyed, "SELECT * FROM t, UNNEST(ARRAY[c]) WITH ORDINALITY AS u(x, i)", "a, b, i"), 1);
}
