"""A receiver that checks each signature, and skips events that it has seen. It fails once, to show a retry."""

import base64
import hmac
import json
import os
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

KEY = base64.b64decode(os.environ["WEBHOOK_SECRET"].removeprefix("whsec_"))


class Receiver(BaseHTTPRequestHandler):
    handled = ""  # the highest id; a real receiver stores it with the events' effects

    def is_signed(self, body: bytes) -> bool:
        timestamp = self.headers.get("webhook-timestamp", "")
        signed = f"{self.headers['webhook-id']}.{timestamp}.".encode() + body
        wanted = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
        signatures = self.headers.get("webhook-signature", "").encode().split()
        return any(hmac.compare_digest(wanted, each) for each in signatures) and abs(time.time() - int(timestamp)) < 300

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = 401 if not self.is_signed(body) else 204 if Receiver.handled else 503
        for event in json.loads(body) if status != 401 else []:
            if event["id"] > Receiver.handled:
                print(" ", event["op"], event["after"] or event["before"], flush=True)
                Receiver.handled = event["id"]
        self.send_response(status)
        self.end_headers()

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        print(f"  answered {code}", flush=True)


HTTPServer(("127.0.0.1", 18080), Receiver).serve_forever()
