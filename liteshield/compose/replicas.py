"""The replicas of one workload: which of them take clients, and how they are replaced without losing any."""

import itertools
from collections.abc import Callable, Collection

from liteshield.compose.definition import Definition, clash
from liteshield.compose.listeners import Listeners
from liteshield.compose.log_router import LogRouter
from liteshield.compose.member import Member
from liteshield.compose.settings import Settings
from liteshield.manager.protocol import WorkloadError
from liteshield.manager.server import all_of

_LONE_DRAIN_SECONDS = 1.0
"""New clients wait while a workload's only sandbox finishes with the old ones."""


class Replicas:
    def __init__(
        self, definition: Definition, settings: Settings, router: LogRouter, on_change: Callable[[], None]
    ) -> None:
        self.definition = definition
        """What all members are to have. Until `converge` has returned, some may have an earlier one."""
        self.members: list[Member] = []
        self.has_failed = False
        """Whether its last start failed, or was called off because another workload's did."""
        self.is_paused = False
        """Whether `compose stop` has stopped it."""
        self._settings = settings
        self._router = router
        self._on_change = on_change
        self._listeners = Listeners(definition.name, settings.state)
        self._is_expected_back = False
        self._has_served = False
        self._add_missing()

    @property
    def is_active(self) -> bool:
        return any(member.is_active for member in self.members)

    @property
    def is_done(self) -> bool:
        """Whether it is a job that has succeeded."""
        return all(member.definition.keys.job and member.is_ready() for member in self.members)

    def redefine(self, definition: Definition, stale: Collection[Member]) -> None:
        """Members that are to be replaced keep their definitions."""
        self.definition = definition
        for member in self.members:
            if member not in stale:
                member.redefine(definition)
        self._follow_members()

    def expect_back(self, is_expected: bool) -> None:
        """While it is, its sockets stay open even if no member runs."""
        self._is_expected_back = is_expected
        self._follow_members()

    async def until_ready(self, settled: bool = False) -> None:
        await all_of(member.until_ready(settled) for member in self.members)

    async def stop(self) -> None:
        await all_of(member.stop() for member in self.members)

    async def remove(self) -> None:
        await self.stop()
        for member in self.members:
            member.announce_removal()

    def rolls(self, stale: Collection[Member]) -> bool:
        """Whether old and new sandboxes can run side by side. Only `replicas` says that a program can bear that."""
        definitions = [self.definition, *(member.definition for member in stale)]
        ports = {port.host_endpoint: port for each in definitions for port, _ in each.plan.host_ports}
        clashes = any(clash(*pair) for pair in itertools.combinations(ports.values(), 2))
        return all(each.keys.replicas > 1 for each in definitions) and not clashes

    async def vacate(self, stale: Collection[Member]) -> None:
        """Stops those members, for a `converge` that follows."""
        await all_of(member.stop(drain=_LONE_DRAIN_SECONDS) for member in stale)

    async def converge(self, stale: Collection[Member]) -> None:
        """Replaces those members, and adds or removes others until there are as many as it should have.

        If this fails or is cancelled, a later call goes on from whatever it has left.
        """
        self.is_paused = False
        if self.rolls(stale):
            await self._roll(stale)
        else:
            await self.vacate(stale)
            self._renew_all(stale)
        self._add_missing()
        for member in self.members:
            if member.is_due:
                member.start()
        by_need = sorted(self.members, key=lambda member: (not member.is_ready(), member.number))
        for surplus in by_need[self.definition.keys.replicas :]:
            await self._retire(surplus, by_need[0])
        await self.until_ready()

    async def restore_as_done(self) -> None:
        """For a job that had succeeded under the definition to which it has been set back."""
        await self.stop()
        self.is_paused = False
        self._renew_all(self.members)
        self.members[0].count_as_done()

    async def _roll(self, stale: Collection[Member]) -> None:
        # Those that serve nobody go first.
        waiting = sorted(stale, key=Member.is_ready)
        while waiting:
            fresh = [member for member in self.members if member not in waiting]
            old = waiting.pop(0)
            if len(fresh) >= self.definition.keys.replicas:
                if old.is_ready():
                    await all_of(member.until_ready(settled=True) for member in fresh)
                await self._retire(old, fresh[0])
            elif old.is_active:
                await self._replace(old)
            else:
                self._renew(old).start()

    async def _replace(self, old: Member) -> None:
        new = self._add()
        new.start()
        try:
            await new.until_ready(settled=True)
        except WorkloadError:
            await self._retire(new, old)
            raise
        await self._retire(old, new)
        new.inherit_starts(old)

    def _renew_all(self, ended: Collection[Member]) -> None:
        """Those for which the definition has no place are dropped."""
        kept = [member for member in self.members if member not in ended]
        for member in list(ended):
            if len(kept) < self.definition.keys.replicas:
                kept.append(self._renew(member))
            else:
                self.members.remove(member)
                member.leave_to(kept[0])

    def _add(self, number: int | None = None) -> Member:
        taken = {member.number for member in self.members}
        number = number or next(each for each in itertools.count(1) if each not in taken)
        member = Member(self.definition, number, self._settings, self._router, self._listeners, self._follow_members)
        self.members = sorted([*self.members, member], key=lambda each: each.number)
        return member

    def _add_missing(self) -> None:
        while len(self.members) < self.definition.keys.replicas:
            self._add()

    def _renew(self, ended: Member) -> Member:
        """The member itself under the present definition, or if that gives it another name, one in its place."""
        if ended.name == self.definition.replica_name(ended.number):
            ended.redefine(self.definition)
            ended.is_due = True
            return ended
        self.members.remove(ended)
        successor = self._add(ended.number)
        ended.leave_to(successor)
        successor.inherit_starts(ended)
        return successor

    async def _retire(self, member: Member, heir: Member) -> None:
        await member.stop(drain=member.definition.keys.stop_timeout)
        self.members.remove(member)
        member.leave_to(heir)

    def _follow_members(self) -> None:
        self._share_clients()
        wanted = [member.definition for member in self.members if member.is_active]
        wanted += [self.definition] if self._is_expected_back else []
        if wanted:
            self._listeners.keep_only([port for each in wanted for port, _ in each.plan.host_ports])
        else:
            self._listeners.close()
            self._has_served = False
        self._on_change()

    def _share_clients(self) -> None:
        """Those that are ready get them. If none is, all get them, since being reached may be what they wait for.

        But clients of a workload that has served before are left waiting while it starts again.
        """
        present = [member for member in self.members if member.can_take_clients]
        ready = [member for member in present if member.is_ready(settled=True)]
        self._has_served |= bool(ready)
        chosen = ready or [member for member in present if not (self._has_served and member.is_warming_up)]
        for member in self.members:
            if member.sandbox and member in chosen:
                member.sandbox.admit_clients(chosen.index(member), len(chosen))
            elif member.sandbox:
                member.sandbox.withdraw()
