"""The record of an `apply` that has begun, from which the next one finishes or undoes it.

It lies in the folder of changes, beside the manifest, where no workload can write. Nothing in a source is ever taken
for an instruction. The phase is part of the file's name, so that moving on needs no room on the disk.
"""

import json
import os
import stat
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from pydantic import TypeAdapter

from liteshield.changes.baseline import Stamp
from liteshield.changes.omissions import Omissions
from liteshield.changes.source import parent_of
from liteshield.changes.store import replace_file
from liteshield.changes.survey import SPARE_PREFIX
from liteshield.errors import LiteShieldError
from liteshield.system import folders

_VERSION = 1


class Phase(StrEnum):
    """Each begins once all that the one before it did is on the disk."""

    STAGING = "staging"
    SWAPPING = "swapping"
    UNDOING = "undoing"
    FINISHING = "finishing"

    @property
    def file(self) -> str:
        return f"journal.{self}"


class Step(NamedTuple):
    """One rename, between a path and a spare name in the same folder."""

    path: str
    spare: str
    before: Stamp | None
    puts: bool
    """Whether something new is staged under the spare name."""


class Setting(NamedTuple):
    """What a file or folder that stays in place has, and what it gets at the end."""

    inode: int
    old_mode: int
    old_time: int
    mode: int
    time: int | None
    attributes: dict[str, str | None]
    """Values are in hexadecimal, and None removes one."""

    @property
    def working_mode(self) -> int:
        """A folder's while files are staged in it: open to its owner, and to others no more than before or after."""
        return self.old_mode & self.mode | stat.S_IRWXU

    @property
    def has_effect(self) -> bool:
        return self.mode != self.old_mode or self.time not in (None, self.old_time) or bool(self.attributes)


class Work(NamedTuple):
    """What is done to the source of one overlay."""

    changed: int
    """The number of changes, as `list` counts them."""
    steps: list[Step]
    settings: dict[str, Setting]
    """By path, parents first."""
    staged: dict[str, Stamp]
    """By the path that each will have. Here a folder has its inode too."""
    omissions: Omissions


# Made now, because pydantic imports modules for it, which the confined child cannot.
_STORED_WORK = TypeAdapter(list[Work])


class Journal(NamedTuple):
    phase: Phase
    work: list[Work]
    paths: tuple[str, ...] = ()
    """Those that were given to `apply`."""


def unfinished_phase(folder: int) -> Phase | None:
    """To a caller who holds the lock, there is one only if an apply was interrupted."""
    return next((phase for phase in Phase if folders.look(folder, phase.file)), None)


def read_journal(folder: int, overlays: int) -> Journal | None:
    if not (phase := unfinished_phase(folder)):
        return None
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        stored = json.loads(folders.read_file(folder, phase.file))
        if stored["version"] == _VERSION and len(stored["work"]) == overlays:
            work = _STORED_WORK.validate_python(stored["work"])
            if all(parent_of(step.path) in each.settings for each in work for step in each.steps):
                return Journal(phase, work, tuple(stored.get("paths", ())))
    message = f"{phase.file}, the record of an interrupted apply, is damaged or is of another LiteShield"
    raise LiteShieldError(message, f"use the one that wrote it; what it replaced is in the source, as {SPARE_PREFIX}*")


def write_journal(folder: int, journal: Journal) -> None:
    replace_file(folder, journal.phase.file, {"version": _VERSION, "work": journal.work, "paths": journal.paths})


def advance_journal(folder: int, journal: Journal, phase: Phase) -> Journal:
    os.rename(journal.phase.file, phase.file, src_dir_fd=folder, dst_dir_fd=folder)
    return journal._replace(phase=phase)


def remove_journal(folder: int, journal: Journal) -> None:
    os.unlink(journal.phase.file, dir_fd=folder)
