"""Real Debezium, Kafka Connect and Flink as the other end."""

import json
from decimal import Decimal
from pathlib import Path

import pytest
from support.daemon import Pipeline
from support.manual import RECIPES, Reader, blocks
from support.postgres import Database

from kafka import java
from kafka.load import Load, counter_updates, histories, versions

pytestmark = pytest.mark.heavy("kafka")

COMMON_TYPES = (Path(__file__).parent / "common_types.sql").read_text()
CHANGES = [
    "select add_kinds(10)",
    "update kinds set c_int4 = 7 where id = 11",  # its large value is not sent
    "update kinds set id = 22 where id = 12",
    "delete from kinds where id = 13",
]
RECORDS = 3 + 3 + 1 + 3 + 2

# Debezium's settings, and the columns of which they themselves lose digits.
MODES = {
    "default": ({}, []),
    "bare": ({"converter.schemas.enable": "false"}, []),
    "strings": (
        {"decimal.handling.mode": "string", "time.precision.mode": "isostring", "binary.handling.mode": "hex"},
        [],
    ),
    "micro": ({"time.precision.mode": "adaptive_time_microseconds", "binary.handling.mode": "base64-url-safe"}, []),
    "nano": ({"time.precision.mode": "nanoseconds"}, []),
    "lossy": (
        {"decimal.handling.mode": "double", "time.precision.mode": "connect", "binary.handling.mode": "base64"},
        ["c_wide", "c_time", "c_timestamp"],
    ),
}
# Debezium's topics get another name after its records are made, so that ours can have the same prefix.
ASIDE = {
    "transforms": "aside",
    "transforms.aside.type": "org.apache.kafka.connect.transforms.RegexRouter",
    "transforms.aside.regex": "(.*)",
    "transforms.aside.replacement": "real.$1",
}
# What a user declares for messages with no schema of their own.
DECLARED = """id INT NOT NULL; c_bool BOOLEAN; c_int2 SMALLINT; c_int4 INT; c_int8 BIGINT; c_float4 FLOAT; c_float8 DOUBLE;
    c_numeric DECIMAL(12, 2); c_wide DECIMAL(38, 10); c_free DECIMAL(20, 5); c_text STRING; c_varchar VARCHAR(20);
    c_char CHAR(5); c_bytea BYTES; c_date DATE; c_time TIME(6); c_time3 TIME(3); c_timetz STRING; c_timestamp TIMESTAMP(6);
    c_timestamp3 TIMESTAMP(3); c_timestamptz TIMESTAMP_LTZ(6); c_interval BIGINT; c_uuid STRING; c_json STRING;
    c_jsonb STRING; c_enum STRING; c_inet STRING; c_ints ARRAY<INT>; c_texts ARRAY<STRING>; c_required STRING; c_large STRING"""


@pytest.fixture(scope="module")
def captured(broker, postgres, tmp_path_factory):
    """One table's snapshot and changes, from Debezium in each mode and from tailrace set up alike."""
    database, folder = postgres.database(), tmp_path_factory.mktemp("debezium")
    database.sql(COMMON_TYPES, "select add_kinds(0)", "create publication dbz_publication for table kinds")
    ours = []
    for mode, (settings, _) in MODES.items():
        broker.topic(3, f"real.{mode}.public.kinds")
        keys = {f"debezium-json.{key}": value for key, value in settings.items() if key.endswith(".mode")}
        keys |= {"topic.prefix": mode, "topic.creation.partitions": 3}
        keys["debezium-json.include-schema.enabled"] = mode != "bare"
        source = database.as_source(**{"slot.name": f"ours_{mode}"})
        settings = {"name": broker.name(), "compatibility": "debezium"}
        ours.append(Pipeline(folder / mode, source=source, sink=broker.endpoint(**keys), pipeline=settings))

    connectors = {mode: {**settings, **ASIDE} for mode, (settings, _) in MODES.items()}
    with java.Debezium(broker, database, folder, connectors) as debezium:
        run_together(ours)
        debezium.wait_until_streaming()
        database.sql(*CHANGES)
        run_together(ours)
        for mode in MODES:
            debezium.wait_for(lambda mode=mode: len(broker.read(f"real.{mode}.public.kinds")) == RECORDS, mode)
    yield database
    database.release()


def run_together(pipelines):
    for daemon in [each.start("--until-caught-up") for each in pipelines]:
        daemon.wait()


