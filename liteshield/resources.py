"""Finds what the build adds to the package: the catalogue, the presets and the native parts."""

import functools
from pathlib import Path

from liteshield.errors import LiteShieldError

REINSTALL = "reinstall LiteShield with pip, or run `make build` in a checkout"


@functools.cache
def _package() -> Path:
    here = Path(__file__).parent
    if (here / "_data").is_dir():
        return here
    # Python started in a checkout imports the sources, and the built files are in its environment.
    import sysconfig

    return Path(sysconfig.get_path("platlib"), "liteshield")


def _installed(folder: str, name: str) -> Path:
    path = _package() / folder / name
    if not path.exists():
        raise LiteShieldError(f"{path} is missing from this installation", REINSTALL)
    return path


def data(name: str) -> Path:
    return _installed("_data", name)


def native(name: str) -> Path:
    return _installed("_native", name)
