"""A bundle's config.json, as version 1.3 of the runtime specification defines it.

The models hold the settings that can be honoured, and list those that are refused by name. The specification has a
runtime ignore any other property, so that an engine can be newer than its runtime.
"""

import json
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from liteshield.errors import LiteShieldError, Origin, quoted

ORIGIN = Origin.named("config.json")

_MAX_BYTES = 16 << 20
_ELSEWHERE = "leave it out, or run this container with another runtime"
# A container's user has typed these, and has never seen config.json.
_ENGINE_FLAGS = {
    "linux.devices": "--privileged or --device",
    "linux.resources.blockIO": "--blkio-weight or --device-read-bps",
    "linux.resources.memory.disableOOMKiller": "--oom-kill-disable",
    "linux.resources.cpu.realtimeRuntime": "--cpu-rt-runtime",
    "domainname": "--domainname",
}

Id = Annotated[int, Field(ge=0, lt=2**32 - 1)]
Amount = Annotated[int, Field(ge=-1, lt=2**64)]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
AbsolutePath = Annotated[str, Field(pattern=r"^/[^\x00]*$")]


def refusal(setting: str, why: str = "", hint: str = _ELSEWHERE) -> LiteShieldError:
    return LiteShieldError(f"cannot honour {setting}{why and ': '}{why}", hint)


def _asks_nothing(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_asks_nothing, value.values()))
    return value in (None, False, "", [])


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel, defer_build=True)

    unsupported: ClassVar[tuple[str, ...]] = ()

    @model_validator(mode="before")
    @classmethod
    def _leave_out_blank_and_unknown(cls, data: object) -> object:
        """Go writes nulls, zeros and empty structures where nothing is asked for.

        It also reads a name in any case, so "readOnly" confines under runc, and must not pass for unknown here.
        """
        if not isinstance(data, dict):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        defined = {name.casefold() for name in (*known, *cls.unsupported)}
        return {
            key: value
            for key, value in data.items()
            if value is not None and (key in known or (key.casefold() in defined and not _asks_nothing(value)))
        }


class User(Section):
    uid: Id = 0
    gid: Id = 0
    umask: int = Field(0o022, ge=0, le=0o777)
    additional_gids: tuple[Id, ...] = Field((), max_length=1024)


class Capabilities(Section):
    bounding: frozenset[str] = frozenset()
    effective: frozenset[str] = frozenset()
    inheritable: frozenset[str] = frozenset()
    permitted: frozenset[str] = frozenset()
    ambient: frozenset[str] = frozenset()


class Rlimit(Section):
    type: str
    soft: Amount = 0
    hard: Amount = 0


class ConsoleSize(Section):
    height: int = Field(0, ge=0, lt=1 << 16)
    width: int = Field(0, ge=0, lt=1 << 16)


class Process(Section):
    unsupported = ("scheduler", "selinuxLabel", "ioPriority", "execCPUAffinity")

    args: tuple[Text, ...] = Field(min_length=1)
    cwd: AbsolutePath
    env: tuple[Annotated[str, Field(pattern=r"^[^=\x00]+=[^\x00]*$")], ...] = ()
    terminal: bool = False
    console_size: ConsoleSize | None = None
    user: User = Field(default_factory=User)
    capabilities: Capabilities | None = None
    rlimits: tuple[Rlimit, ...] = ()
    no_new_privileges: bool = False
    apparmor_profile: str = ""
    oom_score_adj: int | None = Field(None, ge=-1000, le=1000)


class Root(Section):
    path: Text = Field(min_length=1)
    readonly: bool = False


class Mount(Section):
    unsupported = ("uidMappings", "gidMappings")

    destination: Text
    type: str = ""
    source: Text = ""
    options: tuple[Text, ...] = ()


class Hook(Section):
    path: AbsolutePath
    args: tuple[Text, ...] = ()
    env: tuple[Text, ...] = ()
    timeout: int | None = Field(None, gt=0, lt=1 << 21)


class Hooks(Section):
    unsupported = ("createContainer", "startContainer")

    prestart: tuple[Hook, ...] = ()
    create_runtime: tuple[Hook, ...] = ()
    poststart: tuple[Hook, ...] = ()
    poststop: tuple[Hook, ...] = ()


class Namespace(Section):
    type: Literal["pid", "network", "mount", "ipc", "uts", "user", "cgroup", "time"]
    path: Text = ""


