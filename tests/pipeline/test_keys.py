"""Two live rows never share a key of a sink table. That is judged at the end of the source's transaction."""

import json
import random
import shutil

import pytest

SHARDS = """create table s_1(id int primary key, v text); create table s_2(id int primary key, v text);
            insert into s_1 values (1, 'a'); insert into s_2 values (2, 'b')"""
MERGE = [{"source-table": r"public.s_\d+", "sink-table": "public.s"}]
SEATS = "create table t({}, seat int); alter table t replica identity full; insert into t select n, n from generate_series(1, 30) n"
BY_RULE = {"transform": [{"source-table": "public.t", "projection": "*", "primary-keys": "seat"}]}
BY_VIEW = {"view": [{"name": "public.v", "query": "SELECT * FROM public.t", "primary-keys": "seat"}]}


@pytest.fixture
def start(pipeline, source, sink):
    def make(setup, **blocks):
        source.sql(setup)
        made = pipeline(**{"source": source.as_source(), "sink": sink.as_sink(), **blocks})
        made.run()
        return made

    return make


@pytest.mark.parametrize("blocks, table", [(BY_RULE, "t"), (BY_VIEW, "v")], ids=["rule", "view"])
@pytest.mark.parametrize("id", ["id int primary key", "id int", "id int primary key deferrable"])
def test_keys_may_be_shuffled_but_not_shared(start, source, sink, id, blocks, table):
    made = start(SEATS.format(id), **blocks)
    shuffle = random.Random(1)
    for _ in range(3):
        seats = shuffle.sample(range(1, 40), 30)
        source.sql(f"begin; update t set seat = 0; update t set seat = (array{seats})[id]; commit")
    made.run()
    assert sink.rows(f"table {table}") == source.rows("table t")
    source.sql("update t set seat = 77 where id in (4, 5)")
    assert "would have the key seat=77" in made.run(exit=65).stderr
    source.sql("update t set seat = 78 where id = 5")
    made.call("resnapshot", "t")
    made.run()
    assert sink.rows(f"table {table}") == source.rows("table t")


def test_a_log_can_be_followed_by_its_key(start, source):
    made = start(SEATS.format("id int primary key"), sink={"type": "file", "path": "out.jsonl"}, **BY_RULE)
    source.sql("update t set seat = 31 - seat")
    made.run()
    rows = {}
    for record in map(json.loads, (made.folder / "out.jsonl").read_text().splitlines()):
        rows.pop((record["before"] or {}).get("seat"), None)
        if record["after"]:
            rows[record["after"]["seat"]] = record["after"]["id"]
    assert rows == dict(source.sql("select seat, id from t"))


def test_a_row_may_move_between_merged_tables(start, source, sink):
    made = start(SHARDS, route=MERGE)
    source.sql("begin; insert into s_2 values (1, 'moved'); delete from s_1; commit")
    made.run()
    assert sink.sql("table s order by 1") == [(1, "moved"), (2, "b")]
    source.sql("insert into s_1 values (2, 'clash')")
    said = made.run(exit=65).stderr
    assert "id=2" in said and "public.s_1" in said and "public.s_2" in said
    assert sink.sql("select v from s where id = 2") == [("b",)]


@pytest.mark.parametrize("way", ["mend", "origin"])
def test_each_way_out_of_a_collision_in_a_merged_table_works(start, source, sink, way):
    made = start(SHARDS, route=MERGE)
    source.sql("insert into s_2 values (1, 'clash')")
    said = made.run(exit=65).stderr
    assert "resnapshot" in said and "a new name" in said
    if way == "mend":
        source.sql("update s_2 set id = 3 where id = 1", "delete from s_2 where id = 2")
        made.call("resnapshot", "s_2")
        made.run()
        assert sink.rows("table s") == source.rows("table s_1 union all table s_2")
        return
    rule = {"source-table": r"public.s_\d+", "projection": "*, __table_name__ AS origin", "primary-keys": "origin, id"}
    assert "a new name" in made.edit(transform=[rule]).run(exit=78).stderr
    made.edit(route=[{**MERGE[0], "sink-table": "public.all"}]).run()
    assert sink.rows('select id, v from "all"') == source.rows("table s_1 union all table s_2")


@pytest.mark.parametrize(
    "change", ["alter table s_1 rename to s_3", "drop table s_1; create table s_3(id int primary key, v text)"]
)
def test_rows_of_a_table_that_is_gone_claim_no_key(start, source, sink, change):
    made = start(SHARDS, route=MERGE)
    source.sql(change, "insert into s_3 values (1, 'new') on conflict (id) do update set v = 'new'")
    made.run()
    assert sink.sql("table s order by 1") == [(1, "new"), (2, "b")]
    source.sql("insert into s_2 values (1, 'clash')")
    assert "public.s_3" in made.run(exit=65).stderr


