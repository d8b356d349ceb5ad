"""What one policy file may say. `None` means that the file leaves a key to those it extends."""

import json
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from liteshield.policy import http_rules, kernel_settings, tap, values
from liteshield.policy.catalogue import ALL_BITS
from liteshield.policy.mount_models import AnyMount
from liteshield.policy.section import Section, empty_section

Engine = Literal["userspace", "host", "kvm"]
NetworkMode = Literal["none", "proxy", "switch", "stack"]
OnViolation = Literal["errno", "kill"]
Operator = Literal["eq", "ne", "lt", "le", "gt", "ge"]
Replaceable = Literal[
    "capabilities",
    "environment",
    "filesystem",
    "resources",
    "scheduling",
    "secrets",
    "services",
    "network.allow",
    "network.http",
    "network.publish",
    "network.tap",
    "network.upstream",
    "syscalls.allow",
    "syscalls.block",
    "sysctls",
    "users",
]

MAX_COMPARISONS = 6
_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class ArgumentCheck(Section):
    """Holds when the argument, under the mask, compares with the value. All are unsigned and 64 bits wide."""

    index: values.ArgumentIndex = Field(description="Which argument is checked, from 0 to 5.")
    op: Operator = Field(
        description="How `argument & mask` compares with the value: `eq`, `ne`, `lt`, `le`, `gt` or `ge`."
    )
    value: values.ArgumentValue = Field(description="An unsigned 64-bit number, as in `10`, `0x1f` or `0o755`.")
    mask: values.ArgumentValue = Field(ALL_BITS, description="The bits of the argument that count. By default all do.")

    def __str__(self) -> str:
        if self.mask == ALL_BITS:
            return f"arg{self.index} {_SYMBOLS[self.op]} {self.value if self.value < 256 else hex(self.value)}"
        return f"(arg{self.index} & {self.mask:#x}) {_SYMBOLS[self.op]} {self.value:#x}"


class ConditionalSyscall(Section):
    """A syscall, when its arguments pass every check."""

    name: values.SyscallName = Field(description="One syscall.")
    args: tuple[ArgumentCheck, ...] = Field(description="One to six checks.")

    @model_validator(mode="after")
    def _has_checks(self) -> Self:
        if not 0 < len(self.args) <= MAX_COMPARISONS:
            raise ValueError('"args" takes one to six checks', "for any arguments, write the name alone")
        return self

    def __str__(self) -> str:
        return f"{self.name} if {' and '.join(map(str, self.args))}"


SyscallEntry = str | ConditionalSyscall


def _entry_form(entry: object) -> str:
    return "conditional" if isinstance(entry, dict | ConditionalSyscall) else "selector"


_Entry = Annotated[
    Annotated[values.SyscallSelector, Tag("selector")] | Annotated[ConditionalSyscall, Tag("conditional")],
    Discriminator(_entry_form),
]
# Each unknown name costs a search for a close one, so a list stops at its first.
_Selectors = Annotated[tuple[_Entry, ...], Field(fail_fast=True)]


class Syscalls(Section):
    """Which syscalls the workload may make."""

    needs_value = ("allow",)

    allow: _Selectors | None = Field(
        None, description='The calls and `"@groups"` that are allowed. If no file sets it, it is `"@default"`.'
    )
    block: _Selectors = Field((), description="Calls and groups that are refused even if `allow` has them.")
    on_violation: OnViolation | None = Field(
        None,
        description="With `errno`, the default, a refused call fails with EPERM, or ENOSYS if libraries probe for it. "
        "With `kill`, the sandbox ends with 159.",
    )


