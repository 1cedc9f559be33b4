"""What only the PostgreSQL sink does: types, the user's constraints and triggers, privileges and connections."""

import itertools
import json
import random

import pytest
from support.daemon import wait_for
from support.postgres import free_port

from .driver import (
    ABSENT,
    ADD_COLUMN,
    AGAIN,
    PROBLEM,
    REMOVE_TABLE,
    RESUMED,
    RETYPE_COLUMN,
    WARNING,
    Refused,
    Table,
    column,
    expect,
    rows,
)

T = Table("t", "id INT, v STRING", key="id")


def native(name, type, *types):
    return column(name, "STRING", native=type, native_detail=json.dumps({"version": 1, "types": types}))


def declared(kind, name, **more):
    return {"kind": kind, "name": name, "schema": name.split(".")[0], **more}


def composite(name, **attributes):
    return declared("composite", name, attributes=[{"name": n, "type": t} for n, t in attributes.items()])


def types_of(database, table):
    query = "select format_type(atttypid, atttypmod) from pg_attribute where attnum > 0 and attrelid = '{}'::regclass"
    return [name for (name,) in database.sql(query.format(table) + " order by attnum")]


COMPUTED = [
    ("BOOLEAN", "t", "boolean"),
    ("TINYINT", "-128", "smallint"),
    ("INT", "2147483647", "integer"),
    ("BIGINT", "-9223372036854775808", "bigint"),
    ("FLOAT", "0.1", "real"),
    ("DOUBLE", "-0", "double precision"),
    ("DECIMAL(38, 2)", "9" * 36 + ".10", "numeric(38,2)"),
    ("CHAR(5)", "a ", "character varying(5)"),
    ("STRING", "", "text"),
    ("BYTES", "\\x005c", "bytea"),
    ("DATE", "0044-03-15 BC", "date"),
    ("TIME(3)", "24:00:00", "time without time zone"),
    ("TIMESTAMP(6)", "infinity", "timestamp without time zone"),
    ("TIMESTAMP_LTZ(6)", "2031-04-05 06:07:08.12+00", "timestamp with time zone"),
    ("ARRAY<STRING>", '{"a,b",NULL,"NULL"}', "text[]"),
    ("MAP<STRING, INT>", '{"a": 1}', "jsonb"),
    ("ROW<a INT>", '{"a": null}', "jsonb"),
    ("VARIANT", '[1, "x"]', "jsonb"),
]


@pytest.mark.parametrize("count", [1, 300])
def test_computed_columns_of_every_type(sink, connect, count):
    sink.sql(f"alter database {sink.name} set datestyle = 'SQL, DMY'; alter database {sink.name} set array_nulls = off")
    table = Table("t", [column(f"c{n}", type) for n, (type, _, _) in enumerate(COMPUTED)])
    values = [value for _, value, _ in COMPUTED]
    writer = connect(sink)
    writer.claim(table)
    writer.write(*[table.insert(*values)] * (count + 1), decode=True)
    writer.commit()
    writer.commit(table.delete(*values))
    assert types_of(sink, "t") == [type for _, _, type in COMPUTED]
    assert rows(sink, "t", ", ".join(f"format('%s', c{n})" for n in range(len(values)))) == [tuple(values)] * count


