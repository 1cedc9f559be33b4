"""Rows that a view cannot take."""

import hashlib
import re

import pytest
from support.events import declared, feed, insert
from udf.probe import causes, compile_library, probe, tallied

from views.table import Table


def test_a_failing_row_stops_the_run_until_the_function_is_mended(pipeline):
    table = Table(pipeline, "SELECT g, f(n) FROM t GROUP BY g", probe("f", "Total")).put(1, g="a", n=1)
    assert table.rows() == [("a", 1)]
    log = table.put(2, g="a", n=2).put(3, g="a", n=13).pipeline.run(exit=65).stderr
    assert "view s.v" in log and "id=3" in log and "f: unlucky" in log
    table.pipeline.edit(pipeline={"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"})
    assert table.rows() == [("a", 3)]


@pytest.mark.parametrize("argument", ["n", "n + 0 / (n - 13)"])
@pytest.mark.parametrize("parallelism", [1, 2])
def test_a_skipped_row_leaves_the_state_as_it_was_until_its_next_change(pipeline, argument, parallelism):
    query = f"SELECT g, count(*), max(n), count(DISTINCT n) AS kinds, f({argument}) FROM t GROUP BY g"
    table = Table(pipeline, query, probe("f", "Total"), skipping=True, parallelism=parallelism)
    for id, n in enumerate([1, 2, 13, 4, 13, 6]):
        table.put(id, g="a", n=n)
    assert table.rows() == [("a", 4, 6, 4, 13)] and len(causes(table.pipeline)) == 2
    assert table.put(5, g="b", n=13).put(7, g="a", n=10).rows() == [("a", 5, 10, 5, 23)]
    assert table.put(5, n=20).delete(2).put(4, n=1).rows() == [("a", 5, 10, 4, 18), ("b", 1, 20, 1, 20)]
    assert len(causes(table.pipeline)) == 3


def test_skipped_rows_that_look_alike_each_give_back_their_own_value(pipeline):
    table = Table(pipeline, "SELECT count(*), f(n) FROM t", probe("f", "Total"), skipping=True)
    for id in range(300):
        table.put(id, n=100 + id).put(id, n=13)
    assert table.put(300, n=13).rows() == [(300, sum(range(100, 400)))]
    for id in range(301):
        table.put(id, n=1)
    assert table.rows() == [(301, 301)]


def test_a_value_that_fails_is_laid_to_the_row_that_caused_it(pipeline):
    table = Table(pipeline, "SELECT f(n) FROM t", probe("f", "Total", options={"most": 10}), skipping=True)
    assert table.put(1, n=4).put(2, n=50).put(3, n=5).rows() == [(9,)]
    (cause,) = causes(table.pipeline)
    assert "id=2" in cause and "too much" in cause
    assert table.delete(2).delete(1).rows() == [(5,)]


def test_a_group_whose_columns_fail_has_no_row_and_keeps_its_state(pipeline):
    table = Table(pipeline, "SELECT g, 12 / max(n) AS share FROM t GROUP BY g").put(1, g="a", n=-4)
    assert table.rows() == [("a", -3)]
    log = table.put(2, g="a", n=0).pipeline.run(exit=65).stderr
    assert "view s.v: group (a)" in log and "division by zero" in log
    table.pipeline.edit(pipeline={"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"})
    assert table.rows() == [] and len(causes(table.pipeline)) == 1
    assert table.put(3, g="a", n=6).delete(2).rows() == [("a", 2)]


@pytest.mark.parametrize(
    "n, words", [(13, "unlucky"), (14, "not a valid INT"), (-1, "limit of 1000000 rows"), (-2, "limit of 1000000 rows")]
)
def test_a_table_function_that_fails_gives_no_rows(pipeline, n, words):
    table = Table(pipeline, "SELECT id, x FROM t, LATERAL TABLE(f(n)) s(x)", probe("f", "Series"), skipping=True)
    assert table.put(1, n=1).put(2, n=n).put(3, n=2).rows() == [(1, 1, 1), (3, 1, 1), (3, 2, 2)]
    (cause,) = causes(table.pipeline)
    assert "id=2" in cause and words in cause


@pytest.mark.parametrize("aggregate", ["count(*)", "max(n)", "top_n(n, 1)"])
def test_with_no_key_a_row_that_was_never_added_is_not_retracted(pipeline, aggregate):
    table = Table(pipeline, f"SELECT g, {aggregate} FROM t GROUP BY g", key=None).put(1, g="a", n=1).put(2, g="a", n=1)
    table.send("d", {"id": 9, "g": "b" if aggregate == "count(*)" else "a", "n": 2, "at": None, "list": None})
    assert re.search("in.jsonl:3.* never (got|added)", table.pipeline.run(exit=65).stderr)


@pytest.mark.threads
def test_the_host_retracts_and_merges(pipeline):
    table = Table(
        pipeline, "SELECT g, f(n) FILTER (WHERE n > 100) FROM t GROUP BY g", probe("f", "Total"), parallelism=2
    )
    for id in range(9000):
        table.put(id, g="ab"[id % 2], n=id)
    assert table.rows() == [("a", sum(range(102, 9000, 2))), ("b", sum(range(101, 9000, 2)))]
    assert tallied(table.last, "merges") >= 4
    assert table.delete(102).rows()[0] == ("a", sum(range(104, 9000, 2)))
    assert tallied(table.last, "retracts") == 1


