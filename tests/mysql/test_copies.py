"""Copies beside the stream, under a load of writes and through crashes."""

import json
import signal
from collections import Counter

import pytest
from support.mysql import both_servers, run

from mysql.load import Writers

ROWS = 9000
# In each, the order of the bytes is not the order of the index. `{}` stands for a number.
TEXT = "concat(elt(1 + {0} % 4, 'a', 'B', 'É', 'c'), {0}, elt(1 + {0} % 3, '', ' ', '\t'))"
KEYS = {
    "text": ("k varchar(20) collate utf8mb4_general_ci, primary key (k)", TEXT),
    "pair": ("k varchar(20) character set latin1, g int as (n % 3) stored, unique (n), primary key (k, n)", TEXT),
    "unsigned": ("k bigint unsigned primary key", "18446744073709551615 - {0} * 1024819115206086"),
    "bytes": ("k binary(16) primary key", "unhex(md5({0}))"),
    "time": ("k datetime(3) primary key", "'2031-04-05' + interval {0} * 1000 microsecond"),
    "prefix": ("k text, primary key (k(20))", TEXT),
    "none": ("k varchar(20)", TEXT),
}


def create_large(db, kind):
    columns, key = KEYS[kind]
    db.sql(
        f"create table t (n int not null, v int not null default 0, pad text, {columns}, index (n))",
        f"insert into t (n, k, pad) select n, {key.format('n')}, repeat('x', 300) from {db.numbers(ROWS)}",
        "analyze table t",
    )

    def write(dice):
        n, new = dice.randrange(1, ROWS), dice.randrange(ROWS + 1, 2 * ROWS)
        respelt = "upper(k)" if key == TEXT else "k"
        return dice.choice(
            [
                f"update t set v = v + 1 where n between {n} and {n + 5}",
                f"update t set k = {key.format(new)} where n = {n}",
                f"update t set k = {respelt}, v = v + 1 where n = {n}",
                f"delete from t where n = {n}",
                f"insert into t (n, k) values ({new}, {key.format(new)})",
            ]
        )

    return write


def play(records):
    """The rows that a log leaves. Each change must find its old row there."""
    rows = Counter()
    for record in records:
        if record["op"] == "t":
            rows.clear()
        if old := record["before"]:
            assert rows[old["n"], old["v"], old["k"]] > 0, record
            rows[old["n"], old["v"], old["k"]] -= 1
        if new := record["after"]:
            rows[new["n"], new["v"], new["k"]] += 1
    return sorted((n, v) for n, v, _ in rows.elements())


def copy_under_load(db, log, kind):
    log.edit(source={"scan.snapshot.parallelism": 1 if kind in ("pair", "time") else 3})
    with Writers(db, create_large(db, kind)):
        crashed = log.run(exit=-signal.SIGKILL, env={"TAILRACE_FAILPOINT": "after-slice:1"})
        said = log.run().stderr
    assert "copied" not in crashed.stderr
    assert ("resuming the copy" in said) == (kind not in ("prefix", "none"))
    assert play(log.news()) == sorted(db.sql("select n, v from t"))


@both_servers
@pytest.mark.parametrize("kind", ["text", "none"])
def test_each_change_arrives_once_through_a_copy_that_crashes(db, log, kind):
    copy_under_load(db, log, kind)


@pytest.mark.parametrize("kind", ["pair", "unsigned", "bytes", "time", "prefix"])
def test_other_kinds_of_key_do_the_same(db, log, kind):
    copy_under_load(db, log, kind)


@both_servers
def test_a_table_is_copied_again_beside_its_changes_and_verified_under_them(db, mirror):
    write = create_large(db, "text")
    mirror.edit(view=[{"name": f"{db.name}.totals", "query": f"SELECT v, COUNT(*) AS c FROM {db.name}.t GROUP BY v"}])
    mirror.run()
    mirror.sink.sql(f"delete from {db.name}.t where n <= 100")
    mirror.call("verify", exit=1)
    with Writers(db, write):
        daemon = mirror.start()
        mirror.call("resnapshot", f"{db.name}.t")
        daemon.wait_for(lambda: "copied" in daemon.log())
        mirror.call("verify")
        daemon.stop()
    mirror.run()
    mirror.expect_equal("t")
    assert mirror.arrived("totals") == sorted(db.sql("select v, count(*) from t group by v"), key=repr)


