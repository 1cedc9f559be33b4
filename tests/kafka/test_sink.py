import json
import signal

import pytest
from confluent_kafka.admin import NewPartitions
from support.daemon import wait_for

from kafka.broker import declared, event

pytestmark = pytest.mark.heavy("kafka")


@pytest.fixture
def feed(broker, named, tmp_path):
    """Makes a pipeline from a file of events into Kafka; `add` appends to the file."""
    path = tmp_path / "events.jsonl"

    def add(*events):
        with open(path, "a") as file:
            file.writelines(json.dumps(each) + "\n" for each in events)

    def make(*events, settings=None, **sink):
        add(*events)
        source = {"type": "file", "path": str(path), "schema": declared(v="STRING") + declared("u", v="STRING")}
        made = named(source=source, sink=broker.endpoint(**sink), settings=settings or {})
        made.add = add
        return made

    return make


def insert(id, v="a", table="t"):
    return event("c", {"id": id, "v": v}, table=table)


def ids(records):
    return [record.json()["after"]["id"] for record in records]


def test_topics_are_created_and_a_key_keeps_its_partition(broker, feed):
    prefix = broker.name()
    changes = [event("u", {"id": id, "v": "b"}, {"id": id, "v": "a"}) for id in range(20)]
    keys = {"topic.prefix": prefix, "topic.creation.partitions": 3, "topic.creation.config.retention.ms": 1234567}
    feed(*map(insert, range(20)), *changes, insert(1, table="u"), **keys).run()

    records = broker.settled(f"{prefix}.public.t")
    assert {record.partition for record in records} == {0, 1, 2}
    for id in range(20):
        mine = [record for record in records if json.loads(record.key) == {"id": id}]
        assert [record.json()["op"] for record in mine] == ["c", "u"] and mine[0].partition == mine[1].partition
    assert ids(broker.settled(f"{prefix}.public.u")) == [1]
    assert broker.setting(f"{prefix}.public.t", "retention.ms") == "1234567"


def test_a_key_change_is_a_delete_and_an_insert_and_tombstones_are_an_option(broker, feed):
    topic = broker.name()
    made = feed(event("u", {"id": 2, "v": "a"}, {"id": 1, "v": "a"}), topic=topic)
    made.run()
    made.add(event("d", before={"id": 2, "v": "a"}))
    made.edit(sink={"tombstones": True}).run()
    seen = [(json.loads(record.key)["id"], record.value and record.json()["op"]) for record in broker.settled(topic)]
    assert seen == [(1, "d"), (2, "c"), (2, "d"), (2, None)]


def test_a_truncate_that_plain_json_cannot_say_stops_the_run(broker, feed):
    topic = broker.name()
    made = feed(insert(1), event("t"), insert(2), topic=topic, **{"value.format": "json"})
    said = made.run(exit=65).stderr
    assert "public.t" in said and "exclude.schema.changes: [truncate.table]" in said
    made.edit(sink={"exclude.schema.changes": ["truncate.table"]}).run()
    assert [record.json()["id"] for record in broker.settled(topic)] == [1, 2]


