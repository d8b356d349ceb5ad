"""What one policy file may say. `None` means that the file leaves a key to those it extends."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from liteshield.errors import quoted
from liteshield.policy import http_rules, kernel_settings, tap, values
from liteshield.policy.catalogue import ALL_BITS
from liteshield.policy.document import Null
from liteshield.policy.image_names import REFERENCE, TRANSPORT, is_in_registry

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
MAX_PLUGIN_ARGUMENTS = 64
_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    needs_value: ClassVar[tuple[str, ...]] = ()
    """Keys that would permit more if a blank one counted as left out."""

    @model_validator(mode="before")
    @classmethod
    def _leave_out_blank_keys(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        return {
            key: value
            for key, value in data.items()
            if not isinstance(value, Null) or key in cls.needs_value or key not in cls.model_fields
        }


def _empty_section() -> Any:
    """The outer model's validator makes it. Calling its class would have pydantic build a second one."""
    return Field(default_factory=dict, validate_default=True)


class _Mount(Section):
    path: values.SandboxPath = Field(description="Where it appears inside the sandbox")


class HostMount(_Mount):
    """A file or folder of the host."""

    type: Literal["host"]
    source: values.HostPath = Field(description="The host's path, relative to the file that states it")
    mode: Literal["ro", "rw"] = Field("ro", description="Read-only or writable")
    consistency: Literal["strict", "cached"] = Field(
        "strict", description="strict sees outside changes at once; cached, if read-only, at exec or within 50 ms"
    )
    access: Literal["direct", "delegated"] = Field(
        "direct", description="direct may hand the guest an open file; delegated sends all I/O through the service"
    )
    optional: bool = Field(False, description="Skip the mount if the source is missing")
    sockets: bool = Field(False, description="Let the workload connect to the Unix socket, or those in the folder")
    exclusive: bool = Field(False, description="While this sandbox runs, no other can mount the source for writing")
    create: bool = Field(False, description="Make the source, as a folder, if it is missing")
    hide: tuple[values.HidePattern, ...] = Field((), description="What is hidden in it, in .gitignore's syntax")

    @model_validator(mode="after")
    def _has_one_use_for_a_missing_source(self) -> Self:
        if self.create and self.optional:
            raise ValueError('"create" makes a missing source, and "optional" skips it', "keep one of the two")
        return self

    @model_validator(mode="after")
    def _is_writable_if_exclusive(self) -> Self:
        if self.exclusive and self.mode == "ro":
            raise ValueError('"exclusive" is for a mount that is written to, and this one is read-only', "set mode: rw")
        return self


class TmpfsMount(_Mount):
    """A private, writable folder in memory."""

    type: Literal["tmpfs"]
    size: values.Size | None = Field(None, description="The most that it holds, such as 64M")


class OverlayMount(_Mount):
    """A writable copy of a folder of the host, which itself never changes."""

    type: Literal["overlay"]
    source: values.HostPath = Field(description="The host's folder, relative to the file that states it")
    size: values.Size | None = Field(None, description="The most that may be written, such as 1G")
    hide: tuple[values.HidePattern, ...] = Field((), description="What is hidden in it, in .gitignore's syntax")


class ImageMount(_Mount):
    """The files of a container image. At /, it also gives the command, variables, workdir and user their defaults."""

    type: Literal["image"]
    source: values.HostPath = Field(description="An OCI layout, an OCI or docker archive, or docker://NAME[:TAG]")
    tag: values.Filled | None = Field(None, description="Which image, if the source holds several")
    mode: Literal["ro", "rw"] = Field("ro", description="Read-only, or writable in memory")
    size: values.Size | None = Field(None, description="The most that may be written, such as 1G")
    entrypoint: bool = Field(False, description="At /: `command` holds the arguments of the image's entry point")
    accounts: bool = Field(False, description="At /: the image's accounts count as listed in `users`")

    @model_validator(mode="after")
    def _names_one_image(self) -> Self:
        if is_in_registry(self.source) and not REFERENCE.fullmatch(self.source.removeprefix(TRANSPORT)):
            hint = f"write {TRANSPORT}[REGISTRY/]NAME[:TAG] with the name in lower case"
            raise ValueError(f"{quoted(self.source)} is not the name of an image", hint)
        if is_in_registry(self.source) and self.tag:
            raise ValueError('"tag" chooses among the images of a file', "put the tag in `source`, after a colon")
        return self

    @model_validator(mode="after")
    def _is_root_if_it_gives_defaults(self) -> Self:
        if (self.entrypoint or self.accounts) and self.path != "/":
            raise ValueError('"entrypoint" and "accounts" are for an image at /', "elsewhere it supplies only files")
        return self

    @model_validator(mode="after")
    def _is_writable_if_sized(self) -> Self:
        if self.size and self.mode == "ro":
            raise ValueError('"size" limits what is written, and this image is read-only', "set mode: rw")
        return self


