"""Connections to the broker that fall silent without closing."""

import socket

import pytest
from support.proxy import Proxy

from kafka.broker import event

pytestmark = pytest.mark.heavy("kafka")

# Kafka's numbers for its requests.
REQUESTS = {
    "reading": {"Fetch": 1, "ListOffsets": 2, "OffsetCommit": 8, "OffsetFetch": 9},
    "joining": {"JoinGroup": 11, "SyncGroup": 14},
    "writing": {"Produce": 0, "InitProducerId": 22, "AddPartitionsToTxn": 24, "EndTxn": 26, "TxnOffsetCommit": 28},
}


class Trap(Proxy):
    """Lets the first request of each of these kinds through to the broker, and nothing more on its connection."""

    def __init__(self, broker, kinds=()):
        super().__init__(broker.proxied_port, port=broker.proxy_port)
        self.kinds = set(kinds)

    def forward(self, end):
        try:
            head = b"" if end in self.left else end.recv(1 << 16, socket.MSG_PEEK)
        except OSError:
            head = b""
        # On a busy machine, several requests arrive together.
        sent = set()
        while len(head) >= 6:
            sent.add(int.from_bytes(head[4:6]))
            head = head[4 + int.from_bytes(head[:4]) :]
        server = self.peers[end]
        super().forward(end)
        if sent & self.kinds:
            self.kinds -= sent
            self.silenced.add(server)


def copier(broker, named, **sink):
    first, second = broker.topic(), broker.topic()
    quick = {"properties.bootstrap.servers": f"127.0.0.1:{broker.proxy_port}", "connect.timeout": "2s"}
    source = broker.as_source(first, **quick, **{"properties.session.timeout.ms": 2000, "connect.max-retries": 20})
    made = named(source=source, sink=broker.endpoint(topic=second, **quick, **sink))

    def send(*ids):
        broker.send(first, *(event("c", {"id": id}) for id in ids))

    return made, send, lambda: [record.json()["after"]["id"] for record in broker.read(second)]


@pytest.mark.parametrize("stage", REQUESTS)
def test_a_request_that_gets_no_answer_is_made_again(broker, named, stage):
    made, send, delivered = copier(broker, named)
    send(1, 2)
    with Trap(broker, REQUESTS[stage].values()) as proxy:
        daemon = made.start()
        daemon.wait_for(lambda: 2 in delivered())
        send(3)
        daemon.wait_for(lambda: 3 in delivered())
        daemon.stop()
    assert delivered() == [1, 2, 3] and not proxy.kinds


@pytest.mark.parametrize("guarantee", ["exactly-once", "at-least-once"])
def test_a_broker_that_hangs_is_reported_and_waited_for(broker, named, guarantee):
    made, send, delivered = copier(broker, named, **{"sink.delivery-guarantee": guarantee})
    send(1)
    with Trap(broker) as proxy:
        daemon = made.start()
        daemon.wait_for(lambda: delivered() == [1])
        proxy.allowance = 0
        proxy.silence()
        send(2)
        daemon.wait_for(lambda: "trying again" in daemon.log(), timeout=30)
        proxy.allowance = float("inf")
        send(3)
        daemon.wait_for(lambda: 3 in delivered())
        daemon.stop()
    assert (delivered() if guarantee == "exactly-once" else list(dict.fromkeys(delivered()))) == [1, 2, 3]