def test_flink_cdc_keys_mapping_and_headers(broker, feed):
    first, rest = broker.topic(3), broker.topic(3)
    keys = {
        "sink.tableId-to-topic.mapping": rf"public.t:{first}; \.*.\.*:{rest};",
        "sink.add-tableId-to-header-enabled": True,
        "sink.custom-header": "team:shop;link:http://a",
        "key.format": "csv",
    }
    feed(*map(insert, range(5)), insert(7, table="u"), settings={"compatibility": "flink-cdc"}, **keys).run()

    assert [(record.partition, record.key) for record in broker.settled(first)] == [
        (0, b"public.t,%d" % id) for id in range(5)
    ]
    (record,) = broker.settled(rest)
    assert record.value == b'{"before":null,"after":{"id":7,"v":"a"},"op":"c","source":{"db":"public","table":"u"}}'
    assert {name: value or b"" for name, value in record.headers.items()} == {
        "namespace": b"",
        "schemaName": b"public",
        "tableName": b"u",
        "team": b"shop",
        "link": b"http://a",
    }


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
def test_the_position_is_kept_in_kafka_until_it_is_dropped(broker, feed, guarantee, tmp_path):
    topic = broker.name()
    made = feed(insert(1), topic=topic, **{"sink.delivery-guarantee": guarantee})
    made.run()
    made.add(insert(2))
    made.state = tmp_path / "another-machine"
    made.run()
    assert ids(broker.settled(topic)) == [1, 2]
    assert broker.setting("tailrace.positions", "cleanup.policy") == "compact"
    made.call("drop")
    made.run()
    assert ids(broker.settled(topic)) == [1, 2, 1, 2]


def test_half_a_position_is_not_believed_and_a_newer_one_is_refused(broker, feed):
    topic, positions = broker.name(), broker.name()
    made = feed(insert(1), topic=topic, **{"sink.delivery-guarantee": "at-least-once", "positions.topic": positions})
    made.run()
    for key in {record.key for record in broker.read(positions)}:
        broker.send(positions, "1 cut short", key=key, headers={"tailrace.more": None})
    for id in (2, 3):
        made.add(insert(id))
        made.run()
    assert ids(broker.read(topic)) == [1, 2, 3]

    broker.send(positions, "2 later", key=f"{made.name}\tanything")
    assert "newer tailrace" in made.run(exit=78).stderr


@pytest.mark.parametrize("fate", ["deleted", "made again", "made again and filled"])
def test_a_lost_topic_stops_the_run(broker, feed, fate):
    topic = broker.topic()
    made = feed(insert(1), insert(2), topic=topic)
    made.run()
    broker.delete(topic)
    if fate != "deleted":
        broker.send(broker.topic(name=topic), *map(insert, range(10, 15) if "filled" in fate else []))
    said = made.run(exit=65).stderr
    assert f"topic {topic} was {fate.removesuffix(' and filled')}" in said and "topic.lost: continue" in said
    assert broker.partitions(topic) == (fate != "deleted")

    made.edit(sink={"topic.lost": "continue"}).run()
    made.add(insert(3))
    made.edit(sink={"topic.lost": "stop"}).run()
    assert ids(broker.settled(topic))[-1:] == [3]


def test_a_topic_whose_records_have_expired_is_not_lost(broker, feed):
    topic = broker.topic()
    made = feed(insert(1), topic=topic)
    made.run()
    broker.settled(topic)
    broker.expire(topic)
    made.add(insert(2))
    made.run()
    assert ids(broker.settled(topic)) == [2]


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
@pytest.mark.parametrize("key", ["topic", "positions.topic"])
@pytest.mark.parametrize("again", [False, True], ids=["deleted", "made again"])
def test_a_daemon_notices_a_lost_topic(broker, named, source, guarantee, key, again):
    source.sql("create table t(id int primary key); insert into t values (1)")
    topics = {"topic": broker.topic(), "positions.topic": broker.name()}
    sink = broker.endpoint(**topics, **{"sink.delivery-guarantee": guarantee})
    made = named(source=source.as_source(), sink=sink)
    made.run()
    daemon = made.start()
    source.sql("insert into t values (2)")
    daemon.wait_for(lambda: ids(broker.settled(topics["topic"])) == [1, 2])
    daemon.process.send_signal(signal.SIGSTOP)
    broker.delete(topics[key])
    if again:
        broker.topic(name=topics[key], **{"cleanup.policy": "compact"})
    source.sql("insert into t select generate_series(3, 50)")
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait(exit=65)
    assert f"topic {topics[key]} was" in daemon.log() and f"topic {topics[key]} was" in made.run(exit=65).stderr


