"""Writes a plan as a service unit that systemd confines by itself."""

import posixpath
import re
import textwrap
from collections.abc import Iterator

from liteshield.compiler.plan import Decision, Mount, Plan
from liteshield.errors import LiteShieldError, Origin, printable, quoted
from liteshield.policy.models import SecretWord
from liteshield.policy.values import spell_decimal
from liteshield.profile.formats.constants import constants
from liteshield.profile.formats.notes import Notes
from liteshield.profile.formats.oci import stated_rules
from liteshield.profile.formats.systemd_groups import expand
from liteshield.system.paths import within

_HARDENING = (
    "NoNewPrivileges=yes",
    "CapabilityBoundingSet=",
    "RestrictNamespaces=yes",
    "PrivateIPC=yes",
    "ProtectHostname=yes",
    "ProtectKernelTunables=yes",
    "ProtectControlGroups=yes",
    "SystemCallArchitectures=native",
)
_LIMITS = {
    "memory": ("MemoryMax={}", 1),
    "cpus": ("CPUQuota={}%", 100),
    "pids": ("TasksMax={}", 1),
    "nofile": ("LimitNOFILE={}", 1),
    "timeout": ("RuntimeMaxSec={}", 1),
}
_BARE = re.compile(r"[\w/.,:=+@-]+", re.ASCII)


def write(plan: Plan, notes: Notes) -> str:
    if not plan.user:
        notes.add("wider", "the service runs as root, without capabilities, until you set User=")
    for user, origin in plan.users:
        notes.add("narrower", "without capabilities the service cannot switch to", origin, [user])
    service = [
        *_process(plan, notes),
        *_HARDENING,
        *_syscalls(plan, notes),
        "TemporaryFileSystem=/:ro" if all(mount.path != "/" for mount in plan.mounts) else "",
        *(line for mount in plan.mounts for line in _mount(mount, plan, notes)),
        *_network(plan, notes),
        *(
            f"{key}={name}"
            for key, name in zip(("User", "Group"), plan.user[0].split(":") if plan.user else (), strict=False)
        ),
        *_limits(plan),
        *_secrets(plan, notes),
    ]
    # A backslash at the end of a line would pull the next one into it.
    description = printable(plan.workload).replace("\\", "/").replace("%", "%%")
    header = [f"# {note.effect}: {printable(note.message)}".replace("\\", "/") for note in notes.listed()]
    sections = ["[Unit]", f"Description={description}", "", "[Service]", *filter(None, service)]
    return "\n".join([*header, *sections, "", "[Install]", "WantedBy=multi-user.target", ""])


def _word(text: str) -> str:
    """One word, in which systemd finds no specifier, separator or line break."""
    if _BARE.fullmatch(text):
        return text
    escaped = (
        letter
        if letter.isprintable()
        else "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="surrogateescape"))
        for letter in text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%")
    )
    return f'"{"".join(escaped)}"'


def _plain_path(path: str, origin: Origin | None) -> str:
    """Each path setting has its own rules for escapes, and none can hold a line break."""
    if not path.isprintable() or re.search(r"""[:\\"']|\s$""", path):
        hint = "use a path without colons, quotes, backslashes or control characters"
        raise LiteShieldError(f"a unit cannot name the path {quoted(path)}", hint, origin)
    return path


def _process(plan: Plan, notes: Notes) -> Iterator[str]:
    for word in (word for word in plan.command if isinstance(word, SecretWord)):
        hint = "run it under LiteShield, with the unit that `compose unit` writes"
        raise LiteShieldError(f"a systemd unit cannot put the secret {word.secret} in its command", hint)
    if plan.command:
        program, *arguments = map(str, plan.command)
        # systemd reads these first characters as flags, and + as "run unconfined".
        if "/" in program or not re.match(r"\w", program):
            program = posixpath.normpath(posixpath.join(plan.workdir, program))
        words = [_plain_path(program, None), *(argument.replace("$", "$$") for argument in arguments)]
        yield "ExecStart=" + " ".join(r"\;" if word == ";" else _word(word) for word in words)
    else:
        notes.add("skipped", "the policy has no command; add ExecStart=, or use the result as a drop-in")
    yield f"WorkingDirectory={_plain_path(plan.workdir, None).replace('%', '%%')}"
    for name, value in plan.environment:
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            yield f"Environment={_word(f'{name}={value}')}"
        else:
            notes.add("skipped", "variable names that systemd rejects", None, [name])


def _syscalls(plan: Plan, notes: Notes) -> Iterator[str]:
    allowed = {decision.syscall.name: decision for decision in plan.decisions if not decision.refusal}
    forced = {"execve", *(expand("@default") or ())} - allowed.keys()
    if forced:
        notes.add("wider", "systemd always allows", None, sorted(forced))
    # An empty value would switch the filter off.
    for line in textwrap.wrap(" ".join(sorted({"execve", *allowed})), 100):
        yield f"SystemCallFilter={line}"
    if plan.on_violation == "errno":
        # There is one error for all refusals, and libraries fall back only on ENOSYS.
        probes = any(decision.syscall.probe and decision.refusal for decision in plan.decisions)
        yield f"SystemCallErrorNumber={'ENOSYS' if probes else 'EPERM'}"
    for name, decision in allowed.items():
        if name == "socket" and decision.conditions:
            yield f"RestrictAddressFamilies={' '.join(_families(decision)) or 'none'}"
        if any(name != "socket" or check.index for stated in decision.conditions for check in stated.entry.args):
            origin = decision.conditions[0].origin
            notes.add("wider", "systemd cannot check the arguments of", origin, [name])


