from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from formats.events import afters, declare, parse


@pytest.fixture
def datagen(pipeline):
    def make(columns, rows=300, sink=None, **options):
        source = {"type": "datagen", "schema": declare(id="BIGINT", **columns), "rows-per-second": 0, "seed": 1}
        source.update({key.replace("__", ".").replace("_", "-"): value for key, value in options.items()})
        return pipeline(
            source={**source, **({"number-of-rows": rows} if rows else {})}, sink=sink or {"type": "stdout"}
        )

    return make


def test_each_field_follows_its_options(datagen):
    started = datetime.now(UTC) - timedelta(seconds=1)
    columns = {
        "n": "INT", "price": "DECIMAL(5, 2)", "real": "DOUBLE", "word": "STRING", "kind": "STRING", "maybe": "BOOLEAN",
        "day": "DATE", "at": "TIMESTAMP_LTZ(3)", "tags": "ARRAY<TINYINT>", "m": "MAP<BOOLEAN, CHAR(2)>", "r": "ROW<x INT>",
    }  # fmt: skip
    pipeline = datagen(
        columns, fields__n__min=-1, fields__n__max=1, fields__price__min=1, fields__price__max=1.02, fields__real__min=5,
        fields__real__max=6, fields__word__length=3, fields__word__var_len=True, fields__kind__values="a b, c",
        fields__maybe__null_rate=0.5, fields__day__min="2031-01-01", fields__day__max="2031-01-02",
        fields__at__max_past="1 h", fields__tags__length=2, fields__tags__element__min=127, fields__r__x__start=10,
    )  # fmt: skip
    rows = afters(pipeline.run())

    def seen(name, of=lambda value: value):
        return {of(row[name]) for row in rows}

    assert [(row["id"], row["r"]["x"]) for row in rows] == [(i + 1, i + 10) for i in range(300)]
    assert seen("n") == {-1, 0, 1}
    assert seen("price") == {Decimal("1.00"), Decimal("1.01"), Decimal("1.02")}
    assert seen("real", int) == {5} and len(seen("real")) == 300
    assert seen("word", len) == {1, 2, 3}
    assert seen("kind") == {"a b", "c"}
    assert seen("maybe") == {None, True, False}
    assert seen("day") == {"2031-01-01", "2031-01-02"}
    assert all(started - timedelta(hours=1) <= at <= datetime.now(UTC) for at in seen("at", datetime.fromisoformat))
    assert seen("tags", tuple) == {(127, 127)}
    assert seen("m", len) == {1, 2}


def test_a_seed_gives_the_same_rows_across_a_restart(datagen):
    whole = afters(datagen({"v": "STRING"}).run())
    parts = datagen({"v": "STRING"}, rows=100)
    assert afters(parts.run()) + afters(parts.edit(source={"number-of-rows": 300}).run()) == whole
    assert afters(parts.run()) == []
    assert afters(datagen({"v": "STRING"}, seed=2).run()) != whole


def test_rows_end_with_the_shortest_sequence(datagen):
    pipeline = datagen({"v": "STRING"}, rows=None, fields__v__kind="sequence", fields__v__start=8, fields__v__end=10)
    assert [row["v"] for row in afters(pipeline.run())] == ["8", "9", "10"]


def test_the_rate_is_never_exceeded(datagen):
    times = [record["source"]["ts_ms"] for record in parse(datagen({}, rows=21, rows_per_second=100).run().stdout)]
    assert times[-1] - times[0] >= 190


@pytest.mark.threads
def test_endless_rows_survive_kills_once_each(datagen):
    pipeline = datagen({}, rows=None, rows_per_second=5000, sink={"type": "file", "path": "out.jsonl"})
    path = pipeline.folder / "out.jsonl"
    for size in (20_000, 60_000, 100_000):
        daemon = pipeline.start()
        daemon.wait_for(lambda size=size: path.exists() and path.stat().st_size > size)
        daemon.kill() if size < 100_000 else daemon.stop()
    ids = [record["after"]["id"] for record in parse(path.read_text())]
    assert ids and ids == list(range(1, len(ids) + 1))
    assert "number-of-rows" in pipeline.run(exit=78).stderr


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"fields__vv__min": 1}, "did you mean fields.v.min"),
        ({"fields__v__length": 1}, "does not apply"),
        ({"fields__v__min": 5, "fields__v__max": 1}, "below min"),
        ({"fields__v__max": 300}, "fields.v.max"),
        ({"fields__v__kind": "sequence", "fields__v__end": 300}, "does not fit"),
        ({"fields__id__null_rate": 0.1}, "NOT NULL"),
        ({"fields__list__length": 10**6}, "16 MiB"),
    ],
)
def test_wrong_options_are_refused(datagen, options, cause):
    assert cause in datagen({"v": "TINYINT", "list": "ARRAY<STRING>"}, **options).call("check", exit=78).stderr
