"""A list of sinks: each goes its own way, and every command covers them all."""

import json
import signal
import sqlite3
import urllib.request

import pytest
from support.daemon import ROOT
from support.postgres import Server, free_port
from support.receiver import Receiver
from support.redis_server import RedisServer
from support.relay import Relay

TABLES = """create table a (id int primary key, v text); create table b (id int primary key, v text);
            alter table a replica identity full; insert into a values (1, 'x'); insert into b values (1, 'y')"""


def lite(name, **keys):
    return {"name": name, "type": "sqlite", "path": f"{name}.db", **keys}


def rows(job, name, query):
    try:
        with sqlite3.connect(f"file:{job.folder}/{name}.db?mode=ro", uri=True) as connection:
            return connection.execute(query).fetchall()
    except sqlite3.OperationalError:
        return None


def tables(job, name):
    return [
        table
        for (table,) in rows(job, name, "select name from sqlite_master where type = 'table' order by 1")
        if "tailrace" not in table
    ]


def statuses(job):
    return {each["name"]: each for each in json.loads(job.call("status", "--json").stdout)["sinks"]}


def slots(source):
    return source.rows(f"select slot_name from pg_replication_slots where database = '{source.name}'")


def test_two_sinks_stay_current_while_a_third_is_down_and_it_catches_up(source, pipeline):
    source.sql(TABLES)
    with Server() as server:
        far, port = server.database(), free_port()
        job = pipeline(source=source.as_source(), sink=[lite("one"), far.as_sink(name="Far-off"), lite("two")])
        job.edit(pipeline={"retry.max-delay": "200ms"})

        def near_ones_have(count):
            return all(rows(job, name, "select count(*) from a") == [(count,)] for name in ("one", "two"))

        server.stop()
        daemon = job.start("--listen", f"127.0.0.1:{port}")
        daemon.wait_for(lambda: near_ones_have(1))
        for count in 2, 3:
            source.sql(f"insert into a values ({count}, 'z')")
            daemon.wait_for(lambda count=count: near_ones_have(count))
            wanted = {"one": "running", "Far-off": "retrying", "two": "running"}
            daemon.wait_for(
                lambda wanted=wanted: {name: each["phase"] for name, each in statuses(job).items()} == wanted
            )
            assert "error" in statuses(job)["Far-off"]["sink"]
            metrics = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
            assert 'tailrace_connected{sink="one"} 1' in metrics and 'tailrace_connected{sink="Far-off"} 0' in metrics
            assert f'tailrace_changes_total{{table="public.a",op="insert",sink="two"}} {count - 1}' in metrics
            server.start()
            daemon.wait_for(
                lambda: far.value("select to_regclass('a')") and far.rows("table a") == source.rows("table a")
            )
            server.stop()
        assert "warning: sink Far-off: " in daemon.log()
        assert "pipeline.two: running" in job.call("status").stdout
        daemon.stop()
    assert slots(source) == [f"({source.name}_{name})" for name in ("far_off", "one", "two")]


def test_a_sink_that_hangs_holds_up_neither_the_others_nor_a_stop(source, pipeline):
    source.sql(TABLES)
    with RedisServer() as redis, Receiver() as receiver, Relay(redis.port) as relay:
        cache = redis.as_sink(name="cache", url=f"redis://127.0.0.1:{relay.port}")
        job = pipeline(source=source.as_source(), sink=[cache, receiver.as_sink(name="hook"), lite("one")])
        job.run()
        daemon = job.start()
        daemon.wait_for(lambda: {each["phase"] for each in statuses(job).values()} == {"running"})
        relay.hang()
        source.sql("insert into a values (2, 'z')")
        daemon.wait_for(
            lambda: relay.held() and len(receiver.events()) == 3 and len(rows(job, "one", "select * from a")) == 2
        )
        daemon.stop()
        assert "has not returned" not in daemon.log() and not redis.call("EXISTS", "public.a:2")
        relay.release()
        job.run()
        assert redis.hashes(["public.a:2"]) == [{"id": "2", "v": "z"}] and len(receiver.events()) == 3


def test_each_sink_gets_the_tables_and_views_that_it_selects(source, pipeline):
    source.sql(TABLES)
    job = pipeline(
        source=source.as_source(),
        sink=[
            lite("all"),
            lite("view", tables="public.n"),
            lite("only_b", tables="public.b"),
            lite("no_view", **{"tables.exclude": "public.n"}),
            lite("no_tables", **{"tables.exclude": r"public.\.*"}),
        ],
        view=[{"name": "public.n", "query": "select v, count(*) as n from public.a group by v"}],
    )
    assert "matches n" not in job.run().stderr
    source.sql("insert into a values (2, 'x')")
    job.run()
    wanted = {"all": ["a", "b", "n"], "view": ["n"], "only_b": ["b"], "no_view": ["a", "b"], "no_tables": ["n"]}
    assert {name: tables(job, name) for name in wanted} == wanted
    assert rows(job, "view", "select * from n") == [("x", 2)]
    job.edit(sink=[lite("slip", tables="public.a, public.bb")])
    assert "did you mean public.b" in job.call("check", exit=78).stderr


