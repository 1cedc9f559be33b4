import json

import pytest
from support.mysql import Server


def pytest_generate_tests(metafunc):
    """A test runs against MariaDB, which is quick, unless it is marked for other servers."""
    if "flavor" in metafunc.fixturenames:
        mark = metafunc.definition.get_closest_marker("servers")
        flavors = mark.args if mark else ["mariadb"]
        marks = {each: () if each == "mariadb" else pytest.mark.heavy(each) for each in flavors}
        metafunc.parametrize("flavor", [pytest.param(each, marks=marks[each]) for each in flavors])


@pytest.fixture
def server(shared, flavor):
    """A server that tests share. One that stops it, or removes its log, starts its own."""
    return shared(Server, flavor, "--default-time-zone=+05:30")


@pytest.fixture
def db(server):
    database = server.database()
    yield database
    server.sql(f"drop database if exists {database.name}")


class Mirror:
    """A pipeline from `db` into PostgreSQL that applies every schema change."""

    def __init__(self, db, sink, pipeline):
        self.db, self.sink, self.pipeline = db, sink, pipeline
        self.run, self.start, self.call, self.edit = pipeline.run, pipeline.start, pipeline.call, pipeline.edit

    def arrived(self, table, columns="*"):
        return sorted(map(plain, self.sink.sql(f'select {columns} from {self.db.name}."{table}"')), key=repr)

    def columns(self, table):
        where = f"table_schema = '{self.db.name}' and table_name = '{table}'"
        return [name for (name,) in self.sink.sql(f"select column_name from information_schema.columns where {where}")]

    def tables(self):
        return sorted(
            name for (name,) in self.sink.sql(f"select tablename from pg_tables where schemaname = '{self.db.name}'")
        )

    def differences(self, table):
        names = [name for name, *_ in self.db.sql(f"show columns from `{table}`")]
        if sorted(names) != sorted(self.columns(table)):
            return f"the sink's columns are {self.columns(table)}"
        wanted = sorted(map(plain, self.db.sql(f"select `{'`, `'.join(names)}` from `{table}`")), key=repr)
        found = self.arrived(table, ", ".join(f'"{name}"' for name in names))
        return found != wanted and (len(found), len(wanted), sorted(set(found) ^ set(wanted), key=repr)[:6])

    def expect_equal(self, *tables):
        assert not {table: found for table in tables if (found := self.differences(table))}


def plain(row):
    return tuple(
        bytes(cell) if isinstance(cell, memoryview) else int(cell) if isinstance(cell, bool) else cell for cell in row
    )


@pytest.fixture
def mirror_of(sink, pipeline):
    def make(db, keys=None, **blocks):
        settings = {"schema.change.behavior": "evolve", "sql-dialect": "standard"}
        return Mirror(
            db, sink, pipeline(source=db.as_source(**keys or {}), sink=sink.as_sink(), pipeline=settings).edit(**blocks)
        )

    return make


@pytest.fixture
def mirror(db, mirror_of):
    return mirror_of(db)


class Log:
    """A pipeline from `db` into a file."""

    def __init__(self, pipeline):
        self.pipeline, self.taken = pipeline, 0
        self.run, self.call, self.edit = pipeline.run, pipeline.call, pipeline.edit

    def news(self):
        """Runs, and gives the records that this added. Numbers with a fraction stay text."""
        self.run()
        lines = (self.pipeline.folder / "out.jsonl").read_bytes().splitlines()
        new, self.taken = lines[self.taken :], len(lines)
        return [json.loads(line, parse_float=str) for line in new]

    def changes(self, column="id"):
        return [(record["op"], (record["after"] or record["before"] or {}).get(column)) for record in self.news()]


@pytest.fixture
def log(db, pipeline):
    return Log(pipeline(source=db.as_source(), sink={"type": "file", "path": "out.jsonl"}))
