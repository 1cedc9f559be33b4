import contextlib

import pytest
from kafka.broker import Broker
from support.confluent import Peer
from support.daemon import Pipeline
from support.postgres import Server
from support.registry import Registry


class Shared(contextlib.ExitStack):
    """shared(make, *arguments) enters the context `make(*arguments)` once: a server that is slow to start."""

    def __init__(self):
        super().__init__()
        self.entered = {}

    def __call__(self, *key):
        if key not in self.entered:
            self.entered[key] = self.enter_context(key[0](*key[1:]))
            self.callback(self.entered.pop, key)
        return self.entered[key]


SHARED = Shared()


def heavy_server_of(item):
    mark = item and item.get_closest_marker("heavy")
    return mark.args[0] if mark else ""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One heavy server runs at a time: their tests go to one worker, server by server. They take longest, so they lead."""
    items.sort(key=heavy_server_of, reverse=True)
    for item in filter(heavy_server_of, items):
        item.add_marker(pytest.mark.xdist_group("heavy"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_teardown(item, nextitem):
    yield
    if heavy_server_of(item) not in ("", heavy_server_of(nextitem)):
        SHARED.close()


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. One that stops or reconfigures a server starts its own."""
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def shared():
    with SHARED:
        yield SHARED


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
def broker(shared):
    """The tests that use it are marked heavy, so they run in turn, and one may restart it."""
    return shared(Broker)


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
