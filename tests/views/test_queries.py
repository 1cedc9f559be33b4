"""What a view's SQL means, and what is refused."""

import re
import subprocess

import pytest
from support.daemon import ROOT
from udf.probe import probe

from views.table import Table


def test_a_batch_sends_one_change_for_each_group_that_changed(pipeline):
    table = Table(pipeline, "SELECT g, count(*) AS n, max(n) FROM s.t GROUP BY g")
    for id in range(30):
        table.put(id, g="abc"[id % 3], n=id)
    assert table.rows() == [("a", 10, 27), ("b", 10, 28), ("c", 10, 29)] and len(table.changes()) == 3
    table.put(0, n=5).delete(28).delete(25).put(40, g="d").delete(40)
    assert table.rows() == [("a", 10, 27), ("b", 8, 22), ("c", 10, 29)]
    assert [change["op"] for change in table.changes()[3:]] == ["u"]


def test_the_whole_table_has_a_row_even_when_empty(pipeline):
    table = Table(pipeline, "select count(*), min(n), concat_agg(g), listagg(g, '+') from t;")
    assert table.put(1, g="b", n=4).put(2, g="a").rows() == [(2, 4, "a,b", "a+b")]
    assert table.delete(1).delete(2).rows() == [(0, None, None, None)]
    assert table.put(3, g="c").rows() == [(1, None, "c", "c")]
    assert table.truncate().rows() == [(0, None, None, None)]


@pytest.mark.parametrize("keys", ["()", "g"])
def test_groups_are_deleted_where_truncate_is_left_out(pipeline, keys):
    table = Table(pipeline, f"SELECT min(g), count(*) FROM t GROUP BY {keys}", compatibility="flink-cdc")
    table.put(1, g="a").put(2, g="b").rows()
    assert table.put(3, g="a").put(4, g="c").truncate().put(1, g="a").rows() == [("a", 1)]
    assert "t" not in [change["op"] for change in table.changes()]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT window_start, window_end, count(*) FROM TABLE(HOP(TABLE s.t, DESCRIPTOR(`at`), {0})) GROUP BY window_start, window_end",
        "SELECT HOP_START(`at`, {0}), HOP_END(t.`at`, {0}), count(*) FROM s.t GROUP BY HOP(`at`, {0})",
    ],
)
def test_windows_keep_updating(pipeline, query):
    def minutes():
        return [(start[11:16], end[11:16], count) for start, end, count in table.rows()]

    table = Table(pipeline, query.format("INTERVAL '5' MINUTE, INTERVAL '10' MINUTE, INTERVAL '1' MINUTE"))
    table.put(1, at="1969-06-01 10:06:00").put(2, at="1969-06-01 10:05:59.999").put(3)
    assert minutes() == [("09:56", "10:06", 1), ("10:01", "10:11", 2), ("10:06", "10:16", 1)]
    table.put(1, at="1969-06-01 10:01:00")
    assert minutes() == [("09:56", "10:06", 2), ("10:01", "10:11", 2)]


def test_unnest_of_maps_and_rows(pipeline):
    query = """SELECT t.id, m.key, m.value, r.* FROM s.t, UNNEST(STR_TO_MAP(g)) AS m
               CROSS JOIN UNNEST(ARRAY[ROW(m.value, n)]) WITH ORDINALITY AS r(a, b, place)"""
    table = Table(pipeline, query).put(1, g="x=1,y=2", n=7)
    assert table.rows() == [(1, "x", "1", "1", 7, 1, 1), (1, "y", "2", "2", 7, 1, 2)]


def test_where_guards_a_table_function(pipeline):
    table = Table(pipeline, "SELECT id, x FROM t, LATERAL f(n) s(x) WHERE x > 1 AND t.n <> 13", probe("f", "Series"))
    assert table.put(1, n=13).put(2, n=2).rows() == [(2, 2, 2)]


def test_rows_beyond_what_a_worker_holds_keep_their_order(pipeline):
    query = "SELECT id, count(*), sum(x - y) FROM t, LATERAL TABLE(f(n)) a(x), LATERAL TABLE(f(2)) b(y) GROUP BY id"
    table = Table(pipeline, query, probe("f", "Series"))
    for step in range(12):
        table.put(step % 5, n=20000 + step)
    wanted = [(id, 2 * row["n"], row["n"] * (row["n"] - 2)) for id, row in table.held.items()]
    assert [(id, count, int(total)) for id, count, total in table.rows()] == wanted


