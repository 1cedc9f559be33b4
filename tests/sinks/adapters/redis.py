import contextlib
import json
import re

from support.redis_server import RedisServer

from sinks.adapter import Adapter, Log


class Hashes(Adapter):
    name = "redis-hash"
    options = {}

    def __init__(self, request, folder, shared):
        self.server = shared(RedisServer)
        self.port = self.server.port
        self.server.call("FLUSHALL")

    def as_sink(self, port):
        return {"type": "redis", "url": f"redis://127.0.0.1:{port}", "request.timeout": "1s", **self.options}

    def prefix(self, table):
        return re.sub(r"[\\:]", r"\\\g<0>", table)

    def names(self, table):
        return [name for name in self.server.call("KEYS", "*") if name.startswith(self.prefix(table) + ":")]

    def rows(self, table):
        return self.server.hashes(self.names(table))

    def remove_row(self, table, id):
        assert self.server.call("DEL", f"{self.prefix(table)}:{id}")

    def restart(self):
        self.server.kill()
        self.server.start()

    def refusals(self):
        return [self.setting("maxmemory", 1), self.setting("min-replicas-to-write", 1)]

    @contextlib.contextmanager
    def setting(self, name, value):
        self.server.call("CONFIG", "SET", name, value)
        yield
        self.server.call("CONFIG", "SET", name, 0)


class Documents(Hashes):
    """With a template of the user's own, so that the sink keeps an index of its keys."""

    name = "redis-json"
    options = {"mode": "json", "key": "cache:{table}:{key}"}

    def prefix(self, table):
        return "cache:" + super().prefix(table)

    def rows(self, table):
        names = self.names(table)
        return [json.loads(text) for text in self.server.call("MGET", *names) if text] if names else []


class Streams(Log, Hashes):
    name = "redis-stream"
    options = {"mode": "stream"}

    def events(self, table):
        return [json.loads(fields["value"]) for fields in self.server.entries(self.prefix(table))]


ADAPTERS = [Hashes, Documents, Streams]
