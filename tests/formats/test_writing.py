import json
from pathlib import Path

import pytest

from formats.events import afters, declare, event, insert, parse

HERE = Path(__file__).parent
CAPTURES = [json.loads(line) for line in (HERE / "debezium.jsonl").read_bytes().splitlines()]

AWKWARD = r"""
create type mood as enum ('sad', 'ok');
create table t(
    id int primary key, flag boolean, small real, large float8, money_ numeric(12, 2), free numeric, words text,
    padded char(4), raw bytea, day date, clock time, stamp timestamp, instant timestamptz, span interval, doc json,
    feeling mood, numbers int[], amounts numeric[], reals float8[], texts text[], raws bytea[], instants timestamptz[],
    address inet, bits bit(3), "odd ""name" text, big text);
alter table t alter big set storage external;
insert into t values
    (1, true, 1.1, 0.1, 12.50, 1.500, e'é"\\\n\x01😀', 'a', '\x00ff', '2031-04-05', '06:07:08.000001',
     '2031-04-05 06:07:08.12', '2031-04-05 06:07:08+02', '1 mon -2 days 00:00:03', e'{"b":  1,\n"b": 2}', 'ok',
     '{1,NULL}', '{1.10,2}', '{1e300,-0}', '{"","NULL",NULL,"a,b"}', '{"\\x01"}', '{2031-04-05 06:07:08+00}',
     '192.0.2.1/24', '010', 'x', repeat('big', 3000)),
    (2, false, 'NaN', '-Infinity', 'NaN', repeat('9', 60)::numeric / 7, '', '', '', '0044-03-15 BC', '24:00',
     '12031-01-01', '0044-03-15 12:00+00 BC', '0', 'null', 'sad',
     '{{1,2},{3,4}}', '{NaN}', '{NaN}', '[0:1]={a,b}', '{}', '{infinity}', '::1', '000', '', ''),
    (3, null, 1e-45, 5e-324, -0.01, 'Infinity', 'null', null, null, 'infinity', '00:00', '-infinity', 'infinity',
     null, '[]', null, '{}', '{}', '{}', '{}', null, null, null, null, null, null);
insert into t(id) values (4), (5);
"""
CHANGES = "update t set id = 6 where id = 2; update t set flag = false where id = 1; delete from t where id = 5"
DECLARED = declare(
    id="INT", flag="BOOLEAN", small="FLOAT", large="DOUBLE", money_="DECIMAL(12, 2)", free="DECIMAL", words="STRING",
    padded="STRING", raw="BYTES", day="DATE", clock="TIME(6)", stamp="TIMESTAMP(6)", instant="TIMESTAMP_LTZ(6)",
    span="STRING", doc="STRING", feeling="STRING", numbers="ARRAY<INT>", amounts="ARRAY<DECIMAL>", reals="ARRAY<DOUBLE>",
    texts="ARRAY<STRING>", raws="ARRAY<BYTES>", instants="ARRAY<TIMESTAMP_LTZ(6)>",
)  # fmt: skip
DECLARED[0]["table"] = "public.t"


@pytest.mark.parametrize(
    "writing, reading_",
    [
        ({"debezium-json.include-schema.enabled": True}, {}),
        ({}, {"schema": DECLARED}),
        ({"format": "canal-json"}, {"format": "canal-json", "schema": DECLARED}),
        ({"format": "json"}, {"format": "json", "schema": DECLARED}),
    ],
    ids=["with schema", "debezium-json", "canal-json", "json"],
)
def test_postgres_to_a_file_to_postgres_keeps_every_value(pipeline, source, sink, tmp_path, writing, reading_):
    path = str(tmp_path / "log.jsonl")
    source.sql(AWKWARD)
    near = pipeline(source=source.as_source(), sink={"type": "file", "path": path, **writing})
    near.run()
    source.sql(CHANGES)
    near.run()
    pipeline(source={"type": "file", "path": path, **reading_}, sink=sink.as_sink()).run()
    assert sink.rows("table t") == source.rows("table t")


