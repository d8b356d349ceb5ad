"""Debian's kernel, for the tests that boot it in QEMU."""

import fcntl
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tests.support.installation import activated_environment

_KEPT = Path(__file__).parents[2] / "build" / "kernel"
_ISOLATED = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
_PYTEST = (sys.executable, "-m", "pytest", "-q", "--color=no", "--tb=short", "-p", "no:cacheprovider", "--durations=5")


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


def passes_in_machine(
    arguments: Sequence[str], seconds: int, environment: Sequence[str] = (), modules: Sequence[str] = ()
) -> bool:
    """Runs pytest in a machine, and prints its console. Skips count as in CI, and finding no test fails. Needs root."""
    console = b""
    with tempfile.TemporaryDirectory() as scratch:
        boot = (*_ISOLATED, Path(__file__).with_name("machine") / "run", debian_kernel(), scratch, str(seconds))
        command = (*boot, " ".join(modules), "env", *environment, *_PYTEST, *arguments)
        with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as machine:
            assert machine.stdout
            while text := machine.stdout.read(4096):
                print(text.decode(errors="replace"), end="", flush=True)
                console += text
    return b"exit status 0" in console.splitlines()
