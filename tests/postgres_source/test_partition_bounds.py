"""The rows of a partition that is gone are deleted by its bounds, where that is sure to be right."""

import pytest

from .helpers import AGAIN, expect_same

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
DEFAULT = "create table rest partition of t default"


@pytest.mark.parametrize(
    ("setup", "change", "copies"),
    [
        (RANGES, "drop table old; alter table t detach partition mid", False),
        (f"{RANGES}; {DEFAULT}", "alter table t rename at to since; drop table mid", False),
        (RANGES, "truncate mid; insert into t values (77, '2024-01-02')", False),
        (NUMBERS, "drop table mid", False),
        (LISTS, "drop table mid", False),
        (HASHES, "drop table mid", True),
        (f"{RANGES}; {DEFAULT}", "drop table mid; insert into t values (77, '2024-01-02')", True),
    ],
)
def test_only_the_rows_of_the_partition_go(source, sink, copy, setup, change, copies):
    source.sql(setup)
    pipeline = copy(pipeline={"schema.change.behavior": "evolve"})
    pipeline.run()
    source.sql(change)
    assert (AGAIN in pipeline.run().stderr) == copies
    expect_same(source, sink, "t")


def test_a_column_that_the_rule_computes_does_not_say_which_rows_went(source, sink, copy):
    source.sql(NUMBERS, "alter table t add n int")
    pipeline = copy(transform=[{"source-table": "public.t", "projection": "id + 4 AS id, n", "primary-keys": "id"}])
    pipeline.run()
    source.sql("drop table mid")
    assert AGAIN in pipeline.run().stderr
    assert sink.rows("select id from t") == source.rows("select id + 4 from t")
