"""An HTTP proxy before a test's own server. It records requests, and can ask for TLS and a login, or answer itself."""

import base64
import contextlib
import http.client
import ssl
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Request = namedtuple("Request", "path body time")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(Request(self.path, body, time.monotonic()))
        if proxy.login and self.headers["Authorization"] != proxy.login:
            return self.answer(401, {}, self.headers["Authorization"].encode())
        if proxy.answers and proxy.answers[0][0] in self.path:
            return self.answer(*proxy.answers.pop(0)[1:])
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", proxy.behind)) as connection:
            connection.request(self.command, self.path, body, {"Content-Type": self.headers["Content-Type"]})
            answer = connection.getresponse()
            self.answer(answer.status, {}, answer.read())

    do_GET = do_PUT = do_DELETE = do_POST

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class HttpProxy(ThreadingHTTPServer):
    """Each of `answers`, (part of a path, status, headers, body), is given once, in turn, to a request with that path."""

    def __init__(self, port, tls=None, login=None, api_key=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.behind, self.requests, self.answers = port, [], []
        self.login = f"Basic {base64.b64encode(login.encode()).decode()}" if login else api_key and f"ApiKey {api_key}"
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
