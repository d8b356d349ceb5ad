"""Typed access to policies/host_engine.yaml, whose comments describe the fields."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from liteshield import resources
from liteshield.policy.catalogue import HostRule, catalogue, host_rule

_BITS = {"-": 64, "i": 32, "s": 16}


class Guard(NamedTuple):
    """Refuses `call` for some values of the argument at `position`: those in `values`, or else all others."""

    call: str
    position: int
    mask: int
    values: tuple[int, ...]
    values_pass: bool
    when: tuple[tuple[int, tuple[int, ...]], ...]
    why: str
    lifts: bool
    unless: str | None
    needs: str | None
    probe: bool
    error: str | None


@dataclass(frozen=True)
class HostCatalogue:
    grantable: frozenset[str]
    only_emulated: frozenset[str]
    capabilities: Mapping[str, int]
    sysctls: tuple[str, ...]
    guards: tuple[Guard, ...]
    watched: Mapping[str, Any]
    host_rules: Mapping[str, Mapping[str, HostRule]]
    widths: Mapping[str, str]

    def bits(self, call: str, position: int) -> int:
        """How many bits of the argument the kernel reads."""
        return _BITS[self.widths.get(call, "").ljust(position + 1, "-")[position]]


@functools.cache
def host_catalogue() -> HostCatalogue:
    entries = json.loads(resources.data("host_engine.json").read_bytes())
    return HostCatalogue(
        grantable=frozenset(entries["grantable"]),
        only_emulated=frozenset(entries["only_emulated"]),
        capabilities=entries["capabilities"],
        sysctls=tuple(entries["sysctls"]),
        guards=tuple(_guard(entry, *call) for entry in entries["guards"] for call in entry["calls"].items()),
        watched=entries["watched"],
        host_rules={
            process: {name: host_rule(name, entry, catalogue().syscalls) for name, entry in rules.items()}
            for process, rules in entries["host_calls"].items()
        },
        widths=entries["widths"],
    )


def _guard(entry: Mapping[str, Any], call: str, position: int) -> Guard:
    return Guard(
        call=call,
        position=position,
        mask=entry.get("mask", 0xFFFFFFFF),
        values=tuple(entry.get("one_of", entry.get("none_of", ()))),
        values_pass="none_of" not in entry,
        when=tuple((int(other), tuple(values)) for other, values in entry.get("when", {}).items()),
        why=entry["why"],
        lifts=entry.get("lifts", False),
        unless=entry.get("unless"),
        needs=entry.get("needs"),
        probe=entry.get("probe", False),
        error=entry.get("error"),
    )
