#!/usr/bin/python3
"""A file of debezium-json lines, through a projection and a filter, into another: CPU time beside jq's."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.daemon import BINARY, Pipeline  # noqa: E402

COLUMNS = {
    "id": "BIGINT NOT NULL",
    "customer_id": "INT",
    "status": "STRING",
    "amount": "DECIMAL(12, 2)",
    "note": "STRING",
    "created_at": "TIMESTAMP_LTZ(6)",
    "attrs": "STRING",
}
RULE = {"source-table": "public.orders", "projection": "*, customer_id + 1 AS next", "filter": "customer_id % 10 <> 0"}
JQ = "select(.after.customer_id % 10 != 0) | .after.next = .after.customer_id + 1"


def event(n):
    row = {
        "id": n,
        "customer_id": n % 100000,
        "status": "new",
        "amount": f"{n % 99991 / 100:.2f}",
        "note": f"{n * 2654435761:032x} parcel ",
        "created_at": "2031-04-05T06:07:08.123456Z",
        "attrs": json.dumps({"gift": n % 2 == 0, "coupon": n % 977, "channel": "web"}),
    }
    source = {"version": "3.4.3.Final", "connector": "postgresql", "name": "shop", "ts_ms": 1933135628123 + n}
    source |= {"snapshot": "false", "db": "shop", "sequence": f'["{26624104 + n}","{26624304 + n}"]'}
    source |= {"schema": "public", "table": "orders", "txId": 1000 + n // 10, "lsn": 26624304 + n, "xmin": None}
    envelope = {"before": None, "after": row, "source": source, "transaction": None, "op": "c", "ts_ms": 1933135628200}
    return json.dumps(envelope, separators=(",", ":"))


def measure(command, **options):
    """CPU seconds and peak MiB."""
    process = subprocess.Popen(command, **options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def count_lines(path):
    with open(path, "rb") as lines:
        return sum(1 for _ in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        events, output = folder / "in.jsonl", folder / "out.jsonl"
        with open(events, "w") as file:
            file.writelines(event(n) + "\n" for n in range(arguments.events))
        with open(output, "wb") as file:
            theirs, _ = measure(["jq", "-c", JQ, events], stdout=file)
        wanted, ours = count_lines(output), []

        schema = [{"table": "public.orders", "columns": COLUMNS, "primary-keys": "id"}]
        for number in range(arguments.rounds):
            output.unlink()
            pipeline = Pipeline(
                folder / str(number),
                source={"type": "file", "path": str(events), "schema": schema},
                transform=[RULE],
                sink={"type": "file", "path": str(output)},
            )
            ours.append(measure([BINARY, *pipeline.arguments("run")], stderr=subprocess.DEVNULL))
            assert count_lines(output) == wanted
        cpu, size = statistics.median(seconds for seconds, _ in ours), events.stat().st_size // arguments.events

    print(f"{arguments.events:,} lines of {size} bytes")
    print(f"tailrace  {cpu * 1e6 / arguments.events:6.2f} CPU µs a line, {max(peak for _, peak in ours):.0f} MiB")
    print(f"jq        {theirs * 1e6 / arguments.events:6.2f} CPU µs a line: {theirs / cpu:.1f}x as much")


if __name__ == "__main__":
    main()