class Tap(Section):
    """A tap device that an administrator has made, and the sandbox's place on its network."""

    name: values.TapName = Field(
        description="The interface on the host. It must be up, and belong to the user who starts the sandbox."
    )
    addresses: tuple[values.TapAddress, ...] = Field(
        description="The sandbox's own addresses: one for IPv4, as in `192.0.2.2/24`, one in an IPv6 /64, or both."
    )
    gateways: tuple[values.TapHost, ...] = Field(
        (), description="At most one router for each IP version. Without one, only neighbours can be reached."
    )
    name_servers: tuple[values.TapHost, ...] = Field(
        (), description="Up to three. The default is those of the host that are not on its loopback."
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        tap.check(self.addresses, self.gateways, self.name_servers)
        return self


class Resources(Section):
    """Limits on memory, CPU time, processes, descriptors and time."""

    memory: values.Memory | None = Field(
        None,
        description="Memory, from `4M` up, with services, tmpfs files and page cache and without swap. At the limit "
        "the kernel kills a process, and if that is a service the sandbox ends with 137.",
    )
    cpus: values.Cpus | None = Field(
        None, description="CPU seconds per second, from 0.01 up, with services. At the limit the sandbox is throttled."
    )
    pids: values.Tasks | None = Field(
        None,
        description="The workload's processes and threads, without services. At the limit `fork` fails with EAGAIN.",
    )
    nofile: values.OpenFiles | None = Field(
        None,
        description="Descriptors in each process, from 8 to 65,536, as both the soft and the hard limit. At the limit "
        "calls fail with EMFILE.",
    )
    timeout: values.Timeout | None = Field(
        None,
        description="The time since launch, in seconds or as in `500ms` or `1h30m`. Then the workload gets SIGTERM, "
        "and SIGKILL after 2 s, and the exit code is 124.",
    )


class Scheduling(Section):
    """How the host schedules the sandbox. What is left out stays as the caller has it."""

    policy: kernel_settings.SchedulingPolicy | None = Field(
        None, description="`other`, `batch` or `idle`. The host engine also takes `fifo` and `rr`."
    )
    priority: kernel_settings.Priority | None = Field(
        None, description="A nice value, or 1 to 98 for `fifo` and `rr`. The workload cannot raise it."
    )
    cpus: kernel_settings.CpuList | None = Field(
        None, description='The CPUs that it runs on, as in `"0-3,8"`. `sched_setaffinity` is then refused.'
    )
    futex_slots: kernel_settings.FutexSlots | None = Field(
        None,
        description="The size of each threaded process's private futex hash, a power of two. It needs Linux 6.17 and "
        "the userspace engine.",
    )


class Tuning(Section):
    """Where a service runs, and how it waits."""

    cpus: kernel_settings.CpuList | None = Field(
        None, description='The CPUs that the service may use, as in `3` or `"0-1,4"`. The default is the workload\'s.'
    )
    spin: values.Spin | None = Field(
        None,
        description="How long it polls for more work before it sleeps: `0`, or up to a second, as in `50us`. By "
        "default fs polls while that pays, and the others never do.",
    )


class Services(Section):
    """Tuning for the processes that serve the workload."""

    fs: Tuning = empty_section()
    net: Tuning = empty_section()
    core: Tuning = empty_section()
    plugins: Tuning = empty_section()


class Secret(Section):
    """A value that is read at launch and shown at /run/secrets/NAME."""

    file: values.HostPath | None = Field(
        None, description="A regular file of up to 1 MiB. A relative path starts at the file that states it."
    )
    from_env: values.VariableName | None = Field(None, description="A variable of the caller's, in place of `file`.")
    env: values.VariableName | None = Field(
        None, description="A variable of the workload that also gets the value, without its final line breaks."
    )

    @model_validator(mode="before")
    @classmethod
    def _is_no_value(cls, data: object) -> object:
        if isinstance(data, str):
            raise ValueError(
                "a policy names where a secret is, and never holds it", "write {file: PATH} or {from_env: VAR}"
            )
        return data

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.file is None) == (self.from_env is None):
            raise ValueError('a secret takes either "file" or "from_env"', "write {file: PATH} or {from_env: VAR}")
        return self


class SecretWord(Section):
    """An argument or a header that holds a secret, which is filled in at launch."""

    secret: values.SecretName = Field(description="A name in `secrets`.")
    template: values.Template = Field("{}", description="The text, with `{}` where the value goes.")

    @property
    def pieces(self) -> list[str]:
        """The text before, between and after the places of the value."""
        return values.template_pieces(self.template)

    def __str__(self) -> str:
        template = "" if self.template == "{}" else f", template: {json.dumps(self.template, ensure_ascii=False)}"
        return f"{{secret: {self.secret}{template}}}"


CommandWord = str | SecretWord


def _word_form(word: object) -> str:
    is_secret = isinstance(word, SecretWord) or (isinstance(word, dict) and ("secret" in word or "template" in word))
    return "secret" if is_secret else "text"


def _starts_with_program(command: tuple[CommandWord, ...]) -> tuple[CommandWord, ...]:
    if command and isinstance(command[0], SecretWord):
        raise ValueError(
            "the program cannot be a secret, because messages and events name it", "name the program first"
        )
    return command


_Word = Annotated[Annotated[values.Word, Tag("text")] | Annotated[SecretWord, Tag("secret")], Discriminator(_word_form)]
Command = Annotated[tuple[_Word, ...], AfterValidator(_starts_with_program)]


class HttpRule(Section):
    """Requests that the gateway lets through to one host, and the headers that it adds to them."""

    needs_value = ("methods", "paths")

    host: values.HttpHost = Field(
        description="One name or address, with `:PORT` unless that is 443. "
        "The host's loopback is `host.liteshield.internal:PORT`."
    )
    tls: bool | None = Field(
        None, description="With `false`, the client and the server speak plain HTTP. That is the default on port 80."
    )
    methods: tuple[values.HttpMethod, ...] | None = Field(
        None, description="The methods that are allowed, in upper case. By default all are."
    )
    paths: tuple[values.HttpPath, ...] | None = Field(
        None,
        description="The paths that are allowed, where `*` stands for any text, slashes included. The query is not "
        "matched. By default all are.",
    )
    headers: dict[values.HeaderName, _Word] = Field(
        {},
        description="Headers to add. A value is text, or `{secret: NAME}` with an optional `template` that has `{}` "
        "where the secret goes.",
    )
    ca: values.HostPath | None = Field(
        None,
        description="A PEM file with the only authorities that may vouch for this server. The default is the host's.",
    )

    @model_validator(mode="after")
    def _allows_something(self) -> Self:
        for key in self.needs_value:
            if getattr(self, key) == ():
                raise ValueError(f'"{key}" is empty, so the rule would allow nothing', "leave it out to allow all")
        return self

    @model_validator(mode="after")
    def _has_usable_headers(self) -> Self:
        for name, value in self.headers.items():
            http_rules.check_header_value(name, value.template if isinstance(value, SecretWord) else value)
        if len({name.lower() for name in self.headers}) < len(self.headers):
            raise ValueError("a header is set twice, in upper and in lower case", "keep one of the two")
        return self


