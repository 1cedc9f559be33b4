"""Expressions compare text as the server does. Each test asks the server the same question."""

import os
import random
import re

import pytest
from support.mysql import both_servers

USUAL = [
    "utf8mb4_general_ci",
    "utf8mb4_unicode_ci",
    "utf8mb4_bin",
    "latin1_swedish_ci",
    "utf8mb4_0900_ai_ci",
    "utf8mb4_0900_as_cs",
    "utf8mb4_uca1400_ai_ci",
]
# Letters that expand, contract or are ignored, spaces of several kinds, and the signs of LIKE.
PIECES = [*"aAbBlLsSzZiIıİ019 \t\0_%\\-.", *"áÄäåßæéÉñøþ·\xa0\xadÿ", "ss", "ae", "ch", "aa", "ll", "  ", "dž", "l·"]
PIECES += [*"\u0301\u0306\u0308\u200bийЁеσςΣﬁ％＿中한😀😃\ufffd\uf900\u8c48", "и\u0306", "เก", "กเ", "\u0e4d\u0e32"]
PIECES += ["\u0b95\u0bc6\u0bbe", "\u0b95\u0bca", "\u0627\u0654", "\u0623", "\u1112\u1161\u11ab", "e\u0302\u0323"]
CONDITIONS = {
    "eq": "{a} = {b}",
    "lt": "{a} < {b}",
    "lk": "{a} LIKE CONCAT({b}, '%')",
    "inn": "{a} IN ('a', 'SS', 'b ')",
}


def collations_of(db):
    """TAILRACE_COLLATIONS=all tries every one that the server has, but for MariaDB's hundreds of uca1400 variants."""
    name = "full_collation_name" if db.server.is_mariadb else "collation_name"
    known = [each for (each,) in db.sql(f"select {name} from information_schema.collation_character_set_applicability")]
    every = [each for each in known if "_" in each and not re.search("uca1400_(?!ai_|nopad_ai_)", each)]
    return [each for each in every if each in USUAL or os.environ.get("TAILRACE_COLLATIONS") == "all"]


def pairs_of_texts(db, charset, count):
    survives = ", ".join(
        f"hex(convert(convert(_utf8mb4 x'{code}' using {charset}) using utf8mb4)) = '{code}'"
        for code in (piece.encode().hex().upper() for piece in PIECES)
    )
    pieces = [piece for piece, kept in zip(PIECES, db.sql(f"select {survives}")[0], strict=True) if kept]
    dice = random.Random(19)
    pairs = [(a, b) for a in pieces for b in dice.sample(pieces, 2)]
    pairs += [
        pair for pair in map(tuple, "aA sß 😀😃 \uf900\u8c48 ％% \0\xad eé ий".split()) if set(pair) <= set(pieces)
    ]
    while len(pairs) < count:
        a = dice.choices(pieces, k=dice.randrange(4))
        b = [dice.choice([each, each, each.swapcase(), dice.choice(pieces)]) for each in a]
        b = [each if each in pieces else "a" for each in b] + dice.choices([" ", "\t", "a"], k=dice.randrange(2))
        pairs.append(("".join(a), "".join(b)))
    return pairs


@both_servers
def test_text_is_equal_ordered_and_matched_as_at_the_server(db, log):
    columns = ", ".join(f"{condition.format(a='a', b='b')} AS {name}" for name, condition in CONDITIONS.items())
    tables = collations_of(db)
    for name in tables:
        db.sql(f"create table {name} (id int primary key, a varchar(40), b varchar(40)) collate {name}")
    log.edit(transform=[{"source-table": rf"{db.name}.\.*", "projection": f"id, {columns}"}])
    refused = set(
        re.findall(
            r"the collation (\w+)", log.edit(pipeline={"sql-dialect": "standard"}).call("check", exit=None).stderr
        )
    )
    assert not refused & set(USUAL)
    wanted = {}
    for name in tables:
        if name in refused:
            db.sql(f"drop table {name}")
            continue
        pairs = enumerate(pairs_of_texts(db, name.split("_")[0], 900))
        rows = (f"({n}, _utf8mb4 x'{a.encode().hex()}', _utf8mb4 x'{b.encode().hex()}')" for n, (a, b) in pairs)
        db.sql(f"insert into {name} values {', '.join(rows)}")
        wanted |= {(name, row[0]): row for row in db.sql(f"select id, {columns}, a, b from {name}")}
    found = {(record["source"]["table"], record["after"]["id"]): record["after"] for record in log.news()}
    assert found.keys() == wanted.keys()
    wrong = [(key[0], row, found[key]) for key, row in wanted.items() if tuple(found[key].values()) != row[:-2]]
    assert not wrong, (sorted({name for name, *_ in wrong}), wrong[:9])


VIEWS = {
    "groups_": "SELECT LOWER(MAX(city)) AS c, COUNT(*) AS n, COUNT(DISTINCT name) AS d FROM {db}.people GROUP BY city",
    "joined": "SELECT p.id, c.size FROM {db}.people p JOIN {db}.cities c ON p.city = c.city",
    "members": "SELECT id FROM {db}.people WHERE city IN (SELECT city FROM {db}.cities) AND name <> 'ANN'",
    "peers": "SELECT id, (SELECT COUNT(*) FROM {db}.people q WHERE q.city = p.city) AS n FROM {db}.people p",
    "ranked": "SELECT id, RANK() OVER (PARTITION BY city ORDER BY name) AS r FROM {db}.people",
    "first_": "SELECT id FROM {db}.people ORDER BY name DESC, id LIMIT 3",
    "others": "SELECT COUNT(*) AS n FROM (SELECT city FROM {db}.people UNION SELECT city FROM {db}.cities) u",
    "moods": "SELECT id FROM {db}.people WHERE mood = 'GLAD' AND CASE name WHEN 'bob' THEN false ELSE true END",
}


