"""Runs the simulator (main.c) on fixed seeds."""

import subprocess

import pytest
from support.daemon import BUILD

SEEDS = 16


def simulate(*arguments):
    command = [BUILD / "tests/simulator/simulator", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-20000:]
    return done


@pytest.mark.parametrize("first", [pytest.param(1, marks=pytest.mark.threads), 1 + SEEDS, 1000001, 2000001, 4000001])
def test_the_sink_equals_the_model(first):
    assert simulate(first, SEEDS).stdout.startswith(f"{SEEDS} seeds, 0 failed")


@pytest.mark.parametrize("seed", [7, 8, 9])
def test_a_seed_replays_exactly(seed):
    def story():
        lines = simulate(seed, "aloud").stderr.splitlines()
        return [line for line in lines if line.lstrip().startswith(("sink: ", "run", "alter", "insert", "caught up"))]

    assert story() == story() != []


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(1013, id="a copy finds a row under a new key"),
        pytest.param(1000054, id="a first copy begins again and lacks a row"),
        pytest.param(1000071, id="a copy begins again and finds a row changed"),
        pytest.param(1000130, id="a change amid a copy that begins again"),
        pytest.param(1000150, id="a history is copied again after it has lost a column"),
        pytest.param(1000124, id="a history is taken over twice"),
        pytest.param(1000205, id="a history is taken over, and changes in a later run"),
        pytest.param(1000226, id="the sink loses a copy that was to replace a history"),
        pytest.param(1000711, id="a table is merged with another amid its first copy"),
        pytest.param(1000866, id="a table is renamed amid its copy, and returns to a merged table"),
        pytest.param(1001209, id="a row swaps its key with one that the copy has read"),
        pytest.param(1001698, id="a table is attached to a masked one and detached again"),
        pytest.param(2000325, id="a row moves into the part that a view has, and is gone before it is read back"),
        pytest.param(2002300, id="a view is edited to need more, and the rule no longer fits what it has kept"),
        pytest.param(2002762, id="the sink loses rows of an append table"),
        pytest.param(2003200, id="a row comes ahead of an append table's copy, and leaves with its partition"),
        pytest.param(4000054, id="a table joins a live merged one that has foreign keys"),
        pytest.param(4000991, id="a partition takes rows that are older than a column from a soft-delete table"),
        pytest.param(4010159, id="a history becomes a merged one while its first copy waits for other tables"),
        pytest.param(4032350, id="an append-only table joins a live merged one"),
        pytest.param(4031980, id="a copy that keeps rows follows one that replaces them and still waits"),
        pytest.param(4042743, id="an append table gains a key, and changes before its copy"),
        pytest.param(4042369, id="one of two merged tables brings a column that both have"),
        pytest.param(2011021, id="a mask is lifted from a table that only views read"),
        pytest.param(2033384, id="two requests wait for a table that is paused again"),
        pytest.param(4001074, id="a mask is lifted under a view's star"),
    ],
)
def test_a_seed_that_found_a_fault(seed):
    assert simulate(seed).stdout.startswith("1 seeds, 0 failed")
