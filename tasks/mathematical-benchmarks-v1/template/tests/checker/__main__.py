"""Serves the checker over HTTP: python -m checker HOST PORT."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from socketserver import ForkingMixIn

from checker.claims import CLAIMS
from checker.fields import MAX_BYTES, Field, Rejected, limit_cpu, parse
from checker.records import bind


def certify(body: bytes) -> dict[str, str]:
    request = parse(body, "request")
    claim = request["claim"].word(list(CLAIMS))
    # Each certificate speaks of its input alone, so no wider scope is certified.
    request["scope"].word(["instance"])
    with limit_cpu():
        CLAIMS[claim].check(request["input"], request["result"], request["evidence"])
    return bind(claim, request["input"].value, request)


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_GET(self) -> None:
        self.answer(200, {"claims": list(CLAIMS)})

    def do_POST(self) -> None:
        try:
            length = Field(self.headers["Content-Length"], "Content-Length").integer(0, MAX_BYTES)
            self.answer(200, {"record": certify(self.rfile.read(length))})
        except Rejected as reason:
            self.answer(422, {"reason": str(reason)})

    def answer(self, status: int, content: object) -> None:
        body = json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ForkingMixIn, HTTPServer):
    """Each request gets a process, so a slow one delays no other trial and leaves nothing behind."""

    request_queue_size = 128


if __name__ == "__main__":
    with Server((sys.argv[1], int(sys.argv[2])), Handler) as server:
        print(f"listening on port {server.server_port}", flush=True)
        server.serve_forever()
