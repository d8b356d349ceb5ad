"""The policy that an importer fills in. It checks each part as it arrives, so that a note can cite the source line."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from liteshield.errors import LiteShieldError, Origin, quoted, suggestion
from liteshield.policy.catalogue import DEFAULT_GROUP, catalogue
from liteshield.policy.models import MAX_COMPARISONS, OnViolation
from liteshield.policy.writer import as_layer
from liteshield.profile.formats.checks import Rule
from liteshield.profile.formats.notes import Effect, Notes

_Entries = dict[str, dict[Rule, Origin]]
_ALWAYS: Rule = ()


class Draft:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.notes = Notes()
        self.allows_the_rest = False
        """Whether a syscall that no rule names is allowed."""
        self.lacks_the_rest = False
        """Whether a syscall that no rule names fails with ENOSYS, as if the kernel lacked it."""
        self.lacks: dict[str, bool] = {}
        """For each syscall that rules refuse, whether all of them do so with ENOSYS."""
        self.on_violation: OnViolation = "errno"
        self.settings: dict[str, Any] = {}
        self.mounts: dict[str, dict[str, Any]] = {}
        self._allowed: _Entries = {}
        self._blocked: _Entries = {}

    def allow(self, names: Iterable[str], origin: Origin, rule: Rule = _ALWAYS) -> None:
        for name in self.known(names, origin):
            if catalogue().syscalls[name].kind == "blocked":
                self.notes.add("narrower", "the engine never allows", origin, [name])
            elif len(rule) > MAX_COMPARISONS:
                self.notes.add("narrower", "a rule with over six comparisons is left out for", origin, [name])
            else:
                self._allowed.setdefault(name, {}).setdefault(rule, origin)

    def block(self, names: Iterable[str], origin: Origin, rule: Rule = _ALWAYS) -> None:
        for name in self.known(names, origin):
            if len(rule) > MAX_COMPARISONS:
                self.notes.add("narrower", "only the first six comparisons of a rule count for", origin, [name])
            self._blocked.setdefault(name, {}).setdefault(rule[:MAX_COMPARISONS], origin)

    def known(self, names: Iterable[str], origin: Origin) -> list[str]:
        listed = list(names)
        for name in listed:
            if not name:
                self.notes.add("skipped", "an empty syscall name", origin)
                continue
            # Another architecture's call is harmless to skip. A mistyped one may have been meant to block something.
            if not re.fullmatch(r"[a-z_][a-z0-9_]*", name):
                hint = suggestion(name, catalogue().syscalls) or "use lower-case letters, digits and underscores"
                raise LiteShieldError(f"{quoted(name)} is not a syscall's name", hint, origin)
            if name not in catalogue().syscalls:
                self.notes.add("skipped", "not x86-64 syscalls", origin, [name])
        return [name for name in listed if name in catalogue().syscalls]

    def accepts(self, settings: Mapping[str, Any], origin: Origin, otherwise: Effect = "narrower") -> bool:
        """Whether a policy can hold `settings`. If not, notes why."""
        try:
            as_layer(settings)
        except LiteShieldError as error:
            self.notes.add(otherwise, f"left out, because {error.message}", origin)
            return False
        return True

    def mount(self, path: str, kind: str, origin: Origin, **keys: Any) -> None:
        mount = {"path": normal_path(path), "type": kind, **keys}
        if self.accepts({"filesystem": [mount]}, origin, "narrower" if kind == "host" else "wider"):
            self.mounts[mount["path"]] = mount

    def policy(self) -> dict[str, Any]:
        mounts = [self.mounts[path] for path in sorted(self.mounts)]
        return {"extends": ["base"], **self.settings, "syscalls": self._syscalls(), "filesystem": mounts}

    def _syscalls(self) -> dict[str, Any]:
        refused = {name for name, rules in self._blocked.items() if _ALWAYS in rules}
        for name in sorted(refused & self._allowed.keys()):
            origin = self._blocked[name][_ALWAYS]
            self.notes.add("narrower", "refused, where one rule allows and another refuses", origin, [name])
        if self.allows_the_rest:
            message = "the calls that the engine never allows stay refused; `liteshield explain` lists them"
            self.notes.add("narrower", message, self.origin)
            allow, block = [DEFAULT_GROUP], _entries(self._blocked)
        else:
            allowed = {name: rules for name, rules in self._allowed.items() if name not in refused}
            allow = _entries(allowed)
            block = _entries({name: rules for name, rules in self._blocked.items() if name in allowed})
        if "exit_group" in refused or not (self.allows_the_rest or "exit_group" in self._allowed):
            self.notes.add("narrower", "exit_group is refused, so `run` will reject the policy", self.origin)
        return {"allow": allow, "block": block, "on_violation": self.on_violation}


def normal_path(path: str) -> str:
    """Without doubled and trailing slashes. A relative path stays one."""
    root = "/" if path.startswith("/") else ""
    return root + "/".join(name for name in path.split("/") if name not in ("", ".")) or "."


def _entries(entries: _Entries) -> list[Any]:
    listed: list[Any] = []
    for name, rules in sorted(entries.items()):
        if _ALWAYS in rules:
            listed.append(name)
            continue
        for rule in rules:
            checks = [{"index": c.argument, "op": c.op, "value": c.value, "mask": c.mask} for c in rule]
            listed.append({"name": name, "args": checks})
    return listed
