"""What both sinks do with schema changes."""

from decimal import Decimal

import pytest

from .driver import (
    ADD_COLUMN,
    AGAIN,
    CHANGE_KEY,
    DROP_COLUMN,
    REMOVE_TABLE,
    RENAME_COLUMN,
    RETYPE_COLUMN,
    Lite,
    Refused,
    Table,
    column,
    expect,
    key_of,
    table_names,
)

T = Table("t", "id INT, v STRING", key="id")


@pytest.fixture
def writer(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.insert(1, "10"), T.insert(2, "20"))
    return writer


def test_steps_follow_earlier_rows_commit_with_them_and_may_repeat(database, writer):
    added = Table("t", [*T.columns, column("w", "STRING", fill="it's old")], key="id")
    renamed = Table("t", "id INT, v STRING, x STRING", key="id")
    dropped = Table("t", "id INT, x STRING", key="id")
    for commits in (False, True):
        writer.claim(T)
        writer.write(T.insert(3, "30"))
        writer.alter(ADD_COLUMN, T, added, 2)
        writer.write(added.insert(4, "40", None))
        for _ in range(2):
            writer.alter(RENAME_COLUMN, added, renamed, 2)
        for _ in range(2):
            writer.alter(DROP_COLUMN, renamed, dropped, 1)
        if not commits:
            writer.claim()
            expect(database, "t", (1, "10"), (2, "20"))
    writer.commit(dropped.insert(5, "new"))
    expect(database, "t", (1, "it's old"), (2, "it's old"), (3, "it's old"), (4, None), (5, "new"))


def test_retyping_converts_values_and_keeps_the_users_objects(database, writer):
    database.sql("create unique index mine on t(v)", "create view ones as select 1 as one from t")
    number = Table("t", "id INT, v BIGINT", key="id")
    wide = Table("t", "id STRING, v BIGINT", key="id")
    writer.alter(RETYPE_COLUMN, T, number, 1)
    writer.alter(RETYPE_COLUMN, number, wide, 0)
    writer.commit(wide.insert("007", 5000000000), wide.update("1", 11))
    expect(database, "t", ("1", 11), ("2", 20), ("007", 5000000000))
    assert database.value("select count(*) from ones") == 3
    with pytest.raises(Refused, match="data: "):
        writer.commit(wide.insert("x", 11))


def test_a_decimal_takes_its_new_scale(database, connect):
    narrow, wide = (Table("t", f"id INT, v DECIMAL({size})", key="id") for size in ("5,2", "14,4"))
    writer = connect(database)
    writer.claim(narrow)
    writer.write(narrow.insert(1, "1.25"))
    writer.alter(RETYPE_COLUMN, narrow, wide, 1)
    writer.commit()
    assert str(database.value("select v from t")) == "1.2500"
    assert isinstance(database.value("select v from t"), str if isinstance(database, Lite) else Decimal)


def test_the_session_goes_on_after_a_refused_step(database, writer):
    writer.write(T.insert(3, "no number"))
    with pytest.raises(Refused, match=r"data: altering public.t"):
        writer.alter(RETYPE_COLUMN, T, Table("t", "id INT, v INT", key="id"), 1)
    writer.commit(T.insert(4, "x"))
    expect(database, "t", (1, "10"), (2, "20"), (3, "no number"), (4, "x"))


@pytest.mark.parametrize("key", ["id", "v"])
def test_values_need_not_convert_if_a_copy_follows(database, connect, key):
    before, after = (Table("t", f"id INT, v {kind}", key=key) for kind in ("STRING", "INT"))
    writer = connect(database)
    writer.claim(before)
    writer.commit(before.insert(1, "no number"))
    writer.alter(RETYPE_COLUMN, before, after, 1, copy_follows=True)
    writer.commit(after.begin(AGAIN), after.read(1, 9), after.end(AGAIN))
    expect(database, "t", (1, 9))


def test_the_key_changes(database, writer):
    by_value, keyless = Table("t", "id INT, v STRING", key="v"), Table("t", "id INT, v STRING")
    writer.alter(CHANGE_KEY, T, by_value)
    writer.commit(by_value.update(None, "10"), by_value.insert(2, "30"))
    expect(database, "t", (None, "10"), (2, "20"), (2, "30"))
    assert key_of(database, "t") == ["v"]
    with pytest.raises(Refused, match="data: "):
        writer.alter(CHANGE_KEY, by_value, T)
    writer.alter(CHANGE_KEY, by_value, keyless)
    writer.commit(keyless.insert(2, "30"), keyless.delete(2, "20"))
    expect(database, "t", (None, "10"), (2, "30"), (2, "30"))


def test_a_new_key_column_waits_for_its_copy(database, writer):
    added, rekeyed = (Table("t", "id INT, v STRING, k INT", key=key) for key in ("id", "k"))
    writer.alter(ADD_COLUMN, T, added, 2, copy_follows=True)
    writer.alter(CHANGE_KEY, added, rekeyed, copy_follows=True)
    writer.commit(rekeyed.begin(AGAIN), rekeyed.read(1, "10", 100), rekeyed.insert(3, "30", 300))
    expect(database, "t", (1, "10", None), (2, "20", None), (3, "30", 300))
    writer.commit(rekeyed.end(AGAIN))
    expect(database, "t", (1, "10", 100))
    assert key_of(database, "t") == ["k"]


def test_a_key_column_is_dropped(database, writer):
    keyless, rekeyed = Table("t", "v STRING"), Table("t", "v STRING", key="v")
    writer.alter(DROP_COLUMN, T, keyless, 0)
    writer.alter(CHANGE_KEY, keyless, rekeyed)
    writer.commit(rekeyed.insert("10"), rekeyed.insert("30"))
    expect(database, "t", ("10",), ("20",), ("30",))


def test_a_table_with_no_key_is_altered_after_it_got_an_index(database, connect):
    before, after = Table("t", "a INT, b INT"), Table("t", "a INT, b STRING")
    last = Table("t", "b STRING")
    writer = connect(database)
    writer.claim(before)
    writer.commit(*[before.insert(n, n) for n in range(11000)])
    writer.commit(before.delete(10999, 10999), before.delete(10998, 10998))
    writer.alter(RETYPE_COLUMN, before, after, 1)
    writer.commit(*[after.delete(n, n) for n in range(3, 11000)])
    writer.alter(DROP_COLUMN, after, last, 0)
    writer.commit(last.delete(2))
    expect(database, "t", ("0",), ("1",))


def test_a_table_is_dropped_and_made_again_in_one_transaction(database, writer):
    other = Table("t", "k STRING", key="k")
    writer.write(T.begin(AGAIN), T.read(1, "x"))
    writer.alter(REMOVE_TABLE, T, None)
    writer.define(other)
    writer.commit(other.insert("a"))
    expect(database, "t", ("a",))
    for _ in range(2):
        writer.alter(REMOVE_TABLE, other, None)
    writer.commit()
    assert not {name for name in table_names(database) if name == "t" or "stage" in name}


def test_a_rejected_row_is_not_taken_for_a_refused_step(database, connect):
    database.sql("create table t(id int primary key check (id > 0), v text)")
    writer = connect(database)
    writer.claim(T)
    with pytest.raises(Refused, match="id=-1"):
        writer.write(T.insert(-1, "x"))
        writer.alter(DROP_COLUMN, T, Table("t", "id INT", key="id"), 1)
    if not isinstance(database, Lite):
        with pytest.raises(Refused, match="id=-1"):
            writer.commit(position={"past": "the row"})
    assert writer.claim() == {}
