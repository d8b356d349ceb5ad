"""Tries the kernel features that a sandbox needs. A probe changes the process it runs in, so each gets a child."""

import os
import struct
from collections.abc import Callable

from liteshield.system import libc

_PR_SET_NO_NEW_PRIVS = 38
_PR_SET_SYSCALL_USER_DISPATCH = 59
_PR_FUTEX_HASH, _FUTEX_HASH_GET_SLOTS = 78, 2
_SECCOMP_SET_MODE_FILTER = 1
_NEW_LISTENER, _WAIT_KILLABLE_RECV = 8, 32
_NOTIF_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_ALLOW_EVERYTHING = struct.pack("<HBBI", 0x06, 0, 0, 0x7FFF0000)


def attempt(probe: Callable[[], object]) -> str:
    """Runs `probe` in a child process. Returns "" if it worked, else what failed."""
    reader, writer = os.pipe()
    with open(reader, "rb") as report:
        try:
            child = os.fork()
            if child == 0:
                _run_and_exit(probe, writer)
        except OSError as error:
            return f"fork: {error.strerror}"
        finally:
            os.close(writer)
        failure = report.read().decode()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return failure or (f"the probe ended with status {status}" if status else "")


def _run_and_exit(probe: Callable[[], object], report: int) -> None:
    status = 1
    try:
        probe()
        status = 0
    except OSError as error:
        os.write(report, (f"{error.filename}: {error.strerror}" if error.filename else str(error)).encode())
    finally:
        os._exit(status)


def _syscall(name: str, *arguments: int | bytes) -> int:
    try:
        return libc.call(name, *arguments)
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from error


def user_notification() -> int:
    instructions = libc.buffer(_ALLOW_EVERYTHING)
    program = struct.pack("HP", 1, libc.address(instructions))
    _syscall("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    return _syscall("seccomp", _SECCOMP_SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE_RECV, program)


def synchronous_wake_up() -> None:
    _syscall("ioctl", user_notification(), _NOTIF_SET_FLAGS, _SYNC_WAKE_UP)


def futex_hash() -> None:
    _syscall("prctl", _PR_FUTEX_HASH, _FUTEX_HASH_GET_SLOTS, 0, 0, 0)


def syscall_user_dispatch() -> None:
    lets_calls_through = libc.buffer(1)
    _syscall("prctl", _PR_SET_SYSCALL_USER_DISPATCH, 1, 0, 0, libc.address(lets_calls_through))
    _syscall("prctl", _PR_SET_SYSCALL_USER_DISPATCH, 0, 0, 0, 0)
