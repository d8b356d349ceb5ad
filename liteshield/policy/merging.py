"""Merges layers into one policy with its defaults filled in. Each entry keeps the origin that a denial will cite."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from liteshield.errors import Origin
from liteshield.policy.destinations import Destination
from liteshield.policy.layer import Layer
from liteshield.policy.models import CommandWord, Engine, HttpRule, NetworkMode, OnViolation, Secret, SyscallEntry, Tap
from liteshield.policy.mount_models import AnyMount, hide_of, with_hide
from liteshield.policy.patterns import joined_patterns
from liteshield.policy.preset_files import without_replaced_files
from liteshield.policy.root_image import yield_to_image
from liteshield.policy.values import PublishedPort

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


@dataclass(frozen=True)
class MergedPolicy:
    """What a policy says once `extends` and `replace` are applied. Mount sources are absolute."""

    engine: Engine = "userspace"
    command: tuple[CommandWord, ...] = ()
    workdir: str = "/"
    hostname: str = "liteshield"
    umask: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    allow: Mapping[SyscallEntry, Origin] = field(default_factory=dict)
    allow_origin: Origin | None = None
    """The last `allow` key. With none, "@default" is allowed."""
    block: Mapping[SyscallEntry, Origin] = field(default_factory=dict)
    on_violation: OnViolation = "errno"
    filesystem: Mapping[str, tuple[AnyMount, Origin]] = field(default_factory=dict)
    network_mode: NetworkMode = "none"
    network_origin: Origin | None = None
    tap: Tap | None = None
    tap_origin: Origin | None = None
    publish: Mapping[PublishedPort, Origin] = field(default_factory=dict)
    egress: Mapping[Destination, Origin] = field(default_factory=dict)
    http: tuple[tuple[HttpRule, Origin], ...] = ()
    upstream: str | None = None
    upstream_origin: Origin | None = None
    command_origin: Origin | None = None
    variable_origins: Mapping[str, Origin] = field(default_factory=dict)
    resources: Mapping[str, tuple[float, Origin]] = field(default_factory=dict)
    secrets: Mapping[str, tuple[Secret, Origin]] = field(default_factory=dict)
    user: str | None = None
    user_origin: Origin | None = None
    users: Mapping[str, Origin] = field(default_factory=dict)
    states_workdir: bool = False
    capabilities: Mapping[str, Origin] = field(default_factory=dict)
    sysctls: Mapping[str, tuple[str, Origin]] = field(default_factory=dict)
    scheduling: Mapping[str, tuple[object, Origin]] = field(default_factory=dict)
    watch_files: bool = False
    services: Mapping[str, tuple[str, Origin]] = field(default_factory=dict)
    """By keys such as "fs.spin"."""


def merge(layers: Iterable[Layer]) -> MergedPolicy:
    merged = MergedPolicy()
    for layer in layers:
        merged = _apply(merged, layer)
    return yield_to_image(merged)


def _apply(earlier: MergedPolicy, layer: Layer) -> MergedPolicy:
    policy = layer.policy

    def joined(key: str, inherited: Mapping[_Key, _Value], own: Mapping[_Key, _Value]) -> Mapping[_Key, _Value]:
        return own if key in policy.replace else {**inherited, **own}

    def united(key: str, inherited: Mapping[_Key, Origin], own: Iterable[_Key]) -> Mapping[_Key, Origin]:
        return joined(key, inherited, {item: layer.origin(*key.split("."), index) for index, item in enumerate(own)})

    allow_origin = None if "syscalls.allow" in policy.replace else earlier.allow_origin
    if policy.syscalls.allow is not None:
        allow_origin = layer.document.key_origin(["syscalls", "allow"])
    variables = {name: layer.document.key_origin(["environment", name]) for name in policy.environment}
    mounts = _mounts(layer, {} if "filesystem" in policy.replace else earlier.filesystem)
    return MergedPolicy(
        engine=policy.engine or earlier.engine,
        command=earlier.command if policy.command is None else policy.command,
        workdir=policy.workdir or earlier.workdir,
        states_workdir=bool(policy.workdir) or earlier.states_workdir,
        hostname=policy.hostname or earlier.hostname,
        umask=policy.umask or earlier.umask,
        environment=joined("environment", earlier.environment, policy.environment),
        allow=united("syscalls.allow", earlier.allow, policy.syscalls.allow or ()),
        allow_origin=allow_origin,
        block=united("syscalls.block", earlier.block, policy.syscalls.block),
        on_violation=policy.syscalls.on_violation or earlier.on_violation,
        filesystem=joined("filesystem", without_replaced_files(earlier.filesystem, mounts), mounts),
        network_mode=policy.network.mode or earlier.network_mode,
        network_origin=layer.origin("network", "mode") if policy.network.mode else earlier.network_origin,
        tap=policy.network.tap or (None if "network.tap" in policy.replace else earlier.tap),
        tap_origin=layer.document.key_origin(["network", "tap"]) if policy.network.tap else earlier.tap_origin,
        publish=united("network.publish", earlier.publish, policy.network.publish),
        egress=united("network.allow", earlier.egress, policy.network.allow),
        http=joined_http_rules(() if "network.http" in policy.replace else earlier.http, _http_rules(layer)),
        upstream=policy.network.upstream or (None if "network.upstream" in policy.replace else earlier.upstream),
        upstream_origin=layer.origin("network", "upstream") if policy.network.upstream else earlier.upstream_origin,
        command_origin=earlier.command_origin if policy.command is None else layer.document.key_origin(["command"]),
        variable_origins=joined("environment", earlier.variable_origins, variables),
        resources=joined("resources", earlier.resources, _limits(layer)),
        secrets=joined("secrets", earlier.secrets, _secrets(layer)),
        user=policy.user or earlier.user,
        user_origin=layer.origin("user") if policy.user else earlier.user_origin,
        users=united("users", earlier.users, policy.users),
        capabilities=united("capabilities", earlier.capabilities, policy.capabilities),
        sysctls=joined("sysctls", earlier.sysctls, _sysctls(layer)),
        scheduling=joined("scheduling", earlier.scheduling, _scheduling(layer)),
        services=joined("services", earlier.services, _services(layer)),
        watch_files=earlier.watch_files if policy.watch_files is None else policy.watch_files,
    )


def joined_http_rules(*lists: Iterable[tuple[HttpRule, Origin]]) -> tuple[tuple[HttpRule, Origin], ...]:
    """A rule that is stated again keeps its last place, since the last one to set a header wins."""
    entries = [entry for rules in lists for entry in rules]
    rules = [rule for rule, _ in entries]
    return tuple(entry for index, entry in enumerate(entries) if entry[0] not in rules[index + 1 :])


def _http_rules(layer: Layer) -> Iterator[tuple[HttpRule, Origin]]:
    for index, rule in enumerate(layer.policy.network.http):
        origin = layer.origin("network", "http", index)
        yield rule.model_copy(update={"ca": rule.ca and layer.absolute(rule.ca, origin)}), origin


def _limits(layer: Layer) -> dict[str, tuple[float, Origin]]:
    return {name: (amount, layer.origin("resources", name)) for name, amount in layer.policy.resources if amount}


def _sysctls(layer: Layer) -> dict[str, tuple[str, Origin]]:
    stated = layer.policy.sysctls.items()
    return {name: (value, layer.document.key_origin(["sysctls", name])) for name, value in stated}


def _scheduling(layer: Layer) -> dict[str, tuple[object, Origin]]:
    stated = layer.policy.scheduling
    return {name: (value, layer.origin("scheduling", name)) for name, value in stated if value is not None}


def _services(layer: Layer) -> dict[str, tuple[str, Origin]]:
    return {
        f"{service}.{key}": (value, layer.origin("services", service, key))
        for service, tuning in layer.policy.services
        for key, value in tuning
        if value is not None
    }


def _secrets(layer: Layer) -> dict[str, tuple[Secret, Origin]]:
    secrets = {}
    for name, secret in layer.policy.secrets.items():
        origin = layer.document.key_origin(["secrets", name])
        file = secret.file and layer.absolute(secret.file, origin)
        secrets[name] = secret.model_copy(update={"file": file}), origin
    return secrets


def _mounts(layer: Layer, inherited: Mapping[str, tuple[AnyMount, Origin]]) -> dict[str, tuple[AnyMount, Origin]]:
    """Like a `hidden` entry, patterns outlast the mount that they were stated for."""
    mounts = dict(layer.mounts)
    for path in mounts.keys() & inherited.keys():
        if patterns := hide_of(inherited[path][0]):
            mount, origin = mounts[path]
            mounts[path] = with_hide(mount, joined_patterns(patterns, hide_of(mount))), origin
    return mounts
