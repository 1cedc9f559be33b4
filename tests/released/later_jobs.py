#!/usr/bin/python3
"""Jobs for a graph's state, a ledger, a key index and a sink's journal.

Run as a program, with a binary that has failpoints, it saves them as job.py does.
"""

import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.daemon import Pipeline, functions, tailrace  # noqa: E402
from support.events import feed, file_source  # noqa: E402
from support.receiver import Receiver  # noqa: E402

from released.job import EARLIER, HERE, ITEMS, save  # noqa: E402

QUERIES = {
    "pairs": "SELECT a.id, b.id AS other, b.name FROM shop.items a LEFT JOIN shop.items b ON a.n = b.n AND a.id < b.id",
    "dear": "SELECT id, name FROM shop.items WHERE price > (SELECT avg(price) FROM shop.items)",
    "ranks": "SELECT id, rank() OVER (PARTITION BY kind ORDER BY price) AS place FROM shop.items",
    "cheapest": "SELECT id, price FROM shop.items ORDER BY price LIMIT 3",
    "only_a": "SELECT n FROM shop.items WHERE kind = 'a' EXCEPT ALL SELECT n FROM shop.items WHERE kind = 'b'",
    "middle": """SELECT kind, percentile_cont(0.5) WITHIN GROUP (ORDER BY mass) AS mass,
                 string_agg(name, ',' ORDER BY id) AS names FROM shop.items GROUP BY kind""",
    "best": "SELECT kind, top_n(n, 2) AS (place, n) FROM shop.items GROUP BY kind",
}


def source():
    return file_source(ITEMS, {"table": "shop.notes", "primary-keys": "id"})


def graph_job(folder):
    return Pipeline(
        folder,
        source=source(),
        transform=[{"source-table": "shop.items", "primary-keys": "name", "write-mode": "history"}],
        view=[{"name": f"shop.{name}", "query": query} for name, query in QUERIES.items()],
        sink={"type": "sqlite", "path": "out.db"},
        pipeline={"name": "job", "user-defined-function": functions(top_n="TopN")},
    )


def journal_job(folder, url):
    return Pipeline(folder, source=source(), sink={"type": "http", "url": url}, pipeline={"name": "job"})


if __name__ == "__main__":
    release = HERE / tailrace("--version").stdout.split()[1]
    made = graph_job(Path("/tmp/released"))
    feed(made, *EARLIER).run()
    save(made.folder, release / "graph")
    shutil.rmtree(made.folder)

    with Receiver() as receiver:
        made = journal_job(Path("/tmp/released"), receiver.url)
        feed(made, *EARLIER).run(env={"TAILRACE_FAILPOINT": "before-delivery:1"}, exit=-9)
    save(made.folder, release / "journal")
    shutil.rmtree(made.folder)
