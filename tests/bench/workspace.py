"""Builds the directory that every platform sees, at the same path, as a host mount."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from .process import run

PROBE_SOURCE = Path(__file__).parent / "workloads" / "probe.c"

# probe.c expects this size and this pattern.
DATA = bytes(offset % 251 for offset in range(64 * 1024))


@dataclass(frozen=True)
class Workspace:
    root: Path
    probe: Path
    data: Path


def build_workspace(root: Path) -> Workspace:
    workspace = Workspace(root, probe=root / "probe", data=root / "data")
    root.mkdir()
    workspace.data.write_bytes(DATA)
    compiler = shlex.split(os.environ.get("CC", "cc"))
    run([*compiler, "-std=c17", "-O2", "-Wall", "-o", str(workspace.probe), str(PROBE_SOURCE)])
    return workspace
