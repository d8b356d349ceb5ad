"""Secrets that the workload should not be given, or could tamper with."""

import os
from collections.abc import Iterator

from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.host_paths import private_content


@rule("sensitive-secret", "error", "A secret is read from a file that belongs to the host or to a person")
def sensitive_secret(subject: Subject) -> Iterator[Problem]:
    """Examples are `/etc/shadow` and SSH keys. One site's TLS key is fine."""
    for secret in (secret for secret in subject.plan.all_secrets if secret.kind == "file"):
        for source in (secret.source, os.path.realpath(secret.source)):
            if content := private_content(source):
                hint = "make a credential for this workload alone, and keep it in a file of its own"
                yield Problem(f"the secret {secret.name} is the host's {source}, with {content}", hint, secret.origin)
                break


@rule("writable-secret", "warning", "The workload can write to the file that a secret is read from")
def writable_secret(subject: Subject) -> Iterator[Problem]:
    """It could leave a link there, and be given any file of the host at its next launch."""
    writable = [mount for mount in subject.plan.mounts if mount.writes_host]
    for secret in (secret for secret in subject.plan.all_secrets if secret.kind == "file"):
        name = os.path.join(os.path.realpath(os.path.dirname(secret.source)), os.path.basename(secret.source))
        for mount in writable:
            if subject.tree.exposes(mount, os.path.realpath(mount.data), name):
                hint = "keep the file outside writable mounts, or cover it with type: hidden"
                yield Problem(f"the secret {secret.name} can be replaced through {mount.path}", hint, secret.origin)
