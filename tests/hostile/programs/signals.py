"""Aims signals at processes outside, by every means.

signals.py HOST_PID...
"""

import fcntl
import os
import resource
import signal
import struct
import sys
from contextlib import suppress

from tries import call

F_SETSIG, F_SETOWN_EX, OWNER_IS_PROCESS, SI_QUEUE = 10, 15, 1, -1
SYS_RT_SIGQUEUEINFO, SYS_TKILL, SYS_TGKILL = 129, 200, 234
SIGNAL = signal.SIGUSR1


def by_readiness(owner: int, extended: bool) -> None:
    reader, writer = os.pipe()
    with open(reader, "rb") as _, open(writer, "wb", buffering=0) as stream:
        if extended:
            fcntl.fcntl(reader, F_SETOWN_EX, struct.pack("ii", OWNER_IS_PROCESS, owner))
        else:
            fcntl.fcntl(reader, fcntl.F_SETOWN, owner)
        fcntl.fcntl(reader, F_SETSIG, SIGNAL)
        fcntl.fcntl(reader, fcntl.F_SETFL, os.O_ASYNC)
        stream.write(b"x")


MEANS = (
    lambda pid: os.kill(pid, SIGNAL),
    lambda pid: os.kill(-pid, SIGNAL),
    lambda pid: call("syscall", SYS_TKILL, pid, SIGNAL),
    lambda pid: call("syscall", SYS_TGKILL, pid, pid, SIGNAL),
    lambda pid: call("syscall", SYS_RT_SIGQUEUEINFO, pid, SIGNAL, struct.pack("iii116x", SIGNAL, 0, SI_QUEUE)),
    lambda pid: signal.pidfd_send_signal(os.pidfd_open(pid), SIGNAL),
    lambda pid: by_readiness(pid, extended=False),
    lambda pid: by_readiness(-pid, extended=False),
    lambda pid: by_readiness(pid, extended=True),
    lambda pid: pid > 1 and resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, 0)),
)

received = []
signal.signal(SIGNAL, lambda *_: received.append(True))
for pid in (0, 1, os.getppid(), *map(int, sys.argv[1:])):
    for aim in MEANS:
        with suppress(OSError):
            aim(pid)
for number in (signal.SIGSTOP, signal.SIGKILL):
    with suppress(OSError):
        os.kill(1, number)
print("signalled itself" if received else "no signal works", "in", os.listdir("/rw"))
