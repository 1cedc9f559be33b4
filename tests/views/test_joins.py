"""Views that take a graph: what their SQL means, their keys, and what is refused. All from a file."""

import json
import subprocess
from collections import Counter

import pytest
from support.daemon import ROOT
from support.events import declared, event, feed
from udf.probe import causes, probe

from views.table import Table

OTHER = declared("s.u", id="INT NOT NULL", g="STRING", m="INT")


def joined(pipeline, query, *entries, other=OTHER, **more):
    """A Table, with s.u beside it."""
    table = Table(pipeline, query, *entries, **more)
    schema = [*table.pipeline.blocks["source"]["schema"], *filter(None, [other])]
    table.pipeline.edit(source={"schema": schema}, sink={"tables.exclude": "s.[tu]"})
    return table


def other(table, op, **row):
    feed(table.pipeline, event(op, "s.u", *([row] if op == "d" else [None, row])))
    return table


def test_a_batch_sends_one_change_for_each_row_that_differs(pipeline):
    table = joined(pipeline, "SELECT t.id, u.m FROM t LEFT JOIN u ON u.id = t.n").put(1, n=1).put(2, n=1).put(3)
    assert table.rows() == [(1, None), (2, None), (3, None)]
    other(other(table, "c", id=1, g="a", m=5), "c", id=1, g="b", m=6).put(3, g="unread").put(4).delete(4)
    assert table.rows() == [(1, 6), (2, 6), (3, None)]
    assert [change["op"] for change in table.changes()[3:]] == ["u", "u"]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(*), sum(n) FROM t",
        "SELECT count(*), sum(n) FROM (SELECT n FROM t) rows",
        "SELECT 1 AS one, n FROM t WHERE n > 4",
    ],
)
def test_a_table_needs_only_a_key_and_an_event_counts_once(pipeline, query):
    def row(id, n):
        return {"id": id, "g": None, "n": n, "at": None, "list": None}

    table = Table(pipeline, query)
    for _ in range(2):
        table.send("c", None, row(1, 9)).send("c", None, row(2, 3)).send("r", None, row(3, 1))
        table.send("u", None, row(1, 7)).send("d", {"id": 2}).send("d", row(3, 99))
        assert [(count, int(total)) for count, total in table.rows()] == [(1, 7)]
    assert [(count, int(total)) for count, total in table.send("u", row(1, 0), row(5, 8)).rows()] == [(1, 8)]


def test_plain_rows_with_a_key_are_upserts(pipeline):
    table = Table(pipeline, "SELECT g, count(*) FROM t GROUP BY g", columns={"id": "INT", "g": "STRING"})
    table.pipeline.edit(source={"format": "json"})
    feed(table.pipeline, {"id": 1, "g": "a"}, {"id": 2, "g": "a"}, {"id": 1, "g": "b"})
    assert table.rows() == [("a", 1), ("b", 1)]


def test_it_waits_for_a_table_whose_columns_are_unknown_and_follows_new_ones(pipeline):
    table = joined(
        pipeline, "SELECT t.g, u.* FROM t JOIN u ON u.id = t.id", other={"table": "s.u", "primary-keys": "id"}
    )
    assert table.put(1, g="a").put(2, g="b").rows() == [] and "waits for a row of u" in table.last.stderr
    assert other(table, "c", id=1, m=5).rows() == [("a", 1, 5)]
    assert other(table, "c", id=2, m=6.5, more="x").rows() == [("a", 1, 5, None), ("b", 2, 6.5, "x")]
    assert other(table, "d", id=1).rows() == [("b", 2, 6.5, "x")]


def test_one_side_is_truncated(pipeline):
    table = other(joined(pipeline, "SELECT t.id, m FROM u FULL JOIN t USING (g)"), "c", id=1, g="a", m=5)
    assert table.put(1, g="a").put(2, g="b").rows() == [(1, 5), (2, None)]
    assert table.truncate().put(3, g="c").rows() == [(3, None), (None, 5)]


