"""Names what a plan permits with a hash, by which events can be matched to a policy."""

import hashlib

from liteshield.compiler.plan import Plan


def policy_digest(plan: Plan) -> str:
    """Origins do not count. Nor do the command and the environment, which may hold secrets that events must not."""
    permitted = (
        plan.engine,
        [[value for value in _without_default(mount, False) if value is not mount.origin] for mount in plan.mounts],
        plan.network_mode,
        [_without_default((*port, port.protocol), "tcp") for port, _ in plan.publish],
        [_without_default(destination, "tcp") for destination, _ in plan.egress],
        plan.on_violation,
        [
            (decision.syscall.number, sorted((check.effect, str(check.entry)) for check in decision.conditions))
            for decision in plan.decisions
            if not decision.refusal
        ],
    )
    # Only where they are used, so that other policies keep their digests.
    further: list[object] = [*(limit[:2] for limit in plan.limits), *(secret[:4] for secret in plan.secrets)]
    further += [user[:1] for user in (plan.user, *plan.users) if user]
    further += [image[:2] for image in plan.images]
    further += [plugin[:4] for plugin in plan.plugins]
    further += [(ascii(plan.tap[:4]),)] if plan.tap else []
    further += [*(held[:1] for held in plan.capabilities), *(sysctl[:2] for sysctl in plan.sysctls)]
    further += [plan.scheduling[:-1]] if plan.scheduling else []
    further += sorted((str(entry),) for entry, _ in plan.named_arguments)
    return hashlib.sha256(ascii((*permitted, *further)).encode()).hexdigest()


def _without_default(fields: tuple[object, ...], default: object) -> tuple[object, ...]:
    """Drops a last field that earlier versions lacked, so that their policies keep their digests."""
    return tuple(fields[:-1] if fields[-1] == default else fields)
