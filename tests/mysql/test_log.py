"""The kinds of transaction and event that a binary log may have, and what it leaves out."""

import time

import pytest
from support.mysql import both_servers, mysql_only, run


@pytest.fixture
def begun(db, log):
    db.sql("create table t (id int primary key, v text, j json); insert into t values (0, 'a', '[1]')")
    log.edit(source={"tables": f"{db.name}.t"})
    assert log.changes() == [("r", 0)]
    return log


def inserts(*ids):
    return f"insert into t (id) values ({'), ('.join(map(str, ids))})"


def test_rows_that_a_savepoint_undid_never_arrive(db, begun):
    db.sql(
        "create table notes (n int) engine = MyISAM; begin",
        inserts(1),
        "savepoint `a b`; insert into notes values (1)",
        inserts(2),
        f"savepoint c; insert into t (id, v) select 100 + n, repeat('x', 1000) from {db.numbers(3000)}",
        "rollback to `A B`",
        inserts(3),
        "savepoint c",
        inserts(4),
        "commit",
    )
    assert begun.changes() == [("c", 1), ("c", 3), ("c", 4)]


def test_a_transaction_that_is_logged_and_rolled_back_never_arrives(db, begun):
    db.sql(
        "create table notes (n int) engine = MyISAM; begin; savepoint s",
        inserts(1),
        "insert into notes values (1); rollback to s; commit; begin",
        inserts(2),
        "insert into notes values (2); rollback; set binlog_format = mixed; create temporary table scratch (n int); begin",
        "insert into t (id, v) values (3, uuid()); drop temporary table scratch; rollback",
        "set binlog_format = row",
        inserts(4),
    )
    assert begun.changes() == [("c", 4)]


@both_servers
def test_an_xa_transaction_arrives_when_it_commits_and_only_then(db, begun):
    for name, id_ in (("kept", 1), ("undone", 2), ("late", 3)):
        db.sql(f"xa start '{name}', 'b'", inserts(id_), f"xa end '{name}', 'b'; xa prepare '{name}', 'b'")
    db.sql(inserts(4), "xa start 'one'", inserts(5), "xa end 'one'; xa commit 'one' one phase")
    db.sql("xa commit 'kept', 'b'; xa rollback 'undone', 'b'")
    try:
        assert begun.changes() == [("c", 4), ("c", 5), ("c", 1)]
        db.sql("flush binary logs", inserts(6))
        assert begun.changes() == [("c", 6)]
    finally:
        db.sql("xa commit 'late', 'b'")
    assert begun.changes() == [("c", 3)]


def test_an_xa_transaction_that_was_prepared_before_the_first_run(db, mirror):
    db.sql("create table t (id int primary key); xa start 'x'; insert into t values (1); xa end 'x'; xa prepare 'x'")
    try:
        mirror.run()
        assert mirror.arrived("t") == []
    finally:
        db.sql("xa commit 'x'")
    mirror.run()
    assert mirror.arrived("t") == [(1,)]


@both_servers
def test_compressed_transactions_and_logs_with_no_checksums(db, begun):
    switch = "global log_bin_compress" if db.server.is_mariadb else "global binlog_transaction_compression"
    db.sql(f"set {switch} = on, global binlog_checksum = none")
    try:
        db.sql(f"insert into t (id, v) select n, repeat('ab', 300) from {db.numbers(500)} order by n")
        db.sql(f"alter table t add n int comment '{'long ' * 100}'; update t set n = 1 where id = 7")
    finally:
        db.sql(f"set {switch} = off, global binlog_checksum = crc32")
    records = begun.news()
    assert [record["after"]["id"] for record in records] == [*range(1, 501), 7]
    assert records[-1]["after"] == {"id": 7, "v": "ab" * 300, "j": None, "n": 1}
    db.sql(inserts(600))
    assert begun.changes() == [("c", 600)]


UNREADABLE = {
    "statement": ("set binlog_format = statement; update t set v = 'b'", "binlog_format"),
    "join": ("set binlog_format = statement; update other o join t on true set v = 'b'", "binlog_format"),
    "minimal": ("set binlog_row_image = minimal; update t set v = 'b'", "binlog_row_image"),
    "noblob": ("set binlog_row_image = noblob; update t set id = 5", "binlog_row_image"),
    "metadata": (
        "set global binlog_row_metadata = minimal; update t set v = 'b'; set global binlog_row_metadata = full",
        "binlog_row_metadata",
    ),
}