def test_user_types_are_created_and_kept_up_to_date(sink, connect):
    def version(labels, **attributes):
        mood = declared("enum", "kinds.mood", labels=labels)
        strict = declared("domain", "kinds.strict", base="kinds.mood")
        lacking = declared("extension", "ext.geometry", extension="postgis")
        span = declared("range", "kinds.span", subtype="real", multirange="kinds.spans")
        columns = [
            native("id", "kinds.strict", mood, strict),
            native("pairs", "kinds.pair[]", mood, lacking, composite("kinds.pair", **attributes)),
            native("shape", "ext.geometry(Point,4326)", lacking),
            native("spans", "kinds.spans", span),
            native("relation", "regclass"),
        ]
        return Table("t", columns, key="id")

    first = version(["ok", "it's"], a="kinds.mood", b="integer", c="ext.geometry")
    second = version(["sad", "ok", "so-so", "it's"], a="kinds.mood", renamed="text", d="date")
    writer = connect(sink)
    writer.claim(first)
    writer.write(first.insert("ok", '{"(ok,1,x)"}', "0101", "{[1,2)}", "only_at_the_source"))
    assert types_of(sink, "t") == ["kinds.strict", "kinds.pair[]", "text", "kinds.spans", "text"]
    writer.define(second)
    other = Table("other", [second.columns[1]])
    writer.define(other)
    writer.commit(
        second.insert("sad", '{"(so-so,y,2031-04-05)"}', None, None, None), second.update("ok", *[ABSENT] * 3, "")
    )
    expect(sink, "t", ("ok", '{"(ok,x,)"}'), ("sad", '{"(so-so,y,2031-04-05)"}'), columns="id::text, pairs::text")
    assert sink.value("select enum_range(null::kinds.mood)::text") == "{sad,ok,so-so,it's}"


def test_a_transaction_that_has_done_much_still_sees_new_types_and_schemas(sink, connect):
    writer = connect(sink)
    writer.claim(T)
    writer.write(T.insert(1, "a"))
    table = T
    for n in range(3):
        added, retyped = (
            native(f"c{n}", name, declared("enum", name, labels=["a"])) for name in (f"a{n}.e", f"r{n}.e")
        )
        steps = [Table("t", [*table.columns, last], key="id") for last in (added, retyped)]
        writer.alter(ADD_COLUMN, table, steps[0], 2 + n)
        writer.alter(RETYPE_COLUMN, *steps, 2 + n)
        table = steps[1]
        other = Table("other", [native("v", f"d{n}.d", declared("domain", f"d{n}.d", base="integer"))])
        writer.define(other)
        writer.alter(REMOVE_TABLE, other, None)
    writer.commit(table.insert(2, "b", "a", "a", "a"))
    assert types_of(sink, "t") == ["integer", "text", "r0.e", "r1.e", "r2.e"]


def test_a_type_that_was_never_committed_is_made_anew(sink, connect):
    before = Table("t", [native("v", "public.kind", declared("enum", "public.kind", labels=["a"]))])
    after = Table("t", [native("v", "public.kind", declared("domain", "public.kind", base="integer"))])
    writer = connect(sink)
    writer.claim(before, Table("used", "id INT"))
    sink.sql("insert into used values (1)")
    writer.claim(after)
    writer.commit(after.insert(5))
    expect(sink, "t, used", (5, 1))


def test_the_users_own_composite_type_loses_no_attribute(sink, connect):
    sink.sql("create type pair as (a int, b int)")
    connect(sink).claim(Table("t", [native("p", "public.pair", composite("public.pair", a="integer"))]))
    assert types_of(sink, "pair") == ["integer", "integer"]


def test_rows_with_no_key_and_no_equality(sink, connect):
    table = Table("t", [native("doc", "json"), native("at", "point"), native("n", "numeric")])
    writer = connect(sink)
    writer.claim(table)
    writer.commit(*[table.insert(doc, "(1,2)", n) for doc in ('{"a":1}', '{"a": 1}') for n in ("1.0", "1.00", "1.00")])
    writer.commit(*[table.delete('{"a":1}', "(1,2)", "1.00")] * 2, table.delete('{"a": 1}', "(1,2)", "1.0"))
    expect(sink, "t", ('{"a":1}', "1.0"), *[('{"a": 1}', "1.00")] * 2, columns="doc::text, n::text")


@pytest.mark.parametrize("type", ["varchar(3)", "short", "char(3)"])
def test_a_string_is_never_cut_short(sink, connect, type):
    sink.sql(f"create domain short as varchar(3); create table t(id int primary key, v {type})")
    writer = connect(sink)
    writer.claim(T)
    with pytest.raises(Refused, match=r"data: .*id=1.*column v"):
        writer.commit(T.update(1, "four"))


