"""A throwaway Redis server on loopback. REDIS_SERVER names another program, such as valkey-server."""

import os
import socket
import subprocess
import tempfile

from support.daemon import ROOT, wait_for
from support.postgres import free_port


def read_reply(replies):
    line = replies.readline().decode()
    kind, text = line[:1], line[1:-2]
    assert kind and kind != "-", text
    if kind == "+":
        return text
    if kind == ":" or text == "-1":
        return int(text) if kind == ":" else None
    return replies.read(int(text) + 2)[:-2].decode() if kind == "$" else [read_reply(replies) for _ in range(int(text))]


def pairs(fields):
    return dict(zip(fields[::2], fields[1::2], strict=True))


class RedisServer:
    """Lasts for one `with` block. The arguments are the server's own."""

    def __init__(self, *arguments, durable=True):
        self.port, self.arguments = free_port(), [str(each) for each in arguments]
        self.folder = tempfile.TemporaryDirectory(prefix="tailrace-redis-")
        self.env = {**os.environ, "REDIS_DATA": self.folder.name if durable else "", "TMPDIR": self.folder.name}
        self.url = f"redis://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.folder.cleanup()

    def start(self):
        command = [ROOT / "tests" / "redis-server.sh", str(self.port), "--appendfsync", "no", *self.arguments]
        self.process = subprocess.Popen(command, env=self.env, stdout=subprocess.DEVNULL)
        wait_for(self.answers, "Redis")

    def answers(self):
        assert self.process.poll() is None, "Redis has exited"
        try:
            return self.call("PING")
        except (OSError, AssertionError):
            return False

    def call(self, *words):
        return self.calls([words])[0]

    def calls(self, commands):
        """The replies to several commands, as text, numbers and lists."""
        with socket.create_connection(("127.0.0.1", self.port)) as connection, connection.makefile("rb") as replies:
            for words in commands:
                encoded = [str(word).encode() for word in words]
                connection.sendall(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in encoded))
            return [read_reply(replies) for _ in commands]

    def hashes(self, names):
        return [pairs(fields) for fields in self.calls([("HGETALL", name) for name in names])]

    def entries(self, stream):
        return [pairs(fields) for _, fields in self.call("XRANGE", stream, "-", "+")]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def as_sink(self, **keys):
        return {"type": "redis", "url": self.url, **keys}
