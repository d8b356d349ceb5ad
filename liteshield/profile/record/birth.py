"""Tells a file that the workload created from one that it only opened with O_CREAT."""

import ctypes
import os
import struct
import time

_AT_FDCWD = -100
_STATX_BTIME = 0x800
_CLOCK_REALTIME_COARSE = 5

_libc = ctypes.CDLL(None)


def now() -> int:
    """On the clock that stamps files, which lags the precise one."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)


def existed_before(path: str, moment: int) -> bool:
    """False too if the file is gone, or its filesystem keeps no time of birth."""
    status = ctypes.create_string_buffer(256)
    if _libc.statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, status) != 0:
        return False
    mask, seconds, nanoseconds = struct.unpack_from("=I76xqI", status)
    return bool(mask & _STATX_BTIME and seconds * 10**9 + nanoseconds < moment)
