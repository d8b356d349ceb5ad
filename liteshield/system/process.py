"""This process's descriptors and signals."""

import contextlib
import os
import select
import signal
from collections.abc import Collection, Iterator

from liteshield.system import kernel


def is_ready(descriptor: int, timeout: float | None, events: int = select.POLLIN) -> int:
    """The events that came, if any did in time."""
    poll = select.poll()
    poll.register(descriptor, events)
    return dict(poll.poll(None if timeout is None else timeout * 1000)).get(descriptor, 0)


@contextlib.contextmanager
def memory_file(name: str, content: bytes) -> Iterator[int]:
    with open(kernel.memfd_create(name), "w+b") as file:
        file.write(content)
        file.seek(0)
        yield file.fileno()


def fill_standard_streams() -> None:
    """Otherwise a lock or a socket could land in the place of one that the caller left closed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


def close_all_but(kept: Collection[int]) -> None:
    """The process must end without running Python's finalizers."""
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))}.difference(kept):
        with contextlib.suppress(OSError):  # The listing's own is closed already.
            os.close(descriptor)


def detach(kept: Collection[int]) -> None:
    """Keeps nothing of the caller's that somebody could be waiting on: session, directory, streams, pipes or locks."""
    os.setsid()
    os.chdir("/")
    nothing = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nothing, stream)
    close_all_but({0, 1, 2, *kept})


def reset_signals() -> None:
    """What the caller ignores or blocks, as a shell does for background jobs, the workloads would too."""
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
