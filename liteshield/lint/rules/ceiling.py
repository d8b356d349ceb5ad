"""What a policy permits beyond `--ceiling`."""

from collections.abc import Iterator

from liteshield.compiler.peer_sockets import without_peer_socket
from liteshield.lint.rule import Problem, Subject, rule
from liteshield.review.compare import excess


@rule("exceeds-ceiling", "error", "The policy permits something that the ceiling does not", fixed=True)
def exceeds_ceiling(subject: Subject) -> Iterator[Problem]:
    # Another workload is held to the ceiling itself, so reaching it adds nothing.
    plan = without_peer_socket(subject.plan)
    for change in (change for ceiling in subject.ceilings for change in excess(plan, ceiling)):
        hint = f"narrow {change.key}, or have the ceiling raised"
        yield Problem(f"the ceiling does not permit {change.what}", hint, change.origin)
