"""With `compatibility: debezium`, the records are those of the real connector."""

import json
import subprocess

import pytest
from bench.compare.measure import java
from support.daemon import wait_for
from support.mysql import DEBEZIUM, Server

COLUMNS = {
    "tinyint": "-128",
    "tinyint unsigned": "255",
    "tinyint(1)": "2",
    "smallint unsigned": "65535",
    "mediumint": "-5",
    "int not null default 7": "1",
    "int unsigned": "4294967295",
    "bigint unsigned": "9223372036854775807",
    "decimal(10, 2)": "-1.50",
    "decimal(65, 30)": "12345678901234567890123456789012345.5",
    "float": "0.5",
    "double": "1e20",
    "bit(1)": "b'1'",
    "bit(10)": "b'1000000011'",
    "year": "2031",
    "date": "'2031-04-05'",
    "time": "'-100:02:03'",
    "time(6)": "'01:02:03.000004'",
    "datetime": "'2031-04-05 06:07:08'",
    "datetime(6)": "'2031-04-05 06:07:08.000009'",
    "timestamp null": "'2031-04-05 06:07:08'",
    "timestamp(3) null": "'2031-04-05 06:07:08.120'",
    "char(5)": "'é'",
    "varchar(9) not null default 'it'": "'😀'",
    "text character set latin1": "'é'",
    "binary(3)": "x'0100'",
    "blob": "x'ff'",
    "enum('a', 'b')": "'b'",
    "set('x', 'y')": "'x,y'",
    "json": """'{"a": [1, 2.5, "x"]}'""",
    "geometry": "st_geomfromtext('linestring(0 0, 1 1)', 3857)",
    "point": "point(1, 2)",
}


def comparable(line):
    """Leaves out the release's number, and the times at which the record was made."""
    record = json.loads(line)
    if not record:
        return None
    payload = record["payload"]
    del payload["source"]["version"]
    for holder in (payload, payload["source"]) if payload["op"] == "r" else (payload,):
        assert holder.pop("ts_ms") and holder.pop("ts_us") and holder.pop("ts_ns")
    # In a snapshot, and only there, Debezium leaves out the zeros that end a TIMESTAMP's fraction.
    return json.loads(json.dumps(record).replace(".12Z", ".120Z"))


# Tables for their keys: one in another order than its columns, one that is only a unique index, and none.
KEYED = {
    "pair": "a varchar(5), b decimal(5, 2), c datetime(3), d binary(2), primary key (d, c, b, a)",
    "uniq": "a varchar(5) not null, b decimal(5, 2), c datetime(3), d binary(2), unique (a)",
    "loose": "a varchar(5), b decimal(5, 2), c datetime(3), d binary(2), unique (a)",
    "bare": "a varchar(5), b decimal(5, 2), c datetime(3), d binary(2)",
}


@pytest.fixture
def server():
    """The test runs in turn with Kafka's, and not with those that share a MySQL."""
    with Server("mysql") as running:
        yield running


@pytest.mark.heavy("kafka")
def test_the_records_and_their_keys_equal_debeziums(db, broker, pipeline, tmp_path):
    values = ", ".join(COLUMNS.values())
    db.sql(
        f"create table t (id int primary key, {', '.join(f'c{n} {name}' for n, name in enumerate(COLUMNS))})",
        f"insert into t values (1, {values}); insert into t (id) values (2), (3)",
        *(f"create table {name} ({columns})" for name, columns in KEYED.items()),
        *(f"insert into {name} values ('é', 1.5, '2031-04-05', x'01')" for name in KEYED),
    )
    changes = [
        f"insert into t values (4, {values}), (5, {values}); update t set c0 = 1 where id = 2; delete from t where id = 1",
        *(f"update {name} set a = 'new'; delete from {name}" for name in KEYED),
        "insert into bare (a) values ('last.')",
    ]
    topic = broker.topic()
    sink = {"type": "kafka", "properties.bootstrap.servers": broker.address, "topic": topic}
    ours = pipeline(
        source=db.as_source(),
        sink={**sink, "debezium-json.include-schema.enabled": True},
        pipeline={"name": "bench", "compatibility": "debezium"},
    )
    ours.run()
    settings = {"snapshot.mode": "initial", "converter.schemas.enable": "true", "tombstones.on.delete": "true"}
    command = java("DebeziumToFile", DEBEZIUM, tmp_path, "-Xmx400m", "-XX:TieredStopAtLevel=1", "-Dkeys=true")
    output = tmp_path / "theirs.tsv"
    with subprocess.Popen(
        [*command, "999", output, *db.debezium_settings(settings)], stdout=subprocess.DEVNULL
    ) as debezium:
        try:
            streaming = "select 1 from information_schema.processlist where command like 'Binlog Dump%' and time < 2"
            wait_for(lambda: not db.sql(streaming), "the daemon's stream to end")
            wait_for(lambda: debezium.poll() is not None or db.sql(streaming), "Debezium to stream", timeout=200)
            db.sql(*changes)
            wait_for(lambda: b"last." in output.read_bytes() and output.read_bytes().endswith(b"\n"), "the last record")
        finally:
            debezium.kill()
    ours.run()
    sent = [(record.key or b"null", record.value or b"null") for record in broker.settled(topic)]
    theirs = [line.split(b"\t") for line in output.read_bytes().splitlines()]
    assert [key for key, _ in sent] == [key for key, _ in theirs]
    assert list(differences(*([comparable(value) for _, value in side] for side in (sent, theirs)))) == []


def differences(ours, theirs, path=()):
    if isinstance(ours, dict) and isinstance(theirs, dict) and list(ours) == list(theirs):
        for key in ours:
            yield from differences(ours[key], theirs[key], (*path, ours.get("field"), key))
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for pair in zip(ours, theirs, strict=True):
            yield from differences(*pair, path)
    elif ours != theirs:
        yield f"{'.'.join(filter(None, path))}: {ours} and not {theirs}"
