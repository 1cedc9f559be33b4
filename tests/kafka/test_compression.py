"""The source's memory does not follow the compression ratio."""

import json
import os
import resource

import pytest
from support.daemon import BINARY

from kafka.broker import event

pytestmark = pytest.mark.heavy("kafka")

CAP_MB = 220


def capped():
    """Options for a run that dies past the cap. A sanitizer reserves terabytes, so it has a limit of its own."""
    if b"__asan_init" in BINARY.read_bytes():
        return {
            "env": {
                "ASAN_OPTIONS": f"{os.environ.get('ASAN_OPTIONS', '')}:quarantine_size_mb=1:hard_rss_limit_mb={CAP_MB}"
            }
        }

    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (2 << 20, 2 << 20))  # each thread's stack counts as data
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_MB << 20, CAP_MB << 20))

    return {"preexec_fn": limit}


def send_padded(broker, topic, codec, sizes):
    """One record to a batch, each filled up with blanks."""
    producer = broker.producer(**{"compression.type": codec, "batch.num.messages": 1, "message.max.bytes": 1 << 29})
    for id, size in enumerate(sizes):
        producer.produce(topic, b" " * size + json.dumps(event("c", {"id": id})).encode(), partition=id % 2)
        if id % 20 == 0:
            producer.flush(60)
    assert producer.flush(60) == 0


def ids(output):
    return [json.loads(line)["after"]["id"] for line in output.splitlines()]


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_a_fetch_that_expands_past_the_cap_is_read_in_parts(broker, named, codec):
    topic = broker.topic(2)
    send_padded(broker, topic, codec, [1_000_000] * 500)
    read = ids(named(source=broker.as_source(topic), sink={"type": "stdout"}).run(**capped()).stdout)
    assert sorted(read, key=lambda id: id % 2) == [*range(0, 500, 2), *range(1, 500, 2)]


@pytest.mark.parametrize("codec", ["gzip", "lz4", "zstd"])
def test_one_batch_past_the_limit_is_refused(broker, named, codec):
    topic, limit = broker.topic(2), "properties.receive.message.max.bytes"
    send_padded(broker, topic, codec, [10, 40_000_000])
    made = named(source=broker.as_source(topic, **{limit: 5_000_000}), sink={"type": "stdout"})
    done = made.run(exit=78, **capped())
    assert f"topic {topic} partition 1" in done.stderr and f"limit of 5000000 bytes: raise {limit}" in done.stderr
    assert sorted(ids(done.stdout + made.edit(source={limit: 150_000_000}).run().stdout)) == [0, 1]
