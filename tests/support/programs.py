"""Builds test programs onto the stage, each once."""

import os
import shutil
import subprocess
from pathlib import Path

TOOLCHAINS = {"glibc": ("gcc",), "static": ("gcc", "-static"), "musl": ("musl-gcc", "-static")}

# Fortification would stop the calls that pass bad arguments on purpose before they reach the kernel.
_C_FLAGS = ("-std=gnu17", "-D_GNU_SOURCE=", "-U_FORTIFY_SOURCE", "-O1", "-g", "-pthread")
# For the programs that play a hostile runtime, and so need the layout of shared memory.
_INCLUDE = f"-iquote{Path(__file__).parents[2] / 'native'}"
_BUILD_TIMEOUT = 300


class Programs:
    def __init__(self, directory: Path, *c_flags: str) -> None:
        self._directory = directory
        self._c_flags = c_flags

    def c(self, source: Path, *libraries: Path, toolchain: str = "glibc", name: str = "") -> Path:
        """Compiles `source` and links it with `libraries`, which are C files too."""
        target = self._directory / toolchain / (name or source.stem)
        if not target.exists():
            objects = [self._object(path, toolchain) for path in (source, *libraries)]
            _build(*TOOLCHAINS[toolchain], *_C_FLAGS, *objects, "-o", target)
        return target

    def go(self, source: Path) -> Path:
        target = self._directory / source.stem
        if not target.exists():
            offline = {"GOPROXY": "off", "GOTOOLCHAIN": "local", "GOFLAGS": "", "CGO_ENABLED": "0"}
            _build("go", "build", "-o", target, source, **offline)
        return target

    def copy(self, source: Path) -> Path:
        return Path(shutil.copyfile(source, self._directory / source.name))

    def _object(self, source: Path, toolchain: str) -> Path:
        target = self._directory / toolchain / f"{source.stem}.o"
        if not target.exists():
            target.parent.mkdir(exist_ok=True)
            _build(*TOOLCHAINS[toolchain], *_C_FLAGS, *self._c_flags, _INCLUDE, "-c", source, "-o", target)
        return target


def _build(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, env=os.environ | variables, check=True, timeout=_BUILD_TIMEOUT)
