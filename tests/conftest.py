import contextlib

import pytest
from kafka.broker import Broker
from support.confluent import Peer
from support.daemon import Pipeline
from support.postgres import Server
from support.registry import Registry


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. One that stops or reconfigures a server starts its own."""
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def shared():
    """shared(make) enters the context `make()` once for the whole session: a server that is slow to start."""
    entered = {}
    with contextlib.ExitStack() as stack:
        yield lambda make: entered.get(make) or entered.setdefault(make, stack.enter_context(make()))


@pytest.fixture
def source(postgres):
    database = postgres.database()
    yield database
    database.release()


@pytest.fixture
def sink(postgres):
    database = postgres.database()
    yield database
    database.release()


@pytest.fixture(scope="session")
def broker():
    """The tests that use it are in one xdist group, so they run in turn, and one may restart it."""
    with Broker() as running:
        yield running


@pytest.fixture(scope="session")
def confluent():
    with Peer() as peer:
        yield peer


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


@pytest.fixture
def pipeline(tmp_path):
    """Makes pipelines: pipeline(source={...}, sink={...}). Their daemons are killed when the test ends."""
    made = []

    def make(**blocks):
        made.append(Pipeline(tmp_path / f"pipeline{len(made)}", **blocks))
        return made[-1]

    yield make
    for each in made:
        each.close()
