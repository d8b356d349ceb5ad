"""slirp4netns, the usual network of a rootless container, with nothing else around the program."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..process import run, start

HOST_ADDRESS = "10.0.2.2"


class Slirp:
    name = "slirp4netns"

    def describe(self) -> str:
        return f"{run(['slirp4netns', '--version']).splitlines()[0]} at its default MTU of 1500"

    @contextmanager
    def prepare(self, command: Sequence[str], *ports: int, udp: bool = False) -> Iterator[list[str]]:
        assert not ports, "only its way out is measured"
        with start(["unshare", "--map-root-user", "--net", "sh", "-c", "echo entered; read -r line"]) as holder:
            holder.await_output("entered")
            with start(["slirp4netns", "--configure", str(holder.pid), "tap0"]) as slirp:
                slirp.await_output("received tapfd")
                yield ["nsenter", "--preserve-credentials", "--user", "--net", f"--target={holder.pid}", *command]
