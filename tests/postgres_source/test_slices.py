"""A large table is copied in slices, while it and the other tables go on changing."""

import contextlib
import http.client
import os
import pty
import random
import re
import signal
import subprocess
import threading
from collections import Counter

import pytest
from support.daemon import BINARY
from support.distance import Distance
from support.postgres import Server, free_port

from .helpers import await_log, await_same, events, expect_same, play_without_key, replay

ROWS = 12000
# Under this collation, the keys are not in the order of their bytes.
TABLE = f"""create schema aside;
            create table aside.t(who text collate "und-x-icu", at int, id int, n int, pad text, primary key (who, at));
            alter table aside.t replica identity full; alter table aside.t alter pad set storage external;
            insert into aside.t select (array['a', 'B', 'c''', 'É', 'z'])[1 + n % 5], n, n, 0, repeat('x', 100 + n % 997 / 996 * 5000)
            from generate_series(1, {ROWS}) n;
            create table pulse(id int primary key, n int); insert into pulse values (0, 0)"""
VIEWS = [
    {"name": "public.sums", "query": "SELECT who, count(*) AS c, sum(n) AS n FROM public.t GROUP BY who"},
    {"name": "public.odd", "query": "SELECT who, at, n FROM public.t WHERE n % 2 = 1"},
]


@contextlib.contextmanager
def writing(source):
    """Updates, moves, deletes and inserts rows all over the table, wherever it is."""
    done, dice = threading.Event(), random.Random(1)

    def write():
        with contextlib.closing(source.connect()) as connection, connection.cursor() as cursor:
            cursor.execute("set search_path = public, aside")
            fresh = ROWS
            while not done.wait(0.002):
                fresh += 1
                at, who = dice.randrange(1, ROWS), dice.choice("AbCéZ")
                old = f"who in ('a', 'B', 'c''', 'É', 'z') and at = {at}"
                changes = [
                    f"update t set n = n + 1 where {old}",
                    f"update t set who = '{who}' where {old}",
                    f"delete from t where {old}",
                    f"insert into t values ('{who}', {fresh}, {fresh}, 1)",
                ]
                cursor.execute(dice.choice(changes) + "; update pulse set n = n + 1")

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def add_table(source, pipeline):
    source.sql(TABLE)
    pipeline.run()
    source.sql("alter table aside.t set schema public")


def kill_after_slices(pipeline, times):
    for _ in range(times):
        pipeline.start(env={"TAILRACE_FAILPOINT": "after-slice:1"}).wait(exit=-signal.SIGKILL)


@pytest.mark.threads
def test_a_database_and_views_get_each_change_once(source, sink, copy):
    pipeline = copy()
    add_table(source, pipeline)
    pipeline.edit(view=VIEWS)
    with writing(source):
        kill_after_slices(pipeline, 3)
        assert 0 < sink.value("select count(*) from t") < ROWS / 2
        assert re.search(r"of about \d+ rows \(\d+%\)", pipeline.call("status").stdout)
        daemon = pipeline.start()
        await_log(daemon, "copied public.t")
    await_same(daemon, source, sink, "t", "pulse")
    assert "resuming the copy" in daemon.log() and "again" not in daemon.log()
    for view in VIEWS:
        daemon.wait_for(lambda view=view: sink.rows(f"table {view['name']}") == source.rows(view["query"]))


def test_a_log_gets_each_change_once_and_others_between_the_slices(source, log):
    pipeline = log()
    add_table(source, pipeline)
    with writing(source):
        kill_after_slices(pipeline, 2)
        daemon = pipeline.start()
        await_log(daemon, "copied public.t")
    daemon.stop()
    pipeline.run()
    rows = replay(pipeline, lambda row: (row.get("who"), row.get("at")))
    found = {key: row["n"] for key, row in rows.items() if key[0]}
    assert found == {(who, at): n for who, at, n in source.sql("select who, at, n from t")}
    order = "".join(
        "r" if each["op"] == "r" else "p"
        for each in events(pipeline)[1:]
        if each["op"] == "r" or each["source"]["table"] == "pulse"
    )
    assert len(re.findall("rp+r", order)) >= 3


