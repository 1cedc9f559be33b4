"""Keys, names, partitions, and tables that come and go."""

import pytest

from .helpers import AGAIN, await_log, await_same, events, expect_same


def test_every_kind_of_key(source, sink, copy):
    long = "é" * 31
    source.sql(
        f"""create table covering(a int, b text, c int, primary key (b, a) include (c));
            create table bare(a int, b int, primary key (a, b));
            create table indexed(id int primary key, a int not null, b int not null);
            create unique index wider on indexed(id, a); alter table indexed replica identity using index wider;
            create table keyless(a int, j json, p point); alter table keyless replica identity full;
            create table deferred(a int primary key deferrable, b int); alter table deferred replica identity full;
            create table "{long}'"("{long}%" int primary key, a int);
            insert into covering values (1, 'x', 1), (2, 'x', 2); insert into bare values (1, 1), (2, 2);
            insert into indexed values (1, 1, 1), (2, 2, 2); insert into deferred values (1, 1), (2, 2);
            insert into keyless values (1, '{{}}', '(1,1)'), (1, '{{}}', '(1,1)'), (2, null, null);
            insert into "{long}'" values (1, 1), (2, 2);"""
    )
    tables = ["covering", "bare", "indexed", "keyless", "deferred", f'"{long}\'"']
    pipeline = copy()
    pipeline.run()
    for table in tables:
        step = 1 if table == "deferred" else 5
        source.sql(f"update {table} set a = a + {step}")
        source.sql(f"delete from {table} where ctid = (select min(ctid) from {table})")
    assert AGAIN not in pipeline.run().stderr
    expect_same(source, sink, *tables)


def test_append_only_tables_are_never_published_for_updates(source, sink, copy):
    source.sql("create table history(n int); insert into history values (1)")
    pipeline = copy({"tables.append-only": "public.history"})
    pipeline.run()
    source.sql("insert into history values (1), (2)", "update history set n = 9", "delete from history")
    pipeline.run()
    assert sink.rows("table history") == ["(1)", "(1)", "(2)"]

    source.sql("alter table history replica identity full; insert into history values (5)")
    pipeline.edit(source={"tables.append-only": "public.other"}).run()
    assert sink.rows("table history") == ["(1)", "(1)", "(2)", "(5)"]
    pipeline.call("resnapshot", "history", "--replace")
    pipeline.run()
    expect_same(source, sink, "history")


def test_children_of_inheritance_are_tables_of_their_own(source, sink, copy):
    source.sql(
        """create table parent(id int primary key); create table child(extra text, primary key (id)) inherits (parent);
           create schema other; create table other.keyless() inherits (parent);
           insert into parent values (1); insert into child values (2, 'x'); insert into other.keyless values (3)"""
    )
    pipeline = copy()
    pipeline.run()
    source.sql("update parent set id = id + 10")
    pipeline.run()
    assert sink.sql("table parent") == [(11,)]
    assert sink.sql("table child") == [(12, "x")]


PARTITIONED = """
create table t(id int primary key, v text) partition by range (id);
create table t0 partition of t for values from (0) to (10);
create table t1 partition of t for values from (10) to (20) partition by hash (id);
create table t1a partition of t1 for values with (modulus 2, remainder 0);
create table t1b partition of t1 for values with (modulus 2, remainder 1);
insert into t select g, 'v' from generate_series(0, 19) g;
create schema other;
create table other.loose(v text, junk int, id int primary key); alter table other.loose drop junk;
"""
ATTACH = "alter table t attach partition other.loose for values from (20) to (30)"
CREATE = "create table t2 partition of t for values from (20) to (30)"


@pytest.mark.parametrize(
    ("changes", "copies"),
    [
        ([CREATE, "update t set id = id + 20 where id < 5"], False),
        ([ATTACH], False),
        (["vacuum full t", "update t set v = 'w'"], False),
        (["truncate t", "insert into t values (1, 'new')"], False),
        (
            [
                "alter table t add n int default 4, drop v",
                "alter table t rename id to k",
                "update t set n = 5 where k = 1",
            ],
            False,
        ),
        (["insert into other.loose values ('old', 21)", ATTACH, "insert into t values (22, 'new')"], True),
        (["truncate t0", "insert into t values (1, 'new')"], False),
        (["alter table t detach partition t1"], False),
        (["alter table t detach partition t0", "delete from t0", "alter table t attach partition t0 default"], True),
        ([CREATE, "insert into t values (25, 'x')", "drop table t2, t0"], False),
    ],
)
def test_partitions_are_one_table(source, sink, copy, changes, copies):
    source.sql(PARTITIONED)
    pipeline = copy()
    pipeline.run()
    source.sql(*changes)
    assert (f"public.t {AGAIN}" in pipeline.run().stderr) == copies
    expect_same(source, sink, "t")


