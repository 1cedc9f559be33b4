"""The catalog's present, reconciled with a stream that is behind it."""

import pytest

from .helpers import AGAIN, await_same, events, expect_same

TABLE = (
    "create table t(id int primary key, a varchar(5) not null, b int); insert into t values (1, 'a', 1), (2, 'b', 2)"
)
ROW = "insert into t(id, a) select max(id) + 1, 'new' from t"
TOUCH = "update t set id = id + 100 where id = (select max(id) from t)"

EXPRESSIBLE = {
    "add": [
        "alter table t add c text default 'old', add d int[] not null default '{1}'",
        "alter table t alter c set default 'new'",
        ROW,
    ],
    "add and drop again": ["alter table t add c date", ROW, "alter table t drop c", ROW],
    "expand then contract": ["alter table t add c int", "update t set c = b", "alter table t drop b", ROW],
    "drop then add": [ROW, "alter table t drop b", "alter table t add c int", ROW],
    "rename twice": [
        "alter table t rename b to c",
        ROW,
        "alter table t rename c to d",
        ROW,
        "alter table t rename d to e",
    ],
    "widen": [
        "alter table t alter a type varchar(9)",
        "update t set a = 'ninechars' where id = 1",
        "alter table t alter a type text",
    ],
    "null for a moment": [
        "alter table t alter a drop not null",
        "update t set a = null",
        "update t set a = 'x'",
        "alter table t alter a set not null",
    ],
    "identity": ["alter table t replica identity full", TOUCH, "alter table t replica identity default", TOUCH],
    "upkeep": [
        "vacuum full t",
        ROW,
        "cluster t using t_pkey",
        "reindex table t",
        "truncate t",
        "comment on table t is 'x'",
    ],
}
NEEDING_A_COPY = {
    "volatile default": ["alter table t add c float8 default random()", ROW],
    "default lost in a rewrite": ["alter table t add c int default 3", "vacuum full t"],
    "using, same type": ["alter table t alter b type int using b * 2"],
    "using, other type": [ROW, "alter table t alter a type int using length(a)", TOUCH],
    "wider key": ["alter table t alter id type bigint", "update t set id = 5000000000 where id = 1"],
    "there and back": ["alter table t alter b type text using 'x'", ROW, "alter table t alter b type int using 7"],
    "same name again": ["alter table t drop b", "alter table t add b int", ROW],
    "same name, renamed": [
        "alter table t drop b",
        "alter table t add b int",
        "update t set b = 9 where id = 1",
        "alter table t rename b to c",
    ],
    "swapped names": [
        "alter table t rename a to x",
        "alter table t rename b to a",
        "alter table t rename x to b",
        TOUCH,
    ],
    "new key": ["alter table t drop constraint t_pkey, add primary key (id, a)", "insert into t values (1, 'z')"],
    "no key for a moment": [
        "alter table t drop constraint t_pkey",
        "insert into t values (1, 'z')",
        "alter table t replica identity full",
        "delete from t where a = 'z'",
        "alter table t add primary key (id)",
    ],
    "generated": ["alter table t add c int generated always as (b + 1) stored", TOUCH],
}


@pytest.mark.parametrize("name", [*EXPRESSIBLE, *NEEDING_A_COPY])
def test_changes_made_while_stopped(source, sink, copy, name):
    source.sql(TABLE)
    pipeline = copy()
    pipeline.run()
    source.sql(*{**EXPRESSIBLE, **NEEDING_A_COPY}[name])
    assert (AGAIN in pipeline.run().stderr) == (name in NEEDING_A_COPY)
    expect_same(source, sink, "t")
    source.sql("delete from t where id = 2")
    assert AGAIN not in pipeline.run().stderr
    expect_same(source, sink, "t")


def test_changes_made_while_running(source, sink, copy):
    cases = {**EXPRESSIBLE, **NEEDING_A_COPY}
    del cases["no key for a moment"]
    schemas = [f"s{number}" for number in range(len(cases))]
    source.sql(*(f"create schema {schema}; set search_path = {schema}; {TABLE}" for schema in schemas))
    daemon = copy({"tables": rf"{source.name}.\.*.t"}).start()
    await_same(daemon, source, sink, *(f"{schema}.t" for schema in schemas))
    for schema, changes in zip(schemas, cases.values(), strict=True):
        source.sql(f"set search_path = {schema}", *changes)
    await_same(daemon, source, sink, *(f"{schema}.t" for schema in schemas))
    daemon.stop()


def test_a_log_gets_each_row_with_the_columns_of_its_time(source, log):
    source.sql("create table t(id int primary key, a int)")
    pipeline = log()
    pipeline.run()
    source.sql(
        """insert into t values (1, 1); alter table t add b text; insert into t values (2, 2, 'x');
           alter table t rename a to c; insert into t values (3, 3, 'y')""",
        "alter table t add d int",
    )
    pipeline.run()
    assert [event["after"] for event in events(pipeline)] == [
        {"id": 1, "a": 1},
        {"id": 2, "a": 2, "b": "x"},
        {"id": 3, "c": 3, "b": "y"},
    ]


def test_an_expression_that_lost_its_column_stops_until_it_is_mended(source, log):
    source.sql("create table t(id int primary key, a int)")
    pipeline = log(transform=[{"source-table": "public.t", "projection": "id, a * 2 AS twice"}])
    pipeline.run()
    source.sql("insert into t values (1, 1)", "alter table t rename a to b", "insert into t values (2, 2)")
    assert "pipeline.yaml:" in pipeline.run(exit=78).stderr
    pipeline.edit(transform=[{"source-table": "public.t", "projection": "id, b * 2 AS twice"}]).run()
    assert [(event["op"], event["after"]["twice"]) for event in events(pipeline)] == [("c", 2), ("c", 4)]


def test_an_expression_over_a_column_that_the_backlog_lacks(source, sink, copy):
    source.sql(TABLE)
    pipeline = copy(pipeline={"on-rule-change": "continue"})
    pipeline.run()
    source.sql(ROW, "alter table t add c int default 4", ROW)
    pipeline.edit(transform=[{"source-table": "public.t", "projection": "*, c + 1 AS d"}]).run()
    assert sink.rows("table t") == source.rows("select *, c + 1 from t")
