#!/usr/bin/python3
"""A job whose accumulators hold more values than they now keep in memory. Run as a program, it saves them as job.py does."""

import shutil
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.daemon import Pipeline, functions, tailrace  # noqa: E402
from support.events import declared, feed, file_source, insert  # noqa: E402

from released.job import HERE, save  # noqa: E402

NUMBERS = range(300)
FILES = {"large-out.sql": Path("out.db"), "large-views.sql": Path("state/job/views.db")}


def row(number):
    return {"id": number, "text": str(number)}


def large_job(folder):
    made = Pipeline(
        folder,
        source=file_source(declared("s.t", id="BIGINT", text="STRING")),
        view=[{"name": "s.v", "query": "SELECT joined(text) AS texts, top_n(id, 2) AS (place, id) FROM s.t"}],
        sink={"type": "sqlite", "path": "out.db", "tables.exclude": "s.t"},
        pipeline={"name": "job", "user-defined-function": functions(joined="ConcatAgg", top_n="TopN")},
    )
    return feed(made, *(insert("s.t", **row(number)) for number in NUMBERS))


if __name__ == "__main__":
    job = large_job(Path("/tmp/released"))
    job.run()
    save(job.folder, job.folder / "saved")
    for name, path in FILES.items():
        shutil.copy(
            job.folder / "saved" / path.with_suffix(".sql"), HERE / tailrace("--version").stdout.split()[1] / name
        )
    shutil.rmtree(job.folder)
