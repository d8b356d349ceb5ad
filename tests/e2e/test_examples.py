"""The shipped policies do what their comments say."""

import signal
from pathlib import Path

from tests.support.runner import Runner, wait_until

ROOT = Path(__file__).parents[2]


def test_the_redis_example_serves_and_saves(cli: Runner, native: Runner, work: Path, host_port: int) -> None:
    example = (ROOT / "examples/redis.yaml").read_text()
    assert "127.0.0.1:16379:" in example
    (work / "redis.yaml").write_text(example.replace("127.0.0.1:16379:", f"127.0.0.1:{host_port}:"))

    def ask(*words: str) -> str:
        return native.run("redis-cli", "-p", host_port, *words).output.strip()

    with cli.start("run", "-p", "redis.yaml") as server:
        server.read_until("Ready to accept connections")
        assert ask("set", "greeting", "hello") == "OK"
        assert ask("bgsave") == "Background saving started"
        wait_until(lambda: "rdb_bgsave_in_progress:0" in ask("info", "persistence"), "the save ends")
        assert "rdb_last_bgsave_status:ok" in ask("info", "persistence")
        server.process.send_signal(signal.SIGTERM)
        result = server.finish()
    assert (result.status, result.stderr) == (0, "")
    assert cli.run("lint", "--strict", "redis.yaml").status == 0
