"""Throwaway ClickHouse, OpenSearch and Elasticsearch servers on loopback. Each lasts for one `with` block."""

import contextlib
import http.client
import itertools
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from support.daemon import ROOT, wait_for
from support.postgres import free_port


class HttpServer:
    script = None
    headers = {}

    def __init__(self, *settings, **env):
        self.port, self.settings = free_port(), settings
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = tempfile.TemporaryDirectory(prefix="tailrace-test-")
        os.chmod(self.folder.name, 0o755)
        self.log = Path(self.folder.name) / "log"
        data = f"{self.folder.name}/data"
        self.env = {**os.environ, "CLICKHOUSE_DATA": data, "SEARCH_DATA": data, **env}
        self.numbers = itertools.count()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self.folder.cleanup()

    def start(self):
        with open(self.log, "ab") as log:
            command = [ROOT / "tests" / self.script, str(self.port), *self.settings]
            self.process = subprocess.Popen(command, env=self.env, stdout=log, stderr=log, start_new_session=True)
        wait_for(self.answers, self.script, timeout=280)

    def answers(self):
        assert self.process.poll() is None, self.log.read_text()[-3000:]
        with contextlib.suppress(OSError):
            return self.request("GET", self.health)[0] == 200

    def kill(self):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def request(self, method, path, body=None):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, self.headers)
            answer = connection.getresponse()
            return answer.status, answer.read()


class ClickHouse(HttpServer):
    script, health = "clickhouse-server.sh", "/ping"

    def sql(self, *statements):
        """The last statement's rows, as dicts."""
        for statement in statements:
            status, answer = self.request(
                "POST",
                "/?default_format=JSONEachRow&output_format_json_quote_64bit_integers=0&output_format_json_quote_denormals=1"
                "&output_format_json_quote_decimals=1&output_format_decimal_trailing_zeros=1",
                statement.encode(),
            )
            assert status == 200, answer
        return [json.loads(line) for line in answer.splitlines()]

    def rows(self, database, table):
        name = ".".join("`" + part.replace("\\", "\\\\").replace("`", "\\`") + "`" for part in (database, table))
        if not self.sql(f"exists table {name}")[0]["result"]:
            return []
        return self.sql(f"select * except (_version, _deleted) from {name} final")

    def as_sink(self, **keys):
        return {"type": "clickhouse", "url": self.url, **keys}


class Search(HttpServer):
    """OpenSearch, unless SEARCH_SERVER says otherwise."""

    script, health = "opensearch-server.sh", "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards"
    headers = {"Content-Type": "application/json"}

    def call(self, method, path, body=None, statuses=(200, 201)):
        status, answer = self.request(method, path, None if body is None else json.dumps(body))
        assert status in statuses, answer
        return json.loads(answer)

    def documents(self, index):
        """By their ids."""
        path = "/" + quote(index, safe="")
        if "error" in self.call("POST", f"{path}/_refresh", statuses=(200, 404)):
            return {}
        found = self.call("POST", f"{path}/_search", {"size": 10000})
        return {hit["_id"]: hit["_source"] for hit in found["hits"]["hits"]}

    def clear(self):
        for index in self.call("GET", "/_cat/indices?format=json"):
            if not index["index"].startswith("."):
                self.call("DELETE", "/" + quote(index["index"], safe=""))

    def as_sink(self, **keys):
        return {"type": "elasticsearch", "hosts": self.url, **keys}
