import contextlib
import sqlite3

from support.postgres import Server

from sinks.adapter import Adapter


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Postgres(Adapter):
    name = "postgres"
    failpoints = ("postgres-sink-before-commit", "postgres-sink-after-commit")

    def __init__(self, request, folder, shared):
        self.server = shared(Server)
        self.port, self.database = self.server.port, self.server.database()

    def as_sink(self, port):
        return self.database.as_sink(port=port)

    def rows(self, table):
        schema, name = table.split(".", 1)
        there = self.database.sql(f"select 1 from pg_tables where (schemaname, tablename) = ('{schema}', $n${name}$n$)")
        return (
            [row for (row,) in self.database.sql(f"select to_json(r_) from {schema}.{quoted(name)} r_")]
            if there
            else []
        )

    def remove_row(self, table, id):
        self.database.sql(f"delete from {table} where id = {id}")

    def restart(self):
        self.server.stop("immediate")
        self.server.start()

    def refusals(self):
        return [self.out_of_space()]

    @contextlib.contextmanager
    def out_of_space(self):
        self.database.sql(
            """create function no_room() returns trigger language plpgsql as 'begin raise disk_full; end';
               create trigger no_room before insert or update on t execute function no_room();
               alter table t enable always trigger no_room"""
        )
        yield
        self.database.sql("drop function no_room cascade")


class Sqlite(Adapter):
    name = "sqlite"
    failpoints = ("sqlite-sink-before-commit", "sqlite-sink-after-commit")
    has_server = False

    def __init__(self, request, folder, shared):
        self.path = folder / "sink.db"

    def as_sink(self, port):
        return {"type": "sqlite", "path": str(self.path)}

    def sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as connection:
            connection.row_factory = sqlite3.Row
            return [dict(row) for row in connection.execute(statement, values)]

    def rows(self, table):
        name = table.split(".", 1)[1]
        there = self.path.exists() and self.sql("select 1 from sqlite_master where name = ?", name)
        return self.sql(f"select * from {quoted(name)}") if there else []

    def remove_row(self, table, id):
        self.sql(f"delete from {table.split('.')[1]} where id = ?", id)


ADAPTERS = [Postgres, Sqlite]
