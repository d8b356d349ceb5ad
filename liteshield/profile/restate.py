"""Turns a merged policy back into one file's worth: what it says beyond the files that it extends."""

import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from liteshield.policy.merging import MergedPolicy
from liteshield.policy.models import HttpRule, Secret
from liteshield.policy.mount_models import AnyMount, host_paths
from liteshield.policy.root_image import root_image


def restate(
    policy: MergedPolicy, extends: Sequence[str], inherited: MergedPolicy, folder: str, relative: Collection[str]
) -> dict[str, Any]:
    """Data for a file in `folder`. `inherited` is what `extends` gives; the sources in `relative` are written so."""
    replaced: list[str] = []

    def own(key: str, wanted: Mapping[Any, object], given: Mapping[Any, object], valued: bool = False) -> list[Any]:
        if not given.keys() <= wanted.keys():
            replaced.append(key)
            return list(wanted)
        return [item for item in wanted if item not in given or (valued and wanted[item] != given[item])]

    def scalar(name: str) -> object:
        return None if getattr(policy, name) == getattr(inherited, name) else getattr(policy, name)

    def section(key: str) -> dict[str, Any]:
        wanted, given = ({name: entry[0] for name, entry in getattr(each, key).items()} for each in (policy, inherited))
        return {name: wanted[name] for name in own(key, wanted, given, valued=True)}

    # Presets that are extended together each add to PATH, so no single one's value is to be restated.
    by_presets = [{name for name, at in each.variable_origins.items() if at.preset} for each in (policy, inherited)]
    given = {**inherited.environment, **{name: policy.environment[name] for name in set.intersection(*by_presets)}}
    variables = own("environment", policy.environment, given, valued=True)
    allow = own("syscalls.allow", policy.allow, inherited.allow)
    if inherited.allow_origin and not policy.allow_origin and "syscalls.allow" not in replaced:
        replaced.append("syscalls.allow")
    if inherited.tap and not policy.tap:
        replaced.append("network.tap")
    if inherited.upstream and not policy.upstream:
        replaced.append("network.upstream")
    http, inherited_http = ([rule for rule, _ in each.http] for each in (policy, inherited))
    if http[: len(inherited_http)] == inherited_http:
        del http[: len(inherited_http)]
    else:
        replaced.append("network.http")
    states_allow = policy.allow_origin and (allow or not inherited.allow_origin or "syscalls.allow" in replaced)
    return {
        "extends": extends,
        **{name: scalar(name) for name in ("engine", "command", "workdir", "user", "hostname", "umask")},
        **({"workdir": "/"} if _overrules_workdir(policy) else {}),
        "users": own("users", policy.users, inherited.users),
        "environment": {name: policy.environment[name] for name in variables},
        "syscalls": {
            "allow": allow if states_allow else None,
            "block": own("syscalls.block", policy.block, inherited.block),
            "on_violation": scalar("on_violation"),
        },
        "filesystem": [_mount_from(folder, mount, relative) for mount in section("filesystem").values()],
        "network": {
            "mode": scalar("network_mode"),
            "tap": scalar("tap"),
            "publish": own("network.publish", policy.publish, inherited.publish),
            "allow": own("network.allow", policy.egress, inherited.egress),
            "http": [_http_rule_from(folder, rule, relative) for rule in http],
            "upstream": scalar("upstream"),
        },
        "resources": section("resources"),
        "secrets": {name: _secret_from(folder, secret, relative) for name, secret in section("secrets").items()},
        "scheduling": section("scheduling"),
        "services": _nested(section("services")),
        "capabilities": own("capabilities", policy.capabilities, inherited.capabilities),
        "sysctls": section("sysctls"),
        "watch_files": scalar("watch_files"),
        "replace": replaced,
    }


def _overrules_workdir(policy: MergedPolicy) -> bool:
    """Left out, the image would choose another."""
    return policy.states_workdir and policy.workdir == "/" and bool(root_image(policy.filesystem))


def relative_path(path: str, folder: str) -> str:
    """Always with a leading dot, so that it is never taken for a preset or for "~"."""
    way = os.path.relpath(path, os.path.realpath(folder))
    return way if way.partition("/")[0] in (".", "..") else f"./{way}"


def _mount_from(folder: str, mount: AnyMount, relative: Collection[str]) -> AnyMount:
    moved = {key: relative_path(path, folder) for key, path in host_paths(mount).items() if path in relative}
    return mount.model_copy(update=moved)


def _nested(settings: Mapping[str, object]) -> dict[str, dict[str, object]]:
    services: dict[str, dict[str, object]] = {}
    for name, value in settings.items():
        service, key = name.split(".")
        services.setdefault(service, {})[key] = value
    return services


def _http_rule_from(folder: str, rule: HttpRule, relative: Collection[str]) -> HttpRule:
    return rule.model_copy(update={"ca": relative_path(rule.ca, folder)}) if rule.ca and rule.ca in relative else rule


def _secret_from(folder: str, secret: Secret, relative: Collection[str]) -> Secret:
    if secret.file and secret.file in relative:
        return secret.model_copy(update={"file": relative_path(secret.file, folder)})
    return secret
