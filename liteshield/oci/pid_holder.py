"""The process whose ID an engine gets for a container or an `exec`.

It passes the signals that it gets to the shim, a byte each, and ends with the exit code that the shim sends.
"""

import contextlib
import fcntl
import os
import signal
import socket
import termios
import threading
from collections.abc import Collection
from typing import NoReturn

from liteshield.system import kernel
from liteshield.system.process import detach

WHOLE_JOB = 0x80
KILLED = 128 + signal.SIGKILL

_NAMED = ("HUP", "INT", "QUIT", "ABRT", "USR1", "USR2", "ALRM", "TERM", "CONT", "WINCH", "TSTP", "PWR")
RELAYED = frozenset({*(signal.Signals[f"SIG{name}"] for name in _NAMED), *range(signal.SIGRTMIN, signal.SIGRTMAX + 1)})
"""Those that a launcher passes on."""


def leave_caller(terminal: int | None, kept: Collection[int]) -> None:
    """As the leader of the terminal's session it gets Ctrl-C and resizes."""
    detach(kept if terminal is None else (terminal, *kept))
    if terminal is not None:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    kernel.name_process("liteshield-oci")


def relay_until_exit(link: socket.socket) -> NoReturn:
    """The caller has blocked `RELAYED`."""
    threading.Thread(target=_await_exit, args=(link,), daemon=True).start()
    while True:
        got = signal.sigwaitinfo(RELAYED)
        is_for_job = got.si_code in (kernel.SENT_BY_KERNEL, kernel.SENT_BY_QUEUE)
        with contextlib.suppress(OSError):
            link.send(bytes([got.si_signo | WHOLE_JOB * is_for_job]))


def _await_exit(link: socket.socket) -> NoReturn:
    code = KILLED
    with contextlib.suppress(OSError):
        while sent := link.recv(1):
            code = sent[0]
    os._exit(code)


def attend(child: int) -> int:
    """Passes signals on to a PID holder until it ends, and returns its exit code. The caller has blocked `RELAYED`."""
    pidfd = kernel.pidfd_open(child)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        got = signal.sigwaitinfo({*RELAYED, signal.SIGCHLD})
        # No shell would continue a workload that Ctrl-Z had stopped.
        if got.si_signo in (signal.SIGCHLD, signal.SIGTSTP):
            continue
        if got.si_code == kernel.SENT_BY_KERNEL:
            kernel.queue_signal(pidfd, got.si_signo)
        else:
            kernel.send_signal(pidfd, got.si_signo)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code
