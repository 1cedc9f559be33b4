"""The sinks under the daemon itself."""

import json

import pytest
from support.events import declared, event, feed, file_source, insert

from .driver import expect


def test_a_misspelt_libpq_parameter_is_refused(sink, pipeline):
    copy = pipeline(source={"type": "file", "path": "-"}, sink=sink.as_sink(**{"properties.sslmod": "require"}))
    said = copy.call("check", "--offline", exit=78).stderr
    assert "pipeline.yaml:" in said
    assert "did you mean sslmode" in said


@pytest.mark.parametrize("on_error", ["stop", "dead-letter"])
def test_a_row_that_the_sink_rejects(source, database, pipeline, on_error):
    source.sql("create table t(id int primary key, n int); insert into t values (1, 1), (4711, -1), (3, 3)")
    database.sql("create table t(id int primary key, n int check (n > 0))")
    copy = pipeline(source=source.as_source(), sink=database.as_sink())
    if on_error == "stop":
        assert "public.t, row id=4711" in copy.run(exit=65).stderr
        expect(database, "t")
        return
    copy.edit(pipeline={"on-error": on_error, "dead-letter.path": "letters.jsonl"}).run()
    expect(database, "t", (1, 1), (3, 3))
    (letter,) = map(json.loads, (copy.folder / "letters.jsonl").read_text().splitlines())
    assert letter["after"] == {"id": 4711, "n": -1}


def test_the_widest_table_with_no_key(source, database, pipeline):
    columns = ", ".join(f"c{n} smallint" for n in range(1600))
    source.sql(f"""create table t({columns}); alter table t replica identity full;
                   insert into t(c0, c1599) values (1, 1), (1, 1), (2, 2)""")
    copy = pipeline(source=source.as_source(), sink=database.as_sink())
    copy.run()
    source.sql("delete from t where ctid = '(0,1)'; update t set c1599 = 3 where c0 = 2")
    copy.run()
    assert database.sql("select c0, c1599 from t order by 1") == [(1, 1), (2, 3)]


@pytest.mark.parametrize("left_first", [False, True])
def test_a_row_that_enters_a_filter_without_its_large_value_fails(database, pipeline, left_first):
    table = declared("public.t", id="INT", v="INT", big="STRING")
    rule = {"source-table": "public.t", "filter": "v > 1"}
    copy = pipeline(source=file_source(table), transform=[rule], sink=database.as_sink())

    def update(id, v):
        return event("u", "public.t", after={"id": id, "v": v, "big": "__debezium_unavailable_value"})

    feed(copy, insert("public.t", id=1, v=2, big="one"), insert("public.t", id=2, v=1 + left_first, big="two"))
    feed(copy, update(1, 3)).run()
    feed(copy, update(2, 0), update(2, 5), update(1, 4))
    said = copy.run(exit=65).stderr
    assert "row id=2" in said and "new to the sink" in said
    copy.edit(pipeline={"on-error": "dead-letter"}).run()
    expect(database, "t", (1, 4, "one"))


def test_the_placeholder_in_a_plain_row_leaves_the_value(database, pipeline):
    source = {**file_source(declared("public.t", id="INT", v="INT", big="STRING")), "format": "json"}
    rows = [{"id": 1, "v": 1, "big": "kept"}, {"id": 1, "v": 2, "big": "__debezium_unavailable_value"}]
    copy = feed(pipeline(source=source, sink=database.as_sink()), *rows)
    copy.run()
    expect(database, "t", (1, 2, "kept"))
    assert "new to the sink" in feed(copy, {**rows[1], "id": 2}).run(exit=65).stderr


def test_a_keyless_row_is_found_after_its_float_became_a_decimal(database, pipeline):
    tables = declared("s.a", key=None, v="DOUBLE"), declared("s.b", key=None, v="BIGINT")
    route = {"source-table": r"s.\.", "sink-table": "public.t"}
    copy = pipeline(source=file_source(tables[0]), route=[route], sink=database.as_sink())
    feed(copy, insert("s.a", v=1e-7), insert("s.a", v=1e15)).run()
    copy.edit(source=file_source(*tables))
    feed(copy, insert("s.b", v=7), event("d", "s.a", {"v": 1e-7}), event("d", "s.a", {"v": 1e15})).run()
    assert [str(v) for (v,) in database.sql("select v from t")] == ["7"]


def test_a_view_takes_back_a_plain_row_of_zeros(database, pipeline):
    source = {**file_source(declared("public.t", id="INT", v="INT")), "format": "json"}
    view = {"name": "public.v", "query": "SELECT count(v) AS n FROM t"}
    rows = [{"id": 1, "v": 0}, {"id": 2, "v": 0}, {"id": 1, "v": 0, "__deleted": "true"}]
    feed(pipeline(source=source, view=[view], sink=database.as_sink()), *rows).run()
    expect(database, "v", (1,))
