"""Gives the ordinary test user a /dev/kvm of its own, in a mount namespace of its own."""

import functools
import os
from dataclasses import replace

import pytest

from liteshield.doctor.kvm import check_kvm
from tests.support.identity import ROOT
from tests.support.runner import Runner

# The device is made on a tmpfs that is gone again before the command starts.
_WITH_DEVICE = """
    mount -t tmpfs tmpfs /dev/pts && mknod -m "$0" /dev/pts/kvm c 10 232 &&
    mount --bind /dev/pts/kvm /dev/kvm && umount /dev/pts && exec "$@"
"""

_check = functools.cache(check_kvm)


def with_kvm(runner: Runner, mode: str = "666") -> Runner:
    """Skips the test on a host without KVM."""
    if _check().status != "ok":
        pytest.skip(f"the host has no usable KVM ({_check().detail})")
    who = runner.identity
    if who.uid == os.geteuid():
        return runner
    become = ("setpriv", "--reuid", who.uid, "--regid", who.gid, "--clear-groups")
    return replace(
        runner, identity=ROOT, prefix=("unshare", "-m", "sh", "-c", _WITH_DEVICE, mode, *become, *runner.prefix)
    )
