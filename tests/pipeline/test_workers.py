import json

import pytest
from support.events import declared, feed, file_source, insert


def inflating(pipeline, **settings):
    p = pipeline(
        source=file_source(declared("s.t", id="INT NOT NULL", n="INT")),
        transform=[{"source-table": "s.t", "projection": "id, REPEAT('x', 40000 / n) AS wide"}],
        sink={"type": "file", "path": "out.jsonl"},
        pipeline=settings,
    )
    return feed(p, *(insert("s.t", id=n, n=1 if n < 600 else 4000) for n in range(10000)))


def written(p):
    with open(p.folder / "out.jsonl") as file:
        return [(row["id"], len(row["wide"])) for row in (json.loads(line)["after"] for line in file)]


@pytest.mark.threads
@pytest.mark.parametrize("parallelism", [1, 3])
def test_batches_that_are_handed_over_in_parts_keep_their_order(pipeline, parallelism):
    p = inflating(pipeline, parallelism=parallelism)
    p.run()
    assert written(p) == [(n, 40000 if n < 600 else 10) for n in range(10000)]


def test_a_failure_in_a_later_part_repeats_nothing(pipeline):
    p = inflating(pipeline)
    p.edit(transform=[{"source-table": "s.t", "projection": "id, REPEAT('x', 40000 / n + 0 / (id - 500)) AS wide"}])
    assert "id=500" in p.run(exit=65).stderr
    p.edit(transform=[{"source-table": "s.t", "projection": "id, REPEAT('x', 40000 / n) AS wide"}]).run()
    assert [id for id, _ in written(p)] == list(range(10000))
