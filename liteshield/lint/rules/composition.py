"""Mistakes that only a workload of a composition can make."""

from collections.abc import Iterator

from liteshield.errors import suggestion
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.policy.composition_models import WorkloadPolicy


@rule("unknown-workload", "warning", "A destination is a bare name, and no workload of the composition has it")
def unknown_workload(subject: Subject) -> Iterator[Problem]:
    for destination, origin in subject.plan.egress if subject.workloads else ():
        name = destination.target
        if destination.kind == "name" and "." not in name and name not in (*subject.workloads, "localhost"):
            hint = suggestion(name, subject.workloads) or "name a workload, or give an outside host its full name"
            yield Problem(f"no workload is named {name}, so {destination} leads outside the composition", hint, origin)


@rule("public-metrics", "warning", "A composition serves its metrics beyond the loopback")
def public_metrics(subject: Subject) -> Iterator[Problem]:
    """Suppress it in the first workload."""
    if subject.metrics and subject.metrics.is_public:
        message = f"whoever can reach {subject.metrics.endpoint} can read the metrics, with no password"
        hint = "use 127.0.0.1, or if a firewall guards the port, suppress this in the first workload"
        yield Problem(message, hint, subject.metrics.origin)


@rule("blind-health-check", "error", "A TCP health check passes although the workload may accept no connection")
def blind_health_check(subject: Subject) -> Iterator[Problem]:
    """A listener's queue completes a connection before the program takes it."""
    keys = subject.layer.policy
    if isinstance(keys, WorkloadPolicy) and keys.healthcheck and keys.healthcheck.tcp and _cannot_accept(subject):
        message = f"the check of port {keys.healthcheck.tcp} cannot tell that the policy refuses accept and accept4"
        hint = "allow those calls, and check with `http` or a `command`, which need an answer"
        yield Problem(message, hint, subject.layer.origin("healthcheck", "tcp"))


def _cannot_accept(subject: Subject) -> bool:
    return {"accept", "accept4"} <= {decision.syscall.name for decision in subject.plan.decisions if decision.refusal}
