"""The two places where the tests run, with the same user, environment and file systems."""

from pathlib import Path

from tests.cpython.modules import PYTHON
from tests.support.bundles import Bundles, host_mount
from tests.support.identity import ROOT, Identity
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.stage import Stage

PROGRAMS = Path(__file__).parent / "programs"
DRIVER = PROGRAMS / "driver.py"
ISOLATE = PROGRAMS / "isolate.sh"
ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def native_side(stage: Stage, identity: Identity) -> Runner:
    """Namespaces keep the tests on a loopback and off the host's name, and end whatever they leave running."""
    etc = stage.root / "etc"
    etc.mkdir()
    (etc / "hosts").write_text("127.0.0.1 localhost liteshield\n::1 localhost ip6-localhost\n")
    (etc / "resolv.conf").write_text("nameserver 127.0.0.53\n")
    (etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
    entries = {"passwd": f"{identity.uid}:{identity.gid}::/tmp:/bin/sh", "group": f"{identity.gid}:"}
    for name, entry in entries.items():
        lines = Path("/etc", name).read_text().splitlines()
        if not any(line.split(":")[2:3] == entry.split(":")[:1] for line in lines):
            (etc / name).write_text("\n".join([*lines, f"{identity.name}:x:{entry}\n"]))

    programs = Programs(stage.programs)
    user = () if identity == ROOT else ("--map-current-user", "--keep-caps")
    unshare = ("unshare", *user, "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc")
    prefix = (*unshare, "sh", programs.copy(ISOLATE), etc, PYTHON, programs.copy(DRIVER))
    return Runner(identity, stage.work, ENVIRONMENT, prefix)


def sandbox_side(stage: Stage, identity: Identity) -> Runner:
    policy = {
        "version": 1,
        "extends": ["base"],
        "environment": ENVIRONMENT,
        "filesystem": [host_mount(stage.programs, stage.programs), host_mount(stage.work, stage.work, "rw")],
    }
    prefix = (Bundles(stage.bundles).launcher(policy), PYTHON, Programs(stage.programs).copy(DRIVER))
    return Runner(identity, stage.work, ENVIRONMENT, prefix)
