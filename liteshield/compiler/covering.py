"""Keeps LiteShield's own folders and files from a workload whose writable mounts would reach them."""

from collections.abc import Sequence
from dataclasses import replace

from liteshield.compiler.plan import Mount, Plan
from liteshield.compiler.tree import Tree
from liteshield.errors import LiteShieldError, Origin
from liteshield.system import host_facts
from liteshield.system.paths import moved, within


def cover(plan: Plan, folder: str, what: str) -> Plan:
    """Adds a hidden mount wherever the workload could write to `folder`, which `what` names in messages."""
    tree, real, covers = Tree(plan.mounts), host_facts.real_path(folder), []
    for mount in plan.mounts:
        if mount.writes_host:
            source = host_facts.real_path(mount.data)
            if within(source, real):
                raise LiteShieldError(f"{mount.data} is part of {what}", "mount another folder", mount.origin)
            if within(real, source) and mount.type == "plugin":
                message = f"the plugin at {mount.path} could change {what}, which is inside its source"
                raise LiteShieldError(message, "give it a smaller source", mount.origin)
            if within(real, source) and _shows(tree, mount, path := moved(real, source, mount.path)):
                covers.append(Mount("hidden", path, Origin.named(what)))
    return with_mounts(plan, covers)


def conceal(plan: Plan, file: str, what: str) -> Plan:
    """Adds a hidden mount wherever the workload could read `file`, which `what` names in messages."""
    tree, real, covers = Tree(plan.mounts), host_facts.real_path(file), []
    for mount in (mount for mount in plan.mounts if mount.type in ("host", "overlay", "plugin") and mount.data):
        source = mount.data if mount.origin.preset else host_facts.real_path(mount.data)
        if source == real or (mount.type == "plugin" and within(real, source)):
            message = f"the mount at {mount.path} would show {what}, which the workload must not have"
            raise LiteShieldError(message, "keep the file elsewhere, or leave the mount out", mount.origin)
        if within(real, source) and _shows(tree, mount, path := moved(real, source, mount.path)):
            covers.append(Mount("hidden", path, Origin.named(what)))
    return with_mounts(plan, covers)


def read_only(plan: Plan, files: Sequence[str], what: str) -> Plan:
    """Mounts each of `files`, which are real paths, read-only wherever a writable host mount holds it."""
    tree, covers = Tree(plan.mounts), []
    for mount in plan.mounts:
        if mount.type != "host" or not mount.writable or mount.audited:
            continue
        source = host_facts.real_path(mount.data)
        for file in files:
            if file != source and within(file, source) and _shows(tree, mount, path := moved(file, source, mount.path)):
                covers.append(_file_cover(mount, path, Origin.named(what)))
    return with_mounts(plan, covers)


def with_spare_covers(plan: Plan, running: Plan) -> Plan:
    """A running sandbox cannot drop what `read_only` gave it, and need not once the mount above is read-only too."""
    tree = Tree(plan.mounts)

    def is_spare(mount: Mount) -> bool:
        above = tree.covering(mount.path)
        if not above or above.path == mount.path or above.type != "host" or above.writable:
            return False
        return mount == _file_cover(above, mount.path, mount.origin)

    return with_mounts(plan, list(filter(is_spare, running.mounts)))


def _file_cover(above: Mount, path: str, origin: Origin) -> Mount:
    file = moved(path, above.path, host_facts.real_path(above.data))
    return Mount("host", path, origin, file, delegated=above.delegated, optional=True, socketless=True)


def _shows(tree: Tree, mount: Mount, path: str) -> bool:
    """An optional mount that is skipped covers nothing."""
    inner = tree.covering(path)
    return inner is mount or bool(inner and inner.optional and inner.path != path)


def with_mounts(plan: Plan, added: list[Mount]) -> Plan:
    return replace(plan, mounts=tuple(sorted((*plan.mounts, *added), key=lambda mount: mount.path.split("/"))))
