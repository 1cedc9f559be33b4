"""What only the ClickHouse sink does. tests/sinks has what every sink must."""

import json
import os
import shutil
import subprocess

import pytest
from support.daemon import BINARY, ROOT, wait_for
from support.http_proxy import HttpProxy
from support.http_servers import ClickHouse
from support.tls import certificate

pytestmark = pytest.mark.heavy("clickhouse")

ENGINE = "engine = ReplacingMergeTree(_version, _deleted)"
OWN = "_version UInt64, _deleted UInt8"
LETTERS = {"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"}


@pytest.fixture
def server(shared):
    running = shared(ClickHouse)
    running.sql("drop database if exists public sync", "create database public")
    return running


@pytest.fixture
def job(server, source, pipeline):
    def make(sink=(), **blocks):
        block = server.as_sink(**{"commit.interval": 0, **dict(sink)})
        return pipeline(source=source.as_source(), sink=block, **blocks)

    return make


def rows(server, table="t"):
    return sorted(tuple(row.values()) for row in server.rows("public", table))


def letters(made):
    return [json.loads(line) for line in (made.folder / "letters.jsonl").read_text().splitlines()]


# A type, what it is at the sink, and values as PostgreSQL takes them and as ClickHouse gives them.
TYPES = [
    ("bool", "Bool", {"t": True, "f": False}),
    ("int2", "Int16", {"-32768": -32768}),
    ("int4", "Int32", {"2147483647": 2147483647}),
    ("int8", "Int64", {"-9223372036854775808": -(2**63)}),
    ("float4", "Float32", {"0.1": 0.1, "NaN": "nan", "-Infinity": "-inf"}),
    ("float8", "Float64", {"5e-324": 5e-324, "0.30000000000000004": 0.30000000000000004}),
    ("numeric(9,2)", "Decimal(9, 2)", {"-9999999.99": "-9999999.99"}),
    ("numeric(18,0)", "Decimal(18, 0)", {"9" * 18: "9" * 18}),
    ("numeric(38,38)", "Decimal(38, 38)", {"-0." + "9" * 38: "-0." + "9" * 38}),
    ("numeric", "String", {"1.500": "1.500", "NaN": "NaN", "9" * 200: "9" * 200}),
    ("text", "String", {"": "", "\\N\t'🚚": "\\N\t'🚚", "x" * 70000: "x" * 70000}),
    ("char(3)", "String", {"a": "a  "}),
    ("bytea", "String", {"\\x005c4e": "\0\\N"}),
    ("uuid", "UUID", {"01234567-89AB-CDEF-fedc-ba9876543210": "01234567-89ab-cdef-fedc-ba9876543210"}),
    ("date", "Date32", {"1900-01-01": "1900-01-01", "2299-12-31": "2299-12-31"}),
    ("time", "String", {"24:00": "24:00:00"}),
    (
        "timestamp",
        "DateTime64(6, 'UTC')",
        {
            "1900-01-01 00:00:00.000001": "1900-01-01 00:00:00.000001",
            "2299-12-31 23:59:59.999999": "2299-12-31 23:59:59.999999",
        },
    ),
    ("timestamptz(3)", "DateTime64(6, 'UTC')", {"1970-01-01 00:59:59.5+01": "1969-12-31 23:59:59.500000"}),
    ("interval", "String", {"1 mon -2 days": "1 mon -2 days"}),
    ("jsonb", "String", {'{"a":1.50}': '{"a": 1.50}', "null": "null"}),
    ("inet", "String", {"::1/100": "::1/100"}),
    ("mood", "String", {"calm": "calm"}),
    ("int4range", "String", {"(,5]": "(,6)"}),
    ("int[]", "Int32", {"{1,NULL}": [1, None], "{}": []}),
    ("text[]", "String", {'{"NULL",NULL,"","a\\\\b"}': ["NULL", None, "", "a\\b"]}),
    ("uuid[]", "UUID", {"{00000000-0000-0001-8000-000000000002}": ["00000000-0000-0001-8000-000000000002"]}),
    ("numeric(30,2)[]", "Decimal(30, 2)", {"{1234567890123456789012345678.9}": ["1234567890123456789012345678.90"]}),
    ("date[]", "Date32", {"{2031-04-05}": ["2031-04-05"]}),
]


