"""The two places where the tests run, with the same user, environment and file systems."""

import os
import shutil
from pathlib import Path

from tests.cpython.modules import ADDITIONS, PYTHON
from tests.support.bundles import Bundles, host_mount
from tests.support.identity import ROOT, Identity
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.stage import Stage

PROGRAMS = Path(__file__).parent / "programs"
DRIVER = PROGRAMS / "driver.py"
ISOLATE = PROGRAMS / "isolate.sh"
ENVIRONMENT = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def stage_driver(stage: Stage) -> Path:
    if ADDITIONS.exists():
        shutil.copytree(ADDITIONS, stage.programs / "additions", dirs_exist_ok=True)
        (stage.programs / "additions").chmod(0o755)
    return Programs(stage.programs).copy(DRIVER)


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

    # Root needs no user namespace, in which the few cases that name another user fail.
    if os.geteuid() == 0:
        caller, enter, become = ROOT, (), (f"--reuid={identity.uid}", f"--regid={identity.gid}", "--clear-groups")
    else:
        caller, enter, become = identity, ("--map-current-user", "--keep-caps"), ()
    unshare = ("unshare", *enter, "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc")
    isolate = ("sh", Programs(stage.programs).copy(ISOLATE), etc)
    setpriv = ("setpriv", "--ambient-caps=-all", "--inh-caps=-all", *become)
    return Runner(caller, stage.work, ENVIRONMENT, (*unshare, *isolate, *setpriv, PYTHON, stage_driver(stage)))


def sandbox_side(stage: Stage, identity: Identity) -> Runner:
    policy = {
        "version": 1,
        "extends": ["base"],
        "environment": ENVIRONMENT,
        "filesystem": [host_mount(stage.programs, stage.programs), host_mount(stage.work, stage.work, "rw")],
    }
    prefix = (Bundles(stage.bundles).launcher(policy), PYTHON, stage_driver(stage))
    return Runner(identity, stage.work, ENVIRONMENT, prefix)
