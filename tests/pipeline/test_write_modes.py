"""write-mode soft-delete, history and append, from PostgreSQL into each kind of SQL sink."""

import itertools
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

PRICES = "create table t(id int primary key, n int); insert into t values (1, 10), (2, 20)"
NOTES = "create table t(id int primary key, n int, body text)"
LARGE = "(select string_agg(md5(g::text), '') from generate_series(1, 400) g)"


class Job:
    def __init__(self, made, source, query):
        self.made, self.source, self.query = made, source, query

    def apply(self, *transactions):
        self.source.sql(*transactions)
        return self.made.run()

    def resnapshot(self, *more):
        self.made.call("resnapshot", "t", *more)
        return self.made.run()

    def versions(self, columns="n", table="t", key="id"):
        """For each key, its versions in order, with None where a row was absent. The periods must not overlap."""
        rows = self.query(f"select {key}, _valid_from, _valid_to, {columns} from {table} order by 1, 2")
        found = {}
        for id, group in itertools.groupby(rows, lambda row: row[0]):
            group = list(group)
            found[id] = []
            for (_, began, ended, *values), following in itertools.zip_longest(group, group[1:]):
                assert ended is None or began < ended, group
                assert following is None or (ended is not None and ended <= following[1]), group
                found[id].append(values[0] if len(values) == 1 else tuple(values))
                if ended is not None and (following is None or ended < following[1]):
                    found[id].append(None)
        return found

    def changes(self, columns="id, n", table="t"):
        return self.query(f"select _op, {columns} from {table} order by _position")

    def verify(self):
        assert "differences: 0" in self.made.call("verify").stderr


@pytest.fixture
def start(pipeline, source, sink, request):
    def make(mode, setup=PRICES, rule=None, **blocks):
        source.sql(setup)
        in_sqlite = getattr(request, "param", None) == "sqlite"
        made = pipeline(
            source=source.as_source(),
            sink={"type": "sqlite", "path": "out.db"} if in_sqlite else sink.as_sink(),
            **{"transform": [{"source-table": "public.t", "write-mode": mode, **(rule or {})}], **blocks},
        )

        def query(sql):
            with closing(sqlite3.connect(made.folder / "out.db")) as database:
                return database.execute(sql).fetchall()

        made.run()
        return Job(made, source, query if in_sqlite else sink.sql)

    return make


in_each_sink = pytest.mark.parametrize("start", ["postgres", "sqlite"], indirect=True)


@in_each_sink
def test_soft_delete_keeps_the_last_values_and_the_first_time(start):
    job = start("soft-delete", PRICES + ", (3, 30), (4, 40)")
    job.apply("update t set n = 11 where id = 1", "delete from t where id < 3", "insert into t values (2, 21)")
    times = job.query("select _deleted_at from t where id = 1")
    job.apply("update t set id = 5 where id = 4", "alter table t alter n type bigint using n + 0")
    job.verify()
    assert job.query("select id, n, _deleted_at is null from t order by 1") == [
        (1, 11, False),
        (2, 21, True),
        (3, 30, True),
        (5, 40, True),
    ]
    job.apply("truncate t; insert into t values (3, 31)")
    assert job.query("select id, n from t where _deleted_at is null") == [(3, 31)]
    assert job.query("select _deleted_at from t where id = 1") == times
    assert job.query("select count(*) from t") == [(4,)]


@in_each_sink
def test_soft_delete_marks_one_of_equal_rows(start):
    job = start(
        "soft-delete", "create table t(n int); alter table t replica identity full; insert into t values (1), (1)"
    )
    job.apply("delete from t where ctid = '(0,1)'", "update t set n = 2")
    job.resnapshot()
    assert job.query("select n, _deleted_at is null from t order by 1") == [(1, False), (2, True)]


@in_each_sink
def test_history_has_each_committed_version(start):
    job = start("history")
    job.apply(
        "update t set n = 11 where id = 1",
        "update t set n = 99 where id = 1; update t set n = 12 where id = 1",
        "update t set n = n",
        "update t set n = 99 where id = 1; update t set n = 12 where id = 1",
        "delete from t where id = 1; insert into t values (1, 12)",
        "insert into t values (3, 30); delete from t where id = 3",
        "delete from t where id = 2",
        "insert into t values (2, 21)",
        "update t set id = 4 where id = 2",
    )
    wanted = {1: [10, 11, 12], 2: [20, None, 21, None], 4: [21]}
    assert job.versions() == wanted
    job.apply("alter table t alter n type numeric(9, 2) using n + 0")
    job.resnapshot()
    assert job.versions("cast(n as int)") == wanted
    job.verify()


