"""What an entry of a policy's `filesystem` may say, for each type of mount."""

from typing import Literal, Self

from pydantic import Field, model_validator

from liteshield.errors import quoted
from liteshield.policy import values
from liteshield.policy.image_names import REFERENCE, TRANSPORT, is_in_registry
from liteshield.policy.section import Section

MAX_PLUGIN_ARGUMENTS = 64


class _Mount(Section):
    path: values.SandboxPath = Field(description="The absolute path at which it appears inside the sandbox.")


class HostMount(_Mount):
    """A file or folder of the host."""

    type: Literal["host"]
    source: values.HostPath = Field(
        description="The host's file or folder. A relative path starts at the file that states it."
    )
    mode: Literal["ro", "rw"] = Field("ro", description="`ro` is read-only, and `rw` is writable.")
    consistency: Literal["strict", "cached"] = Field(
        "strict",
        description="With `strict`, the host's changes show at once. `cached` makes lookups faster on a read-only "
        "mount, and shows changes at the next `exec` or within 50 ms.",
    )
    access: Literal["direct", "delegated"] = Field(
        "direct",
        description="With `direct`, the workload may be handed an open file. With `delegated`, every read and write "
        "goes through the fs service.",
    )
    optional: bool = Field(
        False,
        description="Skips the mount if its source is missing or out of the caller's reach. Otherwise that stops the "
        "launch.",
    )
    sockets: bool = Field(
        False,
        description="Lets the workload connect to the host's Unix sockets here. With `mode: rw`, the host can also "
        "connect to those that the workload binds.",
    )
    exclusive: bool = Field(
        False,
        description="Keeps every other sandbox from mounting the source for writing while this one runs. It needs "
        "`mode: rw`.",
    )
    create: bool = Field(
        False,
        description="Makes a missing source at launch, as a folder. It goes to `--host-user`, or to `user` if root "
        "starts the sandbox and the mount is writable.",
    )
    hide: tuple[values.HidePattern, ...] = Field(
        (), description="Patterns for files that are hidden, in the syntax of .gitignore."
    )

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
    size: values.Size | None = Field(
        None,
        description="The most that it holds, in bytes or as in `64M`, `64MiB` or `1.5G`. All units are powers of "
        "1,024.",
    )


class OverlayMount(_Mount):
    """A writable copy of a folder of the host, which itself never changes."""

    type: Literal["overlay"]
    source: values.HostPath = Field(description="The host's folder. A relative path starts at the file that states it.")
    size: values.Size | None = Field(
        None, description="The most that may be written, as in `1G`. Beyond it, a write fails with ENOSPC."
    )
    hide: tuple[values.HidePattern, ...] = Field(
        (), description="Patterns for files that are hidden, in the syntax of .gitignore."
    )


class ImageMount(_Mount):
    """The files of a container image. At /, it also gives the command, variables, workdir and user their defaults."""

    type: Literal["image"]
    source: values.HostPath = Field(
        description="An OCI layout, an OCI or docker archive, or `docker://NAME[:TAG]` for an image in a registry."
    )
    tag: values.Filled | None = Field(
        None,
        description="Chooses among the images of a file or folder, as in `3.19` or `alpine:3.19`. The default is the "
        "only image, or `latest`.",
    )
    mode: Literal["ro", "rw"] = Field("ro", description="`ro` is read-only. `rw` lays an overlay over the image.")
    size: values.Size | None = Field(None, description="With `mode: rw`, the most that may be written, as in `1G`.")
    entrypoint: bool = Field(
        False,
        description="For an image at `/`: keeps its entry point, so that `command` replaces only `Cmd`, as in Docker. "
        "Health checks and `exec` do not go through it.",
    )
    accounts: bool = Field(
        False, description="For an image at `/`: the accounts in its `/etc/passwd` count as listed in `users`."
    )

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
    source: values.HostPath = Field(
        description="The volume's file or block device. A relative path starts at the file that states it."
    )
    mode: Literal["ro", "rw"] = Field(
        "ro", description="`ro` never changes the volume, even in an audit. `rw` is writable."
    )
    cache: values.Size | None = Field(
        None,
        description="The most memory for its blocks. The default is 128M, or an eighth of `resources.memory` if that "
        "is less.",
    )


class PluginMount(_Mount):
    """A file system of your own, served by a program that runs as a confined process."""

    type: Literal["plugin"]
    program: values.HostPath = Field(
        description="The static program. A relative path starts at the file that states it."
    )
    arguments: tuple[values.Word, ...] = Field((), description="Up to 64 arguments for the program.")
    source: values.HostPath | None = Field(
        None, description="A file or folder of the host, which the program finds at `/source`."
    )
    mode: Literal["ro", "rw"] = Field("ro", description="`rw` makes both the mount and the source writable.")
    host_calls: tuple[values.HostCall, ...] = Field(
        (), fail_fast=True, description="The syscalls that the program makes, beyond those that every plugin has."
    )

    @model_validator(mode="after")
    def _has_few_arguments(self) -> Self:
        if len(self.arguments) > MAX_PLUGIN_ARGUMENTS:
            raise ValueError(f"a plugin takes at most {MAX_PLUGIN_ARGUMENTS} arguments", "put the rest in its source")
        return self


class ViewMount(_Mount):
    """A read-only file that the policy supplies."""

    type: Literal["view"]
    content: values.Content | None = Field(None, description="The file's text.")
    generate: Literal["passwd", "group", "hosts", "cpus"] | None = Field(
        None,
        description="In place of `content`: `passwd`, `group`, `hosts` or `cpus`, whose text is written at launch.",
    )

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
