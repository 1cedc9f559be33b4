#!/usr/bin/python3
"""Views and async functions, from datagen into nothing. TAILRACE names a release build with its tests."""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.daemon import BINARY, BUILD, UDF_PATH, Pipeline, functions  # noqa: E402
from support.events import declared  # noqa: E402
from udf.probe import probe, settings  # noqa: E402

NOWHERE = {"type": "values", "print.enabled": False}


def generated(rows, groups):
    """Rows in random order over this many groups, each with a value that is rarely repeated."""
    fields = {"g.min": 1, "g.max": groups, "v.min": 100, "v.max": 10**9, "w.min": 1, "w.max": 9}
    table = declared("s.t", key=None, g="BIGINT NOT NULL", v="BIGINT", w="BIGINT")
    source = {"type": "datagen", "schema": [table], "number-of-rows": rows, "rows-per-second": 0, "seed": 1}
    return source | {f"fields.{key}": value for key, value in fields.items()}


def measure(made):
    """Runs the pipeline: CPU seconds, seconds and peak MiB."""
    started = time.monotonic()
    process = subprocess.Popen([BINARY, *made.arguments("run", "--log-level", "error")])
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024


def viewing(folder, query, source):
    entries = {"user-defined-function": functions(weighted_avg="WeightedAvg")}
    sink = NOWHERE | {"tables.exclude": "s.t"}
    return Pipeline(folder, source=source, view=[{"name": "s.v", "query": query}], sink=sink, pipeline=entries)


def sqlite_upserts(folder, rows, groups):
    """CPU seconds for the same changes as bare upserts, with a commit every 25,000."""
    upsert = """insert into s with recursive n(i) as (select 1 union all select i + 1 from n limit {})
                select {}, i, 2 from n where true on conflict do update set a = a + excluded.a, b = b + excluded.b"""
    database = sqlite3.connect(folder / "peer.db", isolation_level=None)
    database.executescript("pragma journal_mode = wal; create table s(g integer primary key, a, b)")
    database.execute(upsert.format(groups, "i"))
    started = time.process_time()
    for done in range(0, rows, 25_000):
        database.execute(upsert.format(min(rows - done, 25_000), f"abs(random()) % {groups} + 1"))
    database.close()
    return time.process_time() - started


def groups(folder, count, changes):
    """Makes the groups in order, and then changes them at random."""
    source = generated(count, count)
    in_order = {key: value for key, value in source.items() if not key.startswith("fields.g.")}
    in_order |= {"fields.g.kind": "sequence", "fields.g.start": 1, "fields.g.end": count}
    query = "SELECT g, weighted_avg(v, w) FROM s.t GROUP BY g"
    filling, _, filling_peak = measure(viewing(folder, query, in_order))
    cpu, _, peak = measure(viewing(folder, query, source | {"number-of-rows": count + changes}))
    stored = sum(path.stat().st_size for path in folder.rglob("views.db")) / 2**20
    print(
        f"{count:,} groups in {max(peak, filling_peak):.0f} MiB ({stored:.0f} on disk): {filling / count * 1e6:.1f} CPU µs "
        f"to make one, {cpu / changes * 1e6:.1f} for a random change, "
        f"which is {cpu / 10 / sqlite_upserts(folder, changes // 10, count):.1f}x a bare SQLite upsert"
    )


def one_group(folder, count):
    """What a value costs in one group, against the same number of values in a thousand."""
    query = "SELECT g, count(DISTINCT v), max(v), sum(v) FROM s.t GROUP BY g"
    for size in count // 25, count // 5, count:
        (one, _, peak), (spread, _, _) = (
            measure(viewing(folder / f"{size}-{n}", query, generated(size, n))) for n in (1, 1000)
        )
        print(
            f"one group of {size:,} values in {peak:.0f} MiB: {one / size * 1e6:.1f} CPU µs a change, "
            f"which is {one / spread:.2f}x the same values in 1,000 groups"
        )


def lookups(folder, count):
    entries = settings(probe("f", "Slow", async_capacity=100, options={"delay-ms": 20}))
    rule = {"source-table": "s.t", "projection": "g, f(v) AS found"}
    _, seconds, _ = measure(
        Pipeline(folder, source=generated(count, 10), transform=[rule], sink=NOWHERE, pipeline=entries)
    )
    print(
        f"20 ms lookups at capacity 100: {count / seconds:.0f} rows a second, {count / seconds / 5000:.2f}x the limit"
    )


def split(_, count):
    subprocess.run([BUILD / "tests/views/bench_split", UDF_PATH, str(count)], check=True)


ROWS = {
    "split": (split, 1_000_000),
    "groups": (groups, 1_000_000, 2_000_000),
    "many-groups": (groups, 10_000_000, 2_000_000),
    "one-group": (one_group, 5_000_000),
    "async": (lookups, 40_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    for name in arguments.rows or ROWS:
        run, *counts = ROWS[name]
        with tempfile.TemporaryDirectory() as folder:
            run(Path(folder), *(int(count * arguments.scale) for count in counts))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