def test_commands_cover_every_sink_or_the_named_one(source, pipeline):
    source.sql(TABLES)
    job = pipeline(
        source=source.as_source(), sink=[lite("one"), lite("two"), {"name": "log", "type": "file", "path": "o"}]
    )
    assert [line for line in job.call("check").stdout.splitlines() if line.startswith("--")] == [
        f"-- sink {name}" for name in ("one", "two", "log")
    ]
    job.run()
    assert "sink log: not verified" in job.call("verify").stderr
    for name in "one", "two":
        with sqlite3.connect(job.folder / f"{name}.db") as connection:
            connection.execute("delete from a")
    assert job.call("verify", exit=1).stdout == "one\tpublic.a\tmissing\tid=1\t\ntwo\tpublic.a\tmissing\tid=1\t\n"
    job.call("resnapshot", "a", "--sink", "two")
    job.run()
    assert (rows(job, "one", "select id from a"), rows(job, "two", "select id from a")) == ([], [(1,)])
    job.call("verify", "--repair")
    assert rows(job, "one", "select id from a") == [(1,)]
    assert "did you mean two" in job.call("drop", "--sink", "twoo", exit=78).stderr
    job.call("drop", "--sink", "two")
    assert slots(source) == [f"({source.name}_log)", f"({source.name}_one)"]
    job.call("drop")
    assert slots(source) == []


def test_a_sink_that_fails_stops_alone_and_a_reload_starts_it_again(source, sink, pipeline):
    source.sql(TABLES)
    sink.sql("create table a (id int primary key, v text constraint short check (length(v) < 3))")
    job = pipeline(source=source.as_source(), sink=[sink.as_sink(name="strict"), lite("lax")])
    job.run()
    source.sql("insert into a values (2, 'too long')")
    assert "error: sink strict: " in job.run(exit=65).stderr
    assert rows(job, "lax", "select count(*) from a") == [(2,)]

    daemon = job.start()
    daemon.wait_for(lambda: "this sink has stopped, and the others go on" in daemon.log())
    source.sql("insert into a values (3, 'z')")
    daemon.wait_for(lambda: rows(job, "lax", "select count(*) from a") == [(3,)])
    strict = statuses(job)["strict"]
    assert strict["phase"] == "stopped" and "short" in strict["error"]
    sink.sql("alter table a drop constraint short")
    job.call("reload")
    daemon.wait_for(lambda: sink.rows("table a") == source.rows("table a"))
    daemon.stop()


def test_a_reload_adds_and_removes_sinks_beside_one_that_is_down(source, pipeline):
    source.sql(TABLES)
    down, port = {**source.as_sink(name="down"), "port": free_port()}, free_port()
    job = pipeline(source=source.as_source(), sink=[down, lite("one")])
    daemon = job.start("--listen", f"127.0.0.1:{port}")
    daemon.wait_for(lambda: rows(job, "one", "select id from a"))

    def reload(outcome, sinks):
        job.edit(sink=sinks)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for(lambda: outcome in daemon.log())

    reload("reload refused", [lite("one"), lite("two", tables="public.none")])
    reload("the sink one has left the file", [down, lite("two")])
    daemon.wait_for(lambda: rows(job, "two", "select id from a"))
    assert 'sink="one"' not in urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
    job.edit(sink=[lite("one"), lite("two")])
    assert "is running" in job.call("drop", "--sink", "two", exit=78).stderr
    job.call("drop", "--sink", "one")
    assert slots(source) == [f"({source.name}_two)"]
    del job.blocks["sink"]
    reload("is no longer a list", lite("two"))
    daemon.stop()


def test_each_sink_has_its_own_dead_letters(source, pipeline):
    source.sql(TABLES)
    job = pipeline(
        source=source.as_source(),
        sink=[lite("one"), lite("two", tables="public.b")],
        transform=[{"source-table": "public.a", "projection": "id, cast(v as int) as n"}],
        pipeline={"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"},
    )
    job.run()
    assert [path.name for path in job.folder.glob("letters*")] == ["letters.one.jsonl"]
    job.edit(
        transform=[{"source-table": "public.a", "projection": "id, char_length(v) as n"}],
        pipeline={"on-rule-change": "continue"},
    )
    job.call("replay")
    assert rows(job, "one", "select * from a") == [(1, 1)]


@pytest.mark.parametrize(
    ("sinks", "keys", "message"),
    [
        ([], {}, "the list of sinks is empty"),
        ([{"type": "values"}], {}, "needs a name"),
        (["values"], {}, "needs a name"),
        ([lite("../up")], {}, "needs a name"),
        ([lite("a-b"), lite("A_b")], {}, "is named a-b"),
        ([lite("n" * 32)], {"slot.name": "s" * 40}, "counting the _ and the sink's name"),
        ([lite("one")], {"publication.name": "mine"}, "can share only one that you maintain"),
    ],
)
def test_a_list_that_cannot_work_is_refused(source, pipeline, sinks, keys, message):
    assert message in pipeline(source=source.as_source(**keys), sink=sinks).run(exit=78).stderr


def test_stdin_cannot_feed_two_sinks(pipeline):
    job = pipeline(source={"type": "file", "path": "-", "format": "debezium-json"}, sink=[lite("one"), lite("two")])
    events = (ROOT / "examples/sample-events/events.jsonl").read_text()
    assert "can be read only once" in job.run(input=events, exit=78).stderr
