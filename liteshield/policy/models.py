"""What one policy file may say. `None` means that the file leaves a key to those it extends."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from liteshield.policy import values
from liteshield.policy.document import Null

Engine = Literal["userspace"]
NetworkMode = Literal["none", "proxy"]
OnViolation = Literal["errno", "kill"]
Replaceable = Literal["environment", "filesystem", "network.publish", "syscalls.allow", "syscalls.block"]

# Each unknown name costs a search for a close one, so a list stops at its first.
_Selectors = Annotated[tuple[values.SyscallSelector, ...], Field(fail_fast=True)]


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


class _Mount(Section):
    path: values.SandboxPath = Field(description="Where it appears inside the sandbox")


class HostMount(_Mount):
    """A file or folder of the host."""

    type: Literal["host"]
    source: values.HostPath = Field(description="The host's path, relative to the file that states it")
    mode: Literal["ro", "rw"] = Field("ro", description="Read-only or writable")
    consistency: Literal["strict", "cached"] = Field(
        "strict", description="strict sees outside changes at once; cached assumes that there are none"
    )
    access: Literal["direct", "delegated"] = Field(
        "direct", description="direct may hand the guest an open file; delegated sends all I/O through the service"
    )
    optional: bool = Field(False, description="Skip the mount if the source is missing")


class TmpfsMount(_Mount):
    """A private, writable folder in memory."""

    type: Literal["tmpfs"]
    size: values.Size | None = Field(None, description="The most that it holds, such as 64M")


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
    """hidden covers what another mount shows here; proc and dev are the sandbox's own /proc and /dev."""

    type: Literal["hidden", "proc", "dev"]


AnyMount = HostMount | TmpfsMount | ViewMount | BareMount


class Syscalls(Section):
    """Which syscalls the workload may make."""

    needs_value = ("allow",)

    allow: _Selectors | None = Field(None, description='Names and @groups; "@default" if no file sets it')
    block: _Selectors = Field((), description="Names and @groups; beats allow")
    on_violation: OnViolation | None = Field(None, description="errno (default) fails the call; kill ends the sandbox")


class Network(Section):
    """What reaches the sandbox's private loopback."""

    mode: NetworkMode | None = Field(None, description="none (default), or proxy to publish ports")
    publish: tuple[values.Publish, ...] = Field((), description="[HOST_IP:]HOST_PORT:PORT, on 127.0.0.1 by default")


class Policy(Section):
    """A LiteShield policy."""

    version: values.Version = Field(description="The policy format")
    extends: tuple[values.HostPath, ...] = Field((), description="Presets, or paths relative to this file")
    replace: tuple[Replaceable, ...] = Field((), description="Keys whose inherited entries are dropped")
    engine: Engine | None = Field(None, description="What serves the workload's syscalls")
    command: tuple[values.Word, ...] | None = Field(None, description="The program and its arguments")
    workdir: values.SandboxPath | None = Field(None, description="Where the command starts; / by default")
    hostname: values.Hostname | None = Field(None, description="The sandbox's name; liteshield by default")
    environment: dict[values.VariableName, values.Word] = Field({}, description="The workload's only variables")
    syscalls: Syscalls = Field(default_factory=Syscalls)
    filesystem: tuple[Annotated[AnyMount, Field(discriminator="type")], ...] = Field((), description="The mounts")
    network: Network = Field(default_factory=Network)
