"""The ordered entries that an aggregate in C keeps in the store, and the bundled functions that use them."""

import random

import pytest
from views.table import Table

from udf.probe import causes, compile_library

# Keeps each number as an entry. Its value is the entries on either side of 50, and its argument 13 or 14 misbehaves.
AROUND = r"""
static tr_value key_of(tr_call *call, int64_t n) { return tr_call_pack(call, call->argument_types[0], &(tr_value){.i64 = n}); }
static int meddle(void *call, tr_value key, tr_value value) { tr_call_set_entry(call, key, value); return 0; }
static int add(tr_call *call, void *unused, const tr_value *args)
{
    tr_call_set_entry(call, key_of(call, args[0].i64), tr_call_text(call, call->argument_types[0], args));
    if (args[0].i64 == 14)
        tr_call_scan_entries(call, tr_null_value(), TR_FORWARDS, meddle, call);
    return args[0].i64 == 13 ? tr_call_fail(call, "unlucky") : 0;
}
static int take(tr_call *call, void *unused, const tr_value *args)
{
    if (tr_call_entry(call, key_of(call, args[0].i64)).state == TR_NULL)
        return tr_call_fail(call, "it is not there");
    tr_call_set_entry(call, key_of(call, args[0].i64), tr_null_value());
    return 0;
}
typedef struct { tr_call *call; const char *text; } shown;
static int show(void *context, tr_value key, tr_value value)
{
    shown *out = context;
    out->text = tr_call_format(out->call, "%s%.*s ", out->text, (int)value.length, value.bytes);
    return 0;
}
static int value(tr_call *call, const void *unused, tr_value *result)
{
    shown out = {call, ""};
    tr_call_scan_entries(call, key_of(call, 50), TR_BACKWARDS, show, &out);
    out.text = tr_call_format(call, "%s/ ", out.text);
    tr_call_scan_entries(call, key_of(call, 50), TR_FORWARDS, show, &out);
    *result = tr_bytes_value(out.text, __builtin_strlen(out.text));
    return 0;
}
#define AROUND .kind = TR_AGGREGATE, .accumulator_size = 1, .accumulate = add, .retract = take, .value = value
TR_PLUGIN({"Around", "(BIGINT) -> STRING", .flags = TR_PURE | TR_KEEPS_ENTRIES, AROUND},
          {"Undeclared", "(BIGINT) -> STRING", .flags = TR_PURE, AROUND})
"""


@pytest.fixture
def around(pipeline, tmp_path):
    def make(name):
        compile_library(tmp_path / "mine.so", AROUND)
        entry = {"name": "f", "classpath": f"mine.{name}"}
        query = "SELECT g, f(n) AS seen FROM s.t GROUP BY g"
        return Table(pipeline, query, entry, skipping=True, **{"udf-path": str(tmp_path)})

    return make


def test_entries_are_ordered_apart_and_lasting(around):
    t = around("Around")
    for id, n in enumerate([70, 5, 50, 300, -2]):
        t.put(id, g="a", n=n)
    assert t.put(9, g="ab", n=60).rows() == [("a", "50 5 -2 / 50 70 300 "), ("ab", "/ 60 ")]
    assert t.delete(2).put(0, n=49).rows() == [("a", "49 5 -2 / 300 "), ("ab", "/ 60 ")]
    assert t.delete(9).rows() == [("a", "49 5 -2 / 300 ")]
    assert t.put(9, g="ab", n=1).rows() == [("a", "49 5 -2 / 300 "), ("ab", "1 / ")]


def test_what_a_failed_row_wrote_is_undone(around):
    t = around("Around")
    for id, n in enumerate([1, 13, 2, 14, 3]):
        t.put(id, g="ab"[id % 2], n=n).put(id + 10, g="b", n=id + 60)
    assert t.rows() == [("a", "3 2 1 / "), ("b", "/ 60 61 62 63 64 ")]
    unlucky, meddling = causes(t.pipeline)
    assert "unlucky" in unlucky and "from inside a scan" in meddling


def test_entries_need_their_flag(around):
    t = around("Undeclared").put(1, g="a", n=1)
    assert t.rows() == [] and "TR_KEEPS_ENTRIES" in causes(t.pipeline)[0]


@pytest.mark.parametrize("spread", [4, 100_000])
def test_the_bundled_functions_over_large_groups(pipeline, spread):
    t = Table(pipeline, "SELECT concat_agg(g) AS texts, top_n(n, 3, g) AS (place, n, g) FROM s.t")
    r = random.Random(spread)
    for added, removed in [(900, 0), (50, 400), (0, 500), (600, 30)]:
        for id in range(len(t.changes()) * 1000, len(t.changes()) * 1000 + added):
            t.put(id, g=str(r.randrange(spread)), n=r.randrange(-spread, spread))
        largest = sorted(t.held.values(), key=lambda row: (row["n"], row["g"]), reverse=True)
        for row in largest[: removed // 2] + r.sample(largest[removed // 2 :], removed // 2):
            t.delete(row["id"])
            largest.remove(row)
        texts = ",".join(sorted(row["g"] for row in largest))
        assert t.rows() == [(texts, place, row["n"], row["g"]) for place, row in enumerate(largest[:3], 1)]
