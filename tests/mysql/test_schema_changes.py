"""DDL, also while the daemon is stopped, so that the catalog is far ahead of the stream."""

import pytest
from support.mysql import both_servers

TABLE = """(id int primary key, a int, b varchar(10), e enum('x', 'y'), d decimal(6, 2), l varchar(5) character set latin1)"""
ROWS = "(1, 10, 'one', 'x', 1.25, 'é'), (2, null, 'two  ', 'y', 2.75, 'b')"
# Each is the clauses of one or more ALTER TABLE statements.
NO_COPY = [
    "add n int",
    "add n int not null",
    "add n varchar(9) not null default 'it''s' first",
    "add (n boolean not null default true, m decimal(5, 2) default -1.5, o date default '2031-04-05')",
    "add n enum('p', 'q') not null after id",
    "drop b",
    "drop a, add a2 int default 3",
    "rename column b to c",
    "change b `the c` varchar(20) after id",
    "change a b int, change b a varchar(10)",
    "rename column b to B",
    "modify l varchar(5) character set latin1 first",
    "modify a bigint",
    "modify b text",
    "modify e enum('x', 'y', 'z')",
    "modify d decimal(12, 2)",
    "modify l varchar(5) character set utf8mb4",
    "add index (a), comment 'drop b'",
    "/* drop a */ engine = InnoDB",
    "rename column b to c; rename column c to b2; add b int",
]
COPY = [
    "add n datetime not null default current_timestamp",
    "add n int as (a + 1) stored",
    "add n binary(3) not null",
    "add n decimal(5) default 1.5",
    "add n varchar(5) default 007",
    "modify d decimal(6, 1)",
    "modify b varchar(3)",
    "modify b char(10)",
    "modify a varchar(9)",
    "modify e enum('y', 'X')",
    "modify d decimal(6, 0); modify d decimal(6, 2)",
    "drop primary key, add primary key (b)",
    "drop primary key",
    "drop id",
]


def alter(db, table, clauses, writes):
    for number, statement in enumerate(clauses.split("; ")):
        db.sql("set sql_mode = ''" if "(3)" in statement else "do 1", f"alter table {table} {statement}")
        if writes and clauses != "drop id":
            db.sql(f"update {table} set id = id + {10 * 10**number} order by id limit 1")


@pytest.mark.parametrize("writes", [True, False], ids=["with-rows-after", "with-none"])
@both_servers
def test_columns_change_in_a_backlog(db, mirror, writes):
    cases = {f"t{number}": clauses for number, clauses in enumerate(NO_COPY + COPY)}
    db.sql(*(f"create table {table} {TABLE}; insert into {table} values {ROWS}" for table in cases))
    mirror.run()
    for table, clauses in cases.items():
        db.sql(f"insert into {table} values (3, 30, 'six', 'x', 3.5, 'c')")
        alter(db, table, clauses, writes)
    said = mirror.run().stderr
    assert {cases[table]: found for table in cases if (found := mirror.differences(table))} == {}
    assert [clauses for table, clauses in cases.items() if f"copied {db.name}.{table}:" in said] == COPY
    db.sql(*(f"delete from {table} where e = 'y'" for table in cases))
    assert "copied" not in mirror.run().stderr
    mirror.expect_equal(*cases)


@both_servers
def test_a_lenient_statement_that_alters_values_is_followed_by_a_copy(db, mirror):
    db.sql(f"create table t {TABLE}; insert into t values {ROWS}; update t set a = 1000 where id = 1")
    mirror.run()
    db.sql("set sql_mode = ''; alter table t modify a tinyint not null")
    mirror.run()
    assert mirror.arrived("t", "a") == [(0,), (127,)]


@both_servers
def test_a_running_daemon_follows_tables_that_come_change_and_go(db, mirror):
    db.sql(f"create table t {TABLE}; insert into t values {ROWS}")
    daemon = mirror.start()
    for script, tables in [
        ("do 1", ["t"]),
        ("alter table t add n int default 4, drop e", ["t"]),
        ("create table u as select * from t; insert into u (id) values (7)", ["t", "u"]),
        ("truncate t; insert into t (id) values (8)", ["t", "u"]),
        ("rename table t to v; insert into v (id) values (9)", ["u", "v"]),
        ("drop table u; create table u (k varchar(3) primary key); insert into u values ('k')", ["u", "v"]),
        ("alter table v add m int, rename to w", ["u", "w"]),
    ]:
        db.sql(script)
        daemon.wait_for(
            lambda tables=tables: mirror.tables() == tables and not any(map(mirror.differences, tables)), script
        )
    db.sql(f"drop database {db.name}")
    daemon.wait_for(lambda: mirror.tables() == [])
    daemon.stop()


