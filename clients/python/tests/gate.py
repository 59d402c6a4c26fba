"""A proxy in front of a server, at which a test can act between two requests of a client."""

import http.client
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MOST_BODY_BYTES = 1 << 20
"""The most that nginx takes by default."""


class Killed(Exception):
    """An action raises this to have its request, and all later ones, refused."""


def kill():
    raise Killed


class Gate(ThreadingHTTPServer):
    def __init__(self, server_url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = server_url.removeprefix("http://")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.sent_bytes = self.received_bytes = 0
        self.lock = threading.Lock()
        self.on_request = lambda: None

    @contextmanager
    def before_request(self, number, action):
        """Runs `action` before the request of this number, counted from 0.

        Yields a list, which gains `None` if the action returns, or else what it raised.
        """
        outcomes, count = [], 0

        def on_request():
            nonlocal count
            count += 1
            if count == number + 1:
                try:
                    action()
                    outcomes.append(None)
                except Exception as error:
                    outcomes.append(error)
            if outcomes and outcomes[0]:
                raise Killed

        self.on_request = on_request
        try:
            yield outcomes
        finally:
            self.on_request = lambda: None
        if outcomes and outcomes[0] and not isinstance(outcomes[0], Killed):
            raise outcomes[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, reply = self.pass_on(body)
        self.send_response_only(status)
        self.send_header("content-length", len(reply))
        self.end_headers()
        self.wfile.write(reply)

    def pass_on(self, body):
        gate = self.server
        # Without a link, each call is a request of its own.
        if "upgrade" in self.headers:
            return 400, b""
        if len(body) > MOST_BODY_BYTES:
            return 413, b""
        with gate.lock:
            try:
                gate.on_request()
            except Killed:
                return 403, b""
            upstream = http.client.HTTPConnection(gate.upstream)
            upstream.request("POST", self.path, body, dict(self.headers))
            response = upstream.getresponse()
            reply = response.read()
            upstream.close()
            gate.sent_bytes += len(body)
            gate.received_bytes += len(reply)
            return response.status, reply


@contextmanager
def gate_before(server_url):
    with Gate(server_url) as gate:
        threading.Thread(target=gate.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield gate
        finally:
            gate.shutdown()
