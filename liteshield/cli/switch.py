"""`liteshield switch`."""

import signal
import sys
from contextlib import closing, suppress
from typing import Annotated

import typer

from liteshield.cli.options import EventsOption


def switch(
    policies: Annotated[
        list[str], typer.Option("--policy", "-p", metavar="POLICY", help="Whose network to serve. Later ones win.")
    ],
    path: Annotated[str, typer.Option("--socket", metavar="PATH", help="Where runtimes connect: the listenerPath.")],
    audit: Annotated[bool, typer.Option("--audit", help="Let egress go ahead, and report it.")] = False,
    events: EventsOption = None,
) -> None:
    """Give rootless containers a policy's network, until interrupted.

    Start them with no network, and with the profile that `profile export --to oci --listener PATH` writes.
    """
    from liteshield.launch import open_events
    from liteshield.policy.loader import load_policy
    from liteshield.switch import Switch, container_plan, listening_at

    def tell(message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    plan = container_plan(load_policy(*policies), audit)
    descriptor = None if events is None else open_events(events)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with suppress(KeyboardInterrupt), listening_at(path) as server, closing(Switch(plan, descriptor, tell)) as own:
        tell(f"liteshield: listening at {path}, with network mode {plan.network_mode}")
        own.serve(server)
