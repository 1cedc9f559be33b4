"""The rows that start from PostgreSQL. Each round has its own slot on one backlog, and its own database to fill."""

import json
import os
import statistics
import subprocess
import time
from functools import partial

from kafka.java import DEBEZIUM
from support.daemon import Pipeline, wait_for
from support.postgres import program

from compare import loads
from compare.measure import (
    JAVA_ROUNDS,
    catch_up,
    cpu_seconds_of,
    expect_same,
    java,
    measure,
    records,
    result,
    without_start,
)

MEMORY = {"mib": 64}
AWAIT = """set statement_timeout = '10min';
                do $$ begin while not exists ({}) loop perform pg_sleep(0.005); end loop; end $$"""
# The large table's rows are committed; the subscription need not have caught up with the stream.
COPIED = "select from pg_subscription_rel where srrelid = 'orders'::regclass and srsubstate in ('f', 's', 'r')"


class Source:
    """A database with a load's tables, and a publication for the peers."""

    def __init__(self, bench, load):
        self.bench, self.load = bench, load
        self.database = bench.near.database()
        load.create(self.database)
        self.database.sql("create publication peer for all tables")

    def slot(self, number):
        name = f"{self.database.name}_peer_{number}"
        self.database.sql(f"select pg_create_logical_replication_slot('{name}', 'pgoutput')")
        return name

    def pipeline(self, number, sink, follow=True, **settings):
        """With `follow`, it has its slot before the load runs."""
        name = f"{self.database.name}_ours_{number}"
        source = self.database.as_source(**{"slot.name": name})
        pipeline = Pipeline(self.bench.folder / name, source=source, sink=sink, pipeline={"name": name, **settings})
        if follow:
            pipeline.run()
        return pipeline

    def to_file(self, number, **settings):
        return self.pipeline(number, {"type": "file", "path": "out.jsonl"}, **settings)

    def subscribe(self, sink, slot, copy=False):
        sink.sql(f"""create subscription {slot} connection '{self.database.url}' publication peer
                     with (create_slot = false, copy_data = {copy})""")


def server_seconds(server):
    """The CPU time of the server's sessions that have ended, once a daemon's have had time to."""
    time.sleep(0.2)
    process = (server.data / "postmaster.pid").read_text().split()[0]
    return cpu_seconds_of(process, children=True)


def catch_up_with(pipeline, **servers):
    """Also says where the rest of the time went."""
    before = {name: server_seconds(server) for name, server in servers.items()}
    figures = catch_up(pipeline)
    return figures | {f"{name}_cpu_seconds": server_seconds(server) - before[name] for name, server in servers.items()}


def output_of(pipeline):
    return pipeline.folder / "out.jsonl"


def expect_log_of(source, path):
    """The log has each change, and gives the table when it is played."""
    rows, count = {}, 0
    for record in records(path):
        if record["source"]["table"] == "orders":
            count += 1
            row = record["after"] or record["before"]
            rows[row["id"]] = record["after"] and (row["status"], row["amount"])
    wanted = source.database.sql("select id, status, amount::float8 from orders")
    assert count == source.load.changes and {key: row for key, row in rows.items() if row} == {
        key: tuple(row) for key, *row in wanted
    }


def drain_once(source, pipeline, check):
    figures = catch_up_with(pipeline, source=source.bench.near)
    if check:
        expect_log_of(source, output_of(pipeline))
    output_of(pipeline).unlink()
    return figures


def drain(make_load, size, limits, bench):
    source = Source(bench, make_load(bench.scaled(size)))
    rounds = [(source.to_file(number), source.slot(number)) for number in range(bench.rounds)]
    source.load.run(source.database)
    end = source.database.value("select pg_current_wal_flush_lsn()")
    ours, theirs = [], []
    for pipeline, slot in rounds:
        ours.append(drain_once(source, pipeline, check=not ours))
        where = ["--dbname", source.database.url, "--slot", slot, "--start", "--endpos", end]
        how = [
            "--file",
            os.devnull,
            "--fsync-interval=0",
            "--option=proto_version=1",
            "--option=publication_names=peer",
        ]
        theirs.append(measure([program("pg_recvlogical"), *where, *how]))
    return result(
        f"To a file: {source.load.work}", source.load.changes, "pg_recvlogical", ours, theirs, {"seconds": 1.7}, limits
    )


def apply(make_load, size, target, bench, copy=False):
    source = Source(bench, load := make_load(bench.scaled(size)))
    if copy:
        load.run(source.database)
    rounds = []
    for number in range(bench.rounds):
        sink, peer_sink = bench.far.database(), bench.far.database()
        load.create(peer_sink)
        rounds.append((source.pipeline(number, sink.as_sink(), follow=not copy), sink, source.slot(number), peer_sink))
    if not copy:
        load.run(source.database)
    ours, theirs, wanted = [], [], load.digest(source.database)
    for pipeline, sink, slot, peer_sink in rounds:
        ours.append(catch_up_with(pipeline, source=bench.near, sink=bench.far))
        os.sync()
        started = time.monotonic()
        source.subscribe(peer_sink, slot, copy)
        peer_sink.sql(AWAIT.format(COPIED if copy else "table done"))
        theirs.append({"seconds": time.monotonic() - started})
        peer_sink.sql(f"alter subscription {slot} disable")
        assert load.digest(sink) == wanted == load.digest(peer_sink), "a sink differs from the source"
    work = f"{'First copy' if copy else 'To PostgreSQL'}: {load.work}"
    return result(work, load.changes, "a native subscription", ours, theirs, {"seconds": target}, MEMORY)


