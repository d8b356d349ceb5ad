"""Keeps the state directory from workloads: it has their neighbours' logs and sockets, and the supervisor's."""

import dataclasses
import functools
import os
from pathlib import Path

from liteshield.errors import LiteShieldError, Origin
from liteshield.policy.composition import Composition
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.mount_models import AnyMount, BareMount, HostMount, OverlayMount, PluginMount
from liteshield.system.paths import lineage, moved, within

_ORIGIN = Origin.named("the composition's state directory")


def hide_state(composition: Composition, state: Path) -> Composition:
    """Adds a hidden mount wherever a host mount or an overlay would show `state`."""
    resolve = functools.cache(os.path.realpath)
    directory = resolve(state)

    def hiding(policy: MergedPolicy) -> MergedPolicy:
        covers: dict[str, tuple[AnyMount, Origin]] = {}
        # An optional mount covers nothing if it is skipped.
        certain = [path for path, (mount, _) in policy.filesystem.items() if not getattr(mount, "optional", False)]
        for mount, origin in policy.filesystem.values():
            if not isinstance(mount, OverlayMount | HostMount | PluginMount) or not mount.source:
                continue
            source = resolve(mount.source)
            if within(source, directory):
                message = f"{mount.source} is part of the composition's state directory"
                raise LiteShieldError(message, "mount another folder, or move the state with --state-dir", origin)
            if within(directory, source) and isinstance(mount, PluginMount):
                message = f"the plugin at {mount.path} would have the composition's state directory in its source"
                raise LiteShieldError(message, "give it a smaller source, or move the state with --state-dir", origin)
            if within(directory, source):
                path = moved(directory, source, mount.path)
                if next(above for above in lineage(path) if above in (mount.path, *certain)) == mount.path:
                    covers[path] = BareMount(path=path, type="hidden"), _ORIGIN
        return dataclasses.replace(policy, filesystem={**policy.filesystem, **covers})

    workloads = {
        name: dataclasses.replace(each, policy=hiding(each.policy)) for name, each in composition.workloads.items()
    }
    return dataclasses.replace(composition, workloads=workloads)
