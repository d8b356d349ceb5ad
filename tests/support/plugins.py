"""Builds plugins as a user does, against the installed headers."""

import functools
import subprocess
from pathlib import Path
from typing import Any

from tests.support.installation import COMMAND
from tests.support.stage import Stage

EXAMPLES = Path(__file__).parents[2] / "examples" / "plugins"


@functools.cache
def _include_dir() -> str:
    return subprocess.run([COMMAND, "include-dir"], capture_output=True, text=True, check=True).stdout.strip()


def build_plugin(stage: Stage, source: Path, compiler: str = "gcc") -> Path:
    target = stage.programs / f"{source.stem}-{compiler}"
    if not target.exists():
        command = [compiler, "-static", "-Wall", "-Wextra", "-Werror", f"-I{_include_dir()}", source, "-o", target]
        subprocess.run(command, check=True, timeout=300)
    return target


def plugin_mount(path: str | Path, program: Path, **keys: Any) -> dict[str, Any]:
    return {"path": str(path), "type": "plugin", "program": str(program), **keys}


def memory_mount(stage: Stage, path: str | Path) -> dict[str, Any]:
    return plugin_mount(path, build_plugin(stage, EXAMPLES / "memory.c"), mode="rw")