@both_servers
def test_tables_swap_names_in_one_statement(db, mirror):
    for number, table in enumerate("abc"):
        db.sql(f"create table {table} (id int primary key, {table}1 int); insert into {table} values ({number}, 1)")
    mirror.run()
    db.sql(
        "insert into a values (10, 1); rename table a to spare, b to a, c to b, spare to c",
        "insert into a values (11, 1); insert into c values (12, 1)",
    )
    mirror.run()
    mirror.expect_equal("a", "b", "c")
    assert mirror.tables() == ["a", "b", "c"]


@both_servers
def test_partitions_are_dropped_emptied_and_exchanged(db, mirror):
    parts = ", ".join(f"partition p{n} values less than ({n}0)" for n in (1, 2, 3))
    for table in ("dropped", "emptied", "exchanged"):
        db.sql(f"create table {table} (id int primary key) partition by range (id) ({parts})")
        db.sql(f"insert into {table} values (5), (15), (25)")
    db.sql("create table other (id int primary key); insert into other values (6), (7)")
    mirror.run()
    db.sql(
        "alter table dropped drop partition p1, p2; alter table emptied truncate partition p2",
        "alter table exchanged exchange partition p1 with table other; insert into exchanged values (8)",
    )
    mirror.run()
    mirror.expect_equal("dropped", "emptied", "exchanged", "other")


@both_servers
def test_a_statement_in_another_character_set_or_from_another_database(db, mirror):
    db.sql("create table `tä` (id int primary key, `é` int); insert into `tä` values (1, 2)")
    mirror.run()
    db.server.sql(
        f"alter table {db.name}.`tä` rename column `é` to `ö`, add n varchar(3) default 'ß'", charset="latin1"
    )
    db.sql("""set sql_mode = 'ANSI_QUOTES'; alter table "tä" rename column "ö" to "ü" """)
    assert "copied" not in mirror.run().stderr
    mirror.expect_equal("tä")


SECRET = "078-05-1120"


def expect_no_secret(mirror):
    for table in mirror.sink.sql(
        "select schemaname || '.' || quote_ident(tablename) from pg_tables where schemaname !~ '^(pg_|inf)'"
    ):
        assert SECRET not in str(mirror.sink.rows(f"table {table[0]}")), table


@pytest.fixture
def masked(db, mirror):
    db.sql(
        f"create table people (id int primary key, name varchar(9), ssn varchar(20) default '{SECRET}' comment '{SECRET}')",
        "insert into people (id, name) values (1, 'Ann')",
    )
    rule = {"source-table": f"{db.name}.people", "projection": "*, 'hidden' AS ssn"}
    mirror.edit(source={"include-comments.enabled": True}, transform=[rule]).run()
    yield mirror
    expect_no_secret(mirror)


GH_OST = """create table _people_ghc (id int primary key, hint text); create table _people_gho like people;
    alter table _people_gho {}; insert into _people_ghc values (1, 'state'); insert into _people_gho select *, 5 from people;
    create table _people_del (id int primary key); drop table _people_del;
    rename /* gh-ost */ table people to _people_del, _people_gho to people; drop table _people_ghc"""
TWO_STEPS = GH_OST.replace(", _people_gho to", "; alter table _people_gho rename")
PT_OSC = f"""create table __people_new (id int primary key, name varchar(9), ssn varchar(20) default '{SECRET}');
    alter table __people_new {{}}; insert into __people_new select *, 5 from people;
    rename table people to _people_old, __people_new to people; drop table _people_old"""


@pytest.mark.parametrize("swap", [GH_OST, TWO_STEPS, PT_OSC], ids=["gh-ost", "two-steps", "pt-osc"])
def test_a_tools_shadow_table_never_arrives_and_the_mask_holds(db, masked, swap):
    masked.sink.sql(f"create view public.reader as select id from {db.name}.people")
    daemon = masked.start()
    for statement in swap.format("add n int").split(";"):
        db.sql(statement)
    db.sql("insert into people (id, name) values (2, 'Bo')")
    daemon.wait_for(lambda: masked.arrived("people") == [(1, "Ann", "hidden", 5), (2, "Bo", "hidden", None)])
    daemon.stop()
    assert masked.tables() == ["people"]