@pytest.mark.parametrize(
    "change",
    [
        "truncate t; insert into t values ('q', 1)",
        "alter table t add more int default 1",
        "alter table t drop pad; update t set n = 5 where at < 50",
    ],
)
def test_ddl_between_two_slices_starts_the_copy_over(source, sink, copy, change):
    pipeline = copy()
    add_table(source, pipeline)
    kill_after_slices(pipeline, 1)
    source.sql("delete from t where at < 20", change)
    await_same(pipeline.start(), source, sink, "t")


def test_a_run_that_ends_on_catching_up_finishes_a_sliced_copy(source, sink, copy):
    pipeline = copy()
    add_table(source, pipeline)
    with writing(source):
        kill_after_slices(pipeline, 2)
    assert "resuming the copy" in pipeline.run().stderr
    expect_same(source, sink, "t", "pulse")


def load_table(source, pipeline, *more):
    source.sql(TABLE, "alter table aside.t set schema public", *more)
    pipeline.run()


def await_pulse(daemon, source, sink):
    """Waits for a change of the small table that is made now."""
    beats = source.value("update pulse set n = n + 1 returning n")
    daemon.wait_for(lambda: sink.value("select n from pulse") >= beats, "the small table to keep up")


@contextlib.contextmanager
def locked(sink):
    """Keeps writers away from the sink's large table."""
    with contextlib.closing(sink.connect(autocommit=False)) as connection, connection.cursor() as cursor:
        cursor.execute("lock table t in share mode")
        yield


def metrics(port):
    with contextlib.suppress(OSError), contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()
    return ""


def is_merging(sink):
    return sink.value("select count(*) from pg_locks where relation = 't'::regclass and not granted")


KEYLESS = "alter table t drop constraint t_pkey"
MASKED = [{"source-table": "public.t", "projection": "who, at, id, n, upper(pad) AS pad"}]


@pytest.mark.threads
@pytest.mark.parametrize("cause", ["resnapshot", "keyless", "rewrite", "rule"])
def test_a_later_copy_holds_up_no_other_table_and_shows_no_mix(source, sink, copy, cause):
    pipeline = copy()
    load_table(source, pipeline, KEYLESS if cause == "keyless" else "select")
    sink.sql("create view seen as select who, at, id from t", "update t set id = -1 where at < 9")
    old = sink.rows("table t")
    if cause == "rewrite":
        source.sql("alter table t alter id type bigint using id * 1000000::bigint")
    elif cause == "rule":
        pipeline.edit(transform=MASKED)
    else:
        pipeline.call("resnapshot", "public.t")
    with writing(source):
        kill_after_slices(pipeline, 2)
        assert sink.rows("table t") == old
        with locked(sink):
            daemon = pipeline.start()
            daemon.wait_for(lambda: is_merging(sink))
            await_pulse(daemon, source, sink)
            assert "under way" in pipeline.call("status").stdout
        await_log(daemon, "put the copy of public.t in place")
    query = f"select who, at, id, n, {'upper(pad)' if cause == 'rule' else 'pad'} from t"
    daemon.wait_for(lambda: sink.rows("table t") == source.rows(query))
    assert "resuming the copy" in daemon.log()
    assert sink.rows("table seen") == source.rows("select who, at, id from t")


def test_a_crash_after_the_merge_loses_no_change(source, sink, copy):
    pipeline = copy()
    load_table(source, pipeline)
    pipeline.call("resnapshot", "public.t")
    with writing(source):
        pipeline.start(env={"TAILRACE_FAILPOINT": "after-merge:1"}).wait(exit=-signal.SIGKILL)
    assert "copied" not in pipeline.run().stderr
    expect_same(source, sink, "t", "pulse")


