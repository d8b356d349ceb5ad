"""The entry point. It turns every failure into a message and an exit code."""

import atexit
import gc
import os
import signal
import sys
import time
from typing import NamedTuple

from liteshield.cli import COMPLETION_VARIABLE
from liteshield.errors import LiteShieldError

_RUN_FAILED = 125
_FAILED = 1
_WRONG_USAGE = 2
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class Start(NamedTuple):
    """How the `liteshield` program, in native/command/, has started this script."""

    command: str
    arguments: list[str]
    time_ns: int


def main() -> int:
    start = None
    if sys.argv[1:2] == ["--started-as"] and sys.argv[2:]:
        del sys.argv[:2]
        start = Start(sys.argv[0], sys.argv[1:], time.time_ns())
    _collect_rarely()
    try:
        if not sys.argv[1:] and (request := os.environ.get(COMPLETION_VARIABLE)):
            from liteshield.cli.completion import answer

            return answer(request)
        return _dispatch(sys.argv[1:], start)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _collect_rarely() -> None:
    """Most commands are mostly imports, which make no garbage. Python's exit would search all objects for it too."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _invoke(arguments: list[str], start: Start | None) -> int:
    from click.exceptions import Exit

    from liteshield.cli.commands import app

    try:
        with app.make_context("liteshield", arguments, obj=start) as context:
            app.invoke(context)
    except Exit as ending:
        return ending.exit_code
    return 0


def _is_compose_exec(arguments: list[str]) -> bool:
    """Each option of `compose` has a value, after "=" or as the next word."""
    words = iter(arguments[1:] if arguments[:1] == ["compose"] else ())
    for word in words:
        if not word.startswith("-"):
            return word == "exec"
        if "=" not in word and (word.startswith("--") or len(word) == len("-f")):
            next(words, None)
    return False


def _dispatch(arguments: list[str], start: Start | None) -> int:
    from click import UsageError

    running = arguments[:1] in (["run"], ["exec"]) or _is_compose_exec(arguments)
    try:
        status = _invoke(arguments.copy() or ["--help"], start)
        if sys.stdout:
            sys.stdout.flush()
    except UsageError as error:
        from liteshield.cli.docker_habits import answer_usage

        command = error.ctx.command_path if error.ctx else "liteshield"
        failure = answer_usage(error, command) or LiteShieldError(error.format_message(), f"see `{command} --help`")
        status = _WRONG_USAGE
    except LiteShieldError as error:
        failure, status = error, _FAILED
    except OSError as error:
        # Output that could not be written would fail again, with a traceback, as Python exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            return _FAILED
        failure, status = LiteShieldError(str(error)), _FAILED
    else:
        return status if arguments else _WRONG_USAGE
    if sys.stderr:
        print(failure, file=sys.stderr)
    # Any other code from `run` or `exec` would look like the workload's own.
    return _RUN_FAILED if running else status
