"""The folder of `run --changes`, in the format that docs/overlays.md describes."""

import fcntl
import json
import os
import stat
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from liteshield.changes import acl, attributes
from liteshield.changes.baseline import Baseline, Stamp, take_baseline
from liteshield.changes.hidden import Hidden
from liteshield.changes.saver import start_saver
from liteshield.compiler.covering import cover
from liteshield.compiler.hiding import Hiding, hidings_of
from liteshield.compiler.launching import with_changes
from liteshield.compiler.plan import HostUser, Mount, Plan
from liteshield.errors import LiteShieldError, failing_as
from liteshield.policy.patterns import Progress
from liteshield.system import folders
from liteshield.system.paths import within

_MANIFEST = "changes.json"
_FORMAT = "liteshield-changes"
_VERSION = 1
_PROBE = "user.liteshield.probe"
# The services of a launcher that was just killed take a moment to end.
_LOCK_ATTEMPTS = 40
_LOCK_PAUSE = 0.05


class _Recorded(BaseModel):
    path: str
    source: str
    stamps: list[tuple[str, Stamp]]
    started: int = 0
    folder_attributes: dict[str, dict[str, str]] = {}
    hide: list[Hiding] = []


class _Manifest(BaseModel):
    format: Literal["liteshield-changes"]
    version: Literal[1]
    overlays: Annotated[list[_Recorded], Field(min_length=1)]


class Overlay(NamedTuple):
    path: str
    """Where it was in the sandbox."""
    source: str
    baseline: Baseline
    store: int
    """A descriptor for the folder that holds the kernel's upper layer."""
    folder: int
    """A descriptor for the whole folder of changes."""


def keep_changes(plan: Plan, directory: str) -> Plan:
    """Makes the folder, and returns the plan whose overlays write to it."""
    if not directory:
        raise LiteShieldError("the folder for --changes has no name", "give one, as in --changes ../out")
    target = os.path.realpath(directory)
    overlays = [mount for mount in plan.mounts if mount.type == "overlay"]
    _check_overlays(overlays, directory, target)
    covered = cover(plan, target, "the folder of --changes")
    recorded = [_record(mount, hidings_of(plan.mounts)) for mount in overlays]
    stores = {mount.path: f"{target}/{index}" for index, mount in enumerate(overlays)}
    sized = [stores[mount.path] for mount in overlays if mount.size]
    hint = "give --changes a new folder in a writable place"
    with failing_as(f"cannot keep changes in {directory}", hint):
        os.makedirs(target, exist_ok=True)
        with folders.closing(os.open(target, folders.FOLDER_FLAGS)) as folder:
            _require_own(folder, directory, "choose a new folder, or one of yours")
            _take_over(folder, directory)
            _fill(folder, directory, recorded, plan.host_user)
        saver = start_saver(sized) if sized else None
    return with_changes(replace(covered, changes=tuple(stores.items()), saver=saver))


@contextmanager
def open_changes(directory: str, exclusive: bool = False) -> Iterator[list[Overlay]]:
    with ExitStack() as held:
        hint = "give the folder that `run --changes` wrote, as the user who ran it"
        with failing_as(f"cannot read the changes in {directory}", hint):
            folder = held.enter_context(folders.opened(directory))
            if exclusive:
                _require_own(folder, directory, "apply them as that user")
            overlays = _open_overlays(folder, directory, exclusive, held)
        yield overlays


def save_baselines(overlays: Sequence[Overlay]) -> None:
    """`overlays` are all that `open_changes` gave."""
    _write_manifest(overlays[0].folder, [_as_recorded(each.path, each.source, each.baseline) for each in overlays])


def replace_file(folder: int, name: str, data: object) -> None:
    """Writes JSON in one step, which is on the disk once this returns."""
    draft = f"{name}.new"
    folders.remove(folder, draft)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "w") as file:
        file.write(json.dumps(data))
        file.flush()
        os.fsync(file.fileno())
    os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    os.fsync(folder)


def _as_recorded(path: str, source: str, baseline: Baseline) -> dict[str, object]:
    return {
        "path": path,
        "source": source,
        "stamps": list(baseline.stamps.items()),
        "started": baseline.started,
        "folder_attributes": baseline.folder_attributes,
        "hide": baseline.hidden.hidings,
    }


def _check_overlays(overlays: list[Mount], directory: str, target: str) -> None:
    if not overlays:
        raise LiteShieldError("--changes needs an overlay", "add one, as in -v .:/work:overlay")
    for mount in overlays:
        source = os.path.realpath(mount.data)
        if within(target, source) or within(source, target):
            message = f"the folder of --changes, {directory}, overlaps the source {mount.data}, which must not change"
            raise LiteShieldError(message, "choose a folder outside it, as in --changes ../out", mount.origin)


def _record(mount: Mount, hidings: Sequence[Hiding]) -> dict[str, object]:
    source = os.path.realpath(mount.data)
    with (
        failing_as(f"cannot lay an overlay over {mount.data}", "give a folder as its source", mount.origin),
        folders.closing(os.open(source, folders.FOLDER_FLAGS)) as folder,
    ):
        return _as_recorded(mount.path, source, take_baseline(folder, Hidden(source, hidings)))


