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


def test_a_wrong_path_is_explained(tmp_path, connect):
    ((_, text),) = connect(Lite(tmp_path / "missing" / "sink.db")).inspect()["findings"]
    assert "No such file" in text
    (tmp_path / "notes.txt").write_text("These are not the pages of a database. " * 20)
    with pytest.raises(Refused, match=r"config: .*notes.txt.*not a database"):
        connect(Lite(tmp_path / "notes.txt")).claim()
    assert (tmp_path / "notes.txt").read_text().startswith("These")
