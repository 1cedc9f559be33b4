"""Views with `emit: final`."""

import json
import random

import pytest
from udf.probe import causes

from views.table import Table

TUMBLE = "TABLE(TUMBLE(TABLE t, DESCRIPTOR(`at`), INTERVAL '10' SECOND))"
END = "EXTRACT(MINUTE FROM window_end) * 60 + EXTRACT(SECOND FROM window_end) AS ends"
COUNTS = f"SELECT {END}, g, count(*) FROM {TUMBLE} WHERE g <> 'left out' GROUP BY g, window_start, window_end"
FINAL = {"emit": "final", "watermark": "`at` - INTERVAL '5' SECOND"}


def at(seconds):
    return f"2031-01-01 00:{seconds // 60:02}:{seconds % 60:02}"


def send(table, *seconds, g="a"):
    for each in seconds:
        table.put(len(table.held), g=g, n=each, at=at(each))
    return table


def numbers(rows):
    return sorted((int(float(ends)), *rest) for ends, *rest in rows)


def test_a_window_is_sent_once_when_the_watermark_passes_its_end(pipeline):
    table = Table(pipeline, COUNTS, view={"emit": "final"})
    table.pipeline.blocks["source"]["schema"][0]["watermark"] = FINAL["watermark"]
    table.pipeline.edit()
    assert send(table, 1, 14, 9).rows() == []
    assert numbers(send(send(table, 2, g="b"), 15).rows()) == [(10, "a", 2), (10, "b", 1)]
    assert numbers(send(send(table, 10), 25, g="left out").rows()) == [(10, "a", 2), (10, "b", 1), (20, "a", 3)]
    assert {change["op"] for change in table.changes()} == {"c"}


def test_a_late_row_is_a_dead_letter_while_other_failures_stop_the_run(pipeline):
    table = Table(pipeline, f"SELECT {END}, sum(60 / n) AS n FROM {TUMBLE} GROUP BY window_end", view=FINAL)
    assert numbers(send(table, 1, 15, 2, 25).rows()) == [(10, 60), (20, 4)]
    (letter,) = next(table.pipeline.state.rglob("dead-letters.jsonl")).read_text().splitlines()
    assert "it is late" in json.loads(letter)["cause"] and json.loads(letter)["after"]["n"] == 2
    assert "division by zero" in table.put(9, n=0, at=at(40)).pipeline.run(exit=65).stderr


def test_a_longer_delay_needs_no_rebuild_and_opens_no_window_again(pipeline):
    table = Table(pipeline, COUNTS, view=FINAL, skipping=True)
    send(table, 1, 15).rows()
    table.pipeline.edit(view=[{"name": "s.v", "query": COUNTS, **FINAL, "watermark": "`at` - INTERVAL '1' MINUTE"}])
    assert numbers(send(table, 2, 70, 11, 80).rows()) == [(10, "a", 1), (20, "a", 2)]
    (cause,) = causes(table.pipeline)
    assert "it is late" in cause


@pytest.mark.parametrize(
    "window, ends",
    [
        ("HOP", lambda t: range(t // 10 * 10 + 10, t + 31, 10)),
        ("CUMULATE", lambda t: range(t // 10 * 10 + 10, t // 30 * 30 + 31, 10)),
    ],
)
def test_it_equals_the_query_over_the_rows_that_were_not_late(pipeline, window, ends):
    query = f"""SELECT {END}, g, count(*) AS n, count(DISTINCT n) AS kinds, max(n) AS last
                FROM TABLE({window}(TABLE t, DESCRIPTOR(`at`), INTERVAL '10' SECOND, INTERVAL '30' SECOND))
                GROUP BY window_start, window_end, g"""
    table = Table(pipeline, query, view=FINAL, skipping=True)
    rng, mark, late, groups = random.Random(7), -1, 0, {}
    for step in range(3000):
        time, g = max(step + rng.randrange(-12, 1), 0), rng.choice("abc")
        send(table, time, g=g)
        if ends(time)[0] <= mark:
            late += 1
            continue
        mark = max(mark, time - 5)
        for end in ends(time):
            groups.setdefault((end, g), []).append(time)
        if step % 1000 == 500:
            table.rows()
    wanted = sorted((*key, len(times), len(set(times)), max(times)) for key, times in groups.items() if key[0] <= mark)
    assert numbers(table.rows()) == wanted
    assert late > 50 and len(causes(table.pipeline)) == late
    assert json.loads(table.pipeline.call("status", "--json").stdout)["flows"][0]["state_bytes"] < 15000


def test_a_group_fails_only_when_its_window_closes(pipeline):
    query = f"SELECT {END}, 6 / (count(*) - 1) AS share FROM {TUMBLE} GROUP BY window_end"
    table = Table(pipeline, query, view={**FINAL, "watermark": "`at`"})
    assert send(table, 1).rows() == []
    assert numbers(send(table, 2, 3, 15).rows()) == [(10, 3)]
    assert "division by zero" in send(table, 25).pipeline.run(exit=65).stderr


@pytest.mark.parametrize(
    "views, words",
    [
        ([{"query": COUNTS, "emit": "final"}], "needs a watermark"),
        ([{"query": COUNTS, "watermark": "`at`"}], "needs emit: final"),
        ([{"query": COUNTS, **FINAL, "watermark": "n"}], "the watermark is a BIGINT"),
        ([{"query": COUNTS, **FINAL, "watermark": "`at` 5"}], "an operator or the end"),
        ([{"query": "SELECT g FROM t GROUP BY g", **FINAL}], "window_end in GROUP BY"),
        ([{"query": "SELECT a.id FROM t a, t b", **FINAL}], "windows of one table"),
        ([{"query": f"{COUNTS} UNION ALL {COUNTS}", **FINAL}], "windows of one table"),
        ([{"query": COUNTS, **FINAL}, {"query": "SELECT * FROM s.v0"}], "no other view can read it"),
    ],
)
def test_refusals(pipeline, views, words):
    made = Table(pipeline, "SELECT 1").pipeline.edit(view=[{"name": f"s.v{i}", **view} for i, view in enumerate(views)])
    assert words in made.call("check", exit=78).stderr
