"""A server behind the gateway, which keeps what is put there."""

import hashlib
import http.server
import random
from contextlib import suppress
from typing import NamedTuple

BODY = random.Random(2).randbytes(300_000)
"""Longer than what the gateway reads before it passes a request on."""


class Upload(NamedTuple):
    path: str
    credential: str
    digest: str


def digest_of(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()


class Store(http.server.BaseHTTPRequestHandler):
    """GET echoes the credential. PUT adds a request that has come whole to `seen`, and only then echoes its path."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(OSError):
            super().handle()

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self._answer(self.headers["Authorization"])

    def do_PUT(self) -> None:
        length = self.headers["Content-Length"]
        body = self._read(int(length)) if length else b"".join(iter(self._read_chunk, b""))
        self.server.seen.append(Upload(self.path, self.headers["Authorization"], digest_of(body)))
        self._answer(self.path)

    def _read_chunk(self) -> bytes:
        if not (line := self.rfile.readline()).endswith(b"\r\n"):
            raise ConnectionAbortedError
        return self._read(int(line, 16) + 2)[:-2]

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        return data

    def _answer(self, line: str) -> None:
        self.wfile.write(f"HTTP/1.1 200 OK\r\nContent-Length: {len(line) + 1}\r\n\r\n{line}\n".encode())