@both_servers
def test_a_change_that_the_log_does_not_spell_out_stops_the_run(db, mirror):
    db.sql("create table t (id int primary key, v text); insert into t values (1, 'a')")
    db.sql("create table other (n int); insert into other values (1)")
    mirror.edit(source={"tables": f"{db.name}.t"}).run()
    for kind, (script, setting) in UNREADABLE.items():
        db.sql(script.replace("'b'", f"'{kind}'"))
        stopped = mirror.run(exit=65).stderr
        assert setting in stopped and "resnapshot" in stopped, kind
        mirror.call("resnapshot", f"{db.name}.t")
        mirror.run()
        mirror.expect_equal("t")


@mysql_only
def test_a_partial_json_update_is_refused_by_name(db, begun):
    db.sql(f"update t set j = json_array(1, '{'x' * 99}')")
    db.sql("set binlog_row_value_options = partial_json; update t set j = json_set(j, '$[0]', 2)")
    assert "partial JSON update" in begun.run(exit=65).stderr


@both_servers
def test_statements_and_partial_rows_of_other_tables_do_no_harm(db, begun):
    db.sql(
        "create table sums (id int primary key, n int); set binlog_format = statement",
        "replace into sums select 1, count(*) from t; update sums set n = 2; set binlog_format = row",
        "set binlog_row_image = minimal; update sums set n = 3; set binlog_row_image = full",
        "create procedure p() update t set v = 1; analyze table t; optimize table t",
        inserts(1),
    )
    assert begun.changes() == [("c", 1)]


@pytest.fixture
def side(db, mirror):
    """Another database, of which the pipeline's user sees nothing. Its sessions log statements."""
    side, user = db.server.database(), f"reader_{db.name}"
    db.sql(
        "create table t (id int primary key, v int); insert into t values (1, 0)",
        f"create user {user}; grant replication slave, replication client on *.* to {user}; grant select on t to {user}",
    )
    side.sql(
        f"create table log (n int); create table beat (n int); create view w as select * from {db.name}.t",
        f"create trigger g after insert on log for each row update {db.name}.t set v = v + 1",
        f"create function f() returns int deterministic begin update {db.name}.t set v = v + 1; return 1; end",
        "create view calls as select f() n",
    )
    side.write = lambda script: side.sql("set binlog_format = statement", script)
    side.grant = lambda what: side.sql(f"grant {what} on {side.name}.* to {user}")
    mirror.edit(source={"username": user}).run()
    yield side
    side.sql(f"drop database {side.name}")


@both_servers
def test_a_statement_that_reaches_a_table_from_another_database_stops_the_run(db, mirror, side):
    for script, said in [
        ("insert into log values (1)", "grant TRIGGER"),
        (None, None),
        ("insert log values (1)", "has a trigger"),
        ("update beat b, w set v = 7", "is a view"),
        ("insert into beat values (abs(f()))", "stored function f"),
        ("insert into beat select c.n from beat, (calls c) union select 1", "is a view"),
        ("insert into beat values (1); do f()", "stored function"),
    ]:
        if not script:
            side.grant("trigger")
            continue
        side.write(script)
        assert said in mirror.run(exit=65).stderr, script
        mirror.call("resnapshot", f"{db.name}.t")
        mirror.run()
        mirror.expect_equal("t")


@both_servers
def test_a_heartbeat_does_no_harm_and_a_trigger_that_is_gone_is_not_missed(db, mirror, side):
    side.write("replace into beat (n) values (length(now())); delete from beat order by n limit 1")
    if db.server.is_mariadb:
        assert "grant TRIGGER" in mirror.run(exit=65).stderr
    else:
        mirror.run()
    side.grant("trigger")
    side.write(
        f"insert into beat select bit_xor(cast(trim(1 from v) as signed)) from {db.name}.t force index (primary)"
    )
    assert "copied" not in mirror.run().stderr
    side.write("insert into log values (1); drop trigger g")
    assert "copied" in mirror.run().stderr
    mirror.expect_equal("t")