def test_identity_columns_take_the_sources_values(sink, connect):
    sink.sql("""create table t(id int generated always as identity primary key, n int generated always as identity, v text);
                create table child(t int references t on delete cascade on update cascade)""")
    table = Table("t", "id INT, n INT, v STRING", key="id")
    writer = connect(sink)
    writer.claim(table)
    writer.commit(table.insert(7, 70, "a"), table.insert(8, 80, "b"), table.update(9, 90, "c"))
    sink.sql("insert into child values (7), (8)")
    writer.commit(table.update(7, 71, "A"), table.update(9, 91, "C"), table.update(18, 80, ABSENT, old=[8]))
    expect(sink, "t", (7, 71, "A"), (18, 80, "b"), (9, 91, "C"))
    writer.commit(table.begin(AGAIN), table.read(7, 72, "A"), table.read(18, 81, "B"), table.end(AGAIN))
    expect(sink, "t", (7, 72, "A"), (18, 81, "B"))
    expect(sink, "child", (7,), (18,))


def test_triggers_see_each_change_in_the_sources_order(sink, connect):
    sink.sql("""create table t(id int primary key, v text); create table u(id int primary key, v text);
                create table audit(at serial, what text);
                create function note() returns trigger language plpgsql as $$ begin
                  insert into audit(what) select concat_ws(' ', tg_op, old.id, new.id, new.v, count(*)) from u;
                  return coalesce(new, old); end $$;
                create trigger note before insert or update or delete on t for each row execute function note();
                alter table t enable always trigger note""")
    other = Table("u", "id INT, v STRING", key="id")
    writer = connect(sink)
    writer.claim(T, other)
    writer.commit(
        T.insert(1, "a"), other.insert(1, ""), T.update(1, "b"), T.update(2, "c", old=[1]), other.delete(1), T.delete(2)
    )
    wanted = ["INSERT 1 a 0", "UPDATE 1 1 b 1", "UPDATE 1 2 c 1", "DELETE 2 0"]
    assert sink.value("select array_agg(what order by at) from audit") == wanted


@pytest.fixture
def linked(sink, role):
    """Tables that refer to each other, of which the role may only change the rows."""
    sink.sql(f"""create table team(id int primary key, captain int);
                 create table member(id int primary key, team int references team on delete cascade on update cascade);
                 alter table team add foreign key (captain) references member;
                 grant usage on schema public to {role}; create schema tailrace authorization {role};
                 grant select, insert, update, delete on team, member to {role}""")
    return Table("team", "id INT, captain INT", key="id"), Table("member", "id INT, team INT", key="id")


def test_tables_that_refer_to_each_other_are_copied_without_privileges(sink, connect, role, linked):
    team, member = linked
    writer = connect(sink, username=role)
    writer.claim(team, member)
    writer.commit(member.begin(), member.read(1, 10), member.read(2, 30), member.end(), position={"copying": "1"})
    writer.commit(team.begin(), team.read(10, 1))
    writer.claim(team)
    writer.commit(team.begin(RESUMED), team.read(20, None), team.end())
    writer.define(member)
    writer.commit(member.update(2, 20))
    expect(sink, "member")
    writer.claim()
    writer.commit(position={"copying": None})
    expect(sink, "member", (1, 10), (2, 20))

    writer.define(team, member)
    writer.commit(team.update(21, None, old=[20]), member.update(2, 21), team.insert(30, None), member.insert(3, 30))
    expect(sink, "member", (1, 10), (2, 21), (3, 30))
    writer.commit(team.begin(AGAIN), member.begin(AGAIN), team.read(40, 4), member.read(4, 40))
    writer.commit(team.end(AGAIN), member.end(AGAIN), member.insert(5, 40))
    expect(sink, "member", (4, 40), (5, 40))
    writer.commit(team.truncate(), member.truncate())
    expect(sink, "team")