def _require_own(folder: int, directory: str, hint: str) -> None:
    """Its owner can edit where `apply` writes, and what."""
    if (owner := os.fstat(folder).st_uid) != os.geteuid():
        raise LiteShieldError(f"{directory} belongs to another user, with the ID {owner}", hint)


def _take_over(folder: int, directory: str) -> None:
    """Empties the folder if all that it holds is a run that changed nothing, such as one that failed to start."""
    fcntl.flock(folder, fcntl.LOCK_EX)
    if not (names := set(os.listdir(folder))):
        return
    with suppress(LiteShieldError, OSError), ExitStack() as held:
        overlays = _open_overlays(folder, directory, True, held)
        own = {_MANIFEST, *map(str, range(len(overlays)))}
        if names == own and all(_is_untouched(overlay) for overlay in overlays):
            for name in own:
                folders.remove(folder, name)
            return
    raise LiteShieldError(f"{directory} is not empty", "remove it, or give --changes another folder")


def _is_untouched(overlay: Overlay) -> bool:
    with folders.closing(folders.open_folder(overlay.store, ["upper"])) as upper:
        return not os.listdir(upper)


def _fill(folder: int, directory: str, recorded: list[dict[str, object]], user: HostUser | None) -> None:
    failure = f"the file system of {directory} cannot hold an overlay's changes"
    with failing_as(failure, "choose a folder of yours on ext4, XFS or Btrfs"):
        os.setxattr(folder, _PROBE, b"")
        os.removexattr(folder, _PROBE)
    # Nobody else may reach what the workload writes, nor edit where `apply` will put it.
    attributes.write(folder, {acl.ACCESS: None, acl.DEFAULT: None})
    os.fchmod(folder, 0o711 if user else 0o700)
    for index in range(len(recorded)):
        os.mkdir(str(index), 0o700, dir_fd=folder)
        os.mkdir(f"{index}/upper", 0o700, dir_fd=folder)
        os.mkdir(f"{index}/work", 0o700, dir_fd=folder)
        os.mknod(f"{index}/lock", 0o600 | stat.S_IFREG, dir_fd=folder)
        for name in ("/upper", "/work", "/lock", "") if user else ():
            assert user
            os.chown(f"{index}{name}", user.uid, user.gid, dir_fd=folder, follow_symlinks=False)
    _write_manifest(folder, recorded)


def _write_manifest(folder: int, recorded: list[dict[str, object]]) -> None:
    replace_file(folder, _MANIFEST, {"format": _FORMAT, "version": _VERSION, "overlays": recorded})


def _open_overlays(folder: int, directory: str, exclusive: bool, held: ExitStack) -> list[Overlay]:
    overlays = []
    for index, recorded in enumerate(_read_manifest(folder, directory).overlays):
        own = held.enter_context(folders.closing(folders.open_folder(folder, [str(index)])))
        lock = os.open("lock", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=own)
        _lock(held.enter_context(folders.closing(lock)), directory, exclusive)
        if not folders.look(own, "upper"):
            raise LiteShieldError(f"the run never saved its changes to {recorded.path} in {directory}", "run it again")
        hidden = Hidden(recorded.source, recorded.hide)
        baseline = Baseline(dict(recorded.stamps), recorded.started, recorded.folder_attributes, hidden)
        overlays.append(Overlay(recorded.path, recorded.source, baseline, own, folder))
    return overlays


def _read_manifest(folder: int, directory: str) -> _Manifest:
    if not folders.look(folder, _MANIFEST):
        raise LiteShieldError(f"{directory} holds no changes of a run", "give the folder that `run --changes` wrote")
    content = folders.read_file(folder, _MANIFEST)
    damaged = LiteShieldError(f"{directory}/{_MANIFEST} is damaged", "run the workload again")
    try:
        data = json.loads(content)
        version = data.get("version") if isinstance(data, dict) and data.get("format") == _FORMAT else None
        if isinstance(version, int) and version != _VERSION:
            message = f"{directory} is in format {version}, and this LiteShield reads {_VERSION}"
            raise LiteShieldError(message, "use the LiteShield that wrote it")
        manifest = _Manifest.model_validate(data)
        for hiding in (hiding for overlay in manifest.overlays for hiding in overlay.hide):
            Progress.at_root(hiding.patterns)
    except (ValueError, ValidationError, RecursionError) as error:
        raise damaged from error
    for overlay in manifest.overlays:
        names = {name for path, _ in overlay.stamps for name in path.split("/")}
        if not os.path.isabs(overlay.source) or not names.isdisjoint(("", ".", "..")):
            raise damaged
    return manifest


def _lock(descriptor: int, directory: str, exclusive: bool) -> None:
    for _ in range(_LOCK_ATTEMPTS):
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_NB | (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH))
        time.sleep(_LOCK_PAUSE)
    raise LiteShieldError(f"{directory} is in use", "wait for the run, or the other `changes` command, to end")
