"""A workload with LiteShield in another engine, or beside a neighbour. The other platforms stay as they are."""

from dataclasses import replace

from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..workspace import Workspace
from . import Sample, Workload
from .timing import run_probes

PARKED_NEIGHBOURS = 4000
_NOISE = {"wake-private": "wake-shared", "wake-shared": "wake-shared", "lookup": "missing"}
_FILES = 10_000


def in_engine(engine: str, workload: Workload, futex_slots: int = 0) -> Workload:
    def measure(platform: Platform, workspace: Workspace) -> Sample:
        if isinstance(platform, LiteShield):
            platform = replace(platform, engine=engine, futex_slots=futex_slots)
        return workload(platform, workspace)

    return measure


def beside_neighbour(operation: str, *, is_noisy: bool, threads: int = 1) -> Workload:
    """Nanoseconds for the operation, while a second sandbox fills the same kernel table or only keeps a CPU busy."""

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        probe, folder = [str(workspace.probe), "repeat"], str(workspace.folder_of(_FILES))
        own = [*probe, operation, folder, str(_FILES if operation == "lookup" else threads)]
        noise = [_NOISE[operation], folder, str(PARKED_NEIGHBOURS)] if is_noisy else ["getpid", folder, "0"]
        (timing, _), _ = run_probes(platform, [own, [*probe, *noise]])
        return Sample(timing.seconds * 1e9 / timing.operations, None)

    return measure
