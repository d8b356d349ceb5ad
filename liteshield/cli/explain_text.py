"""Prints a plan, or those of a composition, for a terminal."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from rich.console import RenderableType
from rich.text import Text

from liteshield.cli.output import counted
from liteshield.cli.terminal import grid, show, text
from liteshield.compiler.host_interface import GUEST, NAT
from liteshield.compiler.launching import managed
from liteshield.compiler.network import checks_sites, switch_facts
from liteshield.compiler.plan import Decision, Filter, Mount, Plan
from liteshield.compiler.recovery import recovery_calls
from liteshield.compose.definition import Definition
from liteshield.compose.explanation import additions
from liteshield.policy.command import spell_command
from liteshield.policy.composition import Metrics
from liteshield.policy.destinations import Destination
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.models import SecretWord
from liteshield.review.compare.gateway import spell_requests
from liteshield.review.explanation import gateway_calls, guard_reasons, scheduling_settings

_Row = tuple[Text, ...]

_SERVED_BY = {
    "runtime": "delegable, answered inside the guest",
    "fs": "delegable, to the fs service",
    "core": "delegable, to the core service",
    "net": "delegable, on socket rings",
    "kernel": "non-delegable, to the kernel through the guest's filter",
}


def print_plan(name: str, plan: Plan) -> None:
    show(_parts(name, plan, explained_preset=name))


def print_composition(definitions: Mapping[str, Definition], metrics: Metrics | None) -> None:
    parts: list[RenderableType] = []
    for name, definition in definitions.items():
        parts += ["", "", *_parts(name, managed(definition.plan))]
        parts += _section("What the composition adds (nothing to the guest's filter)", _additions(definition))
    if metrics:
        served = f"served at {metrics.endpoint} to whoever can reach it ({metrics.origin})"
        parts += _section("The supervisor", iter([_entry("metrics", served, style="yellow")]))
    show(parts[2:])


def _additions(definition: Definition) -> Iterator[_Row]:
    added = additions(definition)
    for destination, origin in definition.inward_plan.egress:
        yield _entry("reaches", f"the workload {destination} ({origin})", style="yellow")
    yield _entry("door", "a peer socket, for other workloads and health checks", *_by_process(added["door"]))
    yield _entry("supervision", "measures the sandbox and updates its policy", *_by_process(added["supervision"]))
    check = definition.keys.healthcheck
    if check and check.tcp:
        yield _entry("health check", f"connects to port {check.tcp} through the peer socket")
    if check and check.http:
        yield _entry("health check", f"gets {check.http.path} from port {check.http.port} through the peer socket")
    if check and check.command:
        where = "inside the sandbox" if definition.checks_inside else "as exec does"
        yield _entry("health check", f"runs {spell_command(check.command)} {where}")
    if check and check.restart:
        yield _entry("when unhealthy", "it is stopped and started again")
    if definition.keys.replicas > 1:
        yield _entry("replicas", f"{definition.keys.replicas} such sandboxes share its name and its ports")
    if definition.keys.job:
        yield _entry("job", "it is ready once it has exited with 0")
    for file in definition.keys.env_file:
        yield _entry("env_file", file)
    beside = f"a second sandbox under @default, which serves {len(added['exec']['syscalls'])} more syscalls"
    yield _entry("exec", beside, *_by_process(added["exec"]))
    yield _entry("union", f"{len(added['union'])} host syscalls while such a sandbox runs", style="bold")


def _by_process(addition: Mapping[str, Mapping[str, list[str]]]) -> list[str]:
    listed = [f"{process}: {' '.join(calls)}" for process, calls in addition["host_calls"].items()]
    return listed or ["no further host syscall"]


def _parts(name: str, plan: Plan, explained_preset: str = "") -> list[RenderableType]:
    served = sum(decision.served for decision in plan.decisions)
    headline = (
        f"{name}: {served} syscalls served by the {plan.engine} engine, {len(plan.host_interface)} reach the host"
    )
    return [
        text(headline, "bold"),
        *_section("Workload", _workload(plan)),
        *_section("Files", _files(plan, explained_preset)),
        *_section("Network", _network(plan)),
        *_section("Syscalls", _syscalls(plan)),
        *_section("Advisory refusals (a hostile program can go round these)", _advisory(plan)),
        *_section("Host interface (* only with checked arguments)", _host_interface(plan)),
    ]


def _section(title: str, rows: Iterable[_Row]) -> list[RenderableType]:
    listed = list(rows)
    return ["", text(title, "bold"), grid(listed)] if listed else []


def _entry(label: str, summary: str, *details: str, style: str = "cyan") -> _Row:
    lines = [text(summary), *(text(detail, "dim") for detail in details if detail)]
    return text(label, style), Text("\n").join(lines)


def _workload(plan: Plan) -> Iterator[_Row]:
    has_image = any(image.path == "/" for image in plan.images)
    start = (
        "the image's entry point, with " if plan.command and any(each.keeps_entrypoint for each in plan.images) else ""
    )
    yield _entry("command", start + spell_command(plan.command) or ("the image's" if has_image else "given at launch"))
    yield _entry("workdir", "the image's" if plan.leaves_workdir else plan.workdir)
    if plan.user or plan.users:
        further = f", and may become {', '.join(user for user, _ in plan.users)}" if plan.users else ""
        yield _entry("user", (plan.user[0] if plan.user else "the caller") + further)
    if any(image.lists_accounts for image in plan.images):
        yield _entry("accounts", "it may become any of the image's")
    yield _entry("hostname", plan.hostname)
    if plan.umask:
        yield _entry("umask", plan.umask)
    yield _entry(
        "environment", " ".join(name for name, _ in plan.environment) or ("the image's" if has_image else "empty")
    )
    for secret in plan.secrets:
        shown_as = " and ".join(filter(None, (secret.path, secret.variable)))
        yield _entry("secret", f"{shown_as}: from the {secret.kind} {secret.source} ({secret.origin})")
    for secret in plan.gateway.secrets if plan.gateway else ():
        source = f"from the {secret.kind} {secret.source} ({secret.origin})"
        yield _entry("secret", f"{secret.name}, which only the gateway has: {source}")
    for limit in plan.limits:
        yield _entry("limit", f"{limit} ({limit.origin})")
    if plan.scheduling:
        settings = ", ".join(f"{key} {value}" for key, value in scheduling_settings(plan).items())
        yield _entry("scheduling", f"{settings} ({plan.scheduling.origin})")
    if plan.engine == "host":
        held = " ".join(name for name, _ in plan.capabilities)
        yield _entry("capabilities", held or "none", style="yellow" if held else "cyan")
    for name, value, origin in plan.sysctls:
        yield _entry("sysctl", f"{name} = {value} ({origin})")
    for plugin in plan.plugins:
        declared = f"declares {' '.join(plugin.host_calls) or 'no host call'}"
        yield _entry("plugin", f"{plugin.path}: {shlex.join((plugin.program, *plugin.arguments))}", declared)
    for setting in plan.settings:
        yield _entry("service", f"{setting.service} has {setting.key}: {setting.value} ({setting.origin})")


def _files(plan: Plan, explained_preset: str) -> Iterator[_Row]:
    """The policy's own mounts one by one, then each preset's in a few lines."""
    if not plan.mounts:
        yield _entry("none", "the tree is empty")
    preset_paths = defaultdict(list)
    settings: Counter[str] = Counter()
    for mount in plan.mounts:
        access = "writable" if mount.writable else "read-only"
        if mount.type == "hidden":
            access = "hidden"
        if mount.origin.preset and mount.origin.preset != explained_preset and _is_hosts_setting(mount):
            settings[mount.origin.preset] += 1
        elif mount.origin.preset:
            preset_paths[access, f"{_describe(mount)} ({mount.origin.label})"].append(mount.path)
        else:
            hiding = [f"hides {' '.join(mount.hide)}"] if mount.hide else []
            yield _mount_entry(access, f"{mount.path}: {_describe(mount)} ({mount.origin})", *hiding)
    for (access, description), paths in sorted(preset_paths.items(), reverse=True):
        yield _mount_entry(access, description, " ".join(paths))
    for preset, count in settings.items():
        summary = f"{counted(count, 'path')} of the host's settings in /etc and /var, if present (preset {preset})"
        yield _mount_entry("read-only", summary, f"`liteshield explain {preset}` lists them")


def _is_hosts_setting(mount: Mount) -> bool:
    return mount.type == "host" and mount.optional and not mount.writable and mount.path.startswith(("/etc/", "/var/"))


def _mount_entry(access: str, *lines: str) -> _Row:
    return _entry(access, *lines, style="yellow" if access == "writable" else "cyan")


def _describe(mount: Mount) -> str:
    match mount.type:
        case "host":
            source = "the host's own" if mount.data == mount.path else f"the host's {mount.data}"
            settings = {
                "cached": mount.cached,
                "delegated": mount.delegated,
                "if present": mount.optional,
                "with its sockets": mount.sockets,
                "exclusive": mount.exclusive,
                "made if missing": mount.create,
            }
            return ", ".join([source, *(setting for setting, chosen in settings.items() if chosen)])
        case "overlay" | "image":
            kept = f"up to {_size(mount.size)} of changes" if mount.size else "changes"
            shown = f"an overlay on the host's {mount.data}" if mount.type == "overlay" else f"the image {mount.data}"
            return f"{shown}, with {kept} kept apart" if mount.writable else shown
        case "ext2":
            return f"the ext2 volume {mount.data}" + (f", with a cache of {_size(mount.size)}" if mount.size else "")
        case "plugin":
            return f"a plugin over the host's {mount.data}" if mount.data else "a plugin"
        case "tmpfs":
            return f"tmpfs of {_size(mount.size)}" if mount.size else "tmpfs"
        case "view" | "generated":
            return "view"
        case "hidden":
            return "covered"
    return "the sandbox's own"


def _size(size: int) -> str:
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} bytes"


def _sites(plan: Plan, destination: Destination) -> str:
    checks = checks_sites(plan, destination)
    if checks is None:
        return ""
    if checks:
        return "a TLS or HTTP client must ask for an allowed name"
    cause = "no name is read in UDP" if destination.protocol == "udp" else "no service sees the bytes under mode switch"
    return f"and every other site at its addresses, as {cause}"


def _network(plan: Plan) -> Iterator[_Row]:
    leaving = "only allowed connections leave it" if plan.egress or plan.gateway else "no connection leaves it"
    yield _entry(plan.network_mode, f"a private loopback; {leaving}")
    if switch_facts(plan.engine, plan.network_mode):
        calls = sorted(
            {
                rule.call
                for each in plan.filters
                if each.process == GUEST
                for rule in each.rules
                if rule.needs == "switch"
            }
        )
        yield _entry(
            "sockets", f"the guest holds its connected outside sockets, and so has {', '.join(calls)}", style="yellow"
        )
    if tap := plan.tap:
        routes = f", through {' and '.join(tap.gateways)}" if tap.gateways else ""
        yield _entry("tap", f"lwIP in net is {' and '.join(tap.addresses)} on {tap.name}{routes} ({tap.origin})")
    if any(process.process == NAT for process in plan.filters):
        yield _entry("carrier", "with no tap, a further service takes lwIP's packets to the host's sockets")
    for destination, origin in plan.egress:
        rule = f"{destination.protocol.upper()} to {destination} ({origin})"
        yield _entry("allow", rule, _sites(plan, destination), style="yellow")
    yield from _intermediaries(plan)
    for port, origin in plan.publish:
        yield _entry(
            "publish",
            f"{port.host_endpoint} reaches {port.protocol.upper()} port {port.port} ({origin})",
            style="yellow",
        )


def _intermediaries(plan: Plan) -> Iterator[_Row]:
    for rule in plan.request_rules:
        added = (f"{name}: {value}" if isinstance(value, SecretWord) else name for name, value in rule.headers)
        details = [*(f"adds {header}" for header in added), f"trusts {rule.ca}" if rule.ca else ""]
        details += [] if rule.uses_tls else ["without TLS"]
        yield _entry("http", f"{spell_requests(rule)} ({rule.origin})", *details, style="yellow")
    if plan.gateway:
        calls = len(gateway_calls(plan))
        yield _entry("gateway", f"a sandbox of its own, which reaches only those hosts and has {calls} host calls")
    if plan.upstream:
        yield _entry("upstream", f"TCP to other machines goes through {plan.upstream[0]} ({plan.upstream[1]})")


def _syscalls(plan: Plan) -> Iterator[_Row]:
    for service, description in _SERVED_BY.items():
        served = [decision for decision in plan.decisions if decision.served and decision.syscall.service == service]
        yield from _listing(service, description, served)
    groups = defaultdict(list)
    for decision in plan.decisions:
        if not decision.served:
            groups[_why_unserved(decision, plan)].append(decision)
    for (label, description), decisions in sorted(groups.items(), reverse=True):
        yield from _listing(label, description, decisions)
    for why, calls in guard_reasons(plan).items():
        yield _entry("guarded", " ".join(calls), why)
    if plan.engine == "host":
        yield from _conditions(plan)
    outcome = "ends the sandbox with 159" if plan.on_violation == "kill" else "fails with EPERM, or ENOSYS for a probe"
    yield _entry("on violation", f"a blocked call {outcome}")


def _why_unserved(decision: Decision, plan: Plan) -> tuple[str, str]:
    refusal = decision.refusal
    if refusal is None:
        return "unsupported", "allowed, but failing with ENOSYS in this engine"
    if refusal.explicit:
        return "blocked", f"in syscalls.block ({refusal.origin})"
    if refusal.origin:
        return "blocked", f"not in syscalls.allow ({refusal.origin})"
    if plan.engine == "host" and decision.syscall.name in host_catalogue().grantable:
        return "blocked", "unless syscalls.allow names them"
    if decision.allowed_at:
        return "blocked", f"by this engine: allowing has no effect ({decision.allowed_at})"
    return "blocked", "by this engine under every policy"


def _listing(label: str, description: str, decisions: list[Decision]) -> Iterator[_Row]:
    if decisions:
        yield _entry(label, f"{len(decisions)} {description}", _names(decisions))


def _names(decisions: Iterable[Decision]) -> str:
    return " ".join(sorted(decision.syscall.name for decision in decisions))


def _advisory(plan: Plan) -> Iterator[_Row]:
    groups = defaultdict(list)
    for decision in plan.decisions:
        if decision.refusal and decision.advisory:
            groups["in block" if decision.refusal.explicit else "not in allow", decision.advisory].append(decision)
    for (label, reason), decisions in sorted(groups.items()):
        yield _entry(label, _names(decisions), reason, style="yellow")
    if plan.engine != "host":
        yield from _conditions(plan)


def _conditions(plan: Plan) -> Iterator[_Row]:
    for decision in plan.decisions:
        for condition in decision.conditions:
            yield _entry(condition.effect, f"{condition.entry} ({condition.origin})", decision.advisory, style="yellow")


def _host_interface(plan: Plan) -> Iterator[_Row]:
    for process in plan.filters:
        yield text(process.process, "cyan"), text(f"{len(process.calls):2}"), text(_marked_calls(process), "dim")
    yield text("union", "bold"), text(f"{len(plan.host_interface):2}", "bold"), text("host syscalls in all", "bold")
    if calls := recovery_calls(plan):
        when = "for e2fsck, only before the start, if a volume was left unclean"
        yield text("recovery", "cyan"), text(f"{len(calls):2}"), text(f"{when}: {' '.join(calls)}", "dim")


def _marked_calls(process: Filter) -> str:
    unchecked = {rule.call for rule in process.rules if not rule.checks_arguments}
    return " ".join(call if call in unchecked else f"{call}*" for call in process.calls)
