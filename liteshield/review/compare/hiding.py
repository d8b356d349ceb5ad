"""Compares `hide` patterns. One counts as kept only if the other plan has it too, and no new exception to it."""

from collections.abc import Iterator

from liteshield.compiler.hiding import Hiding, hidings_of
from liteshield.compiler.plan import Plan
from liteshield.policy.patterns import Pattern, Progress
from liteshield.review.compare.change import Gain
from liteshield.system import host_facts
from liteshield.system.paths import within


def hiding_gains(old: Plan, new: Plan) -> Iterator[Gain]:
    kept = hidings_of(new.mounts)
    for hiding in hidings_of(old.mounts):
        for mount in (mount for mount in new.mounts if mount.type in ("host", "overlay", "plugin") and mount.data):
            source = host_facts.real_path(mount.data)
            if hiding.overlaps(source) and not _stays_hidden(hiding, kept, max(source, hiding.source, key=len)):
                what = f"what `hide` covers in the host's {hiding.source} ({', '.join(hiding.patterns)})"
                yield Gain("filesystem", f"{what}, at {mount.path}", mount.origin)


def _stays_hidden(hiding: Hiding, others: list[Hiding], folder: str) -> bool:
    wanted = hiding.follow(folder)
    given = [other.follow(folder) for other in others if within(folder, other.source)]
    if None in given or wanted is None:
        return None in given
    offered = [rule for progress in given if progress for rule in _rules(progress)]
    return all(
        any(pattern == other and theirs <= exceptions for other, theirs in offered)
        for pattern, exceptions in _rules(wanted)
    )


def _rules(progress: Progress) -> Iterator[tuple[Pattern, set[Pattern]]]:
    """Each pattern that hides, with the exceptions that follow it."""
    for index, pattern in enumerate(progress.patterns):
        if not pattern.is_negated:
            yield pattern, {later for later in progress.patterns[index:] if later.is_negated}
