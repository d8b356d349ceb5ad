"""`liteshield switch`."""

import signal
import sys
from contextlib import closing, suppress

import click

from liteshield.cli.options import events_option


@click.command()
@click.option(
    "--policy",
    "-p",
    "policies",
    metavar="POLICY",
    multiple=True,
    required=True,
    help="Whose network to serve. Later ones win.",
)
@click.option("--socket", "path", metavar="PATH", required=True, help="Where runtimes connect: the listenerPath.")
@click.option("--audit", is_flag=True, help="Let egress go ahead, and report it.")
@events_option
def switch(policies: tuple[str, ...], path: str, audit: bool, events: str | None) -> None:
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