@in_each_sink
def test_history_keeps_a_dropped_column_unless_the_file_says_otherwise(start):
    job = start(
        "history", "create table t(id int primary key, n int, a int not null, b int); insert into t values (1, 1, 2, 3)"
    )
    job.apply("alter table t drop a", "update t set n = 2", "update t set n = n")
    assert job.versions("n, a") == {1: [(1, 2), (2, None)]}
    job.verify()
    job.made.edit(pipeline={"schema.change.behavior": "evolve"})
    job.apply("alter table t drop b", "update t set n = 3")
    assert len(job.query("select * from t")[0]) == len(["id", "n", "a", "_valid_from", "_valid_to"])


def test_history_has_the_times_of_the_commits(start, source):
    job = start("history")
    before = source.value("select clock_timestamp()")
    source.sql("update t set n = 11 where id = 1")
    after = source.value("select clock_timestamp()")
    job.made.run()
    assert before <= job.query("select _valid_from from t where n = 11")[0][0] <= after


@in_each_sink
def test_history_through_truncate_and_unseen_changes(start):
    job = start("history", PRICES + ", (3, 30)")
    job.apply("insert into t values (4, 40); truncate t; insert into t values (1, 10), (2, 21)")
    assert job.versions() == {1: [10], 2: [20, 21], 3: [30, None]}
    job.apply("alter table t alter n type bigint using case id when 1 then 11 else n end")
    assert job.versions() == {1: [10, 11], 2: [20, 21], 3: [30, None]}
    job.apply("drop table t; create table t(id int primary key, n bigint); insert into t values (2, 21)")
    assert job.versions() == {1: [10, 11, None], 2: [20, 21], 3: [30, None]}
    job.resnapshot("--replace")
    assert job.versions() == {2: [21]}


@in_each_sink
def test_history_through_schema_changes(start):
    job = start("history")
    job.apply("alter table t add tenant int not null default 7", "alter table t rename n to m", "update t set m = m")
    job.apply("alter table t drop constraint t_pkey, add primary key (tenant, id)", "update t set m = 11 where id = 1")
    assert job.versions("m, tenant") == {1: [(10, 7), (11, 7)], 2: [(20, 7)]}
    job.verify()


@pytest.mark.parametrize("mode", ["history", "append"])
def test_a_large_value_is_the_one_that_the_row_had_then(start, mode):
    job = start(mode, f"create table t(id int primary key, n int, body text); insert into t values (1, 1, {LARGE})")
    job.apply("update t set n = 2", "update t set body = 'short'")
    assert job.query("select n, length(body) from t order by 1, 2 desc") == [(1, 12800), (2, 12800), (2, 5)]


def test_a_renamed_table_takes_its_history_along(start):
    rule = {"source-table": "public.(t|u)", "projection": "id * 2 AS id, n", "primary-keys": "id"}
    job = start("history", rule=rule, route=[{"source-table": "public.(t|u)", "sink-table": "public.kept"}])
    job.apply("alter table t rename to u", "update u set n = 11 where id = 1")
    assert job.versions(table="kept") == {2: [10, 11], 4: [20]}


@pytest.mark.parametrize("mode, key", [("history", "id"), ("append", "id"), ("mirror", "n")])
def test_a_dropped_table_leaves_no_rows_in_the_local_state(start, mode, key):
    def state_bytes():
        job.apply("update other set n = n + 1")
        status = json.loads(job.made.call("status", "--json").stdout)
        return status["metrics"]["tailrace_view_state_bytes"][0]["value"]

    rows = "create table t(id int primary key, n int); alter table t replica identity full;"
    rows += "insert into t select g, g from generate_series(1, {}) g"
    rules = [
        {"source-table": "public.t", "write-mode": mode, "primary-keys": key, "optional": True},
        {"source-table": "public.other", "write-mode": "append"},
    ]
    other = "; create table other(id int primary key, n int); insert into other values (1, 1)"
    job = start(mode, rows.format(500) + other, transform=rules)
    full = state_bytes()
    job.apply("drop table t")
    assert state_bytes() < full / 10
    job.apply(rows.format(1))
    if mode == "append":
        assert job.changes()[-2:] == [("truncate", None, None), ("read", 1, 1)]
    else:
        assert job.query("select id from t" + " where _valid_to is null" * (mode == "history")) == [(1,)]


def test_history_of_a_deferrable_key(start):
    job = start(
        "history", PRICES.replace("primary key", "primary key deferrable") + "; alter table t replica identity full"
    )
    job.apply("update t set id = 3 - id")
    assert job.versions() == {1: [10, 20], 2: [20, 10]}


