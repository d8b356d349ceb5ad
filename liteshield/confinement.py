"""Runs a function in a forked child that can do little else. Python reads what a workload or an image wrote only there.

The child keeps the descriptors and capabilities that its job names, and loses all others. A seccomp filter refuses
every call that the job does not list, and Landlock keeps a job that opens files beneath its folders. Only the rights of
Landlock's version 2 are used, so the result is the same on every supported kernel. The child cannot import a module.

Landlock does not cover modes, owners, times or extended attributes. So a job changes those by descriptor where it can.
"""

import array  # noqa: F401  `socket.send_fds` imports it at its first use.
import encodings.unicode_escape  # noqa: F401  `printable` does the same.
import errno
import fcntl
import gc
import json
import os
import signal
import socket
import stat
import sys
import termios
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

from liteshield.compiler.bpf import binding
from liteshield.errors import LiteShieldError
from liteshield.system import kernel, landlock
from liteshield.system.process import close_all_but

Condition = tuple[int, str, *tuple[int, ...]]
"""An argument's position, then a comparison of libseccomp's and its operands."""
Uses = Collection[Collection[Condition]]
"""A call is allowed if it meets all the conditions of any one use."""
Calls = Mapping[str, Uses]
Report = Callable[[object], None]

NO_SET_ID = stat.S_ISUID | stat.S_ISGID
_LONGEST_MESSAGE = 128 << 20


def any_use_of(*names: str) -> Calls:
    return dict.fromkeys(names, only_if())


def only_if(*conditions: Condition) -> Uses:
    return [conditions]


def commands(*numbers: int) -> Uses:
    """Of `ioctl` or `fcntl`."""
    return [[(1, "EQ", number)] for number in numbers]


_INTERPRETER: Calls = {
    **any_use_of("read", "write", "lseek", "fstat", "close", "exit", "exit_group", "restart_syscall", "getpid"),
    **any_use_of("brk", "mmap", "mremap", "munmap", "mprotect", "madvise", "futex", "getrandom", "clock_gettime"),
    # Some versions of glibc make `fstat` from it.
    **any_use_of("newfstatat"),
}
FCNTL: Calls = {
    "fcntl": [
        *commands(fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL),
        *only_if((1, "EQ", fcntl.F_SETFL), (2, "MASKED_EQ", os.O_ASYNC, 0)),
    ]
}
"""The other commands, and O_ASYNC, would let a job have the kernel signal any process of its user."""
_SOCKET_TYPE = 0xF
EVENT_LOOP: Calls = {
    **any_use_of("epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait"),
    "sendto": only_if((4, "EQ", 0)),
}
"""What a job needs to wait for the sockets that it holds, and to write to them. It can name no other address."""
ASYNCIO: Calls = {
    **EVENT_LOOP,
    **any_use_of("recvfrom", "getsockname", "getsockopt"),
    "socketpair": only_if((0, "EQ", socket.AF_UNIX), (1, "MASKED_EQ", _SOCKET_TYPE, socket.SOCK_STREAM)),
}
FILES: Calls = {
    **any_use_of("stat", "lstat", "readlink", "readlinkat", "getdents64", "pread64", "geteuid"),
    **FCNTL,
    "ioctl": commands(termios.FIOCLEX),
    # Before version 3, Landlock lets O_TRUNC empty a file that may only be read.
    "openat": only_if((2, "MASKED_EQ", os.O_TRUNC, 0), (3, "MASKED_EQ", NO_SET_ID, 0)),
}
"""What a job needs to open files and list folders."""


@dataclass(frozen=True)
class Job:
    name: str
    """Of the process."""
    purpose: str
    """For messages, as in "unpacking an image"."""
    calls: Calls = field(default_factory=dict)
    descriptors: Collection[int] = ()
    reads: Collection[int] = ()
    """Descriptors of folders, which it keeps too."""
    writes: Collection[int] = ()
    capabilities: Collection[str] = ()
    """Those that it keeps, if the caller has them."""
    owner: tuple[int, int] | None = None
    """The user and group of the files that it makes, if not the caller's."""


