"""Runs one recording, from choosing a tracer to the drafted policy."""

import contextlib
import os
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from liteshield.errors import LiteShieldError, quoted
from liteshield.policy.command import with_gaps
from liteshield.policy.merging import MergedPolicy
from liteshield.profile.record import procfs
from liteshield.profile.record.draft import draft_policy
from liteshield.profile.record.events import Tracer
from liteshield.profile.record.host_layout import HostLayout
from liteshield.profile.record.launch import Launch
from liteshield.profile.record.mounts import is_text
from liteshield.profile.record.notes import Notes
from liteshield.profile.record.observer import Observer
from liteshield.profile.record.secrets import state_command
from liteshield.profile.record.tracers.bcc_loader import is_privileged
from liteshield.profile.record.tracers.bcc_tracer import BccTracer
from liteshield.profile.record.tracers.ptrace_tracer import PtraceTracer
from liteshield.profile.record.workload import Attached, Started

_INTERRUPTS = {signal.SIGINT, signal.SIGTERM}
_REQUESTS = {signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGQUIT}
"""These mean what the workload takes them for, such as to reload or to reopen its log."""
_HELD = {*_INTERRUPTS, *_REQUESTS, signal.SIGCHLD}
_POLL_SECONDS = 0.02
_PROGRESS_SECONDS = 0.25


class Progress(NamedTuple):
    tracer: str
    seconds: float
    syscalls: int
    paths: int
    endpoints: int
    lost: int
    interrupted: bool


class Recording(NamedTuple):
    policy: dict[str, Any]
    summary: Progress


@dataclass(frozen=True)
class Recorder:
    tracer: str
    """auto, bcc or ptrace."""
    exact: bool
    notes: Notes
    on_progress: Callable[[Progress], None]
    earlier: MergedPolicy | None
    """The policy that the recording is appended to."""

    def record_command(self, launch: Launch, keeps_stdout: bool) -> Recording:
        """Unless it `keeps_stdout`, the command's output goes to standard error."""
        stated = state_command(launch.command, self.notes, self.earlier)
        for word in (launch.workdir, *map(with_gaps, stated.words)):
            if not is_text(word):
                raise LiteShieldError(f"{quoted(word)} is not UTF-8, so a policy cannot hold it", "rename it")
        # A shell looks at the folder that this names, which has nothing to do with the workload.
        environment = {name: value for name, value in launch.environment.items() if name != "OLDPWD"}
        launch = replace(launch, environment=environment)
        layout = HostLayout(environment, launch.own_folders)
        with contextlib.closing(self._open_tracer(os.getpid())) as tracer:
            _hold_signals()
            observer = Observer(layout, self.notes, launch.account and (launch.account.uid, launch.account.gid))
            for folder in launch.own_folders:
                observer.files.write(folder)
            self.on_progress(_progress(tracer, observer, 0, False))
            workload = Started(launch, keeps_stdout, tracer.follow_from_exec)
            observer.expect(workload.pid, launch.workdir)
            summary = self._watch(workload, tracer, observer)
        policy = draft_policy(observer, tracer.syscalls(), stated, launch, layout, self.exact, self.notes, self.earlier)
        return Recording(policy, summary)

    def record_process(self, pid: int, duration: float | None, variables: dict[str, str]) -> Recording:
        workload = Attached(pid, duration)
        environment, workdir = procfs.environment(pid), procfs.link(pid, "cwd") or "/"
        layout = HostLayout(environment)
        with contextlib.closing(self._open_tracer(pid)) as tracer:
            _hold_signals()
            observer = Observer(layout, self.notes, procfs.identity(pid))
            family = workload.family()
            waiting = {number for member in family for number in procfs.calls_in_progress(member)}
            tracer.attach(family)
            # A child that was born while its parent was being attached.
            if late := [member for member in workload.family() if member not in family]:
                tracer.attach([pid, *late])
            for member in (*family, *late):
                observer.adopt(member)
            workload.begin()
            self.on_progress(_progress(tracer, observer, 0, False))
            summary = self._watch(workload, tracer, observer)
        # A call that has not returned yet.
        waiting.update(*map(procfs.calls_in_progress, workload.family()))
        seen = tracer.syscalls() | waiting
        launch = Launch((), environment, workdir if is_text(workdir) else "/").with_variables(variables)
        return Recording(
            draft_policy(observer, seen, None, launch, layout, self.exact, self.notes, self.earlier), summary
        )

    def _open_tracer(self, neighbour: int) -> Tracer:
        if self.tracer == "bcc":
            return BccTracer(neighbour)
        if self.tracer == "auto" and is_privileged():
            try:
                return BccTracer(neighbour)
            except LiteShieldError as error:
                self.notes.add(f"recorded with ptrace, which is slower, because {error.message}")
        return PtraceTracer()

    def _watch(self, workload: Started | Attached, tracer: Tracer, observer: Observer) -> Progress:
        started = reported = time.monotonic()
        interrupted = False
        try:
            while True:
                is_busy = _feed(tracer, observer)
                if workload.has_ended(tracer.reap()):
                    break
                received = signal.sigtimedwait(_HELD, 0 if is_busy else _POLL_SECONDS)
                if received and received.si_signo in _INTERRUPTS:
                    interrupted = True
                    workload.interrupt(received)
                elif received and received.si_signo in _REQUESTS:
                    workload.forward(received)
                if (now := time.monotonic()) - reported > _PROGRESS_SECONDS:
                    reported = now
                    self.on_progress(_progress(tracer, observer, now - started, interrupted))
        except BaseException:
            workload.abandon()
            raise
        tracer.close()
        while _feed(tracer, observer):
            pass
        workload.comment(self.notes)
        if lost := tracer.lost():
            other = "use --tracer ptrace, which makes the workload wait" if tracer.name == "bcc" else "use sudo"
            hint = f"record again with --append, or {other}"
            self.notes.add(f"{lost} events were lost, so the policy may lack files or connections", hint)
        return _progress(tracer, observer, time.monotonic() - started, interrupted)


def _feed(tracer: Tracer, observer: Observer) -> bool:
    is_busy = False
    for event in tracer.drain():
        observer.observe(event)
        is_busy = True
    return is_busy


def _progress(tracer: Tracer, observer: Observer, seconds: float, interrupted: bool) -> Progress:
    counts = len(tracer.syscalls()), len(observer.files.needs), len(observer.network), tracer.lost()
    return Progress(tracer.name, seconds, *counts, interrupted)


def _hold_signals() -> None:
    """The loop takes signals when it is ready. Interrupts stay held afterwards, so that none discards the recording."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, _HELD)
