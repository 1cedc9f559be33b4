"""`udf new`, and the guide that shows its code."""

import re
import subprocess

import pytest
from support.daemon import ROOT, tailrace

ROWS = {
    "scalar": {"5, 10"},
    "async": {"5, 10"},
    "table": {"2, 1", "2, 2", "5, 5"},
    "aggregate": {"1, 35", "0, 20"},
    "table-aggregate": {"1, 5, 1", "0, 4, 1"},
}


@pytest.mark.parametrize("kind", ROWS)
def test_each_kind_builds_and_runs(tmp_path, kind):
    assert "cd my-thing && make" in tailrace("udf", "new", "my-thing", "--kind", kind, cwd=tmp_path).stdout
    folder = tmp_path / "my-thing"
    subprocess.run(["make", "-s", "CFLAGS=-Wall -Wextra -Werror"], cwd=folder, check=True)
    output = tailrace("run", "pipeline.yaml", "--state-dir", "state", cwd=folder).stdout
    assert ROWS[kind] <= set(re.findall(r"after=\[(.*?)\]", output))


def test_python_needs_no_build(tmp_path):
    assert "make" not in tailrace("udf", "new", "twice", "--language", "python", cwd=tmp_path).stdout
    assert "after=[5, 10]" in tailrace("run", "pipeline.yaml", "--state-dir", "state", cwd=tmp_path / "twice").stdout


def test_java_is_named_throughout(tmp_path):
    tailrace("udf", "new", "my_thing", "--language", "java", "--kind", "table", cwd=tmp_path)
    files = {path.name: path.read_text() for path in (tmp_path / "my_thing").iterdir()}
    assert "class MyThing" in files["MyThing.java"] and "classpath: MyThing}" in files["pipeline.yaml"]
    assert "my_thing.jar: MyThing.java pom.xml" in files["Makefile"] and ">my_thing<" in files["pom.xml"]


def test_mistakes_write_nothing(tmp_path):
    for words in (["new", "1st"], ["new", "a", "--kind", "window"], ["new", "a", "--language", "go"], ["old", "a"]):
        tailrace("udf", *words, cwd=tmp_path, exit=64)
    (tmp_path / "taken").mkdir()
    assert "exists" in tailrace("udf", "new", "taken", cwd=tmp_path, exit=78).stderr
    assert [path.name for path in tmp_path.rglob("*")] == ["taken"]


def test_the_guide_shows_only_code_that_is_built():
    sources = "".join(path.read_text() for path in (ROOT / "examples/udf").rglob("*.[ch]"))
    blocks = re.findall(r"```c\n(.*?)```", (ROOT / "docs/functions/c.md").read_text(), re.S)
    assert len(blocks) >= len(ROWS)
    assert [block for block in blocks if block not in sources] == []
