"""Scans a program: the syscalls that it can reach, and what the scan could not see."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from liteshield.policy.catalogue import catalogue
from liteshield.profile.scan.elf import read_image
from liteshield.profile.scan.libraries import Process, load_process
from liteshield.profile.scan.numbers import trace_numbers
from liteshield.profile.scan.reachability import CallGraph, Site

# No file holds these instructions: the kernel restarts a sleep itself, and its vDSO falls back on the rest.
_FROM_THE_KERNEL = ("restart_syscall", "clock_gettime", "clock_getres", "gettimeofday", "time", "getcpu")
_LOADS_CODE = ("dlopen", "dlmopen")


@dataclass(frozen=True)
class Scan:
    files: tuple[str, ...]
    """Absolute paths, the program's first."""
    runnable: bool
    syscalls: frozenset[str]
    unresolved: tuple[str, ...]


def scan(path: str, plugins: Sequence[str] = ()) -> Scan:
    """`plugins` are libraries that the program loads as it runs. Raises `LiteShieldError`."""
    subjects = [read_image(name) for name in (path, *plugins)]
    process = load_process(subjects)
    graph = CallGraph(process, subjects)
    numbers = trace_numbers(graph)
    names = {call.number: call.name for call in catalogue().syscalls.values()}
    syscalls = {names[number] for number in numbers.found & names.keys()}.union(_FROM_THE_KERNEL)
    unresolved = [
        *_missing_code(process, graph),
        *_at(numbers.computed, graph, "a syscall number is computed as the program runs"),
        *_at(numbers.indirect, graph, "takes a syscall number from callers that cannot be seen"),
        *_at(graph.legacy_calls, graph, "makes a 32-bit syscall, which no sandbox serves"),
        *(f"syscall {number} is not an x86-64 syscall" for number in sorted(numbers.found - names.keys())),
    ]
    if syscalls & {"execve", "execveat"}:
        unresolved.append("it can start other programs, which are not scanned")
    program = subjects[0]
    runnable = bool(program.interpreter or (program.entry and not program.needed and not program.soname))
    files = tuple(os.path.abspath(image.path) for image in process.images)
    return Scan(files, runnable, frozenset(syscalls), tuple(unresolved))


def _missing_code(process: Process, graph: CallGraph) -> Iterator[str]:
    for name, image in process.missing:
        yield f"{name}, which {os.path.basename(image.path)} needs, was not found"
    undefined = sorted(n for n, image in graph.imports.items() if n in image.required and n not in graph.exports)
    if undefined:
        yield f"no library defines {', '.join(undefined)}"
    for name in _LOADS_CODE:
        if name in graph.imports:
            yield f"{os.path.basename(graph.imports[name].path)} calls {name}: name what it loads with --library"


def _at(sites: Iterable[Site], graph: CallGraph, finding: str) -> list[str]:
    lines = []
    for image, _, address in sorted(sites, key=lambda site: (site.image.path, site.address)):
        start = graph.functions[image].start_of(address)
        symbol = f" ({image.names[start]}+{address - start:#x})" if start in image.names else ""
        lines.append(f"{os.path.basename(image.path)} at {address:#x}{symbol}: {finding}")
    return list(dict.fromkeys(lines))
