"""Counts its visits in Redis. It needs only the standard library."""

import signal
import socket
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PASSWORD = Path("/run/secrets/password").read_bytes().strip()


def command(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%b\r\n" % (len(word), word) for word in words)


def count_visit() -> int:
    with socket.create_connection(("cache", 6379), timeout=5) as cache, cache.makefile("rb") as replies:
        cache.sendall(command(b"AUTH", PASSWORD) + command(b"INCR", b"visits"))
        login, count = replies.readline(), replies.readline()
    if not count.startswith(b":"):
        raise ConnectionError(f"Redis answered {login + count!r}")
    return int(count[1:])


class Shop(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            body = f"Welcome to the shop. You are visitor {count_visit()}.\n".encode()
        except OSError as error:
            self.log_error("%s", error)
            self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
            return
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
ThreadingHTTPServer(("127.0.0.1", 8000), Shop).serve_forever()
