"""One table, s.t, read from a file."""

import json
from decimal import Decimal
from pathlib import Path

from support.daemon import ROOT

EXAMPLES = ROOT / "examples" / "python"
PROBES = Path(__file__).resolve().parent / "python"
DEAD_LETTERS = {"on-error": "dead-letter", "dead-letter.path": "dead.jsonl"}


def parse(text):
    return [json.loads(line, parse_float=Decimal) for line in text.splitlines()]


class Table:
    def __init__(self, pipeline, columns):
        self.pipeline, self.columns, self.count = pipeline, columns, 0
        self.input = pipeline.folder / "in.jsonl"
        self.input.touch()

    def change(self, op, before, after):
        event = {"before": before, "after": after, "op": op, "source": {"schema": "s", "table": "t"}}
        with open(self.input, "a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")

    def insert(self, *rows):
        """Each row is the values of the columns after `id`, which counts from 1. Those left out are NULL."""
        for row in rows:
            self.count += 1
            values = dict(zip(self.columns, [*row, *[None] * len(self.columns)], strict=False))
            self.change("c", None, {"id": self.count, **values})
        return self

    def project(self, projection, **rule):
        self.pipeline.edit(transform=[{"source-table": "s.t", "projection": projection, **rule}])
        return self

    def view(self, append_only=False, **queries):
        views = [{"name": f"v.{name}", "query": query, "append-only": append_only} for name, query in queries.items()]
        self.pipeline.edit(view=views, sink={"tables.exclude": "s.t"})
        return self

    def run(self, **options):
        """The new row of each change. `log` then holds stderr."""
        done = self.pipeline.run(**options)
        self.log, self.events = done.stderr, parse(done.stdout)
        return [event["after"] for event in self.events]

    def compute(self, *expressions, **options):
        """For each row, the expressions' values."""
        self.project(", ".join(["id", *(f"{text} AS c{i}" for i, text in enumerate(expressions))]))
        return [list(row.values())[1:] for row in self.run(**options)]

    def viewed(self, name):
        return [tuple(event["after"].values()) for event in self.events if event["source"]["table"] == name]

    def problems(self, **options):
        return self.pipeline.call("check", exit=78, **options).stderr

    def schema(self):
        return self.pipeline.call("check").stdout

    def causes(self):
        """Why each dead letter is one, by its id."""
        letters = parse((self.pipeline.folder / "dead.jsonl").read_text())
        return {(letter["after"] or letter["before"])["id"]: letter["cause"] for letter in letters}