@pytest.mark.parametrize("setup", ["select", KEYLESS])
def test_a_copy_that_changes_nothing_writes_next_to_no_wal(source, sink, copy, setup):
    pipeline = copy()
    load_table(source, pipeline, setup)
    sink.sql("vacuum analyze")
    pipeline.call("resnapshot", "public.t")
    versions, began = (
        sink.rows("select xmin::text, count(*) from t group by 1"),
        sink.value("select pg_current_wal_insert_lsn()"),
    )
    assert "copied public.t" in pipeline.run().stderr
    assert sink.rows("select xmin::text, count(*) from t group by 1") == versions
    assert sink.value(f"select pg_current_wal_insert_lsn() - '{began}' < pg_table_size('t') / 3")


def test_a_copy_that_the_sink_lost_in_a_crash_starts_again(source, pipeline):
    with Server() as server:
        sink = server.database()
        made = pipeline(source=source.as_source(), sink=sink.as_sink())
        load_table(source, made)
        made.call("resnapshot", "public.t")
        kill_after_slices(made, 1)
        server.stop("immediate")
        server.start()
        assert "has lost its unfinished copy of public.t" in made.run().stderr
        expect_same(source, sink, "t")


def test_types_that_wait_for_a_copy_are_made_when_the_rows_are_to_stay(source, sink, copy):
    pipeline = copy()
    load_table(source, pipeline)
    source.sql("alter table t alter id type bigint")
    kill_after_slices(pipeline, 1)
    assert sink.value("select pg_typeof(id)::text from t limit 1") == "integer"
    source.sql("delete from t where at = 1", "update t set id = 5000000000 where at = 2")
    rule = {"source-table": "public.t", "projection": "*", "converter-after-transform": "SOFT_DELETE"}
    pipeline.edit(transform=[rule]).run()
    assert sink.rows("select at, id from t where at < 3") == sink.rows("values (1, 1), (2, 5000000000)")


def test_an_archive_gets_the_rows_that_come_and_go_during_a_later_copy(source, sink, copy):
    pipeline = copy(transform=[{"source-table": "public.t", "converter-after-transform": "SOFT_DELETE"}])
    load_table(source, pipeline)
    pipeline.call("resnapshot", "public.t")
    kill_after_slices(pipeline, 1)
    source.sql("insert into t values ('a', -1), ('zz', -2)", "delete from t where at < 0", "update t set n = 7")
    daemon = pipeline.start()
    await_log(daemon, "copied public.t")
    daemon.wait_for(
        lambda: sink.rows("select who, at, n from t where at > 0") == source.rows("select who, at, n from t")
    )
    assert sink.sql("select at from t where at < 0 order by 1") == [(-2,), (-1,)]


@pytest.mark.parametrize("finisher", ["daemon", "until-caught-up"])
def test_a_log_gets_every_change_during_a_later_copy(source, log, finisher):
    pipeline = log()
    load_table(source, pipeline)
    pipeline.call("resnapshot", "public.t")
    with writing(source):
        kill_after_slices(pipeline, 2)
        if finisher == "daemon":
            daemon = pipeline.start()
            await_log(daemon, "copied public.t")
            daemon.stop()
    source.sql(f"insert into t values ('Z', {9 * ROWS}, {9 * ROWS}, 1)")
    pipeline.run()
    rows, inserted = {}, set()
    for event in (each for each in events(pipeline) if each["source"]["table"] == "t"):
        if event["op"] == "t":
            rows.clear()
        if event["before"]:
            rows.pop((event["before"]["who"], event["before"]["at"]), None)
        if after := event["after"]:
            rows[after["who"], after["at"]] = after["n"]
            inserted |= {after["at"]} if event["op"] == "c" else set()
    assert rows == {(who, at): n for who, at, n in source.sql("select who, at, n from t")}
    assert inserted >= {at for (at,) in source.sql(f"select at from t where at > {ROWS}")} != set()
    assert len(re.findall("r[cud]+r", "".join(each["op"] for each in events(pipeline)))) >= 2


