"""Other copies of a large table, each against its first copy on one connection."""

from functools import partial
from typing import Any

from compare import loads
from compare.measure import result
from compare.postgres_rows import MEMORY, Source, catch_up_with


def other_copy(again: bool, bench: Any) -> dict[str, Any]:
    source = Source(bench, load := loads.table(bench.scaled(1_000_000)))
    load.run(source.database)
    ours, theirs, wanted = [], [], load.digest(source.database)
    for number in range(bench.rounds):
        sink = bench.far.database()
        pipeline = source.pipeline(2 * number, sink.as_sink(), follow=False)
        theirs.append(catch_up_with(pipeline, source=bench.near, sink=bench.far))
        if again:
            pipeline.call("resnapshot", "public.orders")
        else:
            sink = bench.far.database()
            pipeline = source.pipeline(2 * number + 1, sink.as_sink(), follow=False)
            pipeline.edit(source={"scan.snapshot.parallelism": 4})
        ours.append(catch_up_with(pipeline, source=bench.near, sink=bench.far))
        assert load.digest(sink) == wanted, "the sink differs from the source"
    work = "A later copy that changes nothing" if again else "A first copy on four connections"
    return result(work, load.changes, "a first copy", ours, theirs, {"seconds": 1 if again else None}, MEMORY)


ROWS = {"later-copy": partial(other_copy, True), "parallel-copy": partial(other_copy, False)}
