"""Turns events into the narrowest grants that would have prevented them.

A workload can cause any event it likes, so whatever would endanger the host is left for a person to add.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from liteshield.compiler.mounts import plan_mounts
from liteshield.compiler.plan import Mount
from liteshield.compiler.planner import compile_policy
from liteshield.compiler.tree import Tree
from liteshield.errors import Origin
from liteshield.policy.destinations import is_covered, parse_destination
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.host_paths import is_system, sensitive_paths
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import HostMount, TmpfsMount
from liteshield.profile.bytecode import bytecode_cache
from liteshield.profile.events import Event
from liteshield.system.paths import lineage, moved, parent, within

_ORIGIN = Origin.named("the events")
_SCRATCH = ("/tmp", "/var/tmp", "/run", "/dev/shm")
_LOOKS = {
    *("stat", "lstat", "newfstatat", "statx", "statfs", "chdir", "readlink", "readlinkat"),
    *("access", "faccessat", "faccessat2", "getxattr", "lgetxattr", "listxattr", "llistxattr"),
}
# Folders come before the files in them, which they then cover.
_ORDER = ("syscall", "connect", "resolve", "create", "write", "read")
_NEVER = {
    "hidden": "the policy hides it; remove the hidden entry if you mean to show it",
    "unsupported": "the engine does not serve it",
    "request": "a rule may add a credential, so add its method and its path to network.http yourself",
    "refused": "nothing in a policy can grant it",
}


class _LeftOutError(Exception):
    """Why an event gets no grant."""


def grant(events: Sequence[Event], policy: MergedPolicy, notes: list[str]) -> MergedPolicy:
    """`policy` with the grants. Each event that gets none adds its reason to `notes`."""
    grants = _Grants(policy, notes)
    for event in sorted(events, key=_rank):
        try:
            grants.add(event)
        except _LeftOutError as reason:
            notes.append(f"left out {event.kind} {event.target}: {reason}")
    notes[:] = dict.fromkeys(notes)
    return grants.policy()


def _rank(event: Event) -> tuple[int, int, str]:
    position = _ORDER.index(event.kind) if event.kind in _ORDER else len(_ORDER)
    # A folder that was only looked at comes last, as a mount below it may make it exist.
    looked = event.kind == "read" and event.call in _LOOKS
    return position, (1 << 16) - len(event.target) if looked else event.target.count("/"), event.target


class _Grants:
    def __init__(self, policy: MergedPolicy, notes: list[str]) -> None:
        self._policy = policy
        self._notes = notes
        self._decisions = {decision.syscall.name: decision for decision in compile_policy(policy).decisions}
        self._allow = dict(policy.allow)
        self._egress = dict(policy.egress)
        self._filesystem = dict(policy.filesystem)
        self._tree = Tree(plan_mounts(policy))
        self._concealed = list(_concealed(self._tree))

    def policy(self) -> MergedPolicy:
        mode = "proxy" if self._egress and self._policy.network_mode == "none" else self._policy.network_mode
        return replace(
            self._policy, allow=self._allow, egress=self._egress, filesystem=self._filesystem, network_mode=mode
        )

    def add(self, event: Event) -> None:
        match event.kind:
            case "syscall":
                self._syscall(event.target)
            case "connect":
                self._connect(event.target)
            case "resolve":
                self._resolve(event.target)
            case "create" | "write" if cache := bytecode_cache(_path(event.target)):
                self._notes.append(f"left out writes to {cache}: it is only a cache, and would make code writable")
            case "create":
                self._mount(os.path.dirname(_path(event.target)), writable=True)
            case "write":
                self._mount(_path(event.target), writable=True)
            case "read":
                self._read(_path(event.target), event.call)
            case _:
                raise _LeftOutError(_NEVER.get(event.kind, "this kind of event is unknown"))

    def _syscall(self, name: str) -> None:
        if not (decision := self._decisions.get(name)):
            raise _LeftOutError("no such syscall is known")
        if decision.syscall.kind == "blocked":
            if self._policy.engine == "host" and name in host_catalogue().grantable:
                raise _LeftOutError("it is blocked by default; name it in syscalls.allow if you mean to allow it")
            raise _LeftOutError("no policy can allow it in this engine")
        if decision.refusal and decision.refusal.explicit:
            raise _LeftOutError(f"{decision.refusal.cause}; remove it from syscalls.block if you mean to allow it")
        if decision.conditions:
            origin = decision.conditions[0].origin
            raise _LeftOutError(f"the policy limits its arguments ({origin}), and an event does not hold them")
        if decision.refusal:
            self._allow[name] = _ORIGIN

    def _connect(self, target: str) -> None:
        try:
            destination = parse_destination(target)
        except ValueError as error:
            raise _LeftOutError(error.args[0]) from None
        if re.search(r"[*/]", target.removesuffix("/udp")) or destination.first_port != destination.last_port:
            raise _LeftOutError("it is not one destination")
        if is_covered(destination, self._egress):
            return
        if destination.may_reach_metadata:
            raise _LeftOutError("the address is link-local or may otherwise be the cloud's metadata service")
        self._egress[destination] = _ORIGIN

    def _resolve(self, name: str) -> None:
        name = name.lower().removesuffix(".")
        if not any(destination.names(name) for destination in self._egress):
            raise _LeftOutError(f'no connection shows the port; add "{name}:PORT" to network.allow')

    def _read(self, path: str, call: str) -> None:
        if call not in _LOOKS:
            self._mount(path, writable=False)
        elif not self._cover(path) and not self._leads_to_mount(path):
            # An empty folder would not do: listing it causes no event, so no later round would fill it.
            self._mount(path, writable=False)
            if os.path.isdir(path):
                self._notes.append(f"all of {path} is granted, although the events show only {call} on the folder")

    def _leads_to_mount(self, path: str) -> bool:
        return any(within(other, path) for other in self._tree.mounts)

    def _cover(self, path: str) -> Mount | None:
        """A tmpfs does not count in a folder that is only there to lead to another mount."""
        cover = self._tree.covering(path)
        if cover and cover.type == "tmpfs" and cover.path != path:
            outermost = next(folder for folder in lineage(path) if parent(folder) == cover.path)
            return None if self._leads_to_mount(outermost) else cover
        return cover

    def _check_covers(self, path: str, source: str, cover: Mount | None) -> None:
        """What the policy covers at one path must not come back at another."""
        real = os.path.realpath(source)
        if cover and real == moved(path, cover.path, os.path.realpath(cover.data)):
            return
        around = self._tree.covering(path)
        for concealed, mount in self._concealed:
            still_covered = within(concealed, real) and self._tree.covering(moved(concealed, real, path)) is not around
            if within(real, concealed) or (within(concealed, real) and not still_covered):
                raise _LeftOutError(f"it would show what the policy covers at {mount.path} ({mount.origin})")

    def _mount(self, path: str, writable: bool) -> None:
        cover = self._cover(path)
        if cover and cover.type == "tmpfs" and cover.path != path and os.path.exists(path):
            raise _LeftOutError(f"the tmpfs at {cover.path} ({cover.origin}) stands in for the host's {path}")
        if cover and cover.type == "hidden":
            raise _LeftOutError(_NEVER["hidden"])
        if cover and cover.type == "sys":
            raise _LeftOutError("the sandbox has its own /sys, and the host's is never granted implicitly")
        if cover and (cover.writable or not writable):
            return
        if cover and cover.type in ("image", "ext2", "plugin"):
            self._filesystem[cover.path] = self._filesystem[cover.path][0].model_copy(update={"mode": "rw"}), _ORIGIN
            self._tree.mounts[cover.path] = cover._replace(writable=True)
            return
        if cover and cover.type != "host":
            raise _LeftOutError(f"it is on {cover.path} ({cover.origin}), which cannot be made writable")
        if not cover and writable and path in _SCRATCH:
            self._filesystem[path] = TmpfsMount(path=path, type="tmpfs"), _ORIGIN
            self._tree.mounts[path] = Mount("tmpfs", path, _ORIGIN, writable=True)
            return
        source = self._tree.source(path) or path
        _check_source(source, writable, cover)
        self._check_covers(path, source, cover)
        # What is carved out of a mount keeps that mount's other settings.
        stated = self._filesystem[cover.path][0] if cover else HostMount(path=path, type="host", source=source)
        update: dict[str, object] = {"path": path, "source": source, "mode": "rw" if writable else "ro"}
        if cover and cover.path != path:
            # The patterns of the mount around it still hold, from that one's root.
            update |= {"hide": (), "create": False}
        self._filesystem[path] = stated.model_copy(update=update), _ORIGIN
        self._tree.mounts[path] = Mount("host", path, _ORIGIN, source, writable=writable)


def _concealed(tree: Tree) -> Iterator[tuple[str, Mount]]:
    """Each of the host's paths that a mount takes out of the host mount around it."""
    for mount in tree.mounts.values():
        if (outer := tree.parent(mount)) and outer.type in ("host", "overlay"):
            source = os.path.realpath(moved(mount.path, outer.path, outer.data))
            if mount.type != "host" or os.path.realpath(mount.data) != source:
                yield source, mount


