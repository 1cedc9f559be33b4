"""A masked column stays out of the sink when its name, its table's name or the rule moves on."""

import json

import pytest

TABLE = """create table t(id int primary key, email text) partition by range (id); create table other(id int primary key);
           create table low partition of t for values from (0) to (100); insert into t values (1, 'plain')"""
MORE = "insert into t values (2, 'plain')"
HASHED, CONSTANT, LEFT_OUT = "*, MD5(email) AS email", "*, '***' AS email", "* EXCEPT (email)"


def rule(projection, table="t", **keys):
    return [{"source-table": f"public.{table}", "projection": projection, **keys}]


@pytest.fixture
def masking(pipeline, source):
    def start(rules):
        source.sql(TABLE)
        made = pipeline(source=source.as_source(), sink={"type": "file", "path": "out.jsonl"}, transform=rules)
        made.run()
        return made

    return start


def sent(made):
    records = map(json.loads, (made.folder / "out.jsonl").read_text().splitlines())
    return [(each["source"]["table"], each["after"]) for each in records if each["after"]]


def expect_masked(made, said, *wanted):
    assert "plain" not in str(sent(made)) and "is left out, since a rule masked it" in said
    assert {*wanted} <= {(table, row["id"]) for table, row in sent(made)}


@pytest.mark.parametrize(
    "before, change, after, table",
    [
        (HASHED, "alter table t rename to u", rule(HASHED, "u"), "u"),
        (HASHED, "drop table t", [], "t"),
        (LEFT_OUT, "alter table t drop email", rule("*"), "t"),
        (LEFT_OUT, "alter table t drop email", [], "t"),
        (CONSTANT, "alter table t rename email to mail", rule("*, '***' AS mail"), "t"),
    ],
)
def test_a_backlog_that_is_older_than_the_edit(masking, source, before, change, after, table):
    made = masking(rule(before))
    source.sql(MORE, change)
    expect_masked(made, made.edit(transform=after).run().stderr, (table, 2))


@pytest.mark.parametrize(
    "projection, change, table",
    [
        (CONSTANT, "alter table t rename email to mail; " + MORE, "t"),
        (HASHED, "alter table t rename email to was; alter table t add email text; " + MORE, "t"),
        (HASHED, MORE + "; alter table t detach partition low", "low"),
        (HASHED, MORE + "; alter table t rename to old; create table t(like old including all)", "old"),
    ],
)
@pytest.mark.parametrize("running", [False, True])
def test_a_column_that_slips_from_under_its_rule(masking, source, projection, change, table, running):
    made = masking(rule(projection))
    daemon = made.start() if running else None
    source.sql(change)
    if daemon:
        daemon.wait_for(lambda: "is left out" in daemon.log())
        daemon.stop()
    expect_masked(made, made.run().stderr, (table, 2))


def test_naming_the_column_sends_it(masking, source):
    made = masking(rule(CONSTANT))
    source.sql("alter table t rename email to mail")
    made.run()
    source.sql(MORE)
    made.edit(transform=rule("*, id + 1 AS next")).run()
    assert "plain" not in str(sent(made))
    source.sql("insert into t values (3, 'plain')")
    assert "is left out" not in made.edit(transform=rule("*, mail")).run().stderr
    assert sent(made)[-1][1]["mail"] == "plain"


@pytest.mark.parametrize("after", [rule("*"), []])
def test_taking_a_mask_off_sends_the_column(masking, source, after):
    made = masking(rule(HASHED))
    source.sql(MORE)
    assert "is left out" not in made.edit(transform=after).run().stderr
    assert sent(made)[-1] == ("t", {"id": 2, "email": "plain"})


def test_lifting_new_columns_sends_the_column(masking, source):
    made = masking(rule("*", **{"new-columns": "ignore"}))
    source.sql("alter table t add note text")
    made.run()
    source.sql("insert into t values (2, null, 'new')")
    made.edit(transform=rule("*")).run()
    assert sent(made)[-1][1]["note"] == "new"


def test_a_table_that_stays_at_the_sink_keeps_its_masked_values(pipeline, source, sink):
    source.sql(TABLE)
    made = pipeline(source=source.as_source(), sink=sink.as_sink(), transform=rule(CONSTANT))
    made.run()
    source.sql("drop table t")
    made.edit(transform=[]).run()
    assert sink.sql("table t") == [(1, "***")]
