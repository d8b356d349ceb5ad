"""Secrets written into a policy. No message holds a value."""

from collections.abc import Iterator

from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.credentials import holds_credential


@rule("secret-in-environment", "error", "A variable in the policy holds a secret")
def secret_in_environment(subject: Subject) -> Iterator[Problem]:
    for name, value in subject.policy.environment.items():
        if holds_credential(name, value):
            hint = f"move it to `secrets`, as in `secrets: {{NAME: {{file: ./NAME, env: {name}}}}}`"
            yield Problem(f"the variable {name} looks like a secret", hint, subject.policy.variable_origins[name])
