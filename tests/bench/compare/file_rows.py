"""The rows that need no server."""

import json
import shutil

from support.daemon import Pipeline, functions
from support.flink import FLINK

from compare.measure import JAVA_ROUNDS, catch_up, expect_same, java, measure, records, result, without_start

KEYS = 100_000
COLUMNS = {
    "id": "BIGINT",
    "customer_id": "BIGINT",
    "quantity": "BIGINT",
    "status": "STRING",
    "amount": "DECIMAL(12, 2)",
    "note": "STRING",
    "created_at": "TIMESTAMP_LTZ(6)",
    "attrs": "STRING",
}
TO_FILE = {"type": "file", "path": "out.jsonl"}


def write_events(path, count):
    """Inserts, in the envelope that Debezium gives them. Neighbouring lines have keys that are far apart."""
    attrs = json.dumps(json.dumps({"gift": True, "coupon": 977, "channel": "web"}))
    with open(path, "w") as file:
        file.writelines(
            f'{{"before":null,"after":{{"id":{n},"customer_id":{n * 7919 % KEYS},"quantity":{n % 7 + 1},'
            f'"status":"{"new" if n % 10 else "void"}","amount":"{n % 99991 / 100:.2f}","note":"{n * 2654435761:032x} parcel ",'
            f'"created_at":"2031-04-05T06:07:08.123456Z","attrs":{attrs}}},"source":{{"version":"3.4.3.Final",'
            f'"connector":"postgresql","name":"shop","ts_ms":{1933135628123 + n},"snapshot":"false","db":"shop",'
            f'"sequence":"[\\"{26624104 + n}\\",\\"{26624304 + n}\\"]","schema":"public","table":"orders",'
            f'"txId":{1000 + n // 10},"lsn":{26624304 + n},"xmin":null}},"transaction":null,"op":"c","ts_ms":{1933135628200 + n}}}\n'
            for n in range(1, count + 1)
        )


def flink_script(events, output, columns, query):
    declared = ", ".join(f"{name} {type_}" for name, type_ in COLUMNS.items())
    format_ = """'connector' = 'filesystem', 'format' = 'debezium-json',
                 'debezium-json.timestamp-format.standard' = 'ISO-8601'"""
    return [
        f"CREATE TABLE orders ({declared}) WITH ({format_}, 'path' = '{events}')",
        f"CREATE TABLE results ({columns}) WITH ({format_}, 'path' = '{output}', 'sink.rolling-policy.file-size' = '100GB')",
        f"INSERT INTO results {query}",
    ]


def against_flink(bench, work, blocks, columns, query, view_of, target):
    """`view_of` turns a contender's records into what must be the same for both."""
    command, count = java("FlinkJob", FLINK, bench.folder, "-Xmx2g"), bench.scaled(1_000_000)
    events, few, output = bench.folder / "in.jsonl", bench.folder / "few.jsonl", bench.folder / "flink"
    write_events(events, count)
    write_events(few, 10)

    def flink(path):
        shutil.rmtree(output, ignore_errors=True)
        return measure([*command, bench.folder / "checkpoints", *flink_script(path, output, columns, query)])

    start, ours, theirs = flink(few), [], []
    source = {"type": "file", "path": str(events), "schema": [{"table": "public.orders", "columns": COLUMNS}]}
    for number in range(bench.rounds):
        pipeline = Pipeline(bench.folder / f"ours{number}", **{"source": source, "sink": TO_FILE, **blocks})
        ours.append(catch_up(pipeline))
        if number < JAVA_ROUNDS:
            theirs.append(without_start(flink(events), start))
        if number == 0:
            parts = sorted(output.glob("part-*"), key=lambda path: int(path.name.rpartition("-")[2]))
            expect_same(view_of(records(pipeline.folder / "out.jsonl")), view_of(records(*parts)))
        shutil.rmtree(pipeline.folder)
    return result(work, count, "Flink SQL", ours, theirs, {"cpu_seconds": target})


def projection(bench):
    select, where = (
        "id, inc(inc(inc(id))) AS next_id, customer_id, status, amount, note, created_at",
        "status <> 'void'",
    )
    blocks = {
        "transform": [{"source-table": "public.orders", "projection": select, "filter": where}],
        "pipeline": {"user-defined-function": functions(inc="AddOne")},
    }
    columns = "id BIGINT, next_id BIGINT, customer_id BIGINT, status STRING, amount DECIMAL(12, 2), note STRING, created_at TIMESTAMP_LTZ(6)"
    query = f"SELECT {select} FROM orders WHERE {where}"
    return against_flink(
        bench, "File to file: a function, three times, and a filter", blocks, columns, query, rows_of, 10
    )


def rows_of(changes):
    return (change["after"] for change in changes)


def last_averages(changes):
    return sorted({row["customer_id"]: row["mean"] for row in rows_of(changes) if row}.items())


def aggregate(bench):
    query = "SELECT customer_id, weighted_avg(id, quantity) AS mean FROM {} GROUP BY customer_id"
    blocks = {
        "view": [{"name": "public.means", "query": query.format("public.orders")}],
        "sink": {**TO_FILE, "tables.exclude": "public.orders"},
        "pipeline": {"user-defined-function": functions(weighted_avg="WeightedAvg")},
    }
    work = f"File to file: a weighted average over {KEYS:,} keys"
    return against_flink(
        bench, work, blocks, "customer_id BIGINT, mean DOUBLE", query.format("orders"), last_averages, 6
    )


def parallelism(bench):
    count, runs, outputs = bench.scaled(300_000), {1: [], 2: []}, {}
    schema = [{"table": "public.seeds", "columns": {"id": "BIGINT", "seed": "STRING"}, "primary-keys": "id"}]
    source = {"type": "datagen", "schema": schema, "number-of-rows": count, "rows-per-second": 0, "seed": 1}
    rule = {
        "source-table": "public.seeds",
        "projection": "id, SHA256(REPEAT(SHA256(REPEAT(seed, 100)), 100)) AS digest",
    }
    for number in range(bench.rounds):
        for workers, figures in runs.items():
            folder = bench.folder / f"{workers}_{number}"
            figures.append(
                catch_up(
                    Pipeline(folder, source=source, transform=[rule], sink=TO_FILE, pipeline={"parallelism": workers})
                )
            )
            outputs[workers] = folder / "out.jsonl"
    expect_same(*(rows_of(records(path)) for path in outputs.values()))
    return result("A heavy function on two workers", count, "one worker", runs[2], runs[1], {"seconds": 1.7})


ROWS = {"flink-projection": projection, "flink-aggregate": aggregate, "parallelism": parallelism}
