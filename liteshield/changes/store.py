"""The folder of `run --changes`, in the format that docs/internals/files.md describes."""

import errno
import fcntl
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from liteshield.changes.baseline import Baseline, Stamp
from liteshield.changes.hidden import Hidden
from liteshield.compiler.hiding import Hiding
from liteshield.errors import LiteShieldError, failing_as
from liteshield.policy.patterns import Progress
from liteshield.system import folders

MANIFEST = "changes.json"
IN_MEMORY = "in-memory"
"""A file in an overlay's folder, which says that the last run brings the upper layer up to date only as it ends."""
_FORMAT = "liteshield-changes"
_VERSION = 1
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
    covered: set[str] = set()
    image: bool = False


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
    """A descriptor for the folder that holds the upper layer."""
    folder: int
    """A descriptor for the whole folder of changes."""
    is_image: bool = False
    """Its source is then the unpacked tree in the cache."""
    is_live: bool = False
    """The run has not ended, so any file may change or go while it is read."""


@contextmanager
def passing_over_moves(overlay: Overlay) -> Iterator[None]:
    """Ends the block if a workload that still runs has just removed or replaced what the block was reading."""
    try:
        yield
    except OSError as error:
        if not overlay.is_live or error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE, errno.EINVAL):
            raise


@contextmanager
def open_changes(directory: str, exclusive: bool = False) -> Iterator[list[Overlay]]:
    with ExitStack() as held:
        hint = "give the folder that `run --changes` wrote, as the user who ran it"
        with failing_as(f"cannot read the changes in {directory}", hint):
            folder = held.enter_context(folders.opened(directory))
            if exclusive:
                require_own(folder, directory, "apply them as that user")
            overlays = _open_overlays(folder, directory, exclusive, held)
        yield overlays


def save_baselines(overlays: Sequence[Overlay]) -> None:
    """`overlays` are all that `open_changes` gave."""
    write_manifest(
        overlays[0].folder, [as_recorded(each.path, each.source, each.baseline, each.is_image) for each in overlays]
    )


def draft_of(name: str) -> str:
    return f"{name}.new"


def replace_file(folder: int, name: str, data: object) -> None:
    """Writes JSON in one step, which is on the disk once this returns."""
    draft = draft_of(name)
    folders.remove(folder, draft)
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "w") as file:
        file.write(json.dumps(data))
        file.flush()
        os.fsync(file.fileno())
    os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    os.fsync(folder)


def as_recorded(path: str, source: str, baseline: Baseline, is_image: bool) -> dict[str, object]:
    return {
        "path": path,
        "source": source,
        "stamps": list(baseline.stamps.items()),
        "started": baseline.started,
        "folder_attributes": baseline.folder_attributes,
        "hide": baseline.hidden.hidings,
        "covered": sorted(baseline.covered),
        "image": is_image,
    }


def require_own(folder: int, directory: str, hint: str) -> None:
    """Its owner can edit where `apply` writes, and what."""
    if (owner := os.fstat(folder).st_uid) != os.geteuid():
        raise LiteShieldError(f"{directory} belongs to another user, with the ID {owner}", hint)


def write_manifest(folder: int, recorded: list[dict[str, object]]) -> None:
    replace_file(folder, MANIFEST, {"format": _FORMAT, "version": _VERSION, "overlays": recorded})


def _open_overlays(folder: int, directory: str, exclusive: bool, held: ExitStack) -> list[Overlay]:
    """Commands lock the whole folder against each other, and a run locks each of its overlays."""
    overlays = []
    _lock(folder, directory, exclusive, "wait for the other `changes` command to end")
    for index, recorded in enumerate(_read_manifest(folder, directory).overlays):
        own = held.enter_context(folders.closing(folders.open_folder(folder, [str(index)])))
        lock = _open_lock(own, held)
        if exclusive:
            _lock(lock, directory, exclusive, "wait for the run to end")
        elif folders.look(own, IN_MEMORY):
            _lock(lock, directory, exclusive, "wait for the run to end: an overlay with a `size` is saved only then")
        is_live = not _try_lock(lock, exclusive)
        if not folders.look(own, "upper"):
            raise LiteShieldError(f"the run never saved its changes to {recorded.path} in {directory}", "run it again")
        hidden = Hidden(recorded.source, recorded.hide)
        baseline = Baseline(dict(recorded.stamps), recorded.started, recorded.folder_attributes, hidden)
        baseline.covered = recorded.covered
        overlays.append(Overlay(recorded.path, recorded.source, baseline, own, folder, recorded.image, is_live))
    return overlays


def open_begun_stores(folder: int, directory: str, held: ExitStack) -> dict[str, int]:
    """Locks the overlays' folders, as far as a run has come with making them. Returns them by their names."""
    stores = {}
    for name in map(str, range(len(_read_manifest(folder, directory).overlays))):
        if folders.look(folder, name):
            stores[name] = held.enter_context(folders.closing(folders.open_folder(folder, [name])))
            with suppress(FileNotFoundError):
                _lock(_open_lock(stores[name], held), directory, True, "wait for the run to end")
    return stores


def _open_lock(store: int, held: ExitStack) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    return held.enter_context(folders.closing(os.open("lock", flags, dir_fd=store)))


def _read_manifest(folder: int, directory: str) -> _Manifest:
    if not folders.look(folder, MANIFEST):
        raise LiteShieldError(f"{directory} holds no changes of a run", "give the folder that `run --changes` wrote")
    content = folders.read_file(folder, MANIFEST)
    damaged = LiteShieldError(f"{directory}/{MANIFEST} is damaged", "run the workload again")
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


def _try_lock(descriptor: int, exclusive: bool) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_NB | (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH))
    except BlockingIOError:
        return False
    return True


def _lock(descriptor: int, directory: str, exclusive: bool, hint: str) -> None:
    for _ in range(_LOCK_ATTEMPTS):
        if _try_lock(descriptor, exclusive):
            return
        time.sleep(_LOCK_PAUSE)
    raise LiteShieldError(f"{directory} is in use", hint)
