"""What both sinks do with rows."""

import random

import pytest

from .driver import ABSENT, Lite, Refused, Table, expect, key_of, rows

T = Table("t", "id INT, a STRING, b STRING", key="id")


def test_rows_and_position_become_visible_together(database, connect):
    writer = connect(database)
    assert writer.claim(T) == {}
    writer.commit(T.insert(1, "x", None), position={"lsn": "1", "gone": "soon"})
    writer.write(*[T.insert(n, "y", "") for n in range(2, 40000)])
    expect(database, "t", (1, "x", None))
    assert writer.claim(T) == {"lsn": "1", "gone": "soon"}
    expect(database, "t", (1, "x", None))
    writer.commit(T.update(1, "z", ""), position={"lsn": "it's 2", "gone": None}, publish=True)
    expect(database, "t", (1, "z", ""))
    assert connect(database).peek() == {"lsn": "it's 2"}
    assert connect(database, pipeline="other").peek() == {}
    assert key_of(database, "t") == ["id"]


def test_absent_cells_keep_their_values(database, connect):
    writer = connect(database)
    writer.claim(T)
    writer.commit(*[T.insert(n, f"a{n}", f"b{n}") for n in range(1, 5)])
    writer.commit(
        T.update(1, "A", ABSENT),
        T.update(1, ABSENT, "B"),
        T.update(20, ABSENT, "moved", old=[2]),
        T.update(ABSENT, ABSENT, "key in the old row", old=[3]),
        T.delete(4),
        T.update(4, "after its delete", ABSENT),
        T.update(5, "no such row", ABSENT),
        T.update(5, ABSENT, "nor now"),
    )
    expect(database, "t", (1, "A", "B"), (20, "a2", "moved"), (3, "a3", "key in the old row"))


def test_text_stays_text(database, connect):
    texts = ["", "\\N", "a\tb\r\n\\.\nc\\", 'it\'s "q" $1 %s ; --', "NULL", "{a,b}", "é😀\x01", "\\" * 70000, "007"]
    writer = connect(database)
    writer.claim(T)
    many = [(n, texts[n % len(texts)] if n < 20 else "12345678\t", None) for n in range(300)]
    few = [(-n, None, text) for n, text in enumerate(texts, 1)]
    writer.commit(*[T.insert(*row) for row in many])
    writer.commit(*[T.update(*row) for row in few])
    expect(database, "t", *many, *few)


def test_odd_names(database, connect):
    names = ["select", 'a "b"', "größe %s $1", "back\\slash", "t", "v", "n0", "x" * 63]
    table = Table('Order "Lines".v2', [{"name": name, "type": "INT"} for name in names], key="select")
    writer = connect(database)
    writer.claim(table)
    writer.commit(table.insert(*range(8)), table.insert(*range(1, 9)))
    writer.commit(table.update(9, *[ABSENT] * 6, 0, old=[0]), table.delete(1))
    expect(database, '"Order ""Lines"".v2"', (9, 1, 2, 3, 4, 5, 6, 0))


def test_a_change_that_names_no_row_is_refused(database, connect):
    keyless = Table("keyless", "a INT")
    writer = connect(database)
    writer.claim(T, keyless)
    with pytest.raises(Refused, match=r"data: .*public.keyless.*primary-keys"):
        writer.commit(keyless.update(1))
    writer.claim(T)
    with pytest.raises(Refused, match=r"data: .*public.t.*lacks its key"):
        writer.commit(T.delete(ABSENT, "x"))


def test_deferrable_key(database, connect):
    table = Table("t", "id INT, v STRING", key="id", key_deferrable=True)
    writer = connect(database)
    writer.claim(table)
    count = 9000  # with what follows, more than one window
    writer.commit(*[table.insert(n, f"v{n}") for n in range(count)])
    writer.commit(
        table.insert(0, "twin"),
        table.delete(0, "twin"),
        *[table.update(n + 1, f"v{n}", old=[n, f"v{n}"]) for n in range(count)],
        *[table.update(n + 2, f"v{n}", old=[n + 1, f"v{n}"]) for n in range(count)],
        table.delete(2, "computed anew, so it differs"),
    )
    expect(database, "t", *[(n + 2, f"v{n}") for n in range(1, count)])


