"""What a filter or a mask keeps back does not get out by a side door."""

import json

import pytest
from support.events import feed, file_source, insert

PEOPLE = {"table": "public.t", "primary-keys": "id"}


def test_a_log_gets_no_delete_of_a_row_that_the_filter_kept_back(pipeline, source):
    source.sql("""create table t(mail text primary key, tenant int, n int);
                  insert into t values ('ours', 1, 0), ('leaves', 1, 0), ('secret', 2, 0), ('secret2', 2, 0)""")
    rule = {"source-table": "public.t", "filter": "tenant = 1"}
    made = pipeline(source=source.as_source(), sink={"type": "file", "path": "out"}, transform=[rule])
    made.run()
    source.sql(
        "update t set n = 1 where mail = 'secret'; insert into t values ('secret3', 2, 0)",
        "update t set mail = 'comes', tenant = 1 where mail = 'secret2'",
        "update t set tenant = 2 where mail = 'leaves'",
        "update t set n = 2 where mail = 'leaves'",
    )
    made.run()
    source.sql("delete from t")
    made.edit(transform=[rule | {"filter": "tenant <= 1"}]).run()
    events = [json.loads(line) for line in (made.folder / "out").read_text().splitlines()]
    changes = [(each["op"], (each["after"] or each["before"])["mail"]) for each in events[2:]]
    assert changes == [("c", "comes"), ("d", "leaves"), ("d", "ours"), ("d", "comes")]


@pytest.mark.parametrize("restart", [False, True])
def test_a_withheld_column_that_a_message_renames_is_not_sent(pipeline, sink, restart):
    rule = {"source-table": "public.t", "projection": "* EXCEPT (ssn)"}
    made = pipeline(source=file_source(PEOPLE), sink=sink.as_sink(), transform=[rule])
    feed(made, insert("public.t", id=1, ssn="SECRET"), insert("public.t", id=2, ssn="SECRET", note="new"))
    if restart:
        made.run()
    said = feed(made, insert("public.t", id=3, tax_id="SECRET", note="n")).run(exit=78).stderr
    assert "new column tax_id and lacks ssn" in said and "SECRET" not in said
    assert "SECRET" not in made.run(exit=78).stderr
    made.edit(transform=[rule | {"projection": "* EXCEPT (ssn, tax_id)"}]).run()
    assert sink.rows("table t") == ["(1,)", "(2,new)", "(3,n)"]


def test_a_new_mask_stops_where_no_copy_can_reach_the_earlier_rows(pipeline, sink):
    made = pipeline(source=file_source(PEOPLE), sink=sink.as_sink())
    feed(made, insert("public.t", id=1, ssn="plain")).run()
    feed(made, insert("public.t", id=2, ssn="plain"))
    made.edit(transform=[{"source-table": "public.t", "projection": "id, '***' AS ssn"}])
    for _ in range(2):
        assert "would go on showing it" in made.run(exit=78).stderr
    made.edit(pipeline={"on-rule-change": "continue"}).run()
    assert sink.rows("table t") == ["(1,plain)", "(2,***)"]


def test_check_says_that_a_new_mask_does_not_reach_past_versions(pipeline, source, sink):
    source.sql("create table t(id int primary key, ssn text); insert into t values (1, 'plain')")
    rule = {"source-table": "public.t", "write-mode": "history"}
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=[rule])
    made.run()
    done = made.edit(transform=[rule | {"projection": "id, '***' AS ssn"}]).call("check")
    assert "keep their plain ssn" in done.stdout + done.stderr