@pytest.mark.parametrize("sequel", ["begins again", "is given up"])
def test_an_unfinished_first_copy_into_a_merged_table_holds_no_rows_back(sink, connect, role, sequel):
    sink.sql(f"""create table parent(id int primary key); insert into parent values (1), (2), (3);
                 create table t(shard text, id int references parent, primary key (shard, id));
                 grant usage on schema public to {role}; create schema tailrace authorization {role};
                 grant select, insert, update, delete on t to {role}""")
    table = Table("t", "shard STRING, id INT", key="shard id", origin="shard")
    writer = connect(sink, username=role)
    writer.claim(table)
    writer.commit(table.insert("a", 1), table.begin(), table.read("b", 1), position={"copying": "1"})
    writer.claim(table)
    if sequel == "begins again":
        writer.commit(table.begin(AGAIN, ["b"]), table.read("b", 2), table.end(AGAIN, ["b"]))
    writer.commit(table.insert("a", 2), position={"copying": None})
    writer.commit(table.insert("a", 3))
    expect(sink, "t", ("a", 1), ("a", 2), ("a", 3), ("b", 2 if sequel == "begins again" else 1))


def test_a_copy_that_breaks_a_foreign_key_says_where(sink, connect, linked):
    team, member = linked
    writer = connect(sink)
    writer.claim(team, member)
    with pytest.raises(Refused, match=r"data: .*public.member.*\(team\)=\(99\)"):
        writer.commit(member.begin(), member.read(1, 99), member.end())


def test_a_foreign_key_that_is_stricter_than_the_sources_names_its_mend(sink, connect):
    sink.sql("create table t(id int primary key, v int references t)")
    changes = T.insert(1, 2), T.update(1, 2), T.insert(2, None)
    writer = connect(sink)
    writer.claim(T)
    with pytest.raises(Refused, match=r"data: .*id=1") as refusal:
        writer.commit(*changes)
    writer.claim(T)
    sink.sql(str(refusal.value).split("run: ")[1])
    writer.commit(*changes)
    expect(sink, "t", (1, 2), (2, None))


def test_deferrable_constraints_wait_for_the_commit(sink, connect):
    sink.sql("create table t(id int primary key, v text unique deferrable, boss int references t deferrable)")
    table = Table("t", "id INT, v STRING, boss INT", key="id")
    wider = Table("t", "id INT, v STRING, boss INT, more INT", key="id")
    writer = connect(sink)
    writer.claim(table)
    writer.write(table.insert(1, "a", 2), table.update(1, "b", 2), table.insert(2, "b", None), table.update(2, "a", 1))
    writer.define(wider)
    writer.commit(wider.update(1, "b", 3, 0), wider.insert(3, "c", None, 0))
    expect(sink, "t", (1, "b", 3, 0), (2, "a", 1, None), (3, "c", None, 0))


def test_partitions_take_rows(sink, connect):
    sink.sql("""create table t(id int, v text) partition by range (id);
                create table low partition of t for values from (0) to (10); create table high partition of t default""")
    keyless = Table("t", "id INT, v STRING")
    writer = connect(sink)
    writer.claim(keyless)
    writer.commit(keyless.insert(1, "a"), keyless.insert(11, "b"))
    writer.commit(keyless.delete(1, "a"))
    expect(sink, "t", (11, "b"))


def rows_read(database, table, inserted):
    """Waits until the server's statistics include every insert."""
    query = f"""select seq_tup_read + idx_tup_fetch from pg_stat_user_tables
                where relname = '{table}' and n_tup_ins >= {inserted}"""
    return wait_for(lambda: database.sql(query))[0][0]


def test_a_plan_made_for_an_empty_table_still_uses_the_index(sink, connect):
    sink.sql("create table t(id int primary key, v text); create table keyless(id int, v text); analyze")
    keyless = Table("keyless", "id INT, v STRING")
    writer = connect(sink)
    writer.claim(T, keyless)
    for _ in range(2):
        writer.commit(T.update(-1, ""), T.update(-2, ABSENT, old=[-1]), T.delete(-2), keyless.delete(-1, ""))
        writer.commit(*[table.insert(n, "") for table in (T, keyless) for n in range(5000)])
    writer.close()
    assert rows_read(sink, "t", inserted=5004) < 5200
    assert rows_read(sink, "keyless", inserted=10000) < 100


