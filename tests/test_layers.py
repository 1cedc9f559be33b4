"""Includes point one way: docs/architecture.md has the table."""

import re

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


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_includes_only_those_below_it(layer):
    included = {
        (folder, path.name)
        for path in (ROOT / layer).rglob("*")
        if path.suffix in (".c", ".h", ".cpp")
        for folder in re.findall(r'^#include "([^/"]+)/', path.read_text(), re.MULTILINE)
    }
    assert included
    assert [each for each in included if each[0] not in BELOW[layer] | {layer}] == []
