"""Unites policies into one that permits what any of them does.

This differs from `extends`, where a later file can take something away. A `block` in any of them stays, as does a
mount that restricts part of another. Each such case, like every other conflict, gives a note.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from liteshield.errors import Origin
from liteshield.policy.catalogue import DEFAULT_GROUP, catalogue
from liteshield.policy.destinations import is_covered
from liteshield.policy.merging import MergedPolicy, joined_http_rules
from liteshield.policy.models import HttpRule, NetworkMode, Secret, SyscallEntry
from liteshield.policy.values import PublishedPort
from liteshield.profile.mount_union import unite_mounts

_Value = TypeVar("_Value")
_SCALARS = (
    "engine",
    "command",
    "workdir",
    "user",
    "hostname",
    "umask",
    "on_violation",
    "tap",
    "upstream",
    "watch_files",
)


def union_of(policies: Sequence[MergedPolicy], notes: list[str]) -> MergedPolicy:
    unset = MergedPolicy()
    scalars = {}
    for name in _SCALARS:
        stated = [getattr(policy, name) for policy in policies if getattr(policy, name) != getattr(unset, name)]
        if len(set(stated)) > 1:
            notes.append(f"the policies differ in `{name}`; the last one's is kept")
        scalars[name] = stated[-1] if stated else getattr(unset, name)
    allow = _allow(policies)
    block = {entry: origin for policy in policies for entry, origin in policy.block.items()}
    notes.extend(_overruled(policies))
    variables = _environment(policies, notes)
    return MergedPolicy(
        **scalars,
        environment={name: value for name, (value, _) in variables.items()},
        variable_origins={name: origin for name, (_, origin) in variables.items()},
        allow=allow,
        allow_origin=next((policy.allow_origin for policy in policies if policy.allow_origin), None),
        block=block,
        filesystem=unite_mounts(policies, notes),
        network_mode=_network_mode(policies, notes),
        publish=_publish(policies, notes),
        egress={destination: origin for policy in policies for destination, origin in policy.egress.items()},
        http=_http(policies, notes),
        resources=_resources(policies, notes),
        secrets=_secrets(policies, notes),
        states_workdir=any(policy.states_workdir for policy in policies),
        users={user: origin for policy in policies for user, origin in policy.users.items()},
        capabilities={name: origin for policy in policies for name, origin in policy.capabilities.items()},
        sysctls=_last_of("sysctls", [policy.sysctls for policy in policies], notes),
        services=_last_of("services", [policy.services for policy in policies], notes),
        scheduling=_last_of("scheduling", [policy.scheduling for policy in policies], notes),
    )


def _last_of(
    key: str, sections: Sequence[Mapping[str, tuple[_Value, Origin]]], notes: list[str]
) -> dict[str, tuple[_Value, Origin]]:
    kept = {name: entry for section in sections for name, entry in section.items()}
    for name, (value, _) in kept.items():
        if any(section[name][0] != value for section in sections if name in section):
            notes.append(f"the policies differ in `{key}.{name}`; the last one's is kept")
    return kept


def _network_mode(policies: Sequence[MergedPolicy], notes: list[str]) -> NetworkMode:
    """`stack` and `switch` are only ever chosen, whereas every recording says `proxy`. A tap needs the first."""
    preferred: tuple[NetworkMode, ...] = ("stack", "switch", "proxy")
    stated = [mode for mode in preferred if any(policy.network_mode == mode for policy in policies)]
    if len(stated) > 1:
        notes.append(f"the policies differ in `network.mode`; {stated[0]} is kept")
    return stated[0] if stated else "none"


def _http(policies: Sequence[MergedPolicy], notes: list[str]) -> tuple[tuple[HttpRule, Origin], ...]:
    """Like a block, the gateway stays in front of a host that another policy allows outright."""
    rules = joined_http_rules(*(policy.http for policy in policies))
    for host, origin in {rule.host: origin for rule, origin in rules}.items():
        others = (policy for policy in policies if all(rule.host != host for rule, _ in policy.http))
        if any(is_covered(host, policy.egress) for policy in others):
            notes.append(f"{host} stays behind the gateway ({origin}), although another policy allows it")
    return rules


def _resources(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[str, tuple[float, Origin]]:
    """The highest of each limit. Like a block, it stays although another policy, such as a recording, has none."""
    kept = {}
    for name in dict.fromkeys(name for policy in policies for name in policy.resources):
        stated = [policy.resources[name] for policy in policies if name in policy.resources]
        kept[name] = max(stated)
        if len(stated) < len(policies):
            notes.append(f"the `{name}` limit stays ({kept[name][1]}), although another policy has none")
    return kept


def _secrets(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[str, tuple[Secret, Origin]]:
    kept: dict[str, tuple[Secret, Origin]] = {}
    for policy in policies:
        for name, (secret, origin) in policy.secrets.items():
            if name in kept and kept[name][0] != secret:
                notes.append(f"the policies differ in the secret {name}; the one from {origin} is kept")
            kept[name] = secret, origin
    return kept


def _names(entry: SyscallEntry) -> list[str]:
    return catalogue().expand(entry if isinstance(entry, str) else entry.name)


def _allow(policies: Sequence[MergedPolicy]) -> dict[SyscallEntry, Origin]:
    entries = {entry: origin for policy in policies for entry, origin in policy.allow.items()}
    stated = [policy.allow_origin for policy in policies if policy.allow_origin]
    if stated and len(stated) < len(policies):
        entries[DEFAULT_GROUP] = stated[0]
    grouped = {name for entry in entries if str(entry).startswith("@") for name in _names(entry)}

    def needed(entry: SyscallEntry) -> bool:
        if not isinstance(entry, str):
            return entry.name not in grouped and entry.name not in entries
        if entry.startswith("@"):
            return entry == DEFAULT_GROUP or DEFAULT_GROUP not in entries
        return entry not in grouped

    return {entry: origin for entry, origin in entries.items() if needed(entry)}


def _overruled(policies: Sequence[MergedPolicy]) -> Iterator[str]:
    """A note for each block that takes something from another policy."""
    permitted = [
        {name for entry in (policy.allow if policy.allow_origin else [DEFAULT_GROUP]) for name in _names(entry)}
        - {name for entry in policy.block if isinstance(entry, str) for name in _names(entry)}
        for policy in policies
    ]
    for entry, origin in {entry: origin for policy in policies for entry, origin in policy.block.items()}.items():
        others = (names for policy, names in zip(policies, permitted, strict=True) if entry not in policy.block)
        if any(names.intersection(_names(entry)) for names in others):
            yield f"{entry} stays blocked ({origin}), although another policy allows it"


def _environment(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[str, tuple[str, Origin]]:
    kept: dict[str, tuple[str, Origin]] = {}
    for policy in policies:
        for name, value in policy.environment.items():
            origin = policy.variable_origins[name]
            if name in kept and origin.preset:
                continue
            if name in kept and kept[name][0] != value and not kept[name][1].preset:
                notes.append(f"the policies differ in the variable {name}; the value from {origin} is kept")
            kept[name] = value, origin
    return kept


def _publish(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[PublishedPort, Origin]:
    kept: dict[str, tuple[PublishedPort, Origin]] = {}
    for policy in policies:
        for port, origin in policy.publish.items():
            earlier = kept.get(port.host_endpoint)
            if earlier and earlier[0] != port:
                notes.append(f"{earlier[0]} ({earlier[1]}) is left out, because {port} ({origin}) takes its host port")
            kept[port.host_endpoint] = port, origin
    return dict(kept.values())