def test_such_a_plan_uses_every_column_of_the_key(sink, connect):
    sink.sql("create table t(id int, tenant int, v text, primary key (tenant, id)); analyze")
    table = Table("t", "id INT, tenant INT, v STRING", key="id tenant")
    writer = connect(sink)
    writer.claim(table)
    for first in (0, 2000):
        writer.commit(table.update(-1, 1, ""), table.update(-2, 1, ABSENT, old=[-1, 1]), table.delete(-2, 1))
        writer.commit(*[table.insert(first + n, 1, "") for n in range(2000)])
    writer.close()
    assert rows_read(sink, "t", inserted=4002) < 100


def test_check_gives_the_sql_that_mends_privileges(sink, connect, role):
    sink.sql("create table t(id int primary key, extra int not null)")
    tables = [T, Table("new", "id INT"), Table("t", "id INT", schema="Other")]
    writer = connect(sink, username=role)
    with pytest.raises(Refused, match="config: .*permission denied"):
        writer.claim()
    writer.call("release")
    answer = writer.inspect(*tables)
    assert [severity for severity, _ in answer["findings"]] == [PROBLEM] * 6
    sink.sql(answer["sql"])
    assert writer.inspect(*tables)["findings"] == []
    writer.claim(*tables)
    writer.commit(T.insert(1, "x"))
    expect(sink, "t", (1, None, "x"))


def test_check_warns_of_a_key_that_cannot_be_deferred(sink, connect):
    sink.sql("create table t(id int primary key, v text)")
    table = Table("t", "id INT, v STRING", key="id", key_deferrable=True)
    writer = connect(sink)
    answer = writer.inspect(table)
    assert [severity for severity, _ in answer["findings"]] == [WARNING]
    sink.sql(answer["sql"])
    assert writer.inspect(table)["findings"] == []


def test_a_name_that_the_server_would_cut_short_is_refused(sink, connect):
    with pytest.raises(Refused, match=r"config: .*63 bytes.*projection"):
        connect(sink).claim(Table("t", f"{'é' * 32} INT"))


def test_hosts_are_tried_in_turn(sink, connect):
    writer = connect(sink, hostname=f"127.0.0.1:{free_port()}, 127.0.0.1", **{"properties.application_name": "mine"})
    writer.claim()
    assert sink.value("select count(*) from pg_stat_activity where application_name = 'mine'") == 1


def test_a_failure_to_connect_says_whether_to_retry(sink, connect):
    with pytest.raises(Refused, match="retry: .*refused"):
        connect(sink, port=free_port()).peek()
    with pytest.raises(Refused, match='config: .*"nobody" does not exist') as refusal:
        connect(sink, username="nobody", password="hunter2").peek()
    assert "hunter2" not in str(refusal.value)


def test_a_lost_connection_is_retried_and_commits_nothing(sink, connect):
    writer = connect(sink)
    writer.claim(T)
    writer.write(*[T.insert(n, "") for n in range(20000)])
    sink.release()
    with pytest.raises(Refused, match="retry: "):
        writer.commit(position={"at": "1"})
    assert writer.claim(T) == {}
    expect(sink, "t")


def some_numbers(dice):
    def digits(most):
        return "".join(dice.choices("0000123456789", k=dice.randint(1, most)))

    return [dice.choice(["", "-"]) + digits(14) + dice.choice(["", "." + digits(14)]) for _ in range(300)]


