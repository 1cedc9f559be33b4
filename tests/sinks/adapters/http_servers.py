import pytest
from support.http_servers import ClickHouse, Search

from sinks.adapter import Adapter


class OverHttp(Adapter):
    speaks_http = True

    def restart(self):
        self.server.restart()


class ClickHouseTables(OverHttp):
    name = "clickhouse"
    marks = (pytest.mark.heavy("clickhouse"),)

    def __init__(self, request, folder, shared):
        self.server = shared(ClickHouse)
        self.port = self.server.port
        self.server.sql("drop database if exists public sync")

    def as_sink(self, port):
        return {
            "type": "clickhouse",
            "url": f"http://127.0.0.1:{port}",
            "request.timeout": "1s",
            "commit.interval": "50ms",
        }

    def rows(self, table):
        return self.server.rows(*table.split(".", 1))

    def remove_row(self, table, id):
        self.server.sql(f"alter table {table} delete where id = {id} settings mutations_sync = 1")


class OpenSearchIndexes(OverHttp):
    name = "opensearch"
    marks = (pytest.mark.heavy("search"),)

    def __init__(self, request, folder, shared):
        self.server = shared(Search)
        self.port = self.server.port
        self.server.clear()

    def as_sink(self, port):
        return {"type": "elasticsearch", "hosts": f"http://127.0.0.1:{port}", "request.timeout": "1s"}

    def rows(self, table):
        return list(self.server.documents(table).values())

    def remove_row(self, table, id):
        self.server.call("DELETE", f"/{table}/_doc/{id}")


ADAPTERS = [ClickHouseTables, OpenSearchIndexes]