def test_views_group_join_and_order_as_the_server_does(db, mirror):
    db.sql(
        "create table cities (city varchar(9) character set latin1 primary key, size int)",
        "create table people (id int primary key, name varchar(9), city varchar(9), mood enum('sad', 'glad'))",
        "insert into cities values ('OSLO', 1), ('Rome', 2)",
        "insert into people values (1, 'ann', 'Oslo', 2), (2, 'Bob', 'oslo', 2), (3, 'Änn', 'oslo', 1), (4, 'cy', 'BERN', 2)",
    )
    queries = {name: query.format(db=db.name) for name, query in VIEWS.items()}
    spelt = {"name": f"{db.name}.spelt", "query": f"SELECT city, COUNT(*) AS n FROM {db.name}.people GROUP BY city"}
    mirror.edit(view=[spelt, *({"name": f"{db.name}.{name}", "query": query} for name, query in queries.items())])
    for change, groups in [
        ("do 1", [("BERN", 1), ("Oslo", 3)]),
        (
            "delete from people where id = 1; insert into people values (5, 'AL', 'ROME', 2)",
            [("BERN", 1), ("ROME", 1), ("oslo", 2)],
        ),
        (
            "update people set city = 'rome' where id = 3; alter table people convert to character set utf8mb4 collate utf8mb4_bin",
            [("BERN", 1), ("ROME", 1), ("oslo", 1), ("rome", 1)],
        ),
    ]:
        db.sql(change)
        mirror.run()
        assert mirror.arrived("spelt") == groups
        for name, query in queries.items():
            assert mirror.arrived(name) == sorted(db.sql(query), key=repr), (name, change)
    mirror.call("verify")


def test_a_filter_follows_a_new_collation(db, mirror):
    db.sql("create table t (id int primary key, s text); insert into t values (1, 'PAID '), (2, 'paid'), (3, 'new')")
    mirror.edit(transform=[{"source-table": f"{db.name}.t", "filter": "s = 'paid'"}]).run()
    assert mirror.arrived("t", "id") == [(1,), (2,)]
    db.sql("alter table t modify s text collate utf8mb4_bin; insert into t values (4, 'Paid')")
    mirror.run()
    assert mirror.arrived("t", "id") == [(2,)]


def test_what_cannot_be_followed_is_refused_with_a_way_out(db, mirror):
    db.sql(
        "create table t (id int primary key, a text, cs text collate utf8mb4_czech_ci, u text collate utf8mb4_unicode_ci,"
        " l text character set latin1, e enum('z', 'a'), at time, j uuid)",
        "insert into t values (1, 'a@b', 'ch', 'a', 'é', 'a', '9:00', uuid())",
    )
    cases = [
        ("cs = 'ch'", "cannot follow", "cs COLLATE \"C\" = 'ch'"),
        ("a = u", "u has another", 'a COLLATE "C" <> u'),
        ("l = '😀'", "latin1 lacks", "l = 'É'"),
        ("POSITION('B' IN a) > 0", "use LIKE", "a LIKE '%B%' AND POSITION('@' IN a) > 0"),
        ("REGEXP_LIKE(a, '^A')", "(?i)", "REGEXP_LIKE(a, '(?i)^A')"),
        ("at < '10:00:00'", "CAST(at AS STRING)", "CAST(at AS TIME) < '10:00:00'"),
        ("at = '9:00'", "another spelling", "at = '09:00:00'"),
        ("j < j", "CAST(j AS STRING)", "j = j"),
    ]
    views = [f"SELECT id FROM {db.name}.t WHERE {condition}" for condition, *_ in cases]
    views += [f"SELECT id FROM {db.name}.t ORDER BY e LIMIT 1", f"SELECT ARRAY_AGG(DISTINCT a) AS x FROM {db.name}.t"]
    mirror.edit(view=[{"name": f"v{number}", "query": query} for number, query in enumerate(views)])
    said = mirror.call("check", exit=78).stderr
    for words in [words for _, words, _ in cases] + ["CAST(e AS STRING)", "SELECT DISTINCT in a subquery"]:
        assert words in said
    mended = f"SELECT id FROM {db.name}.t WHERE " + " AND ".join(condition for *_, condition in cases)
    mirror.edit(view=[{"name": f"{db.name}.v", "query": mended}]).run()
    assert mirror.arrived("v") == [(1,)]


@pytest.mark.parametrize(("settings", "ids"), [({}, [1, 2]), ({"compatibility": "flink-cdc"}, [2])])
def test_only_flink_cdcs_dialect_compares_by_code_point(db, log, settings, ids):
    db.sql("create table t (id int primary key, name text); insert into t values (1, 'X'), (2, 'x')")
    log.edit(transform=[{"source-table": f"{db.name}.t", "filter": "name = 'x'"}], pipeline=settings)
    assert ("as in Flink CDC" in log.call("check").stderr) == bool(settings)
    assert [id_ for _, id_ in log.changes()] == ids
