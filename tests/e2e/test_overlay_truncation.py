"""A file may leave an overlay's lower layer in the middle of another process's open or read."""

import os
from pathlib import Path

from tests.support.runner import Runner

CONTENTS = b"x" * 200

# The reader opens whichever file is being emptied, and keeps reading it. Its open tells the overlay the old size.
SCRIPT = f"""
import mmap, os
names = os.listdir()
current = memoryview(mmap.mmap(-1, 8)).cast('q')
if not (reader := os.fork()):
    while (number := current[0]) >= 0:
        fd = os.open(names[number], os.O_RDONLY)
        while current[0] == number:
            assert os.pread(fd, 999, 0) in (b'', {CONTENTS!r})
        os.close(fd)
    os._exit(0)
for number, name in enumerate(names):
    current[0] = number
    os.close(os.open(name, os.O_WRONLY | os.O_TRUNC))
current[0] = -1
print(os.waitpid(reader, 0)[1])
"""


def test_a_file_that_is_being_emptied_reads_as_whole_or_empty(cli: Runner, work: Path) -> None:
    source = work / "src"
    source.mkdir()
    for number in range(3000):
        (source / str(number)).write_bytes(CONTENTS)
    owner = work.stat()
    for path in work.rglob("*"):
        os.chown(path, owner.st_uid, owner.st_gid)
    result = cli.run("run", "-v", f"{source}:/work:overlay", "-w", "/work", "--", "python3", "-c", SCRIPT)
    assert result.stdout == "0\n", result.stderr