FAMILY = """create table a (id int primary key, note int);
    create table b (id int primary key, a int, foreign key (a) references a (id) {0});
    create table c (id int primary key, a int, foreign key (a) references b (a) {0});
    insert into a values (1, 0), (2, 0); insert into b values (1, 1), (2, 2); insert into c values (1, 1), (2, 2)"""


def logs_cascades(db):
    return db.sql("show variables like 'innodb_native_foreign_keys'") == [("innodb_native_foreign_keys", "OFF")]


@pytest.fixture
def family(db):
    """Since 8.4, MySQL lets a foreign key refer only to a unique index."""
    return FAMILY.replace("a int, foreign key (a) references a", "a int unique, foreign key (a) references a")


@pytest.mark.parametrize("action", ["on delete cascade", "on delete set null on update cascade"])
@both_servers
def test_a_table_that_a_cascade_deletes_from_is_refused_or_copied_again(db, mirror, family, action):
    db.sql(family.format(action))
    mirror.edit(source={"tables": f"{db.name}.c"})
    if not logs_cascades(db):
        refused = mirror.run(exit=78).stderr
        assert "cascade" in refused and "on-delete-cascade" in refused
    mirror.edit(source={"on-delete-cascade": "copy"}).run()
    db.sql("delete from a where id = 1")
    mirror.run()
    mirror.expect_equal("c")


@both_servers
def test_an_update_that_cascades_is_followed_by_a_copy(db, mirror, family):
    db.sql(family.format("on update cascade"))
    mirror.run()
    db.sql("update a set note = 1")
    assert "copied" not in mirror.run().stderr
    db.sql("update a set id = 3 where id = 1")
    mirror.run()
    mirror.expect_equal("a", "b", "c")


def test_a_cascade_that_comes_and_goes_in_the_backlog(db, mirror, family):
    db.sql(family.format(""), "drop table c")
    db.sql("create table d (id int primary key, a int); insert into a values (3, 0); insert into d values (1, 3)")
    mirror.run()
    db.sql("alter table d add constraint k foreign key (a) references a (id) on delete cascade")
    db.sql("delete from a where id = 3; alter table d drop foreign key k")
    mirror.run()
    assert mirror.arrived("d") == []


@pytest.mark.parametrize("start", ["latest-offset", "file", "gtid-set", "timestamp"])
@both_servers
def test_a_first_run_may_start_at_a_place_with_no_copy(db, log, start):
    db.sql("create table t (id int primary key, flag boolean)", inserts(1))
    if start == "timestamp":
        time.sleep(1.01 - time.time() % 1)
    file, offset = db.server.log_status()
    specific = {"scan.startup.mode": "specific-offset"}
    keys = {
        "latest-offset": {"scan.startup.mode": start},
        "file": {**specific, "scan.startup.specific-offset.file": file, "scan.startup.specific-offset.pos": offset},
        "gtid-set": {**specific, "scan.startup.specific-offset.gtid-set": db.server.gtids()},
        "timestamp": {"scan.startup.mode": start, "scan.startup.timestamp-millis": int(time.time()) * 1000},
    }
    log.edit(source=keys[start])
    if start == "latest-offset":
        log.run()
    db.sql("insert into t values (2, true)")
    assert [(record["op"], record["after"]) for record in log.news()] == [("c", {"id": 2, "flag": True})]
    db.sql(inserts(3))
    assert log.changes() == [("c", 3)]
    assert db.server.gtids().split(":")[-1] in log.call("status", exit=None).stdout


def test_a_snapshot_copies_and_ends(db, mirror):
    db.sql("create table t (id int primary key); insert into t values (1)")
    mirror.edit(source={"scan.startup.mode": "snapshot"}).call("run")
    mirror.expect_equal("t")
    mirror.call("verify")


def test_metadata_says_where_a_row_came_from(db, log):
    db.sql("create table t (id int primary key)", inserts(9))
    rule = {"source-table": f"{db.name}.t", "projection": "id, position, op_ts"}
    log.edit(source={"metadata.list": "position, op_ts"}, transform=[rule])
    records = log.news()
    with db.connect() as session:
        run(session, inserts(8, 7), "flush binary logs; begin", inserts(6), inserts(5), "commit")
    records += log.news()
    positions = [record["after"]["position"] for record in records]
    assert positions == sorted(set(positions)) and len(positions) == 5
    assert abs(records[-1]["after"]["op_ts"] / 1000 - time.time()) < 120
