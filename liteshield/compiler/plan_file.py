"""Encodes a plan for the launcher, in the format that docs/internals/plan.md describes."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import get_args

from liteshield.compiler.bpf import compile_filter
from liteshield.compiler.host_interface import GUEST
from liteshield.compiler.plan import Check, Mount, Plan, secret_path
from liteshield.compiler.record_table import Record, bitmap, record
from liteshield.compiler.records import MAGIC as MAGIC
from liteshield.compiler.records import encode_records as encode_records
from liteshield.compiler.widths import narrowed
from liteshield.errors import LiteShieldError
from liteshield.policy.command import with_gaps
from liteshield.policy.destinations import HOST_ADDRESS, Destination
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.http_rules import proxy_of, site_of
from liteshield.policy.kernel_settings import parse_cpus
from liteshield.policy.models import CommandWord, Operator, SecretWord
from liteshield.policy.patterns import parse_pattern
from liteshield.policy.spin import micros_in
from liteshield.policy.tap import of_family

_SCALES = {"cpus": 1000, "timeout": 1000}


def encode_plan(plan: Plan, events: int | None = None) -> bytes:
    """`events` is the descriptor to which the launcher appends them."""
    _require_exit(plan)
    syscalls = _host_engine(plan) if plan.engine == "host" else (*_conditions(plan), *_refusals(plan))
    parts = _workload(plan), _files(plan), _limits(plan), _network(plan), _intermediaries(plan), _engine(plan), syscalls
    return MAGIC + encode_records(chain(*parts, _launch(plan, events), _services(plan)))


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
            yield record("secret_argument", secret_path=secret_path(word.secret), template=with_gaps(word))
        else:
            yield record("argument", word=word)


def _workload(plan: Plan) -> Iterator[Record]:
    yield from command_records(plan.command)
    for name, value in plan.environment:
        yield record("environment", variable=f"{name}={value}")
    yield record("workdir", workdir=plan.workdir)
    yield record("hostname", hostname=plan.hostname)
    if plan.umask:
        yield record("umask", umask=int(plan.umask, 8))
    if plan.user or plan.users:
        for user, origin in (plan.user or ("", None), *plan.users):
            yield record("user", text=user, origin=origin or "the default")
    if plan.user_groups:
        yield record("user_groups", user_groups=struct.pack(f"<{len(plan.user_groups)}I", *plan.user_groups))


def _files(plan: Plan) -> Iterator[Record]:
    trees = {image.path: image.tree for image in plan.images}
    for mount in plan.mounts:
        yield _mount(mount, trees.get(mount.path, mount.data))
        yield from (_pattern(mount, text) for text in mount.hide)
    for path, folder in plan.changes:
        yield record("changes", mount_path=path, folder=folder)
    if container := plan.container:
        yield record("container", file_capabilities=container.file_capabilities)
        yield from (record("name_server", address=server) for server in container.name_servers)
        yield from (record("search_domain", name=domain) for domain in container.search.domains)
        yield record("search_dots", dots_of_a_full_name=container.search.dots_of_a_full_name)
        if container.binder is not None:
            yield record("binder", binder_fd=container.binder)
    if plan.saver is not None:
        yield record("saver", saver_fd=plan.saver)
    for secret in plan.secrets:
        is_file, variable = secret.kind == "file", secret.variable or ""
        yield record(
            "secret", path=secret.path, is_file=is_file, source=secret.source, variable=variable, origin=secret.origin
        )
    for folder, name in plan.writers:
        yield record("writer", folder=folder, name=name)


def _mount(mount: Mount, data: str | bytes | None) -> Record:
    if data is None:
        raise LiteShieldError(f"the image {mount.data} has not been unpacked", origin=mount.origin)
    flags = mount._asdict() | {"from_flag": mount.origin.is_flag}
    return record(
        "mount", type=mount.type, path=mount.path, data=data, flags=flags, size=mount.size, origin=mount.origin
    )


def _pattern(mount: Mount, text: str) -> Record:
    names, is_negated, is_for_folders = parse_pattern(text)
    return record(
        "hide", mount_path=mount.path, names="/".join(names), is_negated=is_negated, is_for_folders=is_for_folders
    )


def _limits(plan: Plan) -> Iterator[Record]:
    for limit in plan.limits:
        amount = round(limit.amount * _SCALES.get(limit.name, 1))
        yield record("limit", kind=limit.name, amount=amount, text=f"{limit} ({limit.origin})")


def _network(plan: Plan) -> Iterator[Record]:
    yield record("network", network_mode=plan.network_mode, network_origin=plan.network_origin or "the default")
    if tap := plan.tap:
        yield record("tap", name=tap.name, origin=tap.origin)
        for own in tap.addresses:
            address, length = own.split("/")
            gateway = "".join(of_family(tap.gateways, own))
            yield record("tap_address", address=address, prefix_length=length, gateway=gateway)
        yield from (record("name_server", address=server) for server in tap.name_servers)
    for port, origin in plan.publish:
        host = {"host_address_text": port.host_address, "host_port": port.host_port}
        yield record("publish", **host, port=port.port, origin=origin, protocol=port.protocol)
    if peer_socket := plan.peer_socket:
        yield record("door", directory=peer_socket.directory, name=peer_socket.name, joins=peer_socket.joins)
        yield from (record("peer", name=name, address=address) for name, address in peer_socket.peers)
    for destination, origin in plan.egress:
        kind = "peer" if peer_socket and peer_socket.leads_to(destination) else destination.kind
        name, prefix_length = destination.target, 0
        if kind == "cidr":
            name, prefix_length = str(destination.network.network_address), destination.mapped_prefix
        ports = {"first_port": destination.first_port, "last_port": destination.last_port}
        protocol = destination.protocol
        yield record(
            "allow", kind=kind, name=name, prefix_length=prefix_length, **ports, origin=origin, protocol=protocol
        )


def _intermediaries(plan: Plan) -> Iterator[Record]:
    if plan.upstream:
        proxy, origin = proxy_of(plan.upstream[0]), plan.upstream[1]
        yield record("upstream", name=site_of(proxy), address=_address_of(proxy), port=proxy.first_port, origin=origin)
    if plan.is_gateway:
        yield record("is_gateway")
    if (gateway := plan.gateway) and not gateway.is_running:
        from liteshield.compiler.gateway_sandbox import gateway_plan, header_words

        yield record("gateway", plan=encode_plan(gateway_plan(plan)), origin=gateway.origin)
        yield from (record("gateway_word", word=word) for word in header_words(gateway))
    for host in gateway.hosts if gateway else ():
        yield record("gateway_host", name=site_of(host), address=_address_of(host), port=host.first_port)


def _address_of(host: Destination) -> str | None:
    return {"name": None, "host": HOST_ADDRESS, "cidr": site_of(host)}[host.kind]


def _engine(plan: Plan) -> Iterator[Record]:
    if plan.engine != "userspace":
        yield record("engine", engine=plan.engine)
    if chosen := plan.scheduling:
        yield record(
            "scheduling",
            policy=chosen.policy,
            priority=chosen.priority,
            cpus=bitmap(chosen.cpus, (max(chosen.cpus, default=-1) + 8) // 8),
            futex_slots=chosen.futex_slots or 0,
            origin=chosen.origin,
        )


def _host_engine(plan: Plan) -> Iterator[Record]:
    numbers = host_catalogue().capabilities
    yield record("capabilities", capabilities=sum(1 << numbers[name] for name, _ in plan.capabilities))
    for name, value, origin in plan.sysctls:
        yield record("sysctl", name=name, value=value, origin=origin)
    table = next(process.table for process in plan.filters if process.process == GUEST)
    notifying = {rule.number for rule in table if rule.verdict not in ("allowed", "absent")}
    for rule in table:
        if rule.number in notifying:
            yield record(
                "rule",
                syscall=rule.number,
                verdict=rule.verdict,
                comparisons=_comparisons(rule.checks),
                cause=rule.cause,
                hint=rule.hint,
                error=rule.error,
            )


def _conditions(plan: Plan) -> Iterator[Record]:
    for decision in plan.decisions:
        for condition in decision.conditions:
            yield record(
                "condition",
                syscall=decision.syscall.number,
                blocks=condition.effect == "block",
                comparisons=_comparisons(narrowed(condition.entry.name, stated) for stated in condition.entry.args),
                cause=condition.cause,
                hint=condition.hint,
            )


def _comparisons(checks: Iterable[Check]) -> bytes:
    operators = get_args(Operator)
    return b"".join(
        struct.pack("<IIQQ", check.position, operators.index(check.op), check.mask, check.value) for check in checks
    )


def _refusals(plan: Plan) -> Iterator[Record]:
    numbers = defaultdict(list)
    for decision in plan.decisions:
        if refusal := decision.refusal:
            numbers[refusal.cause, refusal.hint, refusal.explicit, refusal.enforced].append(decision.syscall.number)
    for (cause, hint, explicit, enforced), refused in numbers.items():
        yield record("refusal", syscalls=refused, cause=cause, hint=hint, by_name=explicit, enforced=enforced)


def _launch(plan: Plan, events: int | None) -> Iterator[Record]:
    yield record("identity", workload=plan.workload, digest=plan.digest)
    if plan.traces:
        yield record("trace")
    if plan.is_quiet:
        yield record("quiet")
    if plan.audit:
        yield record("audit")
    if events is not None:
        yield record("events", events_fd=events)
    if plan.debugger is not None:
        yield record("debugger", debugger_fd=plan.debugger)
    yield from (record("passed", fd=number) for number in plan.passed)
    if plan.report is not None:
        yield record("report", report_path=plan.report)
    if host := plan.host_user:
        yield record("host_user", uid=host.uid, gid=host.gid, groups=struct.pack(f"<{len(host.groups)}I", *host.groups))


def _services(plan: Plan) -> Iterator[Record]:
    yield record("on_violation", kill_on_violation=plan.on_violation == "kill")
    yield record("operations", operations=[operation.number for operation in plan.operations])
    for setting in plan.settings:
        if setting.key == "spin":
            yield record("spin", service=setting.service, spin_micros=micros_in(setting.value))
        else:
            yield record("cpus", service=setting.service, cpus=parse_cpus(setting.value), cpus_origin=setting.origin)
    filters = {process.process: compile_filter(process) for process in plan.filters}
    for plugin in plan.plugins:
        program = plugin.bundled or plugin.program
        yield record("plugin", mount_path=plugin.path, program=program, filter=filters.pop(plugin.process))
        for word in (plugin.program.rpartition("/")[2], *plugin.arguments):
            yield record("plugin_argument", mount_path=plugin.path, word=word)
    yield from (record("filter", role=role, program=program) for role, program in filters.items())