def test_every_type_in_a_copy_in_the_stream_and_as_the_default_of_a_new_column(server, source, job):
    columns = ", ".join(f"c{at} {type}" for at, (type, _, _) in enumerate(TYPES))
    source.sql(f"create type mood as enum ('calm'); create table t(id int primary key, {columns})")
    source.sql("create table grown(id int primary key); insert into grown values (0)")

    def cells(row, side):
        return [list(values.items())[row][side] if row < len(values) else None for _, _, values in TYPES]

    def expected(row):
        flat = []
        for (type, _, _), value in zip(TYPES, cells(row, 1), strict=True):
            flat += [value or [], value is None] if type.endswith("]") else [value]
        return flat

    with source.connect() as connection, connection.cursor() as cursor:
        for row in range(4):
            cursor.execute(f"insert into t values (%s{', %s' * len(TYPES)})", [row, *cells(row, 0)])
    made = job()
    made.run()
    with source.connect() as connection, connection.cursor() as cursor:
        cursor.execute("update t set id = id + 10 where id % 2 = 0")
        added = ", ".join(f"add c{at} {type} default %s" for at, (type, _, _) in enumerate(TYPES))
        cursor.execute(f"alter table grown {added}; insert into grown(id) values (1)", cells(0, 0))
    made.run()
    assert rows(server) == sorted((row + 10 * (row % 2 == 0), *expected(row)) for row in range(4))
    assert rows(server, "grown") == [(0, *expected(0)), (1, *expected(0))]
    described = {column["name"]: column["type"] for column in server.sql("describe public.t")}
    for at, (type, there, _) in enumerate(TYPES):
        assert described[f"c{at}"] == (f"Array(Nullable({there}))" if type.endswith("]") else f"Nullable({there})")
    made.call("verify")
    server.sql("alter table public.t update c6 = 1, c23 = [2] where id = 10 settings mutations_sync = 1")
    assert made.call("verify", exit=1).stdout == "public.t\tdiffers\tid=10\tc6, c23\n"


def test_a_value_that_would_be_altered_stops_the_run_or_is_a_dead_letter(server, source, job):
    unfit = [
        ("d", "1899-12-31"),
        ("d", "2300-01-01"),
        ("d", "infinity"),
        ("at", "2300-01-01"),
        ("at", "0001-01-01"),
        ("n", "NaN"),
        ("a", "{{1},{2}}"),
        ("a", "[0:0]={1}"),
    ]
    source.sql(
        "create table t(id int primary key, d date, at timestamptz, n numeric(5,2), a int[]); insert into t values (100)"
    )
    made = job()
    made.run()
    source.sql(*(f"insert into t(id, {column}) values ({id}, '{value}')" for id, (column, value) in enumerate(unfit)))
    said = made.run(exit=65).stderr
    assert "public.t, row id=0" in said and "column d is Nullable(Date32)" in said and "1900 to 2299" in said
    made.edit(pipeline=LETTERS).run()
    assert [
        f"column {column} " in json.dumps(letter) for (column, _), letter in zip(unfit, letters(made), strict=True)
    ] == [True] * 8
    assert [row[0] for row in rows(server)] == [100]


def test_a_table_that_the_user_made_keeps_its_design(server, source, job):
    source.sql("create table t(id int, day date, kind text, n int not null, more int, primary key (id, day))")
    source.sql("insert into t values (1, '2031-04-05', 'a', 1, 1), (2, '2031-05-05', null, 2, 2)")
    columns = f"id Int32, day Date32, kind LowCardinality(Nullable(String)), {OWN}"
    made = job()
    for design, words in [
        (f"({columns}) engine = MergeTree order by (id, day)", "must be a ReplacingMergeTree(_version, _deleted)"),
        (f"({columns}) {ENGINE} order by (id, toYYYYMM(day))", "`day` in its ORDER BY"),
        (f"({columns}, n Int32) {ENGINE} partition by n order by (id, day)", "must not have `n`"),
        (f"({columns}, n Int8) {ENGINE} order by (id, day)", "is Int8, and must be Int32"),
    ]:
        server.sql(f"create or replace table public.t {design}")
        assert words in made.call("check", exit=78).stderr
    design = f"({columns}, n Nullable(Int32), twice Int64 default 2 * id) {ENGINE} partition by toYYYYMM(day) order by (day, id)"
    server.sql(f"create or replace table public.t {design}", "insert into public.t(id, day) values (9, '2000-01-01')")
    assert "already has rows" in made.run().stderr
    source.sql("update t set day = '2032-01-01' where id = 1")
    made.run()
    found = server.sql("select id, day, kind, n, more, twice from public.t final order by id")
    assert [tuple(row.values()) for row in found] == [
        (1, "2032-01-01", "a", 1, 1, 2),
        (2, "2031-05-05", None, 2, 2, 4),
        (9, "2000-01-01", None, None, None, 18),
    ]
    source.sql("alter table t rename id to number; insert into t values (3, '2031-01-01', 'c', 3, 3)")
    assert "would lose its own columns" in made.run(exit=78).stderr
    server.sql("drop table public.t sync")
    assert "will be copied again" in made.run().stderr
    assert [row["number"] for row in server.sql("select number from public.t final order by 1")] == [1, 2, 3]


