#!/usr/bin/python3
"""A job that leaves something in each stored format that needs no server to make sense.

Run as a program, it saves what the binary stores under tests/released/VERSION. Do that once for each release that changes
a format. What is saved never changes afterwards, and neither may this job.
"""

import shutil
import sqlite3
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.daemon import Pipeline, functions, tailrace  # noqa: E402
from support.events import declared, event, feed, file_source, insert  # noqa: E402

HERE = Path(__file__).parent
SINKS = {"sqlite": {"type": "sqlite", "path": "out.db"}, "file": {"type": "file", "path": "out.jsonl"}}
ITEMS = declared("shop.items", id="INT", kind="STRING", name="STRING", price="DECIMAL(6, 2)", mass="DOUBLE", n="BIGINT")
QUERIES = {
    "totals": """SELECT kind, count(*) AS n, sum(price) AS price, avg(mass) AS mass, min(name) AS first,
                 count(DISTINCT n) AS sizes, listagg(name) AS names, mean(n, n) AS mean, joined(name) AS joined
                 FROM shop.items GROUP BY kind""",
    "best": "SELECT kind, top_n(n, 2) AS (place, n) FROM shop.items GROUP BY kind",
}


def item(number, kind):
    return {
        "id": number,
        "kind": kind,
        "name": f"é{number}",
        "price": number + 0.25,
        "mass": number / 8,
        "n": number % 3 + 1,
    }


EARLIER = [
    *(insert("shop.items", **item(number, "ab"[number % 2])) for number in range(1, 8)),
    insert("shop.notes", id=1, text="its columns are learnt", tags=["x"]),
]
LATER = [
    event("d", "shop.items", before=item(1, "b")),
    event("u", "shop.items", before=item(2, "a"), after=item(2, "b")),
    insert("shop.items", **item(9, "a")),
    insert("shop.notes", id=2),
]


def job(folder, sink):
    return Pipeline(
        folder,
        source=file_source(ITEMS, {"table": "shop.notes", "primary-keys": "id"}),
        transform=[{"source-table": "shop.items", "projection": "*, UPPER(name) AS loud", "new-columns": "ignore"}],
        view=[{"name": f"shop.{name}", "query": query} for name, query in QUERIES.items()],
        route=[{"source-table": "shop.notes", "sink-table": "shop.remarks"}],
        sink=SINKS[sink],
        pipeline={
            "name": "job",
            "user-defined-function": functions(mean="WeightedAvg", joined="ConcatAgg", top_n="TopN"),
        },
    )


def save(folder, saved):
    """Databases are kept as SQL."""
    for path in [*folder.glob("out.jsonl"), *folder.rglob("journal.data"), *folder.rglob("*.db")]:
        target = saved / path.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix != ".db":
            shutil.copy(path, target)
            continue
        database = sqlite3.connect(path)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        target.with_suffix(".sql").write_text("\n".join([*database.iterdump(), f"PRAGMA user_version = {version};\n"]))
        database.close()


def restore(saved, folder):
    shutil.copytree(saved, folder, dirs_exist_ok=True)
    for path in list(folder.rglob("*.sql")):
        database = sqlite3.connect(path.with_suffix(".db"))
        database.executescript(path.read_text())
        database.close()


if __name__ == "__main__":
    release = HERE / tailrace("--version").stdout.split()[1]
    release.mkdir(exist_ok=True)
    for name in SINKS:
        # The position holds the folder's name.
        pipeline = job(Path("/tmp/released"), name)
        feed(pipeline, *EARLIER).run()
        save(pipeline.folder, release / name)
        shutil.rmtree(pipeline.folder)
