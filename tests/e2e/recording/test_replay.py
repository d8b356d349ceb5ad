"""Real programs replay from their unedited recordings, and what they never did is denied by name."""

import http.client
import json
import signal
from contextlib import closing
from pathlib import Path

from tests.support.recording import Recorder, with_each_tracer
from tests.support.runner import TIMEOUT, Runner, wait_until

READY = "Ready to accept connections"
DEFAULT_HOST_INTERFACE = 55
EXACT_HOST_INTERFACE = 40


def host_interface(recorder: Recorder) -> list[str]:
    return json.loads(recorder.cli.run("explain", recorder.file, "--format", "json").output)["host_interface"]["union"]


class Redis:
    def __init__(self, native: Runner, port: int) -> None:
        self._client = native.with_prefix("redis-cli", "-p", port)
        self.data = native.directory / "data"
        native.run("mkdir", self.data)
        self.command = ("redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", self.data)

    def ask(self, *words: str | Path) -> str:
        return self._client.run(*words).output.strip()

    def save_in_background(self) -> None:
        (self.data / "dump.rdb").unlink(missing_ok=True)
        assert self.ask("bgsave") == "Background saving started"
        wait_until(lambda: "rdb_bgsave_in_progress:0" in self.ask("info", "persistence"), "the save ends")
        assert "rdb_last_bgsave_status:ok" in self.ask("info", "persistence")
        assert (self.data / "dump.rdb").exists()


@with_each_tracer
def test_redis_replays_and_saves_in_the_background_after_a_calm_recording(
    recorder: Recorder, native: Runner, work: Path, host_port: int
) -> None:
    redis = Redis(native, host_port)
    with recorder.start("--", *redis.command, "--enable-protected-configs", "local") as recording:
        recording.read_until(READY)
        assert redis.ask("set", "greeting", "hello") == "OK"
        recording.process.send_signal(signal.SIGINT)
        result = recording.finish()
    assert "ready to exit" in result.output
    assert "warning" not in result.stderr
    assert recorder.mounts(work) == {"data": "rw"}
    assert recorder.policy()["network"] == {"mode": "proxy", "publish": [f"127.0.0.1:{host_port}:{host_port}"]}
    assert not {"@process", "execve"} & set(recorder.policy()["syscalls"]["allow"])
    assert len(host_interface(recorder)) <= DEFAULT_HOST_INTERFACE

    with recorder.replay.start() as server:
        server.read_until(READY)
        assert redis.ask("get", "greeting") == "hello"
        redis.save_in_background()
        assert redis.ask("config", "set", "dir", work) == "OK"
        assert redis.ask("save").startswith("ERR")
        assert redis.ask("config", "set", "dir", redis.data) == "OK"
        server.process.send_signal(signal.SIGTERM)
        result = server.finish()
    assert result.status == 0
    (denial,) = [line for line in result.stderr.splitlines() if line.startswith("liteshield:")]
    assert denial.startswith(f'liteshield: denied: openat("{work}/temp-')
    recorder.assert_lints_clean()


@with_each_tracer
def test_an_exact_recording_of_redis_has_a_host_interface_of_forty_calls(
    recorder: Recorder, native: Runner, host_port: int
) -> None:
    redis = Redis(native, host_port)

    def exercise() -> None:
        assert redis.ask("set", "greeting", "hello") == "OK"
        assert redis.ask("get", "greeting") == "hello"
        assert native.run("redis-benchmark", "-p", host_port, "-q", "-c", 5, "-n", 200, "-t", "incr,lpush").output
        redis.save_in_background()

    for runner in (recorder.record.with_prefix("--syscalls", "exact", "--", *redis.command), recorder.replay):
        with runner.start() as server:
            server.read_until(READY)
            exercise()
            server.process.send_signal(signal.SIGINT)
            result = server.finish()
        assert "ready to exit" in result.output
        assert "denied" not in result.stderr

    allowed = recorder.policy()["syscalls"]["allow"]
    assert {"restart_syscall", "clone", "wait4", "rename"} <= set(allowed)
    assert not [name for name in allowed if name.startswith(("@", "execve"))]
    assert len(host_interface(recorder)) <= EXACT_HOST_INTERFACE
    recorder.assert_lints_clean()


@with_each_tracer
def test_a_gcc_build_replays(recorder: Recorder, native: Runner, work: Path) -> None:
    assert native.run("mkdir", "src", "out").status == 0
    (work / "src/answer.h").write_text("#define ANSWER 42\n")
    (work / "src/main.c").write_text('#include <stdio.h>\n#include "answer.h"\nint main() { printf("%d", ANSWER); }\n')
    (work / "src/other.c").write_text("int main() {}\n")

    assert "warning" not in recorder.run("--", "gcc", "-O1", "src/main.c", "-o", "out/main").stderr
    assert recorder.mounts(work) == {"out": "rw", "src/answer.h": "ro", "src/main.c": "ro"}
    assert recorder.mounts("/tmp") == {}
    assert "network" not in recorder.policy()

    (work / "out/main").unlink()
    result = recorder.replay.run()
    assert (result.status, result.stderr) == (0, "")
    assert native.run("out/main").output == "42"

    result = recorder.replay.run("--", "cat", work / "src/other.c")
    assert result.status == 1
    assert f'liteshield: denied: openat("{work}/src/other.c"' in result.stderr
    recorder.assert_lints_clean()


@with_each_tracer
def test_a_python_web_server_replays(recorder: Recorder, native: Runner, work: Path, host_port: int) -> None:
    assert native.run("mkdir", "site").status == 0
    (work / "site/page.txt").write_text("recorded")
    command = ("python3", "-Pum", "http.server", "--bind", "127.0.0.1", "--directory", "site", host_port)

    def get(path: str) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection("127.0.0.1", host_port, timeout=TIMEOUT)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read()

    for runner in (recorder.record.with_prefix("--", *command), recorder.replay):
        with runner.start() as server:
            server.read_until("Serving HTTP")
            assert get("/page.txt") == (200, b"recorded")
            assert b"page.txt" in get("/")[1]
            assert get("/missing")[0] == 404
            server.process.send_signal(signal.SIGINT)
            result = server.finish()
        assert result.status == 0
        assert "denied" not in result.stderr
        assert "warning" not in result.stderr
    assert recorder.mounts(work) == {"site": "ro"}

    result = recorder.replay.run("--", "python3", "-c", "import os; os.execv('/bin/true', ['true'])")
    assert result.status == 1
    assert "liteshield: denied: execve" in result.stderr
    recorder.assert_lints_clean()