def test_equal_keys_share_a_group(pipeline):
    query = "SELECT d, f, count(*), count(DISTINCT d) AS kinds FROM t GROUP BY d, f"
    table = Table(pipeline, query, columns={"id": "INT NOT NULL", "d": "DECIMAL(5, 2)", "f": "DOUBLE"})
    assert [row[2:] for row in table.put(1, d="1.5", f=0.0).put(2, d="1.50", f=-0.0).rows()] == [(2, 1)]
    assert table.delete(1).delete(2).rows() == []


def test_a_chosen_key_may_pass_between_groups(pipeline):
    table = Table(pipeline, "SELECT g, min(id) AS first FROM t GROUP BY g", view={"primary-keys": "first"})
    table.put(1, g="a").put(2, g="b").rows()
    assert table.put(2, g="a").put(1, g="b").rows() == [("a", 2), ("b", 1)]
    assert [change["op"] for change in table.changes()[2:]] == ["d", "d", "c", "c"]


def test_a_column_that_was_only_null_may_turn_out_to_have_a_type(pipeline):
    table = Table(pipeline, "SELECT g, count(n) AS given, sum(n), max(n) FROM t GROUP BY g", columns=None)
    table.put(1, g="a", n=None).rows()
    assert [(g, given, int(total), high) for g, given, total, high in table.put(2, g="a", n=5).rows()] == [
        ("a", 1, 5, 5)
    ]


@pytest.mark.parametrize(
    "query, key",
    [
        ("SELECT g AS name, count(*) FROM t GROUP BY name", "name"),
        ("SELECT * FROM t, LATERAL TABLE(split(g, ',')) s", "id;pos"),
        ("SELECT id, x FROM t, UNNEST(list) x", "id;ordinal"),
        ("SELECT id, x, i FROM t, UNNEST(list) WITH ORDINALITY u(x, i)", "id;i"),
        ("SELECT g, top_n(n, 2) FROM t GROUP BY 1", "g;rank"),
        ("SELECT halves(n) FROM t", "ordinal"),
        ("SELECT DISTINCT g, n FROM t", "g;n"),
        ("SELECT ALL g, n, count(*) FROM t GROUP BY (g, n)", "g;n"),
        (
            "SELECT window_end, count(*) FROM TUMBLE(TABLE t, DESCRIPTOR(`at`), INTERVAL '1' DAY) GROUP BY window_start, window_end",
            "window_end",
        ),
        ("SELECT part FROM t, LATERAL TABLE(split(g, ','))", ""),
        ("SELECT count(*) FROM t GROUP BY g", ""),
    ],
)
def test_keys(pipeline, query, key):
    table = Table(pipeline, query, probe("halves", "Halves")).put(1, g="a,a", n=1)
    table.pipeline.blocks["sink"] = {}
    done = table.pipeline.edit(sink={"type": "values", "tables.exclude": "s.t"}).run()
    assert f"primaryKeys={key}," in done.stdout
    assert ("has no key" in done.stderr) == (not key)