def test_the_envelope_has_debeziums_meanings(pipeline, source):
    source.sql(
        "create table t(id int primary key, v numeric(5, 2), at timestamptz); insert into t values (1, 1.5, '2031-04-05 06:07+02')"
    )
    logging = pipeline(source=source.as_source(), sink={"type": "stdout"})
    (read,) = logging.run().stdout.splitlines()
    assert (
        read.startswith('{"before":null,"after":{"id":1,"v":1.50,"at":"2031-04-05T04:07:00Z"},') and '"op":"r"' in read
    )

    start = source.value("select pg_current_wal_insert_lsn() - '0/0'")
    transaction, time = source.sql(
        "delete from t returning txid_current(), (extract(epoch from now()) * 1000)::bigint - 1"
    )[0]
    source.sql("truncate t")
    deleted, truncated = parse(logging.run().stdout)
    assert (deleted["op"], deleted["before"], truncated["op"]) == ("d", {"id": 1}, "t")
    origin = deleted["source"]
    assert (origin["db"], origin["schema"], origin["table"], origin["txId"]) == (
        source.name,
        "public",
        "t",
        transaction,
    )
    assert origin["lsn"] >= start and time <= origin["ts_ms"] <= deleted["ts_ms"]


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda capture: "-".join(capture["modes"].values()))
def test_debezium_compatibility_writes_what_debezium_does(pipeline, source, capture):
    source.sql((HERE.parent / "kafka/common_types.sql").read_text(encoding="utf-8"), "select add_kinds(10)")
    options = {f"debezium-json.{key}": value for key, value in capture["modes"].items()}
    sink = {"type": "stdout", "debezium-json.include-schema.enabled": True, **options}
    done = pipeline(source=source.as_source(), sink=sink, pipeline={"compatibility": "debezium"}).run()
    records = [json.loads(line) for line in done.stdout.splitlines()]
    names = list(capture["rows"][0])
    assert [field for field in records[0]["schema"]["fields"][0]["fields"] if field["field"] in names] == capture[
        "fields"
    ]
    assert [{name: record["payload"]["after"][name] for name in names} for record in records[:2]] == capture["rows"]


