"""Starts a sandbox that is as `liteshield run` makes it, and takes commands besides. It cannot be updated or joined."""

import os
from collections.abc import Mapping

from liteshield.compiler.plan import Plan
from liteshield.manager.child import Child, Streams
from liteshield.manager.commands.link import Link


def start_standalone(
    plan: Plan, encoded: bytes, stdout: int, stderr: int, environment: Mapping[bytes, bytes]
) -> tuple[Child, Link]:
    """It takes over the plan's socket to the saver of changes."""
    link, saver = Link(), [] if plan.saver is None else [plan.saver]
    try:
        with open(os.devnull, "rb") as nothing:
            streams = Streams(nothing.fileno(), stdout, stderr)
            return Child(encoded + link.records, streams, environment, [*link.descriptors, *saver]), link
    except BaseException:
        link.close()
        raise
    finally:
        link.launched()
        for descriptor in saver:
            os.close(descriptor)
