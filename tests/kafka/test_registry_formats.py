"""Avro and Protobuf in topics, beside Confluent's own serializers and against the registry of tests/support."""

import base64
import datetime
import json
import subprocess
import uuid
from decimal import Decimal
from pathlib import Path

import pytest
from formats.events import afters, append, insert, parse
from formats.test_avro_files import EVERY_TYPE, EXPECTED, MOMENT, WRITTEN, logical, record
from support.registry import Registry

pytestmark = pytest.mark.heavy("kafka")

KINDS = (Path(__file__).parent / "common_types.sql").read_text()
ENVELOPES = ["debezium-avro-confluent", "debezium-protobuf-confluent"]
DEBEZIUM = {"compatibility": "debezium"}


@pytest.fixture
def ends(broker, registry):
    """The options that a source and a sink share, for a new topic."""

    def make(format, partitions=1, **config):
        topic = broker.topic(partitions, **config)
        return {"topic": topic, "value.format": format, "schema-registry.url": registry.url}

    return make


@pytest.fixture
def printer(broker, named):
    return lambda shared, **blocks: named(source=broker.as_source(**shared), sink={"type": "stdout"}, **blocks)


@pytest.fixture
def writer(broker, named):
    def make(shared, *lines, source=None, **blocks):
        source = {"type": "file", "path": "in.jsonl", **(source or {})}
        return append(named(source=source, sink=broker.endpoint(**shared), **blocks), *lines)

    return make


def changes(done):
    return [(each["op"], each["before"], each["after"]) for each in parse(done.stdout)]


def test_we_read_confluents_avro_with_keys_references_and_tombstones(broker, registry, confluent, ends, printer):
    shared = ends("avro-confluent")
    topic, url = shared["topic"], registry.url
    schema = {**EVERY_TYPE, "fields": [*EVERY_TYPE["fields"], {"name": "home", "type": "geo.Address"}]}
    schema["fields"].append({"name": "left_out", "type": "string", "default": "usual"})
    references = {"geo.Address": record("geo.Address", city="string")}
    row = {**WRITTEN, "home": {"city": "Oslo"}}
    (value,) = confluent.write_avro(url, topic, schema, [row], references=references)
    key_schema = record("Key", id=logical("string", "uuid"), instant_us=logical("long", "timestamp-micros"))
    (key,) = confluent.write_avro(url, topic, key_schema, [{name: row[name] for name in ("id", "instant_us")}], "key")
    broker.send(topic, value, key=key)
    made = printer(shared)
    (read,) = parse(made.run().stdout)
    assert read["after"] == {**EXPECTED, "home": {"city": "Oslo"}, "left_out": "usual"}
    assert read["source"]["primary_keys"] == ["id", "instant_us"]
    broker.send(topic, None, key=key)
    assert changes(made.run()) == [("d", {name: EXPECTED[name] for name in ("id", "instant_us")}, None)]


PROTO_FILES = {
    "geo.proto": 'syntax = "proto3"; package geo; message Address { string city = 1; }',
    "shop.proto": """
        syntax = "proto3"; package shop;
        import "geo.proto"; import "confluent/type/decimal.proto";
        import "google/type/date.proto"; import "google/type/timeofday.proto";
        import "google/protobuf/timestamp.proto"; import "google/protobuf/duration.proto";
        import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto";
        import "google/protobuf/empty.proto";
        message Key { int64 id = 1; }
        message Outer { message Row {
            enum Mood { SAD = 0; GLAD = 5; }
            int64 id = 90; sint32 zig = 2; uint64 big = 3; fixed32 four = 4; sfixed64 eight = 5; int32 minus = 22;
            float single = 6; bytes raw = 7; Mood mood = 8; optional bool flag = 9; string text = 10;
            oneof pay { string card = 11; int32 points = 12; }
            repeated double list = 13; map<int32, geo.Address> homes = 14; Row next = 15;
            google.protobuf.Timestamp at = 16; google.protobuf.Duration took = 17;
            google.protobuf.Int32Value wrapped = 18; google.protobuf.Struct extra = 19;
            google.type.Date day = 20; google.type.TimeOfDay time = 21;
            confluent.type.Decimal money = 23; google.protobuf.Empty mark = 24;
        } }""",
}
PROTO_SAME = {"id": 7, "zig": -3, "big": 2**64 - 1, "four": 2**32 - 1, "eight": -1, "minus": -1, "raw": "AP8="}
PROTO_SAME |= {"mood": "GLAD", "flag": False, "text": "é", "points": 0, "wrapped": 0, "mark": {}, "single": 0.5}
PROTO_SAME |= {"list": [1.5, 2], "homes": {"-1": {"city": "Oslo"}}, "at": "2031-04-05T06:07:08.123456789Z"}
PROTO_SAME |= {"extra": {"a": [1, None, "x", {"b": True}]}}
PROTO_ZEROS = dict.fromkeys(["id", "zig", "big", "four", "eight", "minus", "single"], 0)
PROTO_ZEROS |= {"raw": "", "mood": "SAD", "text": "", "list": [], "homes": {}}
PROTO_ZEROS |= dict.fromkeys("flag card points next at took wrapped extra day time money mark".split())


