import json
import re
import signal
import time
import urllib.request

import confluent_kafka as kafka
import pytest
from confluent_kafka.admin import NewPartitions
from support.daemon import wait_for
from support.postgres import free_port

from kafka.broker import declared, event

pytestmark = pytest.mark.heavy("kafka")


@pytest.fixture
def printer(broker, named):
    """Makes a pipeline that prints what it reads."""
    return lambda topic=None, **keys: named(source=broker.as_source(topic, **keys), sink={"type": "stdout"})


def inserts(*ids):
    return [event("c", {"id": id}) for id in ids]


def ids(output):
    return sorted(json.loads(line)["after"]["id"] for line in output.split("\n")[:-1])


def test_only_committed_records_are_read(broker, printer):
    topic = broker.topic()
    producer = broker.producer(**{"transactional.id": broker.name()})
    producer.list_topics(topic)
    producer.init_transactions()
    for id, end in (
        (1, producer.commit_transaction),
        (2, producer.abort_transaction),
        (3, producer.commit_transaction),
    ):
        producer.begin_transaction()
        producer.produce(topic, json.dumps(inserts(id)[0]), json.dumps({"id": id}))
        producer.produce(topic, None, None)
        producer.flush()
        end()
    broker.settled(topic)
    made = printer(topic)
    assert ids(made.run().stdout) == [1, 3]
    assert made.run().stdout == ""

    # The group is named after the pipeline, and Kafka's tools can see how far it is.
    (stored,) = broker.consumer(made.name).committed([kafka.TopicPartition(topic, 0)], 60)
    assert stored.offset == 9


def test_startup_modes_apply_until_there_is_a_position(broker, printer):
    topic, group = broker.topic(2), broker.name()
    start = int(time.time() * 1000) + 600_000
    for id in range(4):
        broker.send(topic, *inserts(id), timestamp=start + id)
    broker.send(topic, *inserts(10), partition=1)
    broker.consumer(group).commit(offsets=[kafka.TopicPartition(topic, 0, 1)], asynchronous=False)
    modes = {
        "latest-offset": ({}, []),
        "timestamp": ({"scan.startup.timestamp-millis": start + 2}, [2, 3]),
        "specific-offsets": ({"scan.startup.specific-offsets": "partition:0, offset:3;"}, [3, 10]),
        "group-offsets": ({"properties.group.id": group}, [1, 2, 3, 10]),
    }
    made = {mode: printer(topic, **{"scan.startup.mode": mode}, **keys) for mode, (keys, _) in modes.items()}
    for mode, (_, expected) in modes.items():
        assert ids(made[mode].run().stdout) == expected, mode

    broker.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    wait_for(lambda: broker.partitions(topic) == 3)
    broker.send(topic, *inserts(11), partition=1)
    broker.send(topic, *inserts(20), partition=2)
    assert ids(made["latest-offset"].run().stdout) == [11, 20]


def test_a_pattern_finds_topics_and_partitions_that_come_later(broker, printer):
    prefix = broker.name()
    keys = {"topic-pattern": rf"{prefix}\.\d+", "scan.topic-partition-discovery.interval": "200ms"}
    made = printer(**keys)
    assert "no topic" in made.run(exit=78).stderr

    daemon = made.start()
    daemon.wait_for(lambda: "waiting" in daemon.log())
    broker.send(broker.topic(name=f"{prefix}.1x"), *inserts(99))
    for id in (1, 2):
        topic = broker.topic(name=f"{prefix}.{id}")
        broker.send(topic, *inserts(id))
        daemon.wait_for(lambda id=id: id in ids(daemon.output()))
    broker.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_for(lambda: broker.partitions(topic) == 2)
    broker.send(topic, *inserts(3), partition=1)
    daemon.wait_for(lambda: 3 in ids(daemon.output()))
    daemon.stop()
    assert ids(daemon.output()) == [1, 2, 3]


def test_a_misspelt_topic_gets_the_nearest(broker, printer):
    topic = broker.topic(name=f"orders-{broker.name()}")
    assert f"did you mean {topic}?" in printer(topic.replace("orders", "ordrs")).run(exit=78).stderr


def test_keys_come_from_the_message_and_types_from_the_values(broker, named, sink):
    topic = broker.topic()
    broker.send(topic, event("c", {"id": 1, "n": 1}), event("u", {"id": 1, "n": 2.5, "s": "new"}), key={"id": 1})
    broker.send(topic, event("c", {"id": 2, "n": 3}), event("d", before={"id": 2}), None, key={"id": 2})
    named(source=broker.as_source(topic), sink=sink.as_sink()).run()
    assert sink.rows("select * from t") == ["(1,2.5,new)"]


