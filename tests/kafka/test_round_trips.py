"""PostgreSQL to a topic to a database, where the table changes or the reader has rules of its own."""

import pytest

pytestmark = pytest.mark.heavy("kafka")

TABLE = """create table t(id int primary key, g text, v int); alter table t replica identity full;
           insert into t select n, 'g' || n % 2, nullif(n, 3) from generate_series(1, 30) n"""
KEYLESS = TABLE.replace("primary key", "")
NO_OLD_ROWS = TABLE.replace("full", "default")
WITH_SCHEMA = {"debezium-json.include-schema.enabled": True}


class Trip:
    def __init__(self, broker, named, source, sink, setup, format="debezium-json", writing=None, **settings):
        self.source, self.sink, topic = source, sink, broker.topic(3)
        source.sql(setup)
        ends = {"value.format": format, "topic": topic}
        self.capture = named(
            source=source.as_source(), sink=broker.endpoint(**ends, **writing or {}), settings=settings
        )
        self.load = named(source=broker.as_source(**ends), sink=sink.as_sink())

    def filter(self, condition):
        self.load.edit(transform=[{"source-table": r"\.*.\.*", "filter": condition}])
        return self

    def named(self, name):
        """Plain rows do not name their table."""
        self.load.edit(source={"schema": [{"table": name}]})
        return self

    def step(self, *changes, exit=0):
        for change in changes:
            self.source.sql(change)
        self.capture.run()
        return self.load.run(exit=exit)

    def expect(self, query, at_sink=None):
        assert self.sink.rows(at_sink or query) == self.source.rows(query)


@pytest.fixture
def trip(broker, named, source, sink):
    return lambda *arguments, **keys: Trip(broker, named, source, sink, *arguments, **keys)


def test_a_wider_key_column_keeps_its_partitions(trip):
    made = trip(TABLE.replace("id int", "id varchar(10)"), writing=WITH_SCHEMA)
    made.capture.run()
    made.step("alter table t alter id type text", "update t set v = 1", "delete from t where id::int > 20")
    made.expect("table t")


@pytest.mark.parametrize("format", ["debezium-json", "canal-json"])
@pytest.mark.parametrize(
    "then", ["insert into t values (1, 'twin', 0)", "alter table t add primary key(id) deferrable"]
)
def test_a_key_that_the_table_loses_is_forgotten(trip, format, then):
    made = trip(TABLE, format)
    made.step()
    made.step("alter table t drop constraint t_pkey", then)
    made.step("update t set id = id + 1")
    made.expect("table t")


@pytest.mark.parametrize(
    "setup, format, change, columns",
    [
        (KEYLESS, "canal-json", "drop g", "id, v"),
        (KEYLESS, "debezium-json", "rename g to h", "id, h, v"),
        (KEYLESS, "debezium-json", "add w int default 7", "id, g, v, w"),
        (TABLE, "debezium-json", "rename id to k", "k, g, v"),
    ],
)
def test_rows_that_could_no_longer_be_found_are_sent_again(trip, setup, format, change, columns):
    made = trip(setup, format)
    made.step()
    made.step(f"alter table t {change}", "update t set v = 0 where v = 1; delete from t where v = 2")
    made.expect(f"select {columns} from t")


def test_a_float_that_becomes_a_decimal_keeps_every_digit(trip):
    made = trip("create table t(id int primary key, v float8); insert into t values (1, 1e300)", writing=WITH_SCHEMA)
    made.step()
    made.step("alter table t alter v type numeric", "insert into t values (2, 0.12345678901234567890123)")
    made.expect("table t")


def test_a_group_that_is_null_comes_later(trip):
    made, query = trip(TABLE), "SELECT g, count(*) AS n FROM public.t GROUP BY g"
    made.capture.edit(view=[{"name": "public.v", "query": query}])
    made.step()
    made.step("insert into t values (99, null, 1)")
    made.expect(query, "table v")


@pytest.mark.parametrize("format", ["debezium-json", "canal-json"])
def test_old_rows_keep_their_nulls(trip, format):
    made = trip(
        KEYLESS + ", (values (2), (null)) x(i) where n = 3", format, {f"{format}.encode.ignore-null-fields": True}
    )
    made.step("insert into t values (3, 'g1', 5), (3, 'g1', null)")
    made.step(
        "update t set v = 6 where ctid = (select max(ctid) from t where v is null)", "delete from t where v is null"
    )
    made.expect("table t")


@pytest.mark.parametrize(
    "format, compatibility", [("debezium-json", "flink-cdc"), ("json", "flink-cdc"), ("json", "debezium")]
)
def test_a_filter_does_not_believe_a_filled_old_row(trip, format, compatibility):
    made = trip(NO_OLD_ROWS, format, compatibility=compatibility).named("public.t").filter("v >= 10")
    made.step()
    made.step("update t set id = 113 where id = 13", "delete from t where id = 20")
    made.expect("select * from t where v >= 10", "table t")


def test_a_plain_row_that_leaves_the_filter_is_deleted(trip):
    made = trip(TABLE, "json", {"tombstones": True}, compatibility="flink-cdc").named("public.t").filter("v >= 10")
    made.step()
    made.step("update t set v = 1 where id = 20", "delete from t where id = 21")
    made.expect("select * from t where v >= 10", "table t")


def test_a_merged_table_copied_in_part_names_the_ways_out(trip):
    made = trip(TABLE + "; create table u(id int primary key); insert into u values (1)")
    rule = {"source-table": r"public.\.", "projection": "id, __table_name__ AS o", "primary-keys": "o, id"}
    made.capture.edit(transform=[rule], route=[{"source-table": r"public.\.", "sink-table": "public.m"}])
    made.step()
    assert "scan.truncate: ignore" in made.step("truncate u; insert into u values (2)", exit=65).stderr
    made.load.edit(source={"scan.truncate": "ignore"}).run()
    assert made.sink.sql("select id from m where o = 'u' order by 1") == [(1,), (2,)]
