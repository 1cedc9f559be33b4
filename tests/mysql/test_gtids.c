#include "connectors/mysql/binlog/gtid.h"
#include "tests/support/unit.h"

#define A "3e11fa47-71ca-11e1-9e33-c80aa9429562"
#define B "4e11fa47-71ca-11e1-9e33-c80aa9429562"

static void check_set(const char *given, const char *wanted)
{
    TR_AUTO(tr_my_gtids) set = {0}, decoded = {0};
    TR_AUTO(tr_buffer) text = {0}, bytes = {0};
    CHECK(tr_my_gtids_parse(&set, given));
    tr_my_gtids_print(&text, set.items, set.count);
    CHECK_TEXT(tr_buffer_string(&text), wanted);
    if (set.count && set.items->of_mariadb)
        return;
    tr_my_gtids_encode(&bytes, &set);
    CHECK(tr_my_gtids_decode(&decoded, tr_my_bytes_of(bytes.data, bytes.length)));
    text.length = 0;
    tr_my_gtids_print(&text, decoded.items, decoded.count);
    CHECK_TEXT(tr_buffer_string(&text), wanted);
}

TEST(sets_are_merged_and_sorted)
{
    check_set("", "");
    check_set(B ":7,\r\n" A ":9-12:1-3:5", A ":1-3:5:9-12," B ":7");
    check_set(A ":1-3:5:9-12:4-10", A ":1-12");
    check_set("3E11FA47-71CA-11E1-9E33-C80AA9429562:2:Tag:1-2," A ":1", A ":1-2," A ":tag:1-2");
    check_set("1-7-5,0-1-100,0-2-99", "0-2-99,1-7-5");
}

TEST(a_set_has_only_its_own)
{
    TR_AUTO(tr_my_gtids) set = {0}, asked = {0};
    tr_my_gtids_parse(&set, A ":1-3:5");
    tr_my_gtids_parse(&asked, A ":3:6:t:1," B ":1");
    for (size_t i = 0; i < asked.count; i++)
        CHECK_INT(tr_my_gtids_have(&set, &asked.items[i]), i == 0);
}

TEST(other_text_is_refused)
{
    const char *const texts[] = {A, A ":0", A ":3-2", A ":1-", A ":a'b:1", "0-1", "x:1", A ":99999999999999999999"};
    for (size_t i = 0; i < TR_COUNT(texts); i++) {
        TR_AUTO(tr_my_gtids) set = {0};
        if (tr_my_gtids_parse(&set, texts[i]))
            FAIL("%s was taken", texts[i]);
    }
}
