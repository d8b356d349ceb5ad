"""The workloads of a composition together: starting and stopping them in order, and changing over to a new file."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping

from liteshield.compose.definition import Definition
from liteshield.compose.log_router import LogRouter
from liteshield.compose.member import Member
from liteshield.compose.settings import Settings
from liteshield.manager.protocol import WorkloadError, unknown_workload
from liteshield.manager.updates import RestartNeeded

Report = Callable[[str, str], None]
"""Is told a workload's name, and what is being done about it."""


class Group:
    """Its callers take turns: only `stop_all` may begin while another method waits."""

    def __init__(self, settings: Settings, router: LogRouter) -> None:
        self.members: dict[str, Member] = {}
        self._settings = settings
        self._router = router
        self._unstarted: set[str] = set()
        """Those whose last start failed, or was called off because another's did."""

    @property
    def definitions(self) -> dict[str, Definition]:
        return {name: member.definition for name, member in self.members.items()}

    def find(self, name: str) -> Member:
        if name not in self.members:
            raise unknown_workload(name, self.members)
        return self.members[name]

    async def start_all(self, definitions: Mapping[str, Definition]) -> None:
        self._adopt(definitions)
        await self._start(self.members)

    async def stop_all(self) -> None:
        await self._stop(self.members)

    def kill_all(self) -> None:
        for member in self.members.values():
            member.kill()

    async def until_ready(self) -> None:
        await _all(member.until_ready(settled=True) for member in self.members.values())

    async def restart(self, names: Collection[str]) -> None:
        for name in names:
            self.find(name)
        await self._stop(names)
        await self._start(names, despite_others=True)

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

    async def reload(self, definitions: Mapping[str, Definition], report: Report) -> None:
        """If a workload fails under its new definition, all go back to the old ones."""
        previous = self.definitions
        try:
            await self._change_to(definitions, report)
        except WorkloadError as error:
            try:
                await self._change_to(previous, lambda name, action: report(name, f"rolling back: {action}"))
            except WorkloadError as second:
                error.message += f"; with the previous definitions back in place, {second.message}"
            else:
                error.message += "; the previous definitions are back in place"
            raise error from None

    async def _change_to(self, definitions: Mapping[str, Definition], report: Report) -> None:
        removed = [name for name in self.members if name not in definitions]
        added = [name for name in definitions if name not in self.members]
        restarted, rechecked = [], []
        for name in removed:
            report(name, "removed")
        for name in added:
            report(name, "added")
        for name, definition in definitions.items():
            if member := self.members.get(name):
                if cause := self._revise(member, definition, report):
                    report(name, f"restarted, because {cause}")
                    restarted.append(name)
                elif member.is_active and member.definition.keys.healthcheck != definition.keys.healthcheck:
                    rechecked.append(member)
        # All stop before any starts, since a port may pass from one workload to another.
        await self._stop([*removed, *restarted])
        self._adopt(definitions)
        await self._start([*added, *restarted])
        await _all(member.until_ready() for member in rechecked)

    def _revise(self, member: Member, definition: Definition, report: Report) -> str | None:
        """Applies the definition's policy to the running sandbox, or says why that takes a restart."""
        sandbox, earlier = member.sandbox, member.definition
        if member.name in self._unstarted and not member.status.ready:
            return "its last start failed"
        if earlier.keys.job != definition.keys.job:
            return "`job` changes"
        if sandbox and sandbox.secrets_changed(self._settings.environment):
            return "a secret has another value"
        if earlier.meaning != definition.meaning:
            if sandbox is None:
                return "its policy changes"
            try:
                sandbox.update(definition.plan)
            except RestartNeeded as obstacle:
                return str(obstacle)
            # At once: if it ends while others are still being stopped, it must not come back under the old policy.
            member.definition = dataclasses.replace(earlier, plan=definition.plan, meaning=definition.meaning)
        elif sandbox:
            # So that denials cite the lines as they are now. Only an audit needs to know of all other workloads.
            peer_socket = definition.plan.peer_socket if self._settings.audit else sandbox.plan.peer_socket
            with contextlib.suppress(RestartNeeded):
                sandbox.update(dataclasses.replace(definition.plan, peer_socket=peer_socket))
        if (earlier.meaning, earlier.lifecycle) != (definition.meaning, definition.lifecycle):
            report(member.name, "updated without a restart")
        return None

    def _adopt(self, definitions: Mapping[str, Definition]) -> None:
        members = {}
        for name, definition in definitions.items():
            members[name] = self.members.get(name) or Member(definition, self._settings, self._router)
            members[name].redefine(definition)
        self.members = members

    async def _start(self, names: Collection[str], despite_others: bool = False) -> None:
        """Each starts once those that it depends on are ready: with `despite_others`, those among `names`."""
        started = {name: asyncio.Event() for name in names}
        self._unstarted.update(started)

        async def start(member: Member) -> None:
            for other in member.definition.keys.depends_on:
                if other in started:
                    await started[other].wait()
                elif not despite_others:
                    await self.members[other].until_ready()
            member.start()
            await member.until_ready()
            started[member.name].set()

        await _all(start(self.members[name]) for name in started)
        await _all(self.members[name].until_ready(settled=True) for name in started)
        self._unstarted.difference_update(started)

    async def _stop(self, names: Iterable[str]) -> None:
        """Each stops as soon as those that depend on it have."""
        stopped = {name: asyncio.Event() for name in self.members}
        dependants: dict[str, list[str]] = {name: [] for name in self.members}
        for name, member in self.members.items():
            for other in member.definition.keys.depends_on:
                dependants[other].append(name)
        chosen = set(names)

        async def stop(name: str) -> None:
            for other in dependants[name]:
                await stopped[other].wait()
            if name in chosen:
                await self.members[name].stop()
            stopped[name].set()

        await _all(map(stop, stopped))


async def _all(jobs: Iterable[Awaitable[None]]) -> None:
    """The first failure cancels the rest."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
