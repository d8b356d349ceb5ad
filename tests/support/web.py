"""Servers for the gateway and the upstream proxy: on the host's loopback, or in web_world.py's network namespace."""

import functools
import http.server
import json
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.support.runner import Runner

TOKEN = "tok-7f3a/Qz+91_kept-outside"
NAMES = ("api.test", "other.test", "far.test", "web.dns.test", "host.liteshield.internal")
BEARER = {"Authorization": {"secret": "token", "template": "Bearer {}"}}


@functools.cache
def _certificates() -> dict[str, bytes]:
    """`public` stands for the host's authorities, and `private` for one that only a `ca` names."""
    names = ",".join((*(f"DNS:{name}" for name in NAMES), "IP:192.0.2.1"))
    script = f"""
        new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30"
        for kind in public private; do
            $new -subj /CN=$kind -keyout $kind-ca.key -out $kind-ca.pem -addext keyUsage=keyCertSign
            $new -subj /CN=server -keyout key -out certificate -CA $kind-ca.pem -CAkey $kind-ca.key \\
                -addext subjectAltName={names} -addext basicConstraints=CA:FALSE
            cat key certificate > $kind-server.pem
        done
    """
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["sh", "-ec", script], cwd=folder, check=True, capture_output=True)
        return {path.name: path.read_bytes() for path in Path(folder).glob("*.pem")}


def write_certificates(folder: Path) -> None:
    for name, content in _certificates().items():
        (folder / name).write_bytes(content)


@contextmanager
def serving_tls(work: Path, handler: type[http.server.BaseHTTPRequestHandler]) -> Iterator[Any]:
    """On the host's loopback, with a certificate of `private-ca.pem`. The file `token` is beside that."""
    write_certificates(work)
    (work / "token").write_text(f"{TOKEN}\n")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(work / "private-server.pem")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.socket, server.seen = context.wrap_socket(server.socket, server_side=True), []
        server.url = f"https://host.liteshield.internal:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def gateway_keys(work: Path, port: int = 1, source: dict[str, str] | None = None) -> dict[str, Any]:
    """The keys of a policy that reaches /v1/ of such a server, with the token."""
    rule = {"host": f"host:{port}", "paths": ["/v1/*"], "headers": BEARER, "ca": str(work / "private-ca.pem")}
    return {"network": {"mode": "proxy", "http": [rule]}, "secrets": {"token": source or {"file": str(work / "token")}}}


@dataclass(frozen=True)
class World:
    native: Runner
    work: Path

    def around(self, runner: Runner) -> Runner:
        """`runner`, inside the namespace and with the token in its environment."""
        return self.native.with_prefix(*runner.prefix).with_environment(**{**runner.environment, "TOKEN": TOKEN})

    def log(self, name: str) -> list[Any]:
        path = self.work / name
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    @property
    def requests(self) -> list[dict[str, Any]]:
        """What has reached the servers. Each has `line`, `headers` and the number of its `connection`."""
        return self.log("requests")
