"""Unites policies into one that permits what any of them does.

This differs from `extends`, where a later file can take something away. A `block` in any of them stays, as does a
mount that restricts part of another. Each such case, like every other conflict, gives a note.
"""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple, TypeVar

from liteshield.compiler.planner import compile_policy
from liteshield.errors import Origin
from liteshield.policy.catalogue import DEFAULT_GROUP, catalogue
from liteshield.policy.layer import Layer
from liteshield.policy.loader import load_layers, load_parents, preset_names
from liteshield.policy.merging import MergedPolicy, merge
from liteshield.policy.models import (
    AnyMount,
    Ext2Mount,
    HostMount,
    ImageMount,
    NetworkMode,
    OverlayMount,
    PluginMount,
    Policy,
    Secret,
    SyscallEntry,
    TmpfsMount,
    host_paths,
)
from liteshield.policy.values import PublishedPort
from liteshield.policy.writer import as_layer
from liteshield.profile.restate import relative_path, restate
from liteshield.system.paths import lineage, moved

_Value = TypeVar("_Value")
_Entry = tuple[AnyMount, Origin]
_SCALARS = ("engine", "command", "workdir", "user", "hostname", "on_violation", "tap", "watch_files")

Amendment = Callable[[MergedPolicy, list[str]], MergedPolicy]
"""Changes the union before it is restated, and adds to the notes."""


class United(NamedTuple):
    policy: Policy
    notes: list[str]
    """One sentence for each conflict, for standard error."""
    header: tuple[str, ...]
    """The comment that opens the first input, unless that is a preset."""


def unite(inputs: Sequence[str | Mapping[str, Any]], output: str, amend: Amendment | None = None) -> United:
    """The union, as it is to be written to the file `output`. Raises `LiteShieldError`.

    An input is a file, a preset, or plain data whose relative sources start from the folder of `output`.
    """
    folder = os.path.dirname(output)
    chains = [_chain(given, folder) for given in inputs]
    notes: list[str] = []
    union = _union([merge(chain) for chain in chains], notes)
    if amend:
        union = amend(union, notes)
    compile_policy(union)
    parents = _parents(chains, output)
    relative = {
        layer.absolute(path, layer.origin())
        for chain in chains
        for layer in chain
        for mount in layer.policy.filesystem
        for path in host_paths(mount).values()
        if not os.path.isabs(path)
    }
    relative |= {
        layer.absolute(secret.file, layer.origin())
        for chain in chains
        for layer in chain
        for secret in layer.policy.secrets.values()
        if secret.file and not os.path.isabs(secret.file)
    }
    extends = [relative_path(name, folder) if os.path.isabs(name) else name for name in parents]
    data = restate(union, extends, merge(load_layers(parents)), folder, relative)
    data["lint"] = {"ignore": list(dict.fromkeys(entry for chain in chains for entry in chain[-1].policy.lint.ignore))}
    first = chains[0][-1]
    return United(as_layer(data).policy, notes, () if first.origin().preset else first.header)


def _chain(given: str | Mapping[str, Any], folder: str) -> list[Layer]:
    if isinstance(given, str):
        return load_layers([given])
    layer = replace(as_layer(given), folder=folder)
    return [*load_parents(layer), layer]


def _parents(chains: Sequence[Sequence[Layer]], output: str) -> list[str]:
    """The presets and the absolute paths that the result extends. None may lead back to `output`."""
    names = []
    for *_, layer in chains:
        if preset := layer.origin().preset:
            names.append(preset)
            continue
        names += [
            name if name in preset_names() else layer.absolute(name, layer.origin()) for name in layer.policy.extends
        ]
    target = os.path.realpath(output)
    return [
        name
        for name in dict.fromkeys(names)
        if all(os.path.realpath(layer.origin().file) != target for layer in load_layers([name]))
    ]