def test_a_message_in_another_format_is_named_and_can_be_a_dead_letter(broker, printer):
    topic, letters = broker.topic(2), broker.name()
    broker.send(topic, *inserts(1), b"\0\0\0\0\x07\x02\x06abc", *inserts(2), partition=1)
    made = printer(topic)
    done = made.run(exit=65)
    assert re.search(rf"topic {topic} partition 1,? offset 1\b", done.stderr) and "Avro" in done.stderr
    assert ids(done.stdout) == [1]

    made.edit(pipeline={"on-error": "dead-letter", "dead-letter.topic": letters})
    assert ids(made.run().stdout) == [2]
    (letter,) = broker.read(letters)
    assert letter.json()["offset"] == 1 and "Avro" in letter.json()["cause"]


def test_expired_offsets_stop_the_run(broker, printer):
    topic = broker.topic()
    broker.send(topic, *inserts(1))
    made = printer(topic)
    made.run()
    broker.send(topic, *inserts(2, 3))
    broker.expire(topic)
    broker.send(topic, *inserts(4))

    said = made.run(exit=65).stderr
    assert f"topic {topic} partition 0: offsets 1 to 2 expired" in said and "scan.expired-offsets: skip" in said
    assert ids(made.edit(source={"scan.expired-offsets": "skip"}).run().stdout) == [4]

    broker.delete(topic)
    broker.send(broker.topic(name=topic), *inserts(5))
    said = made.edit(source={"scan.expired-offsets": "stop"}).run(exit=65).stderr
    assert "is at offset 4, but the partition ends at 1" in said


def test_a_topic_that_was_made_again_is_noticed_even_if_it_has_grown(broker, printer):
    topic = broker.topic(2)
    broker.send(topic, *inserts(1, 2))
    made = printer(topic, **{"scan.topic-partition-discovery.interval": "200ms"})
    daemon = made.start()
    daemon.wait_for(lambda: ids(daemon.output()) == [1, 2])
    broker.admin.delete_topics([topic])[topic].result()
    daemon.wait_for(lambda: f"topic {topic} does not exist" in daemon.log())
    daemon.process.send_signal(signal.SIGSTOP)
    broker.send(broker.topic(2, name=topic), *inserts(11, 12, 13))
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait(exit=65)
    assert f"topic {topic} partition 0, offset 1: this is not what the pipeline read there" in daemon.log()
    assert ids(made.edit(source={"scan.expired-offsets": "skip"}).run().stdout) == [11, 12, 13]


@pytest.mark.parametrize("mode", ["earliest-offset", "latest-offset"])
def test_a_topic_that_was_made_again_is_noticed_with_no_record_to_compare(broker, printer, mode):
    topic = broker.topic()
    broker.send(topic, *inserts(1, 2))
    made = printer(topic, **{"scan.startup.mode": mode})
    made.run()
    broker.expire(topic)
    assert made.run().stdout == ""

    broker.delete(topic)
    broker.send(broker.topic(name=topic), *inserts(11, 12))
    broker.expire(topic)
    broker.send(topic, *inserts(13))
    for _ in range(2):
        done = made.run(exit=65)
        assert f"topic {topic} partition 0" in done.stderr and "made again" in done.stderr and done.stdout == ""
    assert ids(made.edit(source={"scan.expired-offsets": "skip"}).run().stdout) == [13]
    assert made.edit(source={"scan.expired-offsets": "stop"}).run().stdout == ""


def test_one_last_record_vouches_for_a_topic_whose_group_is_gone(broker, printer):
    topic = broker.topic(2)
    broker.send(topic, *inserts(1))
    broker.expire(topic)
    broker.send(topic, *inserts(2), partition=1)
    made = printer(topic)
    assert ids(made.run().stdout) == [2]
    broker.send(topic, *inserts(3))
    broker.send(topic, *inserts(4), partition=1)
    assert ids(made.edit(source={"properties.group.id": broker.name()}).run().stdout) == [3, 4]


@pytest.mark.parametrize("into", ["stdout", "kafka"])
def test_a_topic_that_is_made_again_and_grows_behind_a_daemons_back_is_noticed(broker, named, into):
    topic, out = broker.topic(), broker.topic()
    broker.send(topic, *inserts(1, 2))
    source = broker.as_source(topic, **{"properties.session.timeout.ms": 60000})
    daemon = named(source=source, sink=broker.endpoint(topic=out) if into == "kafka" else {"type": "stdout"}).start()

    def delivered():
        return ids(daemon.output()) + [record.json()["after"]["id"] for record in broker.read(out)]

    daemon.wait_for(lambda: delivered() == [1, 2])
    daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(0.3)  # its last fetch is answered while the topic is still there
    broker.delete(topic)
    broker.send(broker.topic(name=topic), *inserts(11, 12, 13))
    daemon.process.send_signal(signal.SIGCONT)
    daemon.wait(exit=65)
    assert "made again" in daemon.log() and delivered() == [1, 2]