def test_groups_too_large_to_hold_together_still_change_as_one(pipeline):
    query = "SELECT g, CHAR_LENGTH(concat_agg(REPEAT(g, 1000000))) / 1000000 AS texts, f(n) FROM t GROUP BY g"
    table = Table(pipeline, query, probe("f", "Total"), skipping=True)
    for id in range(15):
        table.put(id, g="abcde"[id % 5], n=1)
    table.rows()
    for id in range(5):
        table.put(id, n=13 if id == 4 else 2)
    assert table.rows() == [*((g, 3, 4) for g in "abcd"), ("e", 3, 3)] and len(causes(table.pipeline)) == 1


@pytest.mark.parametrize(
    "query",
    [
        "SELECT g || SECRET('K') AS k, count(*) FROM t GROUP BY 1",
        "SELECT DISTINCT g || SECRET('K') AS k FROM t",
        "SELECT MD5(max(SECRET('K') || g)) AS m FROM t",
        "SELECT count(DISTINCT SECRET('K') || g) FROM t",
        "SELECT concat_agg(DISTINCT SECRET('K') || g) FROM t",
        "SELECT listagg(g, SECRET('K')) FROM t",
        "SELECT id, s FROM t, UNNEST(ARRAY[SECRET('K')]) AS u(s)",
    ],
)
def test_a_view_does_not_keep_a_secret(pipeline, query):
    said = Table(pipeline, query).pipeline.run(exit=78, env={"K": "hunter2hunter2"}).stderr
    assert "would write a secret out" in said and "hunter2" not in said


def test_a_hash_of_a_secret_may_be_a_group(pipeline, monkeypatch):
    monkeypatch.setenv("K", "key")
    table = Table(pipeline, "SELECT MD5(g || SECRET('K')) AS k, count(*) FROM t GROUP BY 1").put(1, g="a")
    assert table.rows() == [(hashlib.md5(b"akey").hexdigest(), 1)]


FLAKY = """
#include <unistd.h>
static int f(tr_call *c, const tr_value *a, tr_value *r) { *r = *a; return access("down", F_OK) ? 0 : tr_call_fail(c, "down"); }
TR_PLUGIN({"F", "(BIGINT) -> BIGINT", .eval = f, .flags = TR_PURE})"""


def flaky(pipeline, query):
    """A view whose function f fails while the file that is also returned exists."""
    table = Table(pipeline, query, {"name": "f", "classpath": "mine.F"}, skipping=True)
    compile_library(table.pipeline.folder / "mine.so", FLAKY)
    table.pipeline.edit(pipeline={"udf-path": "."})
    return table, table.pipeline.folder / "down"


@pytest.mark.parametrize("query", ["SELECT count(*), sum(f(n)) FROM t", "SELECT id, f(n) FROM t"])
def test_an_old_row_that_fails_only_now_is_not_skipped(pipeline, query):
    table, down = flaky(pipeline, query)
    assert table.put(1, n=4).rows() == [(1, 4)]
    down.touch()
    assert "cannot be skipped" in table.put(1, n=2).pipeline.run(exit=65).stderr
    down.unlink()
    assert table.put(1, n=1).rows() == [(1, 1)]


def test_a_view_without_groups_takes_nothing_back_for_a_row_that_it_skipped(pipeline):
    table, down = flaky(pipeline, "SELECT f(n) FROM t")
    assert table.put(1, n=4).rows() == [(4,)]
    down.touch()
    assert table.put(2, n=4).put(3, n=5).put(4, n=6).rows() == [(4,)]
    assert table.delete(4).rows() == [(4,)] and len(causes(table.pipeline)) == 3
    down.unlink()
    assert table.delete(2).put(3, n=7).rows() == [(4,), (7,)]
    assert table.delete(1).delete(3).rows() == []


def test_a_view_without_groups_outlives_its_state(pipeline):
    table, down = flaky(pipeline, "SELECT id, f(n) FROM t")
    down.touch()
    assert table.put(1, n=4).rows() == []
    for file in table.pipeline.state.glob("*/views.db*"):
        file.unlink()
    down.unlink()
    assert table.put(2, n=5).rows() == [(2, 5)]


@pytest.mark.parametrize("query", ["SELECT g, count(*) FROM t GROUP BY g", "SELECT id FROM t WHERE g = 'a'"])
def test_with_no_key_a_change_without_its_old_row_is_not_skipped(pipeline, query):
    table = Table(pipeline, query, key=None, skipping=True).put(1, g="a")
    log = table.send("u", None, {**table.held[1], "g": "b"}).pipeline.run(exit=65).stderr
    assert "REPLICA IDENTITY FULL" in log and "cannot be skipped" in log


@pytest.mark.parametrize("promise", [{"rebuild": "empty"}, {"append-only": True}])
@pytest.mark.parametrize("message", ["{torn", insert("s.t", id=2, n="many")])
def test_a_message_that_a_view_may_need_is_not_skipped(pipeline, message, promise):
    table = Table(pipeline, "SELECT count(*) FROM t", skipping=True).put(1, n=1)
    feed(table.pipeline, message)
    assert "view s.v may need it" in table.put(3, n=1).pipeline.run(exit=65).stderr
    table.pipeline.edit(view=[{**table.pipeline.blocks["view"][0], **promise}])
    assert table.rows() == [(2,)]


def test_a_message_of_a_table_that_no_view_reads_is_skipped(pipeline):
    table = Table(pipeline, "SELECT count(*) FROM t", skipping=True).put(1, n=1)
    table.pipeline.edit(source={"schema": [*table.pipeline.blocks["source"]["schema"], declared("s.u", id="INT")]})
    feed(table.pipeline, insert("s.u", id="many"))
    assert table.rows() == [(1,)] and len(causes(table.pipeline)) == 1