@pytest.mark.parametrize(
    "script",
    [
        "alter table people rename column ssn to tax",
        "alter table people rename column ssn to tax, add ssn int",
        "set sql_log_bin = 0; alter table people rename column ssn to tax; set sql_log_bin = 1",
        GH_OST.format("rename column ssn to tax, add n int"),
        PT_OSC.format("rename column ssn to tax, add n int"),
    ],
    ids=["renamed", "replaced", "unlogged", "gh-ost", "pt-osc"],
)
def test_a_mask_follows_a_column_that_is_renamed(db, masked, script):
    db.sql("insert into people (id, name) values (2, 'Bo')", script, "insert into people (id, name) values (3, 'Cy')")
    masked.call("resnapshot", f"{db.name}.people")
    masked.run()
    assert masked.arrived("people", "id") == [(1,), (2,), (3,)]
    assert "tax" not in masked.columns("people")
    masked.call("verify")


@pytest.mark.parametrize("successor", ["create table t like _t_old", "rename table _t_old to t"])
def test_a_table_that_is_put_aside_under_a_shadow_name(db, mirror, successor):
    db.sql("create table t (id int primary key); insert into t values (1), (2)")
    mirror.run()
    db.sql("rename table t to _t_old; delete from _t_old where id = 1", successor)
    mirror.run()
    mirror.expect_equal("t")
    db.sql("drop table if exists _t_old; rename table t to _t_old")
    mirror.run()
    assert mirror.tables() == []
    db.sql(successor, "insert into t values (3)")
    mirror.run()
    mirror.expect_equal("t")


def test_a_mask_follows_a_table_that_is_renamed(db, masked):
    masked.edit(transform=[{**masked.pipeline.blocks["transform"][0], "source-table": rf"{db.name}.peop\.*"}]).run()
    db.sql(
        "rename table people to staff; insert into staff (id, name) values (2, 'Bo'); create table people like staff"
    )
    masked.run(exit=None)
    assert "ssn" not in masked.columns("staff")


def test_an_excluded_table_stays_out_under_another_name(db, mirror):
    db.sql(f"create table t (id int primary key); create table vault (v text); insert into vault values ('{SECRET}')")
    mirror.edit(source={"tables.exclude": f"{db.name}.vault"}).run()
    db.sql("alter table vault rename column v to w; rename table vault to plain; insert into t values (1)")
    assert f"{db.name}.plain is held back" in mirror.run(exit=78).stderr
    mirror.expect_equal("t")
    expect_no_secret(mirror)


def test_the_file_gains_and_loses_tables(db, mirror):
    db.sql(*(f"create table {table} (id int primary key); insert into {table} values (1)" for table in "ab"))
    mirror.edit(source={"tables": f"{db.name}.a"}).run()
    mirror.edit(source={"tables": f"{db.name}.b"}).run()
    db.sql("insert into a values (2); insert into b values (2)")
    mirror.run()
    assert mirror.arrived("a") == [(1,)]
    mirror.edit(source={"tables": f"{db.name}.a, {db.name}.b"}).run()
    mirror.expect_equal("a", "b")


def test_a_rule_that_was_edited_for_a_column_that_the_backlog_lacks(db, mirror):
    db.sql("create table t (id int primary key, a int); insert into t values (1, 1)")
    mirror.run()
    db.sql("insert into t values (2, 2); alter table t rename column a to b; insert into t values (3, 3)")
    mirror.edit(transform=[{"source-table": f"{db.name}.t", "projection": "id, b * 2 AS b"}]).run()
    assert mirror.arrived("t", "id, b") == [(1, 2), (2, 4), (3, 6)]


def test_a_log_gets_each_row_with_the_columns_of_its_time(db, log):
    db.sql("create table t (id int primary key, a int)")
    log.run()
    db.sql("insert into t values (1, 1); alter table t add f boolean; insert into t values (2, 2, true)")
    db.sql("alter table t drop a; insert into t values (3, false)")
    log.edit(pipeline={"schema.change.behavior": "evolve"})
    assert [record["after"] for record in log.news()] == [
        {"id": 1, "a": 1},
        {"id": 2, "a": 2, "f": True},
        {"id": 3, "f": False},
    ]