def test_one_row_that_breaks_a_constraint_is_that_rows_failure(server, source, job):
    source.sql("create table t(id int primary key, n int not null)")
    made = job()
    made.run()
    server.sql("alter table public.t add constraint small check n < 100")
    source.sql("insert into t select id, case id when 7 then 100 else id end from generate_series(1, 20) id")
    said = made.run(exit=65).stderr
    assert "public.t, row id=7" in said and "small" in said
    made.edit(pipeline=LETTERS).run()
    assert len(letters(made)) == 1 and rows(server) == [(id, id) for id in range(1, 21) if id != 7]


def test_a_new_mask_leaves_no_old_value_in_the_table(server, source, job):
    source.sql("create table t(id int primary key, mail text); insert into t values (1, 'ann@example.com')")
    made = job()
    made.run()
    server.sql("create view public.seen as select * from public.t final")
    made.edit(transform=[{"source-table": "public.t", "projection": "id, 'hidden' AS mail"}]).run()
    assert rows(server) == [(1, "hidden")]
    wait_for(lambda: not server.sql("select * from public.t where mail like 'ann%'"), "the old row to go")
    assert len(server.sql("select * from public.seen")) == 1
    assert not [file for file in made.state.rglob("*") if file.is_file() and b"ann@example" in file.read_bytes()]


@pytest.mark.parametrize("point", ["before-delivery", "after-delivery"])
def test_a_view_is_right_though_the_replay_nets_a_change_away(server, source, job, point):
    source.sql(
        "create table t(id int primary key, g int); alter table t replica identity full; insert into t values (1, 1)"
    )
    made = job(view=[{"name": "public.v", "query": "SELECT g, count(*) AS n FROM public.t GROUP BY g"}])
    made.run()
    source.sql("insert into t values (2, 1), (3, 2)")
    made.start(env={"TAILRACE_FAILPOINT": f"{point}:1"}).wait(exit=-9)
    source.sql("delete from t where id > 1")
    made.run()
    assert rows(server, "v") == [(1, 1)]


def test_a_lost_state_directory(server, source, job):
    source.sql("create table t(id int primary key); insert into t values (1), (2)")
    made = job()
    made.run()
    shutil.rmtree(made.state)
    source.sql("delete from t where id = 1")
    assert "pg_drop_replication_slot" in made.run(exit=78).stderr
    source.release()
    made.run()
    assert rows(server) == [(2,)]


def test_a_table_with_no_key_that_only_gets_inserts(server, source, job):
    source.sql("create table t(v text); insert into t values ('a'), ('a'), ('b')")
    made = job().edit(source={"tables.append-only": f"{source.name}.public.t"})
    made.run()
    source.sql("insert into t values ('a'), (null); delete from t where v = 'b'")
    made.run()
    made.call("resnapshot", "t")
    made.run()
    assert sorted(row["v"] or "" for row in server.rows("public", "t")) == ["", "a", "a", "a", "b"]
    made.call("verify")
    server.sql("alter table public.t delete where v is null settings mutations_sync = 1")
    assert made.call("verify", exit=1).stdout == "public.t\tmissing\tv=NULL\t\n"


