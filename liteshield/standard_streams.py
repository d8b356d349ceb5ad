"""Lets go of standard streams that a sandbox has been given, so that their other sides see the workload close them."""

import contextlib
import os
import select
import signal
import stat
import threading
from collections.abc import Iterator

_STDIN, _STDOUT, _STDERR = range(3)
_LOOK_SECONDS = 0.2
_LOOKS_TO_BE_SURE = 2


def release(*descriptors: int) -> None:
    """Puts /dev/null in the place of each pipe and socket."""
    with open(os.devnull, "r+b") as nothing:
        for descriptor in descriptors:
            with contextlib.suppress(OSError):  # The caller may have left it closed.
                if stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK):
                    os.dup2(nothing.fileno(), descriptor, inheritable=os.get_inheritable(descriptor))


@contextlib.contextmanager
def handed_over() -> Iterator[None]:
    """For a command that waits for a sandbox which has its streams.

    It keeps standard error for its own messages, by the rule that native/lib/service/standard_error.h explains.
    """
    release(_STDIN, _STDOUT)
    with select.epoll() as descriptions:
        if (own := _reopen_errors(descriptions)) is None:
            yield
            return
        done = threading.Event()
        watcher = threading.Thread(target=_watch_errors, args=(descriptions, own, done))
        # The thread inherits the mask, and must take no signal that the command waits for.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        watcher.start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield
        finally:
            done.set()
            watcher.join()


def _reopen_errors(descriptions: select.epoll) -> int | None:
    """Returns the number under which the new description is watched, or None if the stream has to be kept."""
    try:
        if not stat.S_ISFIFO(os.fstat(_STDERR).st_mode):
            return None
        own = os.open(f"/proc/self/fd/{_STDERR}", os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return None
    os.set_blocking(own, True)
    descriptions.register(_STDERR, select.EPOLLOUT)
    descriptions.register(own, select.EPOLLOUT)
    os.dup2(own, _STDERR)
    os.close(own)
    return own


def _watch_errors(descriptions: select.epoll, own: int, done: threading.Event) -> None:
    looks_alone = 0
    while not done.wait(_LOOK_SECONDS):
        is_alone = [number for number, _ in descriptions.poll(0)] == [own]
        looks_alone = looks_alone + 1 if is_alone else 0
        if looks_alone == _LOOKS_TO_BE_SURE:
            release(_STDERR)
            with contextlib.suppress(OSError), open("/dev/tty", "wb") as terminal:
                os.dup2(terminal.fileno(), _STDERR)
            return
