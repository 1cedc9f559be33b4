"""Usage: front.py PORT DIRECTORY

ClickHouse's HTTP interface, as far as the sink and the tests use it, before the real engine. It parses no data: a
statement and the bytes of an insert go to the engine as they came.
"""

import re
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

# The status that the server gives each error code; all others get 500.
STATUSES = {
    400: (6, 26, 27, 36, 38, 41, 43, 44, 53, 62, 72, 117),
    403: (164, 497, 516),
    404: (46, 47, 50, 56, 60, 73, 81, 115),
}
OF_THE_INTERFACE = {"query", "database", "default_format", "wait_end_of_query", "user", "password"}
PIECE = 1 << 20


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    engine = None
    settings = None

    def finish(self):
        if self.engine:
            self.engine.close()
        super().finish()

    def connect(self, parameters):
        settings = {key: value for key, value in parameters.items() if key not in OF_THE_INTERFACE}
        if self.settings != (settings, parameters.get("database")):
            earlier, self.engine = self.engine, chdb.connect(DIRECTORY)
            if earlier:
                earlier.close()
            self.settings = None
            if settings:
                self.engine.query("SET " + ", ".join(f"{key} = '{value}'" for key, value in settings.items()))
            if "database" in parameters:
                self.engine.query(f"USE `{parameters['database']}`")
            self.settings = (settings, parameters.get("database"))

    def pieces(self):
        while self.unread:
            piece = self.rfile.read(min(self.unread, PIECE))
            if not piece:
                raise ConnectionError("the request was cut short")
            self.unread -= len(piece)
            yield piece

    def insert(self, statement, format):
        before, through, structure = statement.partition(" FROM input(")
        with tempfile.NamedTemporaryFile(dir=DIRECTORY) as file:
            file.writelines(self.pieces())
            file.flush()
            if through:
                self.engine.query(f"{before} FROM file('{file.name}', {format}, {structure}")
            else:
                self.engine.query(f"{statement} FROM INFILE '{file.name}' FORMAT {format}")

    def answer(self, parameters):
        self.connect(parameters)
        query = parameters.get("query", "")
        if found := re.fullmatch(r"(INSERT\b.*)\sFORMAT\s+(\w+)\s*", query, re.IGNORECASE | re.DOTALL):
            self.insert(*found.groups())
            return b""
        query = f"{query}\n{b''.join(self.pieces()).decode()}".strip()
        if not query:
            return b"Ok.\n"
        result = self.engine.query(query, parameters.get("default_format", "TabSeparated"))
        return result.bytes() if result else b""

    def do_POST(self):
        self.unread = int(self.headers.get("Content-Length", 0))
        try:
            status, body = 200, self.answer(dict(parse_qsl(urlsplit(self.path).query)))
        except ConnectionError:
            raise
        except Exception as error:
            found = re.search(r"Code: (\d+)\..*", str(error), re.DOTALL)
            code = int(found[1]) if found else 0
            status = next((status for status, codes in STATUSES.items() if code in codes), 500)
            body = (found[0] if found else str(error)).encode(errors="replace")
            for _ in self.pieces():
                pass
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


if __name__ == "__main__":
    DIRECTORY = sys.argv[2]
    # The engine lives as long as it has a connection.
    keeper = chdb.connect(DIRECTORY)
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
