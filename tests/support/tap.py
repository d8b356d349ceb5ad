"""A tap as an administrator supplies it, in a network namespace of the calling thread and its children."""

import ctypes
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pytest

from tests.support.identity import ORDINARY, ROOT
from tests.support.runner import TIMEOUT, Runner

NAME = "tap0"
OWN = {4: "192.0.2.2", 6: "2001:db8::2"}
HOST = {4: "192.0.2.1", 6: "2001:db8::1"}
ROUTED = {4: "198.51.100.1", 6: "2001:db8:1::1"}
"""Further addresses of the host's, which the sandbox reaches only through its gateway."""

_NEW_NETWORK = 0x40000000
_SET_UP = f"""
    link set lo up
    tuntap add {NAME} mode tap user {ORDINARY.uid}
    address add {HOST[4]}/24 dev {NAME}
    address add {HOST[6]}/64 dev {NAME} nodad
    address add {ROUTED[4]} dev lo
    address add {ROUTED[6]} dev lo nodad
    link set {NAME} up
"""
_AS_USER = f"""
    mount -t tmpfs tmpfs /dev/net && mknod -m "$0" /dev/net/tun c 10 200 &&
    exec setpriv --reuid {ORDINARY.uid} --regid {ORDINARY.gid} --clear-groups "$@"
"""


def configure(program: str, commands: str) -> None:
    source = {"ip": ["-batch", "-"], "nft": ["--file", "-"]}[program]
    subprocess.run([program, *source], input=commands, text=True, check=True, timeout=TIMEOUT)


@contextmanager
def private_tap() -> Iterator[None]:
    if os.geteuid() != 0 or not os.path.exists("/dev/net/tun"):
        pytest.skip("making a tap for another user takes root and /dev/net/tun")
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as original:
        assert libc.unshare(_NEW_NETWORK) == 0
        try:
            configure("ip", _SET_UP)
            yield
        finally:
            assert libc.setns(original.fileno(), _NEW_NETWORK) == 0


def as_its_owner(runner: Runner, tun_mode: str = "666") -> Runner:
    """Runs as the ordinary user, with a private /dev/net/tun."""
    return replace(runner, identity=ROOT, prefix=("unshare", "-m", "sh", "-c", _AS_USER, tun_mode, *runner.prefix))


def on_tap(tap: dict[str, Any] | None = None, **keys: Any) -> dict[str, Any]:
    """The `network` of a policy."""
    own = {"name": NAME, "addresses": [f"{OWN[4]}/24", f"{OWN[6]}/64"], "gateways": list(HOST.values())}
    return {"mode": "stack", "tap": own | (tap or {}), **keys}
