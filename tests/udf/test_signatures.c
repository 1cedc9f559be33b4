#include "tests/support/unit.h"
#include "udf/signature.h"

static tr_arena arena;

/* Signatures and argument types are separated by |. Gives "index: parameters -> result", or the error. */
static const char *choose(const char *overloads, const char *given)
{
    tr_signature signatures[8];
    const tr_type *types[8];
    uint32_t count = 0, type_count = 0;
    tr_error error;
    char *rest = tr_arena_string(&arena, overloads);
    for (char *text; (text = strsep(&rest, "|"));)
        if (tr_signature_parse(text, &arena, &signatures[count++], &error) < 0)
            return tr_arena_string(&arena, error.message);
    rest = tr_arena_string(&arena, *given ? given : NULL);
    for (char *text; (text = strsep(&rest, "|")); type_count++)
        if (tr_type_parse(text, &arena, &types[type_count], NULL, &error) < 0 || strcmp(text, "NULL") == 0)
            types[type_count] = tr_type_of(TR_UNTYPED);
    tr_overload chosen;
    if (tr_overload_choose("f", signatures, count, types, type_count, &arena, &chosen, &error) < 0)
        return tr_arena_string(&arena, error.message);
    const char *text = tr_arena_format(&arena, "%zu:", chosen.index);
    for (uint32_t i = 0; i < type_count; i++)
        text = tr_arena_format(&arena, "%s %s", text, tr_type_name(&arena, chosen.parameters[i]));
    return tr_arena_format(&arena, "%s -> %s", text, chosen.result ? tr_type_name(&arena, chosen.result) : "?");
}

TEST(order_of_overloads)
{
    const char *all = "(INT...) -> INT|(T) -> T|(DOUBLE) -> INT|(BIGINT) -> INT|(SMALLINT) -> INT";
    CHECK_TEXT(choose(all, "SMALLINT"), "4: SMALLINT -> INT");
    CHECK_TEXT(choose(all, "INT"), "3: BIGINT -> INT");
    CHECK_TEXT(choose(all, "DECIMAL(4, 2)"), "2: DOUBLE -> INT");
    CHECK_TEXT(choose(all, "DATE"), "1: DATE -> DATE");
    CHECK_TEXT(choose(all, "INT|TINYINT"), "0: INT INT -> INT");
    CHECK_TEXT(choose(all, ""), "0: -> INT");
    CHECK_TEXT(choose("(ANY) -> INT|(ARRAY<T>) -> T", "ARRAY<DATE>"), "1: ARRAY<DATE> -> DATE");
}

TEST(variables_widen_to_a_common_type)
{
    CHECK_TEXT(choose("(MAP<K, V> m, K key) -> V", "MAP<INT, DATE>|BIGINT"), "0: MAP<BIGINT, DATE> BIGINT -> DATE");
    CHECK_TEXT(choose("(T, T) -> ROW<a T, `b c` INT>", "NULL|INT"), "0: INT INT -> ROW<`a` INT, `b c` INT>");
    CHECK_TEXT(choose("(T, T) -> T", "INT|DATE"), "no overload of f takes (INT, DATE); it takes (T, T) -> T");
}

TEST(sizes)
{
    CHECK_TEXT(choose("(STRING, DECIMAL)", "VARCHAR(3)|DECIMAL(9, 2)"), "0: VARCHAR(3) DECIMAL(9, 2) -> ?");
    CHECK_TEXT(choose("(DECIMAL(9, 3))", "DECIMAL(5, 2)"), "0: DECIMAL(9, 3) -> ?");
    CHECK(strstr(choose("(DECIMAL(9, 1))", "DECIMAL(5, 2)"), "no overload"));
    CHECK(strstr(choose("(INT)", "BIGINT"), "no overload"));
}

TEST(ties)
{
    const char *both = "(BIGINT, INT) -> INT|(DATE) -> INT|(INT, BIGINT) -> INT";
    CHECK_TEXT(choose(both, "INT|INT"), "f(INT, INT) is ambiguous: it may mean (BIGINT, INT) -> INT or (INT, BIGINT) "
                                        "-> INT; CAST an argument to choose");
    CHECK_TEXT(choose(both, "NULL|NULL"), "0: BIGINT INT -> INT");
}

TEST(malformed)
{
    const char *wrong[] = {"",           "INT",       "(INT",   "(INT) -> T", "(INT..., INT)",
                           "(MAP<INT>)", "(INT) INT", "(NOPE)", "(ROW<>)"};
    for (size_t i = 0; i < TR_COUNT(wrong); i++)
        CHECK(tr_starts_with(choose(wrong[i], "INT"), "the signature"));
}