def _union(policies: Sequence[MergedPolicy], notes: list[str]) -> MergedPolicy:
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
    return MergedPolicy(
        **scalars,
        environment=_environment(policies, notes),
        allow=allow,
        allow_origin=next((policy.allow_origin for policy in policies if policy.allow_origin), None),
        block=block,
        filesystem=_filesystem(policies, notes),
        network_mode=_network_mode(policies, notes),
        publish=_publish(policies, notes),
        egress={destination: origin for policy in policies for destination, origin in policy.egress.items()},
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


def _environment(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[str, str]:
    kept: dict[str, tuple[str, Origin]] = {}
    for policy in policies:
        for name, value in policy.environment.items():
            origin = policy.variable_origins[name]
            if name in kept and origin.preset:
                continue
            if name in kept and kept[name][0] != value and not kept[name][1].preset:
                notes.append(f"the policies differ in the variable {name}; the value from {origin} is kept")
            kept[name] = value, origin
    return {name: value for name, (value, _) in kept.items()}


def _publish(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[PublishedPort, Origin]:
    kept: dict[str, tuple[PublishedPort, Origin]] = {}
    for policy in policies:
        for port, origin in policy.publish.items():
            earlier = kept.get(port.host_endpoint)
            if earlier and earlier[0] != port:
                notes.append(f"{earlier[0]} ({earlier[1]}) is left out, because {port} ({origin}) takes its host port")
            kept[port.host_endpoint] = port, origin
    return dict(kept.values())


def _filesystem(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[str, _Entry]:
    mounts: dict[str, _Entry] = {}
    for policy in policies:
        for path, entry in policy.filesystem.items():
            mounts[path] = _either(mounts[path], entry, notes) if path in mounts else entry
    kept = {}
    for path, (mount, origin) in mounts.items():
        above = [mounts[parent] for parent in map(str, PurePosixPath(path).parents) if parent in mounts]
        if not above or origin.preset:
            kept[path] = mount, origin
            continue
        # Nesting within one policy is meant. Across two, it would uncover or cover something by accident.
        holders = [policy for policy in policies if path in policy.filesystem]
        parent, parent_origin = above[0]
        if any(parent == policy.filesystem.get(parent.path, (None,))[0] for policy in holders):
            kept[path] = mount, origin
        elif parent.type == "hidden":
            notes.append(f"{path} ({origin}) is left out, because {parent.path} stays hidden ({parent_origin})")
        elif not _shows(parent, mount) or (_is_exclusive(mount) and not _is_exclusive(parent)):
            kept[path] = mount, origin
    notes.extend(_restricted(policies, kept))
    return kept


def _restricted(policies: Sequence[MergedPolicy], kept: Mapping[str, _Entry]) -> Iterator[str]:
    """A note for each mount that takes from another policy something that one of its host mounts shows."""
    for path, (mount, origin) in kept.items():
        for policy in policies:
            shown = next((policy.filesystem[up] for up in lineage(path) if up in policy.filesystem), None)
            if not shown or shown[0].path == path or not isinstance(wider := shown[0], HostMount):
                continue
            given = wider.model_copy(update={"path": path, "source": moved(path, wider.path, wider.source)})
            if not _shows(mount, given):
                kind = f"{mount.mode} host" if isinstance(mount, HostMount) else mount.type
                yield f"{path} stays the {kind} mount from {origin}, although {wider.path} ({shown[1]}) gives more"
                break


def _shows(parent: AnyMount, child: AnyMount) -> bool:
    """Whether `child` adds nothing to the mount that it is in."""
    if not isinstance(parent, HostMount) or not isinstance(child, HostMount):
        return False
    source = moved(child.path, parent.path, os.path.realpath(parent.source))
    return source == os.path.realpath(child.source) and (parent.mode == "rw" or child.mode == "ro")


def _keeps_writes(mount: AnyMount) -> bool:
    return isinstance(mount, HostMount | Ext2Mount | PluginMount) and mount.mode == "rw"


def _is_exclusive(mount: AnyMount) -> bool:
    return isinstance(mount, HostMount) and mount.exclusive


def _same_plugin(first: PluginMount, second: PluginMount) -> bool:
    return (first.program, first.arguments, first.source) == (second.program, second.arguments, second.source)


def _either(earlier: _Entry, later: _Entry, notes: list[str]) -> _Entry:
    (first, first_origin), (second, second_origin) = earlier, later
    if first == second:
        return earlier
    if isinstance(first, HostMount) and isinstance(second, HostMount) and first.source == second.source:
        # Caching is only right if both assume that nothing changes outside.
        widest = {"mode": "rw", "consistency": "strict", "access": "direct", "optional": True, "sockets": True}
        update = {key: value for key, value in widest.items() if value == getattr(first, key)}
        # Like a block, it stays although the other policy does without.
        update["exclusive"] = first.exclusive or second.exclusive
        if first.mode != second.mode:
            writer, writer_origin = earlier if first.mode == "rw" else later
            if first.access != second.access and getattr(writer, "access", None) == "delegated":
                # Neither permits direct writes.
                update["access"] = "delegated"
                notes.append(f"{first.path} stays delegated ({writer_origin}), although another policy reads directly")
        return second.model_copy(update=update), first_origin if second_origin.preset else second_origin
    keep_first = first.type == "hidden" or (second.type != "hidden" and second_origin.preset)
    # The tmpfs would discard what the earlier policy keeps.
    keep_first = keep_first or (_keeps_writes(first) and second.type == "tmpfs")
    kept, lost = (earlier, later) if keep_first else (later, earlier)
    if isinstance(first, OverlayMount) and isinstance(second, OverlayMount) and first.source == second.source:
        return max(earlier, later, key=lambda entry: getattr(entry[0], "size", None) or 1 << 63)
    if (
        isinstance(first, ImageMount)
        and isinstance(second, ImageMount)
        and (first.source, first.tag) == (second.source, second.tag)
    ):
        return earlier if (first.mode, first.size or 1 << 63) > (second.mode, second.size or 1 << 63) else later
    if isinstance(first, PluginMount) and isinstance(second, PluginMount) and _same_plugin(first, second):
        calls = tuple(dict.fromkeys((*first.host_calls, *second.host_calls)))
        return second.model_copy(update={"host_calls": calls, "mode": max(first.mode, second.mode)}), second_origin
    if isinstance(first, Ext2Mount) and isinstance(second, Ext2Mount) and first.source == second.source:
        return earlier if first.mode > second.mode else later
    if isinstance(first, TmpfsMount) and isinstance(second, TmpfsMount) and not lost[1].preset:
        return max(earlier, later, key=lambda entry: getattr(entry[0], "size", None) or 1 << 63)
    if not lost[1].preset:
        notes.append(
            f"{first.path} is the {kept[0].type} mount from {kept[1]}; the {lost[0].type} from {lost[1]} is left out"
        )
    return kept