def test_ranges_and_small_tables_are_read_on_several_connections(db, mirror):
    write = create_large(db, "text")
    small = [f"s{number}" for number in range(6)]
    for name in small:
        key = "" if name == "s3" else "primary key"
        db.sql(f"create table {name} (id int {key}, v int); insert into {name} select n, 0 from {db.numbers(50)}")
    db.sql("set global log_output = 'TABLE', global general_log = on")
    try:
        with Writers(
            db, lambda dice: f"{write(dice)}; update s{dice.choice('01245')} set v = v + 1 where id = 7", pause=0.01
        ):
            mirror.edit(source={"scan.snapshot.parallelism": 3}).run()
    finally:
        db.sql("set global general_log = off")
    readers = "select count(distinct thread_id) from mysql.general_log where argument like 'SELECT `%FROM `{}`.`{}`%'"
    assert [db.value(readers.format(db.name, name)) >= 3 for name in ("t", "s_")] == [True, True]
    mirror.run()
    mirror.expect_equal("t", *small)


def test_an_archive_gets_the_changes_of_a_table_that_is_copied_again(db, mirror):
    db.sql("create table t (id int primary key, v int); insert into t values (1, 1), (2, 2)")
    mirror.edit(transform=[{"source-table": f"{db.name}.t", "write-mode": "soft-delete"}]).run()
    db.sql("alter table t add g int as (v + 1); insert into t (id) values (3); delete from t where id > 1")
    mirror.run()
    assert mirror.arrived("t", "id, _deleted_at is null") == [(1, 1), (2, 0), (3, 0)]


def test_a_mask_follows_a_rename_in_a_table_that_waits_for_its_copy(db, mirror):
    create_large(db, "text")
    db.sql("create table u (id int primary key, ssn text, pad text)")
    db.sql("insert into u select n, 'secret', repeat(pad, 2) from t; analyze table u")
    mirror.edit(transform=[{"source-table": f"{db.name}.u", "projection": "*, 'hidden' AS ssn"}])
    mirror.run(exit=-signal.SIGKILL, env={"TAILRACE_FAILPOINT": "after-slice:1"})
    assert mirror.tables() == ["t"]
    db.sql("alter table u rename column ssn to tax")
    mirror.run()
    assert sorted(mirror.columns("u")) == ["id", "pad", "ssn"]
    assert len(mirror.arrived("u", "id")) == ROWS


def test_ddl_in_the_middle_of_a_copy(db, mirror):
    create_large(db, "text")
    mirror.run(exit=-signal.SIGKILL, env={"TAILRACE_FAILPOINT": "after-slice:1"})
    assert "of about" in json.dumps(json.loads(mirror.call("status", "--json", exit=None).stdout))
    db.sql("alter table t modify k varchar(20) collate utf8mb4_bin, drop pad; delete from t where n % 2")
    mirror.run()
    mirror.expect_equal("t")


@both_servers
def test_a_copy_does_not_wait_for_an_open_transaction_and_does_not_lose_it(db, mirror):
    db.sql("create table t (id int primary key); create table keyless (n int)")
    with db.connect() as session:
        run(session, "begin; insert into t values (1); insert into keyless values (1)")
        mirror.run()
        run(session, "commit")
    mirror.run()
    mirror.expect_equal("t", "keyless")


def test_a_new_table_that_cannot_be_captured_waits_until_it_is_mended(db, mirror):
    db.sql("create table t (id int primary key)")
    mirror.run()
    db.sql("create table m (n int) engine = MyISAM; insert into m values (1); insert into t values (1)")
    assert "MyISAM" in mirror.run(exit=78).stderr
    mirror.expect_equal("t")
    db.sql("alter table m engine = InnoDB")
    mirror.run()
    mirror.expect_equal("m")
