"""Runs tests as an ordinary user on two hosts that refuse user namespaces. Arguments go to pytest.

One has `user.max_user_namespaces` at 0. The other is a container with Docker's default seccomp profile and no
capabilities. The ordinary user has to be able to read the checkout.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.containers.docker import default_container, running_docker
from tests.containers.engines import private_cgroup, private_host
from tests.support.identity import ORDINARY
from tests.without_namespaces.suites import ROOT, SUITES, pytest_words

# Docker's filter changes what Linux itself answers in these cases, so there is nothing to compare with.
FILTERED = (
    *("unassigned_numbers_give_enosys", "chroot_checks_its_path", "clone_and_clone3_make_pidfds"),
    *("a_persona_and_an_io_priority", "without_randomisation", "sticky_timeouts", "kcmp_tells", "types_and_devices"),
    "a_running_process_has_its_memory",
    # Its tmpfs is noexec, so `access` with X_OK fails there.
    "does_on_the_kernels_tmpfs",
)
COMPARABLE = f"not ({' or '.join(FILTERED)})"
ALL_IDS = "0 0 4294967295"
# The limit is that of a user namespace which has every ID, so the host's own stays as it is.
REFUSING = f"""
    echo; read mapped
    exec unshare --net --mount --pid --fork --kill-child --mount-proc sh -ec '
        echo 0 >/proc/sys/user/max_user_namespaces
        ip link set lo up
        setpriv --reuid={ORDINARY.uid} --regid={ORDINARY.gid} --clear-groups "$@"' sh "$@"
"""


def passes_under_sysctl(words: tuple[str, ...]) -> bool:
    command = ("unshare", "--user", "sh", "-c", REFUSING, "sh", *words)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        child.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{child.pid}/{name}").write_text(ALL_IDS)
        child.stdin.write(b"\n")
        for line in child.stdout:
            os.write(sys.stdout.fileno(), line)
    return child.returncode == 0


def passes_in_container(words: tuple[str, ...]) -> bool:
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as home,
        private_cgroup() as cgroup,
        private_host(Path(home)) as host,
        running_docker(host, cgroup) as docker,
    ):
        return default_container(docker, ROOT).run(*words, timeout=3600, stdout=None, stderr=None).status == 0


def main() -> int:
    if os.geteuid() != 0:
        sys.exit("make test-without-namespaces needs root, to make the two hosts.")
    words = pytest_words("-n", str(len(os.sched_getaffinity(0)) + 1), "--dist", "loadfile", *SUITES, *sys.argv[1:])
    outcomes = [passes_under_sysctl(words), passes_in_container((*words, "-k", COMPARABLE))]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
