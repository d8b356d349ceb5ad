"""Mounts that endanger the host."""

import os
from collections.abc import Iterator

from liteshield.compiler.plan import Mount
from liteshield.compiler.tree import Tree, moved, within
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.host_paths import is_system, sensitive_paths


def _sources(subject: Subject) -> Iterator[tuple[Mount, list[str]]]:
    """Each host mount, overlay and plugin, with its source as written and as its links resolve."""
    for mount in subject.plan.mounts:
        if mount.type in ("host", "overlay", "plugin") and mount.data and not mount.origin.preset:
            yield mount, [mount.data, os.path.realpath(mount.data)]


@rule("writable-system-path", "error", "A system path of the host is mounted writable")
def writable_system_path(subject: Subject) -> Iterator[Problem]:
    for mount, sources in _sources(subject):
        if mount.writes_host and (source := next(filter(is_system, sources), None)):
            hint = "set mode: ro, and mount a tmpfs or a data folder where the workload writes"
            yield Problem(f"the workload can write to the host's {source}", hint, mount.origin)


@rule("sensitive-source", "error", "A mount shows credentials, keys or a container runtime")
def sensitive_source(subject: Subject) -> Iterator[Problem]:
    # An optional mount may be skipped, so it is no cover.
    certain = Tree(mount for mount in subject.plan.mounts if not mount.optional)

    def shows(mount: Mount, path: str) -> bool:
        cover = certain.covering(path)
        return mount.type == "plugin" or cover is None or within(mount.path, cover.path)

    for mount, sources in _sources(subject):
        shown = (
            (path, content)
            for source in sources
            for path, content in sensitive_paths(source)
            if shows(mount, moved(path, source, mount.path))
        )
        if found := next(shown, None):
            hint = "mount only the files that the workload needs, or cover the rest with type: hidden"
            yield Problem(f"{mount.path} shows the host's {found[0]}, which holds {found[1]}", hint, mount.origin)


@rule("exposed-volume", "warning", "A volume's image is also under a writable host mount")
def exposed_volume(subject: Subject) -> Iterator[Problem]:
    tree = Tree(subject.plan.mounts)
    for volume in (mount for mount in subject.plan.mounts if mount.type == "ext2"):
        image = os.path.realpath(volume.data)
        for mount, (_, source) in _sources(subject):
            path = moved(image, source, mount.path)
            if mount.type == "host" and mount.writable and within(image, source) and tree.covering(path) is mount:
                hint = f"keep the image elsewhere, or cover {path} with type: hidden"
                yield Problem(f"the workload can overwrite the image {image}, at {path}", hint, volume.origin)


@rule("system-sockets", "warning", "The sockets of a whole system folder are passed on")
def system_sockets(subject: Subject) -> Iterator[Problem]:
    for mount, sources in _sources(subject):
        if mount.sockets and (source := next((each for each in sources if _holds_many_sockets(each)), None)):
            message = f"the workload can connect to every socket in the host's {source}, as the user who starts it"
            yield Problem(message, "mount only the socket that it needs, or that server's own folder", mount.origin)


def _holds_many_sockets(source: str) -> bool:
    return source in ("/", "/run", "/var", "/var/run", "/tmp", "/run/user") or os.path.dirname(source) == "/run/user"
