"""What the decoder makes of messages. debezium.jsonl holds what Debezium 3.4 wrote for tests/kafka/common_types.sql."""

import base64
import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from formats.events import DEBEZIUM_SOURCE, PLACEHOLDER, afters, append, declare, event, insert, parse, with_schema

CAPTURES = [json.loads(line) for line in (Path(__file__).parent / "debezium.jsonl").read_bytes().splitlines()]
EACH_MODE = pytest.mark.parametrize("capture", CAPTURES, ids=lambda capture: "-".join(capture["modes"].values()))

# Each column's declared type, and its value in the two captured rows.
COLUMNS = {
    "c_numeric": ("DECIMAL(12, 2)", Decimal("1234.50"), Decimal("-0.01")),
    "c_free": ("DECIMAL", Decimal("3.14159"), -100),
    "c_bytea": ("BYTES", "AP8Q+w==", ""),
    "c_date": ("DATE", "2031-04-05", "1969-12-31"),
    "c_time": ("TIME(6)", "06:07:08.123456", "00:00:00"),
    "c_time3": ("TIME(3)", "06:07:08.12", "23:59:59.999"),
    "c_timestamp": ("TIMESTAMP(6)", "2031-04-05T06:07:08.123456", "1969-12-31T23:59:59.999999"),
    "c_timestamp3": ("TIMESTAMP(3)", "2031-04-05T06:07:08.12", "1900-01-01T00:00:00"),
    "c_timestamptz": ("TIMESTAMP_LTZ(6)", "2031-04-05T04:07:08.123456Z", "1970-01-01T00:00:00Z"),
    "c_ints": ("ARRAY<INT>", [1, 2, None], []),
}


def captured_events(capture):
    return [event("c", after=row, source=DEBEZIUM_SOURCE) for row in capture["rows"]]


def expect_columns(rows, modes, unless=()):
    cut = {"c_time", "c_timestamp"} if modes.get("time.precision.mode") == "connect" else set()
    for name, (_, *values) in COLUMNS.items():
        if name not in cut and name not in unless:
            assert [row[name] for row in rows] == values, name


@EACH_MODE
def test_debezium_with_its_schema(reading, capture):
    rows = afters(reading(*(with_schema(capture["fields"], line) for line in captured_events(capture))).run())
    untold = {"c_numeric", "c_free"} if capture["modes"].get("decimal.handling.mode") == "string" else set()
    expect_columns(
        rows, capture["modes"], untold | ({"c_bytea"} if "binary.handling.mode" in capture["modes"] else set())
    )
    assert [row["c_timetz"] for row in rows] == ["06:07:08.5+00", "00:00:00+00"]
    if "c_interval" in rows[0]:
        assert [row["c_interval"] for row in rows] == ["3 days 04:05:06.789", "-00:00:01"]


@EACH_MODE
def test_debezium_with_a_declared_schema(reading, capture):
    source = {f"debezium-json.{key}": value for key, value in capture["modes"].items() if "decimal" not in key}
    source["schema"] = declare(id="INT", **{name: column[0] for name, column in COLUMNS.items()})
    expect_columns(afters(reading(*captured_events(capture), source=source).run()), capture["modes"])


