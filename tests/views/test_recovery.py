"""Crashes, edits and lost state."""

import json
import re
import resource
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
from support.stores import raise_version
from udf.probe import compile_library

from views.table import Table

BY_GROUP = "SELECT g, count(*) AS n, max(n) AS high FROM public.t GROUP BY g"
SETUP = """
create table t(id int primary key, g int, n int);
alter table t replica identity full;
insert into t select i, i % 3, i from generate_series(1, 100) i;
"""


@pytest.fixture
def copying(pipeline, source, sink):
    source.sql(SETUP)
    return pipeline(source=source.as_source(), sink=sink.as_sink(), view=[{"name": "public.v", "query": BY_GROUP}])


def crash(pipeline, point):
    pipeline.run(env={"TAILRACE_FAILPOINT": point}, exit=-9)


@pytest.mark.parametrize("point", ["views-before-commit", "views-after-commit", "after-commit"])
def test_a_crash_around_the_two_commits(pipeline, point):
    table = Table(pipeline, "SELECT g, count(*), max(n), concat_agg(g) FROM t GROUP BY g").put(1, g="a", n=1)
    crash(table.pipeline, f"{point}:1")
    assert table.put(2, g="a", n=2).rows() == [("a", 2, 2, "a,a")]
    crash(table.delete(2).truncate().put(3, g="b", n=3).put(4, g="b", n=4).pipeline, f"{point}:1")
    if point == "views-after-commit":
        crash(table.pipeline, "views-taking-back:1")
    assert table.delete(4).rows() == [("b", 1, 3, "b")]


def test_lost_old_or_edited_state_is_built_again(copying, source, sink):
    def step(query=BY_GROUP):
        source.sql("delete from t where id = (select max(id) from t); update t set g = g + 1 where id % 7 = 0")
        log = copying.run().stderr
        assert sink.rows("table v") == source.rows(query)
        return log

    step()
    shutil.copytree(copying.state, copying.folder / "backup")
    assert "copy of its table" not in step() + step()
    shutil.rmtree(copying.state)
    shutil.copytree(copying.folder / "backup", copying.state)
    assert "lost its state" in step()
    shutil.rmtree(copying.state)
    assert "lost its state" in step()

    copying.edit(
        view=[
            {
                "name": "public.v",
                "query": "select g,COUNT(*) as n, -- the same\n max(n) as high from public.t group by g",
            }
        ]
    )
    assert "copy of its table" not in step()
    edited = BY_GROUP.replace("GROUP BY", "WHERE g <> 1 GROUP BY")
    copying.edit(view=[{"name": "public.v", "query": edited}])
    assert "was edited" in step(edited)

    source.sql("alter table t alter n type numeric(9, 2) using n / 3.0")
    step(edited)


@pytest.mark.parametrize("query", [BY_GROUP, "SELECT id, n FROM public.t WHERE g = 1"])
@pytest.mark.parametrize("others", [[], [{"name": "public.w", "query": "SELECT count(*) FROM t"}]])
def test_a_view_that_was_removed_for_a_while_catches_up(copying, source, sink, query, others):
    views = [*others, {"name": "public.v", "query": query}]
    copying.edit(view=views).run()
    source.sql("delete from t where id > 50")
    copying.edit(view=others).run()
    copying.edit(view=views).run()
    assert sink.rows("table v") == source.rows(query)


def test_a_view_added_over_pending_changes_counts_them_once_in_a_log(pipeline, source):
    source.sql(SETUP)
    made = pipeline(source=source.as_source(), sink={"type": "file", "path": "out.jsonl"})
    made.run()
    source.sql("delete from t where id > 90", "insert into t values (500, 0, 500)")
    made.edit(view=[{"name": "public.v", "query": BY_GROUP}]).run()
    changes = map(json.loads, (made.folder / "out.jsonl").read_text().splitlines())
    rows = [(change["op"], *change["after"].values()) for change in changes if change["source"]["table"] == "v"]
    assert rows == [("r", 0, 31, 500), ("r", 1, 30, 88), ("r", 2, 30, 89)]


def test_groups_are_whole_even_if_the_source_skips_its_snapshot(copying, source, sink):
    copying.edit(source={"scan.startup.mode": "latest-offset"}).run()
    source.sql("delete from t where id > 90")
    copying.run()
    assert sink.rows("table v") == source.rows(BY_GROUP)


def test_a_state_that_only_part_of_a_copy_or_transaction_has_does_not_fail(copying, source, sink):
    query = "SELECT 100 / max(n) AS share, string_agg(CAST(g AS text), '') AS gs FROM public.t"
    source.sql("truncate t; insert into t select i, 1, i / 9000 from generate_series(1, 9000) i")
    copying.edit(view=[{"name": "public.v", "query": query}], sink={"tables.exclude": "public.t"}).run()
    assert sink.rows("table v") == source.rows(query)
    source.sql("delete from t where n = 1; delete from t where id > 10; insert into t values (0, 1, 4)")
    copying.run()
    assert sink.rows("table v") == source.rows(query)


