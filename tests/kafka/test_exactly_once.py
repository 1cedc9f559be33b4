import json
import random
import signal
import time

import pytest
from support.daemon import wait_for

from kafka.broker import declared, event
from kafka.load import Load, counter_updates, histories, versions

pytestmark = pytest.mark.xdist_group("kafka")


def progress(daemon, measure):
    start = measure()
    daemon.wait_for(lambda: measure() > start, "progress")


def test_postgres_to_kafka_to_postgres_through_kills_and_a_broker_restart(broker, named, source, sink):
    topic, step, generator = broker.topic(4), counter_updates(source, 200), random.Random(7)
    quick = {"properties.reconnect.backoff.max.ms": 200}
    pipelines = [
        named(source=source.as_source(), sink=broker.endpoint(topic=topic, **quick)),
        named(source=broker.as_source(topic, **quick), sink=sink.as_sink()),
    ]
    for each in pipelines:
        each.run()
        broker.settled(topic)
    daemons = [each.start() for each in pipelines]

    def total():
        return sink.value("select sum(version) from t")

    with Load(step):
        for victim in (0, 1, 0, "broker", 0, 1):
            progress(daemons[0], total)
            time.sleep(generator.uniform(0, 0.3))
            if victim == "broker":
                broker.kill()
                broker.start()
            else:
                daemons[victim].kill()
                daemons[victim] = pipelines[victim].start()
        progress(daemons[0], total)
        source.sql("insert into t values (0, 0)")

    daemons[1].wait_for(lambda: sink.rows("select * from t") == source.rows("select * from t"), "the far table")
    for daemon in daemons:
        daemon.stop()
    seen = versions(record.json()["after"] for record in broker.settled(topic))
    assert seen == histories(source.sql("select * from t"))


@pytest.mark.parametrize("point", ["kafka_before_commit", "kafka_after_commit"])
def test_a_kill_on_either_side_of_the_commit(broker, named, source, point):
    topic, step = broker.topic(2), counter_updates(source, 20)
    made = named(source=source.as_source(), sink=broker.endpoint(topic=topic))
    made.run()
    with Load(step):
        made.start(env={"TAILRACE_FAILPOINT": f"{point}:3"}).wait(exit=-signal.SIGKILL)
    made.run()
    seen = versions(record.json()["after"] for record in broker.settled(topic))
    assert seen == histories(source.sql("select * from t"))


class Group:
    """Daemons of one pipeline, each with its own state, as on separate machines."""

    def __init__(self, named, name, **blocks):
        self.make = lambda: named(**blocks, settings={"name": name})
        self.members = []

    def join(self):
        self.members.append(self.make().start())

    def wait_until_each_reads(self, count, members=None):
        for daemon in members or self.members:
            daemon.wait_for(
                lambda log=daemon.log: log().rpartition("reading ")[2].startswith(f"{count} of 6"),
                f"{count} partitions",
            )


@pytest.mark.threads
def test_three_daemons_join_pause_and_die(broker, named, sink):
    """Two groups go through it side by side: one into Kafka, and one into PostgreSQL."""
    topic, target, last = broker.topic(6), broker.topic(6), {}
    producer = broker.producer(**{"enable.idempotence": True})

    def step(generator):
        for id in generator.sample(range(60), 5):
            last[id] = last.get(id, -1) + 1
            producer.produce(topic, json.dumps(event("c", {"id": id, "version": last[id]})), partition=id % 6)

    # With no key the sink appends, so a repeat would show, and `arrival` keeps the order.
    sink.sql("create table t(id int, version int, arrival bigserial)")
    keyless = [{"table": "public.t", "columns": {"id": "INT", "version": "INT"}}]
    into_kafka = broker.endpoint(topic=target, **{"properties.transaction.timeout.ms": 4000})
    groups = [
        Group(named, broker.name(), source=broker.as_source(topic, schema=declared(version="INT")), sink=into_kafka),
        Group(named, broker.name(), source=broker.as_source(topic, schema=keyless), sink=sink.as_sink()),
    ]

    with Load(step):
        for share in (6, 3, 2):
            for group in groups:
                group.join()
            for group in groups:
                group.wait_until_each_reads(share)
        for group in groups:
            group.members[0].process.send_signal(signal.SIGSTOP)
        for group in groups:
            group.wait_until_each_reads(3, group.members[1:])
        for group in groups:
            group.members[0].process.send_signal(signal.SIGCONT)
        for group in groups:
            group.wait_until_each_reads(2)
        for group in groups:
            group.members.pop(1).kill()
        for group in groups:
            group.wait_until_each_reads(3)
        for group in groups:
            group.members.pop().stop()
        for group in groups:
            group.wait_until_each_reads(6)
    assert producer.flush(60) == 0

    expected = histories(last.items())
    count = sum(map(len, expected.values()))
    wait_for(lambda: sink.value("select count(*) from t") >= count and len(broker.read(target)) >= count)
    for group in groups:
        group.members[0].stop()
    assert versions(record.json()["after"] for record in broker.settled(target)) == expected
    assert versions(row for (row,) in sink.sql("select to_json(t) from t order by arrival")) == expected