@pytest.mark.parametrize(
    "query, words",
    [
        ("WITH RECURSIVE a AS (SELECT 1) SELECT * FROM a", "WITH RECURSIVE is not supported"),
        ("SELECT id FROM t FOR SYSTEM_TIME AS OF n", "FOR SYSTEM_TIME is not supported"),
        ("SELECT id FROM t MATCH_RECOGNIZE (ORDER BY n)", "MATCH_RECOGNIZE is not supported"),
        ("SELECT concat_agg(g ORDER BY g) FROM t", "ORDER BY in a call is for built-in aggregates"),
        ("SELECT last_value(g) FROM t", "give one, as in last_value(x ORDER BY id)"),
        ("SELECT array_agg(DISTINCT g ORDER BY n) FROM t", "ordered only by its value"),
        ("SELECT percentile_cont(1.5) WITHIN GROUP (ORDER BY n) FROM t", "between 0 and 1"),
        ("SELECT percentile_cont(n) WITHIN GROUP (ORDER BY n) FROM t", "must be a constant number"),
        ("SELECT percentile_cont(n) FROM t", "WITHIN GROUP (ORDER BY x)"),
        ("SELECT bool_or(n) FROM t", "takes a BOOLEAN, not BIGINT"),
        ("SELECT stddev(g) FROM t", "takes a number, not STRING"),
        ("SELECT json_objectagg(list VALUE n) FROM t", "a key in JSON cannot be ARRAY<INT>"),
        ("SELECT g, n FROM t GROUP BY g", "column n must be in GROUP BY"),
        ("SELECT lsit FROM t", "did you mean list"),
        ("SELECT t.nope FROM t", "t has no column nope"),
        ("SELECT id FROM t WHERE count(*) > 1", "cannot be in WHERE"),
        ("SELECT sum(count(*)) FROM t", "cannot be in another aggregate"),
        ("SELECT sum(g) FROM t", "takes a number"),
        ("SELECT listagg(g, g) FROM t", "constant STRING"),
        ("SELECT id + 1 FROM t", "needs a name"),
        ("SELECT min(n), min(id) FROM t", "two columns are called min"),
        ("SELECT id FROM t, UNNEST(list) u(id)", "id is ambiguous"),
        ("SELECT id FROM t, UNNEST(n)", "an ARRAY, a MAP or a JSON array"),
        ("SELECT id FROM t, LATERAL TABLE(splitt(g))", "did you mean split"),
        ("SELECT id FROM t, LATERAL TABLE(inc(n))", "not a table function"),
        ("SELECT top_n(n, 2) AS (a) FROM t", "needs 2 names"),
        ("SELECT top_n(n, id) FROM t", "n must be a constant"),
        ("SELECT top_n(n, 2).val AS v FROM t", "must stand alone"),
        ("SELECT count(*) FROM t GROUP BY TUMBLE(n, INTERVAL '1' DAY)", "needs a timestamp"),
        ("SELECT count(*) FROM t GROUP BY TUMBLE(`at`, INTERVAL '1' MONTH)", "fixed length"),
        ("SELECT count(*) FROM t GROUP BY HOP(`at`, INTERVAL '1' SECOND, INTERVAL '1' DAY)", "limit of 10000"),
        ("SELECT id, UUID() AS u FROM t", "UUID is not deterministic"),
        ("SELECT count(*), NOW() AS seen FROM t", "NOW is not deterministic"),
        ("SELECT sum(impure(n)) FROM t", "impure is not deterministic"),
        ("SELECT growing(n) FROM t", "growing has no retract"),
        ("SELECT count(*) FROM s.v", "is a view"),
    ],
)
def test_refusals_give_their_place(pipeline, query, words):
    table = Table(pipeline, query, probe("impure", "Impure"), probe("growing", "Growing"))
    (line,) = [line for line in table.pipeline.call("check", exit=78).stderr.splitlines() if words in line]
    assert "pipeline.yaml:" in line


def test_append_only_input_takes_what_cannot_retract(pipeline):
    entries = probe("impure", "Impure"), probe("growing", "Growing")
    table = Table(pipeline, "SELECT growing(impure(n)), min(n) FROM t", *entries, view={"append-only": True})
    assert table.put(1, n=3).put(2, n=2).rows() == [(5, 2)]
    assert table.put(3, n=4).rows() == [(9, 2)]
    assert "append-only" in table.delete(1).pipeline.run(exit=65).stderr


def test_the_example_runs_with_no_server():
    done = subprocess.run([ROOT / "examples/views/run.sh"], capture_output=True, text=True, check=True)
    latest = {
        name: (names, int(length)) for name, names, length in re.findall(r"after=\[(\w+), (\S+), (\d+)\]", done.stdout)
    }
    assert sum(len(names.split(",")) for names, _ in latest.values()) == 12
    assert all(len(names) == length for names, length in latest.values())


def test_a_filter_guards_the_argument_of_its_aggregate(pipeline):
    table = Table(pipeline, "SELECT sum(12 / n) FILTER (WHERE n <> 0), count(g) FILTER (WHERE n > 0) FROM t")
    assert table.put(1, g="a", n=0).put(2, g="a", n=4).put(3, n=6).put(4, g="a").rows() == [(5, 1)]


def test_the_rows_of_one_change_stay_together_across_chunks(pipeline):
    table = Table(pipeline, "SELECT id, x FROM t, UNNEST(list) AS u(x) WHERE 9000 / x > 3", skipping=True)
    table.put(1, list=[*range(2500, 0, -1)]).put(2, list=[*range(1500, -1, -1)]).put(3, list=[7])
    assert sorted(row[:2] for row in table.rows()) == [*((1, x) for x in range(1, 2251)), (3, 7)]


def test_unnest_of_a_json_array(pipeline):
    query = "SELECT id, e ->> 'sku' AS sku, e -> 'n' AS n FROM s.t, UNNEST(PARSE_JSON(g) -> 'items') AS u(e)"
    t = (
        Table(pipeline, query)
        .put(1, g='{"items": [{"sku": "a", "n": 2}, {"sku": "b"}, 7]}')
        .put(2, g='{"items": null}')
    )
    assert [row[:2] for row in t.put(3, g="{}").rows()] == [(1, "a"), (1, "b"), (1, None)]
    assert [row[:2] for row in t.put(1, g='{"items": [{"sku": "c"}]}').rows()] == [(1, "c")]
    assert "this JSON is not an array" in t.put(4, g='{"items": 5}').pipeline.run(exit=65).stderr
