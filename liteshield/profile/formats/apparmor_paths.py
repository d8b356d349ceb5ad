"""Turns AppArmor's file rules into mounts. A mount is a file or a whole folder, so most globs have no counterpart."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from liteshield.errors import Origin
from liteshield.profile.formats import tree
from liteshield.profile.formats.draft import Draft, normal_path
from liteshield.system.paths import within

_GLOB = re.compile(r"[*?\[{\\]")


class FileRule(NamedTuple):
    stated: str
    pattern: str
    """One spelling of `stated`, without variables and braces."""
    modes: str
    origin: Origin

    @property
    def reads(self) -> bool:
        return "r" in self.modes

    @property
    def writes(self) -> bool:
        return "w" in self.modes or "a" in self.modes

    @property
    def path(self) -> str | None:
        """The file or the folder that the pattern covers exactly. A rule for `folder/` covers only its listing."""
        path = self.pattern.removesuffix("/**")
        return None if _GLOB.search(path) or path.endswith("/") else path or "/"

    @property
    def prefix(self) -> str:
        """What every match starts with."""
        return _GLOB.split(self.pattern, maxsplit=1)[0]


def grant_paths(rules: Sequence[FileRule], reads_everything: bool, draft: Draft) -> None:
    for rule in sorted(rules, key=lambda rule: (len(rule.path or ""), not rule.writes)):
        if rule.path is None:
            if not any(other.path == normal_path(rule.pattern) for other in rules if other.pattern.endswith("/**")):
                draft.notes.add("narrower", "no mount matches exactly", rule.origin, [rule.stated])
            continue
        before = dict(draft.mounts)
        # Profiles list the places where a file may be on any system.
        tree.grant(draft, rule.path, rule.writes, rule.origin, optional=True)
        if draft.mounts == before:
            continue
        if not reads_everything and not any(other.reads and other.pattern == rule.pattern for other in rules):
            draft.notes.add("wider", "a mount can always be read", rule.origin, [rule.stated])
        if "a" in rule.modes and "w" not in rule.modes:
            draft.notes.add("wider", "writable, not only for appending", rule.origin, [rule.stated])


def deny_paths(rules: Sequence[FileRule], draft: Draft) -> None:
    for rule in rules:
        if rule.path and rule.reads:
            tree.hide(draft, rule.path, rule.origin)
        elif rule.path and rule.writes:
            inner = [path for path in tree.all_mounts(draft) if within(path, normal_path(rule.path))]
            for path in (rule.path, *inner):
                tree.make_read_only(draft, path, rule.origin)
    for rule in rules:
        # Only reading and writing have a counterpart: hiding a path takes the other modes with it.
        mounts = [tree.covering(draft, rule.prefix.rpartition("/")[0] or "/" if rule.path is None else rule.path)]
        mounts += [mount for path, mount in tree.all_mounts(draft).items() if path.startswith(rule.prefix)]
        visible = [mount for mount in mounts if mount.get("type", "hidden") != "hidden"]
        unenforced = bool(set(rule.modes) & set("mkx" if rule.path else "rmkx")) and not (rule.path and rule.reads)
        changes = bool(set(rule.modes) & set("wal")) and (not rule.path or not (rule.writes or rule.reads))
        if (unenforced and visible) or (changes and any(map(tree.is_writable, visible))):
            draft.notes.add("wider", "denials that no mount can express", rule.origin, [f"{rule.stated} {rule.modes}"])
