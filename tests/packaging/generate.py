"""Makes the option reference, the JSON Schema and the table of metrics from what the code declares."""

import json
import re
import subprocess

from support.daemon import BUILD, ROOT

LISTS = ("transform", "view", "route", "user-defined-function", "schema", "model")
SECRET = {"type": "string", "pattern": r"\$\{"}


def option_tables():
    return json.loads(subprocess.run([BUILD / "tests/packaging/option_tables"], capture_output=True, check=True).stdout)


def is_prefix(row):
    return row["kind"] == "prefix" or (row["kind"] in ("harmless", "refused") and row["key"].endswith("."))


def cells(*texts):
    """One line of a Markdown table. Outside code, a < or a * would be taken as markup."""
    plain = (re.sub(r"(`[^`]*`)|([<*])", lambda found: found[1] or "\\" + found[2], text) for text in texts)
    return "| " + " | ".join(text.replace("|", "\\|") for text in plain) + " |\n"


def value_words(row):
    if row["kind"] == "choice":
        return ", ".join(f"`{choice}`" for choice in row["choices"])
    if row["kind"] == "int" and 0 < row["max"] < 2**31 - 1:
        return f"{row['min']} to {row['max']}"
    if row["kind"] == "node":
        return f"[list](#{row['key']})" if row["key"] in LISTS else "map"
    return {"int": "number", "bool": "`true`, `false`", "duration": "duration", "strings": "list"}.get(
        row["kind"], "text"
    )


def section(title, rows, introduction=""):
    def name(row):
        return f"`{row['key']}{'*' if is_prefix(row) else ''}`"

    text = f"\n{title}\n\n" + (f"{introduction}\n\n" if introduction else "")
    text += "| Key | Value | Default | Meaning |\n|---|---|---|---|\n"
    foreign = {}
    for row in rows:
        assert row["doc"], f"{title}: {row['key']} has no .doc"
        if row["kind"] in ("harmless", "refused"):
            foreign.setdefault((row["kind"], row["doc"]), []).append(name(row))
        else:
            default = "required" if row["required"] else f"`{row['default']}`" if row["default"] else ""
            text += cells(name(row), value_words(row), default, row["doc"])
    if foreign:
        text += "\n| Flink's key | Here |\n|---|---|\n"
    for (kind, doc), names in foreign.items():
        text += cells(", ".join(names), f"{'No effect' if kind == 'harmless' else 'Refused'}: {doc}.")
    return text


def reference(tables):
    text = section("## The file", tables["file"]) + section("## pipeline", tables["pipeline"])
    for end in ("source", "sink"):
        text += section(f"## {end}", tables[end], f"Every {end} takes these, and those of its type.")
        for name, connector in tables[end + "s"].items():
            text += section(f"### {name} {end}", connector["rows"], connector["doc"])
    for name in LISTS:
        text += section(f"## {name}", tables[name], "Each entry of the list takes these.")
    return text + section("### A model's options", tables["model options"])


def any_spelling(choices):
    """Editors offer the enum. The pattern also lets through another letter case, and - for _."""
    letters = (
        "".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else "[-_]" if c in "-_" else re.escape(c) for c in choice)
        for choice in choices
    )
    literal = [json.loads(choice) if choice in ("true", "false") else choice for choice in choices]
    return [{"enum": literal}, {"type": "string", "pattern": f"^({'|'.join(letters)})$"}]


def value_schema(row):
    kind, key = row["kind"], row["key"]
    if kind == "node" and (key in LISTS or key in ("source", "sink", "pipeline")):
        entry = {"$ref": f"#/definitions/{key}"}
        forms = [{"type": "array", "items": entry}] if key in (*LISTS, "sink") else []
        forms += [entry] if key == "schema" or key not in LISTS else []
    elif kind in ("node", "harmless"):
        return {}
    elif kind == "int":
        number = {"type": "integer", "minimum": row["min"]} | ({"maximum": row["max"]} if row["max"] else {})
        forms = [number, {"type": "string", "pattern": r"^-?[0-9]+$|\$\{"}]
    elif kind == "choice":
        forms = [*any_spelling(row["choices"]), SECRET]
    else:
        forms = [{"$ref": f"#/definitions/{'strings' if kind == 'prefix' else kind}"}]
    return {"anyOf": forms + ([] if row["required"] else [{"type": "null"}])}


