"""Every type arrives as it left, and the same from a copy as from the log."""

import base64
import json
import random
import struct
from datetime import timedelta

import pytest
from support.mysql import both_servers, mysql_only, run


def b64(raw):
    return base64.b64encode(raw).decode()


def as_written(*texts):
    return [(f"'{text}'", text) for text in texts]


def limits(bits, unsigned):
    return [
        (str(n), n)
        for n in ((0, 2**bits - 1, 2 ** (bits - 1)) if unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1, -1))
    ]


def times(digits):
    fractions = ["." + text[:digits] if digits else "" for text in ("000000", "999999", "100001", "000001")]
    wanted = [f"838:59:59{fractions[0]}", f"-838:59:59{fractions[0]}", f"00:00:00{fractions[0]}"]
    return as_written(*wanted, f"-00:00:01{fractions[1]}", f"-25:00:59{fractions[2]}", f"12:34:56{fractions[3]}")


WIDE = "9" * 35 + "." + "9" * 30
POINT = struct.pack("<BIdd", 1, 1, 1.0, 2.0)
MANY = [f"m{n}" for n in range(300)]
INTEGERS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
# For each type, pairs of SQL and the value in JSON. YEAR comes before other numbers, whose signs it could displace.
TYPES = {
    "year": [("1901", 1901), ("2155", 2155), ("0", 0)],
    **{f"{name}{sign}": limits(bits, sign) for name, bits in INTEGERS.items() for sign in ("", " unsigned")},
    "int(6) zerofill": [("42", 42)],
    "tinyint(1)": [("0", False), ("1", True)],
    "decimal(65, 30)": [(WIDE, WIDE), (f"-{WIDE}", f"-{WIDE}"), ("0.1", "0.1" + "0" * 29)],
    "decimal(10, 2)": [("-0.01", "-0.01"), ("0", "0.00"), ("99999999.99", "99999999.99")],
    "decimal(9, 9)": [("-0.000000001", "-0.000000001")],
    "decimal(18, 0) zerofill": [("1000000000", 1000000000), ("0", 0)],
    "float": [("16777215", "1.6777215e+07"), ("0.1", "0.1"), ("1.1754944e-38", "1.1754944e-38")],
    "float(7, 2)": [("12345.67", "12345.67")],
    "double": [("1.7976931348623157e308", "1.7976931348623157e+308"), ("0.30000000000000004e0", "0.30000000000000004")],
    "bit(1)": [("b'1'", True), ("b'0'", False)],
    "bit(9)": [("b'100000001'", b64(b"\x01\x01"))],
    "bit(64)": [("x'8000000000000001'", b64(b"\x80\0\0\0\0\0\0\x01")), ("0", b64(bytes(8)))],
    "date": as_written("0001-01-01", "9999-12-31", "1582-10-10", "2024-02-29"),
    **{f"time({digits})": times(digits) for digits in range(7)},
    "datetime": [("'1000-01-01 00:00:00'", "1000-01-01T00:00:00"), ("'9999-12-31 23:59:59'", "9999-12-31T23:59:59")],
    "datetime(1)": [("'1969-12-31 23:59:59.9'", "1969-12-31T23:59:59.9")],
    "datetime(3)": [("'2031-04-05 06:07:08.009'", "2031-04-05T06:07:08.009")],
    "datetime(6)": [("'2031-04-05 06:07:08.000001'", "2031-04-05T06:07:08.000001")],
    "timestamp null": [
        ("'1970-01-01 03:00:01'", "1970-01-01T00:00:01Z"),
        ("'2038-01-19 06:14:07'", "2038-01-19T03:14:07Z"),
    ],
    "timestamp(5) null": [("'2031-04-05 06:07:08.00001'", "2031-04-05T03:07:08.00001Z")],
    "enum('a', 'it''s', 'b,c', '😀', '')": [*as_written("a", "b,c", "😀", ""), ("2", "it's"), ("'no label'", "")],
    f"enum({str(MANY)[1:-1]})": as_written("m0", "m299"),
    "enum('é', 'ß') character set latin1": as_written("é", "ß"),
    "set('x', 'y', 'z')": [("'z,x'", "x,z"), ("''", "")],
    f"set({str(MANY[:64])[1:-1]})": as_written("m0,m63"),
    "binary(4)": [("x'61000000'", b64(b"a\0\0\0")), ("x'00'", b64(bytes(4))), ("'a   '", b64(b"a   "))],
    "varbinary(300)": [("x'00ff00'", b64(b"\0\xff\0")), ("''", "")],
    "tinyblob": [("x'ff'", "/w==")],
    "longblob": [("repeat(x'00fe', 40000)", b64(b"\0\xfe" * 40000))],
    "char(255)": [("'😀 a  '", "😀 a"), ("repeat('😀', 255)", "😀" * 255)],
    "varchar(63)": as_written("trailing  ", "", "ünï😀"),
    "varchar(64)": as_written("two bytes of length"),
    "mediumtext": [(r"'a\nb\\c'", "a\nb\\c")],
    "varchar(9) character set latin1": [*as_written("é€ÿ"), ("x'81'", "\x81")],
    "char(9) character set utf8mb3": as_written("ü€"),
    **{f"char(9) character set {name}": [("'a?😀 '", "a?😀")] for name in ("utf16", "utf16le", "utf32")},
    **{
        f"varchar(20) character set {name}": as_written(text)
        for name, text in {
            "ucs2": "a?Ж",
            "cp1251": "Привет",
            "greek": "αβγ",
            "swe7": "åÄ",
            "gbk": "中文a",
            "big5": "中文",
            "sjis": "日本ｱ表",
            "ujis": "日本ｱé",
            "euckr": "한글",
        }.items()
    },
    "point": [("point(1, 2)", b64(POINT))],
    "geometry": [("st_geomfromtext('point(1 2)', 3857)", b64(struct.pack("<BIIdd", 1, 0x20000001, 3857, 1.0, 2.0)))],
    "text character set latin2": as_written("ł"),
}
OWN_TYPES = {
    True: {
        "uuid": as_written("123e4567-e89b-12d3-a456-426655440000", "00112233-4455-4677-8899-aabbccddee00"),
        "inet6": as_written("2001:db8::", "::ffff:10.0.0.1"),
        "inet4": as_written("10.0.0.0"),
        "text compressed": [("repeat('ab', 999)", "ab" * 999), *as_written("short", "")],
        "varchar(255) compressed character set latin1": [("repeat('é', 255)", "é" * 255)],
        "json": as_written('{"b":  1, "a": 2}'),
    },
    False: {"varchar(9) character set gb18030": as_written("中😀a")},
}


