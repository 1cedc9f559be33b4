"""Values arrive as they left, in the copy and in the stream."""

import pytest

from .helpers import AGAIN, await_same, events, expect_same, version

EXTREMES = {
    "bool": ["t", "f"],
    "int2": ["-32768", "32767"],
    "int8": ["-9223372036854775808", "9223372036854775807"],
    "float4": ["-0", "NaN", "1e-45", "3.4028235e38", "-Infinity"],
    "float8": ["-0", "5e-324", "1.7976931348623157e308", "0.30000000000000004"],
    "numeric": ["NaN", "-Infinity", "1.500", "9" * 200, "1e-100"],
    "numeric(38,38)": ["0." + "9" * 38, "NaN"],
    "money": ["-92233720368547758.08"],
    "text": ["", "\\N", "a\tb\r\n\\.\n\\", "\b\f\v\x01", "🚚é"],
    "char(4)": ["", " a"],
    '"char"': ["x", "\\"],
    "name": ["n" * 63],
    "bytea": ["\\x", "\\x005c4e0a09ff"],
    "date": ["infinity", "4713-01-01 BC", "5874897-12-31"],
    "time": ["24:00", "00:00:00.000001"],
    "timetz": ["24:00-15:59"],
    "timestamp": ["-infinity", "294276-12-31 23:59:59.999999"],
    "timestamptz(3)": ["1880-01-01 00:00 Europe/Amsterdam", "0001-12-31 23:59:59+00 BC"],
    "interval": ["-178000000 years", "1 mon -2 days 00:00:00.000001"],
    "json": ['{"a" : 1.50,\n "a":1e400}', "null"],
    "jsonb": ['{"b": [1.50, null], "a": "\\u00e9"}', "null"],
    "xml": ["text<a/>"],
    "uuid": ["ffffffff-ffff-ffff-ffff-ffffffffffff"],
    "inet": ["::ffff:1.2.3.4/100"],
    "macaddr8": ["08:00:2b:01:02:03:04:05"],
    "bit(3)": ["101"],
    "varbit": ["", "0001"],
    "point": ["(NaN,-0)"],
    "path": ["[(0,0),(1,1e300)]"],
    "tsvector": ["'a''b':1A c"],
    "pg_lsn": ["FFFFFFFF/FFFFFFFF"],
    "int4range": ["empty", "(,5]"],
    "nummultirange": ["{}", "{[1.0,2.50)}"],
    "int[]": ["[0:1][5:5]={{1},{NULL}}", "{}"],
    "text[]": ['{"NULL",NULL,"","a\\\\b"}'],
    "box[]": ["{(1,1),(0,0);(3,3),(2,2)}"],
}


@pytest.mark.parametrize("projection", [None, "*, id + 1 AS next"])
def test_every_type_at_its_extremes(source, sink, copy, projection):
    names = [f"c{number}" for number in range(len(EXTREMES))]
    source.sql(f"create table t(id int primary key, {', '.join(map(' '.join, zip(names, EXTREMES, strict=True)))})")
    with source.connect() as connection, connection.cursor() as cursor:
        for row in range(6):
            values = [each[row] if row < len(each) else None for each in EXTREMES.values()]
            cursor.execute(f"insert into t values (%s{', %s' * len(names)})", [row, *values])
    pipeline = copy(transform=[{"source-table": "public.t", "projection": projection}]) if projection else copy()
    pipeline.run()
    source.sql(f"insert into t select id + 100, {', '.join(names)} from t", "update t set id = id + 10 where id < 3")
    pipeline.run()
    query = f"select id, {', '.join(names)} from t"
    assert sink.rows(query) == source.rows(query)


def test_the_databases_encoding_and_settings_change_nothing(postgres, sink, pipeline):
    source = postgres.database(options="encoding 'LATIN1' locale 'C' template template0")
    settings = [
        "datestyle = 'SQL, DMY'",
        "extra_float_digits = -5",
        "bytea_output = escape",
        "search_path = nowhere",
        "intervalstyle = sql_standard",
        "default_transaction_read_only = on",
        "statement_timeout = '1h'",
    ]
    source.sql(
        'create table "größe"(id int primary key, "é" text, d date, f float8, b bytea, i interval)',
        """insert into "größe" values (1, 'Zoë', '2031-03-04', pi(), '\\x00ff', '-1 day -2 hours')""",
        f"create role {source.name} superuser login",
        *(f"alter role {source.name} set {setting}" for setting in settings),
    )
    copy = pipeline(source=source.as_source(username=source.name), sink=sink.as_sink())
    copy.run()
    source.sql('insert into "größe" select 2, "é", d, f, b, i from "größe"')
    copy.run()
    expect_same(source, sink, '"größe"')
    source.release()


USER_TYPES = """
create type mood as enum ('sad', 'ok');
create domain moods as mood[];
create type pair as (m mood, n numeric(4,1));
create type span as range (subtype = float8);
create table t(id int primary key, m mood, ms moods, p pair, s span);
insert into t values (1, 'sad', '{sad,NULL}', ('ok', 1.5), '[1,2)');
"""


