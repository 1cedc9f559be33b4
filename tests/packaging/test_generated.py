"""What is generated from the code must be current. UPDATE_DOCS=1 rewrites it instead of failing."""

import json
import os
import re

import jsonschema
import pytest
import yaml
from support.daemon import ROOT

from . import generate

HOW = "UPDATE_DOCS=1 python3 -m pytest tests/packaging/test_generated.py"
MARK = f"<!-- The rest is generated: {HOW} -->\n"


def expect_current(path, wanted):
    if os.environ.get("UPDATE_DOCS"):
        path.write_text(wanted, encoding="utf-8")
    assert path.read_text(encoding="utf-8") == wanted, f"{path.relative_to(ROOT)} is stale: run {HOW}"


def expect_current_end(path, wanted):
    page = path.read_text(encoding="utf-8")
    expect_current(path, page[: page.index(MARK)] + MARK + wanted)


def test_the_option_reference_is_current():
    expect_current_end(ROOT / "docs/generated/options.md", generate.reference(generate.option_tables()))


def test_the_schema_is_current():
    expect_current(ROOT / "packaging/pipeline.schema.json", generate.schema(generate.option_tables()))


def test_the_table_of_metrics_is_current():
    expect_current_end(ROOT / "docs/generated/metrics.md", generate.metric_table())


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(generate.schema(generate.option_tables()))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_schema_takes_every_pipeline_in_the_examples_and_the_manual(validator):
    texts = [(path, path.read_text(encoding="utf-8")) for path in (ROOT / "examples").rglob("*.yaml")]
    for page in ROOT.glob("docs/**/*.md"):
        texts += [(page, block) for block in re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.S)]
    whole = [(path, text) for path, text in texts if len(re.findall(r"^(source|sink):", text, re.M)) == 2]
    assert len(whole) >= 3
    assert not [
        (path.name, error.message) for path, text in whole for error in validator.iter_errors(yaml.safe_load(text))
    ]


SOURCE = {"type": "postgres", "hostname": "db", "username": "app", "tables": "a.b.c", "slot.name": "s"}


@pytest.mark.parametrize(
    "blocks,valid",
    [
        ({"source": SOURCE | {"port": "${PORT}", "properties.sslmode": "require", "server-time-zone": "UTC"}}, True),
        ({"pipeline": {"schema.change.behavior": "TRY-EVOLVE", "retry.max-delay": "3 min"}}, True),
        ({"source": SOURCE | {"port": 0}}, False),
        ({"source": SOURCE | {"hostnme": "db"}}, False),
        ({"source": {"type": "postgres"}}, False),
        ({"sink": {"type": "values", "topic": "t"}}, False),
        ({"sink": {"type": "oracle"}}, False),
        ({"transform": [{"projection": "*"}]}, False),
        ({"pipeline": {"on-error": "ignore"}}, False),
        ({"pipeline": {"model": [{"model-name": "chat"}]}}, False),
    ],
)
def test_the_schema_tells_good_from_bad(validator, blocks, valid):
    assert validator.is_valid({"source": SOURCE, "sink": {"type": "values"}} | blocks) == valid
