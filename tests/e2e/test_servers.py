"""Real servers, driven from outside through a published port."""

import hashlib
import http.client
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import as_both_users
from tests.support.loopback import free_port
from tests.support.programs import Programs
from tests.support.runner import TIMEOUT, Result, Runner, wait_until
from tests.support.settings import HOST_MODES, OTHER_MODES, SANITISED_MODES

pytestmark = [as_both_users, pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, *SANITISED_MODES, "kvm")]

PAYLOAD = random.Random(0).randbytes(1 << 20)
DIGEST = hashlib.sha256(PAYLOAD).hexdigest().encode()


def browse(port: int) -> list[tuple[int, bytes]]:
    """Several requests over one connection."""
    answers = []
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)) as connection:
        for path, body in (("/digest", PAYLOAD), ("/payload", None), ("/missing", None), ("/child", None)):
            connection.request("POST" if body else "GET", path, body)
            response = connection.getresponse()
            answers.append((response.status, response.read()))
    return answers


def test_a_go_http_server_answers_as_it_does_natively(
    programs: Programs, sources: Path, work: Path, native: Runner, sandbox: Sandbox, host_port: int, guest_port: int
) -> None:
    program = programs.go(sources / "http_server.go")
    (work / "payload").write_bytes(PAYLOAD)
    expected = [(200, DIGEST), (200, PAYLOAD), (404, b"404 page not found\n"), (200, b"from a child\n<nil>")]
    sandboxed = sandbox(network={"mode": "proxy", "publish": [f"{host_port}:{guest_port}"]})
    native_port = free_port()

    for runner, address, port in (
        (native, f"127.0.0.1:{native_port}", native_port),
        (sandboxed, f"localhost:{guest_port}", host_port),
    ):
        with runner.start(program, address) as server, ThreadPoolExecutor(8) as clients:
            server.read_until("ready\n")
            assert [answers == expected for answers in clients.map(browse, [port] * 16)] == [True] * 16
            server.process.send_signal(signal.SIGTERM)
            assert server.finish() == Result(0, "stopped: <nil>\n", "")


@pytest.mark.always_under(*OTHER_MODES, *HOST_MODES, "kvm")
@pytest.mark.quick
def test_redis_serves_saves_in_the_background_and_reloads(
    work: Path, native: Runner, sandbox: Sandbox, host_port: int, guest_port: int
) -> None:
    runner = sandbox(network={"mode": "proxy", "publish": [f"{host_port}:{guest_port}"]})
    command = ("redis-server", "--bind", "127.0.0.1", "--port", guest_port, "--save", "", "--dir", work)

    def ask(*words: str) -> str:
        return native.run("redis-cli", "-p", host_port, *words).output.strip()

    with runner.start(*command) as server:
        server.read_until("Ready to accept connections")
        assert ask("set", "greeting", "hello") == "OK"
        assert native.run("redis-benchmark", "-p", host_port, "-q", "-c", 20, "-n", 4000, "-t", "incr").output
        assert ask("bgsave") == "Background saving started"
        wait_until(lambda: "rdb_bgsave_in_progress:0" in ask("info", "persistence"), "the save ends")
        assert "rdb_last_bgsave_status:ok" in ask("info", "persistence")
        server.process.send_signal(signal.SIGTERM)
        assert "ready to exit" in server.finish().output

    assert "RDB looks OK" in native.run("redis-check-rdb", "dump.rdb").output
    with runner.start(*command) as server:
        server.read_until("Ready to accept connections")
        assert ask("get", "greeting") == "hello"
        assert ask("get", "counter:__rand_int__") == "4000"
