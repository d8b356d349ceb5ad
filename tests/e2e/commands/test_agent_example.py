"""examples/agent, against an index and an API on the loopback."""

import http.server
import json
import os
import ssl
import sys
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from liteshield import Sandbox
from tests.support.gateway import holds_token, split
from tests.support.identity import ROOT, needs_root
from tests.support.process_tree import process_tree
from tests.support.runner import Runner
from tests.support.web import BEARER, TOKEN, write_certificates

pytestmark = [pytest.mark.commands, needs_root, pytest.mark.parametrize("identity", [ROOT])]

EXAMPLE = Path(__file__).parents[3] / "examples/agent"
PROJECT = """git init -q project; cd project; echo adder >requirements.txt; echo 'TOTAL = 0' >app.py
echo 'import app, unittest' >test_app.py
printf '%s\\n' 'class T(unittest.TestCase):' ' def test(self): self.assertEqual(app.TOTAL, 5)' >>test_app.py
git add .; git -c user.name=a -c user.email=a@example.org commit -qm first"""


class Api(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        asked = self.rfile.read(int(self.headers["Content-Length"]))
        sandbox, _ = split(process_tree(self.server.agent)[1:])
        holders = [process.name for process in sandbox if holds_token(process)]
        self.server.seen.append((self.headers["Authorization"], b"0 != 5" in asked, len(sandbox) > 5, holders))
        answer = f"# {self.headers['Authorization']}\nimport adder\nTOTAL = adder.add(2, 3)\n".encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


@contextmanager
def serving(handler, certificate: Path | None = None) -> Iterator[http.server.HTTPServer]:
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def write_index(folder: Path) -> None:
    (folder / "adder").mkdir(parents=True)
    with zipfile.ZipFile(folder / "adder/adder-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("adder.py", "def add(a, b): return a + b\n")
        wheel.writestr("adder-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: adder\nVersion: 1\n")
        wheel.writestr("adder-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("adder-1.dist-info/RECORD", "")


def policy_for(index: int, api: int) -> str:
    """The example's own, with this test's servers in the place of the public ones."""
    host = "host.liteshield.internal"
    variables = f"https://{host}:{api}\n  PIP_INDEX_URL: http://{host}:{index}\n  PIP_TRUSTED_HOST: {host}"
    return (
        (EXAMPLE / "agent.yaml")
        .read_text()
        .replace("https://api.example.org", variables)
        .replace('"pypi.org:443", "files.pythonhosted.org:443"', f'"host:{index}"')
        .replace("host: api.example.org", f"host: {host}:{api}\n      ca: ./private-ca.pem")
    )


def test_an_agent_mends_a_project_and_never_holds_its_key(native: Runner, work: Path) -> None:
    assert len((EXAMPLE / "agent.py").read_text().splitlines()) < 60
    write_certificates(work)
    write_index(work / "index")
    assert native.shell(PROJECT).status == 0
    files = partial(http.server.SimpleHTTPRequestHandler, directory=work / "index")
    with serving(files) as index, serving(Api, work / "private-server.pem") as api:
        (work / "agent.yaml").write_text(policy_for(index.server_port, api.server_port))
        agent = native.with_environment(API_TOKEN=TOKEN)
        with agent.start(sys.executable, EXAMPLE / "agent.py", "agent.yaml", "project", "out") as running:
            api.agent, api.seen = running.pid, []
            printed = running.finish().output
    assert api.seen == [(f"Bearer {TOKEN}", True, True, [])]
    assert "the server has the mended file: True\n" in printed
    assert "denied" not in printed
    assert "adder.add(2, 3)" in native.shell("git -C project show liteshield/mended:app.py").output
    assert (work / "project/app.py").read_text() == "TOTAL = 0\n"
    kept = [Path(folder, name) for folder, _, names in os.walk(work / "out") for name in names]
    assert [path for path in kept if path.is_file() and TOKEN.encode() in path.read_bytes()] == []


class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.key = self.headers["Authorization"]
        self.send_response(204)
        self.end_headers()


def test_a_plain_server_gets_the_key_and_a_command_its_denial(work: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TOKEN", TOKEN)
    with serving(Echo) as server:
        site = f"host.liteshield.internal:{server.server_port}"
        network = {"mode": "proxy", "http": [{"host": site, "tls": False, "paths": ["/v1"], "headers": BEARER}]}
        keys = {"version": 1, "extends": ["base"], "secrets": {"token": {"from_env": "TOKEN"}}, "network": network}
        (work / "policy.json").write_text(json.dumps(keys))
        with Sandbox(work / "policy.json") as box:
            done = box.run(["curl", "-sK-", "-w%{http_code} "], input=f"url {site}/v1\nurl {site}/other\n")
    assert (done.stdout[:4], server.key) == (b"204 ", f"Bearer {TOKEN}")
    assert [(denial.kind, denial.target) for denial in done.denials] == [("request", f"GET http://{site}/other")]
