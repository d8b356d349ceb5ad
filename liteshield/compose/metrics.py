"""A composition's figures in Prometheus's text format."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liteshield.compose.member import Member
from liteshield.manager.control_block import DENIAL_KINDS

FAMILIES = {
    "up": "Whether the replica runs.",
    "ready": "Whether it runs and passes its check, if it has one, or has finished with 0.",
    "healthy": "Whether it passes its health check. Only for a workload that has one.",
    "restarts_total": "Starts after the first, for any reason.",
    "cpu_seconds_total": "CPU time of the present run, services included.",
    "memory_bytes": "Memory of the present run, services included.",
    "open_connections": "Open connections of clients, on published TCP ports and from other workloads.",
    "connections_total": "Connections that clients have made, on published TCP ports and from other workloads.",
    "denials_total": "What the policy has denied, or in an audit would have, by the kind of event.",
}


class _Sample(NamedTuple):
    family: str
    value: float
    labels: str = ""


def render_metrics(composition: str, members: Sequence[Member]) -> str:
    """No label needs escaping, since names hold only letters, digits, - and _."""
    lines: dict[str, list[str]] = {family: [] for family in FAMILIES}
    for member in members:
        own = f'composition="{composition}",workload="{member.definition.name}",replica="{member.number}"'
        for family, value, labels in _samples(member):
            lines[family].append(f"liteshield_{family}{{{own}{labels}}} {value}\n")
    return "".join(_heading(family) + "".join(samples) for family, samples in lines.items() if samples)


def _heading(family: str) -> str:
    kind = "counter" if family.endswith("_total") else "gauge"
    return f"# HELP liteshield_{family} {FAMILIES[family]}\n# TYPE liteshield_{family} {kind}\n"


def _samples(member: Member) -> Iterator[_Sample]:
    status, usage, counts = member.status, member.usage(), member.counts()
    yield _Sample("up", int(member.is_running))
    yield _Sample("ready", int(status.ready))
    if member.definition.keys.healthcheck:
        yield _Sample("healthy", int(status.health == "healthy"))
    yield _Sample("restarts_total", status.restarts)
    yield _Sample("cpu_seconds_total", usage.cpu_seconds)
    yield _Sample("memory_bytes", usage.memory_bytes)
    yield _Sample("open_connections", counts.open_connections)
    yield _Sample("connections_total", counts.connections)
    # Those that are 0 too, or a rate would miss the first denial.
    for kind in DENIAL_KINDS:
        yield _Sample("denials_total", counts.denials[kind], f',kind="{kind}"')
