"""A MapView or a ListView that has grown large is kept in the store, and behaves as it did."""

import json
import random

from hosts.jars import NEWEST_FLINK


def test_views_agree_with_plain_collections(table, jars):
    settings = {"on-error": "dead-letter", "dead-letter.path": "letters.jsonl"}
    t = table(
        {"g": "INT", "command": "STRING", "n": "BIGINT"},
        {"f": "probe.LargeViews"},
        jars=[jars[NEWEST_FLINK]],
        settings=settings,
    )
    t.view(append_only=True, v="SELECT g, f(command, n) AS verdict FROM s.t GROUP BY g")
    r, rare = random.Random(3), ["sweep", "sort", "fail", "swap", "move", "clear", "renew"]
    t.insert(*([g, "fill", 6000] for g in range(len(rare)))).run()
    assert [row[1] for row in t.viewed("v")] == ["same StoredMap 1"] * len(rare)
    for last in ([], ["fill"]):
        for g, command in enumerate(rare):
            some = [*r.choices(["put", "alter", "remove"], k=12), command, *r.choices(["put", "alter"], k=4)]
            t.insert(*([g, each, r.randrange(7000)] for each in some), *([g, each, 1500] for each in last))
        t.run()
        assert [row[1].split()[0] for row in t.viewed("v")] == ["same"] * len(rare)
    letters = (t.pipeline.folder / "letters.jsonl").read_text().splitlines()
    assert ["told to" in json.loads(letter)["cause"] for letter in letters] == [True, True]


def test_top_n_over_a_large_group(table, jars):
    t = table({"n": "BIGINT"}, {"top_n": "com.acme.TopN"}, jars=[jars["example"]])
    t.view(v="SELECT top_n(n, 5) AS (place, n) FROM s.t")
    r = random.Random(5)
    rows = [{"id": i, "n": r.randrange(5000)} for i in range(6000)]
    for row in rows:
        t.change("c", None, row)
    top = {}
    for _ in range(3):
        t.run()
        top |= dict(row[:2] for row in t.viewed("v"))
        rows.sort(key=lambda row: row["n"])
        assert top == {place: rows[-place]["n"] for place in range(1, 6)}
        for index in [-1, -1, -3, *(r.randrange(len(rows) - 50) for _ in range(20))]:
            t.change("d", rows.pop(index), None)
