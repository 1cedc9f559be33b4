"""A large table is copied into Kafka between the changes of the others."""

import pytest
from postgres_source.helpers import await_log, expect_same
from postgres_source.test_slices import KEYLESS, kill_after_slices, load_table, writing

pytestmark = pytest.mark.heavy("kafka")


@pytest.mark.parametrize("setup", ["select", KEYLESS], ids=["key", "no key"])
def test_a_later_copy_resumes_and_lets_other_changes_through(broker, named, source, sink, setup):
    topic = broker.topic(1)
    capture = named(source=source.as_source(), sink=broker.endpoint(topic=topic))
    load_table(source, capture, setup)
    capture.call("resnapshot", "public.t")
    with writing(source):
        kill_after_slices(capture, 2)
        daemon = capture.start()
        await_log(daemon, "copied public.t")
    daemon.stop()
    capture.run()
    assert "resuming the copy" in daemon.log()
    records = [each.json() for each in broker.settled(topic) if each.value]
    order = "".join("p" if each["source"]["table"] == "pulse" else each["op"] for each in records)
    assert order.count("t") == 1
    assert "p" in order[order.index("r", order.index("t")) : order.rindex("r")]
    named(source=broker.as_source(topic), sink=sink.as_sink()).run()
    expect_same(source, sink, "t", "pulse")