def test_history_and_append(server, source, job):
    source.sql("create table t(id int primary key, v text); create table u(like t including all)")
    source.sql("insert into t values (1, 'a'), (2, 'b'); insert into u values (1, 'a')")
    made = job(
        transform=[
            {"source-table": "public.t", "write-mode": "history"},
            {"source-table": "public.u", "write-mode": "append"},
        ]
    )
    made.run()
    source.sql("update t set v = 'c' where id = 1", "update t set v = 'd' where id = 1", "delete from t where id = 2")
    source.sql("update u set v = 'b'", "delete from u")
    made.run()
    made.call("resnapshot", "t")
    made.run()
    versions = server.sql("select * from public.t final order by id, _valid_from")
    assert [(row["v"], row["_valid_to"] is None) for row in versions] == [
        ("a", False),
        ("c", False),
        ("d", True),
        ("b", False),
    ]
    assert [row["_valid_to"] for row in versions[:2]] == [row["_valid_from"] for row in versions[1:3]]
    assert [row["v"] for row in server.sql("select v from public.u final order by _position")][:2] == ["a", "b"]
    assert len({row["_op"] for row in server.rows("public", "u")}) == 3
    made.call("verify")


def test_a_late_insert_brings_no_row_back_after_a_truncate(server, source, job):
    source.sql("create table t(id int primary key)")
    with HttpProxy(server.port) as proxy:
        made = job({"url": proxy.url})
        made.run()
        source.sql("insert into t values (1)")
        made.run()
        (insert,) = [each for each in proxy.requests if "query=INSERT" in each.path]
    source.sql("truncate t")
    made.edit(sink={"url": server.url}).run()
    assert server.request("POST", insert.path, insert.body)[0] == 200
    assert server.sql("select * from public.t") and not rows(server)


def test_at_most_one_insert_a_second_under_steady_load(server, source, pipeline):
    source.sql("create table t(id serial primary key)")
    with HttpProxy(server.port) as proxy:
        made = pipeline(source=source.as_source(), sink=server.as_sink(url=proxy.url))
        made.run()
        daemon = made.start()

        def inserts():
            source.sql("insert into t default values")
            return [each.time for each in proxy.requests if "query=INSERT" in each.path]

        daemon.wait_for(lambda: len(inserts()) >= 4)
        times = inserts()
        daemon.stop()
    assert min(later - earlier for earlier, later in zip(times, times[1:], strict=False)) >= 0.99
    made.edit(sink={"url": server.url}).run()
    assert rows(server) == source.sql("select id from t order by 1")


def test_tls_a_password_retry_after_and_no_redirect(server, source, job, tmp_path):
    source.sql("create table t(id int primary key); insert into t values (1)")
    files = certificate(tmp_path, "server")
    with HttpProxy(server.port, tls=files, login="writer:s3s@me") as proxy:
        made = job({"url": proxy.url, "username": "writer", "password": "not-sesame"})
        assert "ssl options" in made.run(exit=78).stderr and not proxy.requests
        said = made.edit(sink={"ssl.ca.location": str(files[0])}).run(exit=78).stderr
        assert "refused the credentials" in said and "not-sesame" not in said
        made.edit(sink={"password": "s3s@me"})
        proxy.answers = [("", 307, {"Location": server.url})]
        assert "redirect" in made.run(exit=78).stderr
        proxy.answers = [("query=INSERT", 429, {"Retry-After": "1"})]
        made.run()
        first, second = [each.time for each in proxy.requests if "query=INSERT" in each.path]
    assert second - first >= 1 and rows(server) == [(1,)]


@pytest.mark.parametrize(
    "table, sink, words",
    [
        ("t(id int primary key, _version int)", {}, "needs the name of its column _version"),
        ("t(id int primary key, a int[], a_is_null int)", {}, "needs the name of its column a_is_null"),
        (
            "t(id int primary key); create schema s; create table s.t(id int primary key)",
            {"database": "one"},
            "would both be",
        ),
        ("t(id int primary key)", {"url": "http://me:hunter2@127.0.0.1:1"}, "must not hold a user"),
    ],
)
def test_what_cannot_work_is_refused_by_check(source, job, table, sink, words):
    source.sql(f"create table {table}")
    said = job(sink).edit(source={"tables": rf"{source.name}.\.*.t"}).call("check", exit=78).stderr
    assert words in said and "hunter2" not in said


def test_the_example():
    env = {**os.environ, "TAILRACE": str(BINARY)}
    done = subprocess.run([ROOT / "examples/clickhouse/run.sh"], env=env, check=True, capture_output=True, text=True)
    cells = [line.replace("│", " ").split()[1:] for line in done.stdout.splitlines() if "│ " in line]
    assert cells[:3] == [[country, "3000", "73500"] for country in ("DE", "FR", "JP")]
    assert cells[3:] == [
        [country, *rest] for country in ("DE", "JP") for rest in (("open", "1500", "18000"), ("paid", "1500", "55500"))
    ]
