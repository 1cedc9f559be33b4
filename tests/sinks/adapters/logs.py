import json

import pytest
from support.receiver import Receiver

from sinks.adapter import Log, of_table


class File(Log):
    name = "file"
    failpoints = ("file-synced",)
    has_server = False

    def __init__(self, request, folder, shared):
        self.path = folder / "out.jsonl"

    def as_sink(self, port):
        return {"type": "file", "path": str(self.path)}

    def events(self, table):
        lines = self.path.read_text().split("\n")[:-1] if self.path.exists() else []
        return of_table(map(json.loads, lines), table)


class Kafka(Log):
    name = "kafka"
    failpoints = ("kafka_before_commit", "kafka_after_commit")
    marks = (pytest.mark.heavy("kafka"),)

    def __init__(self, request, folder, shared):
        self.broker = request.getfixturevalue("broker")
        self.port, self.relay_port, self.topic = self.broker.proxied_port, self.broker.proxy_port, self.broker.topic()

    def as_sink(self, port):
        quick = {"properties.reconnect.backoff.max.ms": 200, "properties.retry.backoff.ms": 20}
        address = self.broker.address if port == self.port else f"127.0.0.1:{port}"
        return {"type": "kafka", "properties.bootstrap.servers": address, "topic": self.topic, **quick}

    def events(self, table):
        return of_table((record.json() for record in self.broker.settled(self.topic)), table)

    def restart(self):
        self.broker.kill()
        self.broker.start()


class Http(Log):
    name = "http"
    failpoints = ("before-delivery", "after-delivery")
    speaks_http = True

    def __init__(self, request, folder, shared):
        self.receiver = Receiver().__enter__()
        self.port = self.receiver.port
        request.addfinalizer(self.receiver.__exit__)

    def as_sink(self, port):
        return {"type": "http", "url": f"http://127.0.0.1:{port}/", "request.timeout": "1s"}

    def events(self, table):
        """At least once: an event that comes again is dropped by its id, and must be the same."""
        first = {}
        for event in self.receiver.events():
            assert first.setdefault(event["id"], event) == event
        assert list(first) == sorted(first)
        return of_table(first.values(), table)

    def restart(self):
        self.receiver.__exit__()
        self.receiver.__enter__()


ADAPTERS = [File, Kafka, Http]
