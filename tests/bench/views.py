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


def generated(rows, groups):
    """Rows in random order over this many groups, each with a value that is rarely repeated."""
    fields = {"g.min": 1, "g.max": groups, "v.min": 100, "v.max": 10**9, "w.min": 1, "w.max": 9}
    table = declared("s.t", key=None, g="BIGINT NOT NULL", v="BIGINT", w="BIGINT")
    source = {"type": "datagen", "schema": [table], "number-of-rows": rows, "rows-per-second": 0, "seed": 1}
    return source | {f"fields.{key}": value for key, value in fields.items()}


def measure(**blocks):
    """CPU seconds, seconds, peak MiB, and MiB of state."""
    with tempfile.TemporaryDirectory() as folder:
        made = Pipeline(folder, sink={"type": "values", "print.enabled": False, "tables.exclude": "s.none"}, **blocks)
        if "view" in blocks:
            made.edit(sink={"tables.exclude": "s.t"})
        started = time.monotonic()
        process = subprocess.Popen([BINARY, *made.arguments("run", "--log-level", "error")])
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        stored = sum(path.stat().st_size for path in made.state.rglob("views.db"))
        return usage.ru_utime + usage.ru_stime, time.monotonic() - started, usage.ru_maxrss / 1024, stored / 2**20


def view(query, rows, groups):
    entries = {"user-defined-function": functions(weighted_avg="WeightedAvg")}
    return measure(source=generated(rows, groups), view=[{"name": "s.v", "query": query}], pipeline=entries)


def sqlite_upserts(rows, groups):
    """CPU seconds for the same sums as bare upserts, with a commit every 100,000."""
    with tempfile.TemporaryDirectory() as folder:
        database = sqlite3.connect(Path(folder) / "peer.db", isolation_level=None)
        database.executescript(
            "pragma journal_mode = wal; pragma cache_size = -16384; create table s(g integer primary key, a, b)"
        )
        started = time.process_time()
        for _ in range(0, rows, 100_000):
            database.execute(
                f"""insert into s with recursive n(i) as (select 1 union all select i + 1 from n limit {min(rows, 100_000)})
                    select abs(random()) % {groups}, i, 2 from n where true
                    on conflict do update set a = a + excluded.a, b = b + excluded.b"""
            )
        database.close()
        return time.process_time() - started


def groups(count):
    """Twice as many changes as keys reach 86% of the keys, so there are that many more keys."""
    keys, rows = int(count / 0.8647), int(count / 0.8647) * 2
    cpu, _, peak, stored = view("SELECT g, weighted_avg(v, w) FROM s.t GROUP BY g", rows, keys)
    print(
        f"{count:,} groups: {cpu / rows * 1e6:.1f} CPU µs a change, {peak:.0f} MiB, {stored:.0f} MiB on disk;", end=" "
    )
    print(f"{cpu / sqlite_upserts(rows, keys):.1f}x bare SQLite upserts")


def one_group(count):
    query = "SELECT g, count(DISTINCT v), max(v), sum(v) FROM s.t GROUP BY g"
    small, large = (view(query, rows, 1)[0] / rows * 1e6 for rows in (count // 4, count))
    print(f"one group: {small:.1f} CPU µs a change up to {count // 4:,} values, {large:.1f} up to {count:,}")


def lookups(count):
    function = probe("f", "Slow", async_capacity=100, options={"delay-ms": 20})
    rule = {"source-table": "s.t", "projection": "g, f(v) AS found"}
    _, seconds, _, _ = measure(source=generated(count, 10), transform=[rule], pipeline=settings(function))
    print(
        f"20 ms lookups at capacity 100: {count / seconds:.0f} rows a second, {count / seconds / 5000:.2f}x the limit"
    )


def split(count):
    subprocess.run([BUILD / "tests/views/bench_split", UDF_PATH, str(count)], check=True)


ROWS = {
    "split": (split, 1_000_000),
    "groups": (groups, 1_000_000),
    "many-groups": (groups, 10_000_000),
    "one-group": (one_group, 2_000_000),
    "async": (lookups, 40_000),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--scale", type=float, default=1)
    arguments = parser.parse_args()
    for name in arguments.rows or ROWS:
        run, count = ROWS[name]
        run(int(count * arguments.scale))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