def test_history_of_a_view_has_each_transaction(start):
    view = {"name": "public.v", "query": "SELECT id % 2 AS odd, sum(n) AS n FROM public.t GROUP BY id % 2"}
    job = start("mirror", PRICES + "; alter table t replica identity full", view=[{**view, "write-mode": "history"}])
    job.apply("insert into t values (3, 1), (5, 1)", "insert into t values (7, 1)", "delete from t where id = 2")
    job.resnapshot()
    assert job.versions(table="v", key="odd") == {0: [20, None], 1: [10, 12, 13]}


def test_history_of_a_join_has_each_transaction(start):
    query = "SELECT t.id, t.n * r.factor AS n FROM public.t t JOIN public.rates r ON r.id = t.id % 2"
    rates = "; create table rates(id int primary key, factor int); insert into rates values (0, 1), (1, 1)"
    view = {"name": "public.v", "query": query, "primary-keys": "id", "write-mode": "history"}
    job = start("mirror", PRICES + rates, view=[view])
    job.apply(
        "update t set n = 11 where id = 1; update rates set factor = 2 where id = 1",
        "update rates set factor = 3 where id = 1",
        "delete from rates where id = 0",
    )
    job.resnapshot()
    assert job.versions(table="v") == {1: [10, 22, 33], 2: [20, None]}


def test_merged_tables_share_a_history(start):
    rule = {"source-table": r"public.t\.*", "projection": "*, __table_name__ AS origin", "primary-keys": "origin, id"}
    job = start(
        "history",
        PRICES + "; create table t2(id int primary key, n int); insert into t2 values (1, 50)",
        rule,
        route=[{"source-table": r"public.t\.*", "sink-table": "public.every"}],
    )
    job.apply("update t2 set n = 51", "truncate t", "insert into t values (1, 11)")
    job.resnapshot()
    assert job.versions(table="every", key="origin || id") == {"t1": [10, None, 11], "t2": [20, None], "t21": [50, 51]}
    job.made.call("drop")
    job.made.run()
    assert job.query("select origin, n from every where _valid_to is null order by 1") == [("t", 11), ("t2", 51)]


@pytest.mark.parametrize("failpoint", ["views-after-commit", "before-commit", "after-commit"])
@pytest.mark.parametrize("mode", ["history", "append"])
def test_a_crash_adds_and_loses_nothing(start, source, mode, failpoint):
    job = start(mode)
    source.sql("update t set n = 11 where id = 1", "update t set n = 12 where id = 1")
    assert job.made.run(exit=None, env={"TAILRACE_FAILPOINT": f"{failpoint}:1"}).returncode != 0
    job.made.run()
    assert job.query("select id, n from t order by 1, 2") == [(1, 10), (1, 11), (1, 12), (2, 20)]


def test_a_history_that_has_lost_its_state_waits_for_the_user(start, source):
    job = start("history")
    source.sql("update t set n = 11 where id = 1")
    shutil.rmtree(job.made.state)
    assert "use that run's --state-dir" in job.made.run(exit=78).stderr
    job.resnapshot()
    job.apply("update t set n = 12 where id = 1")
    assert job.versions() == {1: [10, 11, 12], 2: [20, 20]}


@in_each_sink
def test_append_has_each_change(start):
    job = start("append")
    job.apply(
        "update t set n = 11 where id = 1; update t set n = 12 where id = 1",
        "delete from t where id = 2",
        "update t set id = 3 where id = 1",
        "truncate t",
        "insert into t values (1, 1), (2, 2)",
    )
    job.apply("drop table t; create table t(id int primary key, n int); insert into t values (1, 1), (4, 4)")
    assert job.changes() == [
        *[("read", 1, 10), ("read", 2, 20), ("update", 1, 11), ("update", 1, 12), ("delete", 2, 20)],
        *[("delete", 1, 12), ("insert", 3, 12), ("truncate", None, None), ("insert", 1, 1), ("insert", 2, 2)],
        *[("read", 4, 4), ("delete", 2, 2)],
    ]
    job.resnapshot("--replace")
    assert job.changes() == [("read", 1, 1), ("read", 4, 4)]


def test_append_says_nothing_of_rows_that_never_passed_the_filter(start):
    job = start("append", rule={"filter": "n < 15"})
    job.apply("update t set n = 21 where id = 2", "update t set n = 30 - n")
    assert job.changes() == [("read", 1, 10), ("delete", 1, 10), ("insert", 2, 9)]


