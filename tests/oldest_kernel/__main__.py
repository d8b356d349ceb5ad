"""Runs the conformance tests on Debian 12's Linux 6.1, the oldest that LiteShield supports. Arguments go to pytest.

Both sides of each comparison run in the emulated machine, so the sandbox is held to what that kernel does.
The cases for newer syscalls are therefore skipped. A run takes about 50 minutes on a busy host, so `make test-all`
leaves it out.
"""

import os
import sys
import tempfile
from pathlib import Path

from tests.conformance.families import FAMILIES, HARNESS, sample_of
from tests.support.machines import debian_kernel, passes_in_machine
from tests.support.programs import Programs

BUILD = Path(__file__).parents[2] / "build"
# The sanitised services cannot be built in a read-only checkout, and tests/amd_v has the kvm engine on this kernel.
# The host engine refuses `mode: switch` before Linux 6.7.
TESTS = ("tests/conformance", "-m", "not (slow or sanitised or kvm or (host_engine and switch))", "-rfEs")
MOST_SECONDS = 4 * 3600


def build_programs(directory: Path) -> None:
    programs = Programs(directory, "-DWATCHDOG_SECONDS=240")
    for family in FAMILIES:
        for variant in sample_of(family):
            programs.c(family, HARNESS, toolchain=variant.toolchain)


def main() -> int:
    if os.geteuid() != 0:
        sys.exit("make test-oldest-kernel needs root, to show the machine this host's files.")
    (kernel,) = debian_kernel().glob("boot/vmlinuz-*")
    if not kernel.name.startswith("vmlinuz-6.1."):
        sys.exit(f"make test-oldest-kernel needs Debian 12's kernel, and apt gave {kernel.name}.")
    os.umask(0o022)
    with tempfile.TemporaryDirectory(prefix="programs-", dir=BUILD) as built:
        Path(built).chmod(0o755)
        build_programs(Path(built))
        passed = passes_in_machine((*TESTS, *sys.argv[1:]), MOST_SECONDS, [f"BUILT_PROGRAMS={built}"])
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
