"""Lists a policy's secrets, and checks that nothing else claims their paths and variables. No value is read here."""

from liteshield.compiler.plan import Secret
from liteshield.errors import LiteShieldError
from liteshield.policy.command import require_secrets
from liteshield.policy.merging import MergedPolicy
from liteshield.system.paths import within


def plan_secrets(policy: MergedPolicy) -> tuple[Secret, ...]:
    require_secrets(policy.command, policy.secrets, policy.command_origin)
    secrets = tuple(
        Secret(name, "file" if stated.file else "variable", stated.file or stated.from_env or "", stated.env, origin)
        for name, (stated, origin) in sorted(policy.secrets.items())
    )
    variables = dict(policy.variable_origins)
    for secret in secrets:
        for path, (mount, origin) in policy.filesystem.items():
            if within(path, secret.path) or (mount.type == "view" and within(secret.path, path)):
                message = f"the secret at {secret.path} collides with the mount at {path} ({origin})"
                raise LiteShieldError(message, "rename the secret, or move the mount", secret.origin)
        if secret.variable in variables:
            message = f"the variable {secret.variable} is already set ({variables[secret.variable]})"
            raise LiteShieldError(message, "remove one of the two", secret.origin)
        if secret.variable:
            variables[secret.variable] = secret.origin
    return secrets
