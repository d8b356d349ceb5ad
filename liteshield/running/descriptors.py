"""Checks the descriptors of `--pass-fd` before anything is opened that could take the number of a closed one."""

import fcntl
import os
import socket
import stat
from collections.abc import Collection

from liteshield.errors import LiteShieldError, Origin, failing_as

_MOST = 5
_NUMBERS = range(3, 1024)


def check_passable(descriptors: Collection[int]) -> None:
    if len(set(descriptors)) > _MOST:
        raise LiteShieldError(f"at most {_MOST} descriptors can be passed", "mount the other files with -v")
    for number in descriptors:
        flag = Origin.of_flag(f"--pass-fd {number}")
        if number not in _NUMBERS:
            hint = "the standard streams are always passed"
            raise LiteShieldError(f"the number must be from {_NUMBERS[0]} to {_NUMBERS[-1]}", hint, flag)
        with failing_as("cannot pass it", f"open it first, as with {number}<FILE in a shell", flag):
            mode = os.fstat(number).st_mode
            if stat.S_ISDIR(mode) or fcntl.fcntl(number, fcntl.F_GETFL) & os.O_PATH:
                raise LiteShieldError("it is a folder or a bare path", "mount it with -v", flag)
            if stat.S_ISSOCK(mode) and not _is_connected(number):
                raise LiteShieldError("it is a socket that is not connected", "use --publish or --allow", flag)


def _is_connected(descriptor: int) -> bool:
    with socket.socket(fileno=os.dup(descriptor)) as copy:
        try:
            copy.getpeername()
        except OSError:
            return False
    return True
