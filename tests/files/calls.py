"""The other end of programs/file_calls.c, and a seeded source of its calls."""

import os
import random
import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tests.support.runner import TIMEOUT, Runner, Running, Word

SOURCE = Path(__file__).parent / "programs" / "file_calls.c"
NAMES = "abcde"
FILE_SLOTS, FOLDER_SLOTS, MAPPINGS = (0, 1, 2, 3), (4, 5), (0, 1, 2)
NOREPLACE, EXCHANGE = 1, 2
NOFOLLOW, REMOVEDIR, FOLLOW = 0x100, 0x200, 0x400
SHARED, PRIVATE = 1, 2
UTIME_NOW, UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
_DEEPEST = 4
_CALLS_THAT_FIT_A_PIPE = 300


class Caller:
    """A running file_calls."""

    def __init__(self, running: Running) -> None:
        self.running = running

    def ask(self, calls: Sequence[str]) -> list[str]:
        answers = []
        for first in range(0, len(calls), _CALLS_THAT_FIT_A_PIPE):
            batch = calls[first : first + _CALLS_THAT_FIT_A_PIPE]
            self.running.send("\n".join(batch) + "\n\n")
            answers += self._read(batch)
        return answers

    def _read(self, batch: Sequence[str]) -> list[str]:
        stream, seen = self.running.process.stdout, b""
        assert stream
        while seen.count(b"\n") <= len(batch):
            assert select.select([stream], [], [], TIMEOUT)[0], f"one of these never returned: {batch}"
            more = os.read(stream.fileno(), 1 << 16)
            assert more, f"{self.running.finish()} during one of these: {batch}"
            seen += more
        return seen.decode().splitlines()[:-1]


@contextmanager
def start_caller(runner: Runner, program: Path, root: Path, *options: Word) -> Iterator[Caller]:
    with runner.start(program, root, *options) as running:
        yield Caller(running)
        assert running.finish().output == ""


def first_tree(*, with_attributes: bool) -> list[str]:
    """Calls that fill the root. They make no hard link, since an overlay may part the names of a lower file."""
    folders = ("a", "b", "a/a", "a/b", "b/a", "a/a/a")
    files = ("c", "d", "a/c", "a/d", "b/c", "b/d", "a/a/c", "a/a/d", "a/b/c", "a/a/a/c")
    links = {"e": "a/a", "a/e": "../c", "b/e": "missing"}
    return [
        *(f"mkdir r:{path} 0755" for path in folders),
        *(f"put r:{path} {os.O_CREAT} {index**3 * 40} {index}" for index, path in enumerate(files)),
        *(f"symlink {target} r:{path}" for path, target in links.items()),
        *(f"setxattr r:{path} user.a 20 1 0" for path in ("a", "c", "a/b", "a/a/c") if with_attributes),
        *(f"utimens r:{path} 1000 1 {NOFOLLOW}" for path in (*folders, *files, *links)),
    ]


def paths_beneath(root: Path, prefix: str = "") -> dict[str, bool]:
    """Says of each path whether it is a folder."""
    found: dict[str, bool] = {}
    if os.access(root / prefix, os.R_OK | os.X_OK):
        for entry in sorted(os.scandir(root / prefix), key=lambda entry: entry.name):
            found[prefix + entry.name] = entry.is_dir(follow_symlinks=False)
            if found[prefix + entry.name]:
                found |= paths_beneath(root, f"{prefix}{entry.name}/")
    return found


Kind = Callable[["Chooser"], list[str]]


