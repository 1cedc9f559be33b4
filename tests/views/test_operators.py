"""Each operator of a graph against a slow and obvious twin, which computes the whole answer from the tables' rows.

The views run side by side over seeded changes, with a restart after each round. Halfway most get a new route, so that
they are built again from their memories. OPERATOR_SEEDS=FIRST-LAST widens it.
"""

import json
import os
import random
from collections import Counter, defaultdict, namedtuple

import pytest
from support.events import declared, event, feed, file_source
from udf.probe import settings

FIRST, LAST = map(int, os.environ.get("OPERATOR_SEEDS", "1-1").split("-"))
Row = namedtuple("Row", "id g n pad")
COLUMNS = {"id": "INT", "g": "INT", "n": "INT", "pad": "STRING"}
# t and u have keys, bag has whole old rows and none, and log only grows.
SCHEMA = [
    declared("s.t", **COLUMNS),
    declared("s.u", **COLUMNS),
    declared("s.bag", None, **COLUMNS),
    declared("s.log", None, **COLUMNS) | {"append-only": True},
]
NOTHING = Row(None, None, None, None)


def equal(a, b):
    return a.g is not None and a.g == b.g


def less(a, b):
    return None not in (a.n, b.n) and a.n < b.n


def join(kind, left, right, meets):
    pairs = [(a, b) for a in left for b in right if meets(a, b)]
    if kind != "INNER":
        pairs += [(a, NOTHING) for a in left if not any(meets(a, b) for b in right)]
    if kind == "FULL":
        pairs += [(NOTHING, b) for b in right if not any(meets(a, b) for a in left)]
    return [(a.n, a.pad, b.n) for a, b in pairs]


def partitions(rows):
    """Each in the order of n, with NULLs last, and then of id."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: (row.n is None, row.n, row.id)):
        found[row.g].append(row)
    return found.values()


def over(rows, function):
    return [(row.id, function(part, at)) for part in partitions(rows) for at, row in enumerate(part)]


def fold(function, rows):
    numbers = [row.n for row in rows if row.n is not None]
    return function(numbers) if numbers else None


def near(part, at):
    return [row for row in part if row.n == part[at].n or (less(row, part[at]) and part[at].n - row.n <= 2)]


def sessions(rows):
    """The first and the last n of each row's session, in which no step is greater than 1."""
    for part in partitions(row for row in rows if row.n is not None):
        numbers = {row.n for row in part}
        for row in part:
            first = next(n for n in range(row.n, -1, -1) if n - 1 not in numbers)
            yield row.id, first, next(n for n in range(row.n, 6) if n + 1 not in numbers)


CONDITIONS = {
    "a.g = b.g": equal,
    "a.g IS NOT DISTINCT FROM b.g AND a.n = b.n": lambda a, b: a.g == b.g and a.n is not None and a.n == b.n,
    "a.g = b.g AND a.n < b.n": lambda a, b: equal(a, b) and less(a, b),
    "a.n < b.n": less,
}
BY_ID, BY_N = "PARTITION BY g ORDER BY n, id", "PARTITION BY g ORDER BY n"
FUNCTIONS = {
    f"row_number() OVER ({BY_ID})": lambda part, at: at + 1,
    f"rank() OVER ({BY_N})": lambda part, at: [row.n for row in part].index(part[at].n) + 1,
    f"dense_rank() OVER ({BY_N})": lambda part, at: len({row.n for row in part[: at + 1]}),
    f"lag(id, 2) OVER ({BY_ID})": lambda part, at: part[at - 2].id if at >= 2 else None,
    f"sum(n) OVER ({BY_ID} ROWS UNBOUNDED PRECEDING)": lambda part, at: fold(sum, part[: at + 1]),
    f"max(n) OVER ({BY_ID} ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING)": lambda part, at: fold(
        max, part[max(at - 1, 0) : at + 3]
    ),
    f"count(*) OVER ({BY_N} RANGE 2 PRECEDING)": lambda part, at: len(near(part, at)),
}