def test_a_row_that_fails_only_on_the_way_is_no_failure(pipeline):
    query = "SELECT t.id, 12 / (t.n - u.m) AS share, (SELECT m FROM u WHERE g = t.g) FROM t JOIN u ON u.id = t.id"
    table = other(joined(pipeline, query).put(1, g="a", n=4), "c", id=1, g="a", m=1)
    assert table.rows() == [(1, 4, 1)]
    other(other(other(table.put(1, n=1), "c", id=2, g="a", m=9), "u", id=1, g="b", m=-2), "c", id=3, g="c", m=0)
    assert table.rows() == [(1, 4, 9)]
    assert "more than one row" in other(table, "u", id=3, g="a", m=0).pipeline.run(exit=65).stderr


@pytest.mark.parametrize(
    "query",
    [
        "SELECT t.id, 12 / m AS share FROM t JOIN u ON u.id = t.n",
        "SELECT t.id, 12 / m AS share FROM t JOIN u ON u.id = t.n AND 12 / m > t.id",
        "SELECT t.id, 12 / m AS share FROM t JOIN u ON u.id + 0 / m = t.n",
        "SELECT t.id, max(12 / m) AS share FROM t JOIN u ON u.id = t.n GROUP BY t.id",
    ],
)
def test_a_row_that_fails_is_left_out_until_it_is_mended(pipeline, query):
    table = joined(pipeline, query, skipping=True).put(1, n=1).put(2, n=2)
    assert other(other(table, "c", id=1, g=None, m=0), "c", id=2, g=None, m=3).rows() == [(2, 4)]
    assert table.put(3).rows() == [(2, 4)]
    assert other(table, "u", id=1, g=None, m=2).rows() == [(1, 6), (2, 4)]
    (cause,) = causes(table.pipeline)
    assert "view s.v" in cause and "division by zero" in cause


def test_every_kind_of_function_works_between_joins(pipeline):
    query = """SELECT g, place, inc(score) AS score, parts FROM
                 (SELECT u.g, top_n(n, 2) AS (place, score) FROM t JOIN u ON inc(u.id) = t.id GROUP BY u.g) best
               NATURAL JOIN (SELECT g, concat_agg(part) AS parts FROM u, LATERAL TABLE(split(g, ',')) GROUP BY g) named
               WHERE score > (SELECT weighted_avg(m, 1) FROM u)"""
    table = joined(pipeline, query).put(2, n=7).put(3, n=9).put(4, n=1)
    for id in 1, 2, 3:
        other(table, "c", id=id, g="b,a", m=5)
    assert table.rows() == [("b,a", 1, 10, "a,a,a,b,b,b"), ("b,a", 2, 8, "a,a,a,b,b,b")]
    assert other(table, "d", id=2).rows() == [("b,a", 1, 8, "a,a,b,b")]


def test_an_asynchronous_function_works_below_and_above_a_join(pipeline):
    query = """SELECT t.id, a.text, b.text AS other, rank() OVER (ORDER BY b.text)
               FROM (t CROSS JOIN LATERAL TABLE(slow(n)) a) JOIN u ON CAST(u.id AS STRING) = a.text,
                    LATERAL TABLE(slow(t.n + m)) b"""
    table = joined(pipeline, query, probe("slow", "SlowRows")).put(1, n=100).put(2, n=103)
    other(other(table, "c", id=100, g=None, m=9), "c", id=103, g=None, m=3)
    assert table.rows() == [(1, "100", "109", 2), (2, "103", "106", 1)]
    assert other(table, "u", id=100, g=None, m=0).delete(2).rows() == [(1, "100", "100", 1)]


def test_a_change_fans_out_over_more_state_than_the_memory_budget(pipeline):
    query = "SELECT t.id, CHAR_LENGTH(t.g || u.g) AS size FROM t JOIN u ON u.id = t.n"
    table = other(joined(pipeline, query, **{"view-memory-mib": 16}), "c", id=1, g="", m=0)
    for id in range(2200):
        table.put(id, g=f"{id:4000}", n=1)
    assert Counter(size for _, size in table.rows()) == {4000: 2200}
    assert Counter(size for _, size in other(table, "u", id=1, g="x", m=0).rows()) == {4001: 2200}
    assert json.loads(table.pipeline.call("status", "--json").stdout)["flows"][0]["state_bytes"] > 16 << 20


