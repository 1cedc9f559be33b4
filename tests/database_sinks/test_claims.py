"""Fencing, and the sinks' own records."""

import signal

import pytest
from support.daemon import wait_for

from .driver import PROBLEM, Lite, Refused, Table, expect, table_names

T = Table("t", "id INT, v STRING", key="id")
BUSY = [T.insert(n, "of a transaction that stays open") for n in range(40000)]


def test_an_earlier_owner_cannot_commit(database, connect):
    old, new, unrelated = connect(database), connect(database), connect(database, pipeline="other")
    unrelated.claim()
    old.claim(T)
    old.commit(T.insert(1, "old"), position={"at": "1"})
    assert new.claim() == {"at": "1"}
    with pytest.raises(Refused, match="retry: another process has claimed"):
        old.commit(T.insert(2, "old"), position={"at": "2"})
    old.call("release")
    new.define(T)
    new.commit(T.insert(3, "new"))
    unrelated.commit()
    expect(database, "t", (1, "old"), (3, "new"))


def test_a_table_that_was_never_committed_is_not_taken_for_the_users(database, connect):
    changed, kept = Table("t", "k STRING", key="k"), Table("kept", "id INT")
    writer = connect(database)
    writer.claim(kept)
    writer.commit()
    writer.define(T, Table("gone", "id INT"))
    writer.claim(changed)
    writer.commit(changed.insert("a"))
    expect(database, "t", ("a",))
    assert {"kept", "gone"} & table_names(database) == {"kept"}


def test_peek_and_inspect_create_nothing(database, connect):
    writer = connect(database)
    assert writer.peek() == {}
    assert writer.inspect(T)["findings"] == []
    writer.call("forget")
    assert not database.path.exists() if isinstance(database, Lite) else not table_names(database)


def test_newer_records_are_refused(database, connect):
    writer = connect(database)
    writer.claim()
    writer.call("release")
    database.sql(f"update tailrace{'_' if isinstance(database, Lite) else '.'}version set version = version + 1")
    for call in (writer.peek, writer.claim):
        with pytest.raises(Refused, match="config: .*newer tailrace"):
            call()


def test_forget_removes_only_its_pipeline_and_keeps_the_data(database, connect):
    writers = [connect(database, pipeline=name) for name in "ab"]
    for number, writer in enumerate(writers):
        writer.claim(T)
        writer.commit(T.insert(number, "x"), position={"at": "1"})
        writer.call("release")
    writers[0].call("forget")
    assert [writer.peek() for writer in writers] == [{}, {"at": "1"}]
    expect(database, "t", (0, "x"), (1, "x"))


@pytest.mark.parametrize("partitions", [None, ["a"]])
def test_a_paused_owner_does_not_block_the_next(sink, connect, partitions):
    old, new = connect(sink), connect(sink)
    old.claim(T, partitions=partitions)
    old.write(*BUSY)
    new.claim(T, partitions=["a", "b"])
    new.commit(T.insert(1, "new"))
    with pytest.raises(Refused, match="retry: "):
        old.commit()
    expect(sink, "t", (1, "new"))


def test_partitions_are_fenced_one_by_one(sink, connect):
    first, second, third, idle = (connect(sink) for _ in range(4))
    first.claim(T, partitions=["a", "b"])
    second.claim(T, partitions=["c"])
    idle.claim(partitions=[])
    first.commit(T.insert(1, "a"), position={"a": "1", "b": "1"})
    assert third.claim(T, partitions=["b"]) == {"a": "1", "b": "1"}
    second.commit(T.insert(2, "c"), position={"c": "1"})
    third.commit(position={"b": "2"})
    idle.commit()
    with pytest.raises(Refused, match="claimed"):
        first.commit(T.insert(3, "b"), position={"b": "3"})
    assert first.claim(T) == {"a": "1", "b": "2", "c": "1"}
    with pytest.raises(Refused, match="claimed"):
        second.commit()


def test_daemons_create_the_same_tables_at_once(sink, connect):
    writers = [connect(sink) for _ in range(4)]
    tables = [Table(f"t{n}", "id INT", key="id", schema=f"s{n % 3}") for n in range(12)]
    for number, writer in enumerate(writers):
        writer.send("claim", partitions=[str(number)])
        for table in tables:
            writer.send("define", table=table.json())
            writer.send("write", changes=[table.insert(number)])
    for writer in writers:
        for _ in range(1 + 2 * len(tables)):
            writer.receive()
    for writer in writers:
        writer.commit()
    for table in tables:
        expect(sink, table.id, (0,), (1,), (2,), (3,))


def test_sqlite_refuses_to_share(lite, connect):
    with pytest.raises(Refused, match="config: .*one writer"):
        connect(lite).claim(partitions=["a"])


def test_a_stop_ends_the_wait_for_a_lock(sink, connect):
    writer = connect(sink)
    writer.claim(T)
    holder = sink.connect(autocommit=False)
    holder.cursor().execute("lock table t")
    writer.write(T.insert(1, "x"))
    writer.send("commit")
    wait_for(lambda: sink.value("select count(*) from pg_locks where not granted and relation = 't'::regclass"))
    writer.process.send_signal(signal.SIGUSR1)
    with pytest.raises(Refused, match="stopped"):
        writer.receive()
    holder.close()


def test_the_sinks_own_names_are_refused(database, connect):
    table = (
        Table("tailrace_positions", "id INT") if isinstance(database, Lite) else Table("t", "id INT", schema="tailrace")
    )
    writer = connect(database)
    assert [severity for severity, _ in writer.inspect(table)["findings"]] == [PROBLEM]
    with pytest.raises(Refused, match="config: .*route"):
        writer.claim(table)
