"""Mistakes that only a workload of a composition can make."""

from collections.abc import Iterator

from liteshield.errors import suggestion
from liteshield.lint.rule import Problem, Subject, rule


@rule("unknown-workload", "warning", "A destination is a bare name, and no workload of the composition has it")
def unknown_workload(subject: Subject) -> Iterator[Problem]:
    for destination, origin in subject.plan.egress if subject.workloads else ():
        name = destination.target
        if destination.kind == "name" and "." not in name and name not in (*subject.workloads, "localhost"):
            hint = suggestion(name, subject.workloads) or "name a workload, or give an outside host its full name"
            yield Problem(f"no workload is named {name}, so {destination} leads outside the composition", hint, origin)
