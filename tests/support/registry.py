"""A registry on the loopback that serves OCI layouts, by the distribution protocol's requests for pulling."""

import json
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_MANIFEST = "application/vnd.oci.image.manifest.v1+json"


@dataclass
class Registry:
    address: str = ""
    layouts: dict[str, Path] = field(default_factory=dict)
    """By repository. Each serves its first image under every tag."""
    requests: list[str] = field(default_factory=list)

    def content_of(self, path: str) -> bytes | None:
        self.requests.append(path)
        if path == "/v2/":
            return b"{}"
        asked = re.fullmatch(r"/v2/(.+)/(?:manifests|blobs)/(?:sha256:(\w+)|[\w.-]+)", path)
        if not asked or not (layout := self.layouts.get(asked[1])):
            return None
        first = json.loads((layout / "index.json").read_text())["manifests"][0]["digest"]
        blob = layout / "blobs/sha256" / (asked[2] or first.removeprefix("sha256:"))
        return blob.read_bytes() if blob.exists() else None


@contextmanager
def serving() -> Iterator[Registry]:
    registry = Registry()

    class Handler(BaseHTTPRequestHandler):
        def handle(self) -> None:
            # A client first tries TLS, and would wait while this waited for the end of a line.
            if self.connection.recv(1, socket.MSG_PEEK) == b"\x16":
                self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
            else:
                super().handle()

        def do_GET(self) -> None:
            content = registry.content_of(self.path)
            body = content or b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}'
            self.send_response(200 if content else 404)
            self.send_header(
                "Content-Type", _MANIFEST if content and "/manifests/" in self.path else "application/json"
            )
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        registry.address = f"127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield registry
        finally:
            server.shutdown()
            thread.join()
