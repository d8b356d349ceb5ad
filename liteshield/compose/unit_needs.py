"""Finds what a composition needs of those things that its hardened systemd unit would otherwise take away."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from liteshield import writable
from liteshield.compiler.plan import Plan
from liteshield.compiler.scheduling import REAL_TIME
from liteshield.policy.composition import Metrics
from liteshield.policy.image_names import is_in_registry
from liteshield.system.paths import within

_FIRST_UNPRIVILEGED_PORT = 1024
# What ProtectHome=yes closes, and what ProtectSystem=full makes read-only.
_HOMES = ("/home", "/root", "/run/user")
_SYSTEM = ("/usr", "/etc", "/boot", "/efi")
_TYPES_THAT_WRITE_THE_SOURCE = ("host", "ext2", "plugin")


@dataclass(frozen=True)
class Needs:
    low_ports: bool = False
    homes: bool = False
    writable_system: bool = False
    devices: bool = False
    """Other than the usual ones, KVM and taps."""
    real_time: bool = False
    host_engine: bool = False
    raw_sockets: bool = False


def find_needs(plans: Sequence[Plan], own_paths: Iterable[str], metrics: Metrics | None) -> Needs:
    """`own_paths` are the files and folders that the supervisor itself uses."""
    sources = [path for plan in plans for path, _ in writable.sources_of(plan) if not is_in_registry(path)]
    ports = [port.host_port for plan in plans for port, _ in plan.host_ports]
    ports += [metrics.endpoint.port] if metrics else []
    return Needs(
        low_ports=any(port < _FIRST_UNPRIVILEGED_PORT for port in ports),
        homes=_touch([*sources, *own_paths, sys.base_prefix, __file__], _HOMES),
        writable_system=_touch(written_sources(plans), _SYSTEM),
        devices=_touch(sources, ("/dev",)),
        real_time=any(plan.scheduling and plan.scheduling.policy in REAL_TIME for plan in plans),
        host_engine=any(plan.engine == "host" for plan in plans),
        raw_sockets=any(name.endswith("NET_RAW") for plan in plans for name, _ in plan.capabilities),
    )


def written_sources(plans: Sequence[Plan]) -> list[str]:
    mounts = (mount for plan in plans for mount in plan.mounts if mount.writable and mount.data)
    return sorted({mount.data for mount in mounts if mount.type in _TYPES_THAT_WRITE_THE_SOURCE})


def _touch(paths: Iterable[str], folders: Sequence[str]) -> bool:
    """Whether any path lies in one of the folders or holds one, as it is spelt or as its links lead."""
    spellings = {spelling for path in set(paths) for spelling in (os.path.abspath(path), os.path.realpath(path))}
    places = {*folders, *map(os.path.realpath, folders)}
    return any(within(path, place) or within(place, path) for path in spellings for place in places)
