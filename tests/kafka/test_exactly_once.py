import os
import random
import re
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from database_sinks.driver import Lite, table_names
from support.daemon import wait_for

from kafka.broker import Broker, declared, event
from kafka.load import Changes, Load, counter_updates, histories, versions

pytestmark = pytest.mark.heavy("kafka")

KEYLESS = [{"table": "public.t", "columns": {"id": "INT", "version": "INT"}}]


def impatient(broker, topic, **keys):
    """A source whose group soon gives up on a member."""
    return broker.as_source(topic, **{"properties.session.timeout.ms": 2000}, **keys)


def progress(daemon, measure):
    start = measure()
    daemon.wait_for(lambda: measure() > start, "progress")


def test_postgres_to_kafka_to_postgres_through_kills_and_a_broker_restart(broker, named, source, sink):
    topic, step, generator = broker.topic(4), counter_updates(source, 200), random.Random(7)
    quick = {"properties.reconnect.backoff.max.ms": 200}
    pipelines = [
        named(source=source.as_source(), sink=broker.endpoint(topic=topic, **quick)),
        named(source=impatient(broker, topic, **quick), sink=sink.as_sink()),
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


def last_share(daemon):
    """Such as "2 of 6"."""
    return ["", *re.findall(r"reading (\d+ of \d+) partitions", daemon.log())][-1]


class Group:
    """Daemons of one pipeline, each with its own state, as on separate machines."""

    def __init__(self, named, name, **blocks):
        self.make = lambda: named(**blocks, settings={"name": name})
        self.members = []

    def join(self):
        self.members.append(self.make().start())

    def wait_until_each_reads(self, count, members):
        for daemon in members:
            daemon.wait_for(lambda daemon=daemon: last_share(daemon) == f"{count} of 6", f"{count} partitions")


def test_three_daemons_join_pause_and_die(broker, named, sink):
    """Two groups go through it side by side: one into Kafka, and one into PostgreSQL."""
    topic, target = broker.topic(6), broker.topic(6)
    changes = Changes(broker, topic)

    # With no key the sink appends, so a repeat would show, and `arrival` keeps the order.
    sink.sql("create table t(id int, version int, arrival bigserial)")
    into_kafka = broker.endpoint(topic=target)
    groups = [
        Group(named, broker.name(), source=impatient(broker, topic, schema=declared(version="INT")), sink=into_kafka),
        Group(named, broker.name(), source=impatient(broker, topic, schema=KEYLESS), sink=sink.as_sink()),
    ]

    def everywhere(action, then_each_reads, first=0):
        for group in groups:
            action(group)
        for group in groups:
            group.wait_until_each_reads(then_each_reads, group.members[first:])
        # All have work in flight again before the next blow.
        goal = changes.count
        wait_for(lambda: sink.value("select count(*) from t") > goal and len(broker.read(target)) > goal)

    with Load(changes.step):
        for share in (6, 3, 2):
            everywhere(Group.join, share)
        everywhere(lambda group: group.members[0].process.send_signal(signal.SIGSTOP), 3, first=1)
        everywhere(lambda group: group.members[0].process.send_signal(signal.SIGCONT), 2)
        everywhere(lambda group: group.members.pop(1).kill(), 3)
        everywhere(lambda group: group.members.pop().stop(), 6)

    expected, count = changes.histories(), changes.count
    wait_for(lambda: sink.value("select count(*) from t") >= count and len(broker.read(target)) >= count)
    for group in groups:
        group.members[0].stop()
    assert versions(record.json()["after"] for record in broker.settled(target)) == expected
    assert versions(row for (row,) in sink.sql("select to_json(t) from t order by arrival")) == expected


def test_the_groups_generation_fences_a_member_whose_transaction_is_still_open(broker, named):
    topic, target, name = broker.topic(2), broker.topic(2), broker.name()
    changes = Changes(broker, topic)
    slow = {"commit.interval": "500ms", "properties.transaction.timeout.ms": 8000}

    def member(prefix):
        sink = broker.endpoint(topic=target, **slow, **{"sink.transactional-id-prefix": prefix})
        return named(
            source=impatient(broker, topic, schema=declared(version="INT")), sink=sink, settings={"name": name}
        )

    def uncommitted():
        return len(broker.read(target, **{"isolation.level": "read_uncommitted"}))

    # With prefixes of their own, neither takes the other's transactional id.
    first, second = member("a").start(), member("b").start()
    with Load(changes.step):
        for daemon in (first, second):
            daemon.wait_for(lambda daemon=daemon: last_share(daemon) == "1 of 2")
        goal = uncommitted() + 100
        second.wait_for(lambda: uncommitted() > goal)
        second.process.send_signal(signal.SIGSTOP)
        first.wait_for(lambda: last_share(first) == "2 of 2")
        second.process.send_signal(signal.SIGCONT)
        first.wait_for(lambda: last_share(first) == "1 of 2")
    expected = changes.histories()
    first.wait_for(lambda: len(broker.read(target)) >= changes.count)
    first.stop()
    second.stop()
    assert versions(record.json()["after"] for record in broker.settled(target)) == expected


def test_into_another_cluster_one_daemon_is_exact_and_a_second_is_refused(broker, named):
    topic, name = broker.topic(2), broker.name()
    changes = Changes(broker, topic)
    with Broker() as far, Load(changes.step) as load:
        blocks = {"source": impatient(broker, topic, schema=declared(version="INT")), "sink": far.endpoint(topic="far")}
        made = [named(**blocks, settings={"name": name}) for _ in range(2)]
        made[0].start(env={"TAILRACE_FAILPOINT": "kafka_before_commit:4"}).wait(exit=-signal.SIGKILL)
        owner = made[0].start()
        owner.wait_for(lambda: last_share(owner) == "2 of 2")
        assert "only if its source and sink are in one Kafka cluster" in made[1].run(exit=78).stderr
        load.stop()
        expected = changes.histories()
        owner.wait_for(lambda: len(far.read("far")) >= changes.count)
        assert versions(record.json()["after"] for record in far.settled("far")) == expected

        # A daemon stops cleanly even while its sink is gone.
        far.kill()
        broker.send(topic, event("c", {"id": 0, "version": -1}))
        owner.wait_for(lambda: f"cannot reach Kafka at {far.address}" in owner.log())
        owner.stop()


def test_a_view_keeps_to_one_member(broker, named, sink):
    topic, name = broker.topic(2), broker.name()
    changes = Changes(broker, topic)
    blocks = {
        "source": broker.as_source(topic, schema=KEYLESS),
        "view": [{"name": "public.v", "query": "SELECT id, count(*) AS n FROM public.t GROUP BY id"}],
        "sink": sink.as_sink(),
    }
    with Load(changes.step):
        owner = named(**blocks, settings={"name": name}).start()
        owner.wait_for(lambda: sink.value("select to_regclass('v')"))
        newcomer = named(**blocks, settings={"name": name}).start()
        newcomer.wait(exit=78)
    assert "another member of the consumer group" in newcomer.log()
    counts = sorted((id, len(each)) for id, each in changes.histories().items())
    owner.wait_for(lambda: sink.sql("select id, n from v order by id") == counts)


def test_a_sink_for_one_daemon_keeps_the_one_that_has_run_without_a_break(broker, named, tmp_path):
    topic, name, path = broker.topic(2), broker.name(), tmp_path / "sink.db"
    blocks = {"source": impatient(broker, topic, schema=declared()), "sink": {"type": "sqlite", "path": str(path)}}

    def start():
        return named(**blocks, settings={"name": name}).start()

    first = start()
    first.wait_for(lambda: last_share(first) == "2 of 2")
    start().wait(exit=78)
    first.wait_for(lambda: first.log().count("reading 2 of 2") > 1)

    with closing(sqlite3.connect(path, timeout=90)) as other:
        other.execute("begin immediate")  # so that it does not freeze with the file locked
        first.process.send_signal(signal.SIGSTOP)
        os.waitpid(first.process.pid, os.WUNTRACED)
    second = start()
    second.wait_for(lambda: last_share(second) == "2 of 2")
    first.process.send_signal(signal.SIGCONT)
    first.wait(exit=78)
    assert "run only one" in first.log()
    broker.send(topic, event("c", {"id": 1}))
    second.wait_for(lambda: "t" in table_names(Lite(path)) and Lite(path).sql("select * from t") == [(1,)])
    second.stop()