# Each list ends with values that only the server reads, if there are such.
SPELLINGS = {
    ("boolean", "BOOLEAN"): ["t", "f"],
    ("smallint", "SMALLINT"): ["-32768", "32767", "0"],
    ("integer", "INT"): ["-2147483648", "2147483647"],
    ("bigint", "BIGINT"): ["-9223372036854775808", "9223372036854775807"],
    ("real", "FLOAT"): ["-0", "1e-45", "3.4028235e+38", "7.038531e-26", "NaN", "-Infinity"],
    ("double precision", "DOUBLE"): ["-0", "5e-324", "1.7976931348623157e+308", "0.30000000000000004", "NaN"],
    ("numeric", "DECIMAL(38, 0)"): [*some_numbers(random.Random(1)), "0.000", "-0", "5.", "9" * 2000, "NaN", "1e5"],
    ("numeric(20,2)", "DECIMAL(20, 2)"): [*some_numbers(random.Random(2)), "0.005", "NaN"],
    ("character(3)", "STRING"): ["", "é", "abc"],
    ("json", "STRING"): ['{"a":  1, "a": 2}'],
    ("jsonb", "STRING"): ['{"b": 1.50, "a": "\\n"}'],
    ("bytea", "BYTES"): ["\\x", "\\x00ff5c", "\\x00FF", "plain"],
    ("uuid", "STRING"): ["00112233-4455-6677-8899-aabbccddeeff", "00112233-4455-6677-8899-AABBCCDDEEFF"],
    ("date", "DATE"): ["4713-11-24 BC", "0001-01-01", "1582-10-10", "5874897-12-31", "infinity", "-infinity"],
    ("time(3)", "TIME(3)"): ["00:00:00", "24:00:00", "23:59:59.999499", "01:02:03.0004999999"],
    ("timestamp", "TIMESTAMP(9)"): [
        *["4713-11-24 00:00:00 BC", "1969-12-31 23:59:59.999999", "294276-12-31 23:59:59.999999", "-infinity"],
        "2031-04-05 06:07:08.123456000",
    ],
    ("timestamptz", "TIMESTAMP_LTZ(6)"): ["0001-12-31 23:59:59+00 BC", "2031-04-05 06:07:08.12+05:45", "infinity"],
    ("interval", "STRING"): ["-1 mons +2 days -00:00:00.000001"],
}


def test_the_sink_holds_what_the_server_makes_of_the_text(sink, connect):
    writer = connect(sink)
    writer.claim()
    for number, ((sql_type, type), texts) in enumerate(SPELLINGS.items()):
        columns = [column("id", "INT"), column("v", type, native=sql_type), column("text", "STRING")]
        table = Table(f"t{number}", columns, key="id")
        writer.define(table)
        writer.commit(*[table.insert(n, text, text) for n, text in enumerate([None] * 300 + texts)])
        ids = itertools.count()
        for part in (texts[:-3], texts[-3:-2], texts[-2:]):
            writer.commit(*[table.update(next(ids), text, text) for text in part])
        wrong = f"select text, v::text from t{number} where v::text is distinct from text::{sql_type}::text"
        assert sink.sql(wrong) == []
        assert sink.value(f"select count(*) from t{number}") == 300 + len(texts)


@pytest.mark.parametrize(
    ("type", "new_type", "count"),
    [("BIGINT", "double precision", 300), ("STRING", "bigint", 1), ("STRING", "bigint", 300)],
)
def test_a_column_that_someone_else_retypes_is_read_again(sink, connect, type, new_type, count):
    table = Table("t", f"id INT, v {type}", key="id")
    writer = connect(sink)
    writer.claim(table)
    writer.commit(*[table.insert(n, 7) for n in range(count)])
    sink.sql(f"alter table t alter v type {new_type} using v::{new_type}")
    changes = [table.insert(count + n, 7) for n in range(count)]
    with pytest.raises(Refused, match="retry: .*type"):
        writer.commit(*changes)
    writer.claim(table)
    writer.commit(*changes)
    assert sink.sql("select v, count(*) from t group by v") == [(7, 2 * count)]


def test_a_table_may_come_after_a_column_of_its_row_type(sink, connect):
    holder = Table("holder", [native("row", "public.t", composite("public.t", id="integer", v="text"))])
    writer = connect(sink)
    writer.claim(holder, T)
    writer.commit(holder.insert("(1,a)"), T.insert(2, "b"))
    expect(sink, "holder, t", ("(1,a)", 2), columns="holder.row::text, t.id")
