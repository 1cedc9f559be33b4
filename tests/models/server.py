"""An OpenAI-compatible server on loopback, which records its requests and can be told to misbehave."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def embedding(text):
    return [float(len(text)), sum(text.encode()) % 64 / 8, -1.0]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append({"path": self.path, "headers": self.headers, "body": body, "at": time.monotonic()})
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
            scripted = server.script.pop(0) if server.script else None
        time.sleep(server.delay)
        status, answer, *headers = scripted or self.answer(body)
        text = answer.encode() if isinstance(answer, str) else json.dumps(answer).encode()
        with server.lock:
            server.in_flight -= 1
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(text))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text)

    def answer(self, body):
        """A completion repeats the user's message. A text that starts with `bad` is refused."""
        if self.path == "/v1/chat/completions":
            return 200, {"choices": [{"message": {"content": body["messages"][1]["content"]}}]}
        if bad := [text for text in body["input"] if text.startswith("bad")]:
            return 400, {"error": {"message": f"cannot take {bad[0]} with {self.headers['Authorization']}"}}
        return 200, {"data": [{"index": i, "embedding": embedding(text)} for i, text in enumerate(body["input"])][::-1]}

    def log_message(self, *_):
        pass


class ModelServer(ThreadingHTTPServer):
    """`script` holds the next answers: a status, a body, and pairs of headers."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.lock, self.requests, self.script = threading.Lock(), [], []
        self.delay = self.in_flight = self.most_in_flight = 0
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):
        """A client that has given up is no fault of the server's."""

    def take_texts(self):
        texts = sorted(text for request in self.requests for text in request["body"]["input"])
        self.requests.clear()
        return texts
