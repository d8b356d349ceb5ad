"""Debian's kernel, for the tests that boot it in QEMU."""

import fcntl
import re
import subprocess
import tempfile
from pathlib import Path

from tests.support.installation import activated_environment

_KEPT = Path(__file__).parents[2] / "build" / "kernel"


def debian_kernel() -> Path:
    """The folder in which its package is unpacked. It is not installed, so the host's boot stays as it is."""
    with _KEPT.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory(dir=_KEPT.parent) as scratch:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not _KEPT.exists():
            needed = subprocess.check_output(["apt-cache", "depends", "linux-image-cloud-amd64"], text=True)
            subprocess.run(
                ["apt-get", "download", "-q", re.findall(r"Depends: (\S+)", needed)[0]], cwd=scratch, check=True
            )
            subprocess.run(["dpkg-deb", "-x", *Path(scratch).glob("*.deb"), "package"], cwd=scratch, check=True)
            Path(scratch, "package").rename(_KEPT)
    return _KEPT


def run_checks(script: Path) -> None:
    """The script boots a machine, and prints a line for each check that is made inside."""
    environment = activated_environment()
    result = subprocess.run([script, debian_kernel()], env=environment, stdout=subprocess.PIPE, text=True, check=False)
    lines = result.stdout.splitlines()
    assert [line for line in lines if line.startswith("FAILED")] == []
    assert (result.returncode, lines[-1:]) == (0, ["all hold"]), result.stdout
