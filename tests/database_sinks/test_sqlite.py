"""What only the SQLite sink does."""

import math

import pytest

from .driver import PROBLEM, RETYPE_COLUMN, WARNING, Lite, Refused, Table, column, expect, table_names

VALUES = [
    ("BOOLEAN", "t", 1),
    ("BIGINT", "-9223372036854775808", -(2**63)),
    ("FLOAT", "0.1", 0.1),
    ("DOUBLE", "0.30000000000000004", 0.1 + 0.2),
    ("DOUBLE", "NaN", "NaN"),
    ("DOUBLE", "-Infinity", -math.inf),
    ("DECIMAL(38, 2)", "9" * 36 + ".10", "9" * 36 + ".10"),
    ("STRING", "007", "007"),
    ("STRING", "", ""),
    ("BYTES", "\\x005c", b"\0\\"),
    ("BYTES", "\\x", b""),
    ("TIMESTAMP(9)", "2031-04-05 06:07:08.123456789", "2031-04-05 06:07:08.123456789"),
    ("ARRAY<INT>", "{1,NULL}", "{1,NULL}"),
]


@pytest.mark.parametrize("decode", [False, True])
def test_values_are_stored_exactly(lite, connect, decode):
    table = Table("t", [column(f"c{n}", type) for n, (type, _, _) in enumerate(VALUES)])
    texts = [text for _, text, _ in VALUES]
    writer = connect(lite)
    writer.claim(table)
    writer.write(table.insert(*texts), table.insert(*texts), table.delete(*texts), decode=decode)
    writer.commit()
    expect(lite, "t", tuple(stored for _, _, stored in VALUES))


def test_only_other_schemas_are_part_of_the_name(lite, connect):
    writer = connect(lite)
    writer.claim(Table("t", "id INT"), Table("t", "id INT", schema="sales"))
    writer.commit()
    assert {"t", "sales.t"} < table_names(lite)


def test_names_that_differ_only_in_case_are_refused(lite, connect):
    findings = connect(lite).inspect(Table("user", "id INT"), Table("User", "id INT"), Table("t", "a INT, A INT"))
    assert [severity for severity, _ in findings["findings"]] == [PROBLEM, PROBLEM]


def test_a_column_may_have_a_name_of_the_rowid(lite, connect):
    table = Table("t", "_ROWID_ INT, v INT")
    writer = connect(lite)
    assert writer.inspect(Table("u", "_rowid_ INT, rowid INT, oid INT"))["findings"][0][0] == PROBLEM
    writer.claim(table)
    writer.write(table.insert("7", "1"), table.insert("7", "2"), table.delete("7", "1"))
    writer.commit()
    expect(lite, "t", (7, 2))


def test_the_users_own_table_is_never_made_anew(lite, connect):
    lite.sql("create table t(id int primary key, v int check (v > 0), price decimal(9, 2))")
    before, after = (Table("t", f"id INT, v {type}, price DECIMAL(9,2)", key="id") for type in ("INT", "STRING"))
    writer = connect(lite)
    assert [severity for severity, _ in writer.inspect(before)["findings"]] == [WARNING]
    writer.claim(before)
    with pytest.raises(Refused, match=r"data: .*make the change yourself"):
        writer.alter(RETYPE_COLUMN, before, after, 1)


def test_a_rollback_by_the_users_constraint_is_no_dead_letter(lite, connect):
    lite.sql("create table t(id int primary key, v text not null on conflict rollback)")
    table = Table("t", "id INT, v STRING", key="id")
    writer = connect(lite, on_error="dead-letter")
    writer.claim(table)
    with pytest.raises(Refused, match="rolled the transaction back"):
        writer.commit(table.insert(1, "undone too"), table.insert(2, None))


def test_a_row_on_which_the_users_expression_fails_is_a_dead_letter(lite, connect):
    lite.sql("create table t(id int primary key, doc text)", "create index by_name on t(json_extract(doc, '$.name'))")
    table = Table("t", "id INT, doc STRING", key="id")
    writer = connect(lite, on_error="dead-letter")
    writer.claim(table)
    writer.commit(table.insert(1, "{}"), table.insert(2, "{"), table.update(1, "["))
    expect(lite, "t", (1, "{}"))
    assert len(writer.rejected) == 2 and lite.value("pragma integrity_check") == "ok"
    lite.sql("drop table t")
    with pytest.raises(Refused, match=r"config: .*no such table"):
        writer.commit(table.insert(3, "{}"))


def test_a_null_key_is_not_made_up(lite, connect):
    table = Table("t", "id INT, v STRING", key="id")
    writer = connect(lite)
    writer.claim(table)
    with pytest.raises(Refused, match=r"data: .*NULL"):
        writer.commit(table.insert(None, "a"))


@pytest.mark.parametrize("key", ["", "c0"])
def test_a_table_as_wide_as_postgres_allows(lite, connect, key):
    table, row = Table("t", [column(f"c{n}", "INT") for n in range(1600)], key=key), tuple(range(1600))
    writer = connect(lite)
    writer.claim(table)
    writer.commit(table.insert(*row), table.update(*row[:-1], None, old=row))
    expect(lite, "t", (*row[:-1], None))
    checker = connect(lite)
    checker.call("rehearse")
    checker.define(table)
    checker.commit(table.insert(*row))
    checker.call("freeze")
    found = checker.call("compare", table=table.id, skipped=[False] * 1600)["differences"]
    assert sorted(each[0] for each in found) == (["differs"] if key else ["extra", "missing"])


def test_a_file_that_was_removed_takes_no_commit(lite, connect):
    table = Table("t", "id INT", key="id")
    writer = connect(lite)
    writer.claim(table)
    writer.commit(table.insert(1))
    lite.path.unlink()
    with pytest.raises(Refused, match=r"retry: .*removed or replaced"):
        writer.commit(table.insert(2))


def test_a_wrong_path_is_explained(tmp_path, connect):
    ((_, text),) = connect(Lite(tmp_path / "missing" / "sink.db")).inspect()["findings"]
    assert "No such file" in text
    (tmp_path / "notes.txt").write_text("These are not the pages of a database. " * 20)
    with pytest.raises(Refused, match=r"config: .*notes.txt.*not a database"):
        connect(Lite(tmp_path / "notes.txt")).claim()
    assert (tmp_path / "notes.txt").read_text().startswith("These")
