"""Writes and reads events for the tests of this folder."""

import json
from decimal import Decimal

SOURCE = {"db": "shop", "schema": "s", "table": "t"}
DEBEZIUM_SOURCE = {"version": "3.4.3.Final", "connector": "postgresql", **SOURCE}
PLACEHOLDER = "__debezium_unavailable_value"


def event(op, before=None, after=None, source=SOURCE):
    return json.dumps({"before": before, "after": after, "op": op, "source": source}, ensure_ascii=False)


def insert(**row):
    return event("c", after=row)


def with_schema(fields, payload):
    row = {"type": "struct", "fields": fields, "optional": True}
    schema = {"type": "struct", "fields": [{**row, "field": "before"}, {**row, "field": "after"}]}
    return f'{{"schema":{json.dumps(schema)},"payload":{payload}}}'


def declare(key="id", **columns):
    return [{"table": "s.t", "columns": columns, **({"primary-keys": key} if key else {})}]


def parse(text):
    return [json.loads(line, parse_float=Decimal) for line in text.split("\n") if line]


def append(pipeline, *lines):
    with open(pipeline.folder / "in.jsonl", "a", encoding="utf-8") as file:
        file.writelines(line + "\n" for line in lines)
    return pipeline


def afters(done):
    return [record["after"] for record in parse(done.stdout)]