def test_decimals_of_any_size_in_base64(reading):
    chance = random.Random(7)
    numbers = [
        sign * (2 ** (8 * size - 1) + step) for sign in (1, -1) for size in (1, 2, 16, 17) for step in (-1, 0, 1)
    ]
    numbers += [0] + [chance.randint(-(10**digits), 10**digits) for digits in range(1, 200, 3)]
    spelt = [
        {
            "scale": i % 50,
            "value": base64.b64encode(n.to_bytes(max(n, ~n).bit_length() // 8 + 1, "big", signed=True)).decode(),
        }
        for i, n in enumerate(numbers)
    ]
    lines = [event("c", after={"v": value}, source=DEBEZIUM_SOURCE) for value in spelt]
    assert [row["v"] for row in afters(reading(*lines).run())] == [
        Decimal(f"{n}e-{i % 50}") for i, n in enumerate(numbers)
    ]
    assert [row["v"] for row in afters(reading(*lines, pipeline={"compatibility": "debezium"}).run())] == spelt


def test_digits_that_could_be_base64_are_not_guessed_at(reading):
    line = event("c", after={"id": 1, "v": "1234"}, source=DEBEZIUM_SOURCE)
    pipeline = reading(line, source={"schema": declare(id="INT", v="DECIMAL(10, 0)")})
    assert "decimal.handling.mode" in pipeline.run(exit=65).stderr
    assert afters(pipeline.edit(source={"debezium-json.decimal.handling.mode": "precise"}).run())[0]["v"] == -2658824


@pytest.mark.parametrize(
    "type_, value",
    [
        ("TINYINT", 128),
        ("INT", 1.5),
        ("DECIMAL(4, 2)", 1.234),
        ("DECIMAL(4, 2)", 100),
        ("DATE", "04/05/2031"),
        ("BYTES", "*"),
        ("BOOLEAN", 7),
        ("INT NOT NULL", None),
        ("ARRAY<INT>", "{x}"),
    ],
)
def test_a_value_that_does_not_fit_is_never_bent(reading, type_, value):
    stderr = reading(insert(id=1, v=value), source={"schema": declare(id="INT", v=type_)}).run(exit=65).stderr
    assert "line 1" in stderr and "column v" in stderr


def test_values_pass_unchanged_with_no_schema(reading):
    line = '{"op":"c","after":{"a":12.50,"b":123456789012345678901234567890123456789012345,"c":"007","d":{"x":[1.10,null]},"e":[1,2],"f":null,"g":true,"h":[],"i":[1,"x"]}}'
    assert line[10:-1] in reading(line).run().stdout


def test_types_widen_and_are_remembered(reading):
    pipeline = reading(insert(a=1, b=1, c=None, d=[]), insert(a=1.5, b="x", c=True, d=[1]), sink={"type": "values"})
    pipeline.run()
    lines = append(pipeline, insert(d=[2], c=None, b=2, a=2)).run().stdout.splitlines()
    assert lines == [
        "CreateTableEvent{tableId=s.t, schema=columns={`a` DECIMAL,`b` STRING,`c` BOOLEAN,`d` ARRAY<BIGINT>}, primaryKeys=, options=()}",
        "DataChangeEvent{tableId=s.t, before=[], after=[2, 2, null, [2]], op=INSERT, meta=()}",
    ]


def test_messages_of_an_older_schema_still_fit(reading):
    old = [{"field": "id", "type": "int32", "optional": False}, {"field": "gone", "type": "string", "optional": False}]
    new = [{"field": "id", "type": "int64", "optional": False}, {"field": "n", "type": "int32", "optional": False}]
    lines = [
        with_schema(old, insert(id=1, gone="a")),
        with_schema(new, insert(id=2**40, n=5)),
        with_schema(old, insert(id=3, gone="c")),
    ]
    assert afters(reading(*lines).run()) == [
        {"id": 1, "gone": "a"},
        {"id": 2**40, "gone": None, "n": 5},
        {"id": 3, "gone": "c", "n": None},
    ]


def test_a_message_cannot_put_sql_in_a_type(reading, sink):
    field = {
        "field": "v",
        "type": "string",
        "parameters": {"tailrace.type": "STRING", "tailrace.postgres": "text, more int"},
    }
    pipeline = reading(with_schema([field], insert(v="a")))
    pipeline.edit(sink=sink.as_sink()).run()
    assert sink.rows("table s.t") == ["(a)"]


def test_a_placeholder_keeps_the_value_at_the_sink(reading, sink):
    row = {"id": 1, "n": 1, "text": "large", "bytes": "AQI=", "numbers": [7], "words": ["w"]}
    unchanged = {
        "text": PLACEHOLDER,
        "bytes": base64.b64encode(PLACEHOLDER.encode()).decode(),
        "numbers": list(PLACEHOLDER.encode()),
        "words": [PLACEHOLDER],
    }
    schema = declare(id="INT", n="INT", text="STRING", bytes="BYTES", numbers="ARRAY<INT>", words="ARRAY<STRING>")
    update = event("u", after={"id": 1, "n": 2, **unchanged}, source=DEBEZIUM_SOURCE)
    pipeline = reading(insert(**row), source={"schema": schema}).edit(sink=sink.as_sink())
    pipeline.run()
    append(pipeline, update).run()
    assert sink.rows("table s.t") == ['(1,2,large,"\\\\x0102",{7},{w})']

    moved = event("c", after={"id": 2, "n": 2, **unchanged}, source=DEBEZIUM_SOURCE)
    assert "REPLICA IDENTITY FULL" in append(pipeline, moved).run(exit=65).stderr


@pytest.mark.parametrize(
    "source, made_up",
    [(DEBEZIUM_SOURCE, {"status": "", "note": "default"}), ({"db": "s", "table": "t"}, {"status": None, "note": None})],
)
def test_a_filter_does_not_believe_the_made_up_cells_of_a_delete(reading, source, made_up):
    pipeline = reading(
        insert(id=1, status="paid", note="n"),
        event("d", before={"id": 1, **made_up}, source=source),
        source={"schema": declare(id="INT", status="STRING NOT NULL", note="STRING")},
        transform=[{"source-table": "s.t", "filter": "status = 'paid'"}],
    )
    assert [(record["op"], record["before"]) for record in parse(pipeline.run().stdout)] == [
        ("c", None),
        ("d", {"id": 1}),
    ]


def test_messages_with_no_rows_are_passed_over(reading):
    lines = [
        "null",
        '{"schema":null,"payload":null}',
        '{"ts_ms":1}',
        '{"status":"BEGIN","id":"7","event_count":null}',
        '{"op":"m","message":{}}',
    ]
    assert afters(reading(*lines, insert(id=1)).run()) == [{"id": 1}]


def test_canal_as_its_server_writes_it(reading):
    common = {"database": "shop", "table": "t", "pkNames": ["id"], "es": 1000, "isDdl": False}
    common["mysqlType"] = {"id": "int(10) unsigned", "price": "decimal(6,2)", "at": "datetime", "raw": "blob"}
    rows = [{"id": str(i), "price": "1.50", "at": "2031-04-05 06:07:08", "raw": "\x00ÿ"} for i in (1, 2)]
    messages = [
        {**common, "type": "INSERT", "data": rows, "old": None},
        {**common, "type": "ALTER", "isDdl": True, "data": None, "sql": "alter table t comment 'x'"},
        {**common, "type": "UPDATE", "data": rows, "old": [{"price": "9.00"}, {"raw": None}]},
        {**common, "type": "DELETE", "data": rows[:1]},
    ]
    lines = (
        reading(*map(json.dumps, messages), source={"format": "canal-json"}, sink={"type": "values"})
        .run()
        .stdout.splitlines()
    )
    assert (
        "tableId=shop.t, schema=columns={`id` BIGINT NOT NULL,`price` DECIMAL(6, 2),`at` TIMESTAMP(6),`raw` BYTES}, primaryKeys=id"
        in lines[0]
    )
    assert [
        line.partition(", ")[2].replace("2031-04-05T06:07:08", "AT").removesuffix(", meta=()}") for line in lines[1:]
    ] == [
        "before=[], after=[1, 1.50, AT, AP8=], op=INSERT",
        "before=[], after=[2, 1.50, AT, AP8=], op=INSERT",
        "before=[1, 9.00, AT, AP8=], after=[1, 1.50, AT, AP8=], op=UPDATE",
        "before=[2, 1.50, AT, null], after=[2, 1.50, AT, AP8=], op=UPDATE",
        "before=[1, 1.50, AT, AP8=], after=[], op=DELETE",
    ]


def test_plain_rows_belong_to_the_declared_table_or_the_file(reading):
    assert parse(reading('{"id":1}', source={"format": "json"}).run().stdout)[0]["source"]["table"] == "in"
    source = {"format": "json", "schema": [{"table": "s.t", "primary-keys": "id"}]}
    records = parse(reading('{"id":1,"v":2}', '{"id":1,"__deleted":"true"}', source=source).run().stdout)
    assert [(r["op"], r["source"]["table"], r["source"]["primary_keys"]) for r in records] == [
        ("c", "t", ["id"]),
        ("d", "t", ["id"]),
    ]


@pytest.mark.parametrize(
    "schema, cause",
    [
        (declare(id="INTEGR"), "column id"),
        (declare(key="idd", id="INT"), "did you mean id"),
        (declare(id="INT") * 2, "declared twice"),
        ([{"table": "s.t", "colums": {}}], "did you mean columns"),
        ([{"table": "s.t", "columns": ["id"]}], "must be a map"),
    ],
)
def test_a_wrong_schema_is_refused_with_its_place(reading, schema, cause):
    stderr = reading(source={"schema": schema}).call("check", exit=78).stderr
    assert "pipeline.yaml:" in stderr and cause in stderr


def test_no_damaged_message_crashes_the_reader(reading):
    chance = random.Random(11)
    scraps = [
        None,
        True,
        -1,
        2**70,
        1.5,
        "",
        "x",
        "AA==",
        PLACEHOLDER,
        [],
        [[]],
        [None, {}],
        {},
        {"scale": -(2**63), "value": "AQ=="},
        "struct",
        "array",
        "map",
    ]

    def damage(value):
        if isinstance(value, dict | list) and value and chance.random() < 0.9:
            key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value[key] = damage(value[key])
            return value
        return json.loads(json.dumps(chance.choice(scraps)))

    lines = []
    for number in range(1500):
        capture = chance.choice(CAPTURES)
        picked = chance.sample(capture["fields"], 4)
        row = {field["field"]: capture["rows"][0][field["field"]] for field in picked}
        line = event(chance.choice("cud"), row, row, {**DEBEZIUM_SOURCE, "table": f"t{number // 5}"})
        lines.append(json.dumps(damage(json.loads(with_schema(picked, line) if number % 3 else line))))
    done = reading(*lines, insert(last=1), pipeline={"on-error": "dead-letter"}).run()
    assert afters(done)[-1]["last"] == 1


def test_whole_old_rows_are_believed_after_a_restart(reading):
    row = {"id": 1, "v": None}
    lines = [event("c", None, row, DEBEZIUM_SOURCE), event("u", row, row, DEBEZIUM_SOURCE)]
    pipeline = reading(*lines, source={"schema": declare(id="INT", v="INT")})
    pipeline.run()
    assert parse(append(pipeline, event("d", row, None, DEBEZIUM_SOURCE)).run().stdout)[0]["before"] == row


def test_a_column_that_starts_null_can_be_computed_with_and_stored(reading, sink):
    lines = [insert(id=1, n=None, list=[], text=PLACEHOLDER[1:]), insert(id=2, n=5, list=[1], text=PLACEHOLDER)]
    pipeline = reading(
        *lines,
        insert(id=3, n=0.5, list=[1.5], text=None),
        source={"schema": [{"table": "s.t", "primary-keys": "id"}]},
        transform=[{"source-table": "s.t", "projection": "*, n + 1 AS more"}],
    )
    pipeline.edit(sink=sink.as_sink()).run()
    assert sink.rows("table s.t") == [
        f"(1,,{{}},{PLACEHOLDER[1:]},)",
        f"(2,5,{{1}},{PLACEHOLDER},6)",
        "(3,0.5,{1.5},,1.5)",
    ]


def test_an_update_that_names_no_row_is_refused_by_a_database(reading, sink):
    pipeline = reading(insert(id=1, v=1), event("u", after={"id": 1, "v": 2})).edit(sink=sink.as_sink())
    done = pipeline.run(exit=None)
    assert done.returncode in (65, 78) and "primary-keys" in done.stderr


def test_members_may_come_in_any_order_and_names_may_be_alike(reading):
    names = [name for size in range(1, 20) for name in {"a" * size, "b" + "a" * (size - 1), "a" * (size - 1) + "b"}]
    names.sort()
    shuffler = random.Random(1)
    rows, order = [], names
    for index in range(200):
        if index % 3 == 1:
            order = shuffler.sample(names, shuffler.randrange(1, len(names)))
        rows.append({name: shuffler.randrange(10**18) for name in order})
    done = reading(*(insert(**row) for row in rows)).run()
    assert afters(done) == [dict.fromkeys(names) | row for row in rows]


def test_each_message_goes_to_the_table_that_it_names(reading):
    names = [("s", "orders"), ("s", "orderz"), ("s", "order"), ("so", "rder"), ("t", "rder"), ("s", "orders")]
    names = [name for name in names for _ in range(3)]
    lines = (
        event("c", after={"id": 1}, source={"db": "d", "schema": schema, "table": table}) for schema, table in names
    )
    sources = [record["source"] for record in parse(reading(*lines).run().stdout)]
    assert [(source["schema"], source["table"]) for source in sources] == names
