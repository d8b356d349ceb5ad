"""How the userspace engine treats each syscall, and why each process has its host calls, from the catalogue."""

from collections.abc import Iterable, Sequence

from liteshield.policy.catalogue import ALL_BITS, HostRule, catalogue
from scripts.manual.markdown import table


def render() -> str:
    known = catalogue()
    groups = [(f"`{name}`", str(len(known.expand(name))), text) for name, text in known.groups.items()]
    allowable = [
        (
            f"`{call.name}`",
            call.kind,
            call.service,
            " ".join(f"`{group}`" for group in call.groups),
            f"{call.support}, probe" if call.probe else call.support,
            ". ".join(
                filter(None, (call.note, call.reason, call.through and f"Only where `{call.through}` is allowed"))
            ),
        )
        for _, call in sorted(known.syscalls.items())
        if call.kind != "blocked"
    ]
    blocked = [
        (f"`{name}`", "probe" if call.probe else "", call.reason)
        for name, call in sorted(known.syscalls.items())
        if call.kind == "blocked"
    ]
    host_calls = [
        (process, f"`{rule.call}`", _when(process, rule), _arguments(rule), rule.why)
        for process, rules in known.host_rules.items()
        for rule in rules.values()
    ]
    return "\n".join(
        [
            _section("Groups", ("group", "calls", "covers"), groups),
            _section(
                "Calls that a policy can allow", ("call", "class", "owner", "groups", "support", "note"), allowable
            ),
            _section("Blocked calls", ("call", "probe", "reason"), blocked),
            _section("Host calls", ("process", "call", "given", "checked arguments, from 0", "why"), host_calls),
        ]
    )


def _when(process: str, rule: HostRule) -> str:
    asked = "if it is declared" if process == "plugin" else "if an allowed call needs it"
    when = "always" if rule.always else asked
    facts = {
        "writable": "a writable mount other than ext2 or a plugin",
        "writable_host": "a writable host mount",
        "layers": "an overlay or a writable image",
        "kvm": "`engine: kvm`",
        "debugger": "`--gdb`",
        "passed_fds": "`run --pass-fd`",
        "futex_hash": "`scheduling.futex_slots`",
        "no_fsgsbase": "a CPU without FSGSBASE",
        "private": "a tmpfs, an overlay or a writable image that the runtime keeps",
        "writable_tree": "a writable mount whose names fs changes",
        "changes": "`--changes`",
        "watches_strict": "a watched host mount that is not `cached`",
        "stored": "an ext2 volume or a plugin",
        "writable_stored": "a writable ext2 volume or plugin",
        "writable_volume": "a writable ext2 mount",
        "publish": "a published TCP port",
        "publish_udp": "a published UDP port",
        "egress": "`network.allow` or an audit",
        "owners": "`user` or `users` and a writable host mount",
        "peer_socket": "a peer socket",
        "host_streams": "any socket of the host's",
        "switch": "`mode: switch`",
        "stack": "`mode: stack`",
        "nat_publish": "a published TCP port",
        "nat_publish_udp": "a published UDP port",
        "nat_egress": "`network.allow` or an audit",
        "cgroup": "a `memory`, `cpus` or `pids` limit or `--report`",
        "report": "`--report`",
        "manager": "`compose`",
        "host_sockets": "a mount with `sockets`",
        "bound_sockets": "a writable mount with `sockets`",
        "gateway": "`network.http`",
        "is_gateway": "`network.http`, in the gateway's own sandbox",
        "unix": "a peer socket or a host socket to connect to",
    }
    return f"{when}, with {facts[rule.needs]}" if rule.needs else when


def _arguments(rule: HostRule) -> str:
    masked = {comparison.position: comparison.mask != ALL_BITS for choice in rule.alternatives for comparison in choice}
    return ", ".join(f"{position} (bits)" if bits else str(position) for position, bits in sorted(masked.items()))


def _section(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return f"## {title}\n\n{table(header, rows)}"
