"""Imports the settings that shape a service's file tree. It starts from base, where systemd starts from the host's."""

from collections.abc import Iterator
from typing import NamedTuple

from liteshield.errors import Origin
from liteshield.profile.formats import tree
from liteshield.profile.formats.draft import Draft, normal_path
from liteshield.profile.formats.notes import Effect
from liteshield.profile.formats.systemd_syntax import Service, Setting, literal
from liteshield.system.paths import within

_MANAGED = {
    "StateDirectory": "/var/lib",
    "CacheDirectory": "/var/cache",
    "LogsDirectory": "/var/log",
    "ConfigurationDirectory": "/etc",
}
_HOMES = ("/home", "/root", "/run/user")
_SYSTEM = ("/usr", "/boot", "/efi")


class _Path(NamedTuple):
    parts: list[str]
    """What colons separate."""
    optional: bool
    origin: Origin


def read_paths(service: Service, draft: Draft) -> None:
    for key in ("RootDirectory", "RootImage"):
        for setting in service.take(key):
            message = f"{key}= is not translated: the policy shows the host's /usr, and the host's side of each path"
            draft.notes.add("wider", message, setting.origin)

    def paths(*keys: str, unknown: Effect = "narrower") -> list[_Path]:
        return [path for key in keys for path in _paths(service, key, draft, unknown)]

    read_only = paths("ReadOnlyPaths", "ReadOnlyDirectories", unknown="wider")
    for listed, writable in ((paths("ReadWritePaths", "ReadWriteDirectories"), True), (read_only, False)):
        for parts, optional, origin in listed:
            tree.grant(draft, ":".join(parts), writable, origin, optional)
    homes = service.take_enabled("ProtectHome")
    _read_replacements(service, draft, homes)
    for parts, _, origin in paths("TemporaryFileSystem", unknown="wider"):
        _temporary(draft, parts[0], ":".join(parts[1:]).split(","), origin)
    for key, folder in _MANAGED.items():
        for parts, _, origin in paths(key):
            tree.grant(draft, f"{folder}/{parts[0]}", folder != "/etc" and parts[2:] != ["ro"], origin)
    for parts, _, origin in paths("RuntimeDirectory"):
        draft.mount(f"/run/{parts[0]}", "tmpfs", origin)
        draft.notes.add("narrower", "private to the sandbox, not the host's", origin, [f"/run/{parts[0]}"])
    for key, mode in (("BindPaths", "rw"), ("BindReadOnlyPaths", "ro")):
        for parts, optional, origin in paths(key):
            if parts[0].startswith("/"):
                draft.mount(parts[:2][-1], "host", origin, source=parts[0], mode=mode, optional=optional)
            else:
                draft.notes.add("narrower", "sources that are not absolute", origin, [parts[0]])
    for parts, _, origin in read_only:
        tree.make_read_only(draft, ":".join(parts), origin)
    _read_protections(service, draft, homes)
    for parts, _, origin in paths("InaccessiblePaths", "InaccessibleDirectories", unknown="wider"):
        tree.hide(draft, ":".join(parts), origin)


def _paths(service: Service, key: str, draft: Draft, unknown: Effect) -> Iterator[_Path]:
    for setting in service.take(key):
        for word in setting.words():
            if (path := literal(word, service.specifiers)) is None:
                draft.notes.add(unknown, f"{key}= has values that are filled in later", setting.origin, [word])
            else:
                yield _Path(path.removeprefix("-").removeprefix("+").split(":"), path.startswith("-"), setting.origin)


def _read_replacements(service: Service, draft: Draft, homes: Setting | None) -> None:
    """Folders that systemd swaps for empty ones. A path named inside them is no longer the host's."""
    if setting := service.take_enabled("PrivateTmp"):
        _forget_inside(draft, "/tmp")
        _temporary(draft, "/var/tmp", [], setting.origin)
    if homes and homes.value == "tmpfs":
        for home in _HOMES:
            _temporary(draft, home, ["ro"], homes.origin)


def _read_protections(service: Service, draft: Draft, homes: Setting | None) -> None:
    if setting := service.take_enabled("ProtectSystem"):
        for path in (*_SYSTEM, *(["/etc"] if setting.value == "full" else [])):
            tree.make_read_only(draft, path, setting.origin)
    if homes is None or homes.value == "tmpfs":
        return
    for home in _HOMES:
        shows_host = tree.covering(draft, home).get("type") == "host"
        if homes.value == "read-only":
            if shows_host:
                tree.make_read_only(draft, home, homes.origin)
        elif shows_host or any(within(path, home) for path in draft.mounts):
            tree.hide(draft, home, homes.origin)


def _forget_inside(draft: Draft, folder: str) -> None:
    draft.mounts = {path: mount for path, mount in draft.mounts.items() if not within(path, folder)}


def _temporary(draft: Draft, path: str, options: list[str], origin: Origin) -> None:
    folder = normal_path(path)
    _forget_inside(draft, folder)
    if any(within(other, folder) and other != path for other in tree.all_mounts(draft)):
        draft.notes.add("wider", "the files of base remain inside", origin, [path])
    if "ro" in options:
        if tree.covering(draft, path).get("type") == "host":
            draft.mount(path, "hidden", origin)
        return
    draft.mount(path, "tmpfs", origin)
    for option in options:
        if option.startswith("size="):
            draft.mount(path, "tmpfs", origin, size=option.removeprefix("size="))
        elif option == "noexec" or option.startswith("nr_"):
            draft.notes.add("wider", "mount options that are not translated", origin, [option])
