"""Walks the call graph of a process, and keeps its syscall instructions and the ways into each piece of code.

The scanned files count whole. In a library, a function counts once reached code calls it or takes its address, or
data points to it. That covers indirect calls without knowing where each one goes.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from liteshield.profile.scan.elf import Image, Target
from liteshield.profile.scan.functions import Functions, Instruction
from liteshield.profile.scan.libraries import Process


class Location(NamedTuple):
    image: Image
    address: int


class Site(NamedTuple):
    """An instruction, and the start from which its function was decoded."""

    image: Image
    function: int
    address: int


class CallGraph:
    def __init__(self, process: Process, subjects: Sequence[Image]) -> None:
        self.syscalls: list[Site] = []
        self.legacy_calls: list[Site] = []
        """Uses of the 32-bit entry point."""
        self.entries: dict[Location, list[Site]] = defaultdict(list)
        """The calls to an address, and what jumps or runs into it from another function."""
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
        if process.loader:
            self._pending.append(Location(process.loader, process.loader.entry))
        for image in process.images:
            for target in image.pointers:
                self._take_address(image, target)
        self._walk()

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
        start, end = instructions[0].address, instructions[-1].address + instructions[-1].size
        for instruction in instructions:
            address, _, mnemonic, operands = instruction
            if mnemonic == "syscall":
                self.syscalls.append(Site(image, start, address))
            elif mnemonic == "int" and operands == "0x80":
                self.legacy_calls.append(Site(image, start, address))
            elif "rip" in operands:
                self._follow_reference(Site(image, start, address), instruction)
            elif operands.startswith("0x") and (destination := instruction.destination) is not None:
                is_local = start <= destination < end and instruction.operation != "call"
                if not is_local:
                    self._enter(Site(image, start, address), destination)
        last = next((instruction for instruction in reversed(instructions) if not instruction.is_padding), None)
        # A call at the very end is to a function that never returns.
        if last and last.continues and last.operation != "call":
            self._enter(Site(image, start, instructions[-1].address), end)

    def _follow_reference(self, site: Site, instruction: Instruction) -> None:
        reference = instruction.reference
        if reference is None:
            return
        if reference not in site.image.slots:
            if instruction.mnemonic == "lea":
                self._take_address(site.image, reference)
        elif instruction.is_branch:
            self._enter(site, site.image.slots[reference])
        else:
            self._take_address(site.image, site.image.slots[reference])

    def _enter(self, site: Site, target: Target) -> None:
        for location in self._reach(site.image, target):
            self.entries[location].append(site)

    def _take_address(self, image: Image, target: Target) -> None:
        self.address_taken.update(self._reach(image, target))

    def _reach(self, image: Image, target: Target) -> list[Location]:
        if isinstance(target, int) and (slot := self.functions[image].stub_slot(target)) is not None:
            target = image.slots[slot]
        if isinstance(target, str):
            self.imports.setdefault(target, image)
        candidates = self.exports.get(target, []) if isinstance(target, str) else [Location(image, target)]
        locations = [location for location in candidates if location.image.code_at(location.address, 1)]
        self._pending += locations
        return locations
