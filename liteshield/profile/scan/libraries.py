"""Finds a program's libraries where the dynamic loader would. Unlike ldd, it runs nothing."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from liteshield.errors import LiteShieldError
from liteshield.profile.scan.elf import Image, read_image

_STANDARD = ("/lib/x86_64-linux-gnu", "/usr/lib/x86_64-linux-gnu", "/lib64", "/usr/lib64", "/lib", "/usr/lib")


@dataclass
class Process:
    """The files of one address space, in the order in which symbols are looked up."""

    images: list[Image]
    loader: Image | None = None
    missing: list[tuple[str, Image]] = field(default_factory=list)
    """Each library that was not found, and the file that needs it."""


def load_process(subjects: Sequence[Image]) -> Process:
    """`subjects` are the program, then what it loads as it runs."""
    program = subjects[0]
    process = Process(list(subjects))
    known = {image.soname for image in subjects}
    if program.interpreter:
        process.loader = _first_readable([program.interpreter])
        if process.loader is None:
            process.missing.append((program.interpreter, program))
        else:
            known.add(process.loader.soname)
    system = _system_folders(program.interpreter)
    inherited = {image: _expand(program.rpath, program) for image in subjects}
    for image in process.images:
        rpath = [*_expand(image.rpath, image), *inherited[image]]
        folders = [*(_expand(image.runpath, image) or rpath), *system]
        for name in image.needed:
            if name in known:
                continue
            known.add(name)
            library = _first_readable([name] if "/" in name else [os.path.join(folder, name) for folder in folders])
            if library is None:
                process.missing.append((name, image))
            elif not (process.loader and os.path.samefile(library.path, process.loader.path)):
                process.images.append(library)
                inherited[library] = rpath
    if process.loader:
        process.images.append(process.loader)
    return process


def _first_readable(paths: Sequence[str]) -> Image | None:
    for path in filter(os.path.isfile, paths):
        try:
            return read_image(os.path.abspath(path))
        except LiteShieldError:
            # The loader also passes over a library for another machine.
            continue
    return None


def _expand(folders: Sequence[str], image: Image) -> list[str]:
    origin = os.path.dirname(os.path.realpath(image.path))
    return [re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: origin, folder) for folder in folders if folder]


def _system_folders(interpreter: str) -> list[str]:
    # musl's loader reads a file named after itself, and glibc's a cache of ld.so.conf.
    own = f"/etc/{os.path.basename(interpreter).partition('.so')[0]}.path"
    return [*_configured(own if os.path.isfile(own) else "/etc/ld.so.conf", set()), *_STANDARD]


def _configured(path: str, seen: set[str]) -> Iterator[str]:
    if path in seen or not os.access(path, os.R_OK) or not os.path.isfile(path):
        return
    seen.add(path)
    for line in os.fsdecode(Path(path).read_bytes()).splitlines():
        match line.partition("#")[0].replace(":", " ").split():
            case ["include", *patterns]:
                for pattern in patterns:
                    for included in sorted(glob.glob(os.path.join(os.path.dirname(path), pattern))):
                        yield from _configured(os.path.normpath(included), seen)
            case folders:
                yield from folders
