import contextlib
import json
import sqlite3

import pytest
from support.events import feed, file_source, insert, printed
from support.stores import raise_version


@pytest.fixture
def copying(pipeline):
    return feed(pipeline(source=file_source(), sink={"type": "stdout"}, pipeline={"name": "p"}), insert("s.t", id=1))


def test_the_name_keys_the_position_and_stays_inside_the_state_directory(copying):
    assert [len(printed(copying.run())) for _ in range(2)] == [1, 0]
    assert len(printed(copying.edit(pipeline={"name": "../x y"}).run())) == 1
    assert sorted(path.name for path in copying.state.iterdir()) == ["%2E.%2Fx%20y", "p"]


def test_drop_starts_afresh(copying):
    copying.run()
    copying.edit(pipeline={"user-defined-function": [{"name": "f", "classpath": "is.gone"}]}).call("drop")
    copying.edit(pipeline={"user-defined-function": []})
    assert not list(copying.state.iterdir())
    assert len(printed(copying.run())) == 1


@pytest.mark.parametrize("kind", ["store", "table", "flow", "sink"])
def test_state_from_a_newer_release_is_refused(copying, kind):
    copying.run()
    (store,) = (copying.state / "p").glob("*.db")
    if kind == "store":
        with contextlib.closing(sqlite3.connect(store)) as connection:
            connection.execute("pragma user_version = 3")
    else:
        assert raise_version(store, f"position/pipeline:{kind}:".encode())
    assert "newer tailrace" in copying.run(exit=78).stderr


def test_masking_a_secret_leaves_the_status_valid(copying):
    copying.edit(sink={"type": "file", "path": "${A}"}, pipeline={"parallelism": "${B}"})
    secrets = {"A": "file", "B": "1"}
    copying.run(env=secrets)
    status = json.loads(copying.call("status", "--json", env=secrets).stdout)
    assert status["sink"]["type"] == "file"
    assert status["metrics"]["tailrace_changes_total"][0]["value"] == 1
