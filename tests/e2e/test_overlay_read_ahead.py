"""An overlay reads small files before they are opened. Programs must not be able to tell."""

import os
import random
from pathlib import Path

import pytest

from tests.support.runner import Runner

SIZES = (0, 1, 4095, 4096, 32767, 32768, 32769, 70000)

# `expected` knows each file's bytes by its name. `walk` goes through the folder, which starts the reading ahead.
PRELUDE = """
import mmap, os, random
def expected(name):
    return random.Random(name).randbytes(int(name.split('-')[1]))
def walk(folder):
    for name in sorted(os.listdir(folder)):
        assert open(f'{folder}/{name}', 'rb').read() == expected(name), name
def open_all(folder):
    return {name: os.open(f'{folder}/{name}', os.O_RDONLY) for name in sorted(os.listdir(folder))}
"""

SCRIPTS = {
    "every size is read whole": "walk('many'); walk('few'); walk('many')",
    "a file stays readable after many others have been read": """
walk('many')
held = open_all('few')
starts = {name: os.read(fd, 10) for name, fd in held.items()}
walk('many')
assert all(starts[name] + os.read(fd, 99999) == expected(name) for name, fd in held.items())
""",
    "a reader sees later writes": """
walk('many')
for name, fd in open_all('few').items():
    with open(f'few/{name}', 'ab') as file:
        file.write(b'more')
    assert os.read(fd, 99999) == expected(name) + b'more', name
""",
    "a file that is changed and removed stays readable": """
walk('many')
held = open_all('few')
for name in held:
    open(f'few/{name}', 'ab').close()
    os.remove(f'few/{name}')
walk('many')
assert all(os.read(fd, 99999) == expected(name) for name, fd in held.items())
""",
    "a file can be mapped": """
walk('many')
for name, fd in open_all('few').items():
    assert not expected(name) or mmap.mmap(fd, 0, prot=mmap.PROT_READ)[:] == expected(name), name
""",
    "files that have swapped names keep their bytes": """
walk('many')
names = sorted(os.listdir('few'))
for name in names:
    os.rename(f'few/{name}', f'few/{name}-old')
for name, other in zip(names, reversed(names)):
    os.rename(f'few/{name}-old', f'few/{other}')
for name, other in zip(names, reversed(names)):
    assert open(f'few/{other}', 'rb').read() == expected(name), name
""",
    "processes read side by side": """
children = []
for _ in range(4):
    if not (child := os.fork()):
        walk('many'); walk('few'); os._exit(0)
    children.append(child)
assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
""",
}


@pytest.fixture
def source(work: Path) -> Path:
    """`many` holds several times what an overlay keeps of the files that it has read ahead."""
    chance = random.Random(1)
    folders = {"few": [*SIZES, *[3000] * 12], "many": [*SIZES, *(chance.randrange(30000) for _ in range(300))]}
    for folder, sizes in folders.items():
        (work / "src" / folder).mkdir(parents=True)
        for number, size in enumerate(sizes):
            name = f"{number}-{size}"
            (work / "src" / folder / name).write_bytes(random.Random(name).randbytes(size))
    owner = work.stat()
    for path in work.rglob("*"):
        os.chown(path, owner.st_uid, owner.st_gid)
    return work / "src"


@pytest.mark.parametrize("flags", [(), ("--changes", "out")], ids=["in memory", "with changes"])
@pytest.mark.parametrize("behaviour", SCRIPTS)
def test_reading_ahead_changes_no_result(cli: Runner, source: Path, behaviour: str, flags: tuple[str, ...]) -> None:
    script = f"{PRELUDE}\n{SCRIPTS[behaviour]}\nprint('right')"
    result = cli.run("run", "-v", f"{source}:/work:overlay", "-w", "/work", *flags, "--", "python3", "-c", script)
    assert result.stdout == "right\n", result.stderr
