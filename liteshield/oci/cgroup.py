"""The container's cgroup, which holds all its processes, and by which engines measure and pause it."""

import contextlib
import errno
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from liteshield.errors import LiteShieldError, quoted
from liteshield.system import cgroups
from liteshield.system.cgroups import ROOT, hierarchies, is_unified

_PATIENCE = 10.0
_CREATION_ATTEMPTS = 4


class Setting(NamedTuple):
    name: str
    """As the bundle or the policy has it."""
    file: str
    value: str


@dataclass(frozen=True)
class Cgroup:
    path: str
    """Below the root of each hierarchy."""

    @classmethod
    def named(cls, stated: str) -> "Cgroup":
        names = [name for name in stated.split("/") if name not in ("", ".")]
        if not names or ".." in names:
            raise LiteShieldError(f"linux.cgroupsPath is {quoted(stated)}", "name a cgroup below the root")
        return cls("/".join(names))

    def missing(self) -> list[str]:
        """The directories that `make` will create, parents first."""
        return [str(folder) for folder in self._lineage() if not folder.exists()]

    def make(self) -> None:
        if not hierarchies():
            raise LiteShieldError(f"cannot honour linux.cgroupsPath: no cgroup is mounted at {ROOT}")
        # The deletion of another container may take a shared parent away.
        for attempts_left in reversed(range(_CREATION_ATTEMPTS)):
            try:
                for folder in self._lineage():
                    cgroups.make(folder)
                return
            except OSError as error:
                if error.errno != errno.ENOENT or not attempts_left:
                    message = f"cannot honour linux.cgroupsPath: cannot make {error.filename}: {error.strerror}"
                    raise LiteShieldError(message, "run it as root, or in a cgroup that is delegated") from error

    def make_room(self, pid: int) -> None:
        """Takes a process from the parent, which under version 2 can hand controllers down only once it has none."""
        if is_unified():
            (ROOT / self.path).mkdir()
            self._file("cgroup.procs").write_text(str(pid))

    def apply(self, settings: Sequence[Setting]) -> None:
        """Some values are valid only once another is set, so those that fail get a second turn."""
        for setting in [each for each in settings if self._write(each)]:
            if reason := self._write(setting):
                raise LiteShieldError(f"cannot honour {setting.name}: cannot set {setting.file}: {reason}")

    def enter(self) -> None:
        for hierarchy in hierarchies():
            (hierarchy / self.path / "cgroup.procs").write_text("0")

    def processes(self) -> list[int]:
        with contextlib.suppress(FileNotFoundError, IndexError):
            return sorted(set(map(int, (hierarchies()[0] / self.path / "cgroup.procs").read_text().split())))
        return []

    def is_frozen(self) -> bool:
        with contextlib.suppress(FileNotFoundError):
            if is_unified():
                return "frozen 1" in self._file("cgroup.events").read_text()
            return self._file("freezer.state").read_text() == "FROZEN\n"
        return False

    def freeze(self, frozen: bool) -> None:
        file, values = ("cgroup.freeze", ("0", "1")) if is_unified() else ("freezer.state", ("THAWED", "FROZEN"))
        deadline = time.monotonic() + _PATIENCE
        self.apply([Setting("the pause", file, values[frozen])])
        while self.is_frozen() != frozen:
            if time.monotonic() > deadline:
                self.apply([Setting("the pause", file, values[False])])
                raise LiteShieldError(f"the cgroup /{self.path} does not {'freeze' if frozen else 'thaw'}")
            time.sleep(0.002)

    def remove(self, made: Sequence[str]) -> None:
        """A parent that others use by now stays."""
        deadline = time.monotonic() + _PATIENCE
        for folder in reversed(made):
            if not folder.endswith(f"/{self.path}"):
                cgroups.remove(folder)
            elif not cgroups.remove(folder, deadline):
                raise LiteShieldError(f"cannot remove {folder}: it is still in use")

    def _lineage(self) -> Iterator[Path]:
        for folder in hierarchies():
            for name in self.path.split("/"):
                folder /= name
                yield folder

    def _file(self, name: str) -> Path:
        return ROOT / ("" if is_unified() else name.partition(".")[0]) / self.path / name

    def _write(self, setting: Setting) -> str | None:
        try:
            with open(os.open(self._file(setting.file), os.O_WRONLY), "wb", buffering=0) as file:
                file.write(setting.value.encode())
        except FileNotFoundError:
            is_about_swap = setting.file.startswith(("memory.memsw.", "memory.swap."))
            return None if is_about_swap and not _has_swap() else "this host's cgroups lack it"
        except OSError as error:
            return error.strerror
        return None


def _has_swap() -> bool:
    swaps = Path("/proc/swaps")
    return swaps.exists() and len(swaps.read_text().splitlines()) > 1
