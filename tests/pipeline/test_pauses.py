"""on-error: pause-table. One flow fails, the others go on, and the mended one is copied again."""

import pytest

SETUP = """create table t(id int primary key, raw text); alter table t replica identity full;
           create table u(id int primary key); insert into t values (1, '1')"""
RULE = {"source-table": "public.t", "projection": "id, CAST(raw AS INT) AS raw"}
JOIN = "SELECT a.id, CAST(b.raw AS INT) AS raw FROM public.t a JOIN public.t b ON a.id = b.id"
BAD_ROW = "insert into t values (2, '2'), (3, 'n/a'); insert into u values (1)"


@pytest.fixture
def start(pipeline, source, sink):
    def make(**blocks):
        source.sql(SETUP)
        made = pipeline(source=source.as_source(), sink=sink.as_sink(), pipeline={"on-error": "pause-table"}, **blocks)
        made.run()
        return made

    return make


def ids(database, table):
    return [id for (id,) in database.sql(f"select id from {table} order by 1")]


@pytest.mark.parametrize("culprit", ["rule", "sink", "view", "join", "key"])
def test_the_others_go_on(start, source, sink, culprit):
    blocks = {
        "rule": {"transform": [RULE]},
        "view": {"view": [{"name": "public.v", "query": "SELECT id, CAST(raw AS INT) AS raw FROM public.t"}]},
        "join": {"view": [{"name": "public.v", "query": JOIN}]},
        "key": {"transform": [{**RULE, "projection": "id, id % 2 AS odd", "primary-keys": "odd"}]},
    }
    made = start(**blocks.get(culprit, {}))
    paused = "v" if "view" in blocks.get(culprit, {}) else "t"
    if culprit == "sink":
        sink.sql("alter table t add check (raw <> 'n/a')")
    source.sql(BAD_ROW, "insert into u values (2)")
    assert f"public.{paused} is paused" in made.run(exit=65).stderr.splitlines()[-1]
    assert (ids(sink, paused), ids(sink, "u")) == ([1], [1, 2])
    assert paused == "t" or ids(sink, "t") == [1, 2, 3]
    assert f"public.{paused}" in made.call("status", exit=None).stdout
    source.sql("insert into u values (3)")
    made.run(exit=65)
    source.sql("delete from t where id = 3")
    made.run()
    assert (ids(sink, paused), ids(sink, "u")) == ([1, 2], [1, 2, 3])


def test_only_the_route_that_fails_is_paused(start, source, sink):
    made = start(route=[{"source-table": "public.t", "sink-table": name} for name in ("public.a", "public.b")])
    sink.sql("alter table a add check (raw <> 'n/a')")
    source.sql(BAD_ROW)
    made.run(exit=65)
    assert (ids(sink, "a"), ids(sink, "b")) == ([1], [1, 2, 3])


def test_resnapshot_resumes_it_under_a_running_daemon(start, source, sink):
    made = start(transform=[RULE])
    daemon = made.start()
    source.sql(BAD_ROW)
    daemon.wait_for(lambda: ids(sink, "u") == [1])
    moved = source.value("select pg_current_wal_lsn()")
    source.sql("insert into u values (2)")
    slot = f"select confirmed_flush_lsn > '{moved}' from pg_replication_slots where slot_name = '{source.name}'"
    daemon.wait_for(lambda: source.value(slot), "the slot to advance")
    made.call("resnapshot", "t")
    daemon.wait_for(lambda: not list(made.state.glob("*/resnapshot/*")) and daemon.log().count("is paused") >= 2)
    source.sql("update t set raw = '3' where id = 3", "insert into u values (3)")
    daemon.wait_for(lambda: ids(sink, "u") == [1, 2, 3])
    made.call("resnapshot", "t")
    daemon.wait_for(lambda: ids(sink, "t") == [1, 2, 3])
    daemon.stop()


def test_a_rule_that_no_longer_fits_pauses_its_table(start, source, sink):
    made = start(transform=[RULE])
    daemon = made.start()
    daemon.wait_for(lambda: ": running" in made.call("status").stdout)
    source.sql("alter table t drop raw", "insert into t values (2)", "insert into u values (1)")
    daemon.wait_for(lambda: ids(sink, "u") == [1] and "1 failed" in made.call("status").stdout)
    made.edit(transform=[]).call("reload")
    daemon.wait_for(lambda: ids(sink, "t") == [1, 2])
    daemon.stop()


def test_a_first_copy_that_fails_is_paused_too(pipeline, source, sink):
    source.sql(SETUP, BAD_ROW)
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=[RULE])
    made.edit(pipeline={"on-error": "pause-table"}).run(exit=65)
    assert ids(sink, "u") == [1]
    made.edit(transform=[{**RULE, "projection": "id, TRY_CAST(raw AS INT) AS raw"}]).run()
    assert ids(sink, "t") == [1, 2, 3]


def test_a_source_that_cannot_copy_cannot_pause(pipeline):
    made = pipeline(source={"type": "file", "path": "in.jsonl"}, sink={"type": "values"})
    assert "cannot copy a table" in made.edit(pipeline={"on-error": "pause-table"}).call("check", exit=78).stderr
