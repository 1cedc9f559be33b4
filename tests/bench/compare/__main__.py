import argparse
import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from support.daemon import BUILD, UDF_PATH
from support.postgres import Server

from compare import (
    aggregate_rows,
    avro_rows,
    copy_rows,
    distant_rows,
    file_rows,
    mysql_rows,
    postgres_rows,
    report,
    server_rows,
    service_rows,
    view_rows,
    write_mode_rows,
)

# What PostgreSQL's manual advises for a busy server, the same for every contender.
SETTINGS = {
    "fsync": "on",
    "shared_buffers": "1GB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
    "wal_retrieve_retry_interval": "100ms",
}


class Bench:
    """What a row needs: its size, a folder, and two servers that start when first used."""

    def __init__(self, scale, rounds, stack):
        self.scale, self.rounds, self.stack = scale, rounds, stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-bench-")))

    def scaled(self, count, multiple=1):
        return max(1, round(count * self.scale / multiple)) * multiple

    @functools.cached_property
    def near(self):
        return self.stack.enter_context(Server(**SETTINGS))

    @functools.cached_property
    def far(self):
        return self.stack.enter_context(Server(**SETTINGS))


def other_programs():
    """The benchmarks that print their own figures: the scripts beside run.sh, and the build's bench_* programs."""
    found = [*Path(__file__).parents[1].glob("*.py"), *BUILD.glob("tests/*/bench_*")]
    return {
        path.stem.removeprefix("bench_").replace("_", "-"): path
        for path in sorted(found)
        if path.is_file() and os.access(path, os.X_OK)
    }


def run_program(path):
    done = subprocess.run([path] if path.suffix else [path, UDF_PATH], stdout=subprocess.PIPE, text=True)
    return {"output": done.stdout, "exit": done.returncode}


def run_row(row, arguments):
    with contextlib.ExitStack() as stack:
        return row(Bench(arguments.scale, arguments.rounds, stack))


def main():
    rows, programs = (
        {
            **postgres_rows.ROWS,
            **copy_rows.ROWS,
            **write_mode_rows.ROWS,
            **distant_rows.ROWS,
            **file_rows.ROWS,
            **avro_rows.ROWS,
            **aggregate_rows.ROWS,
            **view_rows.ROWS,
            **server_rows.ROWS,
            **mysql_rows.ROWS,
            **service_rows.ROWS,
        },
        other_programs(),
    )
    parser = argparse.ArgumentParser(prog="tests/bench/run.sh", description="Measures tailrace beside its peers.")
    parser.add_argument("names", nargs="*", metavar="ROW", help=f"default: all of {', '.join([*rows, *programs])}")
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the work; below 1, only the side-by-side rows run by default"
    )
    parser.add_argument("--rounds", type=int, default=3, help="runs of each contender; a Java peer gets at most 2")
    parser.add_argument(
        "--output",
        type=Path,
        default=BUILD,
        help="folder for performance.json and performance.svg, whose other rows are kept",
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in rows and name not in programs]:
        parser.error(f"there is no row {unknown[0]}; see --help")

    failed = []
    for name in arguments.names or [*rows, *(programs if arguments.scale >= 1 else [])]:
        started = time.monotonic()
        try:
            result = run_row(rows[name], arguments) if name in rows else run_program(programs[name])
        except Exception:
            traceback.print_exc()
            failed.append(name)
            continue
        result |= {"scale": arguments.scale, "took_seconds": round(time.monotonic() - started)}
        report.show(name, result)
        report.save(arguments.output, name, result)
    return f"these rows failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
