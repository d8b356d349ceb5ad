"""The entry point. It turns every failure into a message and an exit code."""

import gc
import os
import signal
import sys

_RUN_FAILED = 125
_FAILED = 1
_WRONG_USAGE = 2


def main() -> int:
    # Start-up is mostly imports, which make no garbage, and `run` ends in an exec.
    running = sys.argv[1:2] == ["run"]
    if running:
        gc.disable()
    try:
        entry = _try_cache(sys.argv[2:]) if running else None
        return _dispatch(sys.argv[1:], running, entry)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _try_cache(arguments: list[str]) -> object:
    """Returns only on a miss, with the entry that `run` should fill, if any."""
    from liteshield.cache.entry import find_entry

    if entry := find_entry(arguments):
        entry.launch()
    return entry


def _invoke(arguments: list[str], entry: object) -> int:
    from click.exceptions import Exit

    from liteshield.cli.commands import app

    try:
        with app.make_context("liteshield", arguments, obj=entry) as context:
            app.invoke(context)
    except Exit as ending:
        return ending.exit_code
    return 0


def _dispatch(arguments: list[str], running: bool, entry: object) -> int:
    from click import UsageError

    from liteshield.errors import LiteShieldError

    try:
        status = _invoke(arguments.copy() or ["--help"], entry)
        if sys.stdout:
            sys.stdout.flush()
    except UsageError as error:
        command = error.ctx.command_path if error.ctx else "liteshield"
        failure, status = LiteShieldError(error.format_message(), f"see `{command} --help`"), _WRONG_USAGE
        running |= command == "liteshield compose exec"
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
    # Any other code from `run` or `compose exec` would look like the workload's own.
    return _RUN_FAILED if running else status
