"""Views with joins: beside Flink SQL, and as their state outgrows memory."""

import contextlib
import json
import random
import re
import shutil
import statistics
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from support.daemon import Pipeline
from support.events import declared, file_source
from support.flink import FLINK

from compare import nexmark, tpch_changes
from compare.aggregate_rows import EVENT
from compare.file_rows import TO_FILE
from compare.measure import JAVA_ROUNDS, catch_up, java, measure, medians, result, without_start

Figures = dict[str, float]
Result = dict[str, Any]

FEW = 100
BUDGET_MIB = 128
ONLY_THE_VIEW = {**TO_FILE, "tables.exclude": "s.\\.*"}
NUMBER, TIME = re.compile(r"-?\d+\.\d+|-?\d{1,15}"), re.compile(r"\d{4}-\d\d-\d\dT.*")


def view_pipeline(folder: Path, source: dict[str, Any], query: str) -> Pipeline:
    return Pipeline(folder, source=source, view=[{"name": "out.v", "query": query}], sink=ONLY_THE_VIEW)


def plain(value: object) -> object:
    """The contenders spell decimals and times differently."""
    if not isinstance(value, str):
        return value
    return Decimal(value) if NUMBER.fullmatch(value) else datetime.fromisoformat(value) if TIME.match(value) else value


def final_rows(paths: Iterable[Path]) -> Counter[tuple[object, ...]]:
    """What is left of a log of changes."""
    rows: Counter[tuple[object, ...]] = Counter()
    decode = json.JSONDecoder(parse_float=Decimal).decode
    for path in paths:
        with open(path) as lines:
            for change in map(decode, lines):
                for image, weight in ((change["before"], -1), (change["after"], 1)):
                    if image:
                        rows[tuple(map(plain, image.values()))] += weight
    return rows


def expect_same_rows(number: int, ours: Path, theirs: Path) -> None:
    mine, other = final_rows([ours]), final_rows(theirs.glob("part-*"))
    assert mine.total(), f"query {number} has no rows"
    assert mine == other, f"query {number} differs:\n{list(mine - other)[:3]}\n{list(other - mine)[:3]}"


def flink_table(name: str, columns: str, format_: str, path: Path) -> str:
    return f"""CREATE TABLE {name} {columns} WITH ('connector' = 'filesystem', 'path' = '{path}', 'format' = '{format_}',
        '{format_}.timestamp-format.standard' = 'ISO-8601')"""


def in_flink(
    folder: Path, queries: dict[int, str], tables: Callable[[Path], list[str]]
) -> tuple[dict[int, Figures], float]:
    """One JVM runs all queries, so that its compiler has warmed up. Planning is not counted, and neither is the cost
    of starting a job, which is taken from a run of each query over a few rows. Gives the peak memory too."""
    script = []
    for size in ("few", "all"):
        shutil.rmtree(folder / size / "flink", ignore_errors=True)
        script += [f"CREATE DATABASE over_{size}", f"USE over_{size}", *tables(folder / size)]
        for number, query in queries.items():
            script.append(
                f"{flink_table(f'q{number}', '', 'debezium-json', folder / size / 'flink' / str(number))} AS {query}"
            )
    with open(folder / "jobs.jsonl", "w+") as log:
        whole = measure(
            [*java("FlinkJob", FLINK, folder, "-Xmx2g", "-Dprint.jobs=true"), folder / "checkpoints", *script],
            stdout=log,
        )
        log.seek(0)
        jobs = [json.loads(line) for line in log]
    start = medians(jobs[: len(queries)])
    return {
        number: without_start(job, start) for number, job in zip(queries, jobs[len(queries) :], strict=True)
    }, whole["mib"]


