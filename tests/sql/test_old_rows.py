"""Rules over PostgreSQL's changes, whose old rows may be only a key and whose new rows may lack large values."""

import random

import pytest

LARGE = "(select string_agg(md5(n::text), '') from generate_series(1, 400) n)"


@pytest.fixture
def job(pipeline, source, sink):
    def make(**rule):
        keys = {name.replace("_", "-"): value for name, value in rule.items()}
        return pipeline(
            source=source.as_source(),
            transform=[{"source-table": r"public.\.*", **keys}],
            sink=sink.as_sink(),
            pipeline={"sql-dialect": "standard"},
        )

    return make


def test_a_filtered_table_stays_equal_to_its_query(job, source, sink):
    source.sql(
        "create table keyed(id int primary key, n int, body text)",
        "create table whole(like keyed including all); alter table whole replica identity full",
    )
    projection, condition = "id, body, CHAR_LENGTH(body) + n AS score", "n % 3 <> 0 AND id <> 4"
    made = job(projection=projection, filter=condition)
    made.run()
    choose = random.Random(5)
    for _ in range(2):
        statements = []
        for _ in range(150):
            key, n = choose.randrange(12), choose.choice([*range(6), "null"])
            statement = choose.choice(
                [
                    f"insert into {{0}} values ({key}, {n}, {LARGE} || {key}) on conflict do nothing",
                    f"insert into {{0}} values ({key}, {n}, 'small') on conflict do nothing",
                    f"update {{0}} set n = {n} where id = {key}",
                    f"update {{0}} set n = {n} where id = {key}",
                    f"update {{0}} set id = id + 1 where id = {key} and id + 1 not in (select id from {{0}})",
                    f"delete from {{0}} where id = {key}",
                ]
            )
            statements += [statement.format("keyed"), statement.format("whole")]
        source.sql(*statements)
        made.run()
        for table in ("keyed", "whole"):
            wanted = source.rows(f"select {projection} from {table} where {condition}")
            assert wanted and sink.rows(f"table {table}") == wanted


@pytest.mark.parametrize("rule", [{"primary_keys": "email"}, {"projection": "email"}])
def test_a_key_that_old_rows_lack_is_refused_with_the_fix(job, source, sink, rule):
    source.sql("create table t(id int primary key, email text); insert into t values (1, 'a'), (2, 'b')")
    made = job(**rule)
    fix = 'ALTER TABLE "public"."t" REPLICA IDENTITY FULL;'
    assert fix in made.run(exit=78).stderr
    source.sql(fix)
    made.run()
    source.sql("update t set email = 'c' where id = 1", "delete from t where id = 2")
    made.run()
    assert sink.sql("select email from t") == [("c",)]


def test_a_key_computed_from_the_source_key_needs_no_whole_old_rows(job, source, sink):
    source.sql("create table t(id int primary key, n int); insert into t values (1, 1), (2, 2), (3, 3)")
    made = job(projection="MD5(CAST(id AS STRING)) AS code, n", primary_keys="code")
    made.run()
    source.sql("update t set n = 9 where id = 1", "update t set id = 7 where id = 2", "delete from t where id = 3")
    made.run()
    assert sink.rows("table t") == source.rows("select md5(id::text), n from t")


def test_a_soft_delete_keeps_the_values_that_the_old_row_lacks(job, source, sink):
    source.sql("create table t(id int primary key, name text not null); insert into t values (1, 'a')")
    made = job(projection="*, __data_event_type__ = '-D' AS deleted", converter_after_transform="SOFT_DELETE")
    made.run()
    source.sql("delete from t")
    made.run()
    assert sink.sql("table t") == [(1, "a", True)]


def test_postgres_types_in_expressions(job, source, sink):
    source.sql(
        "create type mood as enum ('sad', 'ok'); create domain cents as bigint",
        "create table t(id int primary key, doc jsonb, tags text[], code char(4), m mood, c cents, n numeric)",
        """insert into t values (1, '{"a": [5, {"b": "x"}]}', '{p,q}', 'ab', 'ok', 250, 1.250)""",
    )
    job(
        projection="id, CAST(doc['a'][1] AS INT) AS a, doc['a'][2] AS b, tags[2] || code || m AS text, c * n AS product, "
        "ARRAY[id, c] AS list"
    ).run()
    assert sink.rows("table t") == ['(1,5,"{""b"": ""x""}",qabok,312.500,"{1,250}")']
