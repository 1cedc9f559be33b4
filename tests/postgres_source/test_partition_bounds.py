"""The rows of a partition that is gone are deleted by its bounds, where that is sure to be right."""

import random
import shutil
from collections import Counter

import pytest

from .helpers import AGAIN, events, expect_same, kill_at, play_without_key, replay

RANGES = """create table t(id int, at timestamptz, v text, primary key (id, at)) partition by range (at);
            create table old partition of t for values from (minvalue) to ('2024-01-01');
            create table mid partition of t for values from ('2024-01-01') to ('2024-01-04');
            create table new partition of t for values from ('2024-01-04') to ('2025-01-01');
            insert into t select n, timestamptz '2023-12-29' + n * interval '1 day', 'v' from generate_series(0, 9) n"""
NUMBERS = """create table t(id int primary key) partition by range (id);
             create table mid partition of t for values from (-3) to (4);
             create table new partition of t for values from (4) to (maxvalue);
             insert into t select generate_series(-3, 9)"""
LISTS = """create table t(id text primary key) partition by list (id);
           create table mid partition of t for values in ('it''s', 'a, b', '');
           create table new partition of t for values in ('it', 'a');
           insert into t values ('it''s'), ('a, b'), (''), ('it'), ('a')"""
HASHES = """create table t(id int primary key) partition by hash (id);
            create table mid partition of t for values with (modulus 2, remainder 0);
            create table new partition of t for values with (modulus 2, remainder 1);
            insert into t select generate_series(0, 9)"""
LEVELS = """create table t(id int primary key) partition by range (id);
            create table mid partition of t for values from (0) to (4) partition by list (id);
            create table part partition of mid for values in (1); create table others partition of mid default;
            create table new partition of t for values from (4) to (10);
            insert into t select generate_series(0, 9)"""
AMOUNTS = """create table t(id numeric primary key) partition by range (id);
             create table old partition of t for values from (minvalue) to (-1.50);
             create table mid partition of t for values from (-1.50) to (2.0);
             create table new partition of t for values from (2.0) to (maxvalue);
             insert into t values (-1.51), (-1.5), (0), (1.999), (2.00), (10)"""
DEFAULT = "create table rest partition of t default"
VIEWS = {
    "plain": "SELECT id FROM t",
    "counted": "SELECT count(*) AS n FROM t",
    "joined": "SELECT a.id FROM t a JOIN t b ON a.id = b.id",
}


@pytest.mark.parametrize(
    ("setup", "change", "copies"),
    [
        (RANGES, "drop table old; alter table t detach partition mid", False),
        (f"{RANGES}; {DEFAULT}", "alter table t rename at to since; drop table mid", False),
        (RANGES, "truncate mid; insert into t values (77, '2024-01-02')", False),
        (NUMBERS, "drop table mid", False),
        (LISTS, "drop table mid", False),
        (AMOUNTS, "drop table mid", False),
        (LEVELS, "drop table mid", False),
        (LEVELS, "drop table part", True),
        (HASHES, "drop table mid", True),
        (f"{RANGES}; {DEFAULT}", "drop table mid; insert into t values (77, '2024-01-02')", True),
    ],
)
def test_only_the_rows_of_the_partition_go(source, sink, copy, setup, change, copies):
    source.sql(setup)
    pipeline = copy(
        pipeline={"schema.change.behavior": "evolve"},
        view=[{"name": f"public.{name}", "query": query} for name, query in VIEWS.items()],
    )
    pipeline.run()
    source.sql(change)
    assert ("copied public.t" in pipeline.run().stderr) == copies
    expect_same(source, sink, "t")
    for name, query in VIEWS.items():
        assert sink.rows(f"table {name}") == source.rows(query)


def test_a_value_that_has_no_place_in_the_order_costs_a_copy(source, log):
    source.sql(AMOUNTS, "insert into t values ('NaN')")
    pipeline = log()
    pipeline.run()
    source.sql("drop table new")
    assert AGAIN in pipeline.run().stderr
    assert len(replay(pipeline)) == 4


@pytest.mark.parametrize("key", ["", ", primary key (id, day)"], ids=["bag", "keyed"])
def test_a_log_gets_a_whole_delete_for_each_row_that_it_was_sent(source, log, sink, pipeline, key):
    """Partitions come and go under random changes, new columns and kills. A view of totals goes to a database."""
    source.sql(f"create table t(id int, day int, n int {key}) partition by range (day); create index on t(n)")
    rng, days = random.Random(1), []
    to_log = log(transform=[{"source-table": "public.t", "filter": "n > 0"}])
    totals = "SELECT n, count(*) AS c FROM t GROUP BY n"
    second = source.as_source(**{"slot.name": f"{source.name}_2"})
    to_view = pipeline(source=second, sink=sink.as_sink(), view=[{"name": "public.v", "query": totals}])
    for step in range(5):
        days.append(step * 10)
        source.sql(f"""create table p{days[-1]} partition of t for values from ({days[-1]}) to ({days[-1] + 10});
                       alter table p{days[-1]} replica identity full""")
        for _ in range(30):
            id, day, n = rng.randrange(4), rng.choice(days) + rng.randrange(2), rng.randrange(3)
            source.sql(
                rng.choice(
                    [
                        *[f"insert into t values ({id}, {day}, {n}) on conflict do nothing"] * 4,
                        f"update t set n = {n} where id = {id} and day = {day}",
                        f"update t set day = {day} where id = {id} and n = {n} and day = {day} - 9"
                        f" and not exists (select from t where (id, day) = ({id}, {day}))",
                        f"delete from t where id = {id} and day = {day}",
                    ]
                )
            )
        if step >= 2:
            gone = days.pop(0)
            source.sql(["drop table p{}", "alter table t detach partition p{}", "truncate p{}"][step - 2].format(gone))
        if step == 3:
            source.sql("drop table p10")
            kill_at(to_log, "before-commit:1")
        assert AGAIN not in to_log.run().stderr + to_view.run().stderr
        assert play_without_key(events(to_log)) == Counter(source.sql("select * from t where n > 0"))
        assert sink.rows("table v") == source.rows(totals)


def test_lost_state_costs_one_copy(source, pipeline):
    source.sql(RANGES)
    job = pipeline(source=source.as_source(), sink={"type": "sqlite", "path": "out.db"})
    job.run()
    shutil.rmtree(job.state)
    for name, copies in ("old", True), ("mid", False):
        source.sql(f"drop table {name}")
        assert (AGAIN in job.run().stderr) == copies
    job.call("verify")


@pytest.mark.parametrize(
    ("mode", "gone"),
    [("history", "_valid_to is not null"), ("soft-delete", "_deleted_at is not null"), ("append", "_op = 'delete'")],
)
def test_a_write_mode_notes_the_rows_that_went(source, sink, copy, mode, gone):
    source.sql(RANGES)
    pipeline = copy(transform=[{"source-table": "public.t", "write-mode": mode}])
    pipeline.run()
    rows = source.rows("table mid")
    source.sql("drop table mid")
    assert AGAIN not in pipeline.run().stderr
    assert sink.rows(f"select id, at, v from t where {gone}") == rows


def test_a_column_that_the_rule_computes_does_not_say_which_rows_went(source, sink, copy):
    source.sql(NUMBERS, "alter table t add n int")
    pipeline = copy(transform=[{"source-table": "public.t", "projection": "id + 4 AS id, n", "primary-keys": "id"}])
    pipeline.run()
    source.sql("drop table mid")
    assert AGAIN in pipeline.run().stderr
    assert sink.rows("select id from t") == source.rows("select id + 4 from t")
