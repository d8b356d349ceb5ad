"""Reads what the runtime says of a file in an upper layer, in place of giving it a group, set-ID bits or an ACL.

The workload can write these attributes as it likes. So none of them is ever copied to the source: each only narrows
what `apply` grants, or keeps what the source has at that very path.
"""

import os
import stat
import struct

from liteshield.changes import acl
from liteshield.changes.acl import Acl
from liteshield.changes.attributes import Attributes
from liteshield.changes.baseline import Baseline
from liteshield.changes.source import Source

_PREFIX = "user.overlay.liteshield."
_SOURCE, _STATUS = f"{_PREFIX}source", f"{_PREFIX}status"
_ACLS = {acl.ACCESS: f"{_PREFIX}acl", acl.DEFAULT: f"{_PREFIX}default-acl"}
NAMES = (_SOURCE, _STATUS, *_ACLS.values())

_OWNER_AND_MODE = struct.Struct("<III")
_UNKNOWN_GROUP = -1


def with_acls(own: Attributes, mode: int) -> Attributes:
    """The attributes as they would be if the file had its ACLs. One that makes no sense shuts everybody else out."""
    found = {}
    for name, mark in _ACLS.items():
        if mark not in own or name in own:
            continue
        if not acl.is_well_formed(own[mark]):
            listed = Acl(mode >> 6 & 7, 0, 0, mask=0)
        elif name == acl.ACCESS:
            listed = Acl.of(0, own[mark])._replace(owner=mode >> 6 & 7, mask=mode >> 3 & 7, other=mode & 7)
        else:
            listed = Acl.of(0, own[mark])
        found[name] = listed.encode()
    return {**own, **found}


def _recorded_mode(own: Attributes, mode: int) -> int:
    """Without the file's type. The mark no longer counts once the host engine has set other permissions."""
    stored = own.get(_STATUS, b"")
    recorded: int = _OWNER_AND_MODE.unpack(stored)[2] if len(stored) == _OWNER_AND_MODE.size else mode
    searchable = stat.S_IXUSR if stat.S_ISDIR(mode) else 0
    return stat.S_IMODE(mode if ((recorded | searchable) ^ mode) & 0o777 else recorded)


def set_id_bits(own: Attributes, mode: int) -> int:
    return _recorded_mode(own, mode) & (stat.S_ISUID | stat.S_ISGID)


def as_closed(own: Attributes, status: os.stat_result) -> os.stat_result:
    """A folder there lets its owner search it, even if the workload has taken that right away."""
    withheld = status.st_mode & ~_recorded_mode(own, status.st_mode) & stat.S_IXUSR
    if not withheld:
        return status
    times = {name: getattr(status, name) for name in ("st_atime_ns", "st_mtime_ns", "st_ctime_ns")}
    return os.stat_result((status.st_mode ^ withheld, *status[1:]), times)


def group_of(own: Attributes, status: os.stat_result, baseline: Baseline, source: Source) -> int:
    """The group that the mode is meant for. For a file of the source that is its own, wherever it has moved."""
    if _SOURCE not in own:
        return status.st_gid
    path = os.fsdecode(own[_SOURCE])
    try:
        original = source.look(path) if path in baseline.stamps else None
    except PermissionError:
        original = None
    return original.st_gid if original else _UNKNOWN_GROUP