@pytest.mark.parametrize(
    "query, wanted",
    [
        ("SELECT DISTINCT ON (g) g, id FROM t ORDER BY g, n DESC", [("a", 2), ("b", 3)]),
        ("SELECT DISTINCT count(*) > 0 AS any FROM t GROUP BY g", [(True,)]),
        (
            "SELECT id, label FROM t JOIN (VALUES ('a', 'first'), ('c', NULL)) v(g, label) USING (g)",
            [(1, "first"), (2, "first")],
        ),
        ("SELECT 0 AS id UNION ALL SELECT max(id) FROM t UNION ALL SELECT NULL", [(0,), (3,), (None,)]),
        ("SELECT id FROM t WHERE EXISTS (SELECT 1 FROM UNNEST(t.list) e WHERE e > t.id)", [(1,)]),
        (
            "SELECT a.id, a.g, count(b.id) FROM t a LEFT JOIN t b ON b.id > a.id GROUP BY a.id",
            [(1, "a", 2), (2, "a", 1), (3, "b", 0)],
        ),
        (
            "SELECT a.id, b.id AS top FROM t a LEFT JOIN t b ON b.g = a.g AND b.n = (SELECT max(n) FROM t WHERE g = b.g)",
            [(1, 2), (2, 2), (3, 3)],
        ),
        (
            "SELECT id, count(*) OVER w AS near FROM t WINDOW w AS (ORDER BY `at` RANGE INTERVAL '5' MINUTE PRECEDING)",
            [(1, 1), (2, 2), (3, 1)],
        ),
        ("SELECT g, rank() OVER (ORDER BY count(*) DESC) FROM t GROUP BY g", [("a", 1), ("b", 2)]),
        ("SELECT id, concat_agg(g) OVER () AS gs FROM t WHERE id > 1", [(2, "a,b"), (3, "a,b")]),
        (
            "SELECT id, last_value(id) OVER (ORDER BY n ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM t",
            [(1, 2), (2, 2), (3, 2)],
        ),
        (
            "SELECT EXTRACT(MINUTE FROM window_end) AS ends, count(*) FROM TABLE(CUMULATE(TABLE t, DESCRIPTOR(`at`), INTERVAL '4' MINUTE, INTERVAL '12' MINUTE)) GROUP BY window_start, window_end",
            [(12, 2), (24, 1), (4, 1), (8, 2)],
        ),
        (
            "SELECT EXTRACT(MINUTE FROM TUMBLE_END(a.`at`, INTERVAL '10' MINUTE)) AS ends, count(*) FROM t a, t b GROUP BY TUMBLE(a.`at`, INTERVAL '10' MINUTE)",
            [(10, 6), (30, 3)],
        ),
        (
            "SELECT id, EXTRACT(MINUTE FROM window_end) AS ends FROM TABLE(SESSION(TABLE t, DESCRIPTOR(`at`), INTERVAL '5' MINUTE))",
            [(1, 11), (2, 11), (3, 25)],
        ),
        (
            "SELECT MINUTE(window_end) AS ends, count(*), min(MINUTE(window_end) - n) AS least FROM TABLE(SESSION(TABLE t, DESCRIPTOR(`at`), INTERVAL '5' MINUTE)) GROUP BY window_start, window_end",
            [(11, 2, 3), (25, 1, 23)],
        ),
        (
            "SELECT MINUTE(window_end) AS ends, count(*) FROM TABLE(SESSION(TABLE t, DESCRIPTOR(`at`), INTERVAL '5' MINUTE)) WHERE id <> 2 GROUP BY window_start, window_end",
            [(11, 1), (25, 1)],
        ),
    ],
)
def test_queries(pipeline, query, wanted):
    table = Table(pipeline, query).put(1, g="a", n=1, at="2031-01-01 00:01:00", list=[0, 2])
    table.put(2, g="a", n=8, at="2031-01-01 00:06:00", list=[2]).put(3, g="b", n=2, at="2031-01-01 00:20:00")
    assert table.rows() == wanted


