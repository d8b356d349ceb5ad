"""A file that is opened often from a read-only, cached mount stays open."""

from tests.support.bundles import Sandbox
from tests.support.process_tree import process_tree

REOPENER = """
import os, sys
path = os.path.realpath(os.__file__)
expected = open(path, "rb").read(20)
for _ in range(2):
    for _ in range(200):
        first, second = os.open(path, os.O_RDONLY), os.open(path, os.O_RDONLY)
        assert (os.read(first, 10), os.read(second, 20), os.read(first, 10)) == (expected[:10], expected, expected[10:])
        os.close(first)
        os.close(second)
    print("done", flush=True)
    sys.stdin.readline()
"""


def test_later_opens_ask_nothing_of_fs_and_share_no_offset(sandbox: Sandbox) -> None:
    with sandbox().start("python3", "-c", REOPENER) as running:
        running.read_until("done\n")
        fs = next(process for process in process_tree(running.pid) if process.name == "liteshield-fs")
        before, _ = fs.activity()
        running.send("\n")
        running.read_until("done\n")
        assert fs.activity()[0] - before < 10
        assert running.finish().status == 0


def test_a_program_that_a_shell_runs_again_and_again_starts_without_fs(sandbox: Sandbox) -> None:
    script = "for half in 1 2; do i=0; while [ $((i += 1)) -le 300 ]; do /bin/true; done; echo done; read line; done"
    with sandbox().start("sh", "-c", script) as running:
        running.read_until("done\n")
        fs = next(process for process in process_tree(running.pid) if process.name == "liteshield-fs")
        before, _ = fs.activity()
        running.send("\n")
        running.read_until("done\n")
        assert fs.activity()[0] - before < 100
        assert running.finish("\n").status == 0
