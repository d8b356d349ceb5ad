"""The commands that go through many files: `changes`, images and `profile record`."""

import io
import random
import shutil
import tarfile

from tests.support import images

from .trial import Place, Trial, Word

_FILES_IN_A_FOLDER = 100
_FILES_IN_A_LAYER = 2500
_IMAGE_FILE_BYTES = 40_000
_EDIT = 'for folder in *; do for file in "$folder"/*; do echo edited >>"$file"; echo new >"$file.new"; done; done'


def _make_changes(count: int, place: Place) -> None:
    """Half of the changes add a file, and half edit one."""
    for name in ("source", "changes"):
        shutil.rmtree(place.folder / name, ignore_errors=True)
    for number in range(count // 2):
        path = place.folder / f"source/{number // _FILES_IN_A_FOLDER}/{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"line {line} of {number}\n" for line in range(100)))
    place.run(place.liteshield, "run", "-v", "source:/w:overlay", "-w", "/w", "--changes", "changes", "sh", "-c", _EDIT)


def show_changes(action: str, count: int, place: Place) -> Trial:
    _make_changes(count, place)
    return Trial([place.liteshield, "changes", action, "changes"])


def apply_changes(count: int, place: Place) -> Trial:
    return Trial([place.liteshield, "changes", "apply", "changes"], reset=lambda: _make_changes(count, place))


def _layer(numbers: range) -> bytes:
    """It compresses to about half."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for number in numbers:
            header = tarfile.TarInfo(f"usr/share/package-{number // _FILES_IN_A_FOLDER}/data/{number}")
            header.size = _IMAGE_FILE_BYTES
            content = random.Random(number).randbytes(_IMAGE_FILE_BYTES // 2).hex().encode()
            archive.addfile(header, io.BytesIO(content))
        archive.add("/bin/busybox", "bin/true")
    return packed.getvalue()


def run_image(megabytes: int, is_unpacked: bool, place: Place) -> Trial:
    numbers = range(megabytes * 1_000_000 // _IMAGE_FILE_BYTES)
    layers = [_layer(numbers[first : first + _FILES_IN_A_LAYER]) for first in numbers[::_FILES_IN_A_LAYER]]
    (layout := place.folder / "layout").mkdir()
    policy = images.policy(place.folder, images.write_layout(layout, *layers))
    words: list[Word] = [place.liteshield, "run", "-p", policy, "/bin/true"]
    if is_unpacked:
        return Trial(words)

    def empty() -> None:
        for name in ("cache", "unpacked"):
            shutil.rmtree(place.folder / name, ignore_errors=True)
        (place.folder / "unpacked").mkdir()

    untar = 'for blob in $(find layout/blobs -size +100k); do tar -xzf "$blob" -C unpacked; done; sync -f unpacked'
    return Trial(words, reset=empty, yardstick=["sh", "-c", untar])


def record_build(count: int, tracer: str, place: Place) -> Trial:
    (project := place.folder / "project").mkdir()
    for number in range(count):
        source = f'#include <stdio.h>\n#include <stdlib.h>\nint f{number}(void) {{ return puts("{number}"); }}\n'
        (project / f"{number}.c").write_text(source)
    (project / "Makefile").write_text("all: $(patsubst %.c,%.o,$(wildcard *.c))\n")
    build = ["make", "-sBj2", "-C", "project"]
    return Trial([place.liteshield, "profile", "record", "--tracer", tracer, "-o", "p.yaml", *build], yardstick=build)
