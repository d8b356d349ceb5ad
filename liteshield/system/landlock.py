"""Landlock's rules for files, as of its version 2, which every supported kernel has unless it is turned off."""

import os
import struct
from collections.abc import Iterable

from liteshield.system import libc

OLDEST = 2

_ASK_VERSION = 1
_PATH_BENEATH = 1
_EXECUTE, _READ_FILE, _READ_FOLDER, _MAKE_BLOCK_DEVICE = 1 << 0, 1 << 2, 1 << 3, 1 << 11
_ALL = (1 << 14) - 1
_READ = _READ_FILE | _READ_FOLDER
_WRITE = _ALL & ~_EXECUTE & ~_MAKE_BLOCK_DEVICE


def version() -> int:
    """0 without Landlock."""
    try:
        return libc.call("landlock_create_ruleset", 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(readable: Iterable[int], writable: Iterable[int]) -> None:
    """Keeps this thread beneath those open folders. It must run under no_new_privs."""
    handled = struct.pack("<Q", _ALL)
    ruleset = libc.call("landlock_create_ruleset", handled, len(handled))
    try:
        for rights, folders in ((_READ, readable), (_WRITE, writable)):
            for folder in folders:
                libc.call("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("<Qi", rights, folder))
        libc.call("landlock_restrict_self", ruleset)
    finally:
        os.close(ruleset)
