"""The outbox rule, and the metadata of a record."""

import json
import signal
import subprocess

import pytest
from support.daemon import ROOT

from kafka.broker import declared, event

pytestmark = pytest.mark.heavy("kafka")

TABLE = """create table outbox(id uuid primary key default gen_random_uuid(), topic text, who int, n int, body jsonb,
                               sent bool default false)"""
PARTS = {"topic": "topic", "key": "who", "payload": "body", "headers": {"n": "n", "Odd": "n % 2 = 1"}}


@pytest.fixture
def relay(broker, named, source):
    source.sql(TABLE)
    made = named(
        source=source.as_source(),
        sink=broker.endpoint(),
        transform=[{"source-table": "public.outbox", "outbox": PARTS}],
    )
    made.topic = broker.topic(partitions=3)
    return made


def insert(topic, first, last):
    return f"insert into outbox(topic, who, n, body) select '{topic}', g % 5, g, to_jsonb(g) from generate_series({first}, {last}) g;"


def numbers(broker, topic):
    """The events' numbers, once those of each key are seen to be in one partition and in order."""
    records = broker.settled(topic)
    for key in {record.key for record in records}:
        own = [record for record in records if record.key == key]
        assert len({record.partition for record in own}) == 1
        assert [record.json() for record in own] == sorted(record.json() for record in own)
    return sorted(record.json() for record in records)


def test_each_insert_is_one_message_through_kills(broker, relay, source):
    relay.edit(route=[{"source-table": r"public.\.*", "sink-table": f"x.{name}"} for name in "ab"])
    source.sql(insert(relay.topic, 1, 20), insert(relay.topic, 21, 40))
    for point, first in ("after-commit:1", 41), ("before-commit:1", 51), ("after-commit:1", 61):
        relay.run()
        source.sql(insert(relay.topic, first, first + 9) + "update outbox set sent = true; delete from outbox")
        relay.run(env={"TAILRACE_FAILPOINT": point}, exit=-signal.SIGKILL)
    source.sql("truncate outbox", "begin;" + insert(relay.topic, 99, 99) + "rollback")
    relay.run()
    assert numbers(broker, relay.topic) == list(range(1, 71))
    record = next(record for record in broker.read(relay.topic) if record.value == b"7")
    assert (record.key, dict(record.headers)) == (b"2", {"n": b"7", "Odd": b"true"})
    assert not broker.partitions("public.outbox") and not broker.partitions("x.a")


def test_old_events_are_sent_again_only_on_request(broker, relay, source):
    source.sql(insert(relay.topic, 1, 2))
    relay.run()
    source.sql(insert(relay.topic, 3, 3), "alter table outbox alter n type bigint", insert(relay.topic, 4, 4))
    relay.call("resnapshot", "outbox")
    relay.run()
    view = {
        "name": f"{relay.name}.total",
        "query": "SELECT who, COUNT(*) AS n FROM public.outbox GROUP BY who",
        "append-only": True,
    }
    rule = {"source-table": "public.outbox", "outbox": PARTS | {"headers": {}}}
    source.sql(insert(relay.topic, 5, 5))
    assert (
        "copied public.outbox"
        in relay.edit(view=[view], transform=[rule], pipeline={"on-rule-change": "resnapshot"}).run().stderr
    )
    assert numbers(broker, relay.topic) == [1, 2, 3, 4, 5]

    relay.edit(view=[])
    source.sql(f"alter publication tailrace_{source.name} drop table outbox", insert(relay.topic, 6, 6))
    for _ in range(2):
        assert "may not have been sent: it was out of its publication" in relay.run(exit=65).stderr
    source.sql("delete from outbox where n < 6")
    relay.call("resnapshot", "outbox", "--replace")
    relay.run()
    assert numbers(broker, relay.topic) == [1, 2, 3, 4, 5, 6]

    source.sql("alter table outbox rename to events")
    assert "rename it back" in relay.edit(transform=[rule | {"source-table": r"public.\.*"}]).run(exit=78).stderr


def test_a_row_that_makes_no_message_stops_the_run_or_is_a_dead_letter(broker, relay, source):
    relay.run()
    source.sql(insert("no spaces", 1, 1), insert("tailrace.positions", 2, 2), "insert into outbox(n) values (3)")
    source.sql(f"insert into outbox(topic) values ('{relay.topic}')")
    assert "outbox.topic is 'no spaces'" in relay.run(exit=65).stderr
    relay.edit(pipeline={"on-error": "dead-letter"}).run()
    assert len(next(relay.folder.rglob("dead-letters.jsonl")).read_text().splitlines()) == 3
    assert [(record.key, record.value) for record in broker.settled(relay.topic)] == [(None, None)]


