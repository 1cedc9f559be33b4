import json

import pytest
from support.events import declared, feed, file_source, insert, printed


@pytest.fixture
def dividing(pipeline):
    p = pipeline(
        source=file_source(declared("s.t", id="INT NOT NULL", parts="INT", ssn="STRING")),
        transform=[{"source-table": "s.t", "projection": "id, 100 / parts AS share"}],
        sink={"type": "stdout"},
        pipeline={"name": "p"},
    )
    return feed(p, *(insert("s.t", id=n, parts=parts, ssn="555-01") for n, parts in [(1, 2), (2, 0), (3, 4)]))


def letters(p):
    return [json.loads(line) for line in open(p.state / "p" / "dead-letters.jsonl")]


def test_the_default_is_to_stop(dividing):
    said = dividing.run(exit=65).stderr
    assert all(part in said for part in ("s.t", "id=2", "100 / parts", "zero"))


def test_rows_and_messages_are_kept_whole_and_private(dividing):
    feed(dividing, "{not json 555-02", insert("s.t", id=4, parts=5, ssn=None)).edit(
        pipeline={"on-error": "dead-letter"}
    )
    assert [row["id"] for _, _, row in printed(dividing.run())] == [1, 3, 4]
    row, message = sorted(letters(dividing), key=lambda letter: letter["offset"])
    assert (row["offset"], row["key"], row["after"]) == (2, {"id": 2}, {"id": 2, "parts": 0, "ssn": "555-01"})
    assert "zero" in row["cause"] and row["version"] == 1
    assert (message["offset"], message["message"].strip()) == (4, "{not json 555-02")
    assert (dividing.state / "p" / "dead-letters.jsonl").stat().st_mode & 0o077 == 0
    dividing.run()
    dividing.call("drop")
    assert len(letters(dividing)) == 2


def test_key_only_keeps_no_other_value(dividing):
    feed(dividing, "{not json 555-02").edit(
        transform=[{"source-table": "s.t", "projection": "id, CAST(ssn AS INT) AS n"}],
        pipeline={"on-error": "dead-letter", "dead-letter.key-only": True},
    )
    said = dividing.run().stderr
    assert sorted(letter["key"]["id"] for letter in letters(dividing) if letter["key"]) == [1, 2, 3]
    assert "555-0" not in said + json.dumps(letters(dividing))


def test_a_letter_that_cannot_be_kept_stops_the_run(dividing):
    dividing.edit(pipeline={"on-error": "dead-letter", "dead-letter.path": "in.jsonl/letters"})
    assert "keeping a dead letter" in dividing.run(exit=78).stderr
    dividing.edit(pipeline={"dead-letter.path": None})
    assert [row["id"] for _, _, row in printed(dividing.run())] == [1, 3]
