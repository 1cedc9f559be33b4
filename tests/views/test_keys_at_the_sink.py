"""Each group is one row of a PostgreSQL sink, whatever its key's type counts as equal."""

import pytest

SETUP = """
create extension citext; create type rank as enum ('low', 'high');
create table t(id int primary key, k {});
alter table t replica identity full;
"""


def grouped(pipeline, source, sink, key="k"):
    view = {"name": "public.v", "query": f"SELECT {key} AS k, count(*) AS n FROM public.t GROUP BY {key}"}
    return pipeline(source=source.as_source(), sink=sink.as_sink(), view=[view])


@pytest.mark.parametrize(
    "kind, key, one, other, stored",
    [
        ("citext", "CAST(k AS STRING)", "Ann", "ann", "text"),
        ("interval", "CAST(k AS STRING)", "1 day", "24 hours", "text"),
        ("jsonb", "CAST(k AS STRING)", "[1]", "[1.0]", "text"),
        ("jsonb", "k[1]", "[1]", "[1.0]", "text"),
        ("jsonb", "ROW(k[1])", "[1]", "[1.0]", "text"),
        ("rank", "k", "low", "high", "rank"),
        ("inet", "k", "10.0.0.1", "10.0.0.1/8", "inet"),
    ],
)
def test_groups_that_the_type_calls_equal_stay_apart(pipeline, source, sink, kind, key, one, other, stored):
    sink.sql("create extension citext")
    source.sql(SETUP.format(kind), f"insert into t values (1, '{one}'), (2, '{other}'), (3, '{other}')")
    made = grouped(pipeline, source, sink, key)
    made.run()
    assert sink.sql("select n, pg_typeof(k)::text from v order by n") == [(1, stored), (2, stored)]
    source.sql("delete from t where id = 1")
    made.run()
    assert sink.sql("select n from v") == [(2,)]
    made.call("verify")


def test_a_key_too_long_for_an_index_gets_the_way_out(pipeline, source, sink):
    source.sql(SETUP.format("text"))
    source.sql("insert into t select 1, string_agg(md5(n::text), '') from generate_series(1, 200) n")
    assert "make a hash of the long value the key" in grouped(pipeline, source, sink).run(exit=65).stderr


def test_a_new_copy_tells_a_null_array_from_an_empty_one(pipeline, source, sink):
    source.sql(SETUP.format("int[]"), "insert into t values (1, null), (2, '{}'), (3, '{}')")
    made = grouped(pipeline, source, sink)
    made.run()
    sink.sql("delete from v where k is null")
    made.call("resnapshot", "public.t")
    made.run()
    assert sink.sql("select k, n from v order by n") == [(None, 1), ([], 2)]