def test_debezium_compatibility_for_rarer_types_and_old_rows(pipeline, source):
    source.sql(
        """create table t(id serial primary key, m money, one bit(1), ten bit(10), at point, span interval, clock timetz,
                          o oid, day date, n int not null default 7, word text not null, big bytea);
           alter table t alter big set storage external"""
    )
    logging = pipeline(source=source.as_source(), sink={"type": "stdout"}, pipeline={"compatibility": "debezium"})
    logging.run()
    source.sql(
        """insert into t values (1, 12.34, '1', '1000000011', '(1,2)', '1 year 2 mons 3 days 04:05:06', '06:07:08+02', 5,
                                 'infinity', 1, 'w', repeat('x', 3000)::bytea)""",
        "update t set n = 2",
        "delete from t",
    )
    _, updated, deleted = parse(logging.run().stdout)
    assert updated["after"] == {
        "id": 1, "m": "BNI=", "one": True, "ten": "AwI=", "span": 37091106000000, "clock": "04:07:08Z", "o": 5,
        "at": {"x": 1, "y": 2, "wkb": "AQEAAAAAAAAAAADwPwAAAAAAAABA", "srid": None}, "day": -2147472692, "n": 2,
        "word": "w", "big": "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    }  # fmt: skip
    assert deleted["before"] == {**dict.fromkeys(updated["after"]), "id": 1, "n": 7, "word": ""}


FLINK_SCHEMA = declare(
    id="INT", v="DECIMAL(12, 8)", d="DOUBLE", at="TIMESTAMP(3)", instant="TIMESTAMP_LTZ(3)", clock="TIME(3)"
)
FLINK_ROW = {
    "id": 7,
    "v": 1.5,
    "d": 10000000,
    "at": "2031-04-05T06:07:08.12",
    "instant": "2031-04-05T06:07:00Z",
    "clock": "06:07:08.5",
}
FLINK_TEXT = (
    '{"id":7,"v":1.5,"d":1.0E7,"at":"2031-04-05 06:07:08.12","instant":"2031-04-05 06:07:00Z","clock":"06:07:08"}'
)


@pytest.mark.parametrize(
    "format_, line",
    [
        ("debezium-json", f'{{"before":null,"after":{FLINK_TEXT},"op":"c","source":{{"db":"s","table":"t"}}}}'),
        (
            "canal-json",
            f'{{"old":null,"data":[{FLINK_TEXT}],"type":"INSERT","database":"s","table":"t","pkNames":["id"]}}',
        ),
    ],
)
def test_flink_cdc_records_both_ways(reading, format_, line):
    blocks = {"sink": {"format": format_}, "pipeline": {"compatibility": "flink-cdc"}}
    assert reading(event("r", after=FLINK_ROW), source={"schema": FLINK_SCHEMA}, **blocks).run().stdout == line + "\n"
    assert reading(line, source={"schema": FLINK_SCHEMA, "format": format_}, **blocks).run().stdout == line + "\n"


def test_flink_cdc_cuts_the_zeros_of_decimals_as_java_does(reading):
    printed = {
        "0": "0",
        "100": "1E+2",
        "-1200": "-1.2E+3",
        "10.5": "10.5",
        "0.000001": "0.000001",
        "0.00000012": "1.2E-7",
    }
    lines = [insert(id=1, v=text) for text in printed]
    blocks = {"source": {"schema": declare(id="INT", v="DECIMAL(12, 8)")}, "pipeline": {"compatibility": "flink-cdc"}}
    assert reading(*lines, sink={"format": "json"}, **blocks).run().stdout.splitlines() == [
        f'{{"id":1,"v":{text}}}' for text in printed.values()
    ]
    plain = reading(*lines, sink={"format": "json", "json.encode.decimal-as-plain-number": True}, **blocks)
    assert plain.run().stdout.splitlines() == [f'{{"id":1,"v":{text}}}' for text in printed]


def test_nested_values_come_back_through_their_schema(reading):
    schema = declare(
        id="INT",
        m="MAP<INT, ARRAY<DATE>>",
        r="ROW<a DECIMAL(4, 1), b VARIANT>",
        v="VARIANT",
        z="TIMESTAMP(9) WITH TIME ZONE",
    )
    row = {
        "id": 1,
        "m": {"5": ["2031-04-05"]},
        "r": {"a": 1.5, "b": {"x": [1]}},
        "v": "text",
        "z": "2031-04-05T06:07:08.123456789+02:00",
    }
    written = reading(
        insert(**row), source={"schema": schema}, sink={"debezium-json.include-schema.enabled": True}
    ).run()
    assert afters(reading(written.stdout).run()) == [row]


def test_a_value_that_debezium_cannot_hold_names_its_row_and_the_fix(reading):
    pipeline = reading(
        insert(id=4, v="NaN"),
        source={"schema": declare(id="INT", v="DECIMAL(4, 2)")},
        pipeline={"compatibility": "debezium"},
    )
    stderr = pipeline.run(exit=65).stderr
    assert "id=4" in stderr and "decimal.handling.mode: string" in stderr


@pytest.mark.parametrize(
    "option, value, cause",
    [
        ("debezium-json.include-schema.enable", True, "include-schema.enabled"),
        ("json.timestamp-format.standard", "RFC", "ISO-8601"),
        ("debezium-json.time.precision.mode", "connect", "compatibility: debezium"),
    ],
)
def test_a_wrong_format_option_is_refused(reading, option, value, cause):
    assert cause in reading(sink={option: value}).call("check", exit=78).stderr