def against_flink(
    bench: Any, work: str, count: int, queries: dict[int, str], schema: list[Any], tables: Callable[[Path], list[str]]
) -> Result:
    """Times are geometric means over the queries, and memory is the most that any took."""
    source = {"type": "file", "path": str(bench.folder / "all" / "in.jsonl"), "schema": schema}
    flink = [in_flink(bench.folder, queries, tables) for _ in range(min(bench.rounds, JAVA_ROUNDS))]
    ours, theirs = {}, {}
    for number, query in queries.items():
        runs = []
        for round_ in range(bench.rounds):
            made = view_pipeline(bench.folder / "ours", source, query)
            runs.append(catch_up(made))
            if round_ == 0:
                expect_same_rows(number, made.folder / "out.jsonl", bench.folder / "all" / "flink" / str(number))
            shutil.rmtree(made.folder)
        ours[number], theirs[number] = medians(runs), medians([jobs[number] | {"mib": mib} for jobs, mib in flink])

    def overall(figures: dict[int, Figures]) -> list[Figures]:
        means = {
            key: statistics.geometric_mean(each[key] for each in figures.values()) for key in ("seconds", "cpu_seconds")
        }
        return [means | {"mib": max(each["mib"] for each in figures.values())}]

    parts = {
        f"query {number}": result(work, count, "Flink SQL", [ours[number]], [theirs[number]], {"cpu_seconds": 3})
        for number in queries
    }
    return result(work, count, "Flink SQL", overall(ours), overall(theirs), {"cpu_seconds": 8, "mib": 4}) | {
        "parts": parts
    }


def listed(columns: dict[str, str]) -> str:
    return ", ".join(f"{name} {type_}" for name, type_ in columns.items())


def nexmark_tables(folder: Path) -> list[str]:
    """As in Flink's own Nexmark, the three streams are views of one."""
    fields = listed({name: type_ for columns in nexmark.TABLES.values() for name, type_ in columns.items()})
    columns = f"""(`after` ROW<{fields}>, `source` ROW<`table` STRING>, date_time AS `after`.date_time,
        WATERMARK FOR date_time AS date_time - INTERVAL '4' SECOND)"""
    script = [flink_table("events", columns, "json", folder / "in.jsonl")]
    for table, names in nexmark.TABLES.items():
        items = ", ".join(name if name == "date_time" else f"`after`.{name} AS {name}" for name in names)
        script.append(f"CREATE VIEW {table} AS SELECT {items} FROM events WHERE `source`.`table` = '{table}'")
    return script


def nexmark_row(bench: Any) -> Result:
    count = bench.scaled(500_000)
    for size, events in (("few", FEW), ("all", count)):
        (bench.folder / size).mkdir()
        with open(bench.folder / size / "in.jsonl", "w") as file:
            file.writelines(nexmark.events(events))
    schema = [
        declared(f"s.{table}", None, **columns) | {"append-only": True} for table, columns in nexmark.TABLES.items()
    ]
    return against_flink(
        bench, f"Nexmark, {len(nexmark.QUERIES)} queries", count, nexmark.QUERIES, schema, nexmark_tables
    )


def tpch_tables(folder: Path) -> list[str]:
    return [
        flink_table(
            table,
            f"({listed(columns)}, PRIMARY KEY ({', '.join(tpch_changes.KEYS[table])}) NOT ENFORCED)",
            "debezium-json",
            folder / f"{table}.jsonl",
        )
        for table, columns in tpch_changes.TABLES.items()
    ]


def write_tpch(folder: Path, orders: int) -> int:
    """Flink can know a table's key only if the table has a file of its own. Returns the number of changes."""
    folder.mkdir()
    count = 0
    with contextlib.ExitStack() as stack:
        files = {
            name: stack.enter_context(open(folder / f"{name}.jsonl", "w")) for name in ("in", *tpch_changes.TABLES)
        }
        for table, line in tpch_changes.events(orders):
            files["in"].write(line)
            files[table].write(line)
            count += 1
    return count


def tpch_row(bench: Any) -> Result:
    write_tpch(bench.folder / "few", FEW)
    count = write_tpch(bench.folder / "all", bench.scaled(150_000))
    schema = [
        declared(f"s.{table}", tpch_changes.KEYS[table], **columns) for table, columns in tpch_changes.TABLES.items()
    ]
    return against_flink(bench, "TPC-H 3, 5 and 10 under changes", count, tpch_changes.QUERIES, schema, tpch_tables)


