"""Write modes beside a mirror of the same backlog, from PostgreSQL to PostgreSQL."""

from collections.abc import Callable
from functools import partial
from typing import Any

from compare import loads
from compare.measure import result
from compare.postgres_rows import Source, catch_up_with

COLUMNS = "id, customer_id, status, amount, note, created_at, attrs"


def beside_a_mirror(mode: str, make_load: Callable[[int], loads.Load], size: int, bench: Any) -> dict[str, Any]:
    source = Source(bench, load := make_load(bench.scaled(size)))
    rounds = []
    for number in range(bench.rounds):
        sink, mirror = bench.far.database(), bench.far.database()
        keeping = source.pipeline(2 * number, sink.as_sink(), follow=False)
        keeping.edit(transform=[{"source-table": "public.orders", "write-mode": mode}]).run()
        rounds.append((keeping, sink, source.pipeline(2 * number + 1, mirror.as_sink()), mirror))
    load.run(source.database)
    ours, theirs = [], []
    for keeping, sink, mirroring, mirror in rounds:
        ours.append(catch_up_with(keeping, source=bench.near, sink=bench.far))
        theirs.append(catch_up_with(mirroring, source=bench.near, sink=bench.far))
        # Of ten changes, nine make a version.
        rows = load.changes * 9 // 10 if mode == "history" else load.changes
        assert sink.value("select count(*) from orders") == rows, "the sink lacks versions or changes"
        if mode == "history":
            sink.sql(
                f"alter table orders rename to o; create view orders as select {COLUMNS} from o where _valid_to is null"
            )
            assert load.digest(sink) == load.digest(mirror) == load.digest(source.database), "a sink differs"
    return result(f"write-mode {mode}: {load.work}", load.changes, "a mirror", ours, theirs, {"seconds": 0.5})


ROWS = {
    "history-bulk": partial(beside_a_mirror, "history", loads.bulk, 1_000_000),
    "history-oltp": partial(beside_a_mirror, "history", loads.oltp, 200_000),
    "append-bulk": partial(beside_a_mirror, "append", loads.bulk, 1_000_000),
}
