"""Filters, exclusions and masks follow their table, and a table that looks like one of those waits for the file."""

import json
import subprocess

import pytest
from support.postgres import program

PEOPLE = """create table other(id int primary key, v int);
            create table people(id int primary key, ssn text, ok boolean);
            insert into people values (1, 'fine', true), (2, 'SECRET', false)"""
FILTER = {"transform": [{"source-table": "public.people", "filter": "ok", "optional": True}]}
MASK = {"transform": [{"source-table": "public.people", "projection": "* EXCEPT (ssn)", "optional": True}]}
PARENT = "create table everyone(id int primary key, ssn text, ok boolean) partition by range (id)"
CHANGES = {
    "rename": "alter table people rename to everyone",
    "twin": "create table everyone(like people including all); insert into everyone table people",
    "attach": PARENT + "; alter table everyone attach partition people for values from (0) to (9)",
}


def dump(database):
    command = [program("pg_dump"), "-h", "127.0.0.1", "-p", str(database.server.port), "-U", "postgres", database.name]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def flows(made):
    return {flow["from"]: flow["state"] for flow in json.loads(made.call("status", "--json").stdout)["flows"]}


@pytest.fixture
def start(pipeline, source, sink):
    def make(how, setup=PEOPLE):
        source.sql(setup)
        made = pipeline(source=source.as_source(), sink=sink.as_sink())
        exclusion = {"tables.exclude": "public.people"}
        made.edit(**{"filter": FILTER, "mask": MASK}.get(how, {how: exclusion})).run()
        return made

    return make


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("how", ["filter", "source", "sink"])
def test_a_table_with_rows_that_were_kept_back_waits(start, source, sink, how, change):
    made = start(how)
    source.sql(CHANGES[change], "insert into other values (1)")
    assert "public.everyone is held back" in made.call("check").stderr
    for _ in range(2):
        assert "public.everyone is held back" in made.run(exit=78).stderr
    assert "SECRET" not in dump(sink) and sink.sql("select id from other") == [(1,)]
    assert flows(made)["public.everyone"] == "failed"

    made.edit(transform=[{"source-table": "public.everyone", "filter": "id = 1"}]).run()
    assert sink.sql("select ssn from everyone") == [("fine",)]
    assert flows(made)["public.everyone"] == "live"


@pytest.mark.parametrize("how", ["filter", "mask"])
def test_a_twin_under_a_name_that_was_sent_before_waits(start, source, sink, how):
    made = start(how)
    source.sql("drop table other", CHANGES["twin"].replace("everyone", "other"))
    assert "public.other is held back" in made.run(exit=78).stderr
    assert "SECRET" not in dump(sink)


@pytest.mark.parametrize("before, after, exit", [("plain", "mask", 78), ("filter", "plain", 0)])
def test_a_table_that_was_replaced_has_no_say_about_twins(start, source, before, after, exit):
    rules = {"plain": [], "mask": MASK["transform"], "filter": FILTER["transform"]}
    made = start("filter").edit(transform=rules[before])
    made.run()
    source.sql("drop table people;" + PEOPLE.split(";", 1)[1])
    made.run()
    made.edit(transform=rules[after]).run()
    source.sql(CHANGES["twin"])
    made.run(exit=exit)


def test_a_mask_holds_for_the_views_of_a_table_that_the_sink_excludes(pipeline, source, sink):
    source.sql(PEOPLE, "alter table people replica identity full")
    view = [{"name": "public.v", "query": "SELECT * FROM public.people", "primary-keys": "id"}]
    made = pipeline(
        source=source.as_source(), sink=sink.as_sink(**{"tables.exclude": "public.people"}), view=view, **MASK
    )
    made.run()
    assert sink.sql("table v order by 1") == [(1, True), (2, False)]
    source.sql("alter table people rename ssn to tax", "update people set ok = true")
    made.run()
    assert sink.sql("table v order by 1") == [(1, True), (2, True)]


@pytest.mark.parametrize("how", ["filter", "mask"])
def test_a_twin_in_capitals_waits(start, source, how):
    made = start(how)
    source.sql('create table loud("ID" int primary key, "SSN" text, "OK" boolean)')
    assert "public.loud is held back" in made.run(exit=78).stderr


def test_the_checkpoint_says_nothing_of_the_columns_that_the_sink_excludes(start, source, sink):
    made = start(
        "sink", PEOPLE + "; create type kind as enum ('SECRET'); alter table people add k kind default 'SECRET'"
    )
    source.sql("update people set ok = true")
    assert "copied" not in made.run().stderr
    assert "SECRET" not in dump(sink)
    made.edit(sink={"tables.exclude": "public.other"}).run()
    assert sink.rows("table people") == source.rows("table people")