@both_servers
def test_each_type_is_the_same_from_the_copy_and_from_the_log(db, log, mirror):
    types = TYPES | OWN_TYPES[db.server.is_mariadb]
    if db.server.version.startswith("9"):
        types = {"vector(2)": [("to_vector('[1, 2]')", b64(struct.pack("<ff", 1, 2)))]} | types
    count = 1 + max(map(len, types.values()))
    rows = [[values[n] if n < len(values) else ("null", None) for values in types.values()] for n in range(count)]
    columns = ", ".join(f"c{n} {name}" for n, name in enumerate(types))
    db.sql(f"create table t (id int primary key, {columns})")

    def insert(first):
        values = ", ".join(f"({first + n}, {', '.join(sql for sql, _ in row)})" for n, row in enumerate(rows))
        db.sql("set sql_mode = '', time_zone = '+03:00'", f"insert into t values {values}")

    def wrong(records, side):
        assert len(records) == count
        found = [[record[side][f"c{n}"] for n in range(len(types))] for record in records]
        return [
            (name[:40], wanted, cell)
            for row, cells in zip(rows, found, strict=True)
            for name, (_, wanted), cell in zip(types, row, cells, strict=True)
            if cell != wanted or type(cell) is not type(wanted)
        ]

    insert(0)
    assert wrong(log.news(), "after") == []
    mirror.run()
    insert(100)
    assert wrong(log.news(), "after") == []
    assert "copied again" not in mirror.run().stderr
    cells = f"select (to_jsonb(t) - 'id')::text from {db.name}.t where id %s 100 order by id"
    assert mirror.sink.sql(cells % "<") == mirror.sink.sql(cells % ">=")
    mirror.call("verify")
    db.sql("delete from t where id < 100")
    assert wrong(log.news(), "before") == []