def test_a_copy_fills_an_append_table_that_was_dropped_at_the_sink(start, sink):
    job = start("append")
    sink.sql("drop table t")
    job.resnapshot()
    assert job.changes() == [("truncate", None, None), ("read", 1, 10), ("read", 2, 20)]


def test_append_starts_over_under_another_key(start):
    setup = "create table t(id int primary key, n int); alter table t replica identity full"
    job = start("append", f"{setup}; insert into t values (1, 10), (2, 20)", rule={"primary-keys": "n"})
    job.apply("update t set id = 3 where id = 1")
    job.made.edit(transform=[{"source-table": "public.t", "write-mode": "append"}]).run()
    changes = job.changes()
    assert changes[2:4] == [("update", 3, 10), ("truncate", None, None)]
    assert sorted(changes[4:]) == [("read", 2, 20), ("read", 3, 10)]


def test_append_with_no_key(start):
    job = start("append", "create table t(n int); alter table t replica identity full; insert into t values (1)")
    job.apply("update t set n = 2")
    job.resnapshot()
    assert job.changes("n") == [("read", 1), ("delete", 1), ("insert", 2), ("truncate", None), ("read", 2)]


@in_each_sink
@pytest.mark.parametrize("mode", ["soft-delete", "history", "append"])
def test_a_mirror_can_take_a_write_mode_but_not_lose_it(start, mode):
    job = start("mirror")
    job.made.edit(transform=[{"source-table": "public.t", "write-mode": mode}]).run()
    job.apply("delete from t where id = 1")
    assert job.query("select distinct id from t order by 1") == [(1,), (2,)]
    job.made.edit(transform=[{"source-table": "public.t"}])
    assert f"were written as {mode}" in job.made.call("check", exit=78).stderr
    job.made.run(exit=78)
    job.resnapshot("--replace")
    assert job.query("select * from t") == [(2, 20)]


@pytest.mark.parametrize(
    "ddl, rule",
    [
        ("alter table t add id2 serial, drop constraint t_pkey, add primary key (id2)", {}),
        ("select", {"projection": "id + 100 AS id, n", "primary-keys": "id"}),
        ("alter table t replica identity full", {"projection": "n AS id, n", "primary-keys": "id"}),
    ],
)
def test_a_new_key_does_not_double_the_kept_rows(start, source, ddl, rule):
    job = start("soft-delete")
    source.sql(ddl)
    job.made.edit(transform=[{"source-table": "public.t", "write-mode": "soft-delete", **rule}])
    assert "add each row a second time" in job.made.run(exit=78).stderr
    job.resnapshot("--replace")
    assert job.query("select n from t order by 1") == [(10,), (20,)]


@pytest.mark.parametrize(
    "setup, rule, words",
    [
        ("create table t(n int); alter table t replica identity full", {"write-mode": "history"}, "needs a key"),
        ("create table t(id int primary key, _op int)", {"write-mode": "append"}, "has one of that name"),
        (PRICES, {"write-mode": "soft-delete", "filter": "n > 1"}, "REPLICA IDENTITY FULL"),
        (NOTES, {"write-mode": "history", "filter": "n > 1"}, "a version could get a later one"),
        (NOTES, {"write-mode": "append", "projection": "id, CONCAT(n, body) AS c"}, "a version could get a later one"),
        (PRICES, {"write-mode": "history", "converter-after-transform": "SOFT_DELETE"}, "leave the converter out"),
    ],
)
def test_what_a_write_mode_cannot_do_is_refused(pipeline, source, sink, setup, rule, words):
    source.sql(setup)
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=[{"source-table": "public.t", **rule}])
    assert words in made.call("check", exit=78).stderr


def test_verify_finds_a_current_version_that_is_missing_or_left_open(start, sink):
    job = start("history")
    job.apply("update t set n = 11 where id = 1", "delete from t where id = 2")
    sink.sql("delete from t where n = 11", "update t set _valid_to = null where id = 2")
    assert "differences: 2" in job.made.call("verify", exit=None).stderr
    job.resnapshot()
    job.verify()


def test_a_version_never_gets_a_later_large_value(pipeline, source, sink):
    source.sql(NOTES, f"insert into t values (1, 0, 'a' || {LARGE})")
    rule = {"source-table": "public.t", "write-mode": "history", "projection": "id, n, LEFT(body, 1) AS initial"}
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=[rule])
    made.run()
    source.sql("update t set n = 1", "update t set id = 2", f"update t set body = 'b' || {LARGE}")
    made.run()
    versions = sink.sql("select id, n, initial from t order by _valid_from, id")
    assert versions == [(1, 0, "a"), (1, 1, "a"), (2, 1, "a"), (2, 1, "b")]
