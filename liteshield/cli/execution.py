"""`exec` and `compose exec`: hands a manager this process's streams, and relays the signals that it gets."""

import contextlib
import os
import signal
import termios
from collections.abc import Callable, Iterator, Sequence

from liteshield import standard_streams
from liteshield.errors import LiteShieldError
from liteshield.launcher_exec import caller_environment
from liteshield.manager.client import Connection
from liteshield.system.process import fill_standard_streams

_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
_FROM_OTHERS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def as_given(text: str | bytes) -> str:
    """UTF-8 turns this back into the caller's bytes, whatever the locale."""
    return os.fsencode(text).decode(errors="surrogateescape")


def execute(
    ask: Callable[..., Connection],
    command: Sequence[str],
    env: Sequence[str],
    workdir: str | None,
    request: str = "exec",
    **fields: object,
) -> int:
    """`fields` are further ones of the request."""
    fill_standard_streams()
    _leave_terminal_to_foreground()
    words = command[1:] if command and command[0] == "--" else command
    fields |= {
        "words": [*map(as_given, words)],
        "environment": _variables(["TERM", *env] if any(map(os.isatty, (0, 1, 2))) else env),
        "workdir": as_given(workdir or ""),
        "terminal": _owns_terminal(),
    }

    def relay(number: int, _frame: object) -> None:
        connection.send({"signal": number, "whole_job": number in _FROM_TERMINAL})

    with _terminal_restored():
        relayed = {*_FROM_TERMINAL, *_FROM_OTHERS}
        signal.pthread_sigmask(signal.SIG_BLOCK, relayed)
        connection = ask(request, (0, 1, 2), **fields)
        for number in relayed:
            signal.signal(number, relay)
        # The command is no part of this job, and would go on reading the terminal.
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, relayed)
        with standard_streams.handed_over():
            answer = connection.result()
    if answer is None:
        raise LiteShieldError("the sandbox was taken down while the command ran")
    return int(answer["exit"])


def _variables(texts: Sequence[str]) -> dict[str, str]:
    """Each is K=V, or K for the caller's value if it has one."""
    own, variables = caller_environment(), {}
    for name, equals, value in (text.partition("=") for text in texts):
        if equals or os.fsencode(name) in own:
            variables[as_given(name)] = as_given(value if equals else own[os.fsencode(name)])
    return variables


def _leave_terminal_to_foreground() -> None:
    """Job control does not reach the process that reads for the command, so a background job gets no input."""
    try:
        foreground = os.tcgetpgrp(0)
    except OSError:
        return
    if foreground not in (0, os.getpgrp()):
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)


def _owns_terminal() -> bool:
    """A job in the background, or in a pipeline, must leave the terminal's modes and input to others."""
    with contextlib.suppress(OSError):
        return os.isatty(1) and os.tcgetpgrp(0) == os.getpgrp()
    return False


@contextlib.contextmanager
def _terminal_restored() -> Iterator[None]:
    """A command that ends with its workload has no time to leave raw mode."""
    modes = termios.tcgetattr(0) if _owns_terminal() else None
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            if modes and modes != termios.tcgetattr(0):
                termios.tcsetattr(0, termios.TCSADRAIN, modes)