@pytest.mark.parametrize("how", ["filter", "mask", "source"])
def test_a_table_does_not_take_over_the_rule_of_the_name_that_it_takes(start, source, sink, how):
    made = start(how, PEOPLE + "; create table open(like people including all)")
    rules = {"filter": FILTER, "mask": MASK}.get(how, {"transform": []})["transform"]
    made.edit(transform=[*rules, {"source-table": "public.open", "projection": "id, ssn", "optional": True}]).run()
    source.sql("alter table open rename to aside")
    made.run()
    source.sql("alter table people rename to open")
    assert "public.open is held back" in made.run(exit=78).stderr
    assert "SECRET" not in dump(sink)


def test_the_backlog_of_an_excluded_table_stays_out_when_its_exclusion_follows_a_rename(start, source, sink):
    made = start("sink")
    source.sql("insert into people values (3, 'SECRET')", "alter table people rename to everyone")
    made.edit(sink={"tables.exclude": "public.everyone"}).run()
    assert "SECRET" not in dump(sink)


def test_a_large_value_is_not_read_back_from_a_row_that_has_left_the_filter(pipeline, source):
    source.sql(
        "create table t(id int primary key, ok boolean, body text); alter table t alter body set storage external",
        "insert into t values (1, false, repeat('fine', 3000)), (2, false, repeat('good', 3000))",
    )
    rule = {"source-table": "public.t", "filter": "ok"}
    made = pipeline(source=source.as_source(), sink={"type": "stdout"}, transform=[rule])
    made.run()
    source.sql("update t set ok = true", "update t set ok = false, body = repeat('SECRET', 3000) where id = 1")
    sent = made.run().stdout
    assert "goodgood" in sent and "SECRET" not in sent


def test_a_rule_for_every_table_names_none(start, source):
    made = start("mask")
    source.sql("create table everyone(n int primary key, ssn text)")
    made.edit(transform=[*MASK["transform"], {"source-table": r"public.\.*", "projection": "*, 1 AS one"}])
    assert "it has a column ssn, which is withheld from public.people" in made.run(exit=78).stderr
    source.sql("alter table everyone rename ssn to tax")
    made.run(exit=78)
    made.edit(source={"tables.exclude": "public.everyone"}).run()


def test_a_column_that_is_sent_elsewhere_holds_nothing_back(start, source, sink):
    made = start("mask", PEOPLE + "; create table open(id int primary key, ssn text)")
    source.sql("create table more(id int primary key, ssn text); insert into more values (1, 'x')")
    made.run()
    assert sink.sql("table more") == [(1, "x")]


def test_a_running_daemon_goes_on_and_learns_of_new_exclusions(pipeline, source, sink):
    source.sql("create table other(id int primary key, v int)")
    made = pipeline(source=source.as_source(**{"tables.exclude": "public.people"}), sink=sink.as_sink())
    made.run()
    daemon = made.start()
    source.sql(PEOPLE.split(";", 1)[1], "create table seen(n int primary key)")
    daemon.wait_for(lambda: "copied public.seen" in daemon.log())
    source.sql(CHANGES["rename"])
    daemon.wait_for(lambda: "held back" in daemon.log())
    source.sql("insert into other values (1)")
    daemon.wait_for(lambda: sink.sql("table other"))
    assert "SECRET" not in dump(sink)


def test_a_partition_that_is_attached_to_a_live_table_stops_it(start, source, sink):
    made = start("filter", PEOPLE + ";" + PARENT)
    source.sql(CHANGES["attach"].split(";")[1], "insert into everyone values (3, 'SECRET', false)")
    made.run(exit=78)
    assert "SECRET" not in dump(sink)


def test_a_filter_that_moved_with_a_rename_still_covers_the_backlog(pipeline, source):
    source.sql(PEOPLE)
    made = pipeline(source=source.as_source(), sink={"type": "file", "path": "out.jsonl"}, **FILTER)
    made.run()
    source.sql("insert into people values (3, 'SECRET', false), (4, 'new', true)", CHANGES["rename"])
    made.edit(transform=[{"source-table": "public.everyone", "filter": "ok"}]).run()
    sent = (made.folder / "out.jsonl").read_text()
    assert "SECRET" not in sent and '"new"' in sent


@pytest.mark.parametrize("how", ["filter", "mask", "source", "sink"])
def test_an_edit_lifts_what_the_file_no_longer_asks_for(start, sink, how):
    made = start(how)
    made.edit(transform=[], **{how: {"tables.exclude": "public.none"}} if how in ("source", "sink") else {}).run()
    assert sink.sql("select ssn from people order by id") == [("fine",), ("SECRET",)]


