"""What each release stored opens in this one, and the job goes on as if this one had run it all."""

import json
import sqlite3
from functools import partial

import pytest
from support.events import event, feed
from support.receiver import Receiver

from released.job import EARLIER, HERE, LATER, SINKS, job, restore
from released.large_group import FILES, NUMBERS, large_job, row
from released.later_jobs import graph_job, journal_job
from released.message_jobs import MESSAGES, message_job
from released.server_jobs import MASKED_TABLE, masking_job, postgres_job, restore_postgres


def rows_of(database, table):
    """A history's times are those of the run, so only whether they are set is compared."""
    names = [name for (name,) in database.execute("select name from pragma_table_info(?)", [table])]
    columns = ", ".join(f'"{name}" is null' if name.startswith("_valid_") else f'"{name}"' for name in names)
    return sorted(database.execute(f'select {columns} from "{table}"'), key=repr)


def output_of(pipeline):
    if (log := pipeline.folder / "out.jsonl").exists():
        return [{**json.loads(line), "ts_ms": 0} for line in log.read_text().splitlines()]
    database = sqlite3.connect(pipeline.folder / "out.db")
    names = [name for (name,) in database.execute("select name from sqlite_schema where type = 'table'")]
    return {name: rows_of(database, name) for name in names if not name.startswith("tailrace_")}


@pytest.mark.parametrize(
    "saved",
    sorted(path for name in (*SINKS, "graph") for path in HERE.glob(f"[0-9]*/{name}")),
    ids=lambda path: str(path.relative_to(HERE)),
)
def test_a_job_goes_on_after_an_upgrade(saved, tmp_path):
    make = graph_job if saved.name == "graph" else partial(job, sink=saved.name)
    upgraded, fresh = make(tmp_path / "upgraded"), make(tmp_path / "fresh")
    restore(saved, upgraded.folder)
    said = feed(upgraded, *EARLIER, *LATER).run().stderr
    assert f"after line {len(EARLIER)}" in said

    feed(fresh, *EARLIER).run()
    feed(fresh, *LATER).run()
    assert output_of(upgraded) == output_of(fresh) and len(output_of(fresh)) >= 4


@pytest.mark.parametrize("saved", sorted(HERE.glob("[0-9]*/journal")), ids=lambda path: path.parent.name)
def test_a_journal_that_was_not_delivered_is_sent_first(saved, tmp_path):
    with Receiver() as receiver:
        upgraded = journal_job(tmp_path, receiver.url)
        restore(saved, upgraded.folder)
        assert f"after line {len(EARLIER)}" in feed(upgraded, *EARLIER, *LATER).run().stderr
    events = receiver.events()
    assert [(each["op"], (each["after"] or each["before"])["id"]) for each in events] == [
        (each["op"], (each["after"] or each["before"])["id"]) for each in (*EARLIER, *LATER)
    ]
    assert len({each["id"] for each in events}) == len(events)


@pytest.mark.parametrize("saved", sorted(HERE.glob("[0-9]*/large-views.sql")), ids=lambda path: path.parent.name)
def test_an_accumulator_with_every_value_goes_on(saved, tmp_path):
    job = large_job(tmp_path)
    for name, path in FILES.items():
        (job.folder / path).parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(job.folder / path)
        database.executescript(saved.with_name(name).read_text())
        database.close()
    left = list(NUMBERS)
    for _ in range(2):
        feed(job, *(event("d", "s.t", before=row(left.pop())) for _ in range(len(NUMBERS) // 2 - 5))).run()
        texts = ",".join(sorted(map(str, left)))
        assert list(output_of(job).values()) == [[(texts, 1, left[-1]), (texts, 2, left[-2])]]


@pytest.mark.parametrize("saved", sorted(HERE.glob("[0-9]*/postgres.sql")), ids=lambda path: path.parent.name)
def test_a_postgres_job_goes_on_with_no_new_copy(saved, source, sink, tmp_path):
    restore_postgres(saved, source, sink)
    sink.sql("update t set note = 'not copied again' where id = 1")
    source.sql("alter table t rename note to remark", "update t set price = 2 where id = 2")
    postgres_job(tmp_path, source, sink).run()
    assert sink.rows("select id, remark, twice from t") == ['(1,"not copied again",3.00)', "(2,b,4.00)"]


@pytest.mark.parametrize("saved", sorted(HERE.glob("[0-9]*/*-json.sql")), ids=lambda path: str(path.relative_to(HERE)))
def test_what_was_learnt_from_messages_goes_on(saved, tmp_path):
    earlier, later = MESSAGES[saved.stem]
    pipeline = message_job(tmp_path, saved.stem, earlier + later)
    database = sqlite3.connect(tmp_path / "out.db")
    database.executescript(saved.read_text())
    database.close()
    assert "after line 1" in pipeline.run().stderr
    (rows,) = output_of(pipeline).values()
    shape = '{"wkb":"AQEAAAA=","srid":4326}'
    assert rows == {"canal-json": [(1, 5), (2, 6)], "debezium-json": [(1, shape), (2, shape)]}[saved.stem]


@pytest.mark.parametrize("saved", sorted(HERE.glob("[0-9]*/masking.sql")), ids=lambda path: path.parent.name)
def test_labels_and_flows_go_on_with_no_new_copy(saved, source, sink, tmp_path):
    restore_postgres(saved, source, sink, MASKED_TABLE)
    source.sql(
        "alter table t rename secret to hidden; alter table t rename note to remark; alter table t add late int",
        "insert into t values (3, 'SECRET', 'c', 5); delete from t where id = 2",
    )
    job = masking_job(tmp_path, source, sink)
    assert "copied" not in job.run().stderr
    rows = [
        {"id": 1, "remark": "a", "op": "+I"},
        {"id": 2, "remark": "b", "op": "-D"},
        {"id": 3, "remark": "c", "op": "+I"},
    ]
    for table in "t", "again":
        assert [row for (row,) in sink.sql(f"select to_jsonb(x) from {table} x order by id")] == [
            row | {"secret": "***"} for row in rows
        ]
    assert sink.sql("table v") == [(3,)]
    assert not sink.sql("select from tailrace.positions where key ~ '^pipeline:(input|output):'")


@pytest.mark.parametrize("saved", sorted(HERE.glob("[0-9]*/masking.sql")), ids=lambda path: path.parent.name)
def test_a_filter_follows_a_rename_across_an_upgrade(saved, source, sink, tmp_path):
    restore_postgres(saved, source, sink, MASKED_TABLE)
    source.sql(
        "alter table t rename to u; create table t(like u including all); alter table t replica identity full",
        "alter publication tailrace_released add table t",
    )
    assert (
        "public.u is held back: it was filtered as public.t" in masking_job(tmp_path, source, sink).run(exit=78).stderr
    )
