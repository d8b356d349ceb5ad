"""A process's standard streams: the command's own, or a new terminal whose master goes to the console socket."""

import contextlib
import os
import socket
import termios
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from liteshield.errors import LiteShieldError, failing_as
from liteshield.system import folders, sockets


@dataclass(frozen=True)
class Delivery:
    """How `create`, `run` and `exec` hand a process to their caller."""

    pid_file: str | None = None
    console_socket: str | None = None
    detach: bool = True


class Console(NamedTuple):
    streams: tuple[int, int, int]
    terminal: int | None


@contextlib.contextmanager
def open_console(delivery: Delivery, wants_terminal: bool, size: tuple[int, int] | None) -> Iterator[Console]:
    """Without a console socket, a process in the foreground uses the caller's terminal."""
    if delivery.console_socket and not wants_terminal:
        raise LiteShieldError("--console-socket is given, but process.terminal is false", "leave it out")
    if wants_terminal and not delivery.console_socket and (delivery.detach or not os.isatty(0)):
        raise LiteShieldError("process.terminal is true, but there is no terminal", "give --console-socket")
    with contextlib.ExitStack() as stack:
        if not delivery.console_socket:
            stdin, stdout, stderr = (stack.enter_context(folders.closing(os.dup(each))) for each in (0, 1, 2))
            yield Console((stdin, stdout, stderr), None)
            return
        master, terminal = os.openpty()
        stack.callback(os.close, terminal)
        with folders.closing(master):
            if size:
                termios.tcsetwinsize(terminal, size)
            _send_master(delivery.console_socket, master, os.ttyname(terminal))
        yield Console((terminal, terminal, terminal), terminal)


def _send_master(path: str, master: int, name: str) -> None:
    with failing_as(f"cannot use the console socket {path}"), socket.socket(socket.AF_UNIX) as link:
        sockets.connect(link, path)
        socket.send_fds(link, [name.encode()], [master])


def write_pid_file(delivery: Delivery, pid: int) -> None:
    if not delivery.pid_file:
        return
    folder, name = os.path.split(delivery.pid_file)
    staged = os.path.join(folder, f".{name}.{os.getpid()}")
    try:
        with open(staged, "x") as file:
            file.write(str(pid))
        os.replace(staged, delivery.pid_file)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.unlink(staged)
        raise LiteShieldError(f"cannot write {delivery.pid_file}: {error.strerror}") from error
