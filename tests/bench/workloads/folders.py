"""One operation in a folder of many files, on each kind of mount. Natively the folder is on the host's disk."""

from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..workspace import Workspace
from . import Sample, Workload
from .timing import run_probe


def in_large_folder(operation: str, storage: str, files: int) -> Workload:
    """Nanoseconds for the operation. Under an overlay the files are in the lower layer."""

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        folder = workspace.folder_of(files)
        if isinstance(platform, LiteShield):
            platform = platform.on(storage)
            if storage in ("tmpfs", "ext2"):
                folder = workspace.generated("volume", lambda path: path.mkdir()) / "files"
        command = [str(workspace.probe), "repeat", f"folder-{operation}", str(folder), str(files)]
        timing, cpu_seconds, _ = run_probe(platform, command)
        return Sample(timing.seconds * 1e9 / timing.operations, cpu_seconds / timing.operations)

    return measure
