"""A preset shows single files of a tool's folder. A policy that mounts the folder itself means to replace them."""

from collections.abc import Mapping

from liteshield.errors import Origin
from liteshield.policy.mount_models import AnyMount
from liteshield.system.paths import parent, within

_Mounts = Mapping[str, tuple[AnyMount, Origin]]
# These are no one tool's, and few programs would start without what a preset puts in them.
_SHARED_FOLDERS = ("/", "/etc", "/etc/ssl")
# As mounts of their own, these would take the writes that were meant for a mount at /var or /run.
_INNER_SCRATCH = ("/var/tmp", "/run/lock")


def without_replaced_files(inherited: _Mounts, own: _Mounts) -> _Mounts:
    """Drops the host's files and the scratch folders that a preset has put inside one of the `own` mounts."""
    folders = [
        path
        for path, (mount, _) in own.items()
        if path not in _SHARED_FOLDERS and not (mount.type == "host" and mount.optional)
    ]
    return {
        path: (mount, origin)
        for path, (mount, origin) in inherited.items()
        if not (origin.preset and (mount.type == "host" or path in _INNER_SCRATCH))
        or not any(within(parent(path), each) for each in folders)
    }