def test_a_record_that_was_damaged_on_the_brokers_disk_is_not_delivered(broker, printer):
    topic = broker.topic()
    broker.send(topic, *inserts(777777))
    (segment,) = (broker.folder / "log" / f"{topic}-0").glob("*.log")
    with open(segment, "r+b") as file:
        file.seek(file.read().index(b"777777"))
        file.write(b"8")
    done = printer(topic).edit(pipeline={"retry.max-attempts": 1}).run(exit=75)
    assert f"topic {topic} partition 0" in done.stderr and "CRC" in done.stderr and done.stdout == ""


def test_a_record_that_is_too_large_to_fetch_is_refused(broker, printer):
    topic = broker.topic()
    broker.send(topic, event("c", {"id": 1, "v": "x" * 500_000}))
    made = printer(topic, **{"properties.fetch.max.bytes": 1000, "properties.receive.message.max.bytes": 100_000})
    assert "raise properties.receive.message.max.bytes" in made.run(exit=78).stderr
    assert ids(made.edit(source={"properties.receive.message.max.bytes": 600_000}).run().stdout) == [1]


def test_lag_is_in_status_and_metrics_and_drop_waits_for_the_daemon(broker, named, sink):
    topic, port = broker.topic(2), free_port()
    broker.send(topic, *inserts(1))
    made = named(source=broker.as_source(topic, schema=declared()), sink=sink.as_sink())
    made.run()
    broker.send(topic, *inserts(2, 3), partition=1)
    facts = json.loads(made.call("status", "--json").stdout)["source"]
    assert facts["lag"] == 2 and facts["group"] == made.name
    assert [(each["offset"], each["end"]) for each in facts["partitions"]] == [(1, 1), (0, 2)]

    def lag():
        text = urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()
        found = re.search(rf'^tailrace_kafka_lag_offsets{{topic="{topic}",partition="1"}} (\S+)', text, re.M)
        return found and float(found[1])

    daemon = made.start("--listen", f"127.0.0.1:{port}")
    daemon.wait_for(lambda: sink.value("select count(*) from t") == 3 and lag() == 0)
    with sink.connect(autocommit=False) as blocker:
        blocker.cursor().execute("lock t")
        broker.send(topic, *inserts(4, 5, 6), partition=1)
        daemon.wait_for(lambda: lag() == 3)
    blocker.close()
    daemon.wait_for(lambda: lag() == 0)

    elsewhere = named(**{side: made.blocks[side] for side in ("source", "sink")}, settings={"name": made.name})
    assert "still running in group" in elsewhere.call("drop", exit=78).stderr
    daemon.stop()
    made.call("drop")
    assert json.loads(made.call("status", "--json").stdout)["source"]["lag"] == 6


def test_a_member_with_no_partition_stands_by_and_takes_over(broker, named):
    topic, port = broker.topic(), free_port()
    blocks = {"source": broker.as_source(topic), "sink": broker.endpoint(topic=broker.name())}
    name = broker.name()

    def start(instance, *more):
        made = named(**blocks, settings={"name": name})
        return made.edit(source={"properties.client.id": instance}).start(*more)

    def metrics():
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()

    # Partitions are dealt in the order of the members' ids, which start with their client ids.
    first = start("a")
    first.wait_for(lambda: "reading 1 of 1" in first.log())
    second = start("b", "--listen", f"127.0.0.1:{port}")
    second.wait_for(lambda: "standing by" in second.log() and "\ntailrace_standby 1\n" in metrics())
    first.stop()
    second.wait_for(lambda: "reading 1 of 1" in second.log() and "\ntailrace_standby 0\n" in metrics())


def test_a_newer_position_is_refused(broker, named):
    topic, positions = broker.topic(), broker.topic(**{"cleanup.policy": "compact"})
    made = named(source=broker.as_source(topic), sink=broker.endpoint(**{"positions.topic": positions}))
    broker.send(positions, "1 2 later", key=f"{made.name}\tkafka:{topic}:0")
    assert "newer tailrace" in made.run(exit=78).stderr


def test_a_reload_with_a_view_that_cannot_be_built_leaves_the_pipeline_running(broker, named):
    topic = broker.topic()
    broker.send(topic, event("c", {"id": 1}))
    view = {"name": "public.v", "query": "SELECT count(*) AS n FROM public.t"}
    made = named(source=broker.as_source(topic, schema=declared()), view=[view], sink={"type": "stdout"})
    daemon = made.start()
    daemon.wait_for(lambda: '"n":1' in daemon.output(), "the first count")
    made.edit(view=[{**view, "query": view["query"] + " WHERE id > 1"}])
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for(lambda: "reload refused" in daemon.log(), "the refusal")
    broker.send(topic, event("c", {"id": 2}))
    daemon.wait_for(lambda: '"n":2' in daemon.output(), "the second count")
    daemon.stop()
