"""Finds a container's policy.

Whoever writes a pod or an image chooses its annotations. So an annotation is only ever a name in the administrator's
directory, and a policy only narrows what the bundle grants: it brings no file or secret of the host.
"""

import os
from collections.abc import Mapping
from dataclasses import replace

from liteshield.compiler.network import refuse_intermediaries
from liteshield.errors import LiteShieldError, quoted
from liteshield.policy.loader import load_policy
from liteshield.policy.merging import MergedPolicy
from liteshield.policy.names import parse_name

ANNOTATION = "io.liteshield.policy"
PRESET = "container"

_DEFAULT = "default"
_NARROWING_MOUNTS = ("hidden", "tmpfs", "view", "proc", "sys", "dev")


def choose_policy(annotations: Mapping[str, str], directory: str) -> MergedPolicy:
    for key in annotations:
        if key.lower().startswith("io.liteshield.") and key != ANNOTATION:
            raise LiteShieldError(f"unknown annotation {quoted(key)}", f"the only one is {ANNOTATION}")
    name = annotations.get(ANNOTATION, _DEFAULT)
    try:
        path = os.path.join(directory, f"{parse_name(name)}.yaml")
    except ValueError:
        hint = f"give the name of a file in {directory}, without .yaml"
        raise LiteShieldError(f"{ANNOTATION} is {quoted(name)}, which is not a policy's name", hint) from None
    try:
        os.lstat(path)
    except FileNotFoundError:
        if name != _DEFAULT:
            hint = f"have the administrator put it at {path}, or give liteshield-oci another folder with --policies"
            raise LiteShieldError(f"{ANNOTATION} names {quoted(name)}, and there is no such policy", hint) from None
        return load_policy(PRESET)
    return narrowing(load_policy(path))


def narrowing(policy: MergedPolicy) -> MergedPolicy:
    """What presets give in place of an image is dropped, so that a recorded policy can be used."""
    if policy.engine != "userspace":
        raise LiteShieldError(f"a container cannot use the engine {policy.engine}", "leave `engine` out")
    if policy.tap:
        raise LiteShieldError("a container's policy cannot name a tap", "leave it out", policy.tap_origin)
    refuse_intermediaries(policy)
    for _, origin in policy.secrets.values():
        hint = "give the container its secrets through Podman or Kubernetes"
        raise LiteShieldError("a container's policy cannot hold secrets", hint, origin)
    mounts = {path: entry for path, entry in policy.filesystem.items() if not entry[1].preset}
    for mount, origin in mounts.values():
        if mount.type not in _NARROWING_MOUNTS:
            hint = "make it a volume of the container; `replace: [filesystem]` drops inherited mounts"
            raise LiteShieldError("a container's policy cannot mount the host's files", hint, origin)
    variables = {name: at for name, at in policy.variable_origins.items() if not at.preset}
    environment = {name: policy.environment[name] for name in variables}
    return replace(policy, filesystem=mounts, environment=environment, variable_origins=variables)