TWINS = "insert into t select * from t where at < 999"
# Columns that are hashed by value, by their text, and not at all.
KINDS = """create type mood as enum ('sad', 'glad'); create domain price as numeric(8, 2);
           alter table t add m mood default 'sad', add p price default 1.5, add c char(4) default 'a', add f float8 default 'NaN',
             add j json default '{"a":  1}', add b bool[] default '{t}', add r regclass default 'pg_class', add i inet default '::1',
             add g int generated always as (n + 1) stored"""


@pytest.mark.threads
@pytest.mark.parametrize(
    "setup",
    [
        [KEYLESS, TWINS, KINDS],
        [KEYLESS, "alter table t add primary key (who, at) deferrable"],
        # The server may sort only a part of the table at a time.
        [KEYLESS, "alter database {0} set temp_file_limit = '1500kB'"],
    ],
    ids=["twins", "deferrable", "passes"],
)
def test_a_table_with_no_order_resumes_by_buckets(source, sink, copy, setup):
    pipeline = copy(view=VIEWS[:1])
    source.sql(TABLE, "alter table aside.t set schema public", f"alter database {source.name} set work_mem = 64")
    source.sql(*(each.replace("{0}", source.name) for each in setup))
    with writing(source):
        kill_after_slices(pipeline, 2)
        assert 0 < sink.value("select count(*) from t") < ROWS / 2
        daemon = pipeline.start()
        await_log(daemon, "copied public.t")
    await_same(daemon, source, sink, "t", "pulse")
    assert "resuming the copy" in daemon.log() and "again" not in daemon.log()
    daemon.wait_for(lambda: sink.rows("table sums") == source.rows(VIEWS[0]["query"]))


@pytest.mark.parametrize("to_the_end", [False, True])
def test_a_log_gets_each_row_and_change_of_a_table_with_no_key_once(source, log, to_the_end):
    pipeline = log()
    source.sql(TABLE, "alter table aside.t set schema public", KEYLESS, TWINS)
    with writing(source):
        kill_after_slices(pipeline, 2)
        if not to_the_end:
            daemon = pipeline.start()
            await_log(daemon, "copied public.t")
            daemon.stop()
    pipeline.run()
    found = [each for each in events(pipeline) if each["source"]["table"] == "t"]
    assert play_without_key(found) == Counter(source.sql("select * from t"))


@pytest.mark.parametrize(
    "keys, setup",
    [
        ({}, "update t set who = 'a', at = 1, id = 1, pad = repeat('x', 100)"),
        ({"tables.append-only": "public.t"}, "select"),
    ],
    ids=["equal rows", "append-only"],
)
def test_a_held_copy_that_cannot_resume_starts_again(source, sink, copy, keys, setup):
    pipeline = copy(keys)
    source.sql(TABLE, "alter table aside.t set schema public", KEYLESS, setup)
    kill_after_slices(pipeline, 1)
    assert re.search(r"[1-9]\d+ of about \d+ rows", pipeline.call("status").stdout)
    source.sql("insert into t select * from t limit 9")
    daemon = pipeline.start()
    await_same(daemon, source, sink, "t")
    assert "resuming the copy" not in daemon.log()


def test_a_crash_inside_a_turn_of_buckets_sends_no_row_twice(source, sink, copy):
    pipeline = copy()
    source.sql(TABLE, "alter table aside.t set schema public", KEYLESS, "insert into t table t")
    with writing(source):
        pipeline.start(env={"TAILRACE_FAILPOINT": "during-copy:1"}).wait(exit=-signal.SIGKILL)
    assert "resuming the copy" in pipeline.run().stderr
    expect_same(source, sink, "t", "pulse")


def test_one_origin_of_a_merged_table_is_copied_again_beside_the_others(source, sink, copy):
    pipeline = copy(
        transform=[
            {
                "source-table": r"public.t\.*",
                "projection": "*, __table_name__ AS origin",
                "primary-keys": "origin, who, at",
            }
        ],
        route=[{"source-table": r"public.t\.*", "sink-table": "public.t"}],
    )
    load_table(source, pipeline, "create table t2(like t including all)", "insert into t2 select * from t where at < 9")
    sink.sql("update t set n = -1 where origin = 't' and at < 99")
    pipeline.call("resnapshot", "public.t")
    with writing(source):
        kill_after_slices(pipeline, 1)
        source.sql("update t2 set n = 3")
        kill_after_slices(pipeline, 2)
        assert sink.sql("select origin, min(n) from t group by 1 order by 1") == [("t", -1), ("t2", 3)]
        daemon = pipeline.start()
        await_log(daemon, "put the copy of public.t in place")
    both = "select *, 't' from t union all select *, 't2' from t2"
    daemon.wait_for(lambda: sink.rows("table t") == source.rows(both))


