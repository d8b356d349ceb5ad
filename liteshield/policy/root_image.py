"""What an image at / means for the rest of a policy. It brings its own programs, accounts and variables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from liteshield.errors import Origin
from liteshield.policy.mount_models import AnyMount, BareMount, ImageMount, TmpfsMount, ViewMount
from liteshield.system.paths import within

if TYPE_CHECKING:
    from liteshield.policy.merging import MergedPolicy

_Mounts = Mapping[str, tuple[AnyMount, Origin]]
_SCRATCH = ("/tmp", "/var/tmp", "/run", "/run/lock")


def root_image(filesystem: _Mounts) -> tuple[ImageMount, Origin] | None:
    if "/" in filesystem:
        mount, origin = filesystem["/"]
        if isinstance(mount, ImageMount):
            return mount, origin
    return None


def yield_to_image(policy: "MergedPolicy") -> "MergedPolicy":
    """Drops what presets give in place of an image: host files, accounts, scratch folders, toolchains, variables."""
    if not (root := root_image(policy.filesystem)):
        return policy

    def is_replaced(mount: AnyMount) -> bool:
        is_scratch = mount.path in _SCRATCH and root[0].mode == "rw"
        return mount.type in ("host", "hidden") or mount.path in ("/etc/passwd", "/etc/group") or is_scratch

    variables = {name: origin for name, origin in policy.variable_origins.items() if not origin.preset}
    return replace(
        policy,
        filesystem={
            path: (mount, origin)
            for path, (mount, origin) in policy.filesystem.items()
            if not origin.preset or (origin.preset == "base" and not is_replaced(mount))
        },
        environment={name: policy.environment[name] for name in variables},
        variable_origins=variables,
    )


def implied_mounts(filesystem: _Mounts) -> list[tuple[AnyMount, Origin]]:
    """What images count on their runtime for, wherever the policy mounts nothing of its own."""
    if not (root := root_image(filesystem)):
        return []
    image, origin = root
    mounts: list[AnyMount] = [
        BareMount(path="/proc", type="proc"),
        BareMount(path="/sys", type="sys"),
        BareMount(path="/dev", type="dev"),
        TmpfsMount(path="/dev/shm", type="tmpfs"),
        ViewMount(path="/etc/hosts", type="view", generate="hosts"),
        ViewMount(path="/etc/resolv.conf", type="view", content="nameserver 127.0.0.53\n"),
        *([TmpfsMount(path="/tmp", type="tmpfs")] if image.mode == "ro" else []),
    ]
    stated = [path for path, (mount, _) in filesystem.items() if path != "/" and mount.type != "dev"]
    return [
        (mount, origin)
        for mount in mounts
        if mount.path not in filesystem and not any(within(mount.path, path) for path in stated)
    ]
