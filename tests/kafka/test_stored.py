"""The offsets and the positions topic that each release stored are understood by this one."""

import sqlite3

import pytest
from released.server_jobs import HERE, reading_job, restore_kafka, send, writing_job

pytestmark = pytest.mark.heavy("kafka")


@pytest.mark.parametrize("saved", sorted(HERE.glob("[0-9]*/kafka.json")), ids=lambda path: path.parent.name)
def test_jobs_go_on_after_an_upgrade(saved, broker, tmp_path):
    restore_kafka(saved, tmp_path, broker)
    send(broker, 3)
    reading_job(tmp_path, broker).run()
    assert sqlite3.connect(tmp_path / "out.db").execute("select id from t").fetchall() == [(1,), (2,), (3,)]
    writing_job(tmp_path, broker, 3).run()
    assert [each.json()["after"] for each in broker.settled("released.out")] == [{"id": 3}]
    for removal in broker.admin.delete_topics(["released", "released.out", "released.positions"]).values():
        removal.result()
