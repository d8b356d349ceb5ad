"""Any layers give the tree that a model of the OCI rules gives, or an error where it does, and touch nothing else."""

import os
import posixpath
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from tarfile import CHRTYPE, DIRTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liteshield import LiteShieldError
from liteshield.images.mounting import with_cached_images
from tests.support.images import Entry, layer, write_layout
from tests.support.plans import plan_from
from tests.support.snapshots import snapshot

OUTSIDE = "<outside>"
"""Stands for the absolute path of a folder beside the cache."""
OPAQUE = ".wh..wh..opq"
MAX_LINKS = 40

PATHS = st.sampled_from(["a", "b", "a/a", "a/b", "b/a", "b/b", "a/b/a", "/b/a/b", "./a/../b", "a//b"])
TARGETS = PATHS | st.sampled_from(
    ["/", "..", "../b", OUTSIDE, f"{OUTSIDE}/b", "../../../outside", "../../../outside/b"]
)
MODES = st.sampled_from([0o644, 0o755, 0, 0o4755, 0o3777])
WHITEOUTS = st.tuples(st.sampled_from(["", "a/", "b/", "a/b/"]), st.sampled_from([".wh.a", ".wh.b", OPAQUE]))
ENTRIES = st.one_of(
    st.builds(Entry, PATHS, st.sampled_from([REGTYPE, DIRTYPE, DIRTYPE, CHRTYPE]), st.sampled_from("xyz"), MODES),
    st.builds(Entry, PATHS, st.just(DIRTYPE), st.just(""), MODES),
    st.builds(Entry, PATHS, st.just(SYMTYPE), TARGETS, MODES),
    st.builds(Entry, PATHS, st.sampled_from([SYMTYPE, LNKTYPE]), TARGETS, MODES),
    WHITEOUTS.map("".join).map(Entry),
)
LAYERS = st.lists(st.lists(ENTRIES, min_size=1, max_size=4), min_size=1, max_size=3)


class RefusedError(Exception):
    pass


Place = tuple[str, ...]


@dataclass
class Model:
    """Each path without links has a mode, and a file's content or a link's target."""

    nodes: dict[Place, tuple[int, str]] = field(default_factory=dict)
    fresh: set[Place] = field(default_factory=set)
    """What the current layer has named, which its whiteouts spare."""

    def apply(self, entries: Sequence[Entry]) -> None:
        self.fresh = set()
        for entry in entries:
            *way, name = self._names(entry.name)
            if name == OPAQUE:
                folder = self._keep(self._folder(way, make=True))
                self._drop([place for place in self._below(folder) if place not in self.fresh])
            elif name.startswith(".wh."):
                self._white_out(way, name.removeprefix(".wh."))
            else:
                self._put(self._keep((*self._folder(way, make=True), name)), entry)

    def snapshot(self) -> dict[str, tuple[str, bytes | str | None]]:
        shown = {stat.S_IFREG: str.encode, stat.S_IFLNK: str, stat.S_IFDIR: lambda _: None}
        return {
            "/".join(place): (stat.filemode(mode), shown[stat.S_IFMT(mode)](data))
            for place, (mode, data) in self.nodes.items()
        }

    def _put(self, place: Place, entry: Entry) -> None:
        if entry.type == DIRTYPE:
            self.nodes[place] = stat.S_IFDIR | entry.mode & 0o1777 | 0o700, ""
            return
        origin = None
        if entry.type == LNKTYPE:
            *way, name = self._names(entry.data) or ["."]
            if (origin := (*self._folder(way), name)) == place:
                return
        self._drop([place, *self._below(place)])
        if origin:
            if origin not in self.nodes or stat.S_ISDIR(self.nodes[origin][0]):
                raise RefusedError
            self.nodes[place] = self.nodes[origin]
        elif entry.type == SYMTYPE:
            self.nodes[place] = stat.S_IFLNK | 0o777, entry.data
        elif entry.type == REGTYPE:
            self.nodes[place] = stat.S_IFREG | entry.mode & 0o777 | 0o400, entry.data

    def _white_out(self, way: list[str], name: str) -> None:
        try:
            place = (*self._folder(way), name)
        except RefusedError as error:
            if error.args:
                raise
            return
        self._drop([each for each in (place, *self._below(place)) if each not in self.fresh])

    def _folder(self, way: list[str], make: bool = False) -> Place:
        place: Place = ()
        links = 0
        while way:
            name, *way = way
            if name in ("", ".", ".."):
                place = place[:-1] if name == ".." else place
                continue
            if make:
                self.nodes.setdefault((*place, name), (stat.S_IFDIR | 0o755, ""))
            mode, target = self.nodes.get((*place, name), (0, ""))
            if stat.S_ISDIR(mode):
                place = (*place, name)
            elif not stat.S_ISLNK(mode):
                raise RefusedError
            elif (links := links + 1) > MAX_LINKS:
                raise RefusedError("a circle")
            else:
                place, way = () if target.startswith("/") else place, [*target.split("/"), *way]
        return place

    def _names(self, path: str) -> list[str]:
        names = posixpath.normpath(path.lstrip("/") or ".").split("/")
        if names[0] == "..":
            raise RefusedError
        return [name for name in names if name != "."]

    def _keep(self, place: Place) -> Place:
        self.fresh |= {place[: length + 1] for length in range(len(place))}
        return place

    def _below(self, folder: Place) -> list[Place]:
        return [place for place in self.nodes if place != folder and place[: len(folder)] == folder]

    def _drop(self, places: list[Place]) -> None:
        for place in places:
            self.nodes.pop(place, None)


def modelled(layers: Sequence[Sequence[Entry]]) -> object:
    model = Model()
    try:
        for entries in layers:
            model.apply(entries)
    except RefusedError:
        return None
    return model.snapshot()


def unpacked(layers: Sequence[Sequence[Entry]], home: Path) -> object:
    source = write_layout(home / "image", *(layer(*entries) for entries in layers))
    plan = plan_from(filesystem=[{"path": "/image", "type": "image", "source": str(source)}])
    try:
        return snapshot(Path(with_cached_images(plan, None).images[0].tree or ""))
    except LiteShieldError:
        return None


@settings(max_examples=150)
@given(LAYERS)
def test_layers_unpack_as_the_model_says_and_nowhere_else(drawn: list[list[Entry]]) -> None:
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        home = Path(scratch)
        patch.setenv("LITESHIELD_IMAGE_CACHE", str(home / "cache"))
        # Otherwise each example waits until the whole file system is on the disk.
        patch.setattr("liteshield.system.folders.sync", lambda _: None)
        (outside := home / "outside").mkdir()
        (outside / "b").write_text("precious")
        before = [path.stat().st_ctime_ns for path in (outside, outside / "b")], snapshot(outside)
        layers = [
            [each._replace(data=each.data.replace(OUTSIDE, str(outside))) for each in entries] for entries in drawn
        ]

        assert unpacked(layers, home) == modelled(layers)
        assert ([path.stat().st_ctime_ns for path in (outside, outside / "b")], snapshot(outside)) == before
        assert sorted(os.listdir(home)) == ["cache", "image", "outside"]
