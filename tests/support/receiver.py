"""A receiver of webhooks on loopback."""

import contextlib
import json
import socket
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.postgres import free_port

Request = namedtuple("Request", "path headers body status time")


class Receiver:
    """`judge(events)` gives a status, or a status and headers. With a status of None the connection is just closed.

    `page(request)` gives the text of the answer.
    """

    def __init__(self, judge=lambda events: 204, tls=None, page=lambda request: ""):
        self.judge, self.tls, self.page, self.port = judge, tls, page, free_port()
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.port}/hook"
        self.requests, self.connections = [], set()

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def handle(self):
                receiver.connections.add(self.connection)
                with contextlib.suppress(OSError):
                    super().handle()
                receiver.connections.discard(self.connection)

            def do_POST(self):
                body = self.rfile.read(length := int(self.headers["Content-Length"]))
                verdict = receiver.judge(json.loads(body)) if len(body) == length else None
                status, headers = verdict if isinstance(verdict, tuple) else (verdict, {})
                receiver.requests.append(Request(self.path, dict(self.headers), body, status, time.monotonic()))
                self.close_connection = not status
                if status:
                    page = receiver.page(self).encode()
                    self.send_response(status)
                    for name, value in {**headers, "Content-Length": str(len(page))}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(page)

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        if self.tls:
            self.server.socket = self.tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server.server_close()

    def events(self):
        """All that it has accepted, in the order of arrival, repeats included."""
        return [
            event for each in list(self.requests) if (each.status or 0) // 100 == 2 for event in json.loads(each.body)
        ]

    def as_sink(self, **keys):
        return {"type": "http", "url": self.url, **keys}