class IdMapping(Section):
    container_id: Id = Field(0, alias="containerID")
    host_id: Id = Field(0, alias="hostID")
    size: int = Field(ge=1)


class Memory(Section):
    unsupported = ("kernel", "kernelTCP", "disableOOMKiller", "checkBeforeUpdate")

    limit: Amount = 0
    reservation: Amount = 0
    swap: Amount = 0
    swappiness: int | None = Field(None, ge=0, le=200)


class Cpu(Section):
    unsupported = ("burst", "realtimeRuntime", "realtimePeriod", "idle")

    shares: Amount = 0
    quota: Amount = 0
    period: Amount = 0
    cpus: Text = ""
    mems: Text = ""


class Pids(Section):
    limit: Amount = 0


class HugePages(Section):
    page_size: str = Field(pattern=r"^[0-9]+[KMG]B$")
    limit: Amount = 0


class DeviceRule(Section):
    """No rule can matter, since the workload reaches no device of the host."""

    allow: bool = False
    type: str = ""
    major: int | None = None
    minor: int | None = None
    access: str = ""


class Resources(Section):
    unsupported = ("blockIO", "network", "rdma")

    devices: tuple[DeviceRule, ...] = ()
    memory: Memory = Field(default_factory=Memory)
    cpu: Cpu = Field(default_factory=Cpu)
    pids: Pids = Field(default_factory=Pids)
    hugepage_limits: tuple[HugePages, ...] = ()
    unified: dict[Annotated[str, Field(pattern=r"^(memory|cpu|cpuset|pids|io|hugetlb)\.[\w.]+$")], Text] = {}


class Linux(Section):
    unsupported = ("devices", "netDevices", "mountLabel", "intelRdt", "memoryPolicy", "personality", "timeOffsets")

    namespaces: tuple[Namespace, ...] = ()
    uid_mappings: tuple[IdMapping, ...] = ()
    gid_mappings: tuple[IdMapping, ...] = ()
    sysctl: dict[Text, Text] = {}
    cgroups_path: Text = ""
    resources: Resources = Field(default_factory=Resources)
    seccomp: dict[str, Any] | None = None
    rootfs_propagation: Literal["", "private", "rprivate", "slave", "rslave", "shared", "rshared"] = ""
    masked_paths: tuple[AbsolutePath, ...] = ()
    readonly_paths: tuple[AbsolutePath, ...] = ()

    def namespace(self, kind: str) -> Namespace | None:
        return next((each for each in self.namespaces if each.type == kind), None)


class Config(Section):
    unsupported = ("domainname", "vm")

    oci_version: str = Field(pattern=r"^1\.")
    root: Root
    process: Process
    hostname: Text = Field("", max_length=64)
    mounts: tuple[Mount, ...] = ()
    hooks: Hooks = Field(default_factory=Hooks)
    annotations: dict[str, str] = {}
    linux: Linux = Field(default_factory=Linux)


_Model = TypeVar("_Model", bound=Section)


def read_config(bundle: Path) -> Config:
    path = bundle / "config.json"
    try:
        with open(path, "rb") as file:
            document = json.loads(file.read(_MAX_BYTES))
    except OSError as error:
        raise LiteShieldError(f"cannot read {path}: {error.strerror}", "give --bundle an OCI bundle") from error
    except (ValueError, RecursionError) as error:
        raise LiteShieldError(f"{path} is not JSON of up to 16 MiB: {error}") from error
    return parse(Config, document)


def parse(model: type[_Model], document: object, *location: str) -> _Model:
    """`location` is where config.json has such a section."""
    try:
        return model.model_validate(document)
    except RecursionError as error:
        raise LiteShieldError("the configuration is nested too deeply") from error
    except ValidationError as error:
        problems = [(_spell(*location, *each["loc"]), each) for each in error.errors()]
    for name, problem in problems:
        if problem["type"] == "literal_error":
            raise refusal(name, f"it is {quoted(str(problem['input']))}")
    if unknown := [name for name, problem in problems if problem["type"] == "extra_forbidden"]:
        flags = next(filter(None, map(_ENGINE_FLAGS.get, unknown[:10])), None)
        raise refusal(", ".join(unknown[:10]), f"it comes from a flag such as {flags}" if flags else "")
    name, problem = problems[0]
    raise LiteShieldError(f"{name or 'the configuration'} is not valid: {problem['msg']}")


def _spell(*steps: str | int) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