def block_schema(rows):
    block = {"type": "object", "properties": {}, "patternProperties": {}, "additionalProperties": False}
    for row in rows:
        if row["kind"] == "refused":
            continue
        schema = {"description": row["doc"]} | value_schema(row)
        if row["kind"] == "harmless":
            schema = {"description": f"No effect: {row['doc']}.", "deprecated": True}
        if row["default"]:
            schema["default"] = json.loads(row["default"]) if row["kind"] in ("int", "bool") else row["default"]
        if is_prefix(row):
            block["patternProperties"]["^" + row["key"].replace(".", r"\.")] = schema
        else:
            block["properties"][row["key"]] = schema
    block["required"] = [row["key"] for row in rows if row["required"]]
    return {key: value for key, value in block.items() if value not in ({}, [])}


def end_schema(common, connectors):
    return {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"anyOf": any_spelling(list(connectors))}},
        "allOf": [
            {
                "if": {"properties": {"type": {"anyOf": any_spelling([name])}}, "required": ["type"]},
                "then": block_schema(common + connector["rows"]),
            }
            for name, connector in connectors.items()
        ],
    }


def compact(value, indent=""):
    """JSON with one key of the pipeline file on a line, so that a change to it is one line of a diff."""
    inner = indent + " "
    if isinstance(value, dict) and not isinstance(value.get("description"), str) and len(json.dumps(value)) > 100:
        members = (f"{inner}{json.dumps(key)}: {compact(each, inner)}" for key, each in value.items())
        return "{\n" + ",\n".join(members) + f"\n{indent}}}"
    if isinstance(value, list) and len(json.dumps(value)) > 100:
        return "[\n" + ",\n".join(inner + compact(each, inner) for each in value) + f"\n{indent}]"
    return json.dumps(value)


def schema(tables):
    scalar = {"type": ["string", "number", "boolean"]}
    definitions = {
        "string": scalar,
        "strings": {"anyOf": [scalar, {"type": "array", "items": scalar}]},
        "bool": {"anyOf": [*any_spelling(["true", "false", "yes", "no", "on", "off"]), SECRET]},
        "duration": {"type": ["integer", "string"], "pattern": r"^[0-9]+ *[A-Za-z]*$|\$\{"},
        "source": end_schema(tables["source"], tables["sources"]),
        "sink": end_schema(tables["sink"], tables["sinks"]),
    } | {name: block_schema(tables[name]) for name in ("pipeline", *LISTS)}
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A tailrace pipeline"}
    return compact(head | block_schema(tables["file"]) | {"definitions": definitions}) + "\n"


def metrics():
    """Each tr_metric_family in the source, by name: its kind, its help and its labels."""
    strings = r'(?:"(?:[^"\\]|\\.)*"\s*)+'
    declaration = re.compile(rf'"(tailrace_\w+)",\s*TR_(COUNTER|GAUGE),\s*({strings})(?:,\s*\{{([^}}]*)\}})?')
    found = {}
    for layer in ("core", "udf", "transform", "connectors", "pipeline", "daemon"):
        for path in (ROOT / layer).rglob("*.[ch]"):
            source = re.sub(r"\.(kind|help|labels) = ", "", path.read_text(encoding="utf-8"))
            declared = declaration.findall(source)
            assert len(declared) == len(re.findall(r'"tailrace_\w+",\s*TR_', source)), path
            for name, kind, help, labels in declared:
                pieces = re.findall(r'"(?:[^"\\]|\\.)*"', help)
                found[name] = kind.lower(), "".join(map(json.loads, pieces)), re.findall(r"\w+", labels)
    return dict(sorted(found.items()))


def metric_table():
    return "\n| Metric | Labels | Meaning |\n|---|---|---|\n" + "".join(
        cells(f"`{name}`", ", ".join(f"`{label}`" for label in labels), help)
        for name, (_, help, labels) in metrics().items()
    )
