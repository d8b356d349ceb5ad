"""Unites the mounts of several policies, with a note for each that has to yield to another."""

import os
from collections.abc import Iterator, Mapping, Sequence

from liteshield.errors import Origin
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import (
    AnyMount,
    Ext2Mount,
    HostMount,
    ImageMount,
    OverlayMount,
    PluginMount,
    TmpfsMount,
    hide_of,
    with_hide,
)
from liteshield.policy.patterns import joined_patterns
from liteshield.system.paths import ancestors, lineage, moved

_Entry = tuple[AnyMount, Origin]


def unite_mounts(policies: Sequence[MergedPolicy], notes: list[str]) -> dict[str, _Entry]:
    mounts: dict[str, _Entry] = {}
    for policy in policies:
        for path, entry in policy.filesystem.items():
            mounts[path] = _unite(mounts[path], entry, notes) if path in mounts else entry
    kept = {}
    for path, (mount, origin) in mounts.items():
        above = [mounts[parent] for parent in ancestors(path) if parent in mounts]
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
        elif not _shows(parent, mount) or _has_own_settings(mount, parent):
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


def _has_own_settings(mount: AnyMount, parent: AnyMount) -> bool:
    is_made = isinstance(mount, HostMount) and mount.create
    return is_made or bool(hide_of(mount)) or (_is_exclusive(mount) and not _is_exclusive(parent))


def _same_plugin(first: PluginMount, second: PluginMount) -> bool:
    return (first.program, first.arguments, first.source) == (second.program, second.arguments, second.source)


def _unite(earlier: _Entry, later: _Entry, notes: list[str]) -> _Entry:
    """What either hides stays hidden, so the exceptions of one must not follow the patterns of the other."""
    mount, origin = _either(earlier, later, notes)
    first, second = sorted((hide_of(earlier[0]), hide_of(later[0])), key=lambda patterns: not _exceptions(patterns))
    if first == second:
        return mount, origin
    if dropped := _exceptions(second):
        notes.append(f"{mount.path} goes without {', '.join(dropped)}, which could show what another policy hides")
    return with_hide(mount, joined_patterns(first, (each for each in second if each not in dropped))), origin


def _exceptions(patterns: Sequence[str]) -> list[str]:
    return [pattern for pattern in patterns if pattern.startswith("!")]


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
        if first.create or second.create:
            update |= {"create": True, "optional": False}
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
        is_first_wider = (first.mode, first.size or 1 << 63) > (second.mode, second.size or 1 << 63)
        wider, origin = earlier if is_first_wider else later
        joined = {"entrypoint": second.entrypoint, "accounts": first.accounts or second.accounts}
        return wider.model_copy(update=joined), origin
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
