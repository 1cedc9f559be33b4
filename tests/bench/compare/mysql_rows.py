"""The rows that start from MySQL. Each contender reads the same backlog, from the start of the server's log."""

import json
import os
import shlex
from functools import partial

from support.daemon import Pipeline
from support.mysql import DEBEZIUM, MYSQL, Server, programs
from support.postgres import program

from compare.measure import JAVA_ROUNDS, catch_up, expect_same, java, measure, records, result, without_start

MEMORY = {"mib": 64}
TABLE = """create table orders (id bigint primary key, customer_id int, status varchar(10), amount decimal(12, 2),
                                note text, created_at datetime(6), attrs json)"""
VALUES = """n, n % 100000, 'new', n % 99991 / 100, concat(md5(n), ' parcel '), now(6),
            json_object('channel', 'web', 'coupon', n % 977, 'gift', n % 2 = 0)"""


def start(bench):
    server = bench.stack.enter_context(Server("mysql", "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=1G"))
    database = server.database()
    database.sql(TABLE)
    return database


def client(name, database):
    return [
        programs(MYSQL) / name,
        "--no-defaults",
        "-h127.0.0.1",
        f"-P{database.server.port}",
        "-uroot",
        "--ssl-mode=DISABLED",
    ]


def pipeline(bench, database, number, sink, **settings):
    """No contender encrypts."""
    source = database.as_source(**{"ssl.mode": "disabled"})
    return Pipeline(bench.folder / f"ours_{number}", source=source, sink=sink, pipeline=settings)


def to_files(bench, database, count, **settings):
    made = [pipeline(bench, database, n, {"type": "file", "path": "out.jsonl"}, **settings) for n in range(count)]
    for each in made:
        each.run()
    return made


def write_backlog(database, changes, step):
    """Of ten changes, six insert, three update and one deletes, `step` to a transaction. Gives their number."""
    unit = max(1, changes // 10 // step) * step
    numbers = f"(select low + n n from {database.numbers(step)}) shifted"
    chosen = f"id between low + 1 and low + {step}"
    for share, statement in (
        (6, f"insert into orders select {VALUES} from {numbers}"),
        (3, f"update orders set status = 'paid', amount = amount + 1 where {chosen}"),
        (1, f"delete from orders where {chosen}"),
    ):
        database.sql(
            f"""create procedure load_{share}() begin declare low int default 0;
                while low < {share * unit} do {statement}; set low = low + {step}; end while; end""",
            f"call load_{share}()",
        )
    return 10 * unit


def write_at_once(database, rows):
    database.sql(f"insert into orders select {VALUES} from {database.numbers(rows)} order by n")
    return rows


def expect_log_of(database, path, changes):
    rows, count = {}, 0
    for record in records(path):
        count += 1
        rows[(record["after"] or record["before"])["id"]] = record["after"] and record["after"]["status"]
    assert count == changes and {key: row for key, row in rows.items() if row} == dict(
        database.sql("select id, status from orders")
    )


def drain(work, size, write, bench):
    database = start(bench)
    pipelines = to_files(bench, database, bench.rounds)
    file, offset = database.server.log_status()
    changes = write(database, bench.scaled(size))
    command = [*client("mysqlbinlog", database), "--read-from-remote-server", "-v", "--base64-output=decode-rows"]
    ours, theirs = [], []
    for each in pipelines:
        ours.append(catch_up(each))
        if len(ours) == 1:
            expect_log_of(database, each.folder / "out.jsonl", changes)
        (each.folder / "out.jsonl").unlink()
        with open(bench.folder / "peer.txt", "w") as output:
            theirs.append(measure([*command, "--to-last-log", f"--start-position={offset}", file], stdout=output))
    return result(f"From MySQL to a file: {work}", changes, "mysqlbinlog", ours, theirs, {"seconds": 1}, MEMORY)


def debezium(bench):
    command = java("DebeziumToFile", DEBEZIUM, bench.folder, "-Xmx1g")
    database = start(bench)
    pipelines = to_files(bench, database, min(bench.rounds, JAVA_ROUNDS), compatibility="debezium")
    changes = write_backlog(database, bench.scaled(1_000_000), 1000)
    settings = database.debezium_settings({"snapshot.mode": "never"})
    ours, theirs, output, begun = [], [], bench.folder / "debezium.jsonl", bench.folder / "start.json"
    for each in pipelines:
        ours.append(catch_up(each))
        with open(begun, "w") as report:
            figures = measure([*command, changes, output, *settings], stdout=report)
        theirs.append(without_start(figures, json.loads(begun.read_text())))
        if len(ours) == 1:
            paths = (each.folder / "out.jsonl", output)
            expect_same(*(((r["op"], r["before"], r["after"]) for r in records(path)) for path in paths))
    targets = {"seconds": 8, "cpu_seconds": 20, "mib": 20}
    return result("From MySQL to Debezium's own records in a file", changes, "Debezium", ours, theirs, targets)


def first_copy(bench):
    database, rows = start(bench), bench.scaled(2_000_000)
    write_at_once(database, rows)
    database.sql("analyze table orders")
    dump = [*client("mysql", database), "--quick", "--batch", "-N", "-e", f"select * from {database.name}.orders"]
    digest = f"select count(*), sum(hashtextextended(t::text, 0)) from {database.name}.orders t"
    ours, theirs = [], []
    for number in range(bench.rounds):
        sink, peer_sink = bench.far.database(), bench.far.database()
        ours.append(catch_up(pipeline(bench, database, number, sink.as_sink())))
        peer_sink.sql(f"""create schema {database.name}; create table {database.name}.orders (id bigint, customer_id int,
            status varchar(10), amount numeric(12, 2), note text, created_at timestamp, attrs json)""")
        steps = [f"copy {database.name}.orders from stdin", f"alter table {database.name}.orders add primary key (id)"]
        load = [program("psql"), "-Xq", peer_sink.url, *(part for step in steps for part in ("-c", step))]
        theirs.append(measure(["sh", "-c", " | ".join(shlex.join(map(os.fspath, part)) for part in (dump, load))]))
        assert sink.sql(digest) == peer_sink.sql(digest) and sink.value(digest) == rows, (
            "a sink differs from the source"
        )
    return result("First copy from MySQL", rows, "a dump piped to COPY", ours, theirs, {"seconds": 0.8}, MEMORY)


ROWS = {
    "mysql-bulk": partial(drain, "transactions of 1,000 changes", 2_000_000, partial(write_backlog, step=1000)),
    "mysql-oltp": partial(drain, "transactions of one change", 200_000, partial(write_backlog, step=1)),
    "mysql-one-transaction": partial(drain, "one transaction", 5_000_000, write_at_once),
    "mysql-debezium": debezium,
    "mysql-copy": first_copy,
}