def test_a_lost_positions_topic_stops_the_run_until_the_pipeline_is_dropped(broker, feed):
    topic, positions = broker.topic(), broker.name()
    made = feed(insert(1), topic=topic, **{"positions.topic": positions})
    made.run()
    broker.delete(positions)
    for _ in range(2):
        said = made.run(exit=65).stderr
        assert f"topic {positions} was deleted or made again" in said and "tailrace drop" in said
    assert ids(broker.settled(topic)) == [1]
    made.call("drop")
    made.run()
    assert ids(broker.settled(topic)) == [1, 1]


def test_keys_stay_in_their_partitions_when_a_topic_grows(broker, feed):
    topic = broker.topic(2)
    made = feed(*map(insert, range(20)), topic=topic)
    made.run()
    broker.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    wait_for(lambda: broker.partitions(topic) == 5)
    made.add(*map(insert, range(20)))
    assert "topic.added-partitions: use" in made.run().stderr
    records = broker.settled(topic)
    assert len(records) == 40 and len({(record.key, record.partition) for record in records}) == 20

    made.edit(sink={"topic.added-partitions": "use"}).run()
    made.add(*map(insert, range(40)))
    made.edit(sink={"topic.added-partitions": "ignore"}).run()
    assert {record.partition for record in broker.settled(topic)} == {0, 1, 2, 3, 4}


@pytest.mark.parametrize("names", [("größe", "grüße"), ("a b", "a_b"), ("a.b", "a_b")])
def test_tables_whose_names_fold_to_one_topic_are_refused(broker, named, source, names):
    source.sql(*(f'create table "{name}"(id int primary key); insert into "{name}" values (1)' for name in names))
    prefix, own = broker.name(), broker.name()
    made = named(source=source.as_source(), sink=broker.endpoint(**{"topic.prefix": prefix}))
    for said in made.call("check", exit=78).stderr, made.run(exit=78).stderr:
        assert all(f"public.{name}" in said for name in names) and "sink.tableId-to-topic.mapping" in said
    made.edit(sink={"sink.tableId-to-topic.mapping": f"public.{names[1]}:{own}"}).run()
    assert ids(broker.settled(own)) == [1]


def test_a_table_that_comes_later_does_not_get_anothers_topic(broker, feed):
    prefix = broker.name()
    made = feed(insert(1, table="订单"), **{"topic.prefix": prefix})
    made.run()
    made.add(insert(2, table="用户"))
    assert "tables public.订单 and public.用户 would both" in made.run(exit=78).stderr
    assert ids(broker.settled(f"{prefix}.public.__")) == [1]


def test_a_positions_topic_that_expires_is_refused(broker, feed):
    said = feed(insert(1), **{"positions.topic": broker.topic()}).run(exit=78).stderr
    assert "cleanup.policy=compact" in said


@pytest.mark.threads
def test_a_record_over_the_limit_is_named_and_can_be_a_dead_letter(broker, feed, tmp_path):
    topic = broker.topic(**{"max.message.bytes": "4000"})
    made = feed(*map(insert, range(100)), insert(100, "x" * 5000), insert(101), topic=topic)
    said = made.run(exit=65).stderr
    for words in (f"topic {topic} partition 0", "id=100", "4000", "max.message.bytes"):
        assert words in said

    letters = broker.name()
    made.edit(pipeline={"on-error": "dead-letter", "dead-letter.topic": letters}).run()
    assert ids(broker.settled(topic)) == [*range(100), 101]
    (letter,) = broker.read(letters)
    assert b"x" * 5000 in letter.value and b"max.message.bytes" in letter.value


def test_a_record_of_many_megabytes_passes_if_the_topic_allows_it(broker, feed, named):
    topic, text = broker.topic(**{"max.message.bytes": "9000000"}), "y" * 8_000_000
    feed(insert(1, text), topic=topic).run()
    broker.settled(topic)
    output = named(source=broker.as_source(topic), sink={"type": "stdout"}).run().stdout
    assert json.loads(output)["after"]["v"] == text


