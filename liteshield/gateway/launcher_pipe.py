"""What the gateway tells the workload's launcher. native/launcher/gateway_watcher.h describes the lines."""

import os
import sys
from typing import Literal

_LONGEST_TEXT = 1024

Kind = Literal["denied", "audited", "unclear", "failed"]


def send_file(content: bytes) -> None:
    _write(b"file %d\n%b" % (len(content), content))


def report(kind: Kind, text: str) -> None:
    """Returns once the launcher has it, which is at once unless an audit's output is blocked."""
    _write(f"{kind} {_one_line(text)}\n".encode())
    os.read(sys.stdin.fileno(), 1)


def say(label: str, message: str, hint: str = "") -> None:
    lines = [f"liteshield: {label}: {message}", *([f"  hint: {hint}"] if hint else [])]
    _write("".join(f"{_one_line(line)}\n" for line in lines).encode())


def _one_line(text: str) -> str:
    shown = "".join(letter if letter.isprintable() else "?" for letter in text[:_LONGEST_TEXT])
    return shown if len(text) <= _LONGEST_TEXT else f"{shown}..."


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
