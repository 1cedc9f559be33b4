"""Includes point one way, between subfolders too: docs/architecture.md has the table."""

import re
from collections import Counter

import pytest
from support.daemon import ROOT

BELOW = {
    "core": set(),
    "udf": {"core"},
    "transform": {"core", "udf"},
    "connectors": {"core"},
    "pipeline": {"core", "udf", "transform", "connectors"},
    "daemon": {"core", "udf", "transform", "connectors", "pipeline"},
}

# Within a layer, a file includes only from its own entry and from those before it. The folders of one tuple are
# peers, and do not include each other. A file belongs to the longest entry that its path starts with.
ORDER = {
    "core": ["base", "http", "json", "types", "config", "storage", "cdc"],
    "udf": [""],
    "transform": [
        "sql/parse",
        "eval",
        "builtins",
        "sql/bind",
        "operators/view",
        "operators/rows",
        ("operators/groups", "operators/rule", "operators/relation"),
        "operators/graph",
        "operators/dataflow",
    ],
    "connectors": [
        ("common", "formats"),
        ("postgres", "mysql/binlog"),
        "mysql/types",
        "mysql/server",
        (
            "postgres/source",
            "mysql/source",
            "postgres/sink",
            "kafka",
            "file",
            "datagen",
            "sqlite",
            "clickhouse",
            "elasticsearch",
            "redis",
            "http",
        ),
        ("values", "postgres/cutover"),
        "",
    ],
    "pipeline": ["config", "control", "state", ("check", "output"), "views", "runtime", "verify", ""],
    "daemon": ["service", "cli", ""],
}


def includes(layer):
    for path in (ROOT / layer).rglob("*"):
        if path.suffix in (".c", ".h", ".cpp"):
            for included in re.findall(r'^#include "([^"]+/[^"]+)"', path.read_text(), re.MULTILINE):
                yield str(path.relative_to(ROOT)), included


def entry_of(path):
    layer, rest = path.split("/", 1)
    return max(
        (
            (rank, folder)
            for rank, peers in enumerate(ORDER[layer])
            for folder in (peers if isinstance(peers, tuple) else [peers])
            if rest.startswith(folder + "/") or not folder
        ),
        key=lambda entry: len(entry[1]),
    )


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_includes_only_those_below_it(layer):
    found = list(includes(layer))
    assert found
    assert [each for each in found if each[1].split("/")[0] not in BELOW[layer] | {layer}] == []


@pytest.mark.parametrize("layer", ORDER)
def test_a_subfolder_includes_only_those_before_it(layer):
    wrong = [
        (path, included)
        for path, included in includes(layer)
        if included.startswith(layer + "/")
        and entry_of(included) != entry_of(path)
        and entry_of(included)[0] >= entry_of(path)[0]
    ]
    assert wrong == []


def test_a_type_name_has_one_meaning():
    defined = re.compile(r"^(?:\} |typedef enum .*\} )(tr_\w+);|^struct (tr_\w+) \{", re.MULTILINE)
    paths = [path for layer in BELOW for path in (ROOT / layer).rglob("*.[ch]")]
    names = Counter(name for path in paths for name in {"".join(each) for each in defined.findall(path.read_text())})
    assert names and [name for name, count in names.items() if count > 1] == []
