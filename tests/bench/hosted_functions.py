#!/usr/bin/python3
"""What a trivial scalar call costs in Java and in Python, transport included, beside the same call in C.

Each pipeline makes rows, calls `inc` several times on each, and discards them. A call's cost is the CPU time of the
daemon and its workers, less that of a run with one row (the start) and of a run with no call (the rest of the pipeline).
"""

import argparse
import resource
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from hosts.jars import built_jars  # noqa: E402
from support.daemon import ROOT, Pipeline  # noqa: E402

CALLS = 4
CLASSPATHS = {"C": "tailrace.examples.AddOne", "Java": "com.acme.AddOne", "Python": "scalars.add_one"}
TARGETS_US = {"Java": 0.3, "Python": 1.0}


def children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_seconds(classpath, calls, rows, jar):
    with tempfile.TemporaryDirectory() as folder:
        pipeline = Pipeline(
            folder,
            source={
                "type": "datagen",
                "schema": [{"table": "s.t", "columns": {"id": "BIGINT NOT NULL"}, "primary-keys": "id"}],
                "number-of-rows": rows,
                "rows-per-second": 0,
            },
            transform=[{"source-table": "s.t", "projection": f"id, {'inc(' * calls}id{')' * calls} AS result"}],
            sink={"type": "values", "print.enabled": False},
            pipeline={"parallelism": 1, "user-defined-function": [{"name": "inc", "classpath": classpath}]},
        )
        before = children_seconds()
        pipeline.run("--jar", jar, "--udf-path", ROOT / "examples" / "python", timeout=1800)
        return children_seconds() - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    jar = built_jars()["example"]

    def median(classpath, calls, rows):
        return statistics.median(cpu_seconds(classpath, calls, rows, jar) for _ in range(options.rounds))

    rest = median(CLASSPATHS["C"], 0, options.rows) - median(CLASSPATHS["C"], 0, 1)
    print(f"{'':8}{'start, s':>10}{'a call, µs':>12}{'against C':>11}{'target, µs':>12}")
    costs = {}
    for language, classpath in CLASSPATHS.items():
        start = median(classpath, CALLS, 1)
        cost = costs[language] = (median(classpath, CALLS, options.rows) - start - rest) / options.rows / CALLS * 1e6
        ratio = f"{cost / costs['C']:.1f}" if costs["C"] > 0 else "-"
        print(f"{language:8}{start:10.2f}{cost:12.3f}{ratio:>11}{TARGETS_US.get(language, '-'):>12}")
    return any(costs[language] > target for language, target in TARGETS_US.items())


if __name__ == "__main__":
    sys.exit(main())