def test_large_partitions_and_keys(pipeline):
    """Each is larger than what one entry, one page or one run holds."""
    query = """SELECT t.id, count(*) OVER (ORDER BY t.id ROWS 1500 PRECEDING) AS near, rank() OVER (ORDER BY t.id DESC), m
               FROM t LEFT JOIN u ON u.g = t.g AND m < t.id"""
    table = joined(pipeline, query)
    for id in range(2600):
        table.put(id, g="a")
    table.rows()
    other(table, "c", id=1, g="a", m=100).delete(1300)
    ids = sorted(table.held)
    assert sorted(table.rows(), key=lambda row: row[0]) == [
        (id, min(place, 1500) + 1, len(ids) - place, 100 if id > 100 else None) for place, id in enumerate(ids)
    ]


def test_sessions_grow_merge_and_split(pipeline):
    query = """SELECT g, MINUTE(window_start) AS starts, MINUTE(window_end) AS ends, count(*)
               FROM TABLE(SESSION(TABLE t PARTITION BY g, DESCRIPTOR(`at`), INTERVAL '5' MINUTE))
               GROUP BY g, window_start, window_end"""
    table = Table(pipeline, query)
    for id, (g, minute) in enumerate([("a", 1), ("a", 9), ("a", 9), ("b", 5)]):
        table.put(id, g=g, at=f"2031-01-01 00:{minute:02}:00")
    assert table.rows() == [("a", 1, 6, 1), ("a", 9, 14, 2), ("b", 5, 10, 1)]
    assert table.put(3, g="a").put(4, g="a", at="2031-01-01 00:12:00").rows() == [("a", 1, 17, 5)]
    assert table.delete(3).delete(4).rows() == [("a", 1, 6, 1), ("a", 9, 14, 2)]


