"""Finds named sandboxes. Each has a state directory like a composition's, which stays until `stop`."""

import contextlib
import json
import os
import shutil
from pathlib import Path

from liteshield.compose.state import State
from liteshield.errors import LiteShieldError, suggestion
from liteshield.manager.directory import default_directory, private
from liteshield.manager.protocol import Message
from liteshield.policy.names import parse_name

_SUMMARY = "sandbox.json"


def folder() -> Path:
    """No composition's name has a dot. native/command/exec.c looks here too."""
    return default_directory("sandboxes.d", outlives_session=True)


def state_of(name: str) -> State:
    try:
        return State(folder() / parse_name(name))
    except ValueError as error:
        raise LiteShieldError(*error.args) from None


def names() -> list[str]:
    return sorted(path.parent.name for path in folder().glob(f"*/{_SUMMARY}"))


def existing(name: str) -> State:
    state = state_of(name)
    if not (state.path / _SUMMARY).exists():
        hint = suggestion(name, names()) or f"start it with `liteshield run -d --name {name}`"
        raise LiteShieldError(f"no sandbox is named {name}", hint)
    return state


def taken(name: str) -> LiteShieldError:
    return LiteShieldError(
        f"a sandbox named {name} is running", f"choose another name, or run `liteshield stop {name}`"
    )


def check_free(name: str) -> None:
    if connection := state_of(name).ask("ps"):
        connection.result()
        raise taken(name)


def write_summary(state: State, summary: Message) -> None:
    draft = state.path / f"{_SUMMARY}.new"
    with open(draft, "w", opener=private) as file:
        json.dump(summary, file)
    draft.replace(state.path / _SUMMARY)


def describe(name: str) -> Message | None:
    """None if it has been removed meanwhile. One whose manager was killed has no exit code."""
    state = state_of(name)
    if (connection := state.ask("ps")) and (answer := connection.result()):
        return dict(answer["sandbox"])
    with contextlib.suppress(FileNotFoundError):
        return dict(json.loads((state.path / _SUMMARY).read_text())) | {"state": "exited", "pid": None}
    return None


def forget(state: State) -> None:
    """Removes the directory, unless a sandbox has taken the name again."""
    if (lock := state.lock()) is not None:
        shutil.rmtree(state.path)
        os.close(lock)
