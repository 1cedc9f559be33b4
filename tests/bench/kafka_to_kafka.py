#!/usr/bin/python3
"""Kafka to Kafka, exactly once, through a projection with a C function: the daemon's CPU time and memory.

The peer is kcat, which is librdkafka alone: one process that reads the same topic, piped into one that writes it.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from kafka.broker import Broker  # noqa: E402
from support.daemon import BINARY, Pipeline, functions  # noqa: E402

PARTITIONS = 6
CPU_TARGET_US, MEMORY_TARGET_MIB = 4, 128
COLUMNS = {
    "id": "BIGINT NOT NULL",
    "customer_id": "INT",
    "status": "STRING",
    "amount": "DECIMAL(12, 2)",
    "note": "STRING",
    "created_at": "TIMESTAMP_LTZ(6)",
}


def event(n):
    """One in three is an update, with its old row."""
    row = {
        "id": n,
        "customer_id": n % 100000,
        "status": "new",
        "amount": n % 99991 / 100,
        "note": f"{n * 2654435761:032x} parcel ",
        "created_at": "2031-04-05T06:07:08.123456Z",
    }
    source = {"connector": "postgresql", "name": "shop", "ts_ms": 1933135628123 + n, "snapshot": "false", "db": "shop"}
    source |= {"schema": "public", "table": "orders", "txId": 1000 + n // 10, "lsn": 26624104 + n * 200}
    change = {"before": row, "after": {**row, "status": "paid"}} if n % 3 == 0 else {"before": None, "after": row}
    return json.dumps(
        {**change, "source": source, "op": "c" if n % 3 else "u", "ts_ms": 1933135628200 + n}, separators=",:"
    )


def fill(broker, events):
    topic, producer, size = broker.topic(PARTITIONS), broker.producer(**{"linger.ms": 50}), 0
    for n in range(events):
        value = event(n)
        size += len(value)
        producer.produce(topic, value, f'{{"id":{n}}}', n % PARTITIONS)
        if n % 50000 == 0:
            producer.flush()
    producer.flush()
    return topic, size // events


def measure(command):
    """Seconds, CPU seconds and peak MiB. GNU time starts the command, so that this process's own size does not count."""
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.monotonic()
        done = subprocess.run(["/usr/bin/time", "-o", report.name, "-f", "%U %S %M", *command], stderr=subprocess.PIPE)
        assert done.returncode == 0, done.stderr.decode()
        user, system, kilobytes = map(float, report.read().split())
    return time.monotonic() - start, user + system, kilobytes / 1024


def count(broker, topic):
    reader = ["kcat", "-C", "-b", broker.address, "-t", topic, "-e", "-q", "-f", "."]
    return len(subprocess.run(reader, check=True, stdout=subprocess.PIPE).stdout)


def ours(broker, topic, target, folder):
    name = broker.name()
    pipeline = Pipeline(
        folder / name,
        source=broker.endpoint(
            topic=topic, schema=[{"table": "public.orders", "columns": COLUMNS, "primary-keys": "id"}]
        ),
        transform=[{"source-table": "public.orders", "projection": "*, inc(id) AS next_id"}],
        sink=broker.endpoint(topic=target),
        pipeline={"name": name, "user-defined-function": functions(inc="AddOne")},
    )
    return [BINARY, *pipeline.arguments("run", "--until-caught-up")]


def peer(broker, topic, target, _folder):
    script = 'kcat -C -b "$0" -t "$1" -e -q -K "|" | kcat -P -b "$0" -t "$2" -K "|" -X enable.idempotence=true'
    return ["sh", "-c", script, broker.address, topic, target]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    results = {ours: [], peer: []}
    with Broker(on_disk=True) as broker, tempfile.TemporaryDirectory() as folder:
        topic, size = fill(broker, arguments.events)
        for _ in range(arguments.rounds):
            for contender, figures in results.items():
                target = broker.topic(PARTITIONS)
                figures.append(measure(contender(broker, topic, target, Path(folder))))
                assert count(broker, target) == arguments.events
                broker.admin.delete_topics([target])[target].result()

    print(f"{arguments.events:,} events of {size} bytes, on {os.cpu_count()} cores shared with the broker")
    medians = {each: [statistics.median(column) for column in zip(*results[each], strict=True)] for each in results}
    for name, (seconds, cpu, memory) in zip(("tailrace", "kcat | kcat"), medians.values(), strict=True):
        rate, cost = arguments.events / seconds, cpu / arguments.events * 1e6
        print(f"{name:12} {rate:10,.0f} events a second {cost:6.2f} CPU µs an event {memory:5.0f} MiB")
    _, cpu, memory = medians[ours]
    print(f"CPU time: {cpu / medians[peer][1]:.2f} times the peer's")
    met = cpu / arguments.events * 1e6 <= CPU_TARGET_US and memory <= MEMORY_TARGET_MIB
    print(f"target of {CPU_TARGET_US} µs in {MEMORY_TARGET_MIB} MiB: {'met' if met else 'missed'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