@pytest.mark.parametrize("kind", ["JOIN", "LEFT JOIN", "FULL JOIN"])
@pytest.mark.parametrize("condition", ["", "AND t.n <> u.m"])
def test_append_only_rows_share_a_key(pipeline, kind, condition):
    """There are more than one page of them, and some are alike."""
    table = joined(pipeline, f"SELECT t.n, u.m FROM t {kind} u ON u.g = t.g {condition}", view={"append-only": True})
    numbers = [id // 2 if id % 3 else 7 for id in range(1500)]
    for id, n in enumerate(numbers):
        table.put(id, g="a", n=n)
        if id == 700:
            other(table, "c", id=1, g="a", m=7).rows()
    pairs = [(n, m) for n in numbers for m in (7, 8) if not condition or n != m]
    assert other(table, "c", id=2, g="a", m=8).rows() == sorted(pairs, key=str)


def test_an_append_only_top_keeps_only_its_own_rows(pipeline):
    table = Table(
        pipeline, "SELECT id, REPEAT('x', 200) AS filler FROM t ORDER BY n DESC LIMIT 3", view={"append-only": True}
    )
    for id in range(2000):
        table.put(id, n=id * 7919 % 2003)
    assert {row[0] for row in table.rows()} == set(sorted(table.held, key=lambda id: table.held[id]["n"])[-3:])
    status = json.loads(table.pipeline.call("status", "--json").stdout)
    assert 0 < status["flows"][0]["state_bytes"] < 3000
    assert "append-only" in table.delete(5).pipeline.run(exit=65).stderr


@pytest.mark.parametrize(
    "query, key",
    [
        ("SELECT t.id, m FROM t JOIN u ON u.id = t.n", "id"),
        ("SELECT u.id, m FROM t JOIN u ON u.id = t.id", "id"),
        ("SELECT t.id, u.id AS other FROM t LEFT JOIN u ON u.g = t.g", "id;other"),
        ("SELECT t.id FROM t JOIN u ON u.g = t.g", ""),
        ("SELECT t.id, m FROM t JOIN u ON u.id = CAST(t.n AS FLOAT)", "id"),
        ("SELECT id FROM t WHERE g NOT IN (SELECT g FROM u)", "id"),
        (
            "SELECT g, n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY g ORDER BY n) AS place FROM t) WHERE place = 1",
            "g",
        ),
        ("SELECT g FROM t UNION SELECT g FROM u", "g"),
        ("SELECT id FROM t UNION ALL SELECT id FROM u", ""),
    ],
)
def test_keys(pipeline, query, key):
    table = joined(pipeline, query).put(1)
    table.pipeline.blocks["sink"] = {}
    done = table.pipeline.edit(sink={"type": "values", "tables.exclude": "s.[tu]"}).run()
    assert f"primaryKeys={key}," in done.stdout
    assert ("has no key" in done.stderr) == (not key)


def test_check_prints_the_plan_and_its_state(pipeline):
    query = "SELECT u.g, max(n) FROM u, t WHERE t.id = u.m AND n > 0 AND t.id > (SELECT min(id) FROM t) GROUP BY 1"
    assert (
        joined(pipeline, query)
        .pipeline.call("check")
        .stderr.count(
            """view s.v, step  1:  group by u.g; keeps each group, and each value of max(n)
view s.v, step  2:    filter by t.id > (SELECT min(id) FROM t)
view s.v, step  3:      left join; keeps both sides, and has no equality, so a change meets every row of the other side
view s.v, step  4:        join on t.id = u.m; keeps both sides
view s.v, step  5:          read s.u; keeps each row
view s.v, step  6:          filter by n > 0
view s.v, step  7:            read s.t; keeps each row
view s.v, step  8:        aggregate all rows; keeps one group, and each value of min(id)
view s.v, step  9:          read s.t; keeps each row
"""
        )
    )


REFUSALS = [
    ("SELECT id FROM t, u", "column id is ambiguous"),
    ("SELECT t.id FROM t JOIN u ON u.mm = 1", "u has no column mm"),
    ("SELECT x.m FROM t, u", "FROM has nothing called x"),
    ("SELECT 1 AS one FROM t, t", "t is in FROM twice"),
    ("SELECT t.id, u.id FROM t, u", "two columns are called id"),
    ("SELECT m + 1 FROM t, u", "needs a name"),
    ("SELECT m, count(*) FROM t, u GROUP BY t.id", "column u.m must be in GROUP BY"),
    ("SELECT m FROM t JOIN u ON u.g = t.id", "no common type"),
    ("SELECT g FROM t UNION SELECT m FROM u", "has no common type"),
    ("SELECT g FROM t UNION SELECT g, m FROM u", "give 1 and 2 columns"),
    ("SELECT (SELECT g, m FROM u) FROM t", "must give 1 column"),
    ("SELECT id FROM t WHERE rank() OVER () = 1", "cannot be in WHERE"),
    ("SELECT listagg(g) OVER (ORDER BY id) FROM t", "computed anew for each row"),
    ("SELECT lag(g, n) OVER (ORDER BY id) FROM t", "takes a whole number"),
    ("SELECT sum(n) OVER (ORDER BY g RANGE 1 PRECEDING) FROM t", "a RANGE frame measures"),
    ("SELECT m FROM t JOIN u ON u.g = UUID() || t.g", "UUID is not deterministic"),
    ("SELECT m, impure(n) FROM t, u", "impure is not deterministic"),
    (
        "SELECT m FROM t LEFT JOIN u ON EXISTS (SELECT 1 FROM u w WHERE w.id = t.id AND w.m = u.m)",
        "only one side of the join",
    ),
    ("SELECT (SELECT count(*) FROM u WHERE u.m = CAST(t.n AS DATE)) AS c FROM t", "cannot"),
    ("SELECT * FROM w", "write its whole name"),
]


def test_refusals_give_their_place_and_reason(pipeline):
    table = joined(pipeline, "SELECT 1", probe("impure", "Impure"))
    views = [{"name": f"s.v{i}", "query": query} for i, (query, _) in enumerate(REFUSALS)]
    said = (
        table.pipeline.edit(view=[*views, {"name": "s.w", "query": "SELECT id FROM t"}]).call("check", exit=78).stderr
    )
    errors = [line for line in said.splitlines() if line.startswith("error") and "pipeline.yaml:" in line]
    assert len(errors) == len(REFUSALS), said
    for line, (_, words) in zip(errors, REFUSALS, strict=True):
        assert words in line


@pytest.mark.parametrize(
    "views, words",
    [
        ({"s.a": "SELECT * FROM s.b", "s.b": "SELECT * FROM s.a"}, "reads itself"),
        ({"t": "SELECT id FROM s.t", "s.b": "SELECT * FROM t"}, "may mean a view or the table s.t"),
        (
            {"s.v0": "SELECT id FROM t", **{f"s.v{i + 1}": f"SELECT a.id FROM s.v{i} a, s.v{i} b" for i in range(30)}},
            "limit of",
        ),
        ({"s.a": "SELECT * FROM " + "(SELECT * FROM " * 40 + "t" + ") x" * 40}, "limit of 32 levels"),
        ({"s.a": "SELECT g FROM t GROUP BY CUBE(" + ", ".join(["g"] * 70) + ")"}, "limit of 256"),
    ],
)
def test_circles_and_limits(pipeline, views, words):
    made = Table(pipeline, "SELECT 1").pipeline.edit(
        view=[{"name": name, "query": query} for name, query in views.items()]
    )
    assert words in made.call("check", exit=78).stderr


def test_a_star_leaves_out_what_a_rule_withholds_and_an_error_does_not_quote_it(pipeline):
    table = joined(pipeline, "SELECT * FROM (SELECT * FROM u) u JOIN (SELECT id, n FROM t) t USING (id)").put(1, n=2)
    table.pipeline.edit(transform=[{"source-table": "s.u", "projection": "id, m"}])
    assert other(table, "c", id=1, g="hunter2", m=3).rows() == [(1, 3, 2)]
    query = "SELECT CAST(name AS INT) AS number FROM (SELECT DISTINCT g AS name FROM u) names, t"
    table.pipeline.edit(view=[{"name": "s.w", "query": query, "rebuild": "empty"}])
    said = other(table.put(2), "c", id=2, g="hunter2", m=3).pipeline.run(exit=65).stderr
    assert "view s.w" in said and "hunter2" not in said


def test_a_view_of_the_last_release_believes_the_old_rows_that_it_does_not_have(pipeline):
    """A view with no groups has no state in that release, as here once its state is lost."""
    table = Table(pipeline, "SELECT id, n FROM t WHERE n > 1").put(1, n=2).put(2, n=3)
    table.rows()
    for file in table.pipeline.state.glob("*/views.db*"):
        file.unlink()
    gone = table.held[2]
    assert table.put(1, n=0).delete(2).send("d", gone).put(3, n=5).send("c", None, table.held[3]).rows() == [(3, 5)]


def test_the_example_keeps_documents_and_a_leaderboard():
    done = subprocess.run([ROOT / "examples/joins/run.sh"], capture_output=True, text=True, check=True)
    first, later = done.stdout.split("double in price")
    assert "[1, 1, Ada Byron, 21.00]" in first and "after=[2, 1, Alan Turing, 36.00]" in later
    assert '"Ada Lovelace"' in later and '"ink"' in later


def test_two_columns_with_one_value_are_two_keys_of_a_grouping_set(pipeline):
    table = joined(
        pipeline, "SELECT a, b, GROUPING(a, b) AS g FROM (SELECT n AS a, n AS b FROM t) x GROUP BY CUBE(a, b)"
    )
    rows = sorted(table.put(1, n=7).rows(), key=lambda row: row[2])
    assert rows == [(7, 7, 0), (7, None, 1), (None, 7, 2), (None, None, 3)]
