"""docs/generated/functions.md against the table of built-ins. UPDATE_DOCS=1 rewrites the page's tables instead of failing."""

import itertools
import os

import pytest
from support.daemon import ROOT

from .probe import ask

PAGE = ROOT / "docs/generated/functions.md"
MARK = "<!-- The rest is generated: UPDATE_DOCS=1 python3 -m pytest tests/values/test_reference.py -->\n"


@pytest.fixture(scope="module")
def rows():
    return ask([("builtins",)])[0]["rows"]


def code(text):
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def entries(rows):
    """A row with no words of its own belongs to the one before it."""
    entry = []
    for row in rows:
        if row["doc"] and entry:
            yield entry
            entry = []
        entry.append(row)
    yield entry


def table_line(entry):
    if entry[0]["dialect"] == "flink-cdc":
        names = ", ".join(dict.fromkeys(code(row["name"]) for row in entry))
    else:
        names = "<br>".join(code(row["name"] + row["signature"]) for row in entry)
    examples = "<br>".join(
        code(row["example"]) + (f" is {code(row['value'])}" if row["value"] else "") for row in entry if row["example"]
    )
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in (names, entry[0]["doc"], examples)) + " |\n"


def tables(rows):
    text = ""
    for group, members in itertools.groupby(rows, key=lambda row: row["group"]):
        text += f"\n## {group}\n\n| Function | Result | Example |\n|---|---|---|\n"
        text += "".join(map(table_line, entries(members)))
    return text


def test_the_page_is_current(rows):
    page = PAGE.read_text(encoding="utf-8")
    wanted = page[: page.index(MARK)] + MARK + tables(rows)
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(page := wanted, encoding="utf-8")
    assert page == wanted, f"docs/generated/functions.md is stale. {MARK}"


def test_every_example(rows):
    cases = [
        (dialect, row)
        for row in rows
        for dialect in ([row["dialect"]] if row["dialect"] else ["standard", "flink-cdc"])
        if row["example"]
    ]
    assert len(cases) > 150
    answers = ask([("eval", dialect, "UTC", row["example"]) for dialect, row in cases])
    wrong = [
        f"{row['example']} in {dialect}: {answer}"
        for (dialect, row), answer in zip(cases, answers, strict=True)
        if "error" in answer or row["value"] not in (None, answer["display"])
    ]
    assert not wrong, "\n".join(wrong)


def test_every_function_has_an_example(rows):
    """SECRET's value is never shown."""
    assert {row["name"] for row in rows} - {"SECRET"} == {row["name"] for row in rows if row["example"]}


def test_both_dialects_have_every_function(rows):
    def calls(dialect):
        return {
            (row["name"], row["signature"].split("->")[0].count(","))
            for row in rows
            if row["dialect"] in (None, dialect)
        }

    assert calls("standard") == calls("flink-cdc")
