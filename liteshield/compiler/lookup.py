"""Looks for a program as a sandbox would, among the files that this host has."""

import os
import shutil
from typing import NamedTuple

from liteshield.compiler.plan import Plan
from liteshield.compiler.tree import Tree
from liteshield.system.links import follow, target_on_host
from liteshield.system.paths import within

_DEFAULT_PATH = "/usr/local/bin:/usr/bin:/bin"


class Lookup(NamedTuple):
    """With none of these, it cannot be told here."""

    source: str = ""
    """The host's file."""
    outside: str = ""
    """The path that no mount shows."""
    missing: tuple[str, ...] = ()
    """Where the host would have to have it for a mount to show it."""


def find_program(plan: Plan, tree: Tree, program: str) -> Lookup:
    if "/" in program:
        return _resolve(tree, os.path.join(plan.workdir, program))
    folders = dict(plan.environment).get("PATH", _DEFAULT_PATH).split(":")
    lookups = [_resolve(tree, os.path.join(plan.workdir, folder, program)) for folder in folders]
    if found := next((lookup for lookup in lookups if lookup.source), None):
        return found
    if (root := tree.covering("/")) and root.type in ("image", "ext2", "plugin"):
        return Lookup()
    # Installed here and still not found inside: the sandbox would not find it either.
    if all(lookup.outside for lookup in lookups) or shutil.which(program):
        return Lookup(outside=program)
    if Lookup() in lookups:
        return Lookup()
    return Lookup(missing=tuple(path for lookup in lookups for path in lookup.missing))


def _resolve(tree: Tree, path: str) -> Lookup:
    """Follows links as the sandbox would: an absolute target starts from its root, not from the host's."""

    def target_of(link: str) -> str | None:
        source = tree.source(link)
        return target_on_host(source) if source and link not in tree.mounts else None

    current = follow(path, target_of).path
    if source := tree.source(current):
        return Lookup(source) if os.path.isfile(source) else Lookup(missing=(source,))
    mount = tree.covering(current)
    if (mount and mount.type in ("view", "image", "ext2", "plugin", "proc", "sys", "dev")) or any(
        within(other, current) for other in tree.mounts
    ):
        return Lookup()
    return Lookup(outside=current)
