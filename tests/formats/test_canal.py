"""Canal's messages: MySQL's values, partial row images, and statements that alter a table's rows."""

import json
import struct

import pytest

from formats.events import afters, append, parse

CANAL = {"format": "canal-json"}
POINT = struct.pack("<BIdd", 1, 1, 1, 2)


def rows(kind, types, *data, es=None, **more):
    message = {"type": kind, "database": "s", "table": "t", "isDdl": False, "pkNames": ["id"], "es": es}
    data = [{name: None if value is None else str(value) for name, value in row.items()} for row in data]
    return json.dumps({**message, "mysqlType": {"id": "int", **types}, "data": data, **more})


def insert(es=None, **row):
    return rows("INSERT", dict.fromkeys(row, "int"), row, es=es)


def ddl(sql, es=None):
    return json.dumps(
        {"type": "ALTER", "database": "s", "table": "t", "isDdl": True, "data": None, "sql": sql, "es": es}
    )


@pytest.fixture
def copying(reading, sink):
    return lambda *lines, source=None, **blocks: reading(*lines, source={**CANAL, **(source or {})}, **blocks).edit(
        sink=sink.as_sink()
    )


def table(sink):
    return [row for (row,) in sink.sql("select to_jsonb(t) from s.t order by 1")]


@pytest.mark.parametrize(
    "type_, text, value",
    [
        ("enum('a','b')", "2", "b"),
        ("enum('a','b')", "0", ""),
        ("enum('a','b')", "b", "b"),
        ("ENUM('3','2','1')", "1", "3"),
        ("enum('it''s, (odd)','back\\\\slash', \"é\")", "1", "it's, (odd)"),
        ("enum('it''s, (odd)','back\\\\slash', \"é\")", "2", "back\\slash"),
        ("enum('unsigned') CHARACTER SET utf8mb4", "1", "unsigned"),
        ("set('a','b','c')", "6", "b,c"),
        ("set(" + ",".join(f"'m{i}'" for i in range(64)) + ")", str(2**63 + 1), "m0,m63"),
        ("date", "0000-00-00", None),
        ("datetime(3)", "0000-00-00 00:00:00.000", None),
        ("timestamp", "0000-00-00 00:00:00", None),
        ("time", "-838:59:59", "-838:59:59"),
        ("year", "0000", 0),
        ("tinyint(3) zerofill", "255", 255),
        ("bigint(20) unsigned", str(2**64 - 1), 2**64 - 1),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_value_arrives_as_mysql_shows_it(reading, type_, text, value):
    assert afters(reading(rows("INSERT", {"v": type_}, {"id": 1, "v": text}), source=CANAL).run())[0]["v"] == value


@pytest.mark.parametrize(
    "type_, text, cause",
    [
        ("enum('a','b')", "3", "no label"),
        ("set('a','b')", "4", "no label"),
        ("enum", "1", "content-compatible"),
        ("date", "2031-00-00", "not a valid DATE"),
        ("blob", "日本", "one character for each"),
        ("point", "abc", "geometry"),
    ],
)
def test_a_value_that_cannot_be_right_stops_the_run_and_is_not_quoted(reading, type_, text, cause):
    stderr = reading(rows("INSERT", {"v": type_}, {"id": 1, "v": text}), source=CANAL).run(exit=65).stderr
    assert "column v" in stderr and cause in stderr and f"'{text}'" not in stderr


def test_a_geometry_is_its_wkb_with_any_srid(copying, sink):
    shapes = [{"id": srid, "v": (struct.pack("<I", srid) + POINT).decode("latin-1")} for srid in (0, 4326)]
    copying(rows("INSERT", {"v": "point"}, *shapes)).run()
    extended = struct.pack("<BIIdd", 1, 0x20000001, 4326, 1, 2)
    assert sink.sql("select encode(v, 'hex') from s.t order by id") == [(POINT.hex(),), (extended.hex(),)]


def test_an_update_keeps_the_columns_that_mysql_did_not_log(copying, sink):
    pipeline = copying(rows("INSERT", {"n": "int", "note": "text"}, *({"id": i, "n": 1, "note": "x"} for i in (1, 2))))
    pipeline.run()
    moved = rows("UPDATE", {"n": "int"}, {"id": 3, "n": 2}, old=[{"id": "1", "n": "1"}])
    cleared = rows("UPDATE", {"n": "int", "note": "text"}, {"id": 2, "n": 1, "note": None}, old=None)
    append(pipeline, moved, cleared).run()
    assert sink.rows("table s.t") == ["(2,1,)", "(3,2,x)"]

    minimal = json.dumps(
        {**json.loads(moved), "pkNames": None, "mysqlType": {"n": "int"}, "data": [{"n": "5"}], "old": None}
    )
    assert "binlog_row_image" in append(pipeline, minimal).run(exit=65).stderr


def test_a_delete_may_have_its_rows_in_old(copying, sink):
    copying(insert(id=1), insert(id=2), rows("DELETE", {}, old=[{"id": "1"}])).run()
    assert table(sink) == [{"id": 2}]


def test_a_name_in_another_letter_case_is_the_same_column_and_keeps_its_mask(copying, sink):
    respelt = {"mysqlType": {"ID": "int", "SSN": "int", "V": "int"}, "pkNames": ["ID"]}
    pipeline = copying(insert(id=1, ssn=7, v=1), transform=[{"source-table": "s.t", "projection": "* EXCEPT (ssn)"}])
    pipeline.run()
    append(
        pipeline, rows("UPDATE", {}, {"ID": 1, "SSN": 8, "V": 2}, old=[{"V": "1"}], **respelt), insert(id=2, v=3)
    ).run()
    assert table(sink) == [{"id": 1, "v": 2}, {"id": 2, "v": 3}]


@pytest.mark.parametrize(
    "sql, expected",
    [
        ("alter table t rename column a to c", {"id": 1, "c": 5, "b": 6}),
        (
            "/* app */ ALTER TABLE `s`.`T`\r\n CHANGE COLUMN `A` `c d` int COMMENT 'x, drop b'",
            {"id": 1, "c d": 5, "b": 6},
        ),
        ("use s; alter table t add index i (a, b), change id k int", {"k": 1, "a": 5, "b": 6}),
        ("alter table t rename column a to b, rename column b to a", {"id": 1, "b": 5, "a": 6}),
        ("alter table t drop b, change a b int", {"id": 1, "b": 5}),
        ("alter table t drop column a, add a int", {"id": 1, "a": None, "b": 6}),
        ("alter table t rename index a to c, drop key b, alter a drop default", {"id": 1, "a": 5, "b": 6}),
        (r"alter table t add c varchar(9) default '5\%\_\\\''", {"id": 1, "a": 5, "b": 6, "c": "5\\%\\_\\'"}),
        ("alter table other.t drop a", {"id": 1, "a": 5, "b": 6}),
        ("rename table t to _t_del, _t_gho to t", {"id": 1, "a": 5, "b": 6}),
        (
            "alter table t add (c decimal(4,2) default -1.5, d varchar(9) not null), add e enum('x','y') not null first,"
            " add f datetime default '2031-04-05 06:07:08', add g bool default true, add h date not null",
            {"id": 1, "a": 5, "b": 6, "c": -1.5, "d": "", "e": "x", "f": "2031-04-05T06:07:08", "g": 1, "h": None},
        ),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_a_statement_reaches_the_rows_that_came_before_it(copying, sink, sql, expected):
    pipeline = copying(insert(id=1, a=5, b=6))
    pipeline.run()
    append(pipeline, ddl(sql)).run()
    assert table(sink) == [expected]
    assert sink.value("select count(*) from pg_index where indrelid = 's.t'::regclass and indisprimary") == 1


@pytest.mark.parametrize(
    "sql, cause",
    [
        ("rename table t to u", "t was renamed to u"),
        ("alter table u rename to t", "u was renamed to t"),
        ("alter table t drop partition p0", "partition of s.t"),
        ("alter table t add c timestamp default current_timestamp", "column c was added"),
        ("alter table t add c int as (a + 1)", "column c was added"),
        (r"alter table t add c varbinary(2) default 'a\0'", "column c was added"),
        ("alter table t rename column a to b", "came before the statement"),
    ],
)
def test_a_statement_that_cannot_be_followed_stops_the_run(reading, sql, cause):
    pipeline = reading(insert(id=1, a=5, b=6), ddl(sql), insert(id=2, a=5, b=6), source=CANAL)
    assert cause in pipeline.run(exit=65).stderr
    assert afters(pipeline.edit(pipeline={"on-error": "dead-letter"}).run()) == [{"id": 2, "a": 5, "b": 6}]


def test_a_table_that_is_made_again_starts_empty(copying, sink):
    pipeline = copying(insert(id=1), ddl("create table if not exists t(id int)"), ddl("DROP TABLE IF EXISTS `u`, `t`"))
    pipeline.run()
    assert table(sink) == [{"id": 1}]
    append(pipeline, ddl("create table t(id int)"), insert(id=2)).run()
    assert table(sink) == [{"id": 2}]


def test_late_and_repeated_messages_go_by_the_names_of_their_time(copying, sink):
    swap = ddl("alter table t rename column a to b, rename column b to a, drop c", es=5000)
    pipeline = copying(insert(1000, id=1, a=1, b=10, c=0), swap, insert(6000, id=2, b=2, a=20))
    pipeline.run()
    append(pipeline, insert(4000, id=3, a=3, b=30, c=0), swap, insert(7000, id=4, b=4, a=40)).run()
    during = insert(9000, id=5, b=5, a=50)
    append(pipeline, ddl("alter table t rename column a to z", es=8000), during).run()
    assert sorted(table(sink), key=lambda row: row["id"]) == [{"id": i, "b": i, "z": i * 10} for i in range(1, 6)]


def test_a_withheld_column_stays_withheld_under_its_new_name(reading):
    rule = {"source-table": "s.t", "projection": "* EXCEPT (ssn)"}
    pipeline = reading(insert(id=1, ssn=771), source=CANAL, sink={"type": "file", "path": "out"}, transform=[rule])
    pipeline.run()
    lines = ddl("alter table t change ssn tax int, add ssn int"), insert(id=2, tax=772, ssn=773)
    append(pipeline, *lines).run()
    append(pipeline, insert(id=3, tax=774, ssn=775)).run()
    assert [record["after"] for record in parse((pipeline.folder / "out").read_text())] == [
        {"id": i} for i in (1, 2, 3)
    ]


def test_a_declared_column_and_key_follow_a_rename(copying, sink):
    def bare(**row):
        return json.dumps({"type": "INSERT", "database": "s", "table": "t", "data": [row]})

    schema = [{"table": "s.t", "columns": {"id": "INT", "a": "DATE"}, "primary-keys": "id"}]
    pipeline = copying(bare(id=1, a="2031-01-01"), source={"schema": schema})
    pipeline.run()
    append(pipeline, ddl("alter table t change id k int, change a b date")).run()
    append(pipeline, bare(k=2, b="2031-01-02")).run()
    assert table(sink) == [{"k": 1, "b": "2031-01-01"}, {"k": 2, "b": "2031-01-02"}]


def test_a_view_goes_on_when_another_column_is_renamed_or_dropped(copying, sink):
    view = [{"name": "s.totals", "query": "SELECT g, sum(n) AS n FROM s.t GROUP BY g"}]
    pipeline = copying(insert(id=1, a=0, b=0, g=1, n=2), view=view)
    pipeline.run()
    append(pipeline, ddl("alter table t drop a, change b c int")).run()
    append(pipeline, insert(id=2, c=0, g=1, n=3)).run()
    assert sink.rows("table s.totals") == ["(1,5)"]
