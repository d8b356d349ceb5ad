"""One replica of a workload under supervision: it is started, watched, started again and stopped."""

import asyncio
import contextlib
import dataclasses
import os
import signal
import time
from collections.abc import Callable

from liteshield.compose import logs
from liteshield.compose.definition import Definition
from liteshield.compose.health import Failure, check_health, pause_after
from liteshield.compose.listeners import Listeners, own_peer_socket
from liteshield.compose.log_router import Content, LogRouter
from liteshield.compose.scratch import scratch_folders
from liteshield.compose.settings import Settings
from liteshield.errors import LiteShieldError
from liteshield.manager.control_block import Counts, Outcome
from liteshield.manager.protocol import Health, Message, Phase, Status, WorkloadError
from liteshield.manager.sandbox import Sandbox
from liteshield.manager.server import readable
from liteshield.manager.usage import Usage

_FIRST_DELAY = 0.1
_LONGEST_DELAY = 30.0
_STABLE_AFTER = 10.0
"""A run of this many seconds sets the delay back."""
_SETTLED_AFTER = 0.25
"""With no health check, a workload must last this long for its start to count as a success."""
_WARM_UP = 10.0
"""After this many seconds, a workload that is still starting gets clients if no other replica can take them."""
_DRAIN_PAUSE = 0.02
_RETRIES_AT_START = 3
_FAILED = 125


def restart_delay(quick_ends: int) -> float:
    """The pause after a run that follows `quick_ends` short ones."""
    return float(min(_FIRST_DELAY * 2 ** min(quick_ends, 32), _LONGEST_DELAY))