class Ext2Mount(_Mount):
    """A volume: an ext2 image that the fs service reads itself, so that the host's kernel never does."""

    type: Literal["ext2"]
    source: values.HostPath = Field(description="The image's file or block device, relative to the file that states it")
    mode: Literal["ro", "rw"] = Field("ro", description="Read-only or writable")
    cache: values.Size | None = Field(None, description="The most memory for its blocks; 128M, or an eighth of memory")


class PluginMount(_Mount):
    """A file system of your own, served by a program that runs as a confined process."""

    type: Literal["plugin"]
    program: values.HostPath = Field(description="The static program, relative to the file that states it")
    arguments: tuple[values.Word, ...] = Field((), description="What it is started with")
    source: values.HostPath | None = Field(None, description="A file or folder of the host that it finds at /source")
    mode: Literal["ro", "rw"] = Field("ro", description="Read-only, or both the mount and the source are writable")
    host_calls: tuple[values.HostCall, ...] = Field(
        (), fail_fast=True, description="The syscalls that it makes beyond those that every plugin has"
    )

    @model_validator(mode="after")
    def _has_few_arguments(self) -> Self:
        if len(self.arguments) > MAX_PLUGIN_ARGUMENTS:
            raise ValueError(f"a plugin takes at most {MAX_PLUGIN_ARGUMENTS} arguments", "put the rest in its source")
        return self


class ViewMount(_Mount):
    """A read-only file that the policy supplies."""

    type: Literal["view"]
    content: values.Content | None = Field(None, description="The file's text")
    generate: Literal["passwd", "group", "hosts", "cpus"] | None = Field(None, description="Text written at launch")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.content is None) == (self.generate is None):
            raise ValueError('a view takes either "content" or "generate"', 'write content: "" for an empty file')
        return self


class BareMount(_Mount):
    """hidden covers what another mount shows here; proc, sys and dev are the sandbox's own /proc, /sys and /dev."""

    type: Literal["hidden", "proc", "sys", "dev"]


AnyMount = HostMount | TmpfsMount | Ext2Mount | OverlayMount | ImageMount | PluginMount | ViewMount | BareMount


def hide_of(mount: AnyMount) -> tuple[str, ...]:
    return mount.hide if isinstance(mount, HostMount | OverlayMount) else ()


def with_hide(mount: AnyMount, patterns: tuple[str, ...]) -> AnyMount:
    """A mount of a type that takes no patterns stays as it is."""
    return mount.model_copy(update={"hide": patterns}) if isinstance(mount, HostMount | OverlayMount) else mount


def host_paths(mount: AnyMount) -> dict[str, str]:
    """The mount's keys that name a path of the host."""
    if isinstance(mount, ImageMount) and is_in_registry(mount.source):
        return {}
    return {key: path for key in ("source", "program") if (path := getattr(mount, key, None))}


class ArgumentCheck(Section):
    """Holds when the argument, under the mask, compares with the value. All are unsigned and 64 bits wide."""

    index: values.ArgumentIndex = Field(description="Which argument, from 0")
    op: Operator = Field(description="How it compares with the value")
    value: values.ArgumentValue = Field(description="What it is compared with")
    mask: values.ArgumentValue = Field(ALL_BITS, description="The bits of the argument that count; all by default")

    def __str__(self) -> str:
        if self.mask == ALL_BITS:
            return f"arg{self.index} {_SYMBOLS[self.op]} {self.value if self.value < 256 else hex(self.value)}"
        return f"(arg{self.index} & {self.mask:#x}) {_SYMBOLS[self.op]} {self.value:#x}"


class ConditionalSyscall(Section):
    """A syscall, when its arguments pass every check."""

    name: values.SyscallName = Field(description="One syscall")
    args: tuple[ArgumentCheck, ...] = Field(description="One to six checks")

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

    allow: _Selectors | None = Field(None, description='Names and @groups; "@default" if no file sets it')
    block: _Selectors = Field((), description="Names and @groups; beats allow")
    on_violation: OnViolation | None = Field(None, description="errno (default) fails the call; kill ends the sandbox")


class Tap(Section):
    """A tap device that an administrator has made, and the sandbox's place on its network."""

    name: values.TapName = Field(description="The interface on the host")
    addresses: tuple[values.TapAddress, ...] = Field(description="The sandbox's own, such as 192.0.2.2/24")
    gateways: tuple[values.TapHost, ...] = Field((), description="The routers to other networks")
    name_servers: tuple[values.TapHost, ...] = Field((), description="In place of those of the host")

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        tap.check(self.addresses, self.gateways, self.name_servers)
        return self


class Resources(Section):
    """Limits. Memory and CPU time include the services' share."""

    memory: values.Memory | None = Field(None, description="Memory, tmpfs files included, such as 256M")
    cpus: values.Cpus | None = Field(None, description="CPU time per second, such as 1.5")
    pids: values.Tasks | None = Field(None, description="Processes and threads at once")
    nofile: values.OpenFiles | None = Field(None, description="Open files in each process")
    timeout: values.Timeout | None = Field(None, description="How long it may run, such as 10m")


