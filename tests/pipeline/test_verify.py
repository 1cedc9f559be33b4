import sqlite3
import subprocess

import pytest
from support.postgres import program

BY_BRANCH = "SELECT branch, count(*) AS n, sum(balance) AS total FROM public.accounts GROUP BY branch"
TRANSFER = r"""
\set a random(1, 500)
\set b random(501, 1000)
begin;
update accounts set balance = balance - 1 where id = :a;
insert into ledger values (:a, :b);
update accounts set balance = balance + 1 where id = :b;
commit;
"""


@pytest.fixture
def bank(pipeline, source, sink):
    source.sql(
        """create table accounts(id int primary key, branch int not null, balance numeric(9,2), note text);
           create table ledger(payer int, payee int);
           alter table accounts replica identity full; alter table ledger replica identity full;
           insert into accounts select n, n % 3, 0, 'note' from generate_series(1, 1010) n;
           insert into ledger values (0, 0), (0, 0)"""
    )
    return pipeline(
        source=source.as_source(),
        sink=sink.as_sink(),
        transform=[
            {
                "source-table": "public.accounts",
                "projection": "id, balance * 2 AS twice, MAP['z', id, 'aa', 1] AS m, UPPER(note) AS note, UUID() AS tag",
                "filter": "id <> 1010",
            }
        ],
        view=[{"name": "public.by_branch", "query": BY_BRANCH}],
    )


def found(done):
    return sorted(tuple(line.split("\t")) for line in done.stdout.splitlines())


def test_it_lists_each_difference_and_repairs_them(bank, source, sink):
    assert "run it first" in bank.call("verify", exit=78).stderr
    bank.run()
    assert "skipping column tag" in bank.call("verify").stderr
    sink.sql(
        """update accounts set twice = 5, tag = '' where id = 7; delete from accounts where id = 8;
           insert into accounts(id) values (1010); update by_branch set n = 0 where branch = 2;
           insert into ledger values (0, 0)"""
    )
    differences = found(bank.call("verify", exit=1))
    assert differences[:4] == [
        ("public.accounts", "differs", "id=7", "twice"),
        ("public.accounts", "extra", "id=1010", ""),
        ("public.accounts", "missing", "id=8", ""),
        ("public.by_branch", "differs", "branch=2", "n"),
    ]
    assert [each[:2] for each in differences[4:]] == [("public.ledger", "extra")]
    assert found(bank.call("verify", "--repair")) == differences
    (bank.state / "pipeline/verify").mkdir()
    (bank.state / "pipeline/verify/views.db").write_text("what an interrupted verification left")
    assert not bank.call("verify").stdout
    assert source.value("select count(*) from pg_replication_slots where database = current_database()") == 1
    assert not list(bank.state.rglob("verify*"))


def test_a_table_that_is_skipped_is_not_called_equal(bank):
    bank.edit(transform=[{"source-table": "public.accounts", "filter": "UUID() <> ''"}], view=[]).run()
    said = bank.call("verify").stderr
    assert "tables were not verified: 1" in said and "equals" not in said


def test_a_stopped_pipeline_that_is_behind_is_called_that(bank, source):
    bank.run()
    source.sql("insert into ledger values (1, 2)")
    assert "may be only lag" in bank.call("verify", exit=1).stderr


@pytest.mark.threads
def test_it_is_exact_while_both_sides_change(bank, source, sink):
    bank.run()
    daemon = bank.start()
    (bank.folder / "load.sql").write_text(TRANSFER)
    load = subprocess.Popen(
        [program("pgbench"), "-n", "-R300", "-T280", "-f", "load.sql", source.url],
        cwd=bank.folder,
        stdout=subprocess.DEVNULL,
    )
    try:
        daemon.wait_for(lambda: sink.value("select count(*) from ledger") > 50, "the load")
        for _ in range(2):
            assert not bank.call("verify").stdout
        sink.sql("update accounts set note = 'x' where id = 1005")
        assert found(bank.call("verify", "--repair")) == [("public.accounts", "differs", "id=1005", "note")]
        assert sink.value("select note from accounts where id = 1005") == "NOTE"
    finally:
        load.terminate()
        load.wait()
    daemon.stop()


def test_sqlite(bank):
    bank.blocks["sink"] = {}
    bank.edit(sink={"type": "sqlite", "path": "out.db"}).run()
    bank.call("verify")
    with sqlite3.connect(bank.folder / "out.db") as connection:
        (table,) = connection.execute(
            "select name from sqlite_master where type = 'table' and name like '%accounts'"
        ).fetchone()
        connection.execute(f'delete from "{table}" where id = 8')
    connection.close()
    assert found(bank.call("verify", "--repair")) == [("public.accounts", "missing", "id=8", "")]


def test_a_log_cannot_be_verified(bank):
    bank.blocks["sink"] = {}
    assert "needs a database" in bank.edit(sink={"type": "stdout"}).call("verify", exit=78).stderr