@both_servers
def test_generated_invisible_and_hidden_columns(db, mirror):
    index = "unique (body)" if db.server.is_mariadb else "index ((a * 2)), index ((cast(tags as unsigned array)))"
    db.sql(
        f"""create table t (id int primary key, a int, v int as (a + 1) virtual, s varchar(9) as (concat('n', a)) stored,
                            hush int invisible default 7, body text, tags json, {index})""",
        "create table keyless (a int, v int as (a + 1) virtual)",
        "insert into t (id, a, body) values (1, 1, 'x'); insert into keyless (a) values (1), (1), (2)",
    )
    mirror.run()
    db.sql(
        "insert into t (id, a, hush, body, tags) values (2, 2, 8, 'y', '[1, 2]'); update t set a = 5, tags = null",
        "update keyless set a = 3 limit 1; delete from keyless where a = 2",
    )
    assert "copied" not in mirror.run().stderr
    mirror.expect_equal("t", "keyless")
    assert mirror.arrived("t", "v, s, hush") == [(6, "n5", 7), (6, "n5", 8)]


def random_document(dice, depth=0):
    kind = dice.randrange(9 if depth < 3 else 7)
    if kind == 7:
        return [random_document(dice, depth + 1) for _ in range(dice.randrange(6))]
    if kind == 8:
        return {dice.choice(["", "a", "é", 'q"', "longer"]): random_document(dice, depth + 1) for _ in range(4)}
    return [
        dice.choice([None, True, False]),
        dice.choice([-1, 1]) * (2 ** dice.randrange(63) - dice.randrange(2)),
        2**64 - dice.randrange(1, 3),
        dice.uniform(-10, 10) * 10.0 ** dice.randrange(-25, 25),
        float(dice.randrange(100) * 10 ** dice.randrange(20)),
        "".join(dice.choices('a"\\/\n\x01\x1f\x7fé😀', k=dice.randrange(5))),
        "x" * dice.choice([127, 128, 16384]),
    ][kind]


@mysql_only
def test_binary_json_prints_as_the_server_prints_it(db, mirror):
    db.sql("create table t (id int primary key auto_increment, j json not null)")
    dice = random.Random(19)
    texts = [json.dumps(random_document(dice)) for _ in range(400)]
    texts += [json.dumps({"large": ["y" * 70000, 70000, -70000, 2**32 - 1, 1.5]}), json.dumps([*range(30000)])]
    documents = [f"convert(x'{text.encode().hex()}' using utf8mb4)" for text in texts] + [
        "json_array(0.1, -0.10, 105.0000000000, cast(1.99 as decimal(3, 2)), cast(5 as decimal(65, 30)), -0e0)",
        "json_array(date '2031-04-05', time '-838:59:58.5', time '00:00:00', timestamp '2031-04-05 06:07:08.09')",
        "json_array(x'cafe', b'101', cast(repeat('z', 200) as binary))",
        "cast('null' as json)",
    ]
    mirror.run()
    db.sql(f"insert into t (j) values ({'), ('.join(documents)})")
    db.sql("update t set j = json_remove(json_set(j, '$.large[0]', 'short'), '$.large[1]') where id = 401")
    db.sql("set sql_mode = ''; insert into t () values ()")
    assert "copied" not in mirror.run().stderr
    assert mirror.arrived("t", "id, j::text") == sorted(db.sql("select id, j from t"), key=repr)


FALSE_DATES = """set sql_mode = 'ALLOW_INVALID_DATES'; insert into t values
    ({}, '0000-00-00', '2031-02-30 01:02:03.4', '0000-00-00 00:00:00'), ({} + 1, '2031-00-05', '2031-04-05', '2031-04-05')"""


