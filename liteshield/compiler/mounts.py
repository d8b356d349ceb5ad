"""Orders a policy's mounts, parents first, and checks that they can form a tree."""

from collections.abc import Sequence

from liteshield.compiler.plan import STORED_TYPES, Image, Mount
from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.catalogue import Syscall
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import (
    AnyMount,
    Ext2Mount,
    HostMount,
    ImageMount,
    OverlayMount,
    PluginMount,
    TmpfsMount,
    ViewMount,
)
from liteshield.policy.patterns import with_whole_paths
from liteshield.policy.root_image import implied_mounts
from liteshield.system import host_facts
from liteshield.system.paths import ancestors


def plan_mounts(policy: MergedPolicy) -> tuple[Mount, ...]:
    views = {path: origin for path, (mount, origin) in policy.filesystem.items() if mount.type == "view"}
    if "/" in views:
        raise LiteShieldError("a view is a file, so it cannot be the root", "give it a file's path", views["/"])
    if policy.workdir in views:
        message = f"the working directory {policy.workdir} is a view, which is a file"
        raise LiteShieldError(message, "choose a folder for `workdir`", views[policy.workdir])
    mounts = [_mount(*entry) for entry in (*policy.filesystem.values(), *implied_mounts(policy.filesystem))]
    for mount in mounts:
        for parent in ancestors(mount.path):
            if parent in views:
                message = f"{mount.path} is inside the view {parent} ({views[parent]}), which is a file"
                raise LiteShieldError(message, f"make {parent} a tmpfs, or leave it out", mount.origin)
    if policy.engine == "host":
        mounts = [mount._replace(socketless=mount.type == "host" and bool(mount.origin.preset)) for mount in mounts]
    return tuple(sorted(mounts, key=lambda mount: mount.path.split("/")))


def plan_images(policy: MergedPolicy) -> tuple[Image, ...]:
    stated = (mount for _, (mount, _) in sorted(policy.filesystem.items()))
    return tuple(
        Image(mount.path, mount.tag, keeps_entrypoint=mount.entrypoint, lists_accounts=mount.accounts)
        for mount in stated
        if isinstance(mount, ImageMount)
    )


def file_facts(mounts: Sequence[Mount], has_users: bool, is_managed: bool = False) -> set[str]:
    """Those that a host rule's `needs` can name."""
    writable = [mount for mount in mounts if mount.writable and mount.type not in STORED_TYPES]
    stored = [mount for mount in mounts if mount.type in STORED_TYPES]
    with_owners = ("host", "overlay") if is_managed else ("host",)
    facts = {
        "stored": bool(stored),
        "writable_stored": any(mount.writable for mount in stored),
        "writable_volume": any(mount.writable and mount.type == "ext2" for mount in stored),
        "writable": bool(writable),
        "writable_host": any(mount.type == "host" for mount in writable),
        "private": not is_managed and any(mount.type != "host" for mount in writable),
        "writable_tree": any(is_managed or mount.type == "host" for mount in writable),
        "layers": any(mount.type in ("overlay", "image") for mount in writable),
        "owners": has_users and any(mount.type in with_owners for mount in writable),
    }
    return {fact for fact, holds in facts.items() if holds}


def watch_facts(mounts: Sequence[Mount], served: Sequence[Syscall]) -> set[str]:
    """The cache of the host's names gets inotify where a program may have it anyway, or where it pays most.

    That is on a strict mount that is only read, such as a server's pages.
    """
    hosts = [mount for mount in mounts if mount.type == "host"]
    strict = [mount for mount in hosts if mount.writable or not mount.cached]
    has_inotify = any(call.name == "inotify_add_watch" for call in served)
    if not hosts or not (has_inotify or any(not mount.writable for mount in strict)):
        return set()
    return {"watches", "watches_strict"} if strict else {"watches"}


def _patterns(mount: HostMount | OverlayMount, origin: Origin) -> tuple[str, ...]:
    def is_top(path: str) -> bool:
        return path == mount.path or host_facts.real_path(path) == host_facts.real_path(mount.source)

    try:
        return with_whole_paths(mount.hide, is_top)
    except ValueError as error:
        raise LiteShieldError(error.args[0], error.args[1], origin) from None


def _mount(stated: AnyMount, origin: Origin) -> Mount:
    match stated:
        case HostMount():
            return Mount(
                "host",
                stated.path,
                origin,
                stated.source,
                writable=stated.mode == "rw",
                cached=stated.consistency == "cached",
                delegated=stated.access == "delegated",
                optional=stated.optional,
                sockets=stated.sockets,
                exclusive=stated.exclusive,
                create=stated.create,
                hide=_patterns(stated, origin),
            )
        case Ext2Mount():
            return Mount("ext2", stated.path, origin, stated.source, stated.mode == "rw", size=stated.cache or 0)
        case PluginMount():
            return Mount("plugin", stated.path, origin, stated.source or "", stated.mode == "rw")
        case TmpfsMount():
            return Mount("tmpfs", stated.path, origin, writable=True, size=stated.size or 0)
        case OverlayMount():
            return Mount(
                "overlay",
                stated.path,
                origin,
                stated.source,
                writable=True,
                size=stated.size or 0,
                hide=_patterns(stated, origin),
            )
        case ImageMount():
            writable = stated.mode == "rw"
            return Mount("image", stated.path, origin, stated.source, writable, not writable, size=stated.size or 0)
        case ViewMount() if stated.generate:
            return Mount("generated", stated.path, origin, stated.generate)
        case ViewMount():
            return Mount("view", stated.path, origin, stated.content or "")
    return Mount(stated.type, stated.path, origin)
