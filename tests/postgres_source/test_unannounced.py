"""What the source does without telling the stream."""

import pytest

from .helpers import AGAIN, await_log, await_same, events, expect_same, version

PARTITION = """create table t(id int primary key, v {}) partition by range (id);
               create table low partition of t for values from (0) to (100); insert into t values (1, '1')"""
LOAD = ["alter table low set unlogged", "insert into t values (2, '2')", "alter table low set logged"]
BORN_UNLOGGED = "create unlogged table high partition of t default; insert into t values (200, '2')"


@pytest.mark.parametrize(
    ("kind", "changes", "copies"),
    [
        ("text", [*LOAD, "insert into t values (3, '3')"], True),
        ("text", ["truncate t", *LOAD, "vacuum full t"], True),
        ("int", [";".join(["truncate t", *LOAD])], True),
        ("int", [BORN_UNLOGGED, "alter table high set logged", "insert into t values (201, '3')"], True),
        ("int", ["truncate t", "insert into t values (3, '3')"], False),
    ],
)
def test_a_partition_that_was_unlogged_for_a_while(source, sink, copy, kind, changes, copies):
    source.sql(PARTITION.format(kind))
    pipeline = copy()
    pipeline.run()
    source.sql(*changes)
    assert (AGAIN in pipeline.run().stderr) == copies
    expect_same(source, sink, "t")


def test_a_table_that_was_unlogged_under_a_publication_for_all_tables(source, sink, copy):
    source.sql(
        "create table low(id int primary key); insert into low values (1)", "create publication given for all tables"
    )
    pipeline = copy({"publication.name": "given"})
    pipeline.run()
    source.sql("alter table low set unlogged", "update low set id = 2", "alter table low set logged")
    pipeline.run()
    expect_same(source, sink, "low")


@pytest.mark.parametrize(
    "keys, rule, ending",
    [
        ({"tables.append-only": "public.t"}, {}, "drop table high"),
        ({"tables.append-only": "public.t", "publication.name": "given"}, {}, "drop table high"),
        ({"tables.append-only": "public.t", "publication.name": "given"}, {}, "alter table t detach partition high"),
        ({}, {"write-mode": "soft-delete"}, "drop table high"),
    ],
)
def test_an_archive_does_not_silently_miss_a_partition_that_came_and_went(source, sink, copy, keys, rule, ending):
    source.sql(
        PARTITION.format("int"), "create table alike (like t including all); create publication given for all tables"
    )
    pipeline = copy({"tables": f"{source.name}.public.t", **keys}, transform=[{"source-table": "public.t", **rule}])
    pipeline.run()
    source.sql("insert into alike values (7, 7)")
    pipeline.run()
    source.sql("create table high partition of t default", "insert into t values (200, 2), (3, 3)", ending)
    assert "rows of public.high" in pipeline.run(exit=65).stderr
    pipeline.call("resnapshot", "t")
    pipeline.run()
    assert sink.rows("select id from t") == source.rows("select id from t")


def test_an_extensions_table_is_captured_only_by_name(source, sink, copy):
    source.sql("create extension seg; create table t(id int primary key); create table units as select 1 as id")
    source.sql("alter extension seg add table units; insert into t values (1)")
    pipeline = copy(pipeline={"schema.change.behavior": "evolve"})
    pipeline.run()
    assert sink.sql("select tablename from pg_tables where schemaname = 'public'") == [("t",)]

    source.sql("alter table units add primary key (id)")
    daemon = pipeline.edit(source={"tables": rf"{source.name}.public.\.*, {source.name}.public.units"}).start()
    await_same(daemon, source, sink, "units")
    source.sql("alter extension seg add table t")
    await_log(daemon, "public.t is no longer captured")
    daemon.stop()
    pipeline.run()
    expect_same(source, sink, "t", "units")


@pytest.mark.parametrize("kind", ["ext.ltree", "ext.citext", "label"])
def test_a_key_whose_operators_are_off_the_search_path(source, sink, copy, kind):
    for database in source, sink:
        database.sql("""create schema ext; create extension ltree schema ext; create extension citext schema ext;
                        create domain label as ext.ltree""")
    source.sql(f"""create table t(n int, id {kind}, v int, body text, primary key (id, n));
                   alter table t alter body set storage external;
                   insert into t select g, ('a' || g)::{kind}, g, repeat('x', 9000) from generate_series(1, 4) g""")
    pipeline = copy()
    pipeline.run()
    source.sql("update t set v = 0 where n = 1", "delete from t where n = 2", "update t set id = 'b' where n = 3")
    pipeline.run()
    expect_same(source, sink, "t")
    sink.sql("update t set v = -1")
    pipeline.call("resnapshot", "public.t")
    pipeline.run()
    expect_same(source, sink, "t")