@pytest.mark.parametrize("in_log", [False, True], ids=["copy", "log"])
@both_servers
def test_a_zero_date_stops_the_run_until_the_file_says_what_it_is(db, log, in_log):
    db.sql("create table t (id int primary key, d date not null, dt datetime(1) not null, ts timestamp null)")
    if in_log:
        log.run()
    db.sql(FALSE_DATES.format(1, 1))
    stopped = log.run(exit=65).stderr
    assert "column d:" in stopped and "zero-dates" in stopped

    log.edit(source={"zero-dates": "null"})
    assert [list(record["after"].values()) for record in log.news()] == [
        [1, None, None, None],
        [2, None, "2031-04-05T00:00:00", "2031-04-05T00:00:00Z"],
    ]
    log.edit(source={"zero-dates": "text"})
    as_text = [["0000-00-00", "2031-02-30 01:02:03.4", "0000-00-00 00:00:00"]]
    as_text += [["2031-00-05", "2031-04-05 00:00:00.0", "2031-04-05 00:00:00"]]
    assert [list(record["after"].values())[1:] for record in log.news() if record["op"] == "r"] == as_text
    db.sql(FALSE_DATES.format(3, 3))
    assert [list(record["after"].values())[1:] for record in log.news()] == as_text


def test_a_boolean_that_holds_2_stops_the_run_until_it_is_a_number(db, mirror):
    db.sql("create table t (id int primary key, flag boolean); insert into t values (1, 1)")
    mirror.run()
    assert mirror.sink.sql(f"select flag from {db.name}.t") == [(True,)]
    db.sql("insert into t values (2, 2), (3, -1)")
    assert "treat-tinyint1-as-boolean.enabled" in mirror.run(exit=65).stderr
    mirror.edit(source={"treat-tinyint1-as-boolean.enabled": False}).run()
    mirror.expect_equal("t")


def test_a_bad_value_in_a_column_that_is_left_out_does_no_harm(db, mirror):
    db.sql(
        "create table t (id int primary key, d date, flag boolean)", "set sql_mode = ''; insert into t values (1, 0, 2)"
    )
    mirror.edit(transform=[{"source-table": f"{db.name}.t", "projection": "id"}]).run()
    db.sql("set sql_mode = ''; insert into t values (2, 0, 2)")
    mirror.run()
    assert mirror.arrived("t") == [(1,), (2,)]


def test_a_time_may_be_a_time_of_day_or_an_interval(db, mirror):
    db.sql("create table t (id int primary key, at time(1)); insert into t values (1, '12:30:00.5')")
    mirror.edit(source={"time-type": "time"}).run()
    assert str(mirror.arrived("t")[0][1]) == "12:30:00.500000"
    db.sql("insert into t values (2, '-100:00:00.5')")
    assert "time-type" in mirror.run(exit=65).stderr
    mirror.edit(source={"time-type": "interval"}).run()
    db.sql("insert into t values (3, '-00:00:00.1')")
    mirror.run()
    assert [at for _, at in mirror.arrived("t")] == [timedelta(seconds=n) for n in (45000.5, -360000.5, -0.1)]


def test_text_that_unicode_lacks_stops_the_run_and_is_not_shown(db, mirror):
    db.sql("create table t (id int primary key, v varchar(20) character set cp1251)")
    mirror.run()
    with db.connect() as session:
        run(session, "set sql_mode = ''", f"insert into t values (1, x'{b'hunter2'.hex()}98')")
    stopped = mirror.run(exit=65).stderr
    assert "column v" in stopped and "cp1251" in stopped and "hunter2" not in stopped


def test_a_row_larger_than_a_packet(db, mirror):
    db.sql("create table t (id int primary key, b longblob); insert into t values (1, repeat('ab', 9000000))")
    mirror.run()
    db.sql("insert into t values (2, repeat('cd', 9000000))")
    mirror.run()
    assert mirror.arrived("t", "id, md5(b)") == db.sql("select id, md5(b) from t")
