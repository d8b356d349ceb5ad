"""Translates a bundle's root and mounts. It looks at nothing on the host.

Binds and tmpfs mounts are honoured, and a `remount` adds its options to an earlier one at that path. Every mount is
nosuid, nodev and private, and `ro`, `noexec` and `nodiratime` are always recursive. The sandbox's own /proc, /sys,
/dev, terminals and queues stand for the bundle's. Masked paths are hidden, and a read-only path on a writable mount is
refused.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.oci.config import Config, Mount, refusal
from liteshield.policy.document import Plain
from liteshield.policy.layer import Layer
from liteshield.policy.mount_models import AnyMount
from liteshield.system import kernel
from liteshield.system.paths import normal, within

Mounts = dict[str, tuple[AnyMount, Origin]]

_NO_FOLDER_ACCESS_TIMES = 0x80
_RELATIVE, _NEVER, _STRICT = 0x0, 0x10, 0x20


def _and_recursive(options: dict[str, int]) -> dict[str, int]:
    return options | {f"r{name}": value for name, value in options.items()}


_RESTRICTING = _and_recursive(
    {"ro": kernel.READ_ONLY, "noexec": kernel.NO_EXECUTION, "nodiratime": _NO_FOLDER_ACCESS_TIMES}
)
_PERMITTING = _and_recursive({"rw": kernel.READ_ONLY, "exec": kernel.NO_EXECUTION, "diratime": _NO_FOLDER_ACCESS_TIMES})
_ACCESS_TIMES = {"relatime": _RELATIVE, "noatime": _NEVER, "strictatime": _STRICT}
# Each takes one way of keeping access times back, which leaves the kernel's default.
_NOT_ACCESS_TIMES = {"norelatime": _RELATIVE, "atime": _NEVER, "nostrictatime": _STRICT}
# No mount has devices or set-ID programs, and none propagates.
_MET = {
    *("defaults", "notmpcopyup", "bind", "rbind", "remount"),
    *(prefix + kind for prefix in ("", "r") for kind in ("nosuid", "nodev", "suid", "dev", "symfollow")),
    *(prefix + kind for prefix in ("", "r") for kind in ("private", "slave", "shared", "unbindable")),
}
# These belong to a whole file system. Linux ignores them for a bind, and a tmpfs has no disk that they could act on.
_WITHOUT_EFFECT = {"sync", "async", "dirsync", "lazytime", "nolazytime", "iversion", "noiversion", "silent", "loud"}
OPTIONS = {*_RESTRICTING, *_PERMITTING, *_ACCESS_TIMES, *_NOT_ACCESS_TIMES, *_MET, *_WITHOUT_EFFECT, "tmpcopyup"}
_TMPFS_KEYS = ("size", "mode", "uid", "gid", "nr_inodes")
_EMULATED = ("devpts", "mqueue", "cgroup", "cgroup2")


class Source(NamedTuple):
    """A tree that the kernel mounts before the sandbox gets it: the host's at `host_path`, or else a tmpfs."""

    path: str
    origin: Origin
    host_path: str = ""
    recursive: bool = True
    attributes: int = 0
    access_times: int | None = None
    options: tuple[tuple[str, str], ...] = ()
    copies_up: bool = False

    @property
    def writable(self) -> bool:
        return not self.attributes & kernel.READ_ONLY


class Layout(NamedTuple):
    sources: tuple[Source, ...]
    """The root comes first, and parents before children."""
    emulated: Mounts
    """What the sandbox makes itself."""


def lay_out(config: Config, bundle: Path) -> Layout:
    root = Source(
        "/", Origin.named("root"), str(bundle / config.root.path), True, kernel.READ_ONLY * config.root.readonly
    )
    sources = {"/": root}
    emulated: Mounts = dict([policy_mount({"path": "/dev", "type": "dev"}, Origin.named("the default devices"))])
    for index, mount in enumerate(config.mounts):
        origin, path = Origin.named(f"mounts[{index}]"), normal(mount.destination)
        if path == "/":
            raise refusal(f"{origin}", "it covers the root")
        if "remount" in mount.options:
            if path not in sources:
                raise refusal(f"{origin}", f"it remounts {path}, where no earlier entry binds or mounts a tmpfs")
            sources[path] = _with_options(sources[path], mount, origin)
            continue
        # As in the kernel, it covers whatever was mounted at or below it.
        sources = {at: each for at, each in sources.items() if not within(at, path)}
        emulated = {at: each for at, each in emulated.items() if not within(at, path)}
        if mount.type == "bind" or {"bind", "rbind"} & set(mount.options):
            sources[path] = _source(mount, path, origin, os.path.join(bundle, mount.source))
        elif mount.type == "tmpfs" and path != "/dev":
            sources[path] = _source(mount, path, origin, "")
        else:
            emulated |= (policy_mount(each, origin) for each in _emulation(mount, path, origin))
    for index, stated in enumerate(config.linux.readonly_paths):
        path = normal(stated)
        above = max((at for at in (*sources, *emulated) if within(path, at)), key=len)
        below = [each for at, each in sources.items() if at == above or within(at, path)]
        if any(each.writable for each in below):
            raise refusal(f"linux.readonlyPaths[{index}]", f"{path} is on a writable mount", "mount it read-only")
    return Layout(tuple(sorted(sources.values(), key=lambda each: each.path.split("/"))), emulated)


def policy_mount(keys: dict[str, Plain], origin: Origin) -> tuple[str, tuple[AnyMount, Origin]]:
    [mount] = Layer.from_settings({"filesystem": [keys]}, origin).policy.filesystem
    return mount.path, (mount, origin)


def _emulation(mount: Mount, path: str, origin: Origin) -> Iterator[dict[str, Plain]]:
    if mount.type in ("proc", "tmpfs"):
        yield {"path": path, "type": "proc" if mount.type == "proc" else "dev"}
    elif mount.type == "sysfs":
        yield {"path": path, "type": "sys"}
    elif mount.type not in _EMULATED:
        raise refusal(f"{origin}.type", f"it is {quoted(mount.type)}", "mount it on the host, and bind that")


def _source(mount: Mount, path: str, origin: Origin, host_path: str) -> Source:
    if host_path and not mount.source:
        raise LiteShieldError(f"{origin} binds nothing", "give it a source")
    return _with_options(Source(path, origin, host_path, recursive="rbind" in mount.options), mount, origin)


def _with_options(source: Source, mount: Mount, origin: Origin) -> Source:
    for option in mount.options:
        key, _, value = option.partition("=")
        if option in _RESTRICTING:
            source = source._replace(attributes=source.attributes | _RESTRICTING[option])
        elif option in _PERMITTING:
            source = source._replace(attributes=source.attributes & ~_PERMITTING[option])
        elif option in _ACCESS_TIMES:
            source = source._replace(access_times=_ACCESS_TIMES[option])
        elif option in _NOT_ACCESS_TIMES:
            if source.access_times in (None, _NOT_ACCESS_TIMES[option]):
                source = source._replace(access_times=_RELATIVE)
        elif not source.host_path and value and key in _TMPFS_KEYS:
            source = source._replace(options=(*source.options, (key, value)))
        elif not source.host_path and option == "tmpcopyup":
            source = source._replace(copies_up=True)
        elif option not in _MET | _WITHOUT_EFFECT:
            raise refusal(f"{origin}.options", f"it holds {quoted(option)}")
    return source
