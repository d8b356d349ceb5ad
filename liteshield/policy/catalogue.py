"""Typed access to policies/syscalls.yaml, which the build converts to JSON."""

import functools
import itertools
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from liteshield import resources

DEFAULT_GROUP = "@default"
ALL_BITS = (1 << 64) - 1


class Comparison(NamedTuple):
    """Holds when `arguments[position] & mask == value`."""

    position: int
    mask: int
    value: int


class HostRule(NamedTuple):
    """A host call that a process may be given. It passes when all comparisons of one alternative hold."""

    name: str
    call: str
    number: int
    why: str
    always: bool
    needs: str | None
    alternatives: tuple[tuple[Comparison, ...], ...]

    @property
    def checks_arguments(self) -> bool:
        return all(self.alternatives)


class Operation(NamedTuple):
    """A request that a guest can send to a service."""

    name: str
    number: int
    service: str
    always: bool
    host: tuple[str, ...]
    needs: str | None


class Syscall(NamedTuple):
    """An x86-64 syscall. The catalogue's header describes the fields; `kind` is its `class`."""

    name: str
    number: int
    kind: Literal["delegable", "non-delegable", "blocked"]
    service: str
    groups: tuple[str, ...]
    support: Literal["full", "partial", "none"]
    probe: bool
    host: tuple[str, ...]
    operations: tuple[str, ...]
    note: str
    reason: str
    through: str


@dataclass(frozen=True)
class Catalogue:
    """Each mapping is by name and in the file's order. Group names carry their `@`."""

    groups: Mapping[str, str]
    host_rules: Mapping[str, Mapping[str, HostRule]]
    operations: Mapping[str, Operation]
    syscalls: Mapping[str, Syscall]

    def expand(self, selector: str) -> list[str]:
        """The syscalls that a name or a group in a policy stands for."""
        return [selector] if selector in self.syscalls else list(self._members.get(selector, ()))

    @functools.cached_property
    def _members(self) -> dict[str, list[str]]:
        members = {DEFAULT_GROUP: [call.name for call in self.syscalls.values() if call.kind != "blocked"]}
        for call in self.syscalls.values():
            for group in call.groups:
                members.setdefault(group, []).append(call.name)
        return members


@functools.cache
def catalogue() -> Catalogue:
    entries = json.loads(resources.data("syscalls.json").read_bytes())
    syscalls = {name: _syscall(name, entry) for name, entry in entries["syscalls"].items()}
    return Catalogue(
        groups={DEFAULT_GROUP: "Every syscall that is not blocked"}
        | {f"@{name}": text for name, text in entries["groups"].items()},
        host_rules={
            process: {name: host_rule(name, entry, syscalls) for name, entry in rules.items()}
            for process, rules in entries["host_calls"].items()
        },
        operations={
            name: Operation(
                name,
                number,
                entry["service"],
                entry.get("always", False),
                tuple(entry.get("host", ())),
                entry.get("needs"),
            )
            for number, (name, entry) in enumerate(entries["operations"].items())
        },
        syscalls=syscalls,
    )


def _syscall(name: str, entry: Mapping[str, Any]) -> Syscall:
    return Syscall(
        name=name,
        number=entry["number"],
        kind=entry["class"],
        service=entry.get("service", ""),
        groups=tuple(f"@{group}" for group in entry.get("groups", ())),
        support=entry.get("support", "none"),
        probe=entry.get("probe", False),
        host=tuple(entry.get("host", ())),
        operations=tuple(entry.get("operations", ())),
        note=entry.get("note", ""),
        reason=entry.get("reason", ""),
        through=entry.get("through", ""),
    )


def host_rule(name: str, entry: Mapping[str, Any], syscalls: Mapping[str, Syscall]) -> HostRule:
    call = syscalls[entry.get("call", name)]
    # libseccomp takes one comparison per argument in a rule, so each combination of choices is a rule of its own.
    choices = [_choices(int(position), condition) for position, condition in entry.get("args", {}).items()]
    alternatives = tuple(itertools.product(*choices))
    return HostRule(
        name, call.name, call.number, entry["why"], entry.get("always", False), entry.get("needs"), alternatives
    )


def _choices(position: int, condition: Mapping[str, Any]) -> Iterator[Comparison]:
    if "any_bit" in condition:
        bits = (1 << shift for shift in range(64) if condition["any_bit"] >> shift & 1)
        return (Comparison(position, bit, bit) for bit in bits)
    return (Comparison(position, condition.get("mask", ALL_BITS), value) for value in condition["one_of"])
