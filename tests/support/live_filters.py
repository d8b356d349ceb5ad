"""Reads the seccomp filters that a running process has installed. The kernel shows them only to root."""

import ctypes
import errno
import os

_SEIZE, _INTERRUPT, _DETACH, _GET_FILTER = 0x4206, 0x4207, 17, 0x420C
_ANY_CHILD_KIND = 0x40000000
_INSTRUCTION_SIZE, _MOST_INSTRUCTIONS = 8, 4096

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_long, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long


def _ptrace(request: int, tid: int, address: int = 0, data: ctypes.Array | None = None) -> int:
    result = _libc.ptrace(request, tid, address, data)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def installed_filters(tid: int) -> list[bytes]:
    """The thread's BPF programs. It is stopped only while they are read."""
    _ptrace(_SEIZE, tid)
    _ptrace(_INTERRUPT, tid)
    os.waitpid(tid, _ANY_CHILD_KIND)
    programs: list[bytes] = []
    buffer = ctypes.create_string_buffer(_INSTRUCTION_SIZE * _MOST_INSTRUCTIONS)
    try:
        while True:
            length = _ptrace(_GET_FILTER, tid, len(programs), buffer)
            programs.append(buffer.raw[: length * _INSTRUCTION_SIZE])
    except OSError as error:
        if error.errno != errno.ENOENT:
            raise
    finally:
        _ptrace(_DETACH, tid)
    return programs
