"""`replay`: a row that was set aside arrives after the fix, and never over a newer version of itself."""

import json

import pytest

SETUP = "create table t(id int primary key, raw text); insert into t values (1, '1'), (5, '5'), (6, '6')"
STRICT = {"source-table": "public.t", "projection": "id, CAST(raw AS INT) AS n"}
MENDED = {**STRICT, "projection": "id, COALESCE(TRY_CAST(raw AS INT), -1) AS n"}
SETTINGS = {"on-error": "dead-letter", "on-rule-change": "continue"}


@pytest.fixture
def made(pipeline, source, sink):
    source.sql(SETUP)
    started = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=[STRICT], pipeline=SETTINGS)
    started.run()
    return started


def test_only_the_latest_version_of_a_row_is_sent(made, source, sink):
    source.sql(
        "insert into t values (2, 'x'), (3, 'x'), (4, 'x'); update t set raw = 'x' where id = 1",
        "update t set raw = '3' where id = 3; delete from t where id = 4",
        "update t set id = 7, raw = 'x' where id = 5; insert into t values (5, '55')",
        "update t set id = 8, raw = 'x' where id = 6",
    )
    made.run()
    source.sql("alter table t add extra int default 9", "delete from t where id = 8")
    made.run()
    assert "failed again: 3" in made.call("replay").stderr
    made.edit(transform=[{**MENDED, "projection": MENDED["projection"] + ", extra"}])
    log = made.call("replay").stderr
    assert "replayed: 3, failed again: 0" in log and "copied" not in log
    assert sink.sql("select id, n from t order by 1") == [(1, -1), (2, -1), (3, 3), (5, 55), (7, -1)]
    assert sink.sql("select extra from t where n = -1") == [(9,)] * 3
    assert "no dead letter is waiting" in made.call("replay").stderr


def test_a_truncate_takes_the_letters_with_it(made, source, sink):
    source.sql("insert into t values (2, 'x')", "truncate t")
    made.run()
    made.edit(transform=[MENDED]).call("replay")
    assert sink.sql("table t") == []


def test_a_running_daemon_replays_them(made, source, sink):
    daemon = made.start()
    source.sql("insert into t values (2, 'x'), (3, '3')")
    daemon.wait_for(lambda: sink.sql("select 1 from t where id = 3"))
    assert "has replayed" in made.edit(transform=[MENDED]).call("replay").stderr
    assert sink.sql("select n from t where id = 2") == [(-1,)]
    daemon.stop()


def test_what_the_sink_refused_comes_with_a_new_copy(made, source, sink):
    sink.sql("alter table t add constraint small check (n < 10)")
    source.sql("insert into t values (2, '20')")
    made.run()
    sink.sql("alter table t drop constraint small")
    assert "will be copied again" in made.call("replay").stderr
    assert sink.sql("select n from t where id = 2") == [(20,)]
    assert "no dead letter is waiting" in made.call("replay").stderr


def test_from_a_source_that_cannot_copy_to_each_sink_of_a_list(pipeline):
    def event(op, id, raw):
        row = {"id": id, "raw": raw}
        return {"op": op, "before": None, "after": row, "source": {"schema": "public", "table": "t"}}

    sinks = [{"name": name, "type": "file", "path": f"{name}.jsonl"} for name in "ab"]
    rules = [{**rule, "primary-keys": "id"} for rule in (STRICT, MENDED)]
    schema = [{"table": "public.t", "columns": {"id": "INT", "raw": "STRING"}, "primary-keys": "id"}]
    source = {"type": "file", "path": "in.jsonl", "schema": schema}
    made = pipeline(source=source, sink=sinks, transform=rules[:1], pipeline=SETTINGS)
    events = [event("c", 1, "x"), event("c", 2, "x"), event("u", 2, "2")]
    (made.folder / "in.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    made.run()
    made.edit(transform=rules[1:]).call("replay")
    for name in "ab":
        lines = (made.folder / f"{name}.jsonl").read_text().splitlines()
        assert [json.loads(line)["after"] for line in lines] == [{"id": 2, "n": 2}, {"id": 1, "n": -1}]
