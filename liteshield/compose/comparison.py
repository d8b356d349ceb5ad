"""Compares two compositions by what their workloads permit."""

from collections.abc import Iterator, Mapping

from liteshield.compose.definition import LIFECYCLE_KEYS, Definition
from liteshield.compose.resolved import lifecycle_values
from liteshield.policy.composition import Metrics
from liteshield.review.compare import Change, compare
from liteshield.review.compare.network import egress_gains


def compare_compositions(old: Mapping[str, Definition], new: Mapping[str, Definition]) -> list[tuple[str, Change]]:
    """Each change, with its workload's name."""
    changes = []
    for name in {**new, **old}:
        if name not in old:
            changes.append((name, Change("widen", "workloads", f"the workload {name}", new[name].origin)))
        elif name not in new:
            changes.append((name, Change("narrow", "workloads", f"the workload {name}", old[name].origin)))
        else:
            changes += [(name, change) for change in _changes(old[name], new[name])]
    return changes


def compare_metrics(old: Metrics | None, new: Metrics | None) -> Iterator[Change]:
    if new and (not old or old.endpoint != new.endpoint):
        yield Change("widen", "metrics", f"metrics are served at {new.endpoint}", new.origin)
    if old and (not new or old.endpoint != new.endpoint):
        yield Change("narrow", "metrics", f"metrics are served at {old.endpoint}", old.origin)


def _changes(old: Definition, new: Definition) -> Iterator[Change]:
    # Apart, because a name that stops being a workload's starts to lead outside.
    yield from compare(old.outward_plan, new.outward_plan)
    for gain in egress_gains(old.inward_plan, new.inward_plan):
        yield Change("widen", gain.key, f"{gain.what}, a workload", gain.origin)
    for gain in egress_gains(new.inward_plan, old.inward_plan):
        yield Change("narrow", gain.key, f"{gain.what}, a workload", gain.origin)
    before, after = lifecycle_values(old.keys), lifecycle_values(new.keys)
    for key in LIFECYCLE_KEYS:
        if key == "healthcheck" and _checks_with_more(old) != _checks_with_more(new):
            what = "a command beside the workload, with syscalls that the workload lacks"
            yield Change("widen", key, what, new.origin) if _checks_with_more(new) else Change("narrow", key, what)
        elif key == "replicas" and old.keys.replicas != new.keys.replicas:
            # Each has the workload's `resources` to itself.
            what = f"{old.keys.replicas} becomes {new.keys.replicas}"
            yield (
                Change("widen", key, what, new.origin)
                if new.keys.replicas > old.keys.replicas
                else Change("narrow", key, what)
            )
        elif before.get(key) != after.get(key):
            yield Change("change", key, f"{before.get(key, '(none)')} becomes {after.get(key, '(none)')}")


def _checks_with_more(definition: Definition) -> bool:
    check = definition.keys.healthcheck
    return bool(check and check.command) and definition.is_narrower_than_default
