"""Node.js: libuv's event loop and thread pool, and V8's generated code."""

import gzip
import hashlib
import http.client
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.programs import Programs
from tests.support.runner import TIMEOUT, Comparison, Result

pytestmark = [as_both_users, pytest.mark.also_under("kvm")]

PAYLOAD = random.Random(0).randbytes(1 << 19)


@pytest.fixture
def script(programs: Programs, application_sources: Path) -> Path:
    return programs.copy(application_sources / "workload.js")


def test_an_http_server_streams_both_ways(script: Path, sandbox: Sandbox, work: Path, host_port: int) -> None:
    def browse(_: int) -> bool:
        with closing(http.client.HTTPConnection("127.0.0.1", host_port, timeout=TIMEOUT)) as connection:
            connection.request("GET", "/")
            downloaded = gzip.decompress(connection.getresponse().read())
            connection.request("POST", "/", PAYLOAD)
            digest = connection.getresponse().read().decode()
        return (downloaded, digest) == (PAYLOAD, hashlib.sha256(PAYLOAD).hexdigest())

    (work / "payload").write_bytes(PAYLOAD)
    runner = sandbox(network={"mode": "proxy", "publish": [f"{host_port}:{host_port}"]})
    with runner.start("node", script, "serve", host_port) as server, ThreadPoolExecutor(4) as clients:
        server.read_until("ready\n")
        assert list(clients.map(browse, range(8))) == [True] * 8
        server.process.terminate()
        assert server.finish() == Result(0, "closed\n", "")


def test_child_processes_run_talk_and_end(script: Path, same_as_native: Comparison) -> None:
    assert same_as_native("node", script, "children").output == "SHELL\nENOENT\nSIGTERM\n42\n0\n"


def test_worker_threads_share_memory(script: Path, same_as_native: Comparison) -> None:
    assert same_as_native("node", script, "workers").output == "300000 0,0,0\n"


def test_a_watcher_sees_the_sandbox_change_files(script: Path, same_as_native: Comparison) -> None:
    output = same_as_native("node", script, "watch", "echo text >a; mv a b; touch stop").output
    assert output == "watching\nrename a\nchange a\nrename b\n"


def test_a_watcher_sees_the_host_change_files(script: Path, sandbox: Sandbox, work: Path) -> None:
    with sandbox().start("node", script, "watch") as watcher:
        watcher.read_until("watching\n")
        (work / "a").write_text("text")
        assert watcher.read_until("change a\n") == "rename a\nchange a\n"
        (work / "stop").touch()
        assert watcher.finish() == Result(0, "", "")
