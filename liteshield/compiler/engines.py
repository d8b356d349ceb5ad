"""Refuses the keys that a policy's engine cannot honour."""

from liteshield.errors import LiteShieldError
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.root_image import root_image


def check_engine(policy: MergedPolicy) -> None:
    if policy.engine == "host":
        for name, (_, origin) in policy.services.items():
            hint = "set engine: userspace, or drop inherited settings with `replace: [services]`"
            raise LiteShieldError(f"the host engine has no service to give `services.{name}`", hint, origin)
        root = root_image(policy.filesystem)
        users = [*policy.users.values(), *([root[1]] if root and root[0].accounts else [])]
        if users and not {"setuid", "setgid"} <= policy.capabilities.keys():
            hint = "add `capabilities: [setuid, setgid]`; a server that starts as root also needs chown and kill"
            message = "in the host engine, switching to `users` takes capabilities"
            raise LiteShieldError(message, hint, users[0])
        return
    if policy.engine == "kvm" and policy.network_mode == "switch":
        message = "the kvm engine hands no host socket to a workload"
        raise LiteShieldError(message, "set network.mode to proxy", policy.network_origin)
    for name, origin in policy.capabilities.items():
        hint = "set engine: host, or drop inherited ones with `replace: [capabilities]`"
        raise LiteShieldError(f"the {policy.engine} engine cannot give a workload {name}", hint, origin)
    for name, (_, origin) in policy.sysctls.items():
        hint = "set engine: host, or drop inherited ones with `replace: [sysctls]`"
        raise LiteShieldError(f"the {policy.engine} engine does without the kernel's {name}", hint, origin)
