"""Prepares the folder of `run --changes`: a new one, or under `--resume` that of an earlier run."""

import fcntl
import os
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from liteshield.changes import acl, attributes
from liteshield.changes.baseline import take_baseline
from liteshield.changes.hidden import Hidden
from liteshield.changes.journal import unfinished_phase
from liteshield.changes.saver import RESUMED, start_saver
from liteshield.changes.store import (
    IN_MEMORY,
    MANIFEST,
    Overlay,
    as_recorded,
    draft_of,
    open_begun_stores,
    open_changes,
    require_own,
    write_manifest,
)
from liteshield.compiler.covering import cover
from liteshield.compiler.hiding import hidings_of
from liteshield.compiler.launching import with_changes
from liteshield.compiler.plan import HostUser, Mount, Plan
from liteshield.errors import LiteShieldError, failing_as, quoted
from liteshield.layers import lacks_namespaces
from liteshield.system import folders
from liteshield.system.paths import within

_PROBE = "user.liteshield.probe"


def keep_changes(plan: Plan, directory: str, resumes: bool = False) -> Plan:
    """Returns the plan whose overlays and writable images write to the folder. Its images must be unpacked."""
    if not directory:
        raise LiteShieldError("the folder for --changes has no name", "give one, as in --changes ../out")
    target = os.path.realpath(directory)
    trees = {image.path: image.tree for image in plan.images}
    mounts = [
        mount._replace(data=trees.get(mount.path) or mount.data)
        for mount in plan.mounts
        if mount.type in ("overlay", "image") and mount.writable
    ]
    _check_overlays(mounts, directory, target)
    covered = cover(plan, target, "the folder of --changes")
    with failing_as(f"cannot keep changes in {directory}", "give --changes a new folder in a writable place"):
        paths = _resume(plan, mounts, directory) if resumes else _begin(plan, mounts, directory, target)
        stores = {mount.path: f"{target}/{paths.index(mount.path)}" for mount in mounts}
        sized = [stores[mount.path] for mount in mounts if mount.size]
        has_tmpfs = bool(sized) and (plan.engine == "host" or not lacks_namespaces())
        saver = start_saver(sized, plan.host_user, resumes) if has_tmpfs else None
    return with_changes(replace(covered, changes=tuple(stores.items()), saver=saver))


def _begin(plan: Plan, mounts: Sequence[Mount], directory: str, target: str) -> list[str]:
    """Returns the mounts' paths in the folder's order, like the next."""
    recorded = [_record(mount, plan) for mount in mounts]
    os.makedirs(target, exist_ok=True)
    with folders.closing(os.open(target, folders.FOLDER_FLAGS)) as folder:
        require_own(folder, directory, "choose a new folder, or one of yours")
        _take_over(folder, directory)
        _make_private(folder, directory, plan.host_user)
        # First, so that the next run knows whatever a kill leaves for ours.
        write_manifest(folder, recorded)
        for index in range(len(mounts)):
            _make_store(folder, index, plan.host_user)
    return [mount.path for mount in mounts]


def _resume(plan: Plan, mounts: Sequence[Mount], directory: str) -> list[str]:
    """A source stays recorded as the first run found it, since the changes were made to that."""
    remaining = {mount.path: mount for mount in mounts}
    with open_changes(directory, exclusive=True) as earlier:
        folder, recorded = earlier[0].folder, []
        if unfinished_phase(folder):
            raise LiteShieldError(f"an apply of {directory} was interrupted", "run `changes apply` again")
        for overlay in earlier:
            mount = _same_mount(overlay, remaining.pop(overlay.path, None), plan, directory)
            overlay.baseline.covered |= _covered_in(mount, plan)
            # An image may have been unpacked again.
            as_it_was = as_recorded(overlay.path, overlay.source, overlay.baseline, overlay.is_image)
            recorded.append(_record(mount, plan) if overlay.is_image else as_it_was)
        for overlay in earlier:
            folders.remove(overlay.store, RESUMED)
            folders.remove(overlay.store, IN_MEMORY)
            if not _is_untouched(overlay.store):
                os.mknod(RESUMED, 0o600 | stat.S_IFREG, dir_fd=overlay.store)
        recorded += [_record(mount, plan) for mount in remaining.values()]
        for index in range(len(earlier), len(recorded)):
            folders.remove(folder, str(index))  # A run that was killed here has made it, and never used it.
            _make_store(folder, index, plan.host_user)
        write_manifest(folder, recorded)
        return [*(overlay.path for overlay in earlier), *remaining]


def _digest_in(tree: str) -> str:
    """The folder that holds an image's tree is named after its content, wherever the cache is."""
    return os.path.basename(os.path.dirname(tree))


