"""Gives the ordinary test user a /dev/kvm of its own, in a mount namespace of its own."""

import ctypes
import functools
import os
import subprocess
from collections.abc import Iterator
from contextlib import chdir, contextmanager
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

_NEW_MOUNT_NAMESPACE = 0x20000
_OWN_ROOT_AND_DIRECTORY = 0x200

_check = functools.cache(check_kvm)


def _has_mode(mode: str) -> bool:
    return os.stat("/dev/kvm").st_mode & 0o777 == int(mode, 8)


@contextmanager
def kvm_for_children() -> Iterator[None]:
    """Keeps this thread in such a namespace, for tests that start a sandbox in ways of their own."""
    if os.geteuid() != 0 or _check().status != "ok":
        yield
        return
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/mnt") as outer, chdir("."):
        assert libc.unshare(_NEW_MOUNT_NAMESPACE) == 0
        try:
            subprocess.run(["sh", "-c", f"mount --make-rprivate / && {_WITH_DEVICE}", "666", "true"], check=True)
            yield
        finally:
            # A thread cannot change its namespace while it shares its root with threads that it has started.
            assert libc.unshare(_OWN_ROOT_AND_DIRECTORY) == 0
            assert libc.setns(outer.fileno(), _NEW_MOUNT_NAMESPACE) == 0


def with_kvm(runner: Runner, mode: str = "666") -> Runner:
    """Skips the test on a host without KVM."""
    if _check().status != "ok":
        pytest.skip(f"the host has no usable KVM ({_check().detail})")
    who = runner.identity
    if who.uid == os.geteuid() or _has_mode(mode):
        return runner
    become = ("setpriv", "--reuid", who.uid, "--regid", who.gid, "--clear-groups")
    return replace(
        runner, identity=ROOT, prefix=("unshare", "-m", "sh", "-c", _WITH_DEVICE, mode, *become, *runner.prefix)
    )
