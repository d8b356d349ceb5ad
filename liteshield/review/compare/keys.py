"""How each key of a policy widens. A test fails for a key that is in neither table."""

from collections.abc import Callable, Iterator, Mapping

from liteshield.compiler.gateway import without_trust
from liteshield.compiler.plan import Plan
from liteshield.policy.command import spell_command
from liteshield.policy.models import Engine
from liteshield.review.compare.change import Change, Gain
from liteshield.review.compare.filesystem import creation_gains, exclusive_gains, filesystem_changes, filesystem_gains
from liteshield.review.compare.gateway import authority_gains, header_changes, request_gains, upstream_gains
from liteshield.review.compare.hiding import hiding_gains
from liteshield.review.compare.kernel import (
    capability_gains,
    guard_gains,
    scheduling_changes,
    scheduling_gains,
    sysctl_gains,
)
from liteshield.review.compare.network import egress_gains, mode_changes, mode_gains, publish_gains, tap_gains
from liteshield.review.compare.plugins import plugin_changes, plugin_gains, setting_changes, setting_gains
from liteshield.review.compare.resources import resource_gains
from liteshield.review.compare.secrets import secret_changes, secret_gains
from liteshield.review.compare.syscalls import syscall_gains

ENGINE_STRENGTH: Mapping[Engine, int] = {"host": 0, "userspace": 1, "kvm": 2}
_SERVICES = ("fs", "net", "core", "plugins")


def _engine_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    if ENGINE_STRENGTH[new.engine] < ENGINE_STRENGTH[old.engine]:
        yield Gain("engine", f"the weaker {new.engine} engine")


def _violation_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    if old.on_violation == "kill" and new.on_violation != "kill":
        yield Gain("syscalls.on_violation", "going on after a violation")


def _user_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    """Started by root, a sandbox leaves files on the host that belong to these users."""
    known = {user[0] for user in (old.user, *old.users) if user}
    for key, user in (("user", new.user), *(("users", user) for user in new.users)):
        if user and user[0] not in known:
            yield Gain(key, f"acting as {user[0]}", user[1])
    if old.user and not new.user:
        yield Gain("user", "acting as the caller")


WIDENS: Mapping[str, Callable[[Plan, Plan], Iterator[Gain]]] = {
    **dict.fromkeys(("user", "users"), _user_gains),
    "engine": _engine_gains,
    "capabilities": capability_gains,
    "sysctls": sysctl_gains,
    **{f"scheduling.{key}": scheduling_gains for key in ("policy", "priority", "cpus")},
    **{
        f"syscalls.{side}{part}": syscall_gains
        for side in ("allow", "block")
        for part in ("", ".name", ".args.index", ".args.op", ".args.value", ".args.mask")
    },
    "syscalls.on_violation": _violation_gains,
    **{
        f"filesystem.{key}": filesystem_gains
        for key in ("path", "type", "source", "mode", "access", "optional", "sockets", "size", "generate", "tag")
    },
    "filesystem.accounts": filesystem_gains,
    "filesystem.exclusive": exclusive_gains,
    "filesystem.create": creation_gains,
    "filesystem.hide": hiding_gains,
    **dict.fromkeys(("filesystem.program", "filesystem.host_calls"), plugin_gains),
    **{f"services.{service}.cpus": setting_gains for service in _SERVICES},
    "network.mode": mode_gains,
    **{f"network.tap.{key}": tap_gains for key in ("name", "addresses", "gateways", "name_servers")},
    "network.publish": publish_gains,
    "network.allow": egress_gains,
    **{f"network.http.{key}": request_gains for key in ("host", "methods", "paths", "headers.secret")},
    **dict.fromkeys(("network.http.ca", "network.http.tls"), authority_gains),
    "network.upstream": upstream_gains,
    **{f"resources.{key}": resource_gains for key in ("memory", "cpus", "pids", "nofile", "timeout")},
    **dict.fromkeys(("secrets.file", "secrets.from_env"), secret_gains),
}
"""For each key, what finds the things that the second plan permits and the first does not."""

NEVER_WIDENS: Mapping[str, str] = {
    "version": "it names the format",
    **dict.fromkeys(("extends", "replace"), "it acts through the keys that it brings or drops"),
    **dict.fromkeys(("command", "workdir", "hostname", "umask", "environment"), "the workload could choose its own"),
    **dict.fromkeys(("command.secret", "command.template"), "the workload could read the file into an argument itself"),
    "network.http.headers.template": "it only puts text around a secret that the same server gets anyway",
    "secrets.env": "the workload could read the file into a variable itself",
    "scheduling.futex_slots": "the kernel charges the table to the workload",
    "watch_files": "it only adds reports",
    "filesystem.arguments": "a plugin is confined whatever it is told",
    **{f"services.{service}.spin": "it stays within the limit on CPU time" for service in _SERVICES},
    "filesystem.entrypoint": "the workload could start that program itself",
    "filesystem.content": "it comes from the policy, not from the host",
    "filesystem.cache": "only speed depends on it",
    "filesystem.consistency": "it only decides when outside changes are seen",
    **dict.fromkeys(
        ("lint.ignore.rule", "lint.ignore.reason", "lint.ignore.source", "lint.ignore.expires"), "it is not in the plan"
    ),
}


def compare(old: Plan, new: Plan) -> list[Change]:
    """What `new` widens, then what it narrows, then what it changes without doing either."""
    old, new = without_trust(old), without_trust(new)
    return [
        *(Change("widen", gain.key, gain.what, gain.origin) for gain in _gains(old, new)),
        *(Change("narrow", gain.key, gain.what, gain.origin) for gain in _gains(new, old)),
        *_workload_changes(old, new),
        *filesystem_changes(old, new),
        *mode_changes(old, new),
        *header_changes(old, new),
        *secret_changes(old, new),
        *plugin_changes(old, new),
        *setting_changes(old, new),
        *scheduling_changes(old, new),
    ]


def excess(plan: Plan, ceiling: Plan) -> list[Change]:
    """What `plan` permits and `ceiling` does not."""
    gains = _gains(without_trust(ceiling), without_trust(plan))
    return [Change("widen", gain.key, gain.what, gain.origin) for gain in gains if not gain.latent]


def _gains(old: Plan, new: Plan) -> Iterator[Gain]:
    for gains in (*dict.fromkeys(WIDENS.values()), guard_gains):
        yield from gains(old, new)


def _workload_changes(old: Plan, new: Plan) -> Iterator[Change]:
    for key, before, after in (
        ("command", spell_command(old.command), spell_command(new.command)),
        ("workdir", old.workdir, new.workdir),
        ("hostname", old.hostname, new.hostname),
        ("umask", old.umask, new.umask),
    ):
        if before != after:
            yield Change("change", key, f"{before or '(none)'} becomes {after or '(none)'}")
    # Values may be secret.
    had, has = dict(old.environment), dict(new.environment)
    for name in sorted({*had, *has}):
        if name not in had:
            yield Change("change", "environment", f"{name} is added")
        elif name not in has:
            yield Change("change", "environment", f"{name} is removed")
        elif had[name] != has[name]:
            yield Change("change", "environment", f"{name} has another value")
