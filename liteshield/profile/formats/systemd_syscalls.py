"""Imports the settings that systemd enforces with seccomp."""

import mmap
import os
import socket
import stat
from typing import NamedTuple

from liteshield.errors import LiteShieldError, Origin, quoted
from liteshield.profile.formats.checks import INT_BITS, Check, Rule, none_of
from liteshield.profile.formats.constants import constants
from liteshield.profile.formats.draft import Draft
from liteshield.profile.formats.systemd_groups import expand
from liteshield.profile.formats.systemd_syntax import Service

_SHM_EXEC = 0o100000
_MODE_ARGUMENTS = {"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2, "mkdir": 1, "mkdirat": 2, "creat": 1}
_MODE_ARGUMENTS |= {"mknod": 1, "mknodat": 2}


class _Families(NamedTuple):
    origin: Origin
    stop_lookups: bool
    """glibc's getaddrinfo tries a netlink and a Unix socket, and does without them. That must fail, and not kill."""


def _has(argument: int, bits: int) -> Check:
    return Check(argument, "eq", bits, bits)


def _sets_id(argument: int) -> Check:
    return Check(argument, "ne", 0, stat.S_ISUID | stat.S_ISGID)


_IMPLIED: dict[str, list[tuple[str, Rule]]] = {
    "MemoryDenyWriteExecute": [
        ("mmap", (_has(2, mmap.PROT_WRITE | mmap.PROT_EXEC),)),
        ("mprotect", (_has(2, mmap.PROT_EXEC),)),
        ("pkey_mprotect", (_has(2, mmap.PROT_EXEC),)),
        ("shmat", (_has(2, _SHM_EXEC),)),
    ],
    "RestrictRealtime": [
        *(("sched_setscheduler", rule) for rule in none_of(1, (os.SCHED_OTHER, os.SCHED_BATCH, os.SCHED_IDLE))),
        ("sched_setattr", ()),
    ],
    "RestrictSUIDSGID": [
        *((name, (_sets_id(argument),)) for name, argument in _MODE_ARGUMENTS.items()),
        ("open", (_has(1, os.O_CREAT), _sets_id(2))),
        ("openat", (_has(2, os.O_CREAT), _sets_id(3))),
        ("openat2", ()),
    ],
}


def read_syscalls(service: Service, draft: Draft) -> None:
    families = _read_families(service, draft)
    _read_filter(service, draft, must_not_kill=bool(families and families.stop_lookups))
    if families:
        _note_killing("RestrictAddressFamilies", families.origin, draft)
    for key, rules in _IMPLIED.items():
        if setting := service.take_enabled(key):
            for name, rule in rules:
                draft.block([name], setting.origin, rule)
            _note_killing(key, setting.origin, draft)


def _note_killing(subject: str, origin: Origin, draft: Draft) -> None:
    if draft.on_violation == "kill":
        draft.notes.add("narrower", "every refusal kills, also where systemd returns an error", origin, [subject])


def _read_filter(service: Service, draft: Draft, must_not_kill: bool) -> None:
    """The first line makes it an allow list or a deny list. Later lines of the other kind take entries off it."""
    settings, error = service.take("SystemCallFilter"), service.take("SystemCallErrorNumber")
    draft.allows_the_rest = not settings or settings[0].value.startswith("~")
    if not settings:
        return
    draft.on_violation = "errno" if error and error[-1].value != "kill" else "kill"
    if must_not_kill and draft.on_violation == "kill":
        draft.on_violation = "errno"
        message = "refusals give an error where systemd kills, or RestrictAddressFamilies= would kill in getaddrinfo"
        draft.notes.add("wider", message, settings[0].origin)
    if error and error[-1].value not in ("kill", "EPERM"):
        draft.notes.add("skipped", f"refusals give EPERM or ENOSYS, not {error[-1].value}", error[-1].origin)
    listed = {} if draft.allows_the_rest else dict.fromkeys(expand("@default") or (), settings[0].origin)
    for setting in settings:
        denies = setting.value.startswith("~")
        for word in setting._replace(value=setting.value.removeprefix("~")).words():
            selector, _, action = word.partition(":")
            if action == "kill" and draft.on_violation != "kill":
                draft.notes.add("wider", "refused with an error, where systemd kills", setting.origin, [selector])
            elif action not in ("", "kill"):
                _note_killing(selector, setting.origin, draft)
            if (names := expand(selector)) is None:
                draft.notes.add("wider" if denies else "narrower", "unknown groups", setting.origin, [selector])
            for name in draft.known(names or (), setting.origin):
                if denies == draft.allows_the_rest:
                    listed.setdefault(name, setting.origin)
                else:
                    listed.pop(name, None)
    for name, origin in listed.items():
        (draft.block if draft.allows_the_rest else draft.allow)([name], origin)


def _read_families(service: Service, draft: Draft) -> _Families | None:
    settings = service.take("RestrictAddressFamilies")
    if not settings:
        return None
    is_deny_list = settings[0].value.startswith("~")
    listed: set[int] = set()
    for setting in settings:
        if setting.value == "none":
            is_deny_list, listed = False, set()
            continue
        for word in setting._replace(value=setting.value.removeprefix("~")).words():
            if not word.startswith("AF_") or word not in constants():
                hint = "write names such as AF_UNIX and AF_INET, or none"
                raise LiteShieldError(f"unknown address family {quoted(word)}", hint, setting.origin)
            (listed.add if setting.value.startswith("~") == is_deny_list else listed.discard)(constants()[word])
    rules = [(Check(0, "eq", family, INT_BITS),) for family in sorted(listed)] if is_deny_list else none_of(0, listed)
    for rule in rules:
        draft.block(["socket"], settings[0].origin, rule)
    stop_lookups = any((family in listed) == is_deny_list for family in (socket.AF_NETLINK, socket.AF_UNIX))
    return _Families(settings[0].origin, stop_lookups)
