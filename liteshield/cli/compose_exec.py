"""`compose exec`: hands the supervisor this process's streams, and relays the signals that it gets."""

import contextlib
import os
import signal
import termios
from collections.abc import Iterator

from liteshield import standard_streams
from liteshield.cli.compose_target import Target
from liteshield.errors import LiteShieldError
from liteshield.system.process import fill_standard_streams

_FROM_TERMINAL = (signal.SIGINT, signal.SIGQUIT, signal.SIGWINCH)
_FROM_OTHERS = (signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def execute(target: Target, name: str, command: tuple[str, ...]) -> int:
    fill_standard_streams()
    on_terminal = any(map(os.isatty, (0, 1, 2)))
    environment = {"TERM": os.environ["TERM"]} if on_terminal and "TERM" in os.environ else {}
    # The plan's UTF-8 turns these back into the caller's bytes, whatever the locale.
    words = [os.fsencode(word).decode(errors="surrogateescape") for word in command]

    def relay(number: int, _frame: object) -> None:
        connection.send({"signal": number, "whole_job": number in _FROM_TERMINAL})

    with _terminal_restored():
        relayed = {*_FROM_TERMINAL, *_FROM_OTHERS}
        signal.pthread_sigmask(signal.SIG_BLOCK, relayed)
        connection = target.ask("exec", (0, 1, 2), name=name, words=words, environment=environment)
        for number in relayed:
            signal.signal(number, relay)
        # The command is no part of this job, and would go on reading the terminal.
        signal.signal(signal.SIGTSTP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, relayed)
        with standard_streams.handed_over():
            answer = connection.result()
    if answer is None:
        raise LiteShieldError("the composition went down while the command ran")
    return int(answer["exit"])


@contextlib.contextmanager
def _terminal_restored() -> Iterator[None]:
    """A command that ends with its workload has no time to leave raw mode."""
    modes = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            if modes and modes != termios.tcgetattr(0):
                termios.tcsetattr(0, termios.TCSADRAIN, modes)