class Scheduling(Section):
    """How the host schedules the sandbox. What is left out stays as the caller has it."""

    policy: kernel_settings.SchedulingPolicy | None = Field(None, description="fifo and rr take the host engine")
    priority: kernel_settings.Priority | None = Field(None, description="A nice value, or 1 to 98 for fifo and rr")
    cpus: kernel_settings.CpuList | None = Field(None, description='The CPUs that it runs on, such as "0-3,8"')
    futex_slots: kernel_settings.FutexSlots | None = Field(None, description="The size of each process's futex hash")


class Tuning(Section):
    """Where a service runs, and how it waits."""

    cpus: kernel_settings.CpuList | None = Field(None, description='The CPUs that it may use, such as 3 or "0-1,4"')
    spin: values.Spin | None = Field(None, description="How long it polls after work before it sleeps, such as 50us")


class Services(Section):
    """Tuning for the processes that serve the workload."""

    fs: Tuning = _empty_section()
    net: Tuning = _empty_section()
    core: Tuning = _empty_section()
    plugins: Tuning = _empty_section()


class Secret(Section):
    """A value that is read at launch and shown at /run/secrets/NAME."""

    file: values.HostPath | None = Field(None, description="The host's file, relative to the file that states it")
    from_env: values.VariableName | None = Field(None, description="The caller's variable, in place of a file")
    env: values.VariableName | None = Field(None, description="A variable of the workload that also gets the value")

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

    secret: values.SecretName = Field(description="A name in `secrets`")
    template: values.Template = Field("{}", description="The text, with {} where the value goes")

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

    host: values.HttpHost = Field(description="NAME[:PORT]; the port is 443 by default, and all but 80 take TLS")
    methods: tuple[values.HttpMethod, ...] | None = Field(None, description="All by default")
    paths: tuple[values.HttpPath, ...] | None = Field(None, description="Patterns such as /v1/*; all by default")
    headers: dict[values.HeaderName, _Word] = Field({}, description="Text or secrets, which the workload never sees")
    ca: values.HostPath | None = Field(None, description="Authorities that verify the server; the host's by default")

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
    """What reaches the sandbox's private loopback, and what leaves it."""

    mode: NetworkMode | None = Field(None, description="none (default); proxy, switch or stack for publish and allow")
    tap: Tap | None = Field(None, description="For mode stack; without one, a NAT service uses the host's sockets")
    publish: tuple[values.Publish, ...] = Field((), description="[HOST_IP:]HOST_PORT:PORT, on 127.0.0.1 by default")
    allow: tuple[values.Allow, ...] = Field((), description="Outgoing TCP: ADDRESS, CIDR, NAME, *.NAME or host, :PORT")
    http: tuple[HttpRule, ...] = Field((), description="Hosts that are reached only through the gateway")
    upstream: values.Upstream | None = Field(None, description="The HTTP proxy that all outgoing TCP goes through")


class Suppression(Section):
    """Silences one lint rule for this file."""

    rule: values.Filled = Field(description="The rule's id")
    reason: values.Filled = Field(description="Why the finding is acceptable")
    source: values.SandboxPath | None = Field(None, description="Only for mounts of this very path of the host")
    expires: values.Date | None = Field(None, description="The last day on which it applies, as YYYY-MM-DD")


class Lint(Section):
    """Settings for `liteshield lint`. Files that extend this one do not inherit them."""

    ignore: tuple[Suppression, ...] = Field((), description="Rules that are silenced")


class Policy(Section):
    """A LiteShield policy."""

    version: values.Version = Field(description="The policy format")
    extends: tuple[values.HostPath, ...] = Field((), description="Presets, or paths relative to this file")
    replace: tuple[Replaceable, ...] = Field((), description="Keys whose inherited entries are dropped")
    engine: Engine | None = Field(None, description="What serves the workload's syscalls")
    command: Command | None = Field(None, description="The program and its arguments")
    workdir: values.SandboxPath | None = Field(None, description="Where the command starts; / by default")
    user: values.User | None = Field(None, description="The name or UID[:GID] that it sees; the caller's by default")
    users: tuple[values.User, ...] = Field((), description="Further users that it may switch to and chown to")
    umask: values.Umask | None = Field(None, description="The workload's, in octal; the caller's by default")
    hostname: values.Hostname | None = Field(None, description="The sandbox's name; liteshield by default")
    environment: dict[values.VariableName, values.Word] = Field({}, description="The workload's only variables")
    secrets: dict[values.SecretName, Secret] = Field({}, description="Values read at launch, by name")
    syscalls: Syscalls = _empty_section()
    filesystem: tuple[Annotated[AnyMount, Field(discriminator="type")], ...] = Field((), description="The mounts")
    network: Network = _empty_section()
    resources: Resources = _empty_section()
    scheduling: Scheduling = _empty_section()
    services: Services = _empty_section()
    capabilities: tuple[kernel_settings.Capability, ...] = Field((), description="The most that it holds (host engine)")
    sysctls: dict[kernel_settings.SysctlName, kernel_settings.SysctlValue] = Field(
        {}, description="Settings of its own network and IPC namespaces (host engine)"
    )
    watch_files: bool | None = Field(None, description="Name refused writes in the host engine too, at a cost in speed")
    lint: Lint = _empty_section()
