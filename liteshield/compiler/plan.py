"""The plan: everything that a policy permits, with nothing left to look up. Whatever enforces or describes reads it."""

import errno
from dataclasses import dataclass
from typing import Literal, NamedTuple

from liteshield.errors import Origin
from liteshield.policy.catalogue import HostRule, Operation, Syscall
from liteshield.policy.destinations import Destination
from liteshield.policy.models import (
    CommandWord,
    ConditionalSyscall,
    Engine,
    NetworkMode,
    OnViolation,
    Operator,
    SecretWord,
)
from liteshield.policy.values import PublishedPort, spell_decimal, spell_duration, spell_size

Link = Literal["nat", "tap"]
MountType = Literal[
    "host", "tmpfs", "view", "generated", "hidden", "proc", "sys", "dev", "overlay", "image", "ext2", "plugin"
]
PLUGIN = "plugin"
STORED_TYPES = ("ext2", "plugin")
"""The mounts whose files are kept by the fs service or a plugin, and not by the host's kernel."""


class Mount(NamedTuple):
    """`data` is the source on the host, a view's content, or what the launcher generates. A `size` of 0 is unset."""

    type: MountType
    path: str
    origin: Origin
    data: str = ""
    writable: bool = False
    cached: bool = False
    delegated: bool = False
    optional: bool = False
    size: int = 0
    audited: bool = False
    """Read-only by the policy, and writable for an audit."""
    sockets: bool = False
    """The host's Unix sockets in it can be connected to."""
    exclusive: bool = False
    """No other sandbox may write to the source meanwhile."""
    socketless: bool = False
    """The host engine takes it to hold no sockets, as it does the system's folders that presets mount."""
    create: bool = False
    """The launcher makes the source if it is missing."""
    hide: tuple[str, ...] = ()
    """Patterns, as the policy states them. They hold for the source's files through every mount."""

    @property
    def writes_host(self) -> bool:
        """Whether the sandbox can change the names and files at `data`."""
        return self.writable and self.type in ("host", "plugin") and bool(self.data)


class Image(NamedTuple):
    """Goes with the image mount at `path`."""

    path: str
    tag: str | None
    tree: str | None = None
    """Where it has been unpacked. In a bundle, that is relative to the bundle."""
    keeps_entrypoint: bool = False
    lists_accounts: bool = False


class Plugin(NamedTuple):
    """Goes with the plugin mount at `path`, whose `data` is the source."""

    path: str
    program: str
    arguments: tuple[str, ...]
    host_calls: tuple[str, ...]
    origin: Origin
    bundled: str | None = None
    """Where a bundle has its copy of the program."""

    @property
    def process(self) -> str:
        return f"{PLUGIN} {self.path}"


class Setting(NamedTuple):
    """One value under `services`."""

    service: str
    key: str
    value: str
    origin: Origin


class Limit(NamedTuple):
    """One key of `resources`. Memory is in bytes and the timeout in seconds."""

    name: str
    amount: float
    origin: Origin

    def __str__(self) -> str:
        if self.name == "memory":
            return f"memory: {spell_size(int(self.amount))}"
        return f"{self.name}: {(spell_duration if self.name == 'timeout' else spell_decimal)(self.amount)}"


def secret_path(name: str) -> str:
    return f"/run/secrets/{name}"


class Secret(NamedTuple):
    """Where the launcher reads a value: a plan never holds one. The workload also finds it in `variable`."""

    name: str
    kind: Literal["file", "variable"]
    source: str
    variable: str | None
    origin: Origin

    @property
    def path(self) -> str:
        return secret_path(self.name)


class HostUser(NamedTuple):
    """Who a sandbox that root starts is on the host."""

    uid: int
    gid: int
    groups: tuple[int, ...]


class Refusal(NamedTuple):
    """Why a syscall is refused. `{syscall}` in the hint stands for its name, so that many calls share one refusal."""

    cause: str
    hint: str
    explicit: bool
    """Whether `block` covers the call, by name or by group."""
    origin: Origin | None
    enforced: bool = True
    """False if an audit lets the call go ahead."""


