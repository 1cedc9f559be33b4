"""A later copy of a large table stages only the rows that the PostgreSQL sink lacks."""

import random

import pytest

from .driver import ABSENT, ADD_COLUMN, AGAIN, CHANGE_KEY, KEEPS, RESUMED, Table, table_names

AMENDS = 1
T = Table("t", "who STRING, n INT, v STRING, pad STRING", key="who n")
# In the order of their collation, which is not that of their bytes.
NAMES = ["a\t\\", "B'", "é", "Z"]
PAD = "x" * 1800


def fill(sink):
    sink.sql(
        'create table t(who text collate "und-x-icu", n int, v text, pad text, primary key (who, n))',
        r"""insert into t select who, n, 'v', repeat('x', 1800)
            from unnest(array[E'a\t\\', 'B''', 'é', 'Z']) who, generate_series(0, 298, 2) n""",
    )
    return {(who, n): ("v", PAD) for who in NAMES for n in range(0, 300, 2)}


def contents(sink):
    return {(who, n): (v, pad) for who, n, v, pad in sink.sql("select who, n, v, pad from t")}


def reads(rows):
    return [T.read(*key, *values) for key, values in rows.items()]


def amend(dice, copied):
    """A change to a row of the copy so far, or to a key anywhere."""
    key = dice.choice(list(copied))
    other, value = (dice.choice(NAMES), dice.randrange(300)), str(dice.random())
    kind = dice.randrange(6)
    if kind == 0:
        change, _ = T.delete(*key), copied.pop(key)
    elif kind == 1:
        change, copied[key] = T.update(*key, value, ABSENT), (value, copied[key][1])
    elif kind == 2:
        change, copied[other] = T.insert(*other, value, None), (value, None)
    elif kind == 3 and other not in copied:
        change, copied[other] = T.update(*other, value, ABSENT, old=key), (value, copied.pop(key)[1])
    elif kind == 4:
        change, _ = T.delete(*other), copied.pop(other, None)
    else:
        change = T.update(*other, value, ABSENT)
        copied |= {other: (value, copied[other][1])} if other in copied else {}
    return [*change[:4], AMENDS]


@pytest.mark.parametrize("seed", range(3))
def test_the_table_ends_as_the_copy_and_its_changes_say(sink, connect, seed):
    dice, old, copied = random.Random(seed), fill(sink), {}
    keys = [(who, n) for who in NAMES for n in range(300) if dice.random() < (0.05 if n % 2 else 0.95)]
    writer = connect(sink)
    writer.claim(T)
    writer.write(T.begin(AGAIN))
    for count, key in enumerate(keys[: len(keys) - 20 * seed]):
        for _ in range(1 + (dice.random() < 0.03)):
            copied[key] = ("v" if dice.random() < 0.9 else "other", PAD)
            writer.write(T.read(*key, *copied[key]))
        if count % 50 == 49:
            writer.write(*(amend(dice, copied) for _ in range(12)))
        if count % 200 == 199:
            writer.commit()
            writer.claim(T)
            writer.write(T.begin(AGAIN | RESUMED))
    writer.commit()
    assert contents(sink) == old
    [stage] = [name for name in table_names(sink) if "stage" in name and "superseded" not in name]
    assert sink.value(f"select count(*) from tailrace.{stage}") < len(copied) / 2
    writer.commit(T.end(AGAIN))
    assert contents(sink) == copied
    assert not [name for name in table_names(sink) if "stage" in name]


def test_a_copy_in_another_order_is_staged(sink, connect):
    rows = dict(list(fill(sink).items())[:0:-1])
    writer = connect(sink)
    writer.claim(T)
    writer.commit(T.begin(AGAIN), *reads(rows)[:300])
    writer.commit(*reads(rows)[300:], T.end(AGAIN))
    assert contents(sink) == rows


@pytest.mark.parametrize("event", ["change", "truncate", "key", "column", "own column", "keeps"])
def test_rows_that_were_left_out_survive_what_happens_meanwhile(sink, connect, event):
    old = fill(sink)
    rows, table = dict(list(old.items())[1:400]), T
    writer = connect(sink)
    writer.claim(T)
    writer.commit(T.begin(AGAIN), *reads(rows))
    if event == "change":
        writer.write(T.delete("B'", 2), T.insert("B'", 3, "v", None))
    elif event == "truncate":
        writer.write(T.truncate())
    elif event == "key":
        writer.alter(CHANGE_KEY, T, table := Table("t", T.columns, key="n who v"))
    elif event == "column":
        writer.alter(ADD_COLUMN, T, table := Table("t", [*T.columns, {"name": "w", "type": "INT"}], key="who n"), 4)
    elif event == "own column":
        sink.sql("alter table t add mine int")
        writer.claim(T)
    writer.commit(table.end(AGAIN | (KEEPS if event == "keeps" else 0)))
    assert contents(sink) == (old if event == "keeps" else rows)
