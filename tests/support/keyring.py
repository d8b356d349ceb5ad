"""The user's kernel keyring, which holds the key of the cache of plans."""

import ctypes
import os

import pytest

_KEYCTL = 250
_GET_KEYRING, _SEARCH, _READ = 0, 10, 11
_USER_KEYRING = -4
_syscall = ctypes.CDLL(None, use_errno=True).syscall


def require_keyrings() -> None:
    if _syscall(_KEYCTL, _GET_KEYRING, _USER_KEYRING, 1) < 0:
        pytest.skip(f"this host has no kernel keyrings: {os.strerror(ctypes.get_errno())}")


def stored_key() -> bytes:
    key = ctypes.create_string_buffer(32)
    serial = _syscall(_KEYCTL, _SEARCH, _USER_KEYRING, b"user", b"liteshield:plan-cache", 0)
    assert _syscall(_KEYCTL, _READ, serial, key, len(key)) == len(key)
    return key.raw
