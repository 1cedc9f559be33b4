"""What both sinks do with copies and TRUNCATE."""

import pytest

from .driver import (
    ABSENT,
    ADD_COLUMN,
    AGAIN,
    RESUMED,
    WARNING,
    Refused,
    Table,
    column,
    expect,
    key_of,
    table_names,
)

T = Table("t", "id INT, v STRING", key="id")


def stages(database):
    return {name for name in table_names(database) if "stage" in name}


def test_a_stage_has_the_name_that_earlier_releases_gave_it(lite, connect):
    writer = connect(lite)
    writer.claim(T)
    writer.commit(T.begin(AGAIN))
    assert stages(lite) == {"tailrace_stage_ed028a9db8415a5c"}


@pytest.mark.parametrize("key", ["id", ""])
@pytest.mark.parametrize("own", [False, True])
def test_a_new_copy_replaces_the_rows_at_its_end(database, connect, key, own):
    if own:
        database.sql(f"create table t(id int {'primary key' if key else ''}, v text, mine int)")
    table = Table("t", "id INT, v STRING", key=key)
    writer = connect(database)
    writer.claim(table)
    writer.commit(table.begin(), table.read(1, "same"), table.read(2, "old"), table.read(3, "gone"), table.end())
    writer.commit(table.begin(AGAIN), table.read(9, "of a copy that starts over"))
    writer.commit(table.begin(AGAIN), table.read(1, "same"), table.insert(4, "streamed"))
    writer.write(table.read(8, "never committed"))
    assert writer.claim(table) == {}
    writer.commit(table.begin(AGAIN | RESUMED), table.read(2, "new"), table.read(5, None))
    expect(database, "t", (1, "same"), (2, "old"), (3, "gone"), (4, "streamed"), columns="id, v")
    writer.commit(table.end(AGAIN), table.insert(6, "later"))
    expect(database, "t", (1, "same"), (2, "new"), (5, None), (6, "later"), columns="id, v")
    assert not stages(database)


def test_a_new_copy_keeps_the_users_columns(database, connect):
    database.sql(
        "create table t(id int primary key, v text, mine int)", "insert into t values (1, 'a', 7), (2, 'b', 8)"
    )
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.begin(AGAIN), T.read(1, "A"), T.read(3, "C"), T.end(AGAIN))
    expect(database, "t", (1, "A", 7), (3, "C", None))


def test_a_new_copy_may_swap_unique_values_and_hold_null_keys(database, connect):
    database.sql("create table t(id int unique, v text unique)", "insert into t values (1, 'a'), (null, 'b'), (3, 'c')")
    table = Table("t", "id INT, v STRING", key="id", null_keys=True)
    writer = connect(database)
    writer.claim(table)
    writer.commit(table.begin(AGAIN), table.read(1, "b"), table.read(None, "a"), table.read(3, "c"), table.end(AGAIN))
    expect(database, "t", (1, "b"), (None, "a"), (3, "c"))


@pytest.mark.parametrize("key", ["shard id", ""])
def test_a_merged_table_is_copied_and_truncated_by_origin(database, connect, key):
    table = Table("t", "shard STRING, id INT, v STRING", key=key, origin="shard")
    writer = connect(database)
    writer.claim(table)
    writer.commit(*[table.read(shard, n, "old") for shard in ("a", "b", "it's", "d") for n in (1, 2)])
    writer.commit(
        table.begin(AGAIN, ["a"]),
        table.begin(AGAIN, ["b"]),
        table.begin(),
        table.read("a", 1, "new"),
        table.read("b", 3, "new"),
        table.read("e", 1, "first"),
        table.end(),
        table.end(AGAIN, ["a"]),
        table.truncate(["it's"]),
    )
    others = [("a", 1, "new"), ("d", 1, "old"), ("d", 2, "old"), ("e", 1, "first")]
    expect(database, "t", ("b", 1, "old"), ("b", 2, "old"), *others)
    writer.commit(table.end(AGAIN, ["b"]))
    expect(database, "t", ("b", 3, "new"), *others)


