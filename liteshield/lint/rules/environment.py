"""Secrets written into a policy. No message holds a value."""

import re
from collections.abc import Iterator

from liteshield.lint.rule import Problem, Subject, rule

_SECRET_NAME = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|CREDENTIALS?|(?:API|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION)_?KEY"
    r"|_(?:PASS|PWD|AUTH))\Z",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s:@]{0,256}:[^/\s@]{1,256}@|-----BEGIN [A-Z ]{0,32}PRIVATE KEY-----"
    r"|\b(?:A[KS]IA[0-9A-Z]{16}|gh[pousr]_[0-9A-Za-z]{30}|github_pat_\w{30}|glpat-[\w-]{20}|xox[abprs]-[\w-]{10}"
    r"|sk[-_][\w-]{20}|eyJ[\w-]{8,256}\.eyJ)"
)
_SWITCHES = ("", "0", "1", "true", "false", "yes", "no", "on", "off", "none")


@rule("secret-in-environment", "error", "A variable in the policy holds a secret")
def secret_in_environment(subject: Subject) -> Iterator[Problem]:
    for name, value in subject.policy.environment.items():
        plain = value.lower() in _SWITCHES or value.startswith(("/", "./"))
        if (_SECRET_NAME.search(name) and not plain) or _SECRET_VALUE.search(value):
            hint = f"move it to `secrets`, as in `secrets: {{NAME: {{file: ./NAME, env: {name}}}}}`"
            yield Problem(f"the variable {name} looks like a secret", hint, subject.policy.variable_origins[name])