def _families(socket: Decision) -> Iterator[str]:
    """Those for which some call of socket is allowed."""
    names = {number: name for name, number in reversed(constants().items()) if name.startswith("AF_") and number}
    allowed, blocked = stated_rules(socket, "allow") or [()], stated_rules(socket, "block")
    for number, name in sorted(names.items()):
        if any(all(c.holds(number) for c in rule if not c.argument) for rule in allowed) and not any(
            all(not c.argument and c.holds(number) for c in rule) for rule in blocked
        ):
            yield name


def _mount(mount: Mount, plan: Plan, notes: Notes) -> Iterator[str]:
    path = _plain_path(mount.path, mount.origin)
    if mount.type == "host":
        source = ("-" if mount.optional else "") + _plain_path(mount.data, mount.origin)
        yield f"{'BindPaths' if mount.writable else 'BindReadOnlyPaths'}={_word(source)}:{_word(path)}"
    elif mount.type in ("overlay", "image", "ext2", "plugin"):
        hint = "run it under LiteShield, with the unit that `compose unit` writes"
        raise LiteShieldError(f"a systemd unit cannot have the {mount.type} at {mount.path}", hint, mount.origin)
    elif mount.type == "tmpfs":
        options = f"mode=1777,size={mount.size}" if mount.size else "mode=1777"
        yield f"TemporaryFileSystem={_word(f'{path}:{options}')}"
    elif mount.type == "hidden":
        yield f"InaccessiblePaths={_word('-' + path)}"
    elif (mount.type, path) == ("dev", "/dev"):
        yield "PrivateDevices=yes"
    elif (mount.type, path) == ("proc", "/proc"):
        yield from ("MountAPIVFS=yes", "ProtectProc=invisible")
        notes.add("wider", "/proc and /sys show more of the host")
    else:
        notes.add("narrower", "a unit cannot supply", None, [path])
        if any(other.type == "host" and within(path, other.path) for other in plan.mounts):
            yield f"InaccessiblePaths={_word('-' + path)}"


def _network(plan: Plan, notes: Notes) -> Iterator[str]:
    for rule in plan.request_rules:
        notes.add("narrower", "a unit has no gateway, and so no way to", rule.origin, [str(rule.host)])
    if plan.upstream:
        notes.add("wider", "a unit connects directly, and not through", plan.upstream[1], [plan.upstream[0]])
    if not plan.publish and not plan.egress:
        yield "PrivateNetwork=yes"
        return
    notes.add("wider", "the service shares the host's network, and reaches every port of an allowed address")
    if plan.link:
        lost = f"lwIP on the tap {plan.tap.name}" if plan.tap else "lwIP"
        notes.add("wider", f"the host's own network stack takes the place of {lost}")
    addresses = ["localhost"] if plan.publish else []
    for destination, origin in plan.egress:
        if destination.kind == "name":
            notes.add("narrower", "systemd filters addresses, not names", origin, [str(destination)])
        else:
            addresses.append("localhost" if destination.kind == "host" else destination.target)
    yield from ("IPAddressDeny=any", *(f"IPAddressAllow={address}" for address in dict.fromkeys(addresses)))
    yield from (
        "SocketBindDeny=any",
        *dict.fromkeys(f"SocketBindAllow={port.protocol}:{port.port}" for port, _ in plan.publish),
    )
    for port, origin in plan.publish:
        message = "the program's own port is used, and only allowed addresses reach it, for"
        notes.add("narrower", message, origin, [str(port)])


def _limits(plan: Plan) -> Iterator[str]:
    for limit in plan.limits:
        setting, scale = _LIMITS[limit.name]
        yield setting.format(spell_decimal(limit.amount * scale))
    if plan.limit("memory"):
        yield "MemorySwapMax=0"


def _secrets(plan: Plan, notes: Notes) -> Iterator[str]:
    for secret in plan.secrets:
        if secret.kind == "file":
            yield f"LoadCredential={secret.name}:{_plain_path(secret.source, secret.origin).replace('%', '%%')}"
            notes.add(
                "narrower", "look in $CREDENTIALS_DIRECTORY, not in /run/secrets, for", secret.origin, [secret.name]
            )
        else:
            notes.add("narrower", "a unit has no caller whose variables could supply", secret.origin, [secret.name])
        if secret.variable:
            # Without the variable a server may ask for no password, so the unit must not start.
            path = f"/etc/credstore/{secret.name}.env"
            yield f"EnvironmentFile={path}"
            notes.add(
                "narrower", f"the unit does not start until {path} exists; set in it", secret.origin, [secret.variable]
            )
