"""The commands that start a sandbox or a container."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

from tests.support.identity import Identity
from tests.support.oci import configuration, fill_root
from tests.support.process_tree import process_tree

from ..errors import BenchError
from ..platforms import bubblewrap
from .trial import Place, Trial, Word

# Debian's crun refuses a host with both cgroup versions, so it gets a mount namespace that shows neither.
_CRUN = 'mount -t tmpfs none /sys/fs/cgroup && exec crun --cgroup-manager=disabled --root "$PWD/crun" run bench'
_SETTLE_SECONDS = 1


def repeated_run(place: Place) -> Trial:
    return Trial([place.liteshield, "run", "/bin/true"], yardstick=["bwrap", *bubblewrap.FLAGS, "/bin/true"])


def _runtime_with_bundle(script: str, place: Place) -> list[Word]:
    fill_root(place.folder / "rootfs")
    for name in ("dev", "proc"):
        (place.folder / "rootfs" / name).mkdir()
    config = configuration(script, Identity("caller", os.geteuid(), os.getegid()), place.folder / "rootfs")
    (place.folder / "config.json").write_text(json.dumps(config))
    return [place.commands / "liteshield-oci", "--root", "states", "--policies", "policies"]


def container_run(place: Place) -> Trial:
    crun = ["unshare", "--mount", "sh", "-c", _CRUN]
    return Trial([*_runtime_with_bundle("true", place), "run", "bench"], yardstick=crun)


def container_megabytes(place: Place) -> dict[str, float]:
    """For each process of an idle container, the memory that no process outside the container shares."""
    runtime = _runtime_with_bundle("exec sleep 1000", place)
    place.run(*runtime, "run", "--detach", "--pid-file", "pid", "bench")
    try:
        time.sleep(_SETTLE_SECONDS)
        holder = int((place.folder / "pid").read_text())
        processes = [*process_tree(holder), *process_tree(_shim_beside(holder))]
        return {each.name: _private_kilobytes(each.pid) * 1024 / 1e6 for each in processes}
    finally:
        place.run(*runtime, "delete", "--force", "bench")


def _shim_beside(holder: int) -> int:
    shims = subprocess.run(
        ["pgrep", "--ns", str(holder), "--nslist", "uts", "-x", "liteshield-ocim"], capture_output=True
    )
    if len(shims.stdout.split()) != 1:
        raise BenchError("cannot find the container's shim")
    return int(shims.stdout)


def _private_kilobytes(pid: int) -> int:
    """What processes share after a fork is divided among them."""
    sizes = re.findall(r"^Pss_(?:Anon|Shmem):\s*([0-9]+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.MULTILINE)
    return sum(map(int, sizes))
