"""Load whose every change can be counted: each update adds one to its row's version."""

import json
import random
import threading
import time
from collections import defaultdict

from kafka.broker import event


class Load:
    """Calls `step(random)` over and over in a thread, for one `with` block."""

    def __init__(self, step):
        self.step, self.stopping, self.failure = step, threading.Event(), None
        self.thread = threading.Thread(target=self.work)

    def work(self):
        generator, deadline = random.Random(5), time.monotonic() + 300
        try:
            while not self.stopping.wait(0.01) and time.monotonic() < deadline:
                self.step(generator)
        except Exception as failure:
            self.failure = failure

    def __enter__(self):
        self.thread.start()
        return self

    def stop(self):
        self.stopping.set()
        self.thread.join()

    def __exit__(self, *_):
        self.stop()
        if self.failure:
            raise self.failure


def counter_updates(database, keys):
    """Makes the table `t`, and returns a step that raises the versions of a few of its rows."""
    database.sql(
        "create table t(id int primary key, version int not null)",
        f"insert into t select generate_series(1, {keys}), 0",
    )
    cursor = database.connect().cursor()
    return lambda generator: cursor.execute(
        "update t set version = version + 1 where id = any(%s)", [generator.sample(range(1, keys + 1), 5)]
    )


class Changes:
    """The same for a topic: its step sends the next versions of a few keys, each key to a partition of its own."""

    def __init__(self, broker, topic):
        self.topic, self.partitions, self.last, self.count = topic, broker.partitions(topic), {}, 0
        self.producer = broker.producer(**{"enable.idempotence": True})

    def step(self, generator):
        for id in generator.sample(range(60), 5):
            self.last[id] = self.last.get(id, -1) + 1
            value = json.dumps(event("c", {"id": id, "version": self.last[id]}))
            self.producer.produce(self.topic, value, partition=id % self.partitions)
            self.count += 1

    def histories(self):
        assert self.producer.flush(60) == 0
        return histories(self.last.items())


def versions(rows):
    """Each key's versions, in the order in which they came."""
    seen = defaultdict(list)
    for row in rows:
        seen[row["id"]].append(row["version"])
    return dict(seen)


def histories(last_versions):
    """What `versions` must give if each change came once and in order."""
    return {id: list(range(last + 1)) for id, last in last_versions}