def test_truncate_is_in_order(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.insert(1, "a"))
    writer.commit(T.insert(2, "b"), T.truncate(), T.insert(3, "c"), T.update(1, ABSENT))
    expect(database, "t", (3, "c"))
    writer.commit(T.truncate())
    expect(database, "t")


def test_a_schema_change_reaches_the_stage(database, connect):
    wider = Table("t", [*T.columns, column("w", "INT", fill="7")], key="id")
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.begin(AGAIN), T.read(1, "a"))
    writer.claim()
    writer.alter(ADD_COLUMN, T, wider, 2)
    writer.commit(wider.begin(AGAIN | RESUMED), wider.read(2, "b", 8), wider.end(AGAIN))
    expect(database, "t", (1, "a", 7), (2, "b", 8))


def test_a_large_first_copy_ends_with_its_key(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.begin(), *[T.read(n, "a") for n in range(12000)])
    writer.claim(T)
    writer.commit(T.begin(RESUMED), T.read(12000, "a"), T.read(5, "later"), T.end())
    assert key_of(database, "t") == ["id"]
    assert database.sql("select count(*), max(v) from t") == [(12001, "later")]


def test_changes_may_come_in_the_middle_of_a_large_first_copy(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.begin(), *[T.read(n, "a") for n in range(12000)], T.delete(1), T.insert(2, "b"), T.read(3, "c"))
    assert database.sql("select * from t where id < 4 order by id") == [(0, "a"), (2, "b"), (3, "c")]


def test_a_large_first_copy_may_start_over(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.begin(), *[T.read(n, "a") for n in range(12000)])
    writer.claim(T)
    writer.commit(T.begin(AGAIN), T.read(1, "b"), T.end(AGAIN))
    expect(database, "t", (1, "b"))
    assert key_of(database, "t") == ["id"]


def test_a_first_copy_keeps_the_users_rows_and_check_says_so(database, connect):
    database.sql("create table t(id int primary key, v text)", "insert into t values (1, 'mine'), (2, 'mine')")
    writer = connect(database)
    ((severity, text),) = writer.inspect(T)["findings"]
    assert severity == WARNING
    assert "already has rows" in text
    writer.claim(T)
    writer.commit(T.begin(), T.read(2, "copied"), T.end())
    expect(database, "t", (1, "mine"), (2, "copied"))


def test_a_pipeline_that_starts_afresh_replaces_its_own_rows(database, connect):
    keyless = Table("t", "id INT, v STRING")
    writer = connect(database)
    writer.claim(keyless)
    writer.commit(keyless.begin(), keyless.read(1, "a"), keyless.read(2, "b"), keyless.end(), position={"lsn": "1"})
    writer.commit(keyless.begin(AGAIN))
    writer.call("release")
    writer.call("forget")
    assert not stages(database)
    assert writer.inspect(keyless)["findings"] == []
    assert writer.claim(keyless) == {}
    writer.commit(keyless.begin(), keyless.read(1, "a"), keyless.begin(), keyless.read(3, "merged in"), keyless.end())
    writer.commit(keyless.end())
    expect(database, "t", (1, "a"), (3, "merged in"))


def test_a_lost_stage_is_no_empty_copy(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.insert(1, "a"))
    with pytest.raises(Refused, match="resnapshot"):
        writer.commit(T.begin(AGAIN | RESUMED), T.end(AGAIN))
    expect(database, "t", (1, "a"))


def test_a_table_that_was_dropped_at_the_sink_needs_a_new_copy(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.begin(), T.read(1, "a"), T.end())
    database.sql("drop table t")
    writer.claim(T)
    writer.commit()
    writer.claim(T)
    with pytest.raises(Refused, match="config: .*dropped.*resnapshot"):
        writer.commit(T.insert(2, "b"))
    writer.claim(T)
    writer.commit(T.begin(AGAIN), T.read(1, "a"), T.end(AGAIN))
    writer.claim(T)
    writer.commit(T.insert(2, "b"))
    expect(database, "t", (1, "a"), (2, "b"))
