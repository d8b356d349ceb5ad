"""Runs both sides of programs/endings.py."""

from pathlib import Path

from tests.support.runner import Runner


def play(server: Runner, client: Runner, endings: Path, actor: str, port: int, address: tuple[str, int]) -> list[str]:
    roles = ("act", "observe") if actor == "server" else ("observe", "act")
    with server.start("python3", endings, roles[0], "listen", port) as listening:
        listening.read_until("ready\n")
        return [client.run("python3", endings, roles[1], "connect", *address).output, listening.finish().output]