def columns_of(database):
    return dict(
        database.sql(
            "select attname, format_type(atttypid, atttypmod) from pg_attribute where attrelid = 'kinds'::regclass and attnum > 0"
        )
    )


@pytest.mark.parametrize("mode", MODES)
def test_debeziums_records_give_an_equal_table(broker, named, captured, sink, mode):
    keys = {}
    if mode == "bare":
        columns = dict(each.split(None, 1) for each in DECLARED.split(";"))
        keys = {
            "schema": [{"table": "public.kinds", "columns": columns}],
            "debezium-json.decimal.handling.mode": "precise",
        }
    if mode in ("strings", "micro", "lossy"):  # these are plain strings, whatever the schema
        keys["debezium-json.binary.handling.mode"] = MODES[mode][0]["binary.handling.mode"]
    named(source=broker.as_source(f"real.{mode}.public.kinds", **keys), sink=sink.as_sink()).run()

    # Debezium does not name PostgreSQL's types, so each value is read as the source's type.
    sink.sql("create type mood as enum ('sad', 'ok', 'happy')")
    arrived, different = columns_of(sink), {}
    assert list(arrived) == list(columns_of(captured))
    for name, type in columns_of(captured).items():
        ours = theirs = {"numeric": f"trim_scale({name}::numeric)", "interval": f"justify_hours({name})"}.get(
            type, f"{name}::{type}"
        )
        if type == "interval" and arrived[name] == "bigint":
            ours = f"justify_hours({name} * interval '1 microsecond')"
        elif type == "interval":
            ours = f"justify_hours({name}::interval)"
        elif type == "bytea" and arrived[name] != type:
            ours = f"decode({name}, 'hex')" if mode == "strings" else f"decode(translate({name}, '-_', '+/'), 'base64')"
        rows = sink.rows(f"select id, {ours} from kinds"), captured.rows(f"select id, {theirs} from kinds")
        if rows[0] != rows[1] and name not in MODES[mode][1]:
            different[name] = rows
    assert not different


def comparable(record):
    value = record.value and json.loads(record.value, parse_float=Decimal)
    if value:
        envelope = value.get("payload", value)
        aside = ["ts_ms", "ts_us", "ts_ns"]
        for name in aside:
            envelope[name] = "clock" if envelope[name] else None
        # Each took its own snapshot, at its own moment.
        aside += ["version", *(["lsn", "txId", "sequence"] if envelope["op"] == "r" else [])]
        for name in aside:
            envelope["source"][name] = type(envelope["source"][name]).__name__
    return {"partition": record.partition, "key": record.key, "value": value}


def differences(ours, theirs, path=""):
    if isinstance(ours, dict) and isinstance(theirs, dict) and list(ours) == list(theirs):
        return [each for key in ours for each in differences(ours[key], theirs[key], f"{path}.{key}")]
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        return [
            each for i, pair in enumerate(zip(ours, theirs, strict=True)) for each in differences(*pair, f"{path}[{i}]")
        ]
    return [] if repr(ours) == repr(theirs) else [f"{path}: {ours!r:.300} is not Debezium's {theirs!r:.300}"]


@pytest.mark.parametrize("mode", MODES)
def test_our_records_equal_debeziums(broker, captured, mode):
    ours, theirs = (list(map(comparable, broker.settled(f"{side}{mode}.public.kinds"))) for side in ("", "real."))
    assert len({record["partition"] for record in theirs}) > 1
    assert not (found := differences(ours, theirs)), "\n".join(found)


def test_taking_over_debeziums_slot_under_load_loses_nothing(broker, tmp_path):
    """By the recipe, whose file and commands it runs."""
    topic = broker.topic(3, "shop.public.t")
    connector = {"shop": {"slot.name": "debezium"}}
    with Reader(tmp_path, {9092: broker.port}) as reader:
        source = Database(reader.server, "shop")
        step = counter_updates(source, 50)
        source.sql("create publication dbz_publication for table t", "alter table t owner to app")
        with java.Debezium(broker, source, tmp_path, connector) as debezium:
            debezium.wait_until_streaming()
            with Load(step):
                debezium.wait_for(lambda: len(broker.read(topic)) > 300, "Debezium's records")
                debezium.stop()
                count = len(broker.read(topic))
                reader.follow(blocks(RECIPES / "from-debezium.md"))
                reader.daemon.wait_for(lambda: len(broker.read(topic)) > count + 300)
        reader.stop()
        reader.shell("tailrace run takeover.yaml --until-caught-up")
        rows = source.sql("select * from t")

    records = broker.settled(topic)
    assert len({(record.key, record.partition) for record in records}) == 50
    seen = versions(record.json()["payload"]["after"] for record in records)
    # What Debezium sent but had not confirmed to the slot comes again, as after its own restart.
    assert {id: list(dict.fromkeys(each)) for id, each in seen.items()} == histories(rows)
    assert {id: each[-1] for id, each in seen.items()} == dict(rows)