class Chooser:
    """Chooses calls that mostly succeed, by looking at the real tree. Each public method is a `Kind` of call.

    No call leads out of the root: `..` is always followed by a name, and the root itself is never held.
    """

    def __init__(self, seed: int, root: Path, *, uses_held_folders: bool = True) -> None:
        self.chance = random.Random(seed)
        self._pick = self.chance.choice
        self._root = root
        self._uses_held_folders = uses_held_folders
        self.paths: dict[str, bool] = {}

    def choose(self, weights: dict[Kind, int]) -> list[str]:
        self.paths = paths_beneath(self._root)
        (kind,) = self.chance.choices(list(weights), list(weights.values()))
        return kind(self)

    def _new(self) -> str:
        parents = [f"{path}/" for path, is_folder in self.paths.items() if is_folder and path.count("/") < _DEEPEST - 1]
        return f"r:{self._pick(['', *parents])}{self._pick(NAMES)}"

    def _existing(self, *, folder: bool | None = None) -> str:
        paths = [path for path, is_folder in self.paths.items() if folder in (None, is_folder)]
        return f"r:{self._pick(paths)}" if paths else self._new()

    def _place(self, usual: str, *, by_descriptor: bool = True) -> str:
        """Mostly `usual`, and otherwise a path that is relative, roundabout or wrong."""
        if self.chance.random() < 0.75:
            return usual
        name, other = self._pick(NAMES), self._existing()
        places = [self._new(), other, f"{other}/{name}", f"{other}/../{name}", f"{other}/./{name}", f"{usual}/"]
        if self._uses_held_folders:
            base = self._pick(["c", *(FOLDER_SLOTS if by_descriptor else ())])
            places += [f"{base}:{name}", f"{base}:{name}", f"{base}:../{name}", f"{base}:{name}/{self._pick(NAMES)}"]
        return self._pick(places)

    def _file(self, *, by_descriptor: bool = True) -> str:
        return self._place(self._existing(folder=False), by_descriptor=by_descriptor)

    def _any(self, *, by_descriptor: bool = True) -> str:
        return self._place(self._existing(), by_descriptor=by_descriptor)

    def _slot(self) -> int:
        return self._pick(FILE_SLOTS * 4 + FOLDER_SLOTS)

    def _size(self) -> int:
        edge = self._pick([0, 1, 4095, 4096, 4097, 8192, 65536])
        return self._pick([edge, *(self.chance.randrange(most) for most in (100, 100, 5000, 20_000, 150_000))])

    def _data(self) -> str:
        return f"{self._size()} {self.chance.randrange(251)}"

    def _mode(self) -> str:
        return f"0{self._pick([0o755, 0o700, 0o777, 0o750, 0o711] * 3 + [0o644, 0o555, 0o300, 0o400, 0]):o}"

    def _time(self) -> str:
        return f"{self.chance.randrange(10**9)} {self._pick([0, 123456789, 999999999, UTIME_NOW, UTIME_OMIT])}"

    def create(self) -> list[str]:
        flags = os.O_CREAT | self._pick([0, os.O_EXCL, os.O_TRUNC, os.O_APPEND])
        return [f"put {self._place(self._new())} {flags} {self._data()}"]

    def rewrite(self) -> list[str]:
        return [f"put {self._file()} {self._pick([0, os.O_TRUNC, os.O_APPEND])} {self._data()}"]

    def replace(self) -> list[str]:
        return [f"put r:spare {os.O_CREAT} {self._data()}", f"rename r:spare {self._existing(folder=False)} 0"]

    def replace_folder(self) -> list[str]:
        folder = self._existing(folder=True)
        return [f"rename {folder} {self._new()} 0", f"mkdir {folder} 0755", f"put {folder}/c {os.O_CREAT} 10 1"]

    def mkdir(self) -> list[str]:
        return [f"mkdir {self._place(self._new())} {self._mode()}"]

    def symlink(self) -> list[str]:
        name, other = self._pick(NAMES), self._pick(NAMES)
        return [f"symlink {self._pick([name, f'../{name}', f'{name}/{other}'])} {self._place(self._new())}"]

    def link(self) -> list[str]:
        return [f"link {self._file()} {self._place(self._new())} {self._pick([0, 0, FOLLOW])}"]

    def unlink(self) -> list[str]:
        return [f"unlink {self._file()} 0"]

    def rmdir(self) -> list[str]:
        return [f"unlink {self._place(self._existing(folder=True))} {REMOVEDIR}"]

    def remove_tree(self) -> list[str]:
        top = self._existing(folder=True)[2:]
        doomed = [path for path in self.paths if f"{path}/".startswith(f"{top}/")]
        return [f"unlink r:{path} {REMOVEDIR * self.paths[path]}" for path in reversed(doomed)][:8] or self.rmdir()

    def rename(self) -> list[str]:
        flags = self._pick([0] * 6 + [NOREPLACE, EXCHANGE] * 3 + [NOREPLACE | EXCHANGE])
        target = self._existing() if flags == EXCHANGE or self.chance.random() < 0.2 else self._new()
        return [f"rename {self._any()} {self._place(target)} {flags}"]

    def chmod(self) -> list[str]:
        return [self._pick([f"chmod {self._any()}"] * 3 + [f"fchmod {self._slot()}"]) + f" {self._mode()}"]

    def utimens(self) -> list[str]:
        by_name = f"utimens {self._any()} {self._time()} {self._pick([0, NOFOLLOW])}"
        return [self._pick([by_name, by_name, f"futimens {self._slot()} {self._time()}"])]

    def truncate(self) -> list[str]:
        call = self._pick([f"truncate {self._file(by_descriptor=False)}", f"ftruncate {self._slot()}"])
        return [f"{call} {self._size()}"]

    def open(self) -> list[str]:
        flags = self._pick([os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_RDWR, os.O_RDWR])
        for flag in (os.O_CREAT, os.O_CREAT, os.O_EXCL, os.O_TRUNC, os.O_APPEND, os.O_NOFOLLOW):
            flags |= flag * (self.chance.random() < 0.15)
        flags = self._pick([flags] * 15 + [os.O_PATH, os.O_PATH | os.O_NOFOLLOW, os.O_DIRECTORY])
        place = self._place(self._new()) if flags & os.O_CREAT else self._file()
        return [f"open {self._pick(FILE_SLOTS)} {place} {flags} {self._mode()}"]

    def open_and_unlink(self) -> list[str]:
        file = self._existing(folder=False)
        return [f"open {self._pick(FILE_SLOTS)} {file} {self._pick([os.O_RDONLY, os.O_RDWR])} 0", f"unlink {file} 0"]

    def temporary_file(self) -> list[str]:
        slot, flags = self._pick(FILE_SLOTS), os.O_TMPFILE | self._pick([os.O_RDWR, os.O_RDWR, os.O_WRONLY | os.O_EXCL])
        calls = [f"open {slot} {self._existing(folder=True)} {flags} 0640", f"write {slot} {self._data()}"]
        return [*calls, f"flink {slot} {self._new()}", f"fstat {slot}"][: self._pick([2, 4, 4])]

    def close(self) -> list[str]:
        return [f"close {self._pick(FILE_SLOTS)}"]

    def write(self) -> list[str]:
        arguments = f"{self._slot()} {self._data()}"
        return [self._pick([f"write {arguments}", f"pwrite {arguments} {self._size()}"])]

    def seek(self) -> list[str]:
        return [f"seek {self._slot()} {self._size() * self._pick([1, 1, -1])} {self._pick([0, 1, 2])}"]

    def hold_folder(self) -> list[str]:
        folder, slot = self._existing(folder=True), self._pick(FOLDER_SLOTS)
        flags = os.O_DIRECTORY | self._pick([0, 0, os.O_PATH])
        return [self._pick([f"open {slot} {folder} {flags} 0"] * 2 + [f"chdir {folder}", f"fchdir {slot}"])]

    def map(self) -> list[str]:
        slot = self._pick(FILE_SLOTS)
        calls = [f"open {slot} {self._existing(folder=False)} {os.O_RDWR} 0"] * self._pick([0, 1])
        calls.append(f"map {self._pick(MAPPINGS)} {slot} {self._pick([SHARED, SHARED, PRIVATE])}")
        return self._pick([calls] * 5 + [[f"unmap {self._pick(MAPPINGS)}"]])

    def store(self) -> list[str]:
        return [f"store {self._pick(MAPPINGS)} {self.chance.randrange(20_000)} {self.chance.randrange(256)}"]

    def attribute(self) -> list[str]:
        place, name = self._any(by_descriptor=False), f"user.{self._pick('aab')}"
        value = f"{self._pick([0, 5, 60])} {self.chance.randrange(251)} {self._pick([0, 0, 1, 2])}"
        calls = [f"setxattr {place} {name} {value}"] * 3 + [f"fsetxattr {self._slot()} {name} {value}"]
        calls += [f"getxattr {place} {name} {self._pick([10, 100])}", f"fgetxattr {self._slot()} {name} 100"]
        return [self._pick([*calls, f"removexattr {place} {name}", f"listxattr {place}"])]

    def look_by_name(self) -> list[str]:
        calls = [f"{call} {self._any()}" for call in ("stat", "lstat", "lstat", "cat", "cat", "readlink")]
        calls += [f"list {self._place(self._existing(folder=True))}", "list r:", f"same {self._any()} {self._any()}"]
        return [self._pick([*calls, f"access {self._any()} {self.chance.randrange(8)}", f"lstat {self._new()}"])]

    def look_at_what_is_held(self) -> list[str]:
        slot, folder = self._slot(), self._pick(FOLDER_SLOTS)
        calls = [f"fstat {slot}", f"pread {slot} 200000 {self._pick([0, self._size()])}"]
        calls += [f"read {self._pick(FILE_SLOTS)} {self._size()}", f"load {self._pick(MAPPINGS)}"]
        return [self._pick([*calls, *calls, f"flist {folder}", f"list {folder}:..", "getcwd", "list c:."])]

    def fork(self) -> list[str]:
        return ["fork"]