class Member:
    def __init__(
        self,
        definition: Definition,
        number: int,
        settings: Settings,
        router: LogRouter,
        listeners: Listeners,
        on_change: Callable[[], None],
    ) -> None:
        self.definition = definition
        self.number = number
        self.name = definition.replica_name(number)
        self.is_active = False
        """Whether it runs, or will by itself."""
        self.is_due = True
        """Whether it has yet to be started under its definition."""
        self.sandbox: Sandbox | None = None
        self._settings = settings
        self._router = router
        self._listeners = listeners
        self._on_change = on_change
        self._phase: Phase = "waiting"
        self._health: Health = "none"
        self._failure: Failure | None = None
        self._outcome: Outcome | None = None
        self._starts = 0
        self._counts = Counts()
        """Of the runs that have ended."""
        self._inherited_starts = self._inherited_denials = 0
        self._drain_ends: float | None = None
        """Only for a run that another is to follow."""
        self._is_warm = False
        self._is_settled = False
        self._was_healthy = False
        self._was_stopped = False
        self._stop_asked = asyncio.Event()
        self._end_asked = asyncio.Event()
        """Of the present run: by a stop, or by a check that restarts."""
        self._changed = asyncio.Event()
        self._life: asyncio.Task[None] | None = None
        self._checking: asyncio.Task[None] | None = None
        logs.log_file(settings.state.logs, self.name).create()
        self._announce()

    @property
    def is_running(self) -> bool:
        return self.sandbox is not None and self._phase != "waiting"

    @property
    def is_stopping(self) -> bool:
        return self.is_active and self._stop_asked.is_set()

    @property
    def can_take_clients(self) -> bool:
        return self.sandbox is not None and self._phase in ("running", "stopping") and self._drain_ends is None

    @property
    def is_warming_up(self) -> bool:
        is_starting = self._health == "starting" or (self._health == "none" and not self._is_settled)
        return is_starting and not self._is_warm

    @property
    def status(self) -> Status:
        return Status(
            name=self.name,
            workload=self.definition.name,
            state=self._phase,
            health=self._health,
            pid=self.sandbox.pid if self.sandbox else None,
            restarts=max(self._starts - 1, 0),
            exit_code=self._outcome.exit if self._outcome else None,
            reason=self._outcome.reason if self._outcome else None,
            limits=tuple(self._outcome.limits) if self._outcome else (),
            ports=[str(port) for port, _ in self.definition.plan.publish],
            ready=self.is_ready(settled=False),
            stopped=self._phase == "exited" and self._was_stopped,
            stop_timeout=self.definition.keys.stop_timeout,
        )

    def row(self) -> Message:
        """For `ps`. Restarts and denials go on from those of the replicas whose place it has taken."""
        usage, counts = self.usage(), self.counts()
        return {
            **dataclasses.asdict(self.status),
            **usage._asdict(),
            "restarts": max(self._inherited_starts + self._starts - 1, 0),
            "denials": self._inherited_denials + counts.denials.total(),
            "connections": counts.open_connections,
        }

    def usage(self) -> Usage:
        """Of the present run."""
        return self.sandbox.usage() if self.sandbox else Usage(0.0, 0)

    def counts(self) -> Counts:
        """Of all its runs."""
        return self._counts.followed_by(self.sandbox.counts() if self.sandbox else Counts())

    def leave_to(self, heir: "Member") -> None:
        """For one that has ended, and is no longer a replica."""
        heir._inherited_denials += self._inherited_denials + self._counts.denials.total()
        self.announce_removal()

    def announce_removal(self) -> None:
        """However it ended, it then no longer counts as failed for an attached `up`."""
        self._router.status(dataclasses.replace(self.status, stopped=True))

    def inherit_starts(self, earlier: "Member") -> None:
        self._inherited_starts += earlier._inherited_starts + earlier._starts

    def count_as_done(self) -> None:
        self._outcome = Outcome(0, "exit")
        self._was_stopped = self.is_due = False
        self._announce("exited")

    def start(self) -> None:
        assert not self.is_active
        self.is_active, self.is_due = True, False
        self._stop_asked.clear()
        self._phase = "waiting"
        self._router.begin(self.name)
        self._life = asyncio.create_task(self._live())

    async def stop(self, drain: float | None = None) -> None:
        """Returns once it has ended. Cancelling this does not call the stop off.

        With `drain` it takes no further clients, and has that long to finish with the others before its signal.
        """
        if drain is not None or self._drain_ends is not None:
            self._drain_ends = time.monotonic() + (drain or 0)
        self._stop_asked.set()
        self._end_asked.set()
        await self.until_ended()

    async def until_ended(self) -> None:
        if self._life:
            await asyncio.shield(self._life)

    def kill(self) -> None:
        self._stop_asked.set()
        self._end_asked.set()
        if self.sandbox:
            self.sandbox.signal(signal.SIGKILL)

    def running_sandbox(self) -> Sandbox:
        if self.sandbox is None or not self.is_running:
            raise LiteShieldError(
                f"{self.name} is not running", f"start it with `compose start {self.definition.name}`"
            )
        return self.sandbox

    def redefine(self, definition: Definition) -> None:
        """Takes effect at the next start, except for the keys that only the supervisor reads."""
        check_changes = definition.keys.healthcheck != self.definition.keys.healthcheck
        self.definition = definition
        if check_changes and self._phase == "running":
            self._begin_checks()
            self._announce()

    def note(self, text: str) -> None:
        self._router.note(self.name, text)

    async def until_ready(self, settled: bool = False) -> None:
        """Raises `WorkloadError` once it is clear that the workload will not be."""
        earlier_starts = self._starts
        while not self.is_ready(settled):
            if self._health == "unhealthy":
                assert self._failure
                raise self._error(f"{self.name} is unhealthy: its check {self._failure.cause}")
            if not self.is_active and (self._was_stopped or not self._outcome):
                raise self._error(
                    f"{self.name} is not running", f"start it with `compose start {self.definition.name}`"
                )
            if self._phase == "exited":
                when = " before it was healthy" if self._needed_health() else ""
                kind = "the job " if self.definition.keys.job else ""
                raise self._error(f"{kind}{self.name} {self._ending()}{when}")
            if self._phase == "restarting" and self._starts - earlier_starts >= _RETRIES_AT_START:
                raise self._error(f"{self.name} keeps ending: last it {self._ending()}")
            await self._changed.wait()

    def is_ready(self, settled: bool = False) -> bool:
        if self.definition.keys.job:
            return self._phase == "exited" and not self._was_stopped and bool(self._outcome and self._outcome.exit == 0)
        if self._phase == "running":
            return self._health == "healthy" or (self._health == "none" and (self._is_settled or not settled))
        has_ended = self._phase == "restarting" or (self._phase == "exited" and not self._was_stopped)
        return has_ended and bool(self._outcome and self._outcome.exit == 0) and not self._needed_health()

    def _needed_health(self) -> bool:
        return self.definition.keys.healthcheck is not None and not self._was_healthy

    def _error(self, message: str, hint: str = "") -> WorkloadError:
        evidence = {f"the last lines of {self.name}": self._router.recent(self.name)}
        hint = hint or f"see `compose logs {self.name}`, and fix the workload or its policy"
        if self._health == "unhealthy" and self._failure:
            evidence["its last health check"] = list(self._failure.output)
            hint = "fix the workload or its check; for one that is slow to start, raise retries or start_period"
        return WorkloadError(message, hint, self.definition.origin, evidence)

    def _ending(self) -> str:
        assert self._outcome
        cause = "" if self._outcome.reason == "exit" else f" ({self._outcome.reason})"
        limits = f", having met its limit on {' and '.join(self._outcome.limits)}" if self._outcome.limits else ""
        return f"exited with {self._outcome.exit}{cause}{limits}"

    def _announce(self, phase: Phase | None = None) -> None:
        self._phase = phase or self._phase
        self._on_change()
        self._router.status(self.status)
        self._changed.set()
        self._changed = asyncio.Event()

    async def _live(self) -> None:
        quick_ends, earlier_starts = 0, self._starts
        while not self._stop_asked.is_set():
            began = time.monotonic()
            self._outcome = await self._run()
            self._health = "none"
            if not self._starts_again(self._outcome, self._starts - earlier_starts):
                self.note(self._ending())
                break
            if time.monotonic() - began >= _STABLE_AFTER:
                quick_ends = 0
            delay = restart_delay(quick_ends)
            quick_ends += 1
            self.note(f"{self._ending()}; restarting in {delay:g} s")
            self._announce("restarting")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._stop_asked.wait()
        self._was_stopped = self._stop_asked.is_set()
        self.is_active = False
        self._announce("exited" if self._outcome else "waiting")

    def _starts_again(self, outcome: Outcome, tries: int) -> bool:
        if self._stop_asked.is_set() or (self.definition.keys.job and tries > _RETRIES_AT_START):
            return False
        policy = self.definition.keys.restart
        return self._end_asked.is_set() or policy == "always" or (policy == "on-failure" and outcome.exit != 0)

    async def _run(self) -> Outcome:
        self._end_asked.clear()
        self._starts += 1
        self._is_settled = self._is_warm = self._was_healthy = False
        self._drain_ends = None
        self._failure = None
        async with contextlib.AsyncExitStack() as resources:
            try:
                sandbox = await self._launch(resources)
            except (LiteShieldError, OSError) as error:
                self._router.note(self.name, str(error), "err")
                return Outcome(_FAILED, "error", ())
            self.sandbox = sandbox
            stopper = asyncio.create_task(self._stop_when_asked(sandbox))
            try:
                await self._attend(sandbox)
            except OSError as error:
                self.note(f"cannot be supervised, so it is killed: {error.strerror}")
            finally:
                stopper.cancel()
                await self._end_checks()
                self.sandbox = None
                outcome = sandbox.close()
                self._counts = self._counts.followed_by(sandbox.counts())
            return outcome

    async def _launch(self, resources: contextlib.AsyncExitStack) -> Sandbox:
        def pipe(content: Content) -> int:
            return resources.enter_context(self._router.pipe(self.name, content)).writer

        plan, settings = self.definition.plan, self._settings
        folders = scratch_folders(plan, self.name, settings.state, settings.host_user, self.note)
        scratch = await resources.enter_async_context(folders)
        reception = self._listeners.reception(plan, resources.enter_context(own_peer_socket(settings.state)))
        with open(os.devnull, "rb") as nothing:
            return Sandbox(
                plan,
                stdin=nothing.fileno(),
                stdout=pipe("out"),
                stderr=(errors := pipe("err")),
                environment=settings.environment,
                events=resources.enter_context(self._router.events(self.name)),
                host_user=settings.host_user,
                scratch=scratch,
                log=errors,
                reception=reception,
            )

    async def _attend(self, sandbox: Sandbox) -> None:
        await readable(sandbox.ready_fd)
        if sandbox.wait_ready(0) and not self._stop_asked.is_set():
            self._begin_checks()
            self._announce("running")
        loop = asyncio.get_running_loop()
        timers = [loop.call_later(_SETTLED_AFTER, self._settle)]
        if self._health == "starting":
            timers.append(loop.call_later(_WARM_UP, self._warm))
        await readable(sandbox.exit_fd)
        for timer in timers:
            timer.cancel()

    def _warm(self) -> None:
        self._is_warm = True
        self._on_change()

    def _settle(self) -> None:
        self._is_settled = True
        self._announce()

    async def _stop_when_asked(self, sandbox: Sandbox) -> None:
        await self._end_asked.wait()
        keys = self.definition.keys
        self._announce("stopping")
        await self._end_checks()
        await self._drain(sandbox)
        sandbox.signal(keys.stop_signal)
        await asyncio.sleep(keys.stop_timeout)
        self.note(f"still running {keys.stop_timeout:g} s after {keys.stop_signal.name}, so it is killed")
        sandbox.signal(signal.SIGKILL)

    async def _drain(self, sandbox: Sandbox) -> None:
        while self._drain_ends and time.monotonic() < self._drain_ends and sandbox.has_clients():
            await asyncio.sleep(_DRAIN_PAUSE)

    def _begin_checks(self) -> None:
        if self._checking:
            self._checking.cancel()
        has_check = self.definition.keys.healthcheck is not None
        self._health = "starting" if has_check else "none"
        self._is_warm = self._phase == "running"
        self._checking = asyncio.create_task(self._keep_checking()) if has_check else None

    async def _end_checks(self) -> None:
        if self._checking:
            self._checking.cancel()
            await asyncio.wait([self._checking])

    async def _keep_checking(self) -> None:
        check, sandbox = self.definition.keys.healthcheck, self.sandbox
        assert check
        assert sandbox
        counted_from = time.monotonic() + check.start_period
        failures = passes = 0
        while True:
            self._failure = await check_health(self.definition, sandbox, self._router)
            passes = 0 if self._failure else passes + 1
            if self._failure is None:
                failures = 0
                self._was_healthy = True
                self._set_health("healthy")
            elif self._health == "healthy" or time.monotonic() >= counted_from:
                failures += 1
                if failures == check.retries:
                    self.note(f"unhealthy: its check {self._failure.cause}")
                    self._set_health("unhealthy")
                    if check.restart:
                        self._drain_ends = time.monotonic()
                        self._end_asked.set()
            await asyncio.sleep(pause_after(check, passes))

    def _set_health(self, health: Health) -> None:
        if health != self._health:
            self._health = health
            self._announce()