class Condition(NamedTuple):
    """An entry of `allow` or `block` that depends on the arguments, with the cause and the fix of its denials."""

    effect: Literal["allow", "block"]
    entry: ConditionalSyscall
    cause: str
    hint: str
    origin: Origin


class Decision(NamedTuple):
    """What the workload gets when it makes `syscall`."""

    syscall: Syscall
    refusal: Refusal | None
    allowed_at: Origin | None
    """The entry of `allow` that covers it."""
    advisory: str = ""
    """Why a hostile guest could have the refused call's effect all the same."""
    conditions: tuple[Condition, ...] = ()
    """The call is refused if one of `block` matches, or if there are some of `allow` and none does."""

    @property
    def served(self) -> bool:
        return (self.refusal is None or not self.refusal.enforced) and self.syscall.support != "none"


class Scheduling(NamedTuple):
    """`None` and no `cpus` leave it as the caller, or the kernel, has it."""

    policy: str | None
    priority: int | None
    cpus: tuple[int, ...]
    futex_slots: int | None
    origin: Origin


Verdict = Literal["allowed", "absent", "refused", "withheld", "audited", "watched", "socket"]
"""policies/plan_records.yaml says what each does."""


class Check(NamedTuple):
    """Holds when `arguments[position] & mask` compares with the value, unsigned."""

    position: int
    op: Operator
    mask: int
    value: int


class CallRule(NamedTuple):
    """A line of the host engine's syscall table."""

    number: int
    verdict: Verdict
    checks: tuple[Check, ...] = ()
    cause: str = ""
    hint: str = ""
    error: int = errno.ENOSYS
    """What the caller gets, if the verdict is one that fails the call."""


class Filter(NamedTuple):
    """The host calls of one process, and what happens on any other."""

    process: str
    rules: tuple[HostRule, ...]
    otherwise: OnViolation
    table: tuple[CallRule, ...] = ()
    """For the host engine's guest, what is compiled. The rules then only sum it up."""

    @property
    def calls(self) -> list[str]:
        return sorted({rule.call for rule in self.rules})


class PeerSocket(NamedTuple):
    """A sandbox's place in a composition: the Unix socket `directory/name`."""

    directory: str
    name: str
    peers: tuple[tuple[str, str], ...]
    """Each workload's name, and the address that stands for it inside."""
    joins: bool
    """Whether the peer socket is another sandbox's, whose loopback this one shares."""

    def leads_to(self, destination: Destination) -> bool:
        return destination.kind == "name" and destination.target in dict(self.peers)


class Search(NamedTuple):
    """How a resolv.conf has short names completed."""

    domains: tuple[str, ...] = ()
    dots_of_a_full_name: int = 1


class Container(NamedTuple):
    """What `liteshield-oci` adds to a plan."""

    file_capabilities: int
    """A bit for each that fs may keep."""
    name_servers: tuple[str, ...] = ()
    """In place of the host's."""
    binder: int | None = None
    """A socket to the process that binds the ports on which the workload listens."""
    search: Search = Search()
    """From its own resolv.conf."""


class Tap(NamedTuple):
    """`network.tap`. Each address has its prefix length."""

    name: str
    addresses: tuple[str, ...]
    gateways: tuple[str, ...]
    name_servers: tuple[str, ...]
    origin: Origin | None


class RequestRule(NamedTuple):
    """An entry of `network.http`. `None` stands for every method, every path, and the host's authorities."""

    host: Destination
    uses_tls: bool
    methods: tuple[str, ...] | None
    paths: tuple[str, ...] | None
    headers: tuple[tuple[str, CommandWord], ...]
    ca: str | None
    origin: Origin

    @property
    def secret_names(self) -> list[str]:
        return [value.secret for _, value in self.headers if isinstance(value, SecretWord)]


class Gateway(NamedTuple):
    """What `network.http` puts in a sandbox of its own."""

    rules: tuple[RequestRule, ...]
    secrets: tuple[Secret, ...]
    """Those that its rules name. The workload gets none of them."""
    bundled: str | None = None
    """Where a bundle has its copy of the gateway's code."""
    is_running: bool = False
    """For a sandbox that joins the workload, and shares its gateway."""

    @property
    def hosts(self) -> dict[Destination, list[RequestRule]]:
        """In the order in which the policy first names them."""
        hosts: dict[Destination, list[RequestRule]] = {}
        for rule in self.rules:
            hosts.setdefault(rule.host, []).append(rule)
        return hosts

    @property
    def origin(self) -> Origin:
        return self.rules[0].origin


