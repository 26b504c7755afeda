"""A webhook endpoint on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WebhookHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.can_respond.wait()
        self.send_response(self.server.status)
        self.send_header("Location", "/moved")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def start_receiver(path):
    """Yield a server that appends each payload to `received`, and responds with `status` if `can_respond`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        server.received, server.status, server.can_respond = [], 200, threading.Event()
        server.can_respond.set()
        server.address = f"http://127.0.0.1:{server.server_port}/{path}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.can_respond.set()
            server.shutdown()
