"""Views over topics."""

import pytest
from support.daemon import metric
from support.postgres import free_port

from kafka.broker import declared, event

pytestmark = pytest.mark.heavy("kafka")


def test_a_join_of_two_topics_counts_a_repeated_event_once(broker, named, sink):
    orders, customers = broker.topic(2), broker.topic()
    schema = declared("orders", customer="INT") + declared("customers", name="STRING")
    query = "SELECT c.id, name, count(o.id) AS n FROM customers c LEFT JOIN orders o ON o.customer = c.id GROUP BY c.id"
    made = named(
        source=broker.as_source(f"{orders};{customers}", schema=schema),
        view=[{"name": "public.v", "query": query}],
        sink=sink.as_sink(),
    )
    for id in 1, 2, 3, 1:
        broker.send(orders, event("c", {"id": id, "customer": 7}, table="orders"), partition=id % 2)
    daemon = made.start()
    broker.send(customers, *(event("c", {"id": id, "name": "Ada"}, table="customers") for id in (7, 8)))
    daemon.wait_for(lambda: sink.value("select to_regclass('v')") and sink.sql("select sum(n) from v") == [(3,)])
    daemon.stop()
    broker.send(orders, event("u", {"id": 2, "customer": 8}, table="orders"))
    broker.send(orders, event("d", None, {"id": 1}, table="orders"), partition=1)
    broker.send(customers, event("r", {"id": 8, "name": "Alan"}, table="customers"))
    made.run()
    assert sink.sql("select * from v order by id") == [(7, "Ada", 1), (8, "Alan", 1)]


def test_a_partition_that_is_read_later_is_not_late_and_an_idle_one_holds_nothing_up(broker, named, sink):
    def clicks(*minutes, each=1):
        return [event("c", {"id": 0, "at": f"2031-01-01 00:{minute:02}:00"}) for minute in minutes for _ in range(each)]

    def counts():
        return sink.value("select to_regclass('v')") and sink.sql("select n from v order by window_end")

    topic, port = broker.topic(3), free_port()
    schema = [{"table": "public.t", "columns": {"id": "INT", "at": "TIMESTAMP(3)"}, "watermark": "`at`"}]
    query = """SELECT window_end, count(*) AS n
               FROM TABLE(TUMBLE(TABLE t, DESCRIPTOR(`at`), INTERVAL '10' MINUTE)) GROUP BY window_end"""
    for partition in 0, 1:
        broker.send(topic, *clicks(1, 11, 21, each=2000), partition=partition)
    daemon = named(
        source=broker.as_source(topic, schema=schema),
        view=[{"name": "public.v", "query": query, "emit": "final"}],
        sink=sink.as_sink(**{"tables.exclude": "public.t"}),
    ).start("--listen", f"127.0.0.1:{port}")
    daemon.wait_for(lambda: counts() == [(4000,), (4000,)])
    broker.send(topic, *clicks(22, 30), partition=1)
    daemon.wait_for(lambda: counts() == [(4000,), (4000,), (4001,)])
    broker.send(topic, *clicks(2, 40), partition=2)
    daemon.wait_for(lambda: counts() == [(4000,), (4000,), (4001,), (1,)])
    assert metric(port, 'tailrace_view_late_rows_total{view="public.v"}') == 1