def write_kinds(broker, named, source, **keys):
    topic = broker.name()
    source.sql(COMMON_TYPES, "alter table kinds replica identity full", "select add_kinds(0)")
    made = named(source=source.as_source(), sink=broker.endpoint(topic=topic, **keys))
    made.run()
    source.sql("update kinds set c_int4 = 7 where id = 1", "delete from kinds where id = 3")
    made.run()
    return broker.settled(topic)


# Of the first two rows.
DIGITS = {
    "c_int8": (1234567890123, -9223372036854775808),
    "c_float4": (1.5, -3.4e38),
    "c_float8": (2.25, 1e-300),
    "c_numeric": ("1234.50", "-0.01"),
    "c_wide": ("1234567890123456789012345678.0123456789", "-0.0000000001"),
    "c_free": ("3.14159", "-100"),
    "c_bytea": ("00ff10fb", ""),
    "c_date": ("2031-04-05", "1969-12-31"),
    "c_time": ("06:07:08.123456", "00:00:00"),
    "c_timestamp": ("2031-04-05T06:07:08.123456", "1969-12-31T23:59:59.999999"),
    "c_timestamptz": ("2031-04-05T04:07:08.123456Z", "1970-01-01T00:00:00Z"),
    "c_ints": ([1, 2, None], []),
}


def test_kafka_connect_reads_every_digit(broker, named, source):
    records = write_kinds(broker, named, source, **{"debezium-json.include-schema.enabled": True})
    lines = [part for record in records for part in (record.key, record.value)]
    read = [json.loads(line) for line in java.run("ConnectReader", lines=lines)]
    keys, values = read[0::2], read[1::2]
    assert [(key["id"], value["op"]) for key, value in zip(keys, values, strict=True)] == [
        (1, "r"),
        (2, "r"),
        (3, "r"),
        (1, "u"),
        (3, "d"),
    ]
    for name, expected in DIGITS.items():
        assert [value["after"][name] for value in values[:3]] == [*expected, None], name


def test_flink_reads_our_records(broker, named, source):
    records = write_kinds(broker, named, source)
    columns = dict(each.split(None, 1) for each in DECLARED.split(";"))
    columns |= {"c_interval": "STRING"}
    del columns["c_text"]
    row = "ROW<" + ", ".join(f"{name} {type}" for name, type in columns.items()) + ">"
    lines = java.run("FlinkReader", row, "ISO_8601", lines=[record.value for record in records])
    rows = [dict(zip(["kind", *columns], line.split("\t"), strict=True)) for line in lines]
    assert [(row["kind"], row["id"]) for row in rows] == [
        ("+I", "1"),
        ("+I", "2"),
        ("+I", "3"),
        ("-U", "1"),
        ("+U", "1"),
        ("-D", "3"),
    ]
    # As Flink shows them. Its reader keeps whole seconds of a TIME.
    shown = {
        **{name: DIGITS[name] for name in ("c_int8", "c_numeric", "c_wide", "c_bytea", "c_timestamp")},
        "c_float4": ("1.5", "-3.4E38"),
        "c_float8": ("2.25", "1.0E-300"),
        "c_date": (22374, -1),
        "c_time": (22028000, 0),
        "c_timestamptz": ("2031-04-05T04:07:08.123456", "1970-01-01T00:00"),
        "c_ints": ("[1,2,null]", "[]"),
        "c_json": ('{"b": 1,  "a": [1, 2]}', "null"),
    }
    for name, expected in shown.items():
        assert [row[name] for row in rows[:3]] == [*map(str, expected), "null"], name
    assert [row["c_int4"] for row in rows[3:5]] == ["123456", "7"]
