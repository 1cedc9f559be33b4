"""The manual's event trigger spares a widened integer a new copy, and vouches for nothing else."""

import pytest
from support.daemon import ROOT
from support.manual import blocks

from .helpers import AGAIN, await_same, events, expect_same, replay

PLAIN = "create table t(id int primary key, n smallint default 1, price numeric(9, 3), note text)"
PARTED = f"""{PLAIN} partition by list (id);
             create table one partition of t for values in (1); create table rest partition of t default"""
ROWS = "insert into t select g, g, g / 7.0, 'x' from generate_series(1, 5) g"
TOTALS = "SELECT a.note, sum(a.n) AS n FROM t a JOIN t b ON a.id = b.id GROUP BY a.note"


@pytest.fixture
def vouching(source):
    (trigger,) = (text for _, text in blocks(ROOT / "docs/connectors/postgres-source.md") if "EVENT TRIGGER" in text)
    source.sql(trigger)
    return source


@pytest.mark.parametrize(
    ("table", "change", "copies"),
    [
        (
            PLAIN,
            "alter table t alter id type bigint; update t set id = 5e9 where id = 1; alter table t alter n type int",
            1,
        ),
        (
            PLAIN,
            "alter table t alter id type bigint; alter table t alter n type int; update t set id = 5e9 where id = 1",
            0,
        ),
        (PLAIN, 'ALTER TABLE t ALTER COLUMN "n" TYPE bigint USING "n"::bigint', 0),
        (PARTED, "alter table t alter n type bigint; update t set n = 5e9 where id = 2", 0),
        (PLAIN, "alter table t alter n type bigint using n * 100", 1),
        (PLAIN, "ALTER TABLE t ALTER COLUMN n TYPE bigint USING id::bigint * 2", 1),
        (PLAIN, "do $$ begin execute 'alter table t alter n type bigint us' || 'ing -n'; end $$", 1),
        (PLAIN, "alter table t alter n type bigint, alter price type numeric(9, 1)", 1),
        (PLAIN, "alter table t add late int default 7; alter table t alter n type bigint", 1),
    ],
)
def test_only_a_plain_cast_needs_no_copy(vouching, sink, copy, table, change, copies):
    vouching.sql(table, ROWS)
    pipeline = copy(view=[{"name": "public.v", "query": TOTALS}])
    pipeline.run()
    vouching.sql(change)
    assert ("copied public.t" in pipeline.run().stderr) == copies
    expect_same(vouching, sink, "t")
    assert sink.rows("table v") == vouching.rows(TOTALS)


def test_a_running_daemon_follows_one_widening_after_another(vouching, sink, copy):
    vouching.sql(PLAIN, ROWS)
    daemon = copy().start()
    for column in "n", "id":
        await_same(daemon, vouching, sink, "t")
        vouching.sql(f"alter table t alter {column} type bigint", f"update t set {column} = 5e9 where id = 1")
    await_same(daemon, vouching, sink, "t")
    assert AGAIN not in daemon.log()


def test_a_log_gets_no_row_again(vouching, log):
    vouching.sql(PLAIN, ROWS)
    pipeline = log()
    pipeline.run()
    vouching.sql("alter table t alter id type bigint", "insert into t values (5e9)")
    pipeline.run()
    assert len(events(pipeline)) == len(replay(pipeline)) == 6
