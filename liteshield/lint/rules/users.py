"""A workload that is root for no reason that the policy shows."""

import re
from collections.abc import Iterator

from liteshield.lint.rule import Problem, Subject, rule

_ROOT = re.compile(r"root|0+(?::[0-9]+)?")


@rule("stays-root", "warning", "The workload is root, and the policy lists no user for it to switch to")
def stays_root(subject: Subject) -> Iterator[Problem]:
    """Root is needed to switch to `users`, and for the sysctls outside `net`."""
    plan = subject.plan
    has_accounts = any(image.lists_accounts for image in plan.images)
    is_needed = plan.users or has_accounts or any(not name.startswith("net.") for name, *_ in plan.sysctls)
    if plan.user and _ROOT.fullmatch(plan.user[0]) and not is_needed:
        message = "the workload stays root, so if root starts the sandbox, it reads and writes its mounts as root"
        hint = "name an ordinary `user` and start it with --host-user, or list in `users` the one that it switches to"
        yield Problem(message, hint, plan.user[1])