def test_a_source_that_cannot_replay_stops_for_a_twin(pipeline):
    def event(table):
        return (
            json.dumps({"op": "c", "after": {"id": 1, "ssn": "SECRET"}, "source": {"schema": "public", "table": table}})
            + "\n"
        )

    made = pipeline(source={"type": "file", "path": "in.jsonl"}, sink={"type": "stdout"}, **MASK)
    (made.folder / "in.jsonl").write_text(event("people"))
    made.run()
    (made.folder / "in.jsonl").write_text(event("people") + event("people_new"))
    stopped = made.run(exit=78)
    assert "public.people_new is held back" in stopped.stderr and "SECRET" not in stopped.stdout


def test_the_checkpoint_says_nothing_of_a_withheld_column(pipeline, source, sink):
    source.sql(
        """create type kind as enum ('SECRET a', 'b');
           create table t(id uuid primary key, k kind, pin text default 'SECRET b'); comment on column t.pin is 'SECRET c';
           insert into t select gen_random_uuid(), 'b' from generate_series(1, 9000)"""
    )
    rule = {"source-table": "public.t", "projection": "MD5(id) AS who, LENGTH(k) AS n", "primary-keys": "who"}
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=[rule])
    made.run()
    source.sql("alter table t add more text default 'SECRET d'", "update t set k = 'SECRET a'")
    assert "copied" not in made.run().stderr
    assert "SECRET" not in dump(sink)
    source.sql("alter type kind rename value 'SECRET a' to 'SECRET longer'")
    made.run()
    assert sink.sql("select distinct n from t") == [(13,)]


def test_a_new_column_that_passes_a_star_is_logged(start, source):
    made = start("mask")
    source.sql("alter table people add phone text")
    assert "new column phone" in made.run().stderr
    assert "new column" not in made.run().stderr


def test_names_in_the_list_must_match_but_may_have_been_dropped(pipeline, source, sink):
    source.sql(PEOPLE)
    made = pipeline(
        source=source.as_source(tables=f"{source.name}.public.other, {source.name}.public.poeple"), sink=sink.as_sink()
    )
    said = made.run(exit=78).stderr
    assert "public.poeple" in said and "public.people" in said
    made.edit(source={"tables": made.blocks["source"]["tables"].replace("poeple", "people")})
    made.edit(transform=[{"source-table": "public.people", "projection": "id"}]).run()
    source.sql("insert into people values (3)", "drop table people")
    assert "no longer has" in made.run().stderr
    assert sink.sql("table people order by 1") == [(1,), (2,), (3,)]


ATTACH = "alter table everyone attach partition people for values from (0) to (9)"
DETACH = "alter table everyone detach partition people"


@pytest.mark.parametrize("masked", ["people", "everyone"])
def test_a_mask_follows_the_rows_through_a_second_attach(pipeline, source, sink, masked):
    def rules(**left_out):
        return [
            {"source-table": f"public.{name}", "projection": f"* EXCEPT ({columns})", "optional": True}
            for name, columns in left_out.items()
        ]

    source.sql(PEOPLE.replace("SECRET", "fine"), PARENT, ATTACH)
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=rules(everyone="ok"))
    made.run()
    source.sql(DETACH)
    made.run()
    made.edit(transform=rules(**{"everyone": "ok", masked: "ok, ssn"})).run()
    source.sql("insert into people values (3, 'SECRET')" if masked == "people" else "select", ATTACH)
    made.run()
    assert "SECRET" not in dump(sink)
    source.sql("insert into everyone values (4, 'SECRET')", DETACH)
    made.run()
    assert "SECRET" not in dump(sink) and (4,) in sink.sql("select id from people")


def test_a_partition_that_is_detached_into_an_exclusion_keeps_its_mask(pipeline, source, sink):
    source.sql(PEOPLE, PARENT, ATTACH)
    rule = {"source-table": "public.everyone", "projection": "* EXCEPT (ssn)"}
    made = pipeline(
        source=source.as_source(**{"tables.exclude": "public.people"}), sink=sink.as_sink(), transform=[rule]
    )
    made.run()
    source.sql(DETACH)
    made.run()
    made.edit(source={"tables.exclude": "public.none"}).run()
    assert "SECRET" not in dump(sink) and len(sink.sql("table people")) == 2


def test_a_new_table_is_copied_under_a_name_that_the_sink_used_to_exclude(pipeline, source, sink):
    source.sql("create table other(id int primary key); create table t(id int primary key, a int)")
    made = pipeline(source=source.as_source(), sink={**sink.as_sink(), "tables.exclude": "public.t,public.aside"})
    made.run()
    source.sql("alter table t rename to aside")
    made.run()
    source.sql("create table t(id int primary key, b int); insert into t values (1, 2)")
    made.edit(sink={"tables.exclude": "public.aside"}).run()
    assert sink.sql("table t") == [(1, 2)]
