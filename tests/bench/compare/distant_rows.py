"""What each table costs, and what a server that is a network away costs."""

import os
import subprocess
from functools import partial

from support.daemon import BINARY
from support.distance import Distance

from compare import loads
from compare.measure import catch_up, measure, result
from compare.postgres_rows import MEMORY, Source

ROUND_TRIP = 0.05
JOBS = {"first": ("run", "--until-caught-up"), "restart": ("run", "--until-caught-up"), "verify": ("verify",)}


def small_tables(count):
    names = [f"t{number}" for number in range(count)]
    rows = [f"insert into {name} select n, md5(n::text) from generate_series(1, 10) n" for name in names]
    return names, [*(f"create table {name}(id int primary key, v text)" for name in names), *rows]


def run_jobs(source, number, sink, names, binary=BINARY, **endpoint):
    """The figures of each job, in turn, for one new pipeline."""
    pipeline = source.pipeline(number, sink.as_sink(**endpoint), follow=False)
    figures = {}
    for job, arguments in JOBS.items():
        run = measure([binary, *pipeline.arguments(*arguments)], cwd=pipeline.folder, stdout=subprocess.DEVNULL)
        figures |= {f"{job}_seconds": run["seconds"], "mib": max(run["mib"], figures.get("mib", 0))}
    assert sink.rows(f"table {names[-1]}") == source.database.rows(f"table {names[-1]}")
    pipeline.call("drop")
    return figures


def source_of(bench, count):
    names, statements = small_tables(count)
    source = Source(bench, loads.Load("", names, "", [], 0))
    source.database.sql(*statements)
    return source, names


def distant_tables(bench):
    source, names = source_of(bench, 50)
    ours, theirs = [], []
    with Distance(bench.far.port, ROUND_TRIP) as distance:
        for number in range(bench.rounds):
            ours.append(run_jobs(source, 2 * number, bench.far.database(), names, port=distance.port))
            theirs.append(run_jobs(source, 2 * number + 1, bench.far.database(), names))
    ratios = {f"{job}_seconds": None for job in JOBS}
    limits = {"first_seconds": 4, "restart_seconds": 2}
    return result("50 tables, the sink 50 ms away", 10 * len(names), "loopback", ours, theirs, ratios, limits)


def distant_source(bench):
    source, names = source_of(bench, 50)
    ours, theirs = [], []
    with Distance(bench.near.port, ROUND_TRIP) as distance:
        for number, (figures, port) in enumerate([(ours, distance.port), (theirs, bench.near.port)] * bench.rounds):
            sink = bench.far.database()
            pipeline = source.pipeline(number, sink.as_sink(), follow=False).edit(source={"port": port})
            figures.append(catch_up(pipeline))
            assert sink.rows(f"table {names[-1]}") == source.database.rows(f"table {names[-1]}")
            pipeline.call("drop")
    work = "50 tables, the source 50 ms away"
    return result(work, 10 * len(names), "loopback", ours, theirs, {"seconds": None}, {"seconds": 4})


def thousands_of_tables(bench):
    """Against the program that TAILRACE_BASELINE names, or else against ten runs with a tenth of the tables."""
    baseline, count = os.environ.get("TAILRACE_BASELINE"), bench.scaled(2000, 10)
    source, names = source_of(bench, count)
    other, other_names = (source, names) if baseline else source_of(bench, count // 10)
    ours, theirs = [], []
    for number in range(bench.rounds):
        ours.append(run_jobs(source, 2 * number, bench.far.database(), names))
        figures = run_jobs(other, 2 * number + 1, bench.far.database(), other_names, baseline or BINARY)
        theirs.append({key: value if baseline or key == "mib" else 10 * value for key, value in figures.items()})
    peer, target = ("the baseline", 3) if baseline else ("ten runs of a tenth", 10 / 11)
    return result(f"{count:,} small tables", 10 * count, peer, ours, theirs, {f"{job}_seconds": target for job in JOBS})


def distant_backlog(make_load, bench):
    """Both go through the relay, which takes some of the machine. The time of a run with nothing to do is left out."""
    source = Source(bench, load := make_load(bench.scaled(1_000_000)))
    ours, theirs, rounds = [], [], []
    far, near = (bench.stack.enter_context(Distance(bench.far.port, delay)) for delay in (ROUND_TRIP, 0))
    for figures, distance in [(ours, far), (theirs, near)] * bench.rounds:
        sink = bench.far.database()
        pipeline = source.pipeline(len(rounds), sink.as_sink(port=distance.port))
        rounds.append((figures, sink, pipeline, catch_up(pipeline)))
    load.run(source.database)
    for figures, sink, pipeline, start in rounds:
        run = catch_up(pipeline)
        figures.append(run | {"seconds": run["seconds"] - start["seconds"], "start_seconds": start["seconds"]})
        assert load.digest(sink) == load.digest(source.database), "the sink differs from the source"
    work = f"To PostgreSQL 50 ms away: {load.work}"
    return result(work, load.changes, "loopback", ours, theirs, {"seconds": 0.8}, MEMORY)


ROWS = {
    "distant-tables": distant_tables,
    "distant-source": distant_source,
    "distant-backlog": partial(distant_backlog, loads.bulk),
    "thousands-of-tables": thousands_of_tables,
}