def link_of(mode: NetworkMode, tap: Tap | None) -> Link | None:
    if mode != "stack":
        return None
    return "tap" if tap else "nat"


@dataclass(frozen=True)
class Plan:
    """A compiled policy. Mounts come parents first, and there is a decision for every syscall."""

    engine: Engine
    command: tuple[CommandWord, ...]
    environment: tuple[tuple[str, str], ...]
    workdir: str
    hostname: str
    mounts: tuple[Mount, ...]
    network_mode: NetworkMode
    network_origin: Origin | None
    publish: tuple[tuple[PublishedPort, Origin], ...]
    on_violation: OnViolation
    decisions: tuple[Decision, ...]
    operations: tuple[Operation, ...]
    filters: tuple[Filter, ...]
    egress: tuple[tuple[Destination, Origin], ...]
    workload: str
    """The name that events carry."""
    digest: str = ""
    audit: bool = False
    traces: bool = False
    is_quiet: bool = False
    limits: tuple[Limit, ...] = ()
    secrets: tuple[Secret, ...] = ()
    report: str | None = None
    """Where the launcher writes how the sandbox ended. A relative path starts where it is launched."""
    host_user: HostUser | None = None
    user: tuple[str, Origin | None] | None = None
    """Who the workload sees itself as, if not the caller. Names are looked up at launch."""
    umask: str | None = None
    """In octal. Without one, the workload has the caller's."""
    user_groups: tuple[int, ...] = ()
    """The supplementary groups that an image gives `user`."""
    users: tuple[tuple[str, Origin], ...] = ()
    peer_socket: PeerSocket | None = None
    tap: Tap | None = None
    gateway: Gateway | None = None
    is_gateway: bool = False
    upstream: tuple[str, Origin | None] | None = None
    images: tuple[Image, ...] = ()
    leaves_workdir: bool = False
    """Whether the image at / chooses it."""
    changes: tuple[tuple[str, str], ...] = ()
    """The path of each overlay that is written to the host's disk, and the folder there."""
    writers: tuple[tuple[str, str], ...] = ()
    """The real paths that a composition's workloads can write to, each with a workload's name."""
    container: Container | None = None
    saver: int | None = None
    """A socket to the process that saves those with a size."""
    plugins: tuple[Plugin, ...] = ()
    settings: tuple[Setting, ...] = ()
    scheduling: Scheduling | None = None
    capabilities: tuple[tuple[str, Origin], ...] = ()
    sysctls: tuple[tuple[str, str, Origin], ...] = ()
    watches_files: bool = False
    debugger: int | None = None
    """The descriptor of a connection to GDB."""
    passed: tuple[int, ...] = ()
    """The caller's descriptors that the workload gets too. The launcher must inherit them."""
    named_arguments: tuple[tuple[ConditionalSyscall, Origin], ...] = ()
    """In the host engine, the entries of `allow` with conditions, which can lift a guard."""

    def limit(self, name: str) -> Limit | None:
        return next((limit for limit in self.limits if limit.name == name), None)

    @property
    def all_secrets(self) -> tuple[Secret, ...]:
        """All that a launch reads: the workload's, and then the gateway's."""
        return (*self.secrets, *(self.gateway.secrets if self.gateway else ()))

    @property
    def request_rules(self) -> tuple[RequestRule, ...]:
        return self.gateway.rules if self.gateway else ()

    @property
    def link(self) -> Link | None:
        """What takes lwIP's packets, if the mode is `stack`."""
        return link_of(self.network_mode, self.tap)

    @property
    def host_ports(self) -> tuple[tuple[PublishedPort, Origin], ...]:
        """Those of `publish` that are bound on the host. On a tap they are lwIP's."""
        return () if self.tap else self.publish

    @property
    def host_interface(self) -> list[str]:
        """The host syscalls that any process of the sandbox can make."""
        return sorted({call for process in self.filters for call in process.calls})
