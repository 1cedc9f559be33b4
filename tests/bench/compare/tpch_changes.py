"""A stream of changes to the six tables that TPC-H's queries 3, 5 and 10 read, in the benchmark's proportions."""

import json
import random
from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from views import tpch

Row = dict[str, Any]
Event = tuple[str, str]  # the table, and the line

MONEY = "DECIMAL(15, 2)"
TABLES = {
    "region": {"r_regionkey": "INT", "r_name": "STRING"},
    "nation": {"n_nationkey": "INT", "n_name": "STRING", "n_regionkey": "INT"},
    "supplier": {"s_suppkey": "INT", "s_name": "STRING", "s_nationkey": "INT", "s_acctbal": MONEY},
    "customer": {
        **dict.fromkeys(("c_custkey", "c_nationkey"), "INT"),
        **dict.fromkeys(("c_name", "c_address", "c_phone", "c_mktsegment", "c_comment"), "STRING"),
        "c_acctbal": MONEY,
    },
    "orders": {
        **dict.fromkeys(("o_orderkey", "o_custkey", "o_shippriority"), "INT"),
        **dict.fromkeys(("o_orderstatus", "o_orderpriority", "o_comment"), "STRING"),
        "o_totalprice": MONEY,
        "o_orderdate": "DATE",
    },
    "lineitem": {
        **dict.fromkeys(("l_orderkey", "l_linenumber", "l_partkey", "l_suppkey"), "INT"),
        **dict.fromkeys(("l_quantity", "l_extendedprice", "l_discount", "l_tax"), MONEY),
        **dict.fromkeys(("l_shipdate", "l_commitdate", "l_receiptdate"), "DATE"),
        **dict.fromkeys(("l_returnflag", "l_linestatus", "l_shipinstruct", "l_shipmode", "l_comment"), "STRING"),
    },
}
KEYS = {table: list(columns)[: 2 if table == "lineitem" else 1] for table, columns in TABLES.items()}
# Flink refuses an ORDER BY with no LIMIT on a stream, and it means nothing in a table.
QUERIES = {3: tpch.QUERIES[3], 5: tpch.QUERIES[5].removesuffix("order by revenue desc"), 10: tpch.QUERIES[10]}

REGIONS = ("AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST")
SEGMENTS = ("AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY")
DAYS = [(date(1992, 1, 1) + timedelta(days)).isoformat() for days in range(2560)]
ORDER_DAYS, TODAY, NATIONS = 2406, "1995-06-17", 25


def event(table: str, before: Row | None, after: Row | None) -> Event:
    op = "d" if not after else "u" if before else "c"
    envelope = {"before": before, "after": after, "op": op, "source": {"schema": "s", "table": table}}
    return table, json.dumps(envelope, separators=(",", ":")) + "\n"


def row(table: str, *values: object) -> Row:
    return dict(zip(TABLES[table], values, strict=True))


def money(r: random.Random, most: float) -> str:
    return f"{r.random() * most:.2f}"


def new_order(key: int, customers: int, suppliers: int) -> list[tuple[str, Row]]:
    """An order and its lines, which depend only on its key."""
    r = random.Random(key)
    day = r.randrange(ORDER_DAYS)
    rows = [
        (
            "orders",
            row(
                "orders",
                key,
                r.randrange(customers),
                0,
                "O",
                "3-MEDIUM",
                f"{r.getrandbits(192):x}",
                money(r, 400_000),
                DAYS[day],
            ),
        )
    ]
    for line in range(r.randint(1, 7)):
        shipped = day + r.randint(1, 121)
        dates = DAYS[shipped], DAYS[day + r.randint(30, 90)], DAYS[shipped + r.randint(1, 30)]
        amounts = money(r, 50), money(r, 100_000), money(r, 0.1), money(r, 0.08)
        texts = (
            r.choice("RA") if dates[2] <= TODAY else "N",
            "F",
            "TAKE BACK RETURN",
            "TRUCK",
            f"{r.getrandbits(104):x}",
        )
        rows.append(
            (
                "lineitem",
                row(
                    "lineitem", key, line, r.randrange(20 * suppliers), r.randrange(suppliers), *amounts, *dates, *texts
                ),
            )
        )
    return rows


def events(orders: int) -> Iterator[Event]:
    """The small tables, and then the orders. With each ten, an earlier order is deleted, another has its lines
    updated, and a customer changes."""
    r, suppliers = random.Random(1), max(orders // 150, NATIONS)
    customers = [
        row(
            "customer",
            n,
            r.randrange(NATIONS),
            f"Customer#{n:09}",
            f"{r.getrandbits(100):x}",
            f"{r.getrandbits(48):015}",
            r.choice(SEGMENTS),
            f"{r.getrandbits(288):x}",
            money(r, 10_000),
        )
        for n in range(orders // 10 + 1)
    ]
    yield from (event("region", None, row("region", *each)) for each in enumerate(REGIONS))
    yield from (event("nation", None, row("nation", n, f"NATION {n}", n % len(REGIONS))) for n in range(NATIONS))
    for n in range(suppliers):
        yield event("supplier", None, row("supplier", n, f"Supplier#{n:09}", n % NATIONS, money(r, 10_000)))
    yield from (event("customer", None, each) for each in customers)
    untouched: list[int] = []

    def earlier_order() -> list[tuple[str, Row]]:
        index = r.randrange(len(untouched))
        untouched[index], untouched[-1] = untouched[-1], untouched[index]
        return new_order(untouched.pop(), len(customers), suppliers)

    for key in range(orders):
        yield from (event(table, None, each) for table, each in new_order(key, len(customers), suppliers))
        untouched.append(key)
        if key % 10 < 9:
            continue
        yield from (event(table, each, None) for table, each in reversed(earlier_order()))
        yield from (event(table, each, each | {"l_discount": money(r, 0.1)}) for table, each in earlier_order()[1:])
        old = r.choice(customers)
        new = customers[old["c_custkey"]] = old | {"c_acctbal": money(r, 10_000), "c_mktsegment": r.choice(SEGMENTS)}
        yield event("customer", old, new)
