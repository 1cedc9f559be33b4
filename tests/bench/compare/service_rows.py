"""Into Redis, against `redis-cli --pipe` with one plain command for each change; and to an HTTP receiver."""

import json
import socket
import threading
from functools import partial

from support.redis_server import RedisServer

from compare import loads
from compare.measure import catch_up, cpu_seconds_of, measure, records, result
from compare.postgres_rows import MEMORY, Source, catch_up_with, output_of

LIMITS = MEMORY | {"cpu_us_each": 3}


def command_for(mode, event):
    row = event["after"] or event["before"]
    name = f"public.orders:{row['id']}"
    if mode == "stream":
        key, value = (json.dumps(each, separators=(",", ":")) for each in ({"id": row["id"]}, event))
        return ["XADD", "public.orders", "*", "key", key, "value", value]
    if not event["after"]:
        return ["DEL", name]
    if mode == "json":
        return ["SET", name, json.dumps(row, separators=(",", ":"))]
    return ["HSET", name, *(word for field in row.items() for word in field)]


def write_commands(mode, log, path):
    with open(path, "wb") as file:
        for event in records(log):
            if event["source"]["table"] == "orders":
                words = [str(word).encode() for word in command_for(mode, event)]
                file.write(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))


def empty(redis):
    """All but the positions."""
    redis.call("EVAL", "for _, key in ipairs(redis.call('KEYS', 'public.*')) do redis.call('DEL', key) end", 0)


def size_of(redis, mode):
    script = "return #redis.call('KEYS', 'public.orders:*')"
    return redis.call("XLEN", "public.orders") if mode == "stream" else redis.call("EVAL", script, 0)


def into_redis(mode, make_load, size, copy, bench):
    """The peer is the slower of the loader, and the source's own limit: the same pipeline into a file."""
    redis = bench.stack.enter_context(RedisServer(durable=False))
    source = Source(bench, load := make_load(bench.scaled(size)))
    rounds = [
        (
            source.pipeline(2 * number, redis.as_sink(mode=mode), not copy),
            source.to_file(2 * number + 1, follow=not copy),
        )
        for number in range(bench.rounds)
    ]
    load.run(source.database)
    wanted = load.changes if mode == "stream" else source.database.value("select count(*) from orders")
    ours, theirs, commands = [], [], bench.folder / "commands"
    for pipeline, to_file in rounds:
        limit = catch_up(to_file)["seconds"]
        if not ours:
            write_commands(mode, output_of(to_file), commands)
        output_of(to_file).unlink()
        empty(redis)
        before = cpu_seconds_of(redis.process.pid)
        ours.append(
            catch_up_with(pipeline, source=bench.near)
            | {"sink_cpu_seconds": cpu_seconds_of(redis.process.pid) - before}
        )
        assert size_of(redis, mode) == wanted, "the sink differs from the source"
        empty(redis)
        before = cpu_seconds_of(redis.process.pid)
        with open(commands, "rb") as ready, open(bench.folder / "piped", "w") as said:
            loader = measure(["redis-cli", "-p", redis.port, "--pipe"], stdin=ready, stdout=said)["seconds"]
        figures = {
            "loader_seconds": loader,
            "source_seconds": limit,
            "sink_cpu_seconds": cpu_seconds_of(redis.process.pid) - before,
        }
        assert size_of(redis, mode) == wanted, "the loader's keys differ from the source"
        theirs.append({"seconds": max(loader, limit), **figures})
    work = f"{'First copy into' if copy else 'To'} Redis, mode {mode}: {load.work}"
    return result(work, load.changes, "redis-cli --pipe, or the source's limit", ours, theirs, {"seconds": 0.8}, LIMITS)


def count_events(listener, counts):
    """The cheapest of receivers."""
    while True:
        with listener.accept()[0] as connection, connection.makefile("rb") as requests:
            length = 0
            for line in requests:
                if line.startswith(b"Content-Length:"):
                    length = int(line.split(b":")[1])
                elif line == b"\r\n":
                    counts.append(requests.read(length).count(b'"table":"orders"'))
                    connection.sendall(b"HTTP/1.1 204 No Content\r\n\r\n")


def to_http(bench):
    listener, counts = socket.create_server(("127.0.0.1", 0)), []
    threading.Thread(target=count_events, args=(listener, counts), daemon=True).start()
    sink = {"type": "http", "url": f"http://127.0.0.1:{listener.getsockname()[1]}/", "secret": "whsec_" + "A" * 44}
    source = Source(bench, load := loads.bulk(bench.scaled(1_000_000)))
    rounds = [(source.pipeline(2 * number, sink), source.to_file(2 * number + 1)) for number in range(bench.rounds)]
    load.run(source.database)
    ours, theirs = [], []
    for pipeline, to_file in rounds:
        counts.clear()
        ours.append(catch_up(pipeline))
        assert sum(counts) == load.changes, "the receiver did not get each change once"
        theirs.append(catch_up(to_file))
        output_of(to_file).unlink()
    return result(
        f"To HTTP, signed: {load.work}", load.changes, "the source's limit", ours, theirs, {"seconds": 0.8}, LIMITS
    )


ROWS = {
    "redis-backlog": partial(into_redis, "hash", loads.bulk, 1_000_000, False),
    "redis-copy": partial(into_redis, "hash", loads.table, 1_000_000, True),
    "redis-json-copy": partial(into_redis, "json", loads.table, 1_000_000, True),
    "redis-stream": partial(into_redis, "stream", loads.bulk, 1_000_000, False),
    "http-backlog": to_http,
}