ORDER = '{{"id":{0},"customer":{1},"amount":{2},"note":"{0:040}"}}'
CUSTOMER = '{{"id":{},"name":"{}"}}'
CUSTOMER_EVENT = EVENT.replace('"table":"t"', '"table":"customers"')


def joined_orders(folder: Path, orders: int, customers: int, items: str) -> Pipeline:
    """A view of orders with their customer, whose input is written but not yet read."""
    source = file_source(
        declared("s.t", id="BIGINT", customer="BIGINT", amount="BIGINT", note="STRING"),
        declared("s.customers", id="BIGINT", name="STRING"),
    )
    made = view_pipeline(folder, source, f"SELECT {items} FROM s.t o JOIN s.customers c ON c.id = o.customer")
    with open(folder / "in.jsonl", "w") as file:
        file.writelines(CUSTOMER_EVENT.format("null", CUSTOMER.format(n, f"name {n}"), "c") for n in range(customers))
        file.writelines(EVENT.format("null", ORDER.format(n, n % customers, 0), "c") for n in range(orders))
    return made


def catch_up_with(made: Pipeline, events: Iterable[str], expect: Callable[[Iterable[Any]], None]) -> Figures:
    """Measures a run over these further events. `expect` gets the rows that it sent."""
    with open(made.folder / "in.jsonl", "a") as file:
        file.writelines(events)
    with open(made.folder / "out.jsonl", "rb") as output:
        output.seek(0, 2)
        run = catch_up(made)
        expect(json.loads(line)["after"] for line in output)
    return run


def changes_to_orders(folder: Path, orders: int, count: int, rounds: int) -> list[Figures]:
    """Each round updates orders drawn at random from all of them."""
    customers, r, amounts = max(orders // 10, 1), random.Random(1), dict[int, int]()
    made, runs = joined_orders(folder, orders, customers, "o.id, o.amount, c.name"), []
    catch_up(made)
    for round_ in range(1, rounds + 1):
        ids = r.sample(range(orders), count)
        events = [
            EVENT.format(ORDER.format(n, n % customers, amounts.get(n, 0)), ORDER.format(n, n % customers, round_), "u")
            for n in ids
        ]
        amounts |= dict.fromkeys(ids, round_)

        wanted = [(n, round_, f"name {n % customers}") for n in sorted(ids)]

        def expect(rows: Iterable[Any], wanted: list[tuple[int, int, str]] = wanted) -> None:
            assert sorted(tuple(row.values()) for row in rows) == wanted

        runs.append(catch_up_with(made, events, expect))
    return runs


def join_scale(bench: Any) -> Result:
    size, count = bench.scaled(10_000_000), bench.scaled(100_000)
    large, small = (
        changes_to_orders(bench.folder / str(orders), orders, count, bench.rounds) for orders in (size, count)
    )
    return result(
        f"Changes to orders in a join of {size:,}", count, f"{count:,} orders", large, small, {"cpu_seconds": 1 / 3}
    )


def view_budget(bench: Any) -> Result:
    """All orders are one customer's, who is then renamed. At full scale the state is more than ten times the cache."""
    count = bench.scaled(10_000_000)
    made = joined_orders(bench.folder, count, 1, "o.id, o.note, c.name")
    load = catch_up(made)

    def expect(rows: Iterable[Any]) -> None:
        renamed = bytearray(count)
        for row in rows:
            renamed[row["id"]] += 1 if row["name"] == "renamed" else 2
        assert renamed.count(1) == count

    run = catch_up_with(
        made, [CUSTOMER_EVENT.format(CUSTOMER.format(0, "name 0"), CUSTOMER.format(0, "renamed"), "u")], expect
    )
    run |= {
        "load_mib": load["mib"],
        "state_mib": sum(path.stat().st_size for path in made.state.rglob("views.db")) / 2**20,
    }
    return result(
        "One change that fans out",
        count,
        "loading those rows",
        [run],
        [load],
        {},
        {"mib": BUDGET_MIB, "load_mib": BUDGET_MIB},
    )


ROWS = {"nexmark": nexmark_row, "tpch-views": tpch_row, "join-scale": join_scale, "view-budget": view_budget}
