"""Finds what the build adds to the package: the catalogue, the presets and the native parts."""

import functools
from pathlib import Path

from liteshield.errors import LiteShieldError

REINSTALL = "reinstall LiteShield with pip, or run `make build` in a checkout"


@functools.cache
def _package() -> Path:
    here = Path(__file__).parent
    # In a checkout the sources run where they are, and `make build` puts the rest below build/.
    return here if (here / "_data").is_dir() else here.parent / "build/installed/liteshield"


def _installed(folder: str, name: str) -> Path:
    path = _package() / folder / name
    if not path.exists():
        raise LiteShieldError(f"{path} is missing from this installation", REINSTALL)
    return path


def data(name: str) -> Path:
    return _installed("_data", name)


def native(name: str) -> Path:
    return _installed("_native", name)