def test_we_read_confluents_protobuf(broker, registry, confluent, ends, printer):
    shared = ends("protobuf-confluent")
    topic, url = shared["topic"], registry.url
    row = {**PROTO_SAME, "took": "-1.5s", "day": {"year": 2031, "month": 4, "day": 5}, "next": {"id": 8}}
    row |= {"time": {"hours": 6, "nanos": 5}, "money": {"value": "+w==", "scale": 2}}
    values = confluent.write_protobuf(url, topic, PROTO_FILES, "shop.Outer.Row", [row, {}])
    keys = confluent.write_protobuf(url, topic, PROTO_FILES, "shop.Key", [{"id": 7}, {}], "key")
    # A registry hands out the text of a schema, where that serializer registers its descriptor.
    registry.add("geo", PROTO_FILES["geo.proto"], schemaType="PROTOBUF")
    references = [{"name": "geo.proto", "subject": "geo", "version": 1}]
    as_text = registry.add("text", PROTO_FILES["shop.proto"], schemaType="PROTOBUF", references=references)
    for key, value in zip([*keys, keys[0], keys[1]], [*values, as_text + values[0][5:], None], strict=True):
        broker.send(topic, value, key=key)
    full = {**PROTO_ZEROS, **PROTO_SAME, "took": "PT-1.5S", "day": "2031-04-05", "time": "06:00:00.000000005"}
    full |= {"money": Decimal("-0.05"), "next": {**PROTO_ZEROS, "id": 8}}
    assert changes(printer(shared).run()) == [
        ("c", None, full),
        ("c", None, PROTO_ZEROS),
        ("c", None, full),
        ("d", {"id": 0}, None),
    ]


@pytest.fixture
def captured(broker, named, source, ends):
    """Pipelines from PostgreSQL to a topic each. The table is empty until they have their slots."""

    def make(*formats, settings=None, **options):
        source.sql(KINDS)
        made = {}
        for format in formats:
            shared = ends(format)
            if "confluent" not in format:
                del shared["schema-registry.url"]
            more = options if "confluent" in format else {**options, "debezium-json.include-schema.enabled": True}
            sink = broker.endpoint(**shared, **more)
            own = {"slot.name": broker.name(), "publication.name": broker.name()}
            made[format] = shared, named(source=source.as_source(**own), sink=sink, settings=settings or {})
            made[format][1].run()
        source.sql(
            "select add_kinds(0)",
            "update kinds set c_int4 = 1 where id = 1",
            "update kinds set id = 9 where id = 2",
            "delete from kinds where id = 3",
        )
        for _, capture in made.values():
            capture.run()
        return [shared for shared, _ in made.values()]

    return make


