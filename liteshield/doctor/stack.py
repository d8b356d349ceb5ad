"""Checks what `network.mode: stack` needs if the policy names a tap."""

import errno
import fcntl
import os
import socket
import struct

from liteshield.compiler.plan import Plan, Tap
from liteshield.doctor.check import Check

_TUN = "/dev/net/tun"
_REQUEST = struct.Struct("16sH22x")
_GET_FLAGS = 0x8913
_ATTACH = 0x400454CA
_UP = 0x1
_PLAIN_TAP = 0x1002


def check_stack(plan: Plan) -> list[Check]:
    return [check_tun(), check_tap(plan.tap)] if plan.link and plan.tap else []


def check_tun() -> Check:
    try:
        os.close(os.open(_TUN, os.O_RDWR))
    except OSError as error:
        return Check(_TUN, "failed", os.strerror(error.errno or 0), f"as root, run `modprobe tun; chmod 0666 {_TUN}`")
    return Check(_TUN, "ok")


def check_tap(tap: Tap) -> Check:
    """Attaches for a moment, which is the one way to learn whether this user may."""
    name = f"tap {tap.name}"
    request = _REQUEST.pack(tap.name.encode(), _PLAIN_TAP)
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            _, flags = _REQUEST.unpack(fcntl.ioctl(probe, _GET_FLAGS, request))
        if not flags & _UP:
            return Check(name, "failed", "it is down", f"as root, run `ip link set {tap.name} up` ({tap.origin})")
        if check_tun().status != "ok":
            return Check(name, "failed", f"it needs {_TUN}", "fix that first")
        with open(_TUN, "r+b", buffering=0) as device:
            fcntl.ioctl(device, _ATTACH, request)
    except OSError as error:
        fix = f"as root, run `ip tuntap add {tap.name} mode tap user {os.geteuid()}`"
        fix = "give each sandbox a tap of its own" if error.errno == errno.EBUSY else fix
        return Check(name, "failed", os.strerror(error.errno or 0), f"{fix} ({tap.origin})")
    return Check(name, "ok", "free")
