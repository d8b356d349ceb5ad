"""Compares secrets by what they read on the host, whatever they are called inside."""

from collections.abc import Iterator

from liteshield.compiler.plan import Plan, Secret
from liteshield.review.compare.change import Change, Gain
from liteshield.system import host_facts


def source_of(secret: Secret) -> str:
    return f"{secret.kind} {host_facts.real_path(secret.source) if secret.kind == 'file' else secret.source}"


def secret_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    known = set(map(source_of, old.secrets))
    for secret in new.secrets:
        if source_of(secret) not in known:
            yield Gain("secrets", f"reading the host's {source_of(secret)} as the secret {secret.name}", secret.origin)


def secret_changes(old: Plan, new: Plan) -> Iterator[Change]:
    """Where the values that both plans read appear."""
    before, after = ({(each.name, source_of(each), each.variable) for each in plan.secrets} for plan in (old, new))
    common = {source for _, source, _ in before} & {source for _, source, _ in after}
    for name in sorted({name for name, source, _ in before ^ after if source in common}):
        yield Change("change", "secrets", f"{name} has another name, source or variable")
