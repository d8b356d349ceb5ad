"""Programs whose files are on an ext2 volume in LiteShield, and on the host's own file system natively."""

import shlex
import shutil
from dataclasses import replace

from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..workspace import Workspace
from . import Sample, Workload
from .programs import Program, program_run


def on_a_volume(program: Program) -> Workload:
    """Only the program's standard output is kept, so it has to verify its files itself."""

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        folder = workspace.generated("volume", lambda path: path.mkdir())
        moved = replace(program, script=lambda job: f"cd {shlex.quote(str(folder))}; {program.script(job)}")
        try:
            return program_run(moved)(platform.on("ext2") if isinstance(platform, LiteShield) else platform, workspace)
        finally:
            shutil.rmtree(folder)

    return measure
