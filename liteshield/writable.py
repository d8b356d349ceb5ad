"""Keeps what a workload leaves in its writable mounts from deciding what the next launch is given.

The launcher refuses a planted link on the way to whatever it opens, as native/launcher/links.h describes. This module
asks it about the paths that the commands open themselves, and makes a policy's own files read-only.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from liteshield import resources
from liteshield.compiler.covering import read_only
from liteshield.compiler.plan import Plan
from liteshield.errors import LiteShieldError, Origin
from liteshield.system import host_facts
from liteshield.system.paths import within

Writers = Mapping[str, str]
"""The real path of each folder that a workload can change, and that workload's name."""

StatedPath = tuple[str, Origin | None]


def writers_of(plan: Plan, name: str = "the workload") -> dict[str, str]:
    return {host_facts.real_path(mount.data): name for mount in plan.mounts if mount.writes_host and not mount.audited}


def sources_of(plan: Plan) -> Iterator[StatedPath]:
    sourced = ("host", "overlay", "image", "ext2", "plugin")
    yield from ((mount.data, mount.origin) for mount in plan.mounts if mount.type in sourced and mount.data)
    yield from ((plugin.program, plugin.origin) for plugin in plan.plugins)
    yield from ((secret.source, secret.origin) for secret in plan.all_secrets if secret.kind == "file")
    yield from ((rule.ca, rule.origin) for rule in plan.request_rules if rule.ca)


def resolved_by_loader(facts: Iterable[host_facts.Fact]) -> list[StatedPath]:
    """The policy's files, and the part of a source before a `..`. A plan no longer shows the links on their way."""
    return [(path, None) for question, path, _ in facts if question == "real path" and not _is_preset(path)]


def policy_files(facts: Iterable[host_facts.Fact]) -> list[str]:
    """The real paths of the regular files that loading a policy has read."""
    files = [path for question, path, answer in facts if question == "content" and answer and not _is_preset(path)]
    return sorted(set(map(host_facts.real_path, files)))


def with_policy_safe(plan: Plan, files: Sequence[str]) -> Plan:
    """A workload that could edit its policy would choose what its next run gets."""
    return read_only(plan, files, "the policy's own file")


def _is_preset(path: str) -> bool:
    """They are part of the installation, which is trusted wherever it is."""
    return within(path, str(resources.data("presets")))


def refuse_planted_links(paths: Iterable[StatedPath], writers: Writers) -> None:
    """Raises `LiteShieldError` for a link that a workload may have left on the way to one of `paths`."""
    origins = dict(paths) if writers else {}
    linked = [path for path in origins if os.path.realpath(path) != os.path.abspath(path)]
    if linked and (found := _ask_launcher(list(writers), linked)):
        path, folder, link = found
        message = f"{link} is a link in a folder that {writers[folder]} can write, so it is not followed"
        hint = "remove it if a workload made it; otherwise name the place that it leads to"
        raise LiteShieldError(message, hint, origins[path])


def _ask_launcher(folders: Sequence[str], paths: Sequence[str]) -> tuple[str, str, str] | None:
    import subprocess

    words = [str(resources.native("launcher")), "--check-links", *folders, "--", *paths]
    result = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    if result.returncode:
        raise LiteShieldError("cannot check the links on the way to the policy's sources")
    if not result.stdout:
        return None
    path, folder, link = os.fsdecode(result.stdout).split(" ", 2)
    return paths[int(path)], folders[int(folder)], link