@pytest.mark.parametrize("origin", ["__table_name__", "SUBSTRING(__table_name__, 1, 3)"])
def test_a_merged_table_that_is_renamed_is_there_once(start, source, sink, origin):
    rule = {"source-table": r"public.s_\d+", "projection": f"*, {origin} AS origin", "primary-keys": "origin, id"}
    made = start(SHARDS, route=MERGE, transform=[rule])
    source.sql("alter table s_1 rename to s_11")
    made.run()
    assert sink.sql("select id, v from s order by 1") == [(1, "a"), (2, "b")]


def test_a_merged_table_leaves_no_rows_under_its_name_before_an_edit(start, source, sink):
    def merging(tables):
        rule = {"source-table": tables, "projection": "*, __table_name__ AS origin", "primary-keys": "origin, id"}
        return {"transform": [rule], "route": [{"source-table": tables, "sink-table": "public.s"}]}

    made = start(SHARDS, **merging("public.s_(1|2)"))
    source.sql("alter table s_1 rename to s_3")
    made.edit(**merging("public.s_(3|2)")).run()
    assert sink.sql("select origin, id from s order by id") == [("s_3", 1), ("s_2", 2)]


@pytest.mark.parametrize("id, exit", [(1, 65), (2, 0)])
def test_a_table_that_joins_later_is_compared_with_the_first(start, source, sink, id, exit):
    made = start("create table s_1(id int primary key, v text); insert into s_1 values (1, 'a')", route=MERGE)
    source.sql(f"create table s_2(id int primary key, v text); insert into s_2 values ({id}, 'b')")
    made.run(exit=exit)
    assert exit or sink.sql("table s order by 1") == [(1, "a"), (2, "b")]


def test_an_index_that_is_lost_is_built_again(start, source, sink):
    made = start(SHARDS, route=MERGE)
    shutil.rmtree(made.state)
    source.sql("delete from s_2")
    assert "key index" in made.run().stderr
    assert sink.sql("table s") == [(1, "a")]
    source.sql("insert into s_2 values (1, 'clash')")
    made.run(exit=65)


def test_the_error_quotes_no_withheld_key(start, source):
    rule = {"source-table": "public.t", "projection": "seat", "primary-keys": "seat"}
    made = start("create table t(id text primary key, seat int); alter table t replica identity full", transform=[rule])
    source.sql("insert into t values ('SECRET a', 1), ('SECRET b', 1)")
    said = made.run(exit=65).stderr
    assert "seat=1" in said and "SECRET" not in said


def test_tables_of_a_file_are_compared_though_they_appear_one_by_one(pipeline):
    rules = [{"source-table": r"public.s_\d+", "projection": "*", "primary-keys": "id"}]
    made = pipeline(source={"type": "file", "path": "in.jsonl"}, sink={"type": "stdout"}, route=MERGE, transform=rules)

    def add(table):
        with open(made.folder / "in.jsonl", "a") as file:
            print(
                json.dumps({"op": "c", "after": {"id": 1}, "source": {"schema": "public", "table": table}}), file=file
            )

    for _ in range(2):
        add("s_1")
        made.run()
    add("s_2")
    assert "id=1" in made.run(exit=65).stderr


@pytest.mark.parametrize(
    "edit, refused",
    [
        ({"projection": "id + 200 AS id, v"}, True),
        ({"projection": "id, v"}, True),
        ({"projection": "id + 100 AS id, v, 1 AS one"}, False),
    ],
)
def test_an_edit_may_not_change_keys_that_no_copy_can_mend(pipeline, sink, edit, refused):
    rule = {"source-table": "public.t", "projection": "id + 100 AS id, v"}
    schema = [{"table": "public.t", "columns": {"id": "BIGINT", "v": "BIGINT"}, "primary-keys": "id"}]
    source = {"type": "file", "path": "in", "format": "json", "schema": schema}
    made = pipeline(source=source, sink=sink.as_sink(), transform=[rule])
    (made.folder / "in").write_text('{"id": 1, "v": 1}\n')
    made.run()
    (made.folder / "in").write_text('{"id": 1, "v": 1}\n{"id": 1, "v": 2}\n')
    log = made.edit(transform=[rule | edit]).run(exit=78 if refused else 0).stderr
    assert sink.sql("select id, v from t") == [(101, 1 if refused else 2)]
    if refused:
        assert "later changes would not find" in log
        made.edit(pipeline={"on-rule-change": "continue"}).run()
        assert sink.value("select count(*) from t") == 2