def _same_mount(overlay: Overlay, mount: Mount | None, plan: Plan, directory: str) -> Mount:
    source = os.path.realpath(mount.data) if mount else ""
    is_same = _digest_in(source) == _digest_in(overlay.source) if overlay.is_image else source == overlay.source
    if not mount or not is_same or overlay.is_image != (mount.type == "image"):
        what = "the same writable image" if overlay.is_image else f"an overlay of {overlay.source}"
        message = f"{directory} has changes to {overlay.path}, and this run does not have {what} there"
        raise LiteShieldError(message, "give it the mounts of the run that it resumes", mount.origin if mount else None)
    if Hidden(overlay.source, hidings_of(plan.mounts)).hidings != overlay.baseline.hidden.hidings:
        message = f"the changes to {overlay.path} in {directory} were made under other `hide` patterns"
        earlier = [quoted(pattern) for hiding in overlay.baseline.hidden.hidings for pattern in hiding.patterns]
        hint = f"give it those of the run that it resumes: {', '.join(earlier) or 'none'}"
        raise LiteShieldError(message, hint, mount.origin)
    if (owner := os.fstat(overlay.store).st_uid) != (plan.host_user.uid if plan.host_user else os.geteuid()):
        message = f"the changes in {directory} were made as the user with the ID {owner}"
        raise LiteShieldError(message, "give it the --host-user of the run that it resumes")
    return mount


def _check_overlays(overlays: list[Mount], directory: str, target: str) -> None:
    if not overlays:
        raise LiteShieldError("--changes needs an overlay or a writable image", "add one, as in -v .:/work:overlay")
    for mount in overlays:
        source = os.path.realpath(mount.data)
        if within(target, source) or within(source, target):
            message = f"the folder of --changes, {directory}, overlaps the source {mount.data}, which must not change"
            raise LiteShieldError(message, "choose a folder outside it, as in --changes ../out", mount.origin)


def _record(mount: Mount, plan: Plan) -> dict[str, object]:
    source = os.path.realpath(mount.data)
    with (
        failing_as(f"cannot lay an overlay over {mount.data}", "give a folder as its source", mount.origin),
        folders.closing(os.open(source, folders.FOLDER_FLAGS)) as folder,
    ):
        baseline = take_baseline(folder, Hidden(source, hidings_of(plan.mounts)))
        baseline.covered = _covered_in(mount, plan)
        return as_recorded(mount.path, source, baseline, mount.type == "image")


def _covered_in(overlay: Mount, plan: Plan) -> set[str]:
    covers = (mount.path for mount in plan.mounts if mount.type in ("hidden", "tmpfs", "view"))
    return {os.path.relpath(path, overlay.path) for path in covers if within(path, overlay.path)}


def _take_over(folder: int, directory: str) -> None:
    """Empties the folder if all that it holds is a run that changed nothing, such as one that was killed early."""
    fcntl.flock(folder, fcntl.LOCK_EX)
    if not (names := set(os.listdir(folder))):
        return
    with suppress(LiteShieldError, OSError), ExitStack() as held:
        stores = open_begun_stores(folder, directory, held) if MANIFEST in names else {}
        if names <= {*stores, MANIFEST, draft_of(MANIFEST)} and all(map(_is_untouched, stores.values())):
            for name in (*stores, draft_of(MANIFEST), MANIFEST):
                folders.remove(folder, name)
            return
    raise LiteShieldError(
        f"{directory} is not empty", "remove it, give --changes another folder, or continue from it with --resume"
    )


def _is_untouched(store: int) -> bool:
    if not folders.look(store, "upper"):
        return True
    with folders.closing(folders.open_folder(store, ["upper"])) as upper:
        return not os.listdir(upper)


def _make_private(folder: int, directory: str, user: HostUser | None) -> None:
    failure = f"the file system of {directory} cannot hold an overlay's changes"
    with failing_as(failure, "choose a folder of yours on ext4, XFS or Btrfs"):
        os.setxattr(folder, _PROBE, b"")
        os.removexattr(folder, _PROBE)
    # Nobody else may reach what the workload writes, nor edit where `apply` will put it.
    attributes.write(folder, {acl.ACCESS: None, acl.DEFAULT: None})
    os.fchmod(folder, 0o711 if user else 0o700)


def _make_store(folder: int, index: int, user: HostUser | None) -> None:
    os.mkdir(str(index), 0o700, dir_fd=folder)
    os.mkdir(f"{index}/upper", 0o700, dir_fd=folder)
    os.mkdir(f"{index}/work", 0o700, dir_fd=folder)
    os.mknod(f"{index}/lock", 0o600 | stat.S_IFREG, dir_fd=folder)
    for name in ("/upper", "/work", "/lock", "") if user else ():
        assert user
        os.chown(f"{index}{name}", user.uid, user.gid, dir_fd=folder, follow_symlinks=False)
