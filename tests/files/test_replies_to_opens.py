"""The reply to an open also answers the calls that follow at once, but none that follow a change or any news."""

import pytest

from tests.support.bundles import Sandbox
from tests.support.runner import Runner

pytestmark = pytest.mark.also_under("kvm")

# The rounds are many, so that some calls come back to back. All records have one size, so their order does not matter.
SCRIPT = """
import ctypes, os
libc = ctypes.CDLL(None)
buffer = ctypes.create_string_buffer(32768)
def records(fd, size=len(buffer)):
    return libc.syscall(217, fd, buffer, size)
os.makedirs('folder/in')
seen = set()
for _ in range(300):
    fd = os.open('folder', os.O_RDONLY | os.O_DIRECTORY)
    seen.add(({}))
    os.close(fd)
os.removedirs('folder/in')
print(seen)
"""

CALLS = {
    "a listing": "records(fd), records(fd)",
    "a listing in small parts": "records(fd, 8), records(fd, 40), records(fd, 40), records(fd), records(fd)",
    "a listing twice": "records(fd), os.lseek(fd, 0, 0), records(fd), records(fd)",
    "a listing after a new name": "os.mkdir('folder/new'), records(fd), os.rmdir('folder/new')",
    "a listing of another folder": "records(other := os.open('folder/in', 0)), os.close(other), records(fd)",
    "a look at the path": "os.stat('folder') == os.fstat(fd), os.stat('folder/in').st_nlink",
    "a look after a change": "os.fchmod(fd, 0o700), os.stat('folder').st_mode, os.fchmod(fd, 0o755)",
}


@pytest.mark.parametrize("calls", CALLS)
def test_calls_after_the_open_of_a_folder_match_linux(sandbox: Sandbox, native: Runner, calls: str) -> None:
    script = SCRIPT.format(CALLS[calls])
    expected = native.run("python3", "-c", script)
    assert expected.status == 0, expected.stderr
    assert sandbox().run("python3", "-c", script).output == expected.output
