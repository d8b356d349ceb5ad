"""Builds the directory that every platform sees, at the same path, as a host mount."""

import os
import shlex
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from .ports import free_port
from .process import run

HERE = Path(__file__).parent
C_FLAGS = ("-std=gnu17", "-D_GNU_SOURCE=", "-O2", "-Wall")


def pattern(size: int) -> bytes:
    """What the probe expects in a data file."""
    return (bytes(range(251)) * (size // 251 + 1))[:size]


class Workspace:
    """Each input is made when a row first asks for it, which is before that row's clock starts."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def probe_sources(self) -> Path:
        return Path(shutil.copytree(HERE / "probe", self.root / "sources"))

    @cached_property
    def probe(self) -> Path:
        return self._compile("probe")

    @cached_property
    def traffic(self) -> Path:
        return self._compile("traffic")

    @cached_property
    def ports(self) -> tuple[int, ...]:
        """The same for the whole run, so that few bundles have to be compiled."""
        return tuple(free_port() for _ in range(8))

    @cached_property
    def site(self) -> Path:
        """A folder that LiteShield mounts read-only and cached. It is not inside the root, whose mount is writable."""
        folder = self.root.with_name("site")
        folder.mkdir()
        (folder / "index.html").write_bytes(pattern(4096))
        return folder

    def data(self, size: int) -> Path:
        path = self.root / f"data-{size}"
        if not path.exists():
            path.write_bytes(pattern(size))
            _flush(path)
        return path

    def folder_of(self, files: int) -> Path:
        folder = self.root / f"files-{files}"
        if not folder.exists():
            folder.mkdir()
            for number in range(files):
                os.mknod(folder / str(number), 0o644)
            _flush(folder)
        return folder

    def generated(self, name: str, make: Callable[[Path], None]) -> Path:
        path = self.root / name
        if not path.exists():
            make(path)
            _flush(path)
        return path

    def flush(self) -> None:
        _flush(self.root)

    def archive_of(self, folder: Path) -> Path:
        archive = self.root / f"{folder.name}.tar"
        if not archive.exists():
            run(["tar", "-cf", str(archive), "-C", str(folder), "."])
            _flush(archive)
        return archive

    @contextmanager
    def fresh_directory(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="run-", dir=self.root) as directory:
            yield Path(directory)
        self.flush()

    def _compile(self, name: str) -> Path:
        compiler = shlex.split(os.environ.get("CC", "cc"))
        run([*compiler, *C_FLAGS, "-o", str(self.root / name), *map(str, sorted((HERE / name).glob("*.c")))])
        return self.root / name


def _flush(path: Path) -> None:
    """So that the next sample does not pay for these writes."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def build_workspace(root: Path) -> Workspace:
    root.mkdir()
    return Workspace(root)
