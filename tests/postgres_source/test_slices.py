"""A table that is new to a running pipeline is copied in slices, while it and the other tables go on changing."""

import contextlib
import random
import re
import signal
import threading

import pytest

from .helpers import await_log, await_same, events, expect_same, replay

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
