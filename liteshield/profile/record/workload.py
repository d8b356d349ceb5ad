"""The process under a recording: a command that is started for it, or one that runs already."""

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NoReturn

from liteshield.errors import LiteShieldError, quoted
from liteshield.profile.record import procfs
from liteshield.profile.record.launch import Launch
from liteshield.profile.record.notes import Notes
from liteshield.system import kernel

# `timeout` and the like send one signal both to a process and to its group.
_REPEAT_SECONDS = 0.5
_STRAGGLER_SECONDS = 0.2


class Started:
    """A command. The recording lasts until it and all that it started have ended."""

    def __init__(self, launch: Launch, keeps_stdout: bool, before_exec: Callable[[int], None]) -> None:
        self._status: int | None = None
        self._ended_at = float("inf")
        self._outlived = False
        self._interrupted_at: float | None = None
        # Orphans stay this process's children, to be waited for and signalled.
        kernel.adopt_orphans()
        gate, opener = os.pipe()
        self._failure, reporter = os.pipe()
        self._launch = launch
        self.pid = os.fork()
        if self.pid == 0:
            os.close(opener)
            _become(launch, keeps_stdout, gate, reporter)
        os.close(gate)
        os.close(reporter)
        try:
            before_exec(self.pid)
            os.write(opener, b"!")
        finally:
            os.close(opener)

    def has_ended(self, statuses: Mapping[int, int]) -> bool:
        if self._status is None and self.pid in statuses:
            self._status = statuses[self.pid]
            if self._interrupted_at is None:
                self._ended_at = time.monotonic()
            elif self._launch.is_service:
                # As systemd does with what the main process leaves, such as Erlang's epmd.
                _signal(procfs.descendants(os.getpid()), signal.SIGTERM, spared_group=None)
            if code := os.read(self._failure, 16):
                hint = "check its name, its permissions and PATH"
                raise LiteShieldError(f"cannot run {quoted(self._launch.command[0])}: {os.strerror(int(code))}", hint)
        if self._status is None:
            return False
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return True
        self._outlived |= time.monotonic() - self._ended_at > _STRAGGLER_SECONDS
        return False

    def interrupt(self, received: signal.struct_siginfo) -> None:
        """Passes the first signal on, so that the workload's shutdown is recorded. A later one kills it."""
        now = time.monotonic()
        if self._interrupted_at is None:
            self._interrupted_at = now
            self._pass_on(received, self._main() if self._launch.is_service else procfs.descendants(os.getpid()))
        elif now - self._interrupted_at > _REPEAT_SECONDS:
            self.abandon()

    def forward(self, received: signal.struct_siginfo) -> None:
        """As in a sandbox, the main process alone gets it. A server's workers would often die of it."""
        self._pass_on(received, self._main())

    def abandon(self) -> None:
        _signal(procfs.descendants(os.getpid()), signal.SIGKILL, spared_group=None)

    def comment(self, notes: Notes) -> None:
        code = os.waitstatus_to_exitcode(self._status or 0)
        if code and self._interrupted_at is None:
            ending = f"exited with status {code}" if code > 0 else f"was killed by signal {-code}"
            notes.add(f"the command {ending}, so the recording may be incomplete")
        if self._outlived:
            hint = "a sandbox ends with its command: keep the program in the foreground"
            notes.add("the command left processes running when it ended", hint)

    def _main(self) -> list[int]:
        """The command, or else the daemons that it has left."""
        return [self.pid] if self._status is None else procfs.children(os.getpid())

    def _pass_on(self, received: signal.struct_siginfo, pids: Iterable[int]) -> None:
        # The terminal has told its foreground group already.
        _signal(pids, received.si_signo, os.getpgrp() if received.si_code == kernel.SENT_BY_KERNEL else None)


class Attached:
    """Someone else's process, which is never signalled. The recording lasts until it ends, a signal or a deadline."""

    def __init__(self, pid: int, duration: float | None) -> None:
        self.pid = pid
        self._duration = duration
        self._deadline = float("inf")
        try:
            self._pidfd = kernel.pidfd_open(pid)
            shares_files = os.path.samestat(os.stat(f"/proc/{pid}/root"), os.stat("/"))
        except (OSError, OverflowError) as error:
            hint = "give the PID of a running process of yours, not of a thread, or use sudo"
            raise LiteShieldError(f"cannot record process {pid}: {getattr(error, 'strerror', error)}", hint) from None
        if not shares_files:
            hint = "its paths mean nothing here: record inside its container or chroot"
            raise LiteShieldError(f"process {pid} has another root directory", hint)

    def begin(self) -> None:
        if self._duration is not None:
            self._deadline = time.monotonic() + self._duration

    def family(self) -> list[int]:
        return [pid for pid in (self.pid, *procfs.descendants(self.pid)) if pid != os.getpid()]

    def has_ended(self, statuses: Mapping[int, int]) -> bool:
        return time.monotonic() >= self._deadline or bool(select.select([self._pidfd], [], [], 0)[0])

    def interrupt(self, received: signal.struct_siginfo) -> None:
        self._deadline = 0

    forward = interrupt

    def abandon(self) -> None:
        """It runs on."""

    def comment(self, notes: Notes) -> None:
        hint = "give the command after `--` to run it, and record it from its start to learn what that needs"
        notes.add("the policy has no command, and lacks what the process did before the recording", hint)


def _signal(pids: Iterable[int], number: int, spared_group: int | None) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if os.getpgid(pid) != spared_group:
                os.kill(pid, number)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def _become(launch: Launch, keeps_stdout: bool, gate: int, reporter: int) -> NoReturn:
    try:
        kernel.set_parent_death_signal(signal.SIGKILL)
        if not _has_terminal():
            os.setpgid(0, 0)  # A signal to the recorder's group then arrives once, not twice.
        if not keeps_stdout:
            os.dup2(2, 1)
        if os.read(gate, 1):
            # Python ignores the last two, and a shell the first in a background job.
            for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            if launch.account:
                launch.account.assume()
                kernel.set_parent_death_signal(signal.SIGKILL)  # A change of user has cleared it.
            if launch.umask:
                os.umask(int(launch.umask, 8))
            if launch.is_service:
                os.chdir(launch.workdir)
            os.execvpe(launch.command[0], list(launch.command), launch.environment)
    except OSError as error:
        os.write(reporter, str(error.errno).encode())
    finally:
        os._exit(127)