def require_landlock(purpose: str) -> None:
    if landlock.version() < landlock.OLDEST:
        message = f"{purpose} needs Landlock, which is missing or turned off"
        raise LiteShieldError(message, "add landlock to the kernel's lsm= parameter")


class Confined:
    """A child that is confined by the time that this returns. It is killed when the thread that made it ends."""

    def __init__(self, job: Job, work: Callable[[Report], object]) -> None:
        if job.reads or job.writes:
            require_landlock(job.purpose)
        self._job = job
        program, parent = _filter_for(job), os.getpid()
        reader, writer = os.pipe()
        self._messages = open(reader, "rb")  # noqa: SIM115
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _live(job, work, program, parent, writer)
        finally:
            os.close(writer)
        try:
            self.result()
        except BaseException:
            self.close()
            raise

    def fileno(self) -> int:
        """Readable once the function has reported or ended."""
        return self._messages.fileno()

    def result(self, on_report: Callable[[Any], None] = lambda _: None) -> Any:
        """Waits for what the function returns or raises. That, like each report, is JSON and not to be trusted."""
        while (line := self._messages.readline(_LONGEST_MESSAGE)).endswith(b"\n"):
            match json.loads(line):
                case ["report", report]:
                    on_report(report)
                case ["result", result]:
                    return result
                case ["error", *errors]:
                    raise LiteShieldError.together([LiteShieldError(str(what), str(hint)) for what, hint in errors])
                case ["errno", int(number), str(reason)]:
                    raise OSError(number, reason)
        raise LiteShieldError(f"the process for {self._job.purpose} was killed", "check that there is enough memory")

    def close(self) -> None:
        """Returns once the child has gone."""
        # A caller that ignores SIGCHLD has no child to wait for.
        with self._messages, suppress(ProcessLookupError, ChildProcessError):
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)


def run_confined(job: Job, work: Callable[[Report], object], on_report: Callable[[Any], None] = lambda _: None) -> Any:
    child = Confined(job, work)
    try:
        return child.result(on_report)
    finally:
        child.close()


def read_confined(name: str, purpose: str, folder: int, work: Callable[[], object]) -> Any:
    """For a function that only reads beneath one folder."""
    return run_confined(Job(name, purpose, FILES, reads=[folder], capabilities=["CAP_DAC_OVERRIDE"]), lambda _: work())


def _filter_for(job: Job) -> Any:
    seccomp = binding()
    program = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    program.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
    for name, uses in {**_INTERPRETER, **job.calls}.items():
        for conditions in uses:
            arguments = (seccomp.Arg(place, getattr(seccomp, test), *values) for place, test, *values in conditions)
            program.add_rule(seccomp.ALLOW, name, *arguments)
    return program


def _live(job: Job, work: Callable[[Report], object], program: Any, parent: int, writer: int) -> NoReturn:
    def send(*message: object) -> None:
        with open(writer, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(message).encode() + b"\n")

    try:
        _confine(job, program, parent, writer)
        send("result", None)
        send("result", work(lambda report: send("report", report)))
    except LiteShieldError as error:
        send("error", *((each.message, each.hint) for each in (error, *error.further)))
    except OSError as error:
        send("errno", error.errno or 0, error.strerror or str(error))
    except Exception as error:
        send("error", (f"{job.purpose} failed: {error!r}", ""))
    finally:
        os._exit(0)


def _confine(job: Job, program: Any, parent: int, writer: int) -> None:
    # The parent decides what a signal means.
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    # The parent's objects must not write to, or close, descriptors whose numbers are in use again.
    gc.freeze()
    sys.stdout = sys.stderr = None
    kept = {writer, *job.descriptors, *job.reads, *job.writes}
    try:
        kernel.name_process(job.name)
        close_all_but(kept)
        if job.owner:
            kernel.make_files_as(*job.owner)
        kernel.keep_capabilities(job.capabilities)
        kernel.set_parent_death_signal(signal.SIGKILL)
        if os.getppid() != parent:
            os._exit(0)
        if job.reads or job.writes:
            landlock.restrict(job.reads, job.writes)
        program.load()
    except (OSError, RuntimeError) as error:
        message = f"cannot confine the process for {job.purpose}: {error}"
        raise LiteShieldError(message, "run `liteshield doctor`") from error