class Network(Section):
    """What may connect to the workload, and what it may connect to."""

    mode: NetworkMode | None = Field(
        None,
        description="`none`, the default, has no outside network. `proxy` is the usual way to have a network, and "
        "`switch` and `stack` are others.",
    )
    tap: Tap | None = Field(None, description="For `mode: stack`, a tap device that carries the packets.")
    publish: tuple[values.Publish, ...] = Field(
        (),
        description="Ports that clients outside can reach, as `[HOST_IP:]HOST_PORT:PORT[/udp]`. `HOST_IP` is numeric, "
        "in brackets for IPv6, and `127.0.0.1` by default.",
    )
    allow: tuple[values.Allow, ...] = Field(
        (),
        description="Destinations that the workload may reach, as `DESTINATION:PORT[/udp]`. The port can be a range "
        "such as `8000-8099`, or `*`.",
    )
    http: tuple[HttpRule, ...] = Field(
        (), description="Rules for HTTP requests, which can add credentials that the workload never sees."
    )
    upstream: values.Upstream | None = Field(
        None, description="An HTTP proxy that outgoing TCP goes through, as `http://NAME:PORT`."
    )


class Suppression(Section):
    """Silences one lint rule for this file."""

    rule: values.Filled = Field(description="The rule's name.")
    reason: values.Filled = Field(description="Why the finding is acceptable.")
    source: values.SandboxPath | None = Field(
        None,
        description="Silences only the findings about mounts of this path of the host, after links are resolved. "
        "It works for the rules that judge a mount's source.",
    )
    expires: values.Date | None = Field(None, description="The last day on which it applies, as `YYYY-MM-DD` in UTC.")


class Lint(Section):
    """Settings for `liteshield lint`. Files that extend this one do not inherit them."""

    ignore: tuple[Suppression, ...] = Field((), description="The rules that are silenced in this file.")


class Policy(Section):
    """A LiteShield policy."""

    version: values.Version = Field(description="The format, which is `1`.")
    extends: tuple[values.HostPath, ...] = Field(
        (), description="Presets, or other policies by their paths relative to this file."
    )
    replace: tuple[Replaceable, ...] = Field(
        (), description="Keys whose inherited entries are dropped, such as `network.publish`."
    )
    engine: Engine | None = Field(
        None, description="What serves the workload's syscalls: `userspace`, which is the default, `host` or `kvm`."
    )
    command: Command | None = Field(None, description="The program and its arguments, as a list.")
    workdir: values.SandboxPath | None = Field(
        None, description="The folder in which the command starts. The default is `/`."
    )
    user: values.User | None = Field(
        None, description="Who the workload is inside the sandbox, as a name or `UID[:GID]`. The default is the caller."
    )
    users: tuple[values.User, ...] = Field(
        (), description="Up to 63 further users that the workload may switch to and give files to."
    )
    umask: values.Umask | None = Field(
        None, description='Three octal digits in quotes, as in `"027"`. The default is the caller\'s.'
    )
    hostname: values.Hostname | None = Field(None, description="The sandbox's host name. The default is `liteshield`.")
    environment: dict[values.VariableName, values.Word] = Field(
        {},
        description="The workload's only variables. On a terminal it also gets the caller's `TERM`, unless this sets "
        "one.",
    )
    secrets: dict[values.SecretName, Secret] = Field(
        {}, description="Values that are read at launch and shown in `/run/secrets`, by name."
    )
    syscalls: Syscalls = empty_section()
    filesystem: tuple[Annotated[AnyMount, Field(discriminator="type")], ...] = Field(
        (), description="The mounts that make up the files that the workload sees."
    )
    network: Network = empty_section()
    resources: Resources = empty_section()
    scheduling: Scheduling = empty_section()
    services: Services = empty_section()
    capabilities: tuple[kernel_settings.Capability, ...] = Field(
        (), description="In the host engine, the most capabilities that the workload can hold."
    )
    sysctls: dict[kernel_settings.SysctlName, kernel_settings.SysctlValue] = Field(
        {}, description="In the host engine, settings of the sandbox's own network and IPC namespaces."
    )
    watch_files: bool | None = Field(
        None,
        description="In the host engine, reports refused writes as the other engines always do, at a cost in speed.",
    )
    lint: Lint = empty_section()
