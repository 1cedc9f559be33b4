"""Views over one table that comes from a file, and the rows that their changes add up to."""

import json
from collections import Counter

from support.daemon import functions
from support.events import declared, event, feed, file_source
from udf.probe import settings

COLUMNS = {"id": "INT NOT NULL", "g": "STRING", "n": "BIGINT", "at": "TIMESTAMP(3)", "list": "ARRAY<INT>"}
EXAMPLES = functions(split="Split", top_n="TopN", concat_agg="ConcatAgg", weighted_avg="WeightedAvg", inc="AddOne")


class Table:
    """s.t, under the view s.v."""

    def __init__(self, pipeline, query, *entries, view=None, columns=COLUMNS, key="id", **more):
        self.pipeline = pipeline(
            source=file_source(declared("s.t", key, **columns)) if columns else file_source(),
            view=[{"name": "s.v", "query": query, **(view or {})}],
            sink={"type": "file", "path": "out.jsonl", "tables.exclude": "s.t"},
            pipeline=settings(*EXAMPLES, *entries, **more),
        )
        self.blank = dict.fromkeys(columns or {})
        self.held = {}
        feed(self.pipeline)

    def put(self, id, **cells):
        """Inserts or updates."""
        before = self.held.get(id)
        self.held[id] = {**(before or self.blank), "id": id, **cells}
        return self.send("u" if before else "c", before, self.held[id])

    def delete(self, id):
        return self.send("d", self.held.pop(id))

    def truncate(self):
        self.held.clear()
        return self.send("t")

    def send(self, op, before=None, after=None):
        feed(self.pipeline, event(op, "s.t", before, after))
        return self

    def changes(self):
        path = self.pipeline.folder / "out.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def rows(self):
        """Runs, and replays the log: each old row in it must be one that was sent."""
        self.last = self.pipeline.run()
        rows = Counter()
        for change in self.changes():
            if change["op"] == "t":
                rows.clear()
            for image, sign in (("before", -1), ("after", 1)):
                if change.get(image):
                    row = json.dumps(list(change[image].values()))
                    rows[row] += sign
                    assert rows[row] >= 0, change
        return sorted((tuple(json.loads(row)) for row in rows.elements()), key=str)
