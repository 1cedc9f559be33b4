"""Crashes, restarts, failovers, and logs that are gone. TAILRACE_KILLS sets how long the first test goes on."""

import os
import random
import time

import pytest
from support.mysql import Server, both_servers, mysql_only

from mysql.load import Writers, open_bank, transfer, unbalanced

KILLS = int(os.environ.get("TAILRACE_KILLS", "8"))
QUICK = {"retry.max-delay": "200ms"}


@pytest.fixture
def server(flavor):
    with Server(flavor) as running:
        yield running


@pytest.fixture
def db(server):
    return server.database()


def entries(mirror):
    return mirror.sink.value(f"select count(*) from {mirror.db.name}.ledger")


@both_servers
@pytest.mark.timeout(300 + 10 * KILLS)
def test_kills_and_restarts_lose_nothing_and_repeat_nothing(db, mirror):
    open_bank(db)
    mirror.edit(pipeline=QUICK).run()
    dice = random.Random(19)

    def goes_on():
        assert unbalanced(mirror.sink, db.name) == []
        return entries(mirror) > before

    with Writers(db, transfer):
        daemon = mirror.start()
        for number in range(KILLS):
            before = entries(mirror)
            daemon.wait_for(goes_on, "more transfers")
            time.sleep(dice.random() / 20)
            if number % 8 == 5:
                db.server.kill() if number % 16 == 5 else db.server.stop()
                db.server.start()
                continue
            daemon.kill()
            db.sql("flush binary logs" if number % 3 == 0 else "do 1")
            daemon = mirror.start()
        daemon.kill()
    assert "copied" not in mirror.run().stderr + "".join(each.log() for each in mirror.pipeline.daemons)
    mirror.expect_equal("accounts", "ledger")


@both_servers
def test_a_failover_goes_on_by_gtid_and_a_log_that_is_gone_stops_the_run(db, flavor, mirror):
    primary = db.server
    with Server(flavor) as replica:
        both = f"127.0.0.1:{primary.port}, 127.0.0.1:{replica.port}"
        open_bank(db)
        mirror.edit(pipeline=QUICK).run()
        replica.sql(f"create database {db.name}", f"create table {db.name}.accounts (n int)")
        stopped = mirror.edit(source={"port": replica.port}).run(exit=78).stderr
        assert "another server" in stopped and "tailrace drop" in stopped

        replica.sql(f"drop database {db.name}")
        replica.reset_log()
        replica.sql("flush binary logs; flush binary logs")
        replica.follow(primary)
        daemon = mirror.edit(source={"hostname": both}).start()
        with Writers(db, transfer):
            daemon.wait_for(lambda: entries(mirror) > 20)
            if not primary.is_mariadb and primary.version != "8.0":
                db.sql("set gtid_next = 'AUTOMATIC:tagged'; insert into ledger values (1, 1, 1)")
            daemon.stop()
        db.sql("insert into ledger values (2, 2, 2)")
        replica.catch_up(primary)
        daemon = mirror.start()
        daemon.wait_for(lambda: not mirror.differences("ledger"))
        primary.kill()
        db.server = replica
        replica.sql("stop replica")
        with Writers(db, transfer):
            before = entries(mirror)
            daemon.wait_for(lambda: entries(mirror) > before + 20)
        daemon.stop()
        assert "going on by GTID" in daemon.log() and "copied" not in daemon.log() + mirror.run().stderr
        mirror.expect_equal("accounts", "ledger")

        # A file that is purged with nothing after the position does no harm.
        replica.purge_log()
        db.sql("insert into ledger values (3, 3, 3)")
        mirror.run()
        mirror.expect_equal("ledger")

        db.sql("delete from ledger")
        replica.purge_log()
        stopped = mirror.run(exit=78).stderr
        assert "purged" in stopped and "tailrace drop" in stopped
        mirror.call("drop")
        mirror.sink.sql(f"drop schema {db.name} cascade")
        replica.reset_log()
        mirror.run()
        db.sql("insert into ledger values (4, 4, 4)")
        mirror.run()
        mirror.expect_equal("accounts", "ledger")

        # The same GTIDs and offsets come again, for other changes.
        replica.reset_log()
        assert "reset" in mirror.run(exit=78).stderr
        db.sql("insert into ledger values (5, 5, 5); insert into ledger values (6, 6, 6)")
        assert "reset" in mirror.run(exit=78).stderr


@mysql_only
def test_mysql_with_no_gtids(db, mirror):
    db.sql("set global gtid_mode = on_permissive; set global gtid_mode = off_permissive; set global gtid_mode = off")
    db.sql(
        "set global enforce_gtid_consistency = off; create database side; create table side.m (n int) engine = MyISAM"
    )
    open_bank(db)
    with Writers(db, transfer):
        assert "gtid_mode" in mirror.run().stderr
    db.sql(
        "begin; insert into ledger values (1, 1, 1); savepoint s; insert into side.m values (1)",
        "delete from ledger; rollback to s; commit",
    )
    assert "copied" not in mirror.run().stderr
    mirror.expect_equal("accounts", "ledger")
    db.server.purge_log()
    assert "purged" in mirror.run(exit=78).stderr


@pytest.mark.servers("mariadb")
def test_a_server_that_keeps_names_in_lower_case(flavor, mirror_of):
    with Server(flavor, "--lower-case-table-names=1") as server:
        db = server.database()
        db.sql("create table Orders (id int primary key, a int); insert into ORDERS values (1, 1), (2, 2)")
        mirror = mirror_of(db)
        mirror.run()
        db.sql(
            f"alter table {db.name.upper()}.ORDERS rename column a to b; truncate OrDeRs; insert into orders values (3, 3)"
        )
        mirror.run()
        mirror.expect_equal("orders")
