"""Traces the number of each syscall backwards from its instruction, along every path, to the constants that set it.

A number that arrives as an argument is traced on into each caller. That resolves syscall(3), libc's cancellation
points and Go's wrappers without knowing any of them by name.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from iced_x86 import Instruction, Register

from liteshield.profile.scan.functions import continues, is_branch, is_call, is_padding
from liteshield.profile.scan.operands import Storage, sources
from liteshield.profile.scan.reachability import CallGraph, Location, Site

# A loop that pushes would move a slot for ever.
_MAX_FRAME = 1 << 16
_RED_ZONE = 128


@dataclass
class Numbers:
    found: set[int] = field(default_factory=set)
    computed: set[Site] = field(default_factory=set)
    """Where a number comes from memory or arithmetic."""
    indirect: set[Site] = field(default_factory=set)
    """Functions that take a number, and have callers that cannot be seen."""


class _Flow:
    """The ways between the instructions of one function."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.at = {instruction.ip: instruction for instruction in instructions}
        self.before: dict[int, list[int]] = defaultdict(list)
        self.switches = []
        live = True
        for instruction in instructions:
            # Padding after a jump leads nowhere, unless something jumps to it.
            live = live or not is_padding(instruction) or instruction.ip in self.before
            if is_branch(instruction) and not is_call(instruction):
                if instruction.near_branch_target:
                    self.before[instruction.near_branch_target].append(instruction.ip)
                elif not instruction.is_ip_rel_memory_operand:
                    self.switches.append(instruction.ip)
            live = live and continues(instruction)
            if live:
                self.before[instruction.next_ip].append(instruction.ip)


class _Tracer:
    def __init__(self, graph: CallGraph) -> None:
        self.numbers = Numbers()
        self._graph = graph
        self._flows: dict[Location, _Flow] = {}

    def trace(self) -> Numbers:
        pending = [(site, Storage(Register.RAX)) for site in self._graph.syscalls]
        seen = set(pending)
        while pending:
            for earlier in self._step_back(*pending.pop()):
                if earlier not in seen:
                    seen.add(earlier)
                    pending.append(earlier)
        return self.numbers

    def _flow(self, site: Site) -> _Flow:
        function = Location(site.image, site.function)
        if function not in self._flows:
            self._flows[function] = _Flow(self._graph.functions[site.image].decode(site.function))
        return self._flows[function]

    def _step_back(self, site: Site, storage: Storage) -> Iterator[tuple[Site, Storage]]:
        """From the value in `storage` just before `site`, to the same before each instruction that leads there."""
        flow, location = self._flow(site), Location(site.image, site.address)
        entries = self._graph.entries(location)
        local = flow.before.get(site.address, [])
        if location in self._graph.address_taken or (site.address == site.function and not entries):
            if self._is_function(location):
                self.numbers.indirect.add(site)
        elif not local and not entries:
            local = flow.switches
        for address in local:
            yield from self._through(site._replace(address=address), storage)
        for entry in entries:
            if not is_call(self._flow(entry).at[entry.address]):
                yield from self._through(entry, storage)
            elif storage.register == Register.RSP and storage.offset is not None:
                yield entry, Storage(Register.RSP, storage.offset - 8)
            else:
                yield entry, storage

    def _is_function(self, location: Location) -> bool:
        """Calls pass over a linkage stub, and nothing runs the byte before a signal restorer."""
        is_stub = self._graph.functions[location.image].stub_slot(location.address) is not None
        return not is_stub and Location(location.image, location.address + 1) not in self._graph.address_taken

    def _through(self, site: Site, storage: Storage) -> Iterator[tuple[Site, Storage]]:
        for source in sources(self._flow(site).at[site.address], storage):
            if isinstance(source, int):
                self.numbers.found.add(source)
            elif source is None or abs(source.offset or 0) > _MAX_FRAME:
                self.numbers.computed.add(site)
            # Nothing lives below the red zone, so such a path runs on from a call that never returns.
            elif source.register != Register.RSP or (source.offset or 0) >= -_RED_ZONE:
                yield site, source


def trace_numbers(graph: CallGraph) -> Numbers:
    return _Tracer(graph).trace()
