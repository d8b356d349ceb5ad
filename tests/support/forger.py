"""Drives tests/e2e/programs/forger.c, a guest that speaks to fs and to the kernel without the runtime."""

import errno
import itertools
import os
import select
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ruamel.yaml import YAML

from tests.support.runner import TIMEOUT, Runner, Running

CATALOGUE = YAML(typ="safe").load(Path(__file__).parents[2] / "policies" / "syscalls.yaml")
REQUESTS = {
    name.removeprefix("fs_"): entry["arguments"]
    for name, entry in CATALOGUE["operations"].items()
    if entry["service"] == "fs"
}
"""The names of each one's arguments."""

CHANGES = -1
"""The base of a path in an overlay's upper layer."""
BUFFER = -4096
"""As an argument of a call: the address of its text."""

_SEND_REQUEST, _CALL_KERNEL, _CALL_RUNTIME, _SHOW_LOOKED_AHEAD, _RELABEL_MOUNTS, _SCRIBBLE, _ASK_CORE = range(7)
_ORDER, _ANSWER = struct.Struct("<8q1024s"), struct.Struct("<2q1024s")
_ERRORS = {**errno.errorcode, 1001: "link"}
_FIRST_HANDLE = 1000  # above the runtime's own


class Answer(NamedTuple):
    result: int
    fd: int
    text: bytes

    @property
    def outcome(self) -> str:
        """An errno's name, `link` for one that fs describes, or `done`."""
        return _ERRORS[-self.result] if self.result < 0 else "done"


class Forger:
    def __init__(self, running: Running) -> None:
        self._running = running
        self.pid = running.pid
        """The launcher's."""
        self._handles = itertools.count(_FIRST_HANDLE)

    @property
    def own_pid(self) -> int:
        return self.call_runtime("getpid").result

    def request(self, name: str, *texts: str | bytes, **arguments: int) -> Answer:
        numbers = [arguments.pop(argument, 0) for argument in REQUESTS[name]]
        assert not arguments
        operation = list(CATALOGUE["operations"]).index(f"fs_{name}")
        return self._order(_SEND_REQUEST, operation, *numbers, text=b"\0".join(map(os.fsencode, texts)))

    def ask_core(self, name: str, *arguments: int, text: bytes = b"") -> Answer:
        return self._order(_ASK_CORE, list(CATALOGUE["operations"]).index(f"core_{name}"), *arguments, text=text)

    def outcome(self, name: str, *texts: str | bytes, **arguments: int) -> str:
        return self.request(name, *texts, **arguments).outcome

    def new_handle(self) -> int:
        return next(self._handles)

    def handle_from(self, name: str, *texts: str, **arguments: int) -> int:
        """For a request that must succeed."""
        handle = self.new_handle()
        assert self.outcome(name, *texts, handle=handle, **arguments) == "done", (name, texts)
        return handle

    def open(self, path: str, flags: int = os.O_RDONLY, base: int = 0) -> int:
        return self.handle_from("open", path, base=base, flags=flags, mode=0o644)

    def try_open(self, path: str, flags: int = os.O_RDONLY, base: int = 0, mode: int = 0o644) -> str:
        return self.outcome("open", path, base=base, flags=flags, mode=mode, handle=self.new_handle())

    def descriptor(self, handle: int) -> int:
        fd = self.request("hand_in", handle=handle).fd
        assert fd > 0
        return fd

    def read(self, handle: int) -> str:
        return _filled(self.request("read", handle=handle, size=1024))

    def path_of(self, handle: int) -> str:
        return _filled(self.request("get_path", handle=handle))

    def look_ahead(self, directory: str, *names: str, **arguments: int) -> list[str]:
        """Those of the names that fs describes, or with `wants_bytes` reads."""
        assert self.outcome("look_ahead", directory, *names, count=len(names), **arguments) == "done"
        return [name for index, name in enumerate(names) if self._order(_SHOW_LOOKED_AHEAD, index).result]

    def call_kernel(self, name: str, *arguments: int, text: bytes = b"") -> Answer:
        return self._order(_CALL_KERNEL, CATALOGUE["syscalls"][name]["number"], *arguments, text=text)

    def call_runtime(self, name: str, *arguments: int, text: bytes = b"") -> Answer:
        return self._order(_CALL_RUNTIME, CATALOGUE["syscalls"][name]["number"], *arguments, text=text)

    def relabel_mounts(self) -> None:
        """Has the runtime take every hidden path and private mount for a writable mount of the host."""
        self._order(_RELABEL_MOUNTS, 0)

    def scribble(self) -> tuple[int, ...]:
        """How many words it has changed in the mount table, its text, the versions, the caches and private files."""
        return struct.unpack_from("<5q", self._order(_SCRIBBLE, 0).text)

    def _order(self, kind: int, number: int, *arguments: int, text: bytes = b"") -> Answer:
        process = self._running.process
        assert process.stdin
        assert process.stdout
        process.stdin.write(_ORDER.pack(kind, number, *arguments, *[0] * (6 - len(arguments)), text))
        assert select.select([process.stdout], [], [], TIMEOUT)[0], "the guest does not answer"
        answer = process.stdout.read(_ANSWER.size)
        assert answer, f"the sandbox has ended: {self._running.finish().stderr[-1000:]}"
        return Answer(*_ANSWER.unpack(answer))


def _filled(answer: Answer) -> str:
    assert answer.outcome == "done"
    return answer.text[: answer.result].decode()


@contextmanager
def forging(runner: Runner, program: Path) -> Iterator[Forger]:
    """The sandbox has to end well, so no service may die."""
    with runner.start(program) as running:
        yield Forger(running)
        result = running.finish()
        assert result.status == 0, result.stderr[-1000:]
