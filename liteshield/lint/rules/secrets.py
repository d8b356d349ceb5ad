"""Secrets that the workload could tamper with."""

import os
from collections.abc import Iterator

from liteshield.compiler.tree import moved, within
from liteshield.lint.rule import Problem, Subject, rule


@rule("writable-secret", "warning", "The workload can write to the file that a secret is read from")
def writable_secret(subject: Subject) -> Iterator[Problem]:
    """It could leave a link there, and be given any file of the host at its next launch."""
    writable = [mount for mount in subject.plan.mounts if mount.writes_host]
    for secret in (secret for secret in subject.plan.secrets if secret.kind == "file"):
        name = os.path.join(os.path.realpath(os.path.dirname(secret.source)), os.path.basename(secret.source))
        for mount in writable:
            folder = os.path.realpath(mount.data)
            is_shown = mount.type == "plugin" or subject.tree.covering(moved(name, folder, mount.path)) is mount
            if within(name, folder) and is_shown:
                hint = "keep the file outside writable mounts, or cover it with type: hidden"
                yield Problem(f"the secret {secret.name} can be replaced through {mount.path}", hint, secret.origin)
