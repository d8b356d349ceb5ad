"""The workloads of a composition together: starting and stopping them in order, and changing over to a new file."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping

from liteshield.compose.definition import Definition, contend
from liteshield.compose.log_router import LogRouter
from liteshield.compose.member import Member
from liteshield.compose.replicas import Replicas
from liteshield.compose.revision import revise
from liteshield.compose.settings import Settings
from liteshield.manager.protocol import WorkloadError, unknown_workload
from liteshield.manager.server import all_of

Report = Callable[[str, str], None]
"""Is told a workload's name, and what is being done about it."""
Stale = Mapping[str, Collection[Member]]
"""The workloads that are to be started or changed, each with the members that are to be replaced."""


class Group:
    """Its callers take turns: only `stop_all` may begin while another method waits."""

    def __init__(self, settings: Settings, router: LogRouter) -> None:
        self.workloads: dict[str, Replicas] = {}
        self.changed = asyncio.Event()
        """Set whenever a member's state changes."""
        self._settings = settings
        self._router = router

    @property
    def definitions(self) -> dict[str, Definition]:
        return {name: workload.definition for name, workload in self.workloads.items()}

    @property
    def members(self) -> list[Member]:
        return [member for workload in self.workloads.values() for member in workload.members]

    @property
    def has_finished(self) -> bool:
        return not any(workload.is_active or workload.is_paused for workload in self.workloads.values())

    def find(self, name: str) -> Replicas:
        if name not in self.workloads:
            raise unknown_workload(name, self.workloads)
        return self.workloads[name]

    def find_members(self, name: str) -> list[Member]:
        """`name` is a workload's, or a replica's."""
        if found := [member for member in self.members if name in (member.name, member.definition.name)]:
            return found
        raise unknown_workload(name, [*self.workloads, *(member.name for member in self.members)])

    async def start_all(self, definitions: Mapping[str, Definition]) -> None:
        self._adopt(definitions, {})
        await self._converge(dict.fromkeys(definitions, ()))

    async def stop_all(self) -> None:
        await self._in_stopping_order(self.workloads, Replicas.stop)

    def kill_all(self) -> None:
        for member in self.members:
            member.kill()

    async def until_ready(self) -> None:
        await all_of(workload.until_ready(settled=True) for workload in self.workloads.values())

    async def stop(self, names: Collection[str]) -> None:
        for workload in [self.find(name) for name in names]:
            workload.is_paused |= workload.is_active
        await self._in_stopping_order(names, Replicas.stop)

    async def start(self, names: Collection[str]) -> None:
        """Starts what has ended of those, and what is not ready of those that they depend on. No job that is done."""
        needed = {self.find(name).definition.name for name in names}
        stale = {}
        for name, workload in reversed(self.workloads.items()):
            if name in needed:
                needed.update(workload.definition.keys.depends_on)
                ended = [each for each in workload.members if not each.is_active]
                if ended and not workload.is_done and (name in names or not all(map(Member.is_ready, ended))):
                    stale[name] = ended
        await self._converge(stale)

    async def restart(self, names: Collection[str]) -> None:
        stale = {name: list(self.find(name).members) for name in names}
        with self._keeping_sockets():
            await self._vacate(stale, [name for name in stale if not self.workloads[name].rolls(stale[name])])
            await self._converge(stale, despite_others=True)

    def differences(self, definitions: Mapping[str, Definition]) -> list[str]:
        """The workloads that a reload would touch."""
        old = self.definitions
        return [
            name
            for name in old | dict(definitions)
            if name not in old
            or name not in definitions
            or (old[name].meaning, old[name].lifecycle) != (definitions[name].meaning, definitions[name].lifecycle)
        ]

    async def reload(self, definitions: Mapping[str, Definition], report: Report, skips_jobs: bool = False) -> None:
        """If a workload fails under its new definition, all go back to the old ones."""
        previous = self.definitions
        skipped = [name for name, definition in definitions.items() if skips_jobs and definition.keys.job]
        done = [name for name, workload in self.workloads.items() if workload.is_done]
        with self._keeping_sockets():
            try:
                await self._change_to(definitions, report, skipped)
            except WorkloadError as error:
                try:
                    await self._change_to(previous, lambda name, text: report(name, f"rolling back: {text}"), done)
                except WorkloadError as second:
                    error.message += f"; with the previous definitions back in place, {second.message}"
                else:
                    error.message += "; the previous definitions are back in place"
                raise error from None

    @contextlib.contextmanager
    def _keeping_sockets(self) -> Iterator[None]:
        for workload in self.workloads.values():
            workload.expect_back(True)
        try:
            yield
        finally:
            for workload in self.workloads.values():
                workload.expect_back(False)

    async def _change_to(
        self, definitions: Mapping[str, Definition], report: Report, done: Collection[str] = ()
    ) -> None:
        """`done` are jobs that need not run again: an old migration is not to meet a newer one's data."""
        removed = [name for name in self.workloads if name not in definitions]
        for name in removed:
            report(name, "removed")
            self.workloads[name].expect_back(False)
        stale: dict[str, Collection[Member]] = {}
        rechecked: list[Member] = []
        for name, definition in definitions.items():
            if name in done:
                continue
            if not (workload := self.workloads.get(name)):
                report(name, "added")
                stale[name] = ()
                continue
            revision = revise(workload, definition, self._settings)
            if revision.action:
                report(name, revision.action)
            if revision.takes_starts_or_stops:
                stale[name] = revision.stale
            elif workload.definition.keys.healthcheck != definition.keys.healthcheck:
                rechecked += [member for member in workload.members if member.is_active]
        await self._in_stopping_order(removed, Replicas.remove)
        self._adopt(definitions, stale)
        for name in done:
            await self.workloads[name].restore_as_done()
        await self._vacate(stale, [name for name in stale if self._is_in_the_way(name, stale)])
        await self._converge(stale)
        await all_of(member.until_ready() for member in rechecked)

    def _is_in_the_way(self, name: str, stale: Stale) -> bool:
        """Whether it must stop before its turn, since something such as a port passes to another workload."""
        others = [self.workloads[other].definition for other in stale if other != name]
        return any(contend(member.definition, other) for member in stale[name] for other in others)

    def _adopt(self, definitions: Mapping[str, Definition], stale: Stale) -> None:
        workloads = {}
        for name, definition in definitions.items():
            workload = self.workloads.get(name) or Replicas(definition, self._settings, self._router, self.changed.set)
            workload.redefine(definition, stale.get(name, ()))
            workloads[name] = workload
        self.workloads = workloads

    async def _vacate(self, stale: Stale, names: Collection[str]) -> None:
        await self._in_stopping_order(names, lambda workload: workload.vacate(stale[workload.definition.name]))

    async def _converge(self, stale: Stale, despite_others: bool = False) -> None:
        """Each has its turn once those that it depends on are ready: with `despite_others`, those among `stale`.

        Until then it goes on as it was, so a job that fails leaves its dependants untouched.
        """
        passed = {name: asyncio.Event() for name in self.workloads}

        async def take_turn(name: str, workload: Replicas) -> None:
            for other in workload.definition.keys.depends_on:
                await passed[other].wait()
                if name in stale and other not in stale and not despite_others:
                    await self.workloads[other].until_ready()
            if name in stale:
                await workload.converge(stale[name])
            passed[name].set()

        chosen = [self.workloads[name] for name in stale]
        for workload in chosen:
            workload.has_failed = True
        await all_of(take_turn(*entry) for entry in self.workloads.items())
        await all_of(workload.until_ready(settled=True) for workload in chosen)
        for workload in chosen:
            workload.has_failed = False

    async def _in_stopping_order(self, names: Collection[str], stop: Callable[[Replicas], Awaitable[None]]) -> None:
        """Each stops as soon as those that depend on it have."""
        stopped = {name: asyncio.Event() for name in self.workloads}
        dependants: dict[str, list[str]] = {name: [] for name in self.workloads}
        for name, workload in self.workloads.items():
            for other in workload.definition.keys.depends_on:
                dependants[other].append(name)
        chosen = set(names)

        async def take_turn(name: str) -> None:
            for other in dependants[name]:
                await stopped[other].wait()
            if name in chosen:
                await stop(self.workloads[name])
            stopped[name].set()

        await all_of(map(take_turn, stopped))
