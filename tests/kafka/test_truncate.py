"""Partitions have no common order, so a TRUNCATE is written to each and lined up by the reader."""

import json

import pytest
from support.daemon import wait_for

from kafka.broker import declared, event

pytestmark = pytest.mark.heavy("kafka")


def truncate(broker, topic, stamp, *partitions):
    for partition in partitions:
        broker.send(topic, event("t"), partition=partition, headers={"tailrace.truncate": f"1 {stamp} 2 public.t"})


def insert(broker, topic, partition, *ids):
    broker.send(topic, *(event("c", {"id": id}) for id in ids), partition=partition)


def printed(output):
    return [each["after"]["id"] if each["op"] == "c" else each["op"] for each in map(json.loads, output.splitlines())]


def test_a_truncate_crosses_two_topics_and_is_applied_once(broker, named, source, sink):
    first, second = broker.topic(4), broker.topic(3)
    source.sql("create table t(id int primary key)", "insert into t select generate_series(1, 3000)")
    capture = named(source=source.as_source(), sink=broker.endpoint(topic=first))
    capture.run()
    for low in (2000, 2900):
        source.sql("truncate t", f"insert into t select generate_series({low}, {low + 1500})")
    capture.run()
    assert [each.partition for each in broker.settled(first) if each.json()["op"] == "t"] == [0, 0, 1, 1, 2, 2, 3, 3]

    named(source=broker.as_source(first), sink=broker.endpoint(topic=second)).run()
    assert sum(each.json()["op"] == "t" for each in broker.settled(second)) == 2 * 3
    named(source=broker.as_source(second), sink=sink.as_sink()).run()
    assert sink.rows("select * from t") == source.rows("select * from t")


@pytest.mark.parametrize("with_schema", [False, True])
def test_a_compacted_topic_takes_a_truncate(broker, named, with_schema):
    first, second = broker.topic(), broker.topic(2, **{"cleanup.policy": "compact"})
    broker.send(first, event("t"), event("c", {"id": 1}), event("t"), event("c", {"id": 2}))
    sink = broker.endpoint(topic=second, **{"debezium-json.include-schema.enabled": with_schema})
    named(source=broker.as_source(first, schema=declared()), sink=sink).run()
    keys = [json.loads(record.key) for record in broker.settled(second) if record.headers]
    assert len({key["payload"] if with_schema else key for key in keys}) == 2
    output = named(source=broker.as_source(second), sink={"type": "stdout"}).run().stdout
    assert printed(output)[-3:] == [1, "t", 2]


def test_a_partition_is_held_through_a_restart_and_an_unfinished_truncate_is_passed(broker, named):
    topic = broker.topic(2)
    insert(broker, topic, 0, 1)
    truncate(broker, topic, 5, 0)
    insert(broker, topic, 0, 2)
    made = named(
        source=broker.as_source(topic, schema=declared(), **{"connect.timeout": "2s"}), sink={"type": "stdout"}
    )
    done = made.run(exit=65)
    assert f"topic {topic} partition 0, offset 1: the TRUNCATE of public.t has not come" in done.stderr
    assert printed(done.stdout) == [1]

    insert(broker, topic, 1, 3)
    truncate(broker, topic, 6, 0, 1)
    insert(broker, topic, 0, 4)
    insert(broker, topic, 1, 5)
    seen = printed(made.edit(source={"connect.timeout": "30s"}).run().stdout)
    assert (set(seen[:2]), seen[2], set(seen[3:])) == ({2, 3}, "t", {4, 5})


def test_a_copy_counts_even_before_the_first_row_of_its_table(broker, named):
    topic = broker.topic(2)
    truncate(broker, topic, 5, 0)
    insert(broker, topic, 0, 2)
    daemon = named(source=broker.as_source(topic), sink={"type": "stdout"}).start()
    daemon.wait_for(lambda: "TRUNCATE" in daemon.log())
    insert(broker, topic, 1, 1)
    truncate(broker, topic, 5, 1)
    daemon.wait_for(lambda: daemon.output().count("\n") == 3)
    assert printed(daemon.output()) == [1, "t", 2]


def test_a_truncate_in_one_of_several_partitions_stops_with_the_choices(broker, named):
    topic = broker.topic(2)
    broker.send(topic, event("c", {"id": 1}), event("t"), event("c", {"id": 2}), partition=1)
    made = named(source=broker.as_source(topic, schema=declared()), sink={"type": "stdout"})
    said = made.run(exit=65).stderr
    assert f"topic {topic} partition 1, offset 1" in said and "scan.truncate" in said
    assert printed(made.edit(source={"scan.truncate": "apply"}).run().stdout) == ["t", 2]
    ignoring = named(source={**made.blocks["source"], "scan.truncate": "ignore"}, sink={"type": "stdout"})
    assert printed(ignoring.run().stdout) == [1, 2]


def test_a_member_that_lacks_a_partition_stops_with_the_choices(broker, named, sink):
    topic, name = broker.topic(2), broker.name()
    blocks = {"source": broker.as_source(topic, schema=declared()), "sink": sink.as_sink()}
    daemons = [named(**blocks, settings={"name": name}).start() for _ in range(2)]
    for daemon in daemons:
        daemon.wait_for(lambda daemon=daemon: "reading 1 of 2" in daemon.log())
    insert(broker, topic, 0, 1)
    truncate(broker, topic, 5, 0)

    wait_for(lambda: not all(daemon.alive() for daemon in daemons))
    stopped, survivor = sorted(daemons, key=lambda daemon: daemon.alive())
    stopped.wait(exit=65)
    assert "run one daemon until it is past this offset" in stopped.log()
    survivor.wait_for(lambda: "reading 2 of 2" in survivor.log().split("reading 1 of 2")[-1])
    truncate(broker, topic, 5, 1)
    insert(broker, topic, 1, 2)
    survivor.wait_for(lambda: sink.rows("select * from t") == ["(2)"])
