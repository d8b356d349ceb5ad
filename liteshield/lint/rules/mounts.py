"""Mounts that endanger the host."""

import os
from collections.abc import Callable, Iterator

from liteshield.compiler.hiding import hiding_of, hidings_of
from liteshield.compiler.plan import Mount
from liteshield.compiler.tree import Tree
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.host_paths import control_sockets, is_shared, is_system, lists_public_keys, sensitive_paths
from liteshield.system.paths import moved, within


def _sources(subject: Subject) -> Iterator[tuple[Mount, list[str]]]:
    """Each host mount, overlay and plugin, with its source as written and as its links resolve."""
    for mount in subject.plan.mounts:
        if mount.type in ("host", "overlay", "plugin") and mount.data and not mount.origin.preset:
            yield mount, [mount.data, os.path.realpath(mount.data)]


def _about(mount: Mount, message: str, hint: str) -> Problem:
    return Problem(message, hint, mount.origin, os.path.realpath(mount.data))


@rule("writable-system-path", "error", "A system path of the host is mounted writable")
def writable_system_path(subject: Subject) -> Iterator[Problem]:
    """That is `/`, `/var`, `/run`, `/home`, `/opt` or a program's folder there; anything in `/usr`, `/etc`, `/boot`,
    `/sys` or a package manager's folders; and what a login runs, such as `.bashrc`. `/usr/src`, `/usr/local/var` and
    `/opt/data` count as data.
    """
    for mount, sources in _sources(subject):
        if mount.writes_host and (source := next(filter(is_system, sources), None)):
            hint = "set mode: ro, and mount a tmpfs or a data folder where the workload writes"
            yield _about(mount, f"the workload can write to the host's {source}", hint)


@rule("shared-folder", "warning", "A folder that many of the host's programs use is mounted whole")
def shared_folder(subject: Subject) -> Iterator[Problem]:
    """That is `/tmp`, `/var/tmp`, `/dev/shm`, `/var/log` or `/var/mail`, and if it is writable also `/var/cache`,
    `/mnt`, a home's `.cache` or the like.
    """
    for mount, sources in _sources(subject):
        source = next((each for each in sources if is_shared(each, mount.writes_host)), None)
        if source and not (mount.sockets and _holds_many_sockets(source)):
            action = "change" if mount.writes_host else "read"
            hint = f"mount a folder of the workload's own, such as {source}/NAME, or a tmpfs"
            yield _about(mount, f"the workload can {action} other programs' files in the host's {source}", hint)


def _first_shown(
    subject: Subject, find: Callable[[str], Iterator[tuple[str, str]]]
) -> Iterator[tuple[Mount, str, str]]:
    """For each mount, the first of the paths that `find` gives for its source which no other mount covers."""
    # An optional mount may be skipped, so it is no cover.
    certain = Tree(mount for mount in subject.plan.mounts if not mount.optional)
    hidings = hidings_of(subject.plan.mounts)

    def is_hidden(source: str, path: str) -> bool:
        real = moved(path, source, os.path.realpath(source))
        return any(hiding.hides(real, is_folder=not os.path.isfile(real)) for hiding in hidings)

    def shows(mount: Mount, path: str) -> bool:
        cover = certain.covering(path)
        return mount.type == "plugin" or cover is None or within(mount.path, cover.path)

    for mount, sources in _sources(subject):
        shown = (
            (mount, path, content)
            for source in dict.fromkeys(sources)
            for path, content in find(source)
            if shows(mount, moved(path, source, mount.path)) and not is_hidden(source, path)
        )
        if found := next(shown, None):
            yield found


@rule("sensitive-source", "error", "A mount shows credentials, keys or a container runtime")
def sensitive_source(subject: Subject) -> Iterator[Problem]:
    """Examples are `/etc/shadow`, `.ssh` and `.aws` in a home, all of `/etc/letsencrypt`, Docker's socket and the
    host's `/proc`. What a `hide` pattern or a mount that is not optional covers does not count.
    """
    for mount, path, content in _first_shown(subject, sensitive_paths):
        if not mount.writes_host and all(map(lists_public_keys, (mount.data, os.path.realpath(mount.data)))):
            continue
        hint = "mount only the files that the workload needs, or cover the rest with type: hidden"
        yield _about(mount, f"{mount.path} shows the host's {path}, which holds {content}", hint)


@rule("control-socket", "error", "The workload can connect to a socket that controls the host or a user's session")
def control_socket(subject: Subject) -> Iterator[Problem]:
    """Examples are those of systemd, D-Bus, libvirt, X11, tmux and an SSH agent. The journal's sockets are fine."""
    for mount, path, reach in _first_shown(subject, control_sockets):
        if mount.sockets and not _holds_many_sockets(mount.data):
            hint = "remove `sockets: true`, or mount only a socket that gives no control, such as a log's"
            yield _about(mount, f"through the host's {path} the workload reaches {reach}", hint)


@rule("misplaced-hidden", "warning", "A hidden path is written as the host has it, and so hides nothing")
def misplaced_hidden(subject: Subject) -> Iterator[Problem]:
    for cover in (mount for mount in subject.plan.mounts if mount.type == "hidden"):
        for mount, _ in _sources(subject):
            if mount.type != "plugin" and mount.data != "/" and within(cover.path, mount.data):
                path = moved(cover.path, mount.data, mount.path)
                if subject.tree.covering(path) is mount and not subject.tree.parent(cover):
                    message = f"nothing is mounted at {cover.path}, and the host's {cover.path} shows at {path}"
                    yield Problem(message, f"`path` is inside the sandbox, so write {path}", cover.origin)


@rule("hidden-source", "error", "A mount would show what the `hide` patterns of another cover")
def hidden_source(subject: Subject) -> Iterator[Problem]:
    for owner in (mount for mount in subject.plan.mounts if mount.hide):
        hiding = hiding_of(owner)
        for mount, (_, source) in _sources(subject):
            is_hidden = hiding.hides(source, is_folder=not os.path.isfile(source)) and not mount.optional
            if is_hidden or (mount.type == "plugin" and hiding.overlaps(source)):
                message = f"{mount.path} would show what {owner.path} hides ({owner.origin}), so the launch will fail"
                yield Problem(message, "give it another source, or change the patterns", mount.origin)


@rule("exposed-volume", "warning", "A volume's image is also under a writable host mount")
def exposed_volume(subject: Subject) -> Iterator[Problem]:
    for volume in (mount for mount in subject.plan.mounts if mount.type == "ext2"):
        image = os.path.realpath(volume.data)
        for mount, (_, source) in _sources(subject):
            if mount.type == "host" and mount.writable and subject.tree.exposes(mount, source, image):
                path = moved(image, source, mount.path)
                hint = f"keep the image elsewhere, or cover {path} with type: hidden"
                yield Problem(f"the workload can overwrite the image {image}, at {path}", hint, volume.origin)


@rule("system-sockets", "warning", "The sockets of a whole system folder are passed on")
def system_sockets(subject: Subject) -> Iterator[Problem]:
    for mount, sources in _sources(subject):
        if mount.sockets and (source := next((each for each in sources if _holds_many_sockets(each)), None)):
            message = f"the workload can connect to every socket in the host's {source}, as the user who starts it"
            yield _about(mount, message, "mount only the socket that it needs, or that server's own folder")


def _holds_many_sockets(source: str) -> bool:
    users = ("/run/user", "/var/run/user")
    return source in ("/", "/run", "/var", "/var/run", "/tmp", *users) or os.path.dirname(source) in users