def test_an_older_instance_is_fenced(broker, named):
    topic = broker.name()
    source = {"type": "datagen", "schema": declared(), "rows-per-second": 200, "fields.id.kind": "sequence"}
    source |= {"fields.id.start": 1, "fields.id.end": 1000}
    old = named(source=source, sink=broker.endpoint(topic=topic))
    paused = old.start()
    paused.wait_for(lambda: broker.partitions(topic) and broker.read(topic))
    paused.process.send_signal(signal.SIGSTOP)

    new = named(source={**source, "rows-per-second": 100000}, sink=old.blocks["sink"], settings={"name": old.name})
    new.run()
    paused.process.send_signal(signal.SIGCONT)
    paused.wait()
    assert ids(broker.settled(topic)) == list(range(1, 1001))


@pytest.mark.parametrize("key", ["topic", "positions.topic"])
def test_a_pipeline_does_not_feed_on_its_own_output(broker, named, key):
    topic = broker.topic()
    broker.send(topic, insert(1))
    source, sink = broker.as_source(**{"topic-pattern": f"{topic}.*"}), broker.endpoint(**{key: f"{topic}.out"})
    said = named(source=source, sink=sink).run(exit=78).stderr
    assert f"topic {topic}.out, which" in said and "the source does not match" in said
    assert broker.partitions(f"{topic}.out") == 0


def test_check_tries_the_producers_settings(broker, feed):
    made = feed(insert(1), topic=broker.name(), **{"properties.max.in.flight.requests.per.connection": 9})
    assert "max.in.flight" in made.call("check", exit=78).stderr
    javas_defaults = {"properties.max.in.flight.requests.per.connection": 5, "properties.delivery.timeout.ms": 120000}
    made.edit(sink=javas_defaults).run()


@pytest.mark.threads
def test_a_backlog_larger_than_the_queues_passes_whole(broker, named):
    first, second = broker.topic(3), broker.topic(3)
    small = {"properties.queue.buffering.max.messages": 500}
    rows = {"type": "datagen", "schema": declared(), "rows-per-second": 1000000, "fields.id.kind": "sequence"}
    rows |= {"fields.id.start": 1, "fields.id.end": 10000}
    named(source=rows, sink=broker.endpoint(topic=first, **small)).run()
    broker.settled(first)
    source = broker.as_source(first, **{"properties.queued.min.messages": 500})
    named(source=source, sink=broker.endpoint(topic=second, **small)).run()
    assert sorted(ids(broker.settled(second))) == list(range(1, 10001))


DEFERRABLE = """create table t(id int primary key deferrable, name text); alter table t replica identity full;
                insert into t select n, 'row ' || n from generate_series(1, 20) n"""


def test_rows_that_share_a_deferrable_key_for_a_moment_all_arrive(broker, named, source, sink):
    source.sql(DEFERRABLE)
    topic = broker.topic(3)
    capture = named(source=source.as_source(), sink=broker.endpoint(topic=topic))
    assert "its records have no key" in capture.run().stderr
    source.sql("update t set id = id + 1")
    capture.run()
    named(source=broker.as_source(topic), sink=sink.as_sink()).run()
    assert sink.rows("table t") == source.rows("table t")


@pytest.mark.parametrize(
    "blocks, warned",
    [
        ({"transform": [{"source-table": "public.t", "primary-keys": "id"}]}, False),
        ({"pipeline": {"compatibility": "debezium"}}, True),
    ],
)
def test_a_deferrable_key_is_sent_on_request(broker, named, source, blocks, warned):
    source.sql(DEFERRABLE)
    topic = broker.topic()
    said = named(source=source.as_source(), sink=broker.endpoint(topic=topic)).edit(**blocks).run().stderr
    assert ("is deferrable" in said) == warned
    assert [json.loads(record.key) for record in broker.settled(topic)] == [{"id": n} for n in range(1, 21)]
