"""Talks to the managers of named sandboxes, and prints what they say."""

import itertools
import shlex
import sys
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from liteshield.cli.output import harmless, note
from liteshield.errors import LiteShieldError
from liteshield.manager.client import Connection
from liteshield.manager.protocol import Message
from liteshield.named import registry

if TYPE_CHECKING:
    from liteshield.compiler.plan import Plan

_FAILED = 125
_HINT = "  hint: "
_LAST_WORDS = ("liteshield: note", "liteshield: warning", "liteshield: error", "liteshield: limit", _HINT)


def ask(name: str, command: str, descriptors: Sequence[int] = (), **fields: object) -> Connection:
    if connection := registry.existing(name).ask(command, descriptors, **fields):
        return connection
    raise LiteShieldError(f"the sandbox {name} has ended", f"see `liteshield logs {name}`")


def start_sandbox(name: str, plan: "Plan", events: str | None, environment: Mapping[bytes, bytes]) -> int:
    """Returns once it is ready, or with the exit code of one that could not start."""
    from liteshield.named.manager import start_manager

    answer = start_manager(name, plan, events, environment).result()
    if answer is None:
        raise LiteShieldError("the sandbox's manager has failed", f"see {registry.state_of(name).crash_log}")
    _print_lines(answer.get("lines", ()))
    return int(answer.get("exit", 0))


def stop_sandbox(name: str, grace: float) -> None:
    if not (answer := registry.stop(registry.existing(name, or_unlisted=True), grace)):
        return
    if answer["was_killed"]:
        note(f"{name} was still running {grace:g} s after SIGTERM, so it was killed")
    said = itertools.takewhile(lambda line: line.startswith(_LAST_WORDS), reversed(answer["lines"]))
    _print_lines([*itertools.dropwhile(lambda line: line.startswith(_HINT), reversed([*said]))])
    if answer["exit"] == _FAILED:
        raise LiteShieldError(f"{name} ended with {_FAILED}")


def print_sandboxes(sandboxes: Sequence[Message]) -> None:
    from liteshield.cli.terminal import grid, show, text

    rows = [[text(title, "bold") for title in ("NAME", "STATE", "STARTED", "PORTS", "COMMAND")]]
    for each in sandboxes:
        state = each["state"] if each["exit_code"] is None else f"exited ({each['exit_code']})"
        started = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(each["started"]))
        cells = each["name"], state, started, " ".join(each["ports"]), shlex.join(each["command"]) or "-"
        rows.append([*map(text, cells)])
    show([grid(rows, unbroken=3)])


def _print_lines(lines: Sequence[str]) -> None:
    for line in lines:
        print(harmless(line), file=sys.stderr)
