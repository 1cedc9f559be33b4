"""What a change costs an aggregate that keeps every value, in one very large group against one small one."""

import random
import sqlite3

from support.daemon import Pipeline, functions
from support.events import declared, file_source

from compare.measure import catch_up, result

SMALL = 5_000
EVENT = '{{"before":{},"after":{},"op":"{}","source":{{"schema":"s","table":"t"}}}}\n'
ROW = '{{"id":{},"v":{}}}'


def changes_in_group(folder, query, expected, size, count, rounds):
    """Each round updates random rows, and with every hundredth change the row that had the largest value. The first
    round is not counted, since it also writes back what the load left in the redo log."""
    made = Pipeline(
        folder,
        source=file_source(declared("s.t", id="BIGINT", v="BIGINT")),
        view=[{"name": "s.v", "query": query}],
        sink={"type": "sqlite", "path": "out.db", "tables.exclude": "s.t"},
        pipeline={"user-defined-function": functions(top_n="TopN")},
    )
    r = random.Random(1)
    values, runs = [r.randrange(10**12) for _ in range(size)], []
    with open(folder / "in.jsonl", "w") as file:
        file.writelines(EVENT.format("null", ROW.format(*row), "c") for row in enumerate(values))
    catch_up(made)
    for _ in range(rounds + 1):
        largest = sorted(range(size), key=values.__getitem__)[-count // 100 :]
        with open(folder / "in.jsonl", "a") as file:
            for n in range(count):
                id_ = largest.pop() if n % 100 == 0 and largest else r.randrange(size)
                before, values[id_] = values[id_], r.randrange(10**12)
                file.write(EVENT.format(ROW.format(id_, before), ROW.format(id_, values[id_]), "u"))
        runs.append(catch_up(made))
    database = sqlite3.connect(folder / "out.db")
    assert database.execute('select * from "s.v" order by 1').fetchall() == expected(sorted(values))
    database.close()
    return runs[1:]


def large_group(work, query, expected):
    def row(bench):
        size, count = bench.scaled(5_000_000), bench.scaled(200_000)
        large, small = (
            changes_in_group(bench.folder / name, query, expected, each, count, bench.rounds)
            for name, each in (("large", size), ("small", SMALL))
        )
        return result(f"{work} of {size:,} values", count, f"{SMALL:,} values", large, small, {"cpu_seconds": 0.5})

    return row


ROWS = {
    "large-top-n": large_group(
        "Changes to the top 10",
        "SELECT top_n(v, 10) AS (place, v) FROM s.t",
        lambda values: [(place, values[-place]) for place in range(1, 11)],
    ),
    "large-percentile": large_group(
        "Changes to the median",
        "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY v) AS v FROM s.t",
        lambda values: [(values[(len(values) - 1) // 2],)],
    ),
}