def test_a_rejected_row_is_named(database, connect):
    database.sql("create table t(id int primary key, a text check (a <> 'bad'), b text)")
    writer = connect(database)
    writer.claim(T)
    with pytest.raises(Refused, match=r"data: .*public.t, row id=777") as refusal:
        writer.commit(*[T.insert(n, "bad" if n == 777 else "ok", "private") for n in range(1000)], position={"at": "1"})
    assert "private" not in str(refusal.value)
    assert writer.claim() == {}
    expect(database, "t")


@pytest.mark.parametrize("count", [10, 40000])
def test_rejected_rows_become_dead_letters(database, connect, count):
    database.sql("create table t(id int primary key, a text check (a <> 'bad'), b text)")
    bad = [0, count // 2, count - 1]
    writer = connect(database, on_error="dead-letter")
    writer.claim(T)
    writer.write(*[T.insert(n, "bad" if n in bad else "ok", "x") for n in range(count)])
    writer.commit(T.update(2, "bad", ABSENT, old=[1]), T.update(3, "fine", ABSENT), position={"at": "1"})
    assert [letter["after"] for letter in writer.rejected] == [[str(n), "bad", "x"] for n in bad] + [["2", "bad", {}]]
    assert [letter["offset"] for letter in writer.rejected[:3]] == bad
    expect(database, "t", *[(n, "fine" if n == 3 else "ok", "x") for n in range(count) if n not in bad])
    assert writer.claim() == {"at": "1"}


def test_extra_columns_survive_updates_and_key_changes(database, connect):
    database.sql(
        "create table t(id int primary key, mine text default 'new', a text, b text,"
        " both_ text generated always as (a || b) stored)",
        "create table keyless(a int, mine text default 'new')",
    )
    keyless = Table("keyless", "a INT")
    writer = connect(database)
    writer.claim(T, keyless)
    writer.commit(*[T.insert(n, "a", "b") for n in (1, 2, 3)], keyless.insert(1))
    database.sql("update t set mine = 'kept'", "update keyless set mine = 'kept'")
    writer.commit(
        T.update(1, "c", "d"),
        T.update(20, "e", "f", old=[2]),
        T.delete(3),
        T.insert(3, "g", "h"),
        keyless.update(2, old=[1]),
    )
    expect(database, "t", (1, "kept", "c", "d", "cd"), (20, "kept", "e", "f", "ef"), (3, "new", "g", "h", "gh"))
    expect(database, "keyless", (2, "kept"))


def test_a_column_that_the_sink_generates_is_not_written(database, connect):
    database.sql("create table t(id int primary key, a text, b text generated always as (upper(a)) stored)")
    writer = connect(database)
    writer.claim(T)
    writer.commit(*[T.insert(n, "x", "ignored") for n in range(300)])
    writer.commit(T.update(0, "y", "ignored"), *[T.delete(n) for n in range(2, 300)])
    expect(database, "t", (0, "y", "Y"), (1, "x", "X"))


def test_values_pass_between_rows_under_a_unique_index(database, connect):
    database.sql("create table t(id int primary key, a text unique, b text)")
    writer = connect(database)
    writer.claim(T)
    writer.commit(T.insert(1, "x", ""), T.insert(2, "y", ""))
    writer.commit(T.update(1, "spare", ""), T.update(2, "x", ""), T.update(1, "y", ""))
    expect(database, "t", (1, "y", ""), (2, "x", ""))


def test_two_ids_for_one_table_are_refused(database, connect):
    with pytest.raises(Refused, match=r"config: .*a.public.t and b.public.t .*route"):
        connect(database).claim(*[Table("t", "id INT", namespace=name) for name in "ab"])


def random_changes(dice, table, model, count, keys):
    """Yields changes of every kind, and makes each in `model`: a dict by key, or a list where there is none."""

    def value():
        return dice.choice([None, "", "x", "y", "z"])

    for _ in range(count):
        old, new, kind = dice.choice(keys), dice.choice(keys), dice.random()
        row = (*new, value(), value())
        if not table.key:
            if kind < 0.5 and model:
                gone = model.pop(dice.randrange(len(model)))
                yield table.update(*row, old=gone) if kind < 0.25 else table.delete(*gone)
                model += [row] if kind < 0.25 else []
            elif kind < 0.55:
                yield table.delete(*new, "no such row", None)
            else:
                model.append(row)
                yield table.insert(*row)
        elif kind < 0.2:
            model.pop(old, None)
            yield table.delete(*old)
        elif kind < 0.5:
            model[new] = row
            yield dice.choice([table.insert, table.read, table.update])(*row)
        else:
            old = old if kind < 0.65 else new
            sent = (*new, *(dice.choice([cell, ABSENT]) for cell in row[-2:]))
            was = model.pop(old, None)
            if was or not any(cell is ABSENT for cell in sent):
                model[new] = tuple(was[i] if cell is ABSENT else cell for i, cell in enumerate(sent))
            yield table.update(*sent, old=old if old != new or kind < 0.8 else None)


SHAPES = {
    "key": ("k1 k2", None),
    "null keys": ("k1 k2", None),
    "no key": ("", None),
    "extra column": ("k1 k2", "create table t(k1 int, k2 text, a text, b text, x int, primary key (k2, k1))"),
    "no index": ("k1 k2", "create table t(k1 int, k2 text, a text, b text)"),
    "no key, extra column": ("", "create table t(k1 int, k2 text, a text, b text, x int)"),
    "referenced": (
        "k1 k2",
        "create table t(k1 int, k2 text, a text, b text, primary key (k1, k2));"
        "create table r(k1 int, k2 text, foreign key (k1, k2) references t)",
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_random_changes_end_as_if_applied_one_by_one(database, connect, shape):
    key, setup = SHAPES[shape]
    if setup:
        database.sql(*setup.split(";"))
    dice = random.Random(shape)
    tables = [
        Table(name, "k1 INT, k2 STRING, a STRING, b STRING", key=key, null_keys=shape == "null keys") for name in "tu"
    ]
    models = [{} if key else [] for _ in tables]
    nulls = [None] if shape in ("null keys", "no key") else []
    writer = connect(database)
    writer.claim(*tables)
    for count, spread in [(1, 2), (3, 2), (10, 2), (30, 3)] * 4 + [(300, 5), (1500, 700)]:
        keys = [(k1, k2) for k1 in [*range(spread), *nulls] for k2 in ["p", "q", *nulls]]
        streams = [random_changes(dice, table, model, count, keys) for table, model in zip(tables, models, strict=True)]
        changes = [change for pair in zip(*streams, strict=True) for change in pair]
        writer.write(*changes, decode=isinstance(database, Lite) or dice.random() < 0.5)
        writer.commit()
        for table, model in zip(tables, models, strict=True):
            assert rows(database, table.name, "k1, k2, a, b") == sorted(model.values() if key else model, key=repr)


def test_a_table_that_is_all_key(database, connect):
    table = Table("pairs", "a INT, b INT", key="a b")
    writer = connect(database)
    writer.claim(table, T)
    writer.commit(table.insert(1, 1), table.update(1, 2), T.insert(1, "a", "b"))
    writer.commit(table.update(1, 2), table.update(3, 3, old=[1, 1]), T.update(1, ABSENT, ABSENT))
    writer.commit(table.insert(3, 3))
    expect(database, "pairs", (1, 2), (3, 3))
    expect(database, "t", (1, "a", "b"))


def test_more_patterns_of_absent_cells_than_statements_are_kept(database, connect):
    table = Table("t", ", ".join(["id INT", *[f"c{bit} INT" for bit in range(12)]]), key="id")
    patterns = range(1, 2200)
    writer = connect(database)
    writer.claim(table)
    writer.commit(*[table.insert(n, *[0] * 12) for n in patterns])
    writer.commit(*[table.update(n, *[1 << bit & n or ABSENT for bit in range(12)]) for n in patterns])
    writer.commit(table.delete(1), table.update(2, *[ABSENT] * 12))
    total = " + ".join(f"c{bit}" for bit in range(12))
    assert database.value(f"select count(*) from t where id = {total}") == len(patterns) - 1