def test_logical_messages_as_an_outbox(broker, named, source):
    topic = broker.topic()
    rule = {"source-table": "pg.messages", "outbox": {"topic": "prefix", "payload": "content"}}
    keys = {"messages.prefix": topic, "messages.content": "bytes"}
    job = named(source=source.as_source(**keys), sink=broker.endpoint(), transform=[rule])
    job.run()
    source.sql(f"select pg_logical_emit_message(true, '{topic}', g::text) from generate_series(1, 10000) g")
    job.run(env={"TAILRACE_FAILPOINT": "before-commit:1"}, exit=-signal.SIGKILL)
    job.run()
    assert [record.json() for record in broker.settled(topic)] == list(range(1, 10001))


@pytest.mark.parametrize(
    ("rule", "sink", "cause"),
    [
        ({}, "stdout", "the stdout sink cannot carry"),
        ({"projection": "id"}, "kafka", "cannot have projection"),
        ({"outbox": {"topic": "'a'"}}, "kafka", "payload"),
        ({"outbox": {"topic": "id", "payload": "id"}}, "kafka", "outbox.topic is INT"),
        ({"outbox": {"topic": "'a'", "payload": "ARRAY[id]"}}, "kafka", "outbox.payload is ARRAY"),
        ({"outbox": {"topic": "'a'", "payload": "id", "headers": ["id"]}}, "kafka", "write headers as"),
        ({"outbox": "id"}, "kafka", "outbox"),
    ],
)
def test_a_rule_that_cannot_make_messages_is_refused(pipeline, rule, sink, cause):
    rule = {"source-table": "public.t", "outbox": {"topic": "'a'", "payload": "id"}} | rule
    ends = {"type": sink} | ({"properties.bootstrap.servers": "127.0.0.1:1"} if sink == "kafka" else {})
    job = pipeline(source={"type": "file", "path": "-", "schema": declared()}, sink=ends, transform=[rule])
    assert cause in job.call("check", "--offline", exit=78).stderr


def test_a_records_metadata(broker, named):
    topic = broker.topic(partitions=2, **{"retention.ms": "-1"})
    headers = [("a", b"first"), ("raw", b"\xff"), ("none", None), ("a", b"last")]
    broker.send(topic, event("c", {"id": 1}), partition=1, timestamp=1700000000123, headers=headers)
    broker.send(topic, event("c", {"id": 2}), partition=1)
    listed = "position, transaction_id, topic, partition, offset, timestamp, headers"
    rule = {"source-table": "public.t", "projection": f"id, {listed}, headers['a'] AS a"}
    job = named(source=broker.as_source(topic, **{"metadata.list": listed}), sink={"type": "stdout"}, transform=[rule])
    first, second = (json.loads(line)["after"] for line in job.run().stdout.splitlines())
    assert first.pop("position") < second["position"] and first.pop("timestamp").startswith("2023-11-14")
    wanted = {"id": 1, "transaction_id": None, "topic": topic, "partition": 1, "offset": 0, "a": "last"}
    assert first == wanted | {"headers": {"a": "last", "raw": "\\xff", "none": None}}
    assert (second["offset"], second["headers"], second["a"]) == (1, {}, None)


def test_a_lines_metadata(pipeline):
    source = {"type": "file", "path": "in.jsonl", "metadata.list": "position, transaction_id"}
    rule = {"source-table": "public.t", "projection": "position, transaction_id"}
    job = pipeline(source=source, sink={"type": "stdout"}, transform=[rule])
    line = event("c", {"id": 1})
    line["source"]["txId"] = 7
    (job.folder / "in.jsonl").write_text(f"{json.dumps(line)}\n" * 11)
    rows = [json.loads(each)["after"] for each in job.run().stdout.splitlines()]
    assert [row["position"] for row in rows] == sorted({row["position"] for row in rows})
    assert [row["transaction_id"] for row in rows] == [7] * 11


def test_the_example():
    lines = subprocess.check_output([ROOT / "examples/outbox/run.sh"], text=True).splitlines()
    seen = [json.loads(line) for line in lines if line.startswith("{")]
    steps = {order: [each["step"] for each in seen if each["order"] == order] for order in (1, 2, 3)}
    assert steps == {1: ["placed", "paid", "shipped"], 2: ["placed", "paid"], 3: []}
