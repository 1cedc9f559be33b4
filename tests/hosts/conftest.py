import pytest
from hosts.jars import built_jars
from hosts.rows import EXAMPLES, PROBES, Table


@pytest.fixture(scope="session")
def jars():
    return built_jars()


@pytest.fixture(autouse=True)
def brief_jvms(monkeypatch):
    """These JVMs end before their optimising compiler would pay."""
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")


@pytest.fixture
def table(pipeline):
    """Makes a Table, in a pipeline that finds the Python functions of the examples and of the tests."""

    def make(columns, functions, *, jars=(), settings=None, **blocks):
        schema = [{"table": "s.t", "columns": {"id": "INT NOT NULL", **columns}, "primary-keys": "id"}]
        entries = [
            {"name": name, **({"classpath": entry} if isinstance(entry, str) else entry)}
            for name, entry in functions.items()
        ]
        own = {"user-defined-function": entries, "jars": list(map(str, jars)), "udf-path": [str(EXAMPLES), str(PROBES)]}
        source = {"type": "file", "path": "in.jsonl", "schema": schema}
        blocks = {"source": source, "sink": {"type": "stdout"}, **blocks}
        return Table(pipeline(pipeline={"parallelism": 1, **own, **(settings or {})}, **blocks), list(columns))

    return make