def test_a_source_that_cannot_replay_is_refused_with_the_choices(pipeline):
    table = Table(pipeline, "SELECT count(*) FROM t").put(1)
    assert table.rows() == [(1,)]
    for view, words in [({"name": "s.v"}, "was edited"), ({"name": "s.w"}, "is new")]:
        log = table.pipeline.edit(view=[{**view, "query": "SELECT count(*) FROM t WHERE id > 0"}]).run(exit=78).stderr
        assert words in log and "rebuild: empty" in log and "tailrace drop" in log
        assert words in table.pipeline.call("check", exit=78).stderr
    table.pipeline.edit(view=[{"name": "s.v", "query": "SELECT count(*) FROM t"}])
    assert table.put(2).rows() == [(2,)]

    for path in table.pipeline.state.rglob("views.db*"):
        path.unlink()
    assert "lost its state" in table.pipeline.run(exit=78).stderr
    table.pipeline.edit(view=[{"name": "s.v", "query": "SELECT count(*) FROM t", "rebuild": "empty"}])
    assert table.put(3).rows() == [(1,)]
    assert table.put(4).rows() == [(2,)]


def test_new_code_rebuilds_the_view_and_a_new_state_version_always_does(copying, source, sink):
    def run_with(version, factor):
        code = f"""
        static int add(tr_call *c, void *sum, const tr_value *a) {{ *(long *)sum += a->i64 * {factor}; return 0; }}
        static int value(tr_call *c, const void *sum, tr_value *r) {{ r->i64 = *(const long *)sum; return 0; }}
        TR_PLUGIN({{"F", "(INT) -> BIGINT", .kind = TR_AGGREGATE, .accumulator_size = 8, .state_version = {version},
                    .accumulate = add, .retract = add, .value = value}})"""
        compile_library(copying.folder / "mine.so", code)
        copying.run()
        return sink.value("table v")

    settings = {"udf-path": ".", "user-defined-function": [{"name": "f", "classpath": "mine.F"}]}
    copying.edit(view=[{"name": "public.v", "query": "SELECT f(n) FROM t"}], pipeline=settings)
    assert [run_with(1, 1), run_with(1, 2)] == [5050, 10100]
    copying.edit(pipeline={"on-rule-change": "continue"})
    assert [run_with(1, 3), run_with(2, 3)] == [10100, 15150]


def test_a_newer_status_is_refused(pipeline):
    table = Table(pipeline, "SELECT id FROM t").put(1)
    table.pipeline.blocks["sink"] = {}
    table.pipeline.edit(sink={"type": "stdout"}).run()
    assert sum(raise_version(path, b"pipeline:view:") for path in table.pipeline.state.rglob("*.db"))
    assert "newer tailrace" in table.pipeline.run(exit=78).stderr


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_an_edit_may_change_the_columns_and_the_key(copying, source, sink, kind):
    if kind == "sqlite":
        copying.blocks["sink"] = {"type": "sqlite", "path": "out.db"}
    for query in [
        "SELECT g, n % 2 AS odd, CAST(max(n) AS text) || 'x' AS v FROM public.t GROUP BY 1, 2",
        "SELECT n % 2 AS odd, count(*) AS v FROM public.t GROUP BY 1",
        "SELECT id, n AS v FROM public.t WHERE id < 5",
        "SELECT max(n) AS v FROM public.t",
        "SELECT id, g AS v FROM public.t WHERE id > 95",
    ]:
        copying.edit(view=[{"name": "public.v", "query": query}]).run()
        columns = ", ".join(re.findall(r"(\w+)(?:,| FROM)", query.split(" public")[0]))
        if kind == "postgres":
            got = sink.sql(f"select {columns} from v")
            assert len(sink.sql("table v")[0]) == len(got[0])
        else:
            with closing(sqlite3.connect(copying.folder / "out.db")) as database:
                ((name,),) = database.execute("select name from sqlite_master where type = 'table' and name glob '*v'")
                got = database.execute(f'select {columns} from "{name}"').fetchall()
        assert sorted(got) == sorted(source.sql(query))


def test_a_star_follows_its_table(copying, source, sink):
    query = "SELECT * FROM public.t WHERE g = 1"
    copying.edit(view=[{"name": "public.v", "query": query}]).run()
    for change in ["add note text default 'x'; update t set note = id", "rename note to remark", "drop n"]:
        source.sql(f"alter table t {change}", "update t set g = 1 where id = (select min(id) from t where g <> 1)")
        copying.run()
        assert sink.rows("table v") == source.rows(query)
    source.sql("alter table t drop g", "insert into t values (0)")
    assert "no column g" in copying.run(exit=78).stderr


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_a_view_that_starts_empty_does_so_where_truncate_is_left_out(pipeline, sink, kind):
    def rows():
        table.pipeline.run()
        if kind == "postgres":
            return sink.sql("select g, n from s.v")
        with closing(sqlite3.connect(table.pipeline.folder / "out.db")) as database:
            ((name,),) = database.execute("select name from sqlite_master where type = 'table' and name glob '*v'")
            return database.execute(f'select g, n from "{name}"').fetchall()

    query = "SELECT g, count(*) AS n FROM t GROUP BY g"
    table = Table(pipeline, query, compatibility="debezium").put(1, g="a")
    table.pipeline.blocks["sink"] = {}
    table.pipeline.edit(sink=sink.as_sink() if kind == "postgres" else {"type": "sqlite", "path": "out.db"})
    assert rows() == [("a", 1)]
    table.pipeline.edit(view=[{"name": "s.v", "query": query + " HAVING count(*) > 0", "rebuild": "empty"}])
    table.put(2, g="b")
    assert rows() == [("b", 1)]


