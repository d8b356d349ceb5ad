"""Moves the fuzzer into user, mount and network namespaces of its own, so that no input reaches anything outside.

Its root is then a small tmpfs. That shows the system's programs and the checkout, read-only, and the working directory,
which holds the corpus.
"""

import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

from liteshield.system import kernel
from tests.fuzz.catalogue import ROOT

WORKING_DIRECTORY = "/fuzzer"
SHOWN = ("/usr", "/bin", "/lib", "/lib64", "/proc", "/dev/null", sys.base_prefix, str(ROOT))

_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1


def isolate():
    user, group = os.geteuid(), os.getegid()
    kernel.make_namespace("user")
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"0 {user} 1")
    Path("/proc/self/gid_map").write_text(f"0 {group} 1")
    kernel.make_namespace("mount")
    kernel.make_namespace("network")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    _enter_small_root()


def _enter_small_root():
    mounts = {path: kernel.copy_mount(path, recursive=True) for path in SHOWN if os.path.exists(path)}
    for mount in mounts.values():
        kernel.restrict_mount(mount, kernel.READ_ONLY)
    mounts[WORKING_DIRECTORY] = kernel.copy_mount(".", recursive=False)
    root = kernel.make_tmpfs({"size": "64m", "nr_inodes": "20000", "mode": "0755"})
    kernel.attach_mount(root, ".")
    os.fchdir(root)
    os.mkdir("tmp")
    for path, mount in mounts.items():
        place = Path(path.lstrip("/"))
        place.parent.mkdir(parents=True, exist_ok=True)
        if os.path.isfile(path) or Path(path).is_char_device():
            place.touch()
        else:
            place.mkdir(exist_ok=True)
        kernel.attach_mount(mount, str(place))
        os.close(mount)
    kernel.enter_root(".")
    os.close(root)
    os.chdir(WORKING_DIRECTORY)
