"""Pipelines that read debezium-json lines from a file, for tests that need no source server."""

import json


def event(op, table, before=None, after=None):
    schema, name = table.split(".")
    return {"before": before, "after": after, "op": op, "source": {"db": "db", "schema": schema, "table": name}}


def insert(table, **row):
    return event("c", table, after=row)


def declared(table, key="id", **columns):
    """An entry of a source's `schema`."""
    return {"table": table, "columns": columns, **({"primary-keys": key} if key else {})}


def file_source(*tables):
    return {"type": "file", "path": "in.jsonl", **({"schema": list(tables)} if tables else {})}


def feed(pipeline, *events):
    """Appends events, or raw lines, to the pipeline's input."""
    with open(pipeline.folder / "in.jsonl", "a", encoding="utf-8") as file:
        file.writelines((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in events)
    return pipeline


def printed(done):
    """What the stdout sink printed, as (op, table, row)."""
    lines = map(json.loads, done.stdout.splitlines())
    return [(e["op"], f"{e['source']['schema']}.{e['source']['table']}", e["after"] or e["before"]) for e in lines]