def test_labels_added_while_running_need_no_copy(source, sink, copy):
    source.sql(USER_TYPES)
    daemon = copy().start()
    await_same(daemon, source, sink, "t")
    source.sql("alter type mood add value 'a'", "insert into t(id, m) values (2, 'a')")
    source.sql("alter type mood add value 'b' before 'sad'", "insert into t(id, ms) values (3, '{b}')")
    source.sql("alter type mood add value 'c'", "insert into t(id, p) values (4, ('c', 0))")
    await_same(daemon, source, sink, "t")
    daemon.stop()
    assert AGAIN not in daemon.log() and "trying again" not in daemon.log()


@pytest.mark.parametrize(
    "changes",
    [
        ["alter type mood rename value 'sad' to 'blue'"],
        ["alter type mood add value 'x'", "update t set m = 'x'", "alter type mood rename value 'x' to 'y'"],
        ["update t set id = 2", "alter type pair add attribute z int", "insert into t(id, p) values (3, ('ok', 1, 1))"],
        ["alter type pair drop attribute m"],
        ["alter type mood rename to temper", "update t set m = 'ok'"],
    ],
)
def test_types_that_change(source, sink, copy, changes):
    source.sql(USER_TYPES)
    pipeline = copy()
    pipeline.run()
    source.sql(*changes)
    pipeline.run()
    expect_same(source, sink, "t")


def test_an_extension_type_as_key_and_value(source, sink, copy):
    source.sql(
        "create extension ltree; create extension hstore",
        "create table t(id ltree primary key, h hstore, body text); alter table t alter body set storage external",
        "insert into t values ('a.b', 'k=>v', repeat('x', 9000))",
    )
    pipeline = copy(transform=[{"source-table": "public.t", "projection": "id, h, CHAR_LENGTH(body) AS size"}])
    pipeline.run()
    source.sql("update t set h = 'k=>NULL'")
    pipeline.run()
    assert sink.sql("table t") == [("a.b", '"k"=>NULL', 9000)]


LARGE = """
create table t(id int primary key, a text, b text, n int);
alter table t alter a set storage external, alter b set storage external;
insert into t select g, repeat('a' || g, 3000), repeat('b' || g, 3000), 0 from generate_series(1, 300) g;
"""


def test_a_log_gets_unchanged_large_values(source, log):
    source.sql(LARGE)
    pipeline = log()
    pipeline.run()
    source.sql("update t set n = 1", "update t set id = -id where id < 5", "alter table t rename a to c")
    pipeline.run()
    moved = [
        event["after"] for event in events(pipeline)[300:] if event["after"] and event["after"]["id"] not in range(5)
    ]
    assert len(moved) == 300
    assert all(row["a"] == f"a{abs(row['id'])}" * 3000 and row["b"] == f"b{abs(row['id'])}" * 3000 for row in moved)


def test_large_values_through_a_filter_and_key_changes(source, sink, copy):
    source.sql(LARGE)
    pipeline = copy(transform=[{"source-table": "public.t", "projection": "*, UPPER(a) AS big", "filter": "n > 0"}])
    pipeline.run()
    source.sql(
        "update t set n = 1 where id < 20",
        "update t set id = id + 1000 where id < 10",
        "update t set id = id + 1000 where id > 1005",
        "insert into t values (1, repeat('new', 3000), null, 1)",
        "update t set n = 2 where id = 15",
        "delete from t where id = 15",
        "update t set n = 0 where id = 16",
    )
    pipeline.run()
    assert sink.rows("table t") == source.rows("select *, upper(a) from t where n > 0")


def test_an_unchanged_key_that_is_stored_out_of_line(source, sink, copy):
    source.sql(
        "create table t(id text primary key, n int); alter table t alter id set storage external",
        "insert into t select string_agg(md5(g::text), ''), 0 from generate_series(1, 70) g",
    )
    pipeline = copy()
    pipeline.run()
    source.sql("update t set n = 1")
    pipeline.run()
    expect_same(source, sink, "t")


def test_generated_columns_are_computed_from_each_change(source, log):
    source.sql(
        """create table t(id int primary key, "a'b" text, twice text generated always as ("a'b" || "a'b") stored,
                          one int generated always as (1) stored)"""
    )
    pipeline = log()
    pipeline.run()
    source.sql("insert into t values (1, 'it''s')", """update t set "a'b" = null""", """update t set "a'b" = '\\'""")
    source.sql("""alter table t rename "a'b" to c""", "update t set c = 'z'", "delete from t")
    pipeline.run()
    found = [(event["after"]["twice"], event["after"]["one"]) for event in events(pipeline) if event["after"]]
    assert found == [("it'sit's", 1), (None, 1), ("\\\\", 1), ("zz", 1)]


def test_generated_columns_over_large_values_and_in_keys(source, sink, copy):
    virtual = ", v int generated always as (n + 1) virtual" if version(source) >= 18 else ""
    source.sql(
        f"""create table t(id int primary key, body text, n int, size int generated always as (length(body) + n) stored {virtual});
            alter table t alter body set storage external;
            create table k(n int, id int generated always as (n * 2) stored primary key);
            alter table k replica identity full;
            insert into t values (1, repeat('x', 9000), 0); insert into k values (1), (2)"""
    )
    pipeline = copy()
    pipeline.run()
    source.sql("update t set n = 5", "update k set n = 7 where n = 1", "delete from k where n = 2")
    assert AGAIN not in pipeline.run().stderr
    expect_same(source, sink, "t", "k")
