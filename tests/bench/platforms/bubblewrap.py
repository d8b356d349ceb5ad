"""bubblewrap, the yardstick for starting: the same kinds of namespace, and no filter or service."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..process import run

FLAGS = (
    *("--unshare-all", "--die-with-parent", "--new-session"),
    *(word for folder in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", folder, folder)),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
)


class Bubblewrap:
    name = "bubblewrap"

    def describe(self) -> str:
        return f"{run(['bwrap', '--version']).strip()} with --unshare-all, the system folders, /proc, /dev and a tmpfs"

    @contextmanager
    def prepare(self, command: Sequence[str], *ports: int, udp: bool = False) -> Iterator[list[str]]:
        assert not ports, "it has no way to publish one"
        yield ["bwrap", *FLAGS, *command]
