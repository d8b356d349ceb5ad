"""Exchanges with a shell that go on only if the caller sees one of its streams close while it runs."""

import os
import select
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, BinaryIO

import pytest

from tests.support.runner import TIMEOUT, Running

Start = Callable[..., AbstractContextManager[Running]]
"""Takes a script, and options for Popen."""

Dialogue = Callable[[Start], None]


def pipe_for_anyone() -> tuple[BinaryIO, BinaryIO]:
    """The test's user is not the one who runs the command, as a real caller would be."""
    reader, writer = os.pipe()
    os.fchmod(writer, 0o666)
    return open(reader, "rb"), open(writer, "wb")


def read_to_end(stream: Any) -> bytes:
    seen = b""
    while True:
        assert select.select([stream], [], [], TIMEOUT)[0], f"no end of file after {seen!r}"
        if not (more := os.read(stream.fileno(), 1 << 16)):
            return seen
        seen += more


def output_ends(start: Start) -> None:
    with start("echo ask; exec >&-; read answer; exit $answer") as running:
        assert read_to_end(running.process.stdout) == b"ask\n"
        assert running.finish("7\n").status == 7


def errors_end(start: Start) -> None:
    reader, writer = pipe_for_anyone()
    with reader, writer, start("echo ask >&2; exec 2>&-; read answer; exit $answer", stderr=writer) as running:
        writer.close()
        assert read_to_end(reader) == b"ask\n"
        assert running.finish("7\n").status == 7


def both_end_on_one_pipe(start: Start) -> None:
    reader, writer = pipe_for_anyone()
    script = "exec >&-; echo ask >&2; exec 2>&-; read answer; exit $answer"
    with reader, writer, start(script, stdout=writer, stderr=writer) as running:
        writer.close()
        assert read_to_end(reader) == b"ask\n"
        assert running.finish("7\n").status == 7


def input_breaks(start: Start) -> None:
    with start("exec <&-; exec head -c 1000000 /dev/zero") as running:
        assert running.process.stdin
        writer = select.poll()
        writer.register(running.process.stdin, select.POLLERR)
        assert writer.poll(TIMEOUT * 1000), "the input still has a reader"
        with pytest.raises(BrokenPipeError):
            running.send("unwanted")
        assert len(running.finish().output) == 1000000


DIALOGUES = (output_ends, errors_end, both_end_on_one_pipe, input_breaks)
