"""Encodes a plan for the launcher, in the format that docs/bundle.md describes."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import get_args

from liteshield.compiler.bpf import compile_filter
from liteshield.compiler.host.records import host_records
from liteshield.compiler.plan import Door, Mount, Plan, secret_path
from liteshield.compiler.plugins import setting_records
from liteshield.compiler.records import MAGIC as MAGIC
from liteshield.compiler.records import Field
from liteshield.compiler.records import encode_records as encode_records
from liteshield.compiler.widths import narrowed
from liteshield.errors import LiteShieldError
from liteshield.policy.command import with_gaps
from liteshield.policy.destinations import Destination
from liteshield.policy.models import CommandWord, Operator, SecretWord
from liteshield.policy.tap import of_family

_SYSCALL_BITMAP_BYTES = 64
_OPERATION_BITMAP_BYTES = 8
_SCALES = {"cpus": 1000, "timeout": 1000}

Record = tuple[Field, ...]


def encode_plan(plan: Plan, events: int | None = None) -> bytes:
    """`events` is the descriptor to which the launcher appends them."""
    _require_exit(plan)
    return MAGIC + encode_records(_records(plan, events))


def _require_exit(plan: Plan) -> None:
    for decision in plan.decisions:
        if decision.syscall.name == "exit_group" and (refusal := decision.refusal) and refusal.enforced:
            hint = 'add "@basic", which every program needs, to syscalls.allow'
            if refusal.explicit:
                hint = refusal.hint.replace("{syscall}", "exit_group")
            raise LiteShieldError("the policy refuses exit_group, so no program could end", hint, refusal.origin)


def command_records(command: Iterable[CommandWord]) -> Iterator[Record]:
    for word in command:
        if isinstance(word, SecretWord):
            yield "secret_argument", secret_path(word.secret), with_gaps(word)
        else:
            yield "argument", word


def _records(plan: Plan, events: int | None) -> Iterator[tuple[Field, ...]]:
    yield from command_records(plan.command)
    for name, value in plan.environment:
        yield "environment", f"{name}={value}"
    yield "workdir", plan.workdir
    yield "hostname", plan.hostname
    if plan.user or plan.users:
        for user, origin in (plan.user or ("", None), *plan.users):
            yield "user", user, str(origin or "the default")
    trees = {image.path: image.tree for image in plan.images}
    for mount in plan.mounts:
        if (data := trees.get(mount.path, mount.data)) is None:
            raise LiteShieldError(f"the image {mount.data} has not been unpacked", origin=mount.origin)
        yield "mount", mount.type, mount.path, data, _flags(mount), mount.size, str(mount.origin)
    yield from (("changes", *kept) for kept in plan.changes)
    if container := plan.container:
        yield "container", container.file_capabilities
        yield from (("name_server", server) for server in container.name_servers)
        if container.binder is not None:
            yield "binder", container.binder
    if plan.keeper is not None:
        yield "keeper", plan.keeper
    for secret in plan.secrets:
        yield "secret", secret.path, secret.kind, secret.source, secret.variable or "", str(secret.origin)
    yield from (("writer", *writer) for writer in plan.writers)
    for limit in plan.limits:
        yield "limit", limit.name, round(limit.amount * _SCALES.get(limit.name, 1)), f"{limit} ({limit.origin})"
    yield "network", plan.network_mode, str(plan.network_origin or "the default")
    if tap := plan.tap:
        yield "tap", tap.name, str(tap.origin)
        for address in tap.addresses:
            yield "tap_address", *address.split("/"), "".join(of_family(tap.gateways, address))
        yield from (("name_server", server) for server in tap.name_servers)
    for port, origin in plan.publish:
        yield "publish", port.host_address, port.host_port, port.port, str(origin), port.protocol
    if door := plan.door:
        yield "door", door.directory, door.name, "joins" if door.joins else "own"
        yield from (("peer", *peer) for peer in door.peers)
    for destination, origin in plan.egress:
        yield (
            "allow",
            *_destination(destination, door),
            destination.first_port,
            destination.last_port,
            str(origin),
            destination.protocol,
        )
    if plan.engine != "userspace":
        yield "engine", plan.engine
    if chosen := plan.scheduling:
        priority = "" if chosen.priority is None else str(chosen.priority)
        cpus = _bitmap(chosen.cpus, (max(chosen.cpus, default=-1) + 8) // 8)
        yield "scheduling", chosen.policy or "", priority, cpus, chosen.futex_slots or 0, str(chosen.origin)
    yield from host_records(plan) if plan.engine == "host" else (*_conditions(plan), *_refusals(plan))
    yield "identity", plan.workload, plan.digest
    if plan.traces:
        yield ("trace",)
    if plan.audit:
        yield ("audit",)
    if events is not None:
        yield "events", events
    if plan.debugger is not None:
        yield "debugger", plan.debugger
    if plan.report is not None:
        yield "report", plan.report
    if host := plan.host_user:
        yield "host_user", host.uid, host.gid, struct.pack(f"<{len(host.groups)}I", *host.groups)
    yield "on_violation", plan.on_violation
    yield "operations", _bitmap((operation.number for operation in plan.operations), _OPERATION_BITMAP_BYTES)
    yield from setting_records(plan)
    filters = {process.process: compile_filter(process) for process in plan.filters}
    for plugin in plan.plugins:
        yield "plugin", plugin.path, plugin.bundled or plugin.program, filters.pop(plugin.process)
        name = plugin.program.rpartition("/")[2]
        yield from (("plugin_argument", plugin.path, word) for word in (name, *plugin.arguments))
    yield from (("filter", *entry) for entry in filters.items())


def _flags(mount: Mount) -> str:
    flags = {
        "w": mount.writable,
        "a": mount.audited,
        "c": mount.cached,
        "d": mount.delegated,
        "o": mount.optional,
        "s": mount.sockets,
        "x": mount.exclusive,
        "n": mount.socketless,
        "f": mount.origin.is_flag,
    }
    return "".join(letter for letter, chosen in flags.items() if chosen)


def _destination(destination: Destination, door: Door | None) -> tuple[Field, ...]:
    if door and door.leads_to(destination):
        return "peer", destination.target, 0
    if destination.kind == "cidr":
        return "cidr", str(destination.network.network_address), destination.mapped_prefix
    return destination.kind, destination.target, 0


def _conditions(plan: Plan) -> Iterator[tuple[Field, ...]]:
    for decision in plan.decisions:
        for condition in decision.conditions:
            comparisons = b"".join(
                struct.pack("<IIQQ", check.position, get_args(Operator).index(check.op), check.mask, check.value)
                for check in (narrowed(condition.entry.name, stated) for stated in condition.entry.args)
            )
            yield "condition", decision.syscall.number, condition.effect, comparisons, condition.cause, condition.hint


def _refusals(plan: Plan) -> Iterator[tuple[Field, ...]]:
    numbers = defaultdict(list)
    for decision in plan.decisions:
        if refusal := decision.refusal:
            fields = refusal.cause, refusal.hint, int(refusal.explicit), int(refusal.enforced)
            numbers[fields].append(decision.syscall.number)
    for fields, refused in numbers.items():
        yield "refusal", _bitmap(refused, _SYSCALL_BITMAP_BYTES), *fields


def _bitmap(items: Iterable[int], size: int) -> bytes:
    return sum(1 << item for item in items).to_bytes(size, "little")
