"""`syscall_table.py FILE` writes the docs' syscall page from the installed catalogue. Run it with `make docs`."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from liteshield.policy.catalogue import ALL_BITS, HostRule, catalogue

_INTRODUCTION = """\
# Syscalls

How the userspace engine treats each x86-64 syscall. `make docs` generates this page from `policies/syscalls.yaml`.
`liteshield explain POLICY` shows the same for one policy.

- A **delegable** call is answered by the runtime or a service. A **non-delegable** one reaches the kernel through the
  guest's filter. A **blocked** one is refused under every policy.
- A call whose support is **none** fails with ENOSYS.
- Libraries try a **probe** and fall back, so it is refused with ENOSYS, and silently unless `syscalls.block` covers it.
"""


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
            _INTRODUCTION,
            _table("Groups", ("group", "calls", "covers"), groups),
            _table("Calls that a policy can allow", ("call", "class", "owner", "groups", "support", "note"), allowable),
            _table("Blocked calls", ("call", "probe", "reason"), blocked),
            _table("Host calls", ("process", "call", "given", "checked arguments, from 0", "why"), host_calls),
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


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(render(), encoding="utf-8")