def twins():
    """Yields an operator, a query that runs it, and a function from the tables to that query's rows."""
    for name in "t", "bag":
        yield (
            "memory",
            f"SELECT id, g, n FROM (SELECT * FROM {name}) r",
            lambda db, name=name: [row[:3] for row in db[name]],
        )
    yield (
        "block",
        "SELECT g, count(*) AS rows, min(n) AS least FROM (SELECT * FROM t WHERE id > 2) r GROUP BY g HAVING count(*) > 1",
        lambda db: [(p[0].g, len(p), fold(min, p)) for p in partitions(r for r in db["t"] if r.id > 2) if len(p) > 1],
    )
    yield (
        "block",
        "SELECT id, e FROM (SELECT * FROM t) r, UNNEST(ARRAY[g, n]) AS x(e) WHERE e > 0",
        lambda db: [(row.id, e, at) for row in db["t"] for at, e in enumerate((row.g, row.n), 1) if e],
    )
    for condition, meets in CONDITIONS.items():
        for left, right in ("t", "u"), ("log", "bag"):
            for kind in "INNER", "LEFT", "FULL":
                yield (
                    "join",
                    f"SELECT a.n, a.pad, b.n AS m FROM {left} a {kind} JOIN {right} b ON {condition}",
                    lambda db, args=(kind, left, right, meets): join(args[0], db[args[1]], db[args[2]], args[3]),
                )
        yield (
            "join",
            f"SELECT id, EXISTS (SELECT 1 FROM bag b WHERE {condition}) AS met FROM t a",
            lambda db, meets=meets: [(a.id, any(meets(a, b) for b in db["bag"])) for a in db["t"]],
        )
    yield (
        "union, and the one row",
        "SELECT n FROM t UNION ALL SELECT g FROM bag UNION ALL SELECT 0",
        lambda db: [(row.n,) for row in db["t"]] + [(row.g,) for row in db["bag"]] + [(0,)],
    )
    for name in "t", "bag", "log":
        for limit in 1, 3:
            yield (
                "top",
                f"SELECT g, n FROM (SELECT *, row_number() OVER ({BY_N}) AS place FROM {name}) r WHERE place <= {limit}",
                lambda db, name=name, limit=limit: [row[1:3] for part in partitions(db[name]) for row in part[:limit]],
            )
    for call, function in FUNCTIONS.items():
        for name in "t", "bag":
            yield "over", f"SELECT id, {call} AS x FROM {name}", lambda db, n=name, f=function: over(db[n], f)
    for name, start in (
        ("t", "TIMESTAMP '2031-01-01 00:00:00' + n * INTERVAL '1' DAY"),
        ("log", "DATE '2031-01-01' + n"),
    ):
        yield (
            "over",
            f"""WITH timed AS (SELECT id, g, {start} AS moment FROM {name})
                SELECT id, DAYOFMONTH(window_start) - 1 AS starts, DAYOFMONTH(window_end) - 2 AS ends
                FROM TABLE(SESSION(TABLE timed PARTITION BY g, DESCRIPTOR(moment), INTERVAL '1' DAY))""",
            lambda db, name=name: sessions(db[name]),
        )
    yield (
        "faults",
        "SELECT a.id, 60 / (a.n - b.n) > 0 AS above FROM t a JOIN u b ON a.id = b.id AND 60 / b.g > 0",
        lambda db: [
            (a.id, None if None in (a.n, b.n) else a.n > b.n)
            for a in db["t"]
            for b in db["u"]
            if a.id == b.id and b.g and (a.n is None or a.n != b.n)
        ],
    )
    yield (
        "result",
        "SELECT a.g IS NULL AS lacks FROM t a, bag b WHERE b.id < 3",
        lambda db: [(a.g is None,) for a in db["t"] for b in db["bag"] if b.id < 3],
    )


def change(rng, db):
    """Makes one, and returns its events."""
    name = rng.choice(["t", "t", "u", "bag", "bag", "log"])
    rows, keyed = db[name], name in ("t", "u")
    if name != "log" and rng.random() < 0.01:
        rows.clear()
        return [event("t", f"s.{name}")]
    # A few long rows outgrow the entry that a join keeps for their key.
    new = Row(
        rng.randrange(20 if keyed else 5),
        rng.choice([None, 0, 1, 1, 2]),
        rng.choice([None, *range(6)]),
        rng.choice(["", "", "x" * 150]),
    )
    old = next((row for row in rows if row.id == new.id and (keyed or rng.random() < 0.3)), None)
    old = None if name == "log" else old
    if old:
        rows.remove(old)
    new = None if old and rng.random() < 0.4 else new
    rows.extend([new] if new else [])
    before, after = old and old._asdict(), new and new._asdict()
    if keyed and rng.random() < 0.5:
        before = None if new else {"id": old.id}
    made = event("d" if not new else "u" if old else "c", f"s.{name}", before, after)
    return [made] * (rng.choice([1, 1, 2]) if keyed else 1)


def schema_of(query, step):
    """A view does not remember a file's append-only rows, so it cannot be built again."""
    return "kept" if " log" in query else "first" if step < 3 else "second"


@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_each_operator_agrees_with_its_twin(pipeline, seed):
    rng, db, cases = random.Random(seed), defaultdict(list), list(twins())
    made = pipeline(
        source=file_source(*SCHEMA),
        view=[{"name": f"{schema_of(query, 0)}.v{i}", "query": query} for i, (_, query, _) in enumerate(cases)],
        sink={"type": "file", "path": "out.jsonl", "tables.exclude": "s.\\.*"},
        pipeline=settings(skipping=True),
    )
    sink, read = defaultdict(Counter), 0
    for step, count in enumerate([3, 50, 5, 40, 5, 30]):
        if step == 3:
            made.edit(route=[{"source-table": "first.\\.*", "sink-table": "second.<>", "replace-symbol": "<>"}])
        feed(made, *(each for _ in range(count) for each in change(rng, db))).run()
        lines = (made.folder / "out.jsonl").read_text().splitlines()
        for sent in map(json.loads, lines[read:]):
            rows = sink[sent["source"]["schema"], sent["source"]["table"]]
            for image, weight in ("before", -1), ("after", 1):
                if sent[image]:
                    rows[row := tuple(sent[image].values())] += weight
                    assert rows[row] >= 0, sent
        read = len(lines)
        for i, (operator, query, twin) in enumerate(cases):
            found = +sink[schema_of(query, step), f"v{i}"]
            assert found == Counter(map(tuple, twin(db))), f"{operator}, round {step}: {query}"