def _path(target: str) -> str:
    names = [name for name in target.split("/") if name not in ("", ".")]
    if not target.startswith("/") or ".." in names or re.search("[\0\ud800-\udfff]", target):
        raise _LeftOutError("a policy cannot name this path")
    return "/" + "/".join(names)


def _check_source(source: str, writable: bool, cover: Mount | None) -> None:
    real = os.path.realpath(source)
    home = os.path.realpath(os.path.expanduser("~"))
    if real in lineage(home) or re.fullmatch("/root|/home(/[^/]+)?", real):
        raise _LeftOutError(f"it needs {real}, and the root and home directories are never granted implicitly")
    if within(real, "/proc") or (within(real, "/dev") and not within(real, "/dev/shm")):
        raise _LeftOutError("the host's /proc and /dev are never granted implicitly; mount type: proc or type: dev")
    if within(real, "/sys"):
        raise _LeftOutError("the host's /sys is never granted implicitly")
    if not os.path.exists(real):
        raise _LeftOutError(f"the host has no {source}")
    if not os.path.isfile(real) and not os.path.isdir(real):
        raise _LeftOutError("a socket, a FIFO or a device does not open through a mount")
    if cover and not within(real, os.path.realpath(cover.data)):
        raise _LeftOutError(f"a link leads out of the mount {cover.path}")
    if real in _SCRATCH:
        raise _LeftOutError(f"the host's {real} is shared with other programs; mount a tmpfs there")
    for path, content in sensitive_paths(real):
        raise _LeftOutError(f"it would show {path}, which holds {content}")
    if writable and is_system(real):
        raise _LeftOutError(f"it needs write access to the system's {real}")
