"""stress-ng's stressors verify their own work. Each runs in a sandbox that has limits and no network.

Every stressor runs in each engine, with its files on a host mount. In the userspace engine, those that make files also
run on a tmpfs, an overlay and a volume, and all of that but the volume is repeated with user namespaces refused.
"""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox, writable_mount
from tests.support.cgroups import Cgroups
from tests.support.identity import Identity
from tests.support.runner import Result, Runner, Word
from tests.support.settings import SETTINGS
from tests.support.slow import ENGINES
from tests.support.volumes import FORMATS, assert_clean, make_image, volume_mount

pytestmark = pytest.mark.slow

GROUPS = {
    "file": """access chdir chmod chown close copy-file dentry dir dirdeep dirmany dup fallocate fcntl filename flock
        fpunch fsize fstat getdent hdd inotify iomix lease link locka lockf lockofd mknod open readahead rename revio
        seek symlink sync-file touch utime xattr""",
    "pipe": "eventfd fifo mq msg pipe pipeherd poll pty ring-pipe sendfile splice tee vm-splice",
    "socket": "epoll sock sockabuse sockfd sockmany sockpair udp",
    "signal": """alarm bad-altstack itimer kill pidfd sigabrt sigchld sigfd sigfpe sigio signal signest sigpending
        sigpipe sigq sigrt sigsegv sigsuspend sigtrap timer timerfd""",
    "fork": "clone daemon exec exit-group fork futex pthread session spawn vfork vforkmany wait zombie",
    "memory": """bigheap brk fault madvise malloc memfd mincore mlock mmap mmapaddr mmapfixed mmapmany
        mprotect mremap msync munmap pagemove shm shm-sysv stack stackmmap vm vm-addr""",
}
# Some stressors of the other groups also make files in their working folder.
MAKE_FILES = f"{GROUPS['file']} fault fifo madvise mincore msync sendfile stackmmap timerfd".split()
# Sizes at which a round takes a fraction of a second and stays within the limits.
OPTIONS = {
    "bigheap": "--bigheap-ops 2000",
    "brk": "--brk-ops 50000",
    "chdir": "--chdir-dirs 64",
    "clone": "--clone-max 32",
    "copy-file": "--copy-file-bytes 128M",
    "dentry": "--dentries 256",
    "dir": "--dir-dirs 256",
    "dirdeep": "--dirdeep-inodes 500",
    "exec": "--exec-max 4 --exec-fork-method fork",
    "fallocate": "--fallocate-bytes 8M",
    "hdd": "--hdd-bytes 8M",
    "iomix": "--iomix-bytes 8M",
    "malloc": "--malloc-max 1024",
    "memfd": "--memfd-bytes 8M --memfd-fds 16",
    "mmap": "--mmap-bytes 8M",
    "mremap": "--mremap-bytes 4M",
    "msync": "--msync-bytes 8M",
    "readahead": "--readahead-bytes 8M",
    "revio": "--revio-bytes 8M",
    "seek": "--seek-size 8M",
    "shm": "--shm-bytes 1M",
    "shm-sysv": "--shm-sysv-bytes 1M",
    "sync-file": "--sync-file-bytes 1M",
    "timerfd": "--timerfd-fds 64",
    "vm": "--vm-bytes 16M",
    "zombie": "--zombie-max 64",
}
# What the userspace and kvm engines say to the stressors that cannot do without a call they do not serve.
UNSERVED = {"sigpipe": "CLONE_SIGHAND without CLONE_THREAD"}
LIMITS = {"memory": "1G", "pids": 256, "nofile": 1024, "cpus": 1, "timeout": "60s"}

# stress-ng exits with 0 after each of these.
COMPLAINT = re.compile(r".*(fail:|warn:|error: (?! *\[\d+\] no CPUs found)|skipp|terminated on signal).*")
# iomix ends by killing its children. If one of them was counting just then, it exits with 7.
COUNT_CUT_SHORT = "iomix: WARNING: bogo-ops counter in non-ready state"


def places_of(name: str) -> Iterator[tuple[str, str, str]]:
    """The engine, the backend and the setting of each of a stressor's runs."""
    yield from ((engine, "host", "plain") for engine in ENGINES)
    yield "userspace", "host", "no-namespaces"
    if name in MAKE_FILES:
        yield from (("userspace", *place) for place in product(("tmpfs", "overlay"), ("plain", "no-namespaces")))
        yield "userspace", "ext2", "plain"


def cases() -> Iterator[Any]:
    for name in " ".join(GROUPS.values()).split():
        for engine, backend, setting in places_of(name):
            yield pytest.param(name, engine, backend, SETTINGS[setting], id=f"{name}-{engine}-{backend}-{setting}")


def stress(runner: Runner, cgroups: Cgroups, name: str, *length: Word) -> Result:
    checks = ("--verify", "--metrics-brief", "--verbose", "--no-oom-adjust")
    options = OPTIONS.get(name, "").split()
    return runner.run("stress-ng", f"--{name}", 2, *length, *options, *checks, preexec_fn=cgroups.enter, timeout=90)


def faults_in(result: Result, name: str) -> list[str]:
    """A stressor that was skipped, or that finished no operation, has not passed."""
    text = result.stdout + result.stderr
    faults = [match[0] for match in COMPLAINT.finditer(text) if COUNT_CUT_SHORT not in match[0]]
    if result.status != (7 if COUNT_CUT_SHORT in text else 0):
        faults.append(f"exit status {result.status}")
    if not re.search(rf"metrc: \[\d+\] {name} +[1-9]", text):
        faults.append("no operations")
    return faults


@pytest.mark.parametrize(("name", "engine", "backend", "sandbox_setting"), list(cases()))
def test_a_stressor_passes_or_is_told_what_is_not_served(
    name: str,
    engine: str,
    backend: str,
    sandbox: Sandbox,
    cgroups: Cgroups,
    work: Path,
    image: Path,
    identity: Identity,
) -> None:
    if backend == "ext2":
        make_image(image, identity, "512M", (*FORMATS["ext4"], "-E", f"root_owner={identity.uid}:{identity.gid}"))
    mount = volume_mount(work, image) if backend == "ext2" else writable_mount(work, backend)
    runner = sandbox(mount, engine=engine, resources=LIMITS)
    result = stress(runner, cgroups, name, "--timeout", 2)
    if faults_in(result, name) == ["no operations"]:  # One may take longer than that on a busy machine.
        result = stress(runner, cgroups, name, "--timeout", 50, f"--{name}-ops", 2)
    if name in UNSERVED and engine != "host":
        assert re.search(f"unsupported: .*{re.escape(UNSERVED[name])}", result.stderr), result.stderr
        assert result.status in (0, 2, 3)
    else:
        assert faults_in(result, name) == [], result.stderr
    assert cgroups.left_behind() == []
    if backend == "ext2":
        assert_clean(image)


def test_a_skipped_stressor_does_not_pass(sandbox: Sandbox, cgroups: Cgroups) -> None:
    result = stress(sandbox(engine="userspace", resources=LIMITS), cgroups, "rseq", "--timeout", 1)
    assert result.status == 0
    assert "no operations" in faults_in(result, "rseq")