def test_a_given_publication_through_the_root(source, sink, copy):
    source.sql(PARTITIONED, "create publication given for table t with (publish_via_partition_root)")
    source.sql("alter table t replica identity full")
    pipeline = copy({"publication.name": "given"})
    pipeline.run()
    source.sql("delete from t where id = 3", "update t set id = 3 where id = 15")
    assert AGAIN not in pipeline.run().stderr
    expect_same(source, sink, "t")
    source.sql("truncate t0")
    pipeline.run()
    expect_same(source, sink, "t")


def test_a_partition_without_identity_is_unpublished_and_stops_the_run(source, sink, copy):
    source.sql(
        """create table t(n int) partition by list (n); alter table t replica identity full;
           create table t1 partition of t for values in (1); alter table t1 replica identity full;
           insert into t values (1)"""
    )
    pipeline = copy()
    daemon = pipeline.start()
    await_same(daemon, source, sink, "t")
    source.sql("create table t2 partition of t default; insert into t values (2)")
    daemon.wait(exit=78)
    assert "ALTER TABLE public.t2 REPLICA IDENTITY FULL;" in daemon.log()
    source.sql("update t set n = 3 where n = 2", "alter table t2 replica identity full")
    pipeline.run()
    expect_same(source, sink, "t")


def test_tables_come_and_go_while_running(source, sink, copy):
    source.sql("create table t(id int primary key, v text); insert into t values (1, 'a')")
    daemon = copy(pipeline={"schema.change.behavior": "evolve"}).start()
    await_same(daemon, source, sink, "t")

    source.sql("create table late as select 1 as id")
    await_log(daemon, "not capturing public.late")
    source.sql("update late set id = 2", "alter table late add primary key (id)")
    source.sql(
        "create table fresh(w int, id bigint primary key); insert into fresh values (7, 7)",
        "alter table t rename to old; alter table fresh rename to t; insert into t values (8, 8)",
        "insert into old values (2, 'b')",
    )
    await_same(daemon, source, sink, "t", "old", "late")
    source.sql("drop table late", "update t set w = 0", "update old set v = 'c'")
    daemon.wait_for(lambda: sink.value("select to_regclass('late') is null"))
    await_same(daemon, source, sink, "t", "old")
    daemon.stop()


def test_a_log_gets_a_dropped_tables_last_changes(source, log):
    source.sql("create table t(id int primary key)")
    pipeline = log()
    pipeline.run()
    source.sql("insert into t values (1)", "alter table t add v int", "insert into t values (2, 2)", "drop table t")
    pipeline.run()
    assert [event["after"] for event in events(pipeline)] == [{"id": 1}, {"id": 2, "v": 2}]


def test_editing_the_pattern_copies_only_what_it_gains(source, sink, copy):
    source.sql("create table a(id int primary key); create table b(like a including all)")
    source.sql("insert into a values (1), (2); insert into b values (1), (2)")
    pipeline = copy({"tables.exclude": "public.b"})
    pipeline.run()
    assert "public.a" not in pipeline.edit(source={"tables.exclude": ""}).run().stderr
    expect_same(source, sink, "a", "b")

    pipeline.edit(source={"tables.exclude": "public.a"}).run()
    assert source.sql("select tablename from pg_publication_tables") == [("b",)]
    source.sql("delete from a where id = 1")
    pipeline.edit(source={"tables.exclude": ""}).run()
    expect_same(source, sink, "a", "b")


def test_a_table_that_left_the_publication_for_a_moment_is_copied(source, sink, copy):
    source.sql("create table t(id int primary key); create publication given for table t")
    pipeline = copy({"publication.name": "given"})
    pipeline.run()
    source.sql(
        "alter publication given drop table t", "insert into t values (1)", "alter publication given add table t"
    )
    pipeline.run()
    expect_same(source, sink, "t")


def test_a_writer_from_before_a_table_was_published_is_not_missed(source, sink, copy):
    source.sql("create table a(id int primary key); create table b(id int primary key)")
    pipeline = copy({"tables.exclude": "public.b"})
    pipeline.run()
    writer = source.connect(autocommit=False)
    writer.cursor().execute("insert into b values (1)")
    daemon = pipeline.edit(source={"tables.exclude": ""}).start()
    await_log(daemon, f"waits for the transaction of server process {writer.get_backend_pid()}")
    source.sql("insert into a values (1)")
    await_same(daemon, source, sink, "a")
    writer.commit()
    writer.close()
    await_same(daemon, source, sink, "b")
    daemon.stop()


def test_verify_drops_its_many_temporary_tables_itself(source, sink, copy):
    """The server would drop them in one transaction, which fails if there are thousands."""
    source.sql(*(f"create table t{number}(id int)" for number in range(110)))
    pipeline = copy({"tables.append-only": rf"{source.name}.public.\.*"})
    pipeline.run()
    pipeline.call("verify")
    assert sink.value("select count(*) from pg_class where relpersistence = 't'") == 0
