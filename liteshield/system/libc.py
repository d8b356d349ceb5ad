"""The one way from Python to a syscall that the standard library lacks."""

import ctypes
import os

AT_FDCWD = -100

# For x86-64. The catalogue has them too, but reading it would slow `liteshield-oci` down.
NUMBERS = {
    "ioctl": 16,
    "ptrace": 101,
    "setfsuid": 122,
    "setfsgid": 123,
    "capget": 125,
    "capset": 126,
    "pivot_root": 155,
    "prctl": 157,
    "mount": 165,
    "umount2": 166,
    "unshare": 272,
    "syncfs": 306,
    "setns": 308,
    "renameat2": 316,
    "seccomp": 317,
    "memfd_create": 319,
    "statx": 332,
    "pidfd_send_signal": 424,
    "open_tree": 428,
    "move_mount": 429,
    "fsopen": 430,
    "fsconfig": 431,
    "fsmount": 432,
    "pidfd_open": 434,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}

# A pointer is the type that takes a whole register from a number, from bytes and from a buffer alike.
_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long
_syscall.argtypes = [ctypes.c_void_p] * 7
_UNUSED = (0,) * 6

buffer = ctypes.create_string_buffer
"""Memory that the kernel may write, or that a structure points to."""
address = ctypes.addressof
bytes_at = ctypes.string_at


def call(name: str, *arguments: "int | str | bytes | ctypes.Array[ctypes.c_char]") -> int:
    """Arguments that are left out are 0. A failure is an `OSError`."""
    words = [os.fsencode(each) if isinstance(each, str) else each for each in arguments]
    result: int = _syscall(NUMBERS[name], *words, *_UNUSED[len(words) :])
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result