def test_bytes_that_are_not_utf8_are_named_and_can_be_corrected(postgres, pipeline):
    source = postgres.database(options="encoding 'SQL_ASCII' locale 'C' template template0")
    bad = r"convert_from('\xe9', 'SQL_ASCII')"
    source.sql(f"create table t(id int primary key, remark text); insert into t values (1, {bad})")
    job = pipeline(source=source.as_source(), sink={"type": "file", "path": "out.jsonl"})
    assert "public.t, row id=1: the column remark" in job.run(exit=65).stderr
    source.sql("update t set remark = 'Zoë'")
    job.run()
    source.sql(f"insert into t values (2, {bad})")
    assert "public.t, row id=2: the column remark" in job.run(exit=65).stderr
    source.sql("update t set remark = 'é' where id = 2")
    job.call("resnapshot", "public.t")
    job.run()
    assert [event["after"]["remark"] for event in events(job)[-2:]] == ["Zoë", "é"]
    source.release()


GENERATED = """
create function midnight(at timestamptz) returns timestamptz language sql immutable as $$ select date_trunc('day', at) $$;
create function outer_(at timestamptz) returns timestamptz language plpgsql immutable as $$ begin return midnight(at); end $$;
create table t(id int primary key, at timestamptz, day timestamptz generated always as (outer_(at)) stored)
"""
EVENING = "insert into t values (1, '2031-04-05 20:00+00')"


def test_a_generated_column_is_computed_as_the_database_would(source, log):
    source.sql(GENERATED, f"alter database {source.name} set timezone = 'Asia/Tokyo'")
    pipeline = log(transform=[{"source-table": "public.t", "projection": "id, day"}])
    pipeline.run()
    source.sql("set timezone = 'Asia/Tokyo'", EVENING, "update t set at = at + '1 day'")
    pipeline.run()
    assert [event["after"]["day"][:16].replace("T", " ") for event in events(pipeline)] == [
        "2031-04-05 15:00",
        "2031-04-06 15:00",
    ]


def test_a_generated_column_that_reads_the_writers_settings(source, sink, copy):
    source.sql(GENERATED)
    pipeline = copy()
    pipeline.run()
    source.sql("set timezone = 'Asia/Tokyo'", EVENING)
    pipeline.run()
    expect_same(source, sink, "t")
    if version(source) >= 18:
        return
    source.sql("alter table t replica identity full", "set timezone = 'Asia/Tokyo'", "update t set at = at + '1 day'")
    assert "the generated column day of public.t" in pipeline.run(exit=65).stderr
    source.sql("alter function outer_ set timezone = 'Asia/Tokyo'")
    pipeline.run()
    expect_same(source, sink, "t")


@pytest.mark.parametrize(
    ("publications", "wanted"),
    [
        ("given for table t where (id > 5), tables in schema public", "true"),
        ("given for table t where (id > 5); create publication given_inserts for table t", "true"),
        (
            "given for table t where (id > 5); create publication given_inserts for table t where (id < 3)",
            "id not between 3 and 5",
        ),
    ],
)
def test_a_copy_filters_rows_as_the_stream_does(source, sink, copy, publications, wanted):
    if version(source) < 15:
        pytest.skip("row filters came with PostgreSQL 15")
    source.sql(
        "create table t(id int primary key); insert into t values (1), (3), (6)", f"create publication {publications}"
    )
    pipeline = copy({"publication.name": "given"})
    pipeline.run()
    source.sql("insert into t values (2), (4), (7)")
    pipeline.run()
    assert sink.rows("table t") == source.rows(f"select * from t where {wanted}")


def test_a_publication_that_hides_changes_is_refused(source, copy):
    source.sql(PARTITION.format("int"), "create publication given for table t with (publish = 'insert, update')")
    pipeline = copy({"publication.name": "given"})
    assert "leaves out some changes of public.t" in pipeline.run(exit=78).stderr
    pipeline.edit(source={"tables.append-only": "public.t"}).run()
    if version(source) >= 15:
        source.sql("alter publication given add table low where (id > 5)")
        assert "public.low, which is published with a row filter" in pipeline.run(exit=78).stderr


def test_a_not_null_that_is_not_valid_may_hold_nulls(source, sink, copy):
    constraint = "not null v" if version(source) >= 18 else "check (v is not null)"
    source.sql("create table t(id int primary key, v int); insert into t values (1, null)")
    source.sql(f"alter table t add constraint filled {constraint} not valid")
    copy().run()
    expect_same(source, sink, "t")