def test_a_long_alter_of_the_table_does_not_hold_up_the_stream(source, sink, copy):
    pipeline = copy()
    add_table(source, pipeline)
    kill_after_slices(pipeline, 1)
    with contextlib.closing(source.connect(autocommit=False)) as connection, connection.cursor() as cursor:
        cursor.execute("alter table t add more int")
        daemon = pipeline.start()
        await_pulse(daemon, source, sink)
        connection.commit()
    await_same(daemon, source, sink, "t")


def test_the_metrics_say_how_far_a_copy_is(source, sink, copy):
    pipeline, port = copy(), free_port()
    add_table(source, pipeline)
    kill_after_slices(pipeline, 1)

    def figures():
        found = re.findall(r'^tailrace_postgres_snapshot_(\w+)\{table="public.t"\} (\d+)', metrics(port), re.M)
        return {name: int(value) for name, value in found}

    with locked(sink):
        daemon = pipeline.start("--listen", f"127.0.0.1:{port}")
        daemon.wait_for(lambda: "left_seconds" in figures())
        assert sink.value("select count(*) from t") < figures()["rows"] < figures()["expected_rows"]
    daemon.wait_for(lambda: figures() == {"rows": ROWS, "expected_rows": ROWS, "left_seconds": 0})


def test_a_terminal_gets_a_progress_bar(source, copy):
    pipeline = copy()
    source.sql(TABLE, "alter table aside.t set schema public")
    terminal, line = pty.openpty()
    command = [BINARY, *pipeline.arguments("run", "--until-caught-up")]
    process = subprocess.Popen(command, stderr=line, env={**os.environ, "TERM": "xterm"})
    os.close(line)
    shown = b""
    with contextlib.suppress(OSError):
        while more := os.read(terminal, 4096):
            shown += more
    os.close(terminal)
    assert process.wait() == 0
    assert re.search(rb"\[#+\.+\] +\d+% .* rows of public.t\r\x1b\[K", shown), shown
    assert b"\x1b[Kcopied public.t" in shown


@pytest.mark.parametrize("sliced", [False, True])
def test_several_connections_read_each_row_once(source, log, sliced):
    pipeline = log({"scan.snapshot.parallelism": 4})
    add_table(source, pipeline)
    # The planner's count is far too low, so the table takes several turns of all four.
    source.sql("analyze t", "update pg_class set reltuples = 2000 where oid = 't'::regclass")
    logged = len(source.server.log())
    source.sql(f"alter database {source.name} set log_statement = 'all'")
    with writing(source):
        if sliced:
            kill_after_slices(pipeline, 2)
        pipeline.run()
    pipeline.run()
    rows = replay(pipeline, lambda row: (row.get("who"), row.get("at")))
    found = {key: row["n"] for key, row in rows.items() if key[0]}
    assert found == {(who, at): n for who, at, n in source.sql("select who, at, n from t")}
    assert source.server.log()[logged:].count("SET TRANSACTION SNAPSHOT") >= 3


def test_small_tables_are_read_in_one_round_trip(source, sink, copy):
    names = [f"t{number:02}" for number in range(30)]
    source.sql(*(f"create table {name}(id int primary key); insert into {name} values (1), (2)" for name in names))
    source.sql("truncate t07", "insert into t20 select generate_series(3, 6000)")
    with Distance(source.server.port) as distance:
        copy({"port": distance.port}).run()
    assert sum(b"COPY (" in trip for trip in distance.trips) == 3
    expect_same(source, sink, *names)
