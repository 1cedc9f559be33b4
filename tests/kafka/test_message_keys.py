"""What the Kafka source takes from keys: a table's key, and the deletes that only a tombstone tells of."""

import json

import pytest

from kafka.broker import event

pytestmark = pytest.mark.heavy("kafka")

DEBEZIUM = {"version": "3.4.3.Final", "connector": "postgresql", "schema": "public", "table": "t"}


@pytest.fixture
def printer(broker, named):
    return lambda topic, **keys: named(source=broker.as_source(topic, **keys), sink={"type": "stdout"})


def changes(done):
    records = map(json.loads, done.stdout.splitlines())
    return [(each["op"], each["source"]["table"], each["after"] or each["before"]) for each in records]


def test_a_tombstone_is_a_delete_unless_it_follows_one(broker, printer):
    topic = broker.topic()
    made = printer(topic)
    broker.send(topic, None, key={"id": 0})
    broker.send(topic, event("c", {"id": 1, "v": 1}), event("d", before={"id": 1, "v": 1}), key={"id": 1})
    assert [op for op, _, _ in changes(made.run())] == ["c", "d"]

    broker.send(topic, None, key={"id": 1})
    broker.send(topic, None, key={"schema": {"type": "struct"}, "payload": {"id": 2}})
    broker.send(topic, event("c", {"id": 1, "v": 2}), '{"schema":null,"payload":null}', key={"id": 1})
    assert changes(made.run()) == [("d", "t", {"id": 2}), ("c", "t", {"id": 1, "v": 2}), ("d", "t", {"id": 1})]

    broker.send(topic, event("c", {"id": 1}, table="u"), event("d", before={"id": 1}, table="u"), None, key={"id": 1})
    broker.send(topic, None, key={"TableId": "public.u", "id": 2})
    broker.send(topic, None, key={"id": 3})
    done = made.run(exit=65)
    assert "could be of public.t or of public.u" in done.stderr
    assert changes(done) == [("c", "u", {"id": 1}), ("d", "u", {"id": 1}), ("d", "u", {"id": 2})]


@pytest.mark.parametrize("format", ["debezium-json", "json"])
def test_the_key_of_a_routed_topic_names_the_table(broker, printer, format):
    topic = broker.topic()
    keys = [{"id": 1, "__dbz__physicalTableIdentifier": f"server.public.{table}"} for table in "ab"]
    for key, table in zip(keys, "ab", strict=True):
        broker.send(topic, {"id": 1} if format == "json" else event("c", {"id": 1}, table=table), key=key)
    broker.send(topic, None, key=keys[0])
    done = printer(topic, **{"value.format": format}).run()
    assert changes(done) == [("c", "a", {"id": 1}), ("c", "b", {"id": 1}), ("d", "a", {"id": 1})]
    assert done.stdout.count('"primary_keys":["id"]') == 3


def test_mongodb_gives_the_id_of_a_deleted_document_in_the_key(broker, printer):
    topic, source = broker.topic(), {"connector": "mongodb", "db": "s", "collection": "t"}
    first, second = ({"id": json.dumps({"$oid": id})} for id in "ab")
    created = {"op": "c", "source": source, "after": '{"_id": {"$oid": "a"}, "id": 5}'}
    broker.send(topic, created, {"op": "d", "source": source}, None, key=first)
    broker.send(topic, None, key=second)
    assert changes(printer(topic).run()) == [
        ("c", "t", {"_id": "a", "id": 5}),
        ("d", "t", {"_id": "a"}),
        ("d", "t", {"_id": "b"}),
    ]


def test_a_table_loses_its_key_when_debezium_sends_none(broker, named, sink):
    topic, row = broker.topic(), {"op": "c", "source": DEBEZIUM, "after": {"id": 1}}
    broker.send(topic, row, key={"id": 1})
    broker.send(topic, row)
    named(source=broker.as_source(topic), sink=sink.as_sink()).run()
    assert sink.rows("table t") == ["(1)", "(1)"]
