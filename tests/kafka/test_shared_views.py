"""Members of a consumer group that each keep their partitions' share of a view."""

import json
import random

import pytest
from support.daemon import metric
from support.postgres import free_port

from kafka.broker import event
from kafka.load import Load
from kafka.test_exactly_once import impatient, last_share

pytestmark = pytest.mark.heavy("kafka")

SCHEMA = [
    {
        "table": "public.orders",
        "columns": {"customer": "INT", "id": "INT", "total": "INT"},
        "primary-keys": ["customer", "id"],
        "partitioned-by": "customer",
    },
    {
        "table": "public.customers",
        "columns": {"id": "INT", "level": "INT"},
        "primary-keys": "id",
        "partitioned-by": "id",
    },
]
VIEWS = {
    "spent": "SELECT customer, count(*) AS n, max(total) AS most FROM orders GROUP BY customer",
    "joined": "SELECT c.id, level, sum(total) AS total FROM customers c LEFT JOIN orders o ON o.customer = c.id GROUP BY c.id",
    "best": "SELECT DISTINCT ON (customer) customer, id FROM orders ORDER BY customer, total DESC, id",
}


def blocks(broker, topics, sink):
    return {
        "source": impatient(broker, ";".join(topics), schema=SCHEMA),
        "view": [{"name": f"public.{name}", "query": query} for name, query in VIEWS.items()],
        "sink": sink.as_sink(),
        "settings": {"name": broker.name()},
    }


def test_two_members_share_views_through_a_kill(broker, named, sink):
    orders, customers = topics = [broker.topic(3, **{"retention.ms": "-1"}) for _ in range(2)]
    file, producer, port = blocks(broker, topics, sink), broker.producer(), free_port()

    def send(topic, customer, message):
        producer.produce(topic, json.dumps(message), partition=customer % 3)

    def step(rng):
        customer = rng.randrange(12)
        row = {"customer": customer, "id": rng.randrange(5), "total": rng.randrange(100)}
        send(orders, customer, event(*rng.choice([("d", None, row), ("u", row), ("u", row)]), table="orders"))
        send(customers, customer, event("u", {"id": customer, "level": rng.randrange(9)}, table="customers"))
        producer.flush()

    def agrees(daemon):
        """The tables go to the sink too, in the same commits, so PostgreSQL can compute the views at any moment."""
        sent = "select sum(split_part(value, ' ', 2)::int) from tailrace.positions where key like 'kafka:%'"
        daemon.wait_for(
            lambda: sink.value("select to_regclass('best') is not null and to_regclass('customers') is not null")
        )
        goal = sink.value(sent) + 60
        daemon.wait_for(lambda: sink.value(sent) > goal)
        for name, query in VIEWS.items():
            assert sink.sql(f"(table {name} except all ({query})) union all (({query}) except all table {name})") == []

    step(random.Random(3))
    stamp = {"tailrace.truncate": "1 1 3 public.orders"}
    for partition in range(3):
        broker.send(
            orders, event("u", {"customer": partition, "id": 9, "total": 999}, table="orders"), partition=partition
        )
        broker.send(orders, event("t", table="orders"), partition=partition, headers=stamp)
    alone = named(**file)
    first = alone.start()
    with Load(step):
        agrees(first)
        second = named(**file).start("--listen", f"127.0.0.1:{port}")
        second.wait_for(lambda: {last_share(first), last_share(second)} == {"2 of 6", "4 of 6"})
        agrees(second)
        assert "rebuilding the views' state" in second.log()
        assert metric(port, 'tailrace_view_bytes{view="public.joined"}') > 0
        second.kill()
        first.wait_for(lambda: last_share(first) == "6 of 6")
        agrees(first)
        first.kill()
        again = alone.start()
        agrees(again)
        assert "rebuilding" not in again.log()


def test_a_topic_that_lets_records_expire_is_not_shared_and_the_first_member_keeps_its_state(broker, named, sink):
    orders, _ = topics = [broker.topic(2) for _ in range(2)]
    file = blocks(broker, topics, sink)

    def order(id):
        broker.send(orders, event("c", {"customer": 1, "id": id, "total": 1}, table="orders"))
        first.wait_for(lambda: sink.value("select to_regclass('spent')") and sink.sql("select n from spent") == [(id,)])

    first = named(**file).start()
    order(1)
    second = named(**file).start()
    second.wait(exit=78)
    assert "give it retention.ms=-1" in second.log()
    order(2)
    assert "rebuilding" not in first.log()
    first.stop()
    broker.expire(orders)
    assert "records have expired" in named(**file).run(exit=78).stderr
