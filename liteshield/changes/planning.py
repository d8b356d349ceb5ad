"""Turns the changes that can be applied into renames, and into settings for what stays in place."""

import os
import secrets
import stat
from collections.abc import Sequence

from liteshield.changes import access, attributes
from liteshield.changes.access import Protection
from liteshield.changes.journal import Setting, Step, Work
from liteshield.changes.omissions import Omissions, Omitted, omit
from liteshield.changes.source import Source, parent_of
from liteshield.changes.store import Overlay
from liteshield.changes.survey import SPARE_PREFIX, Change, kind_of


def plan_work(pending: Sequence[Change], overlay: Overlay, source: Source) -> Work:
    """It only reads. A new folder is staged with all that it holds, so that takes one step."""
    prefix = f"{SPARE_PREFIX}{secrets.token_hex(8)}-"
    removals, arrivals, new_folders = [], [], set()
    settings: dict[str, Setting] = {}
    omissions: Omissions = {}
    inodes: dict[int, int] = {}
    for number, change in enumerate(pending):
        if _stays_in_place(change, source, inodes):
            settings[change.path] = _setting(change, overlay, source, omissions)
            continue
        step = Step(change.path, f"{prefix}{number}", change.before, puts=change.after is not None)
        if kind_of(change.after) == "directory":
            new_folders.add(change.path)
        if not change.after or kind_of(change.before) == "directory":
            removals.append(step)
        elif parent_of(change.path) not in new_folders:
            arrivals.append(step)
    # A folder is emptied before it goes, which proves that all in it can be deleted.
    steps = [*reversed(removals), *arrivals]
    for folder in {parent_of(step.path) for step in steps} - settings.keys():
        with source.pinned(folder) as pinned:
            settings[folder] = _as_it_is(os.stat(pinned))
    changed = sum(not change.is_touch for change in pending)
    return Work(changed, steps, dict(sorted(settings.items())), {}, omissions)


def _stays_in_place(change: Change, source: Source, inodes: dict[int, int]) -> bool:
    """`inodes` has the source's inode for each of the run's that has several names."""
    if kind_of(change.before) == kind_of(change.after) == "directory":
        return True
    if not change.is_touch:
        return False
    assert change.before
    assert change.status
    if change.status.st_nlink > 1 and change.kind == "file":
        return inodes.setdefault(change.status.st_ino, change.before.inode) == change.before.inode
    # Only its owner can set a file's time.
    status = source.look(change.path)
    keeps_its_time = change.status.st_mtime_ns == change.before.modified
    return keeps_its_time or not status or os.geteuid() in (0, status.st_uid)


def _as_it_is(status: os.stat_result) -> Setting:
    return Setting(status.st_ino, status.st_mode, status.st_mtime_ns, status.st_mode, None, {})


def _setting(change: Change, overlay: Overlay, source: Source, omissions: Omissions) -> Setting:
    assert change.status
    with source.pinned(change.path) as pinned:
        status, now, present = os.stat(pinned), Protection.of(pinned), attributes.read(pinned)
    setting = _as_it_is(status)._replace(time=change.status.st_mtime_ns)
    if change.kind == "directory":
        if not change.is_touch:
            setting = setting._replace(mode=stat.S_IFDIR | access.folder_mode(change, now))
        # The host may have changed the folder too.
        if status.st_mtime_ns > overlay.baseline.started:
            setting = setting._replace(time=max(status.st_mtime_ns, change.status.st_mtime_ns))
        earlier = overlay.baseline.folder_attributes.get(change.path, {})
        setting = setting._replace(attributes=_changed_attributes(earlier, change, present))
    if not change.path and overlay.baseline.started and status.st_mode & ~change.status.st_mode & 0o777:
        omit(omissions, Omitted.MODE, change.path)
    result = now._replace(mode=stat.S_IMODE(setting.mode))
    access.compare(change, result, os.fstat(overlay.store), omissions)
    return setting


def _changed_attributes(
    earlier: dict[str, str], change: Change, present: attributes.Attributes
) -> dict[str, str | None]:
    """Those that the run changed, and that the source does not have that way yet."""
    own = {name: value.hex() for name, value in attributes.data(change.attributes).items()}
    now = {name: value.hex() for name, value in present.items()}
    return {name: own.get(name) for name in own | earlier if own.get(name) not in (earlier.get(name), now.get(name))}
