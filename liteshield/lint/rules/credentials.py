"""Credentials written into a policy, which is read by more people than a secret is. No message holds a value."""

import re
from collections.abc import Iterator, Sequence

from liteshield.errors import Origin
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.command import with_gaps
from liteshield.policy.composition_models import WorkloadPolicy
from liteshield.policy.credentials import find_credentials, holds_credential
from liteshield.policy.models import CommandWord
from liteshield.policy.mount_models import PluginMount, ViewMount

# Its "passwd: files" names a database.
_NAME_SERVICES = "/etc/nsswitch.conf"
# Packaged files show sample passwords in their comments.
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")


@rule("secret-in-environment", "error", "A variable in the policy holds a secret")
def secret_in_environment(subject: Subject) -> Iterator[Problem]:
    """It is known by a name that ends in `PASSWORD`, `TOKEN`, `API_KEY` or the like, unless the value is a path or a
    switch, or by its shape: a URL with a password, a private key or a well-known token.
    """
    # A program may insist on a key that the gateway replaces, so under such a name only a real one counts.
    kept_outside = {secret.source for secret in subject.plan.all_secrets if secret not in subject.plan.secrets}
    for name, value in subject.policy.environment.items():
        if holds_credential("" if name in kept_outside else name, value):
            hint = f"move it to `secrets`, as in `secrets: {{NAME: {{file: ./NAME, env: {name}}}}}`"
            yield Problem(f"the variable {name} looks like a secret", hint, subject.policy.variable_origins[name])


@rule("secret-in-command", "error", "An argument of the command, a health check or a plugin holds a secret")
def secret_in_command(subject: Subject) -> Iterator[Problem]:
    """It is known by an option such as `--password`, by a tool's own form such as mysql's `-pX`, or by its shape."""
    yield from _in_words(subject.policy.command, "the command", subject.policy.command_origin)
    own = subject.layer.policy
    if isinstance(own, WorkloadPolicy) and own.healthcheck and own.healthcheck.command:
        origin = subject.layer.origin("healthcheck", "command")
        yield from _in_words(own.healthcheck.command, "the health check", origin)
    for mount, origin in subject.policy.filesystem.values():
        if isinstance(mount, PluginMount):
            for problem in _in_words((mount.program, *mount.arguments), f"the plugin at {mount.path}", origin):
                yield problem._replace(hint="have the plugin read it from a file in its `source`")


def _in_words(command: Sequence[CommandWord], owner: str, origin: Origin | None) -> Iterator[Problem]:
    words = [with_gaps(word) for word in command]
    for position, start, end, _ in find_credentials(words):
        is_whole = end - start == len(words[position])
        example = "`{secret: NAME}`" if is_whole else '`{secret: NAME, template: "..."}`, with {} for the value'
        hint = f"move it to `secrets`, and write the argument as {example}"
        yield Problem(f"argument {position} of {owner} looks like it holds a secret", hint, origin)


@rule("secret-in-header", "error", "A header of network.http holds a secret as plain text")
def secret_in_header(subject: Subject) -> Iterator[Problem]:
    """Any plain text as `Authorization` counts."""
    for each in subject.plan.request_rules:
        for name, value in each.headers:
            if isinstance(value, str) and (name.lower() == "authorization" or holds_credential(name, value)):
                hint = 'move it to `secrets`, and write the value as `{secret: NAME, template: "Bearer {}"}`'
                yield Problem(f"the header {name} for {each.host} looks like a secret", hint, each.origin)


@rule("secret-in-view", "warning", "A view's content holds a secret")
def secret_in_view(subject: Subject) -> Iterator[Problem]:
    for mount, origin in subject.policy.filesystem.values():
        if not isinstance(mount, ViewMount) or mount.path == _NAME_SERVICES:
            continue
        if holds_credential("", _COMMENT.sub("", mount.content or "")):
            hint = "move the file to `secrets`, which shows it in /run/secrets, or mount it with type: host"
            yield Problem(f"the view {mount.path} looks like it holds a secret", hint, origin)