def test_confluent_reads_ours_and_a_database_gets_every_type(
    broker, registry, confluent, captured, named, source, postgres
):
    avro, protobuf = captured(*ENVELOPES)
    records = broker.settled(avro["topic"])
    assert confluent.read_avro(registry.url, [each.key for each in records]) == [
        {"id": n} for n in (1, 2, 3, 1, 2, 9, 3)
    ]
    events = confluent.read_avro(registry.url, [each.value for each in records])
    assert [each["op"] for each in events] == list("cccudcd")
    expected = {"c_numeric": Decimal("1234.50"), "c_date": MOMENT.date(), "c_time": MOMENT.time(), "c_free": "3.14159"}
    expected |= {
        "c_timestamp": MOMENT,
        "c_timestamptz": MOMENT.replace(hour=4, tzinfo=datetime.UTC),
        "c_ints": [1, 2, None],
    }
    expected |= {"c_uuid": uuid.UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"), "c_bytea": b"\0\xff\x10\xfb"}
    assert {name: events[0]["after"][name] for name in expected} == expected

    records, subject = broker.settled(protobuf["topic"]), protobuf["topic"]
    (key_text,), (text,) = registry.versions(f"{subject}-key"), registry.versions(f"{subject}-value")
    package = text.split("package ")[1].split(";")[0]
    assert confluent.read_protobuf(key_text, f"{package}.Key", [records[0].key]) == [{"id": 1}]
    events = confluent.read_protobuf(text, f"{package}.Envelope", [each.value for each in records])
    expected = {"c_numeric": "1234.50", "c_date": "2031-04-05", "c_timestamptz": "2031-04-05T04:07:08.123456Z"}
    expected |= {"c_ints": {"value": [{"value": 1}, {"value": 2}, {}]}, "c_float4": 1.5, "c_bytea": "AP8Q+w=="}
    assert {name: events[0]["after"][name] for name in expected} == expected
    assert events[2]["after"] == {"id": 3, "c_required": "nulls"}

    for shared in avro, protobuf:
        sink = postgres.database()
        named(source=broker.as_source(**shared), sink=sink.as_sink()).run()
        query = "select kinds::text from kinds"
        assert sink.rows(query) == source.rows(query)
        sink.release()


def test_debeziums_types_give_the_same_rows_in_each_codec(broker, registry, confluent, captured, printer):
    as_json, avro, protobuf = captured("debezium-json", *ENVELOPES, settings=DEBEZIUM, **{"topic.prefix": "my-shop"})
    expected = changes(printer(as_json).run())
    assert len(expected) == 7
    assert changes(printer(avro).run()) == expected == changes(printer(protobuf).run())

    # Apart from bytes, Confluent's deserializer gives what the JSON has.
    def plain(value):
        return base64.b64encode(value).decode() if isinstance(value, bytes) else value

    ours = confluent.read_avro(registry.url, [broker.settled(avro["topic"])[0].value])[0]
    theirs = broker.settled(as_json["topic"])[0].json()["payload"]
    assert list(ours) == list(theirs) and list(ours["source"]) == list(theirs["source"])
    differing = [name for name, value in ours["after"].items() if plain(value) != theirs["after"][name]]
    assert differing == ["c_numeric", "c_wide", "c_free"] and ours["after"]["c_numeric"] == Decimal("1234.50")

    (key,), (value,) = (map(json.loads, registry.versions(f"{avro['topic']}-{side}")) for side in ("key", "value"))
    space = "my_shop.public.kinds"
    assert key == {**record("Key", id="int"), "namespace": space, "connect.name": f"{space}.Key"}
    before, after, origin, transaction, *_ = value.pop("fields")
    assert value == {
        "type": "record",
        "name": "Envelope",
        "namespace": space,
        "connect.version": 2,
        "connect.name": f"{space}.Envelope",
    }
    assert after == {"name": "after", "type": ["null", "Value"], "default": None}
    assert (origin["type"]["namespace"], transaction["type"][1]["namespace"]) == (
        "io.debezium.connector.postgresql",
        "event",
    )
    assert origin["type"]["fields"][4]["type"][1] == "null" and origin["type"]["fields"][4]["default"] == "false"
    types = {field["name"]: field["type"] for field in before["type"][1]["fields"]}
    assert types["c_required"] == "string" and types["c_int2"] == ["null", {"type": "int", "connect.type": "int16"}]
    assert types["c_timestamp"][1] == {
        "type": "long",
        "connect.version": 1,
        "connect.name": "io.debezium.time.MicroTimestamp",
    }
    assert types["c_numeric"][1] == {
        **logical("bytes", "decimal", scale=2, precision=12),
        "connect.version": 1,
        "connect.parameters": {"scale": "2", "connect.decimal.precision": "12"},
        "connect.name": "org.apache.kafka.connect.data.Decimal",
    }


@pytest.mark.parametrize("format", [*ENVELOPES, "avro-confluent"])
def test_a_table_that_changes_between_kills_ends_equal(broker, registry, ends, named, source, sink, format):
    shared = ends(format, 3)
    source.sql(
        "create table t(id int primary key, gone text, v int, d numeric(6, 1), at timestamptz)",
        "insert into t select n, 'g', n, n, 'infinity' from generate_series(1, 300) n",
    )
    capture = named(source=source.as_source(), sink=broker.endpoint(**shared))
    naming = {} if format in ENVELOPES else {"schema": [{"table": "public.t"}]}
    session = {"properties.group.instance.id": "only"}
    load = named(
        source=broker.as_source(**shared, **naming, **session),
        sink=sink.as_sink(),
        transform=[{"source-table": "public.t", "filter": "v > 0"}],
    )
    capture.run()
    steps = [
        "alter table t add added text",
        "alter table t alter id type bigint, alter v type bigint, alter d type numeric(12, 3)",
        "alter table t drop gone",
    ]
    for number, step in enumerate(steps, 1):
        source.sql(
            f"delete from t where id % 10 = {number}",
            step,
            f"update t set v = v * 2, added = 'a{number}' where id % 2 = 0",
        )
        point = "kafka_before_commit" if number % 2 else "kafka_after_commit"
        assert capture.run(env={"TAILRACE_FAILPOINT": f"{point}:2"}, exit=None).returncode == -9
        capture.run()
        if number == 1:
            loading = load.start()
            loading.wait_for(lambda: sink.value("select to_regclass('t') is not null"))
            loading.kill()
    source.sql("insert into t values (2 ^ 40, 2 ^ 50, 0.125, now(), 'last')")
    capture.run()
    load.run()
    query = "select id, v, d, at::text, added from t"
    assert sink.rows(query) == source.rows(query)
    assert len(registry.versions(f"{shared['topic']}-value")) >= 3


def test_a_protobuf_field_keeps_its_number_and_none_is_used_twice(broker, registry, ends, named, source):
    shared = ends("protobuf-confluent")
    source.sql("create table t(id int primary key, a int, b int); insert into t values (1, 2, 3)")
    made = named(
        source=source.as_source(), sink=broker.endpoint(**shared), settings={"schema.change.behavior": "evolve"}
    )
    made.run()
    source.sql("alter table t add c int", "update t set c = 1", "alter table t drop a, drop c", "update t set b = 1")
    source.sql("alter table t add d int", "update t set d = 1")
    made.run()
    last = registry.versions(f"{shared['topic']}-value")[-1]
    numbers = {line.split()[2]: line.split()[4].rstrip(";") for line in last.splitlines() if "optional" in line}
    assert numbers == {"id": "1", "b": "3", "d": "6", "__deleted": "4"}


def test_old_and_new_schemas_in_one_topic_lose_no_column(broker, registry, confluent, ends, named, sink):
    shared = ends("avro-confluent")
    topic = shared["topic"]
    old, new = record(id="int", a="string", n="int"), record(id="int", n="double", b=["null", "string"])
    new["fields"][2]["default"] = None
    olds = confluent.write_avro(registry.url, topic, old, [{"id": n, "a": "old", "n": n} for n in (1, 3)])
    news = confluent.write_avro(registry.url, topic, new, [{"id": n, "b": "new", "n": 0.5} for n in (2, 4)])
    broker.send(topic, olds[0], news[0], olds[1], news[1], key="not from the registry")
    named(source=broker.as_source(**shared), sink=sink.as_sink()).run()
    assert sink.rows(f"select id, a, n::float8, b from {topic}") == sink.rows(
        "values (1, 'old', 1::float8, null), (2, null, 0.5, 'new'), (3, 'old', 3, null), (4, null, 0.5, 'new')"
    )


def test_a_truncate_in_a_compacted_topic_has_a_key_that_is_no_rows(broker, registry, confluent, ends, writer, printer):
    shared = ends("debezium-avro-confluent", **{"cleanup.policy": "compact"})
    truncate = json.dumps({"op": "t", "source": {"schema": "s", "table": "t"}})
    writer(shared, insert(id=0), truncate, source={"schema": [{"table": "s.t", "primary-keys": "id"}]}).run()
    keys = [each.key for each in broker.settled(shared["topic"])]
    assert keys[0] != keys[1] and confluent.read_avro(registry.url, keys) == [{"id": 0}] * 2
    assert [op for op, *_ in changes(printer(shared).run())] == ["c", "t"]


def test_bad_records_stop_the_run_or_become_dead_letters(broker, registry, ends, printer):
    shared = ends("avro-confluent")
    numbers = registry.add("a", record(id="long", s="string"))
    chain = registry.add("b", record(next=["null", "Row"]))
    nulls = registry.add("c", record(a={"type": "array", "items": "null"}))
    other = registry.add("d", "message M {}", schemaType="PROTOBUF")
    circle = registry.add("e", record(id="long"), references=[{"name": "x", "subject": "lost", "version": 1}])
    bad = {
        "schema 99: the registry has no schema with this id": b"\0\0\0\0\x63\2",
        "starts with byte 0x7b": b'{"id":1}',
        "cut off before the end of its schema's id": b"\0\0",
        "field s: the record is cut off": numbers + b"\2\xfe\xff\xff\xff\x0f",
        "bytes left over": numbers + b"\2\0\0",
        "past the limit of 128 levels": chain + b"\2" * 999 + b"\0",
        "limit of 4000000 values": nulls + b"\xfe\xff\xff\xff\x0f\0",
        "its type is PROTOBUF, but the format is Avro": other + b"\0",
        "refers to subject lost": circle + b"\2",
    }
    broker.send(shared["topic"], *bad.values(), numbers + b"\2\2a")
    made = printer(shared)
    assert f"topic {shared['topic']} partition 0 offset 0: schema 99" in made.run(exit=65).stderr
    letters = made.folder / "letters"
    done = made.edit(pipeline={"on-error": "dead-letter", "dead-letter.path": str(letters)}).run()
    assert afters(done) == [{"id": 1, "s": "a"}]
    kept = letters.read_text().splitlines()
    assert len(kept) == len(bad)
    for offset, (cause, letter) in enumerate(zip(bad, kept, strict=True)):
        assert cause in letter and f"partition 0 offset {offset}" in letter


def test_a_registry_that_is_down_is_tried_again(broker, registry, ends, writer, printer):
    shared = ends("debezium-avro-confluent")
    with Registry() as gone:
        shared["schema-registry.url"] = f"{gone.url}, {registry.url}/"
    reading = printer(shared, settings={"on-error": "dead-letter"})
    for made in writer(shared, insert(id=1)), reading:
        registry.forced = 503, {"error_code": 50003, "message": "no leader"}
        running = made.start("--until-caught-up")
        running.wait_for(lambda running=running: "no leader" in running.log())
        registry.forced = None
        running.wait()
    assert [each["after"] for each in parse(running.output())] == [{"id": 1}]


def test_a_refusal_stops_the_run_with_its_cause(broker, registry, ends, writer):
    shared = ends("avro-confluent")
    made = writer(
        {**shared, "schema-registry.basic-auth.user-info": "me:hunter%41:2"},
        insert(id=1),
        settings={"on-error": "dead-letter"},
    )
    registry.authorization = "Bearer t0ken"
    said = made.run(exit=78).stderr
    assert "refused the credentials" in said and "hunter" not in said and "Basic" not in said
    registry.authorization = "Basic " + base64.b64encode(b"me:hunter%41:2").decode()
    registry.forced = 307, {}
    assert "redirect" in made.run(exit=78).stderr and not any("moved" in path for _, path in registry.requests)
    registry.forced = None
    assert "auto-register is false" in made.edit(sink={"schema-registry.auto-register": False}).run(exit=78).stderr
    made.edit(sink={"schema-registry.auto-register": True}).run()
    said = append(made, insert(id="text")).run(exit=78).stderr
    assert f"subject {shared['topic']}-value" in said and "TYPE_MISMATCH at /id" in said
    assert len(broker.settled(shared["topic"])) == 1


def test_tls_a_token_and_subject_names(broker, ends, writer, tmp_path):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -passout pass:sesame -subj /CN=client -keyout key -out client"
    subprocess.run(request.split(), cwd=tmp_path, check=True, capture_output=True)
    with Registry(broker.folder / "both.pem", tmp_path / "client") as registry:
        registry.authorization = "Bearer t0ken"
        shared = {
            **ends("avro-confluent"),
            "schema-registry.url": registry.url,
            "schema-registry.bearer-auth.token": "t0ken",
        }
        made = writer({**shared, "schema-registry.subject-name-strategy": "topic-record"}, insert(id=1))
        assert "schema-registry.ssl" in made.run(exit=78).stderr and not registry.requests
        files = {
            "ca.location": broker.certificate,
            "certificate.location": tmp_path / "client",
            "key.location": tmp_path / "key",
            "key.password": "sesame",
        }
        made.edit(sink={f"schema-registry.ssl.{key}": str(value) for key, value in files.items()}).run()
        append(made, insert(id=2)).edit(sink={"schema-registry.subject-name-strategy": "record"}).run()
    assert list(registry.subjects) == [f"{shared['topic']}-{made.name}.s.t.Value", f"{made.name}.s.t.Value"]


@pytest.mark.parametrize(
    "options, words",
    [
        ({"value.format": "avro-confluent"}, "needs schema-registry.url"),
        ({"avro-confluent.url": "http://127.0.0.1:1"}, "no format uses it"),
        ({"key.format": "protobuf-confluent", "schema-registry.url": "file:///schemas"}, "must start with http"),
        (
            {"value.format": "avro-confluent", "schema-registry.url": "http://me:hunter2@127.0.0.1:1"},
            "must not hold a user",
        ),
    ],
)
def test_options_that_cannot_work_are_refused(writer, options, words):
    said = writer(options).call("check", "--offline", exit=78)
    assert words in said.stderr + said.stdout and "hunter2" not in said.stderr + said.stdout
