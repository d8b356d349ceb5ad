"""Walks the call graph of a process, and keeps its syscall instructions and the ways into each piece of code.

The scanned files count whole. In a library, a function counts once reached code calls it or takes its address, or
data points to it. That covers indirect calls without knowing where each one goes.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from iced_x86 import Instruction, Mnemonic

from liteshield.profile.scan.elf import Image, Target
from liteshield.profile.scan.functions import Functions, continues, is_branch, is_call, is_padding
from liteshield.profile.scan.libraries import Process

_LEGACY_INTERRUPT = 0x80


class Location(NamedTuple):
    image: Image
    address: int


class Site(NamedTuple):
    """An instruction, and the start from which its function was decoded."""

    image: Image
    function: int
    address: int


class _Link(NamedTuple):
    """What one file means by one target. A large program makes a million calls, to far fewer targets."""

    image: Image
    locations: list[Location]
    entries: list[tuple[int, int]]
    """The function and the address of each instruction that enters it."""


class CallGraph:
    def __init__(self, process: Process, subjects: Sequence[Image]) -> None:
        self.syscalls: list[Site] = []
        self.legacy_calls: list[Site] = []
        """Uses of the 32-bit entry point."""
        self.address_taken: set[Location] = set()
        self.imports: dict[str, Image] = {}
        """Each symbol that reached code uses, and the first file that does."""
        self.exports: dict[str, list[Location]] = {}
        for image in reversed(process.images):
            self.exports |= {name: [Location(image, at) for at in found] for name, found in image.exports.items()}
        whole = [image for image in process.images if image in subjects or not image.unwound]
        self.functions = {image: Functions(image, guess_starts=image in whole) for image in process.images}
        self._pending = [Location(image, start) for image in whole for start in self.functions[image].starts]
        self._visited: set[Location] = set()
        self._links: dict[Image, dict[Target, _Link]] = {image: {} for image in process.images}
        self._links_to: dict[Location, list[_Link]] = defaultdict(list)
        if process.loader:
            self._pending.append(Location(process.loader, process.loader.entry))
        for image in process.images:
            for target in image.pointers:
                self._take_address(image, target)
        self._walk()

    def entries(self, location: Location) -> list[Site]:
        """The calls to an address, and what jumps or runs into it from another function."""
        return [Site(link.image, *entry) for link in self._links_to.get(location, ()) for entry in link.entries]

    def _walk(self) -> None:
        seen: set[Location] = set()
        while self._pending:
            image, address = location = self._pending.pop()
            if location in seen:
                continue
            seen.add(location)
            start = self.functions[image].start_of(address)
            self._visit(Location(image, start))
            # The unwind entry of a signal restorer starts a byte early, which can hide its first instruction.
            if address == start + 1:
                self._visit(location)

    def _visit(self, function: Location) -> None:
        if function not in self._visited:
            self._visited.add(function)
            if instructions := self.functions[function.image].decode(function.address):
                self._follow(function.image, instructions)

    def _follow(self, image: Image, instructions: Sequence[Instruction]) -> None:
        start, end = instructions[0].ip, instructions[-1].next_ip
        for instruction in [each for each in instructions if each.flow_control or each.is_ip_rel_memory_operand]:
            if destination := instruction.near_branch_target:
                if not start <= destination < end or is_call(instruction):
                    self._reach(image, destination).entries.append((start, instruction.ip))
            elif instruction.is_ip_rel_memory_operand:
                self._follow_reference(image, start, instruction)
            elif instruction.mnemonic == Mnemonic.SYSCALL:
                self.syscalls.append(Site(image, start, instruction.ip))
            elif instruction.mnemonic == Mnemonic.INT and instruction.immediate8 == _LEGACY_INTERRUPT:
                self.legacy_calls.append(Site(image, start, instruction.ip))
        last = next((instruction for instruction in reversed(instructions) if not is_padding(instruction)), None)
        # A call at the very end is to a function that never returns.
        if last is not None and continues(last) and not is_call(last):
            self._reach(image, end).entries.append((start, instructions[-1].ip))

    def _follow_reference(self, image: Image, function: int, instruction: Instruction) -> None:
        reference = instruction.ip_rel_memory_address
        if reference not in image.slots:
            if instruction.mnemonic == Mnemonic.LEA:
                self._take_address(image, reference)
        elif is_branch(instruction):
            self._reach(image, image.slots[reference]).entries.append((function, instruction.ip))
        else:
            self._take_address(image, image.slots[reference])

    def _take_address(self, image: Image, target: Target) -> None:
        self.address_taken.update(self._reach(image, target).locations)

    def _reach(self, image: Image, target: Target) -> _Link:
        links = self._links[image]
        if (link := links.get(target)) is None:
            link = links[target] = _Link(image, self._resolve(image, target), [])
            for location in link.locations:
                self._links_to[location].append(link)
        self._pending += link.locations
        return link

    def _resolve(self, image: Image, target: Target) -> list[Location]:
        if isinstance(target, int) and (slot := self.functions[image].stub_slot(target)) is not None:
            target = image.slots[slot]
        if isinstance(target, str):
            self.imports.setdefault(target, image)
        candidates = self.exports.get(target, []) if isinstance(target, str) else [Location(image, target)]
        return [location for location in candidates if location.image.code_at(location.address, 1)]
