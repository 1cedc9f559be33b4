import importlib
import pkgutil

import pytest

from sinks import adapters

ADAPTERS = [
    adapter
    for module in pkgutil.iter_modules(adapters.__path__)
    for adapter in importlib.import_module(f"sinks.adapters.{module.name}").ADAPTERS
]


def pytest_generate_tests(metafunc):
    """A test that takes `end` runs for every sink, or under @pytest.mark.sinks("holds_rows") for those with that trait."""
    if "end" in metafunc.fixturenames:
        traits = [trait for mark in metafunc.definition.iter_markers("sinks") for trait in mark.args]
        chosen = [each for each in ADAPTERS if all(getattr(each, trait) for trait in traits)]
        metafunc.parametrize(
            "end", [pytest.param(each, id=each.name, marks=each.marks) for each in chosen], indirect=True
        )


@pytest.fixture
def end(request, tmp_path, shared):
    return request.param(request, tmp_path, shared)
