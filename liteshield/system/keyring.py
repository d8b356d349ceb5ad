"""Keeps the plan cache's key in the user's kernel keyring. No mount can show it, and no policy can allow keyctl."""

import errno
import os

from liteshield.system import libc

_SETPERM, _LINK, _SEARCH, _READ = 5, 8, 10, 11
_PROCESS_KEYRING, _USER_KEYRING = -2, -4
_TYPE, _NAME = b"user", b"liteshield:plan-cache"
_KEY_BYTES = 32
# Everything for its possessor. The user may view, read and search: a service's session does not possess their keyring.
_PERMISSIONS = 0x3F0B0000


def user_key() -> bytes:
    """Makes the key if there is none. Raises `OSError` where keyrings are unavailable."""
    if os.uname().machine != "x86_64" or os.getuid() != os.geteuid():
        raise OSError(errno.ENOKEY, "the user's keyring cannot be used")
    try:
        serial = libc.call("keyctl", _SEARCH, _USER_KEYRING, _TYPE, _NAME, 0)
    except OSError as error:
        if error.errno not in (errno.ENOKEY, errno.EKEYREVOKED, errno.EKEYEXPIRED):
            raise
        serial = _make_key()
    key = libc.buffer(_KEY_BYTES)
    if libc.call("keyctl", _READ, serial, key, _KEY_BYTES) != _KEY_BYTES:
        raise OSError(errno.ENOKEY, "the key is not one of ours")
    return key.raw


def _make_key() -> int:
    # Only a possessor can set permissions, so it starts in this process's keyring, which an exec discards.
    serial = libc.call("add_key", _TYPE, _NAME, os.urandom(_KEY_BYTES), _KEY_BYTES, _PROCESS_KEYRING)
    libc.call("keyctl", _SETPERM, serial, _PERMISSIONS)
    libc.call("keyctl", _LINK, serial, _USER_KEYRING)
    return serial
