"""Finds named sandboxes. Each has a state directory like a composition's, which stays until `stop`."""

import contextlib
import json
import time
from pathlib import Path

from liteshield.compose import default_file
from liteshield.compose.state import State
from liteshield.errors import LiteShieldError, suggestion
from liteshield.manager.directory import default_directory, private
from liteshield.manager.protocol import Message
from liteshield.policy.names import parse_name
from liteshield.system import folders

_SUMMARY = "sandbox.json"
_PATIENCE = 10.0
_PAUSE = 0.02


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


def existing(name: str, or_unlisted: bool = False) -> State:
    """A directory is unlisted while its sandbox starts, and if a kill has cut that or its removal short."""
    state = state_of(name)
    if not (state.path if or_unlisted else state.path / _SUMMARY).exists():
        hint = f"start it with `liteshield run -d --name {name}`"
        if file := default_file.here():
            hint = f"a workload of {file} has its own commands, such as `liteshield compose logs {name}`; or {hint}"
        raise LiteShieldError(f"no sandbox is named {name}", suggestion(name, names()) or hint)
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


def stop(state: State, grace: float) -> Message | None:
    """Also removes the directory, unless a sandbox has taken the name again. None if it had ended before.

    For a moment at its start and at its end, a manager has the directory and does not answer.
    """
    deadline = time.monotonic() + _PATIENCE
    while True:
        connection = state.ask("stop", grace=grace)
        answer = connection.result() if connection else None
        if _forget(state) or answer:
            return answer
        if time.monotonic() > deadline:
            raise LiteShieldError(f"{state.path} is locked, and no manager answers there", "end what holds it")
        time.sleep(_PAUSE)


def _forget(state: State) -> bool:
    if (lock := state.lock()) is None:
        return False
    with folders.closing(lock):
        state.remove()
    return True