def test_a_full_disk_loses_nothing(pipeline):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    table = Table(pipeline, "SELECT count(DISTINCT REPEAT(g, 10000)) FROM t", **{"retry.max-attempts": 1}).put(0, g="0")
    table.rows()
    for id in range(1, 200):
        table.put(id, g=str(id))
    assert "views.db" in table.pipeline.run(exit=75, preexec_fn=limit_files).stderr
    assert table.delete(0).rows() == [(199,)]


@pytest.mark.parametrize("query", [BY_GROUP, "SELECT id, n FROM public.t WHERE g = 1"])
def test_a_view_that_is_routed_elsewhere_arrives_whole(copying, source, sink, query):
    copying.edit(view=[{"name": "public.v", "query": query}]).run()
    for name in "elsewhere", "v":
        source.sql("delete from t where id > (select max(id) - 10 from t) and g = 1")
        said = copying.edit(route=[{"source-table": "public.v", "sink-table": f"public.{name}"}]).run().stderr
        assert "has other routes" in said
        assert sink.rows(f"table {name}") == source.rows(query)
    assert "copied" not in copying.run().stderr


def test_check_says_what_would_be_built_again(copying):
    def forecast():
        return [line for line in copying.call("check").stderr.splitlines() if "next start or reload" in line]

    assert forecast() == []
    copying.run()
    assert forecast() == []
    copying.edit(route=[{"source-table": "public.v", "sink-table": "public.x"}])
    copying.edit(
        view=[
            {"name": "public.v", "query": BY_GROUP},
            {"name": "public.w", "query": BY_GROUP},
            {"name": "public.e", "query": BY_GROUP, "rebuild": "empty"},
        ]
    )
    assert forecast() == [
        "public.t will be copied again at the next start or reload, since view public.v has other routes",
        "public.t will be copied again at the next start or reload, since view public.w is new",
        "public.e will be emptied at the next start or reload, since view public.e is new",
    ]
    copying.run()
    assert forecast() == []


def test_a_view_takes_over_the_table_of_one_that_was_removed(copying, source, sink):
    copying.run()
    query = "SELECT n AS id, g FROM public.t WHERE g > 0"
    route = {"source-table": "public.b", "sink-table": "public.v"}
    copying.edit(view=[{"name": "public.b", "query": query, "primary-keys": "id"}], route=[route]).run()
    assert sink.rows("select id, g from v") == source.rows(query)
    source.sql("truncate t; insert into t values (1, 1, 1)")
    copying.run()
    assert sink.sql("select id, g from v") == [(1, 1)]


def test_merged_views_name_their_origin_with_a_constant(copying, source, sink):
    source.sql(
        "create table u(like t including all); alter table u replica identity full; insert into u values (1, 0, 1)"
    )
    views = [
        {
            "name": f"public.of_{name}",
            "query": f"SELECT '{name}' AS origin, g, count(*) FROM {name} GROUP BY g",
            "primary-keys": "origin, g",
        }
        for name in "tu"
    ]
    route = {"source-table": r"public.of_\.", "sink-table": "public.both_"}
    assert "overwrite" not in copying.edit(view=views, route=[route]).run().stderr
    source.sql("truncate t; insert into t values (1, 1, 1)")
    copying.call("resnapshot", "public.u")
    copying.run()
    assert sink.sql("table both_ order by origin") == [("t", 1, 1), ("u", 0, 1)]
    views[0]["query"] = views[0]["query"].replace("'t'", "'w'")
    copying.edit(view=views).run()
    assert sink.sql("table both_ order by origin") == [("u", 0, 1), ("w", 1, 1)]


def test_a_scalar_function_with_a_new_state_version_rebuilds_the_view(copying, source, sink):
    def run_with(version):
        code = f"""
        static int times(tr_call *c, const tr_value *a, tr_value *r) {{ r->i64 = a->i64 * {version}; return 0; }}
        TR_PLUGIN({{"F", "(INT) -> BIGINT", .eval = times, .flags = TR_PURE, .state_version = {version}}})"""
        compile_library(copying.folder / "mine.so", code)
        copying.run()
        return sink.value("table v")

    settings = {"udf-path": ".", "user-defined-function": [{"name": "f", "classpath": "mine.F"}]}
    copying.edit(view=[{"name": "public.v", "query": "SELECT sum(f(n)) FROM t"}], pipeline=settings)
    assert [run_with(1), run_with(2)] == [5050, 10100]
