"""Decides who may use what `apply` writes.

The workload chooses permission bits, within limits. Owners, ACLs and security labels come from the source alone: from
the file that is replaced, or from the folder that gets a new one. What the run's own copy has of those can only narrow
the result.
"""

import errno
import os
import stat
from typing import NamedTuple

from liteshield.changes import acl, attributes, upper
from liteshield.changes.acl import Acl
from liteshield.changes.omissions import Omissions, Omitted, omit
from liteshield.changes.survey import Change

_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH
_USUAL = 0o777 & ~_OTHERS_WRITE
# These give a program powers, or vouch for its content, so they never pass to a file that the workload wrote.
_PRIVILEGES = ("security.capability", "security.ima", "security.evm", "security.SMACK64EXEC", "security.SMACK64MMAP")


class Protection(NamedTuple):
    """What decides access to a file or folder of the source."""

    user: int
    group: int
    mode: int
    controls: tuple[tuple[str, bytes], ...]

    @classmethod
    def of(cls, target: int | str) -> "Protection":
        status, controls = os.stat(target), attributes.controls(attributes.read(target))
        return cls(status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode), tuple(sorted(controls.items())))

    @property
    def acl(self) -> Acl:
        return Acl.of(self.mode, dict(self.controls).get(acl.ACCESS))

    @property
    def default_acl(self) -> Acl | None:
        stored = dict(self.controls).get(acl.DEFAULT)
        return Acl.of(0, stored) if stored else None

    @property
    def is_privileged(self) -> bool:
        return bool(self.mode & (stat.S_ISUID | stat.S_ISGID)) or any(name in _PRIVILEGES for name, _ in self.controls)


def usual_mode(change: Change) -> int:
    """The most that a file gets in the absence of a default ACL."""
    assert change.after
    had = change.before.mode if change.before and stat.S_ISREG(change.before.mode) else 0
    return change.after.mode & (_USUAL | had & _OTHERS_WRITE)


def folder_mode(change: Change, now: Protection) -> int:
    """For a folder that stays in place. While others can write to it, it keeps its sticky bit."""
    assert change.before
    assert change.after
    had = change.before.mode
    mode = _changed_mode(change, now._replace(mode=stat.S_IMODE(had))) | had & change.after.mode & (
        stat.S_ISGID | stat.S_ISVTX
    )
    return mode | had & stat.S_ISVTX if mode & _OTHERS_WRITE else mode


def adopt(target: int | str, model: Protection) -> None:
    """Gives it the model's owner and group, as far as the caller may."""
    try:
        os.chown(target, model.user if os.geteuid() == 0 else -1, model.group)
    except OSError as error:
        # EINVAL is for an ID that the caller's user namespace lacks.
        if error.errno not in (errno.EPERM, errno.EINVAL):
            raise


def protect_like(file: int, change: Change, old: Protection) -> Acl:
    """For a file that takes the place of another. If a label cannot be kept, that is an error."""
    adopt(file, old)
    present = attributes.read(file)
    for name, value in old.controls:
        if name != acl.ACCESS and name not in _PRIVILEGES and present.get(name) != value:
            try:
                os.setxattr(file, name, value)
            except OSError as error:
                raise OSError(error.errno, f"its attribute {name} cannot be kept: {error.strerror}") from error
    granted = old.acl.with_mode(_changed_mode(change, old))
    return granted if os.fstat(file).st_gid == old.group else granted.for_another_group()


def protect_new(target: int, change: Change, folder: Protection) -> Acl:
    """For what was just made in `folder`, from which the kernel has given it a label and a default ACL."""
    assert change.status
    adopt(target, folder)
    # As on Linux, a file that was moved here inherits nothing.
    inherits = not upper.is_from_source(change.attributes)
    default = folder.default_acl if inherits else None
    model = default or Acl.of(_USUAL)
    granted = model.with_mode(change.status.st_mode & model.mode & _limit_of_own_acl(change, model))
    group_is_meant = os.fstat(target).st_gid == change.group or (inherits and folder.mode & stat.S_ISGID)
    return granted if group_is_meant else granted.for_another_group()


def grant(target: int | str, granted: Acl, special_bits: int = 0) -> None:
    """Until now it was its owner's alone. An ACL that it inherited goes before a mode could bring that into force."""
    if granted.mask is None:
        try:
            os.removexattr(target, acl.ACCESS)
        except OSError as error:
            if error.errno not in (errno.ENODATA, errno.EOPNOTSUPP):
                raise
    else:
        os.setxattr(target, acl.ACCESS, granted.encode())
    os.chmod(target, granted.mode | special_bits)


def compare(change: Change, result: Protection, runner: os.stat_result, omissions: Omissions) -> None:
    """Notes where the result differs from the run's own copy. `runner` is a file that the sandbox's user made."""
    assert change.status
    status, own = change.status, change.attributes
    if stat.S_IMODE(status.st_mode) & ~result.mode:
        omit(omissions, Omitted.PERMISSIONS, change.path)
    if status.st_uid not in (result.user, runner.st_uid) or change.group not in (result.group, runner.st_gid):
        omit(omissions, Omitted.OWNER, change.path)
    controls = dict(result.controls)
    own_acl = Acl.of(status.st_mode, own.get(acl.ACCESS)).seen_as(result.acl)
    if (own_acl.named or upper.is_from_source(own)) and own_acl.named != result.acl.named:
        omit(omissions, Omitted.ACL, change.path)
    if acl.DEFAULT in own and Acl.of(0, own[acl.DEFAULT]).seen_as(result.default_acl) != result.default_acl:
        omit(omissions, Omitted.ACL, change.path)
    if any(name not in controls and name not in (acl.ACCESS, acl.DEFAULT) for name in attributes.controls(own)):
        omit(omissions, Omitted.PRIVILEGES, change.path)


def _changed_mode(change: Change, old: Protection) -> int:
    """A bit that the source lacks is added only if it means there what it meant in the sandbox."""
    assert change.status
    wanted = change.status.st_mode & 0o777
    added = wanted & _USUAL & _limit_of_own_acl(change, old.acl)
    if change.group != old.group:
        added &= Acl.of(wanted).for_another_group().mode
    return old.acl.with_mode(wanted & old.mode | added).mode


def _limit_of_own_acl(change: Change, model: Acl) -> int:
    """The run's ACL is not carried over, so its mask must not become the rights of the file's group."""
    if not (stored := change.attributes.get(acl.ACCESS)):
        return 0o777
    own = Acl.of(0, stored).seen_as(model)
    return 0o777 if (own.group, own.named) == (model.group, model.named) else own.plain_mode
