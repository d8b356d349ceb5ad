"""The specification's Features structure, from which an engine learns what it may put in a bundle."""

from typing import Any, get_args

from liteshield.oci import mounts, syscalls
from liteshield.oci.config import Hooks, Namespace
from liteshield.oci.policies import ANNOTATION
from liteshield.profile.formats import oci


def features() -> dict[str, Any]:
    """It says nothing of the host. Capabilities are left out, as any name is accepted."""
    return {
        "ociVersionMin": "1.0.0",
        "ociVersionMax": "1.3.0",
        "hooks": [field.alias for field in Hooks.model_fields.values()],
        "mountOptions": sorted(mounts.OPTIONS),
        "linux": {
            "namespaces": sorted(get_args(Namespace.model_fields["type"].annotation)),
            "cgroup": {"v1": True, "v2": True, "systemd": True, "rdma": False},
            "seccomp": {
                "enabled": True,
                # There is no listener to notify.
                "actions": sorted(oci.ACTIONS.keys() - {"SCMP_ACT_NOTIFY"}),
                "operators": sorted(oci.OPERATORS),
                "archs": ["SCMP_ARCH_X86_64"],
                "knownFlags": syscalls.FLAGS,
                "supportedFlags": syscalls.FLAGS,
            },
            **{name: {"enabled": False} for name in ("apparmor", "selinux", "intelRdt", "netDevices")},
            "mountExtensions": {"idmap": {"enabled": False}},
        },
        "potentiallyUnsafeConfigAnnotations": [ANNOTATION],
    }
