"""A flood costs the trusted processes a bounded amount, and stops neither its own sandbox nor another."""

from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import needs_root
from tests.support.process_tree import Process, process_tree
from tests.support.runner import wait_until

WAVES = 3
# Tables are touched for the first time in a different order in each wave.
SPARE_KIB, SPARE_DESCRIPTORS = 512, 4
MOST_DESCRIPTORS = 100
MESSAGE_BYTES = 256 << 10


def private_kib(process: Process) -> int:
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon:"))


def descriptors(process: Process) -> int:
    return len(list(Path(f"/proc/{process.pid}/fd").iterdir()))


def assert_settles(process: Process, kib: int, held: int) -> None:
    """A service closes what killed processes held a moment after their parent has seen them end."""
    assert private_kib(process) <= kib + SPARE_KIB, process
    wait_until(lambda: descriptors(process) <= min(held + SPARE_DESCRIPTORS, MOST_DESCRIPTORS), f"{process} lets go")


@needs_root
@pytest.mark.parametrize("kind", ["requests", "descriptors", "memory", "denials"])
def test_a_flood_leaves_nothing_in_the_services(confine: Sandbox, guests, tmp_path: Path, kind: str) -> None:
    runner = confine({"path": "/tmp", "type": "tmpfs", "size": "8M"}, watch_files=True)
    messages = tmp_path / "messages"
    with (
        messages.open("w") as errors,
        runner.start("sh", "-c", "while read line; do cat /ro/file; done") as neighbour,
        runner.start(*guests["floods"], kind, WAVES, stderr=errors) as running,
    ):
        first: dict[Process, tuple[int, int]] = {}
        for wave in range(WAVES):
            running.read_until("flooding\n")
            neighbour.send("\n")
            assert neighbour.read_until("unchanged") == "unchanged"
            running.read_until("unchanged\n")
            if wave == 0:
                trusted = [each for each in process_tree(running.pid) if each.name.startswith(("liteshield", "run"))]
                first = {each: (private_kib(each), descriptors(each)) for each in trusted}
            for process, (kib, held) in first.items():
                assert_settles(process, kib, held)
            running.send("\n")
        assert (running.finish().status, neighbour.finish().status) == (0, 0)
    assert len(first) >= 3
    assert messages.stat().st_size < MESSAGE_BYTES
    assert ("denied" in messages.read_text()) == (kind == "denials")
