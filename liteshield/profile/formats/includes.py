"""Finds and reads the files that a profile includes."""

import os

from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.source import read_text

_MAX_FILES = 256


class Includes:
    def __init__(self) -> None:
        self._count = 0

    @staticmethod
    def find(name: str, named_at: Origin) -> str | None:
        """`name` from the including file's folder, or else its last part there: profiles name their install paths."""
        folder = os.path.dirname(named_at.file)
        paths = (os.path.join(folder, name), os.path.join(folder, os.path.basename(name) or name))
        return next((os.path.normpath(path) for path in paths if os.path.isfile(path) or os.path.isdir(path)), None)

    def read(self, path: str, named_at: Origin) -> tuple[str, Origin]:
        self._count += 1
        if self._count > _MAX_FILES:
            raise LiteShieldError(f"over {_MAX_FILES} files are included", "look for includes in a circle", named_at)
        origin = Origin.named(path)
        return read_text(origin, named_at), origin
