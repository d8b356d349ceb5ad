"""Keeps a folder of LiteShield's own from a workload whose writable mounts would reach it."""

import os
from dataclasses import replace

from liteshield.compiler.plan import Mount, Plan
from liteshield.compiler.tree import Tree, moved, within
from liteshield.errors import LiteShieldError, Origin


def cover(plan: Plan, folder: str, what: str) -> Plan:
    """Adds a hidden mount wherever the workload could write to `folder`, which `what` names in messages."""
    tree, real, covers = Tree(plan.mounts), os.path.realpath(folder), []
    for mount in plan.mounts:
        if mount.writes_host:
            source = os.path.realpath(mount.data)
            if within(source, real):
                raise LiteShieldError(f"{mount.data} is part of {what}", "mount another folder", mount.origin)
            if within(real, source) and mount.type == "plugin":
                message = f"the plugin at {mount.path} could change {what}, which is inside its source"
                raise LiteShieldError(message, "give it a smaller source", mount.origin)
            if within(real, source):
                path = moved(real, source, mount.path)
                # An optional mount that is skipped covers nothing.
                inner = tree.covering(path)
                if inner is mount or (inner and inner.optional and inner.path != path):
                    covers.append(Mount("hidden", path, Origin.named(what)))
    return replace(plan, mounts=tuple(sorted((*plan.mounts, *covers), key=lambda mount: mount.path.split("/"))))