def debezium(bench):
    command = java("DebeziumToFile", DEBEZIUM, bench.folder, "-Xmx1g")
    source = Source(bench, loads.bulk(bench.scaled(500_000)))
    rounds = [
        (source.to_file(number, compatibility="debezium"), source.slot(number))
        for number in range(min(bench.rounds, JAVA_ROUNDS))
    ]
    source.load.run(source.database)
    ours, theirs, output, start = [], [], bench.folder / "debezium.jsonl", bench.folder / "start.json"
    for pipeline, slot in rounds:
        ours.append(catch_up(pipeline))
        settings = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "publication.name": "peer",
            "publication.autocreate.mode": "disabled",
            "database.port": bench.near.port,
            "database.user": "postgres",
            "database.dbname": source.database.name,
            "slot.name": slot,
            "offset.storage.file.filename": bench.folder / f"{slot}.offsets",
        }
        arguments = [source.load.changes + 1, output, *(f"{key}={value}" for key, value in settings.items())]
        with open(start, "w") as report:
            figures = measure([*command, *arguments], stdout=report)
        theirs.append(without_start(figures, json.loads(start.read_text())))
        if len(ours) == 1:
            expect_same(
                *(((r["op"], r["before"], r["after"]) for r in records(path)) for path in (output_of(pipeline), output))
            )
    targets = {"seconds": 3, "cpu_seconds": 10, "mib": 10}
    return result("To Debezium's own records in a file", source.load.changes, "Debezium", ours, theirs, targets)


WATCH = """
create function pg_temp.watch(wanted int) returns setof float8 language plpgsql as $$
declare seen bigint := 0; fresh record;
begin
    while seen < wanted loop
        for fresh in select id, at from ticks where id > seen order by id loop
            return next extract(epoch from clock_timestamp() - fresh.at) * 1000;
            seen := fresh.id;
        end loop;
        perform pg_sleep(0.0001);
    end loop;
end $$; set statement_timeout = '5min'"""


def delays(source, sink, count):
    """Milliseconds from each insert, at 1,000 a second, to a reader of the sink that looks every millisecond."""
    script = source.bench.folder / "tick.sql"
    script.write_text("insert into ticks(at) values (clock_timestamp())")
    command = [
        program("pgbench"),
        "--no-vacuum",
        "--rate=1000",
        f"--transactions={count}",
        f"--file={script}",
        source.database.url,
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL):
        seen = [delay for (delay,) in sink.sql(WATCH, f"select pg_temp.watch({count})")]
    assert len(seen) == count
    # The first tenth warms both ends up.
    cuts = statistics.quantiles(seen[count // 10 :], n=100)
    return {"p50_ms": cuts[49], "p99_ms": cuts[98]}


def latency(bench):
    load = loads.Load("", ["ticks"], "create table ticks(id bigserial primary key, at timestamptz);", [], 0)
    ours, theirs, count = [], [], max(200, bench.scaled(4000))
    for _ in range(bench.rounds):
        for figures in (ours, theirs):
            source, sink = Source(bench, load), bench.far.database()
            if figures is ours:
                daemon = source.pipeline(0, sink.as_sink()).start()
                stop = daemon.stop
                bench.stack.callback(daemon.process.kill)
            else:
                load.create(sink)
                source.subscribe(sink, slot := source.slot(0))
                stop = partial(sink.sql, f"alter subscription {slot} disable")
            load.run(source.database)
            wait_for(partial(sink.sql, "table done"), "the stream to start")
            figures.append(delays(source, sink, count))
            stop()
            assert load.digest(sink) == load.digest(source.database)
    return result("Commit to visible, at 1,000 a second", count, "a native subscription", ours, theirs, {"p99_ms": 0.5})


def growth(make_load, copy, bench):
    """Tailrace against itself: ten times the work in one run, and ten times the time of a tenth of it."""
    figures, tenth = [], bench.scaled(100_000, 10_000)
    for size in (tenth, 10 * tenth):
        source = Source(bench, load := make_load(size))
        sinks = [bench.far.database() for _ in range(bench.rounds)]
        pipelines = [source.pipeline(number, sink.as_sink(), follow=not copy) for number, sink in enumerate(sinks)]
        load.run(source.database)
        figures.append([catch_up(pipeline) for pipeline in pipelines])
        assert load.digest(sinks[-1]) == load.digest(source.database)
    small = [{"seconds": 10 * run["seconds"], "mib": run["mib"]} for run in figures[0]]
    work = f"Ten times the {'table' if copy else 'backlog'}"
    return result(work, load.changes, "ten runs of a tenth", figures[1], small, {"seconds": 10 / 11}, MEMORY)


ROWS = {
    "drain-bulk": partial(drain, loads.bulk, 1_000_000, {**MEMORY, "cpu_us_each": 1}),
    "drain-oltp": partial(drain, loads.oltp, 200_000, MEMORY),
    "apply-bulk": partial(apply, loads.bulk, 1_000_000, 1.5),
    "apply-oltp": partial(apply, loads.oltp, 200_000, 1.4),
    "snapshot": partial(apply, loads.table, 1_000_000, 1.6, copy=True),
    "debezium": debezium,
    "latency": latency,
    "growing-backlog": partial(growth, loads.bulk, False),
    "growing-table": partial(growth, loads.table, True),
    "random-keys": partial(apply, loads.random_keys, 500_000, None),
    "uuid-keys": partial(apply, loads.uuid_keys, 500_000, None),
    "hot-keys": partial(apply, loads.hot_keys, 40_000, None),
    "wide-rows": partial(apply, loads.wide_rows, 150_000, None),
    "large-values": partial(apply, loads.large_values, 1_500, None),
    "many-tables": partial(apply, loads.many_tables, 500_000, None),
}
