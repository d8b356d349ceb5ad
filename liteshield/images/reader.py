"""Reads an image through confined children. This process parses no archive, manifest or layer of it."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Annotated

from pydantic import BaseModel, StringConstraints

from liteshield.confinement import FILES, NO_SET_ID, Job, Report, any_use_of, only_if, run_confined
from liteshield.images.compression import decompressed
from liteshield.images.errors import ImageError
from liteshield.images.files import FORMS, open_files, reading_archive
from liteshield.images.manifest import Settings, read_manifest
from liteshield.images.unpack import Step, unpack
from liteshield.system import folders

_READING = Job("liteshield-img", "reading an image")
_UNPACKING_CALLS = {
    **FILES,
    **any_use_of("mkdirat", "symlinkat", "linkat", "unlinkat", "utimensat"),
    "fchmod": only_if((1, "MASKED_EQ", NO_SET_ID, 0)),
    "mknodat": only_if((2, "EQ", stat.S_IFIFO | 0o600)),
}


class _Summary(BaseModel):
    tree_digest: Annotated[str, StringConstraints(pattern="^[0-9a-f]{64}$")]
    settings: Settings


class ImageReader:
    def __init__(self, source: int, tag: str | None) -> None:
        self._source, self._tag = source, tag
        self._job = replace(_READING, descriptors=[source])
        if stat.S_ISDIR(os.fstat(source).st_mode):
            self._job = replace(_READING, calls=FILES, reads=[source], capabilities=["CAP_DAC_OVERRIDE"])
        summary = _Summary.model_validate(run_confined(self._job, self._summarise))
        self.tree_digest, self.settings = summary.tree_digest, summary.settings

    def unpack(
        self, root: int, owner: tuple[int, int] | None, progress: Callable[[Step], None], is_private: bool = True
    ) -> None:
        """`owner` gets the files, if not the caller. `is_private` says whether the tree is closed to other users."""

        def work(report: Report) -> None:
            files = open_files(self._source)
            manifest = read_manifest(files, self._tag)
            if manifest.tree_digest != self.tree_digest:
                raise ImageError("it changed while it was read", "try again")
            unpack(files, manifest, root, is_private, report)

        os.fchmod(root, 0o755)
        if owner:
            os.fchown(root, *owner)
        job = replace(self._job, calls=_UNPACKING_CALLS, writes=[root], owner=owner, purpose="unpacking an image")
        run_confined(job, work, lambda step: progress(Step(*map(int, step))))

    def _summarise(self, _report: Report) -> object:
        manifest = read_manifest(open_files(self._source), self._tag)
        return {"tree_digest": manifest.tree_digest, "settings": manifest.settings.model_dump(by_alias=True)}


@contextmanager
def open_image(path: str, tag: str | None) -> Iterator[ImageReader]:
    with ExitStack() as held:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            source = held.enter_context(folders.opened(path, os.O_PATH))
        elif stat.S_ISREG(mode):
            source = _without_compression(held.enter_context(open(path, "rb", buffering=0)), held)
        else:
            raise ImageError("it is neither a folder nor a regular file", FORMS)
        yield ImageReader(source, tag)


def _without_compression(archive: IO[bytes], held: ExitStack) -> int:
    def copy(_report: Report) -> None:
        with reading_archive():
            shutil.copyfileobj(content, plain)
        plain.flush()

    # This looks only at the first six bytes. Nothing is decoded before it is read.
    if (content := decompressed(archive)) is archive:
        return archive.fileno()
    plain = held.enter_context(tempfile.TemporaryFile(dir="/var/tmp"))  # noqa: SIM115
    run_confined(replace(_READING, descriptors=[archive.fileno(), plain.fileno()]), copy)
    return plain.fileno()
