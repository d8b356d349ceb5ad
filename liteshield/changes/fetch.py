"""Brings a run's commits into the repositories of its sources, and runs nothing of the workload's.

1. A confined child copies the workload's refs and new objects to a scratch repository, which gets settings of ours.
2. Git, in a sandbox, lists those refs and packs what the source lacks.
3. Git, in another sandbox, checks each object of that pack and that none is missing, as it would after a download.
4. The pack is copied to the source's repository, and the refs are set there in one transaction.

The second step reads files that Git takes to be its own, so the third does not rely on it.
"""

import codecs
import os
import re
import secrets
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from liteshield.changes.confined import reading_calls
from liteshield.changes.git_copy import Fate, copy_repository, fate_of
from liteshield.changes.git_sandbox import Basis, GitSandbox
from liteshield.changes.repository import Repository
from liteshield.changes.results import FetchedRef
from liteshield.changes.source import Source, open_source
from liteshield.changes.store import Overlay
from liteshield.confinement import Job, any_use_of, run_confined
from liteshield.errors import LiteShieldError, failing_as, quoted
from liteshield.system import folders
from liteshield.system.paths import within
from liteshield.system.process import memory_file

_PREFIX = "refs/liteshield/"
_MAX_REFS = 10_000
_MOST_NAMED = 10
_EMPTY_PACK = 12 + 32
"""A header and the longer kind of checksum. A commit or a tag takes more than the 12 bytes by which those differ."""
_GIT_FOLDER = re.compile(r"(?:.*/)?\.git(?:/modules/.+)?", re.DOTALL)
_REF = re.compile(r"([0-9a-f]{40}|[0-9a-f]{64}) (HEAD|refs/[^\0- \x7f]+)")
_PACK = re.compile(rb"pack\t([0-9a-f]{40}|[0-9a-f]{64})\n")

_Refs = Mapping[str, str]
"""Objects by name."""


def fetch_commits(overlays: Sequence[Overlay], into: str, say: Callable[[str], None]) -> list[FetchedRef]:
    if into and not re.fullmatch(r"\w[\w-]*(?:[./]\w[\w-]*)*(?<!\.lock)", into):
        raise LiteShieldError(f"{quoted(into)} cannot be part of a ref's name", "use letters, digits, _, -, . and /")
    fetched: list[FetchedRef] = []
    for overlay, path in _written_repositories(overlays, say):
        try:
            with failing_as("cannot copy its files"):
                fetched += _fetch(overlay, path, f"{_PREFIX}{into}/" if into else _PREFIX, say)
        except LiteShieldError as error:
            for repository in dict.fromkeys(each.repository for each in fetched):
                say(f"fetched the commits for {repository}")
            message = f"cannot fetch from {os.path.join(overlay.path, path)}: {error.message}"
            raise LiteShieldError(message, error.hint or "no ref was changed there") from error
    return fetched


def _written_repositories(overlays: Sequence[Overlay], say: Callable[[str], None]) -> Iterator[tuple[Overlay, str]]:
    found = [(overlay, path) for overlay in overlays if not overlay.is_image for path in _repositories_in(overlay)]
    if not found:
        hint = "the source must hold the .git folder itself, unlike a linked worktree or a part of a checkout"
        raise LiteShieldError("no overlay's source had a Git repository as the run began", hint)
    with failing_as("cannot read the changes"):
        fates = run_confined(_job(overlays), lambda _: [fate_of(*each).value for each in found])
    for (overlay, path), fate in zip(found, map(Fate, fates), strict=True):
        if fate is Fate.REMOVED:
            say(f"left out {os.path.join(overlay.path, path)}, which the run has moved, removed or made a link")
        elif fate is not Fate.UNTOUCHED:
            yield overlay, path


def _repositories_in(overlay: Overlay) -> Iterator[str]:
    """Each .git folder, and those of its submodules."""
    stamps = overlay.baseline.stamps
    for path in (path.removesuffix("/HEAD") for path in stamps if path.endswith("/HEAD")):
        objects = stamps.get(f"{path}/objects")
        if _GIT_FOLDER.fullmatch(path) and objects and stat.S_ISDIR(objects.mode):
            yield path


def _fetch(overlay: Overlay, path: str, prefix: str, say: Callable[[str], None]) -> list[FetchedRef]:
    repository = Repository(os.path.join(overlay.source, path))
    with open_source(overlay.source) as source, _scratch_in(overlay.folder) as scratch:
        basis = _basis_of(repository)
        os.mkdir(f"{scratch}/theirs", 0o700)
        with folders.opened(f"{scratch}/theirs") as copy:
            run_confined(_job([overlay], source, copy), lambda _: copy_repository(overlay, source, path, copy))
        theirs = GitSandbox(f"{scratch}/theirs", basis, is_writable=False)
        ours = _parse_refs(repository.git("for-each-ref", "--format=%(objectname) %(refname)"))
        fetched = _new_refs(_refs_in(theirs), ours, repository, prefix)
        if moving := [each for each in fetched if each.object != each.previous]:
            checker = _empty_repository(f"{scratch}/checked", basis)
            pack = _transfer(theirs, checker, moving, ours)
            _point_out(_hidden_files_in(checker, moving, ours, overlay, path), say)
            with (
                folders.opened(scratch) as top,
                Source(top).folder("checked/objects/pack") as checked,
                source.folder(f"{path}/objects") as objects,
            ):
                _install(checked, f"pack-{pack}", objects, repository.other_owner())
            _set_refs(repository, moving)
        return fetched


@contextmanager
def _scratch_in(folder: int) -> Iterator[str]:
    """The folder of changes is on a disk, and out of the reach of the workload and of other users."""
    scratch = tempfile.mkdtemp(prefix="fetch-", dir=os.readlink(f"/proc/self/fd/{folder}"))
    try:
        yield scratch
    finally:
        folders.remove(folder, os.path.basename(scratch))


def _job(overlays: Sequence[Overlay], source: Source | None = None, copy: int | None = None) -> Job:
    writing = {} if copy is None else any_use_of("mkdirat", "pwrite64", "ftruncate")
    return Job(
        "liteshield-chg",
        "reading a repository",
        {**reading_calls(overlays), **writing},
        reads=[*(overlay.store for overlay in overlays), *([source.root] if source else [])],
        writes=[] if copy is None else [copy],
        capabilities=["CAP_DAC_OVERRIDE"],
    )


def _basis_of(repository: Repository) -> Basis:
    borrowed = re.findall(rb"^alternate: (.*)", repository.git("count-objects", "--verbose"), re.MULTILINE)
    paths = (codecs.escape_decode(each[1:-1])[0] if each.startswith(b'"') else each for each in borrowed)
    objects = [f"{repository.path}/objects", *(os.path.normpath(os.fsdecode(path)) for path in paths)]
    return Basis(objects, f"{repository.path}/shallow", repository.text("rev-parse", "--show-object-format"))


def _parse_refs(listing: bytes) -> dict[str, str]:
    matches = (_REF.fullmatch(line) for line in os.fsdecode(listing).split("\n"))
    return {match[2]: match[1] for match in matches if match}


def _refs_in(theirs: GitSandbox) -> dict[str, str]:
    """A ref that is damaged, or whose object is missing, is an error."""
    return _parse_refs(theirs.output("show-ref", "--head", "--heads", "--tags", found_nothing=1))


def _new_refs(theirs: _Refs, ours: _Refs, repository: Repository, prefix: str) -> list[FetchedRef]:
    """The branches and tags that the source does not have so, and HEAD if it is on neither."""
    named = {*ours.values(), *(target for name, target in theirs.items() if name != "HEAD")}
    fetched: dict[str, FetchedRef] = {}
    for name, target in theirs.items():
        ref = prefix + name.removeprefix("refs/heads/" if name.startswith("refs/heads/") else "refs/")
        if name == "HEAD" and ours.get(ref) != target:
            is_new = target not in named and target != repository.text("rev-parse", "--revs-only", "HEAD")
        else:
            is_new = ours.get(name) != target
        if is_new and ref in fetched:
            raise LiteShieldError(f"{fetched[ref].name} and {name} would both be {ref}", "rename one in a resumed run")
        if is_new:
            fetched[ref] = FetchedRef(repository.path, name, ref, target, ours.get(ref))
    if len(fetched) > _MAX_REFS:
        raise LiteShieldError(f"the run has made over {_MAX_REFS:,} branches and tags")
    return list(fetched.values())


def _empty_repository(folder: str, basis: Basis) -> GitSandbox:
    for name in ("", "/refs", "/objects", "/objects/pack"):
        os.mkdir(folder + name, 0o700)
    with open(f"{folder}/HEAD", "x") as file:
        file.write("ref: refs/heads/none\n")
    return GitSandbox(folder, basis, is_writable=True)


@contextmanager
def _revisions(wanted: Iterable[str], ours: _Refs) -> Iterator[int]:
    """Input for Git that names what `wanted` leads to and the source lacks."""
    lines = [*wanted, *(f"^{target}" for target in set(ours.values())), ""]
    with memory_file("liteshield-refs", "\n".join(lines).encode()) as file:
        yield file


def _transfer(theirs: GitSandbox, checked: GitSandbox, moving: Sequence[FetchedRef], ours: _Refs) -> str:
    """Returns the name of the pack."""
    wanted = [each.object if each.name.startswith("refs/tags/") else f"{each.object}^{{commit}}" for each in moving]
    with (
        _revisions((each.object for each in moving), ours) as revisions,
        theirs.started(["pack-objects", "--revs", "--stdout", "--delta-base-offset", "--quiet"], revisions) as pack,
    ):
        answer = _PACK.fullmatch(checked.output("index-pack", "--strict", "--stdin", stdin=pack))
    if not answer:
        raise LiteShieldError("git index-pack named no pack")
    with _revisions(wanted, ours) as revisions:
        checked.output("rev-list", "--objects", "--quiet", "--stdin", stdin=revisions)
    return answer[1].decode()


def _hidden_files_in(
    checked: GitSandbox, moving: Sequence[FetchedRef], ours: _Refs, overlay: Overlay, git_folder: str
) -> list[str]:
    """To Git in the sandbox, a hidden file that it tracks looks deleted, so `git add -A` commits that."""
    top, name = os.path.split(git_folder)
    hidden, covered = overlay.baseline.hidden, overlay.baseline.covered
    if not (hidden.hidings or covered) or name != ".git":
        return []
    with _revisions((each.object for each in moving), ours) as given:
        listing = checked.output("log", "--stdin", "--format=", "--name-only", "--no-renames", "-m", "-z", stdin=given)
    paths = {os.path.join(top, each) for each in os.fsdecode(listing).split("\0") if each}
    unseen = (each for each in paths if hidden.holds(each, stat.S_IFREG) or any(within(each, one) for one in covered))
    return sorted(os.path.join(overlay.path, each) for each in unseen)


def _point_out(hidden_files: Sequence[str], say: Callable[[str], None]) -> None:
    for name in hidden_files[:_MOST_NAMED]:
        say(f"the commits change or delete {name}, which was hidden from the run; merging them would too")
    if more := len(hidden_files[_MOST_NAMED:]):
        say(f"and {more} more of the hidden files")


def _install(checked: int, pack: str, objects: int, owner: tuple[int, int] | None) -> None:
    """Git uses a pack once it has its index, so that comes last."""

    def make_folder(parent: int, name: str) -> None:
        os.mkdir(name, dir_fd=parent)
        os.chown(name, *(owner or (-1, -1)), dir_fd=parent, follow_symlinks=False)

    if os.lstat(f"{pack}.pack", dir_fd=checked).st_size <= _EMPTY_PACK:
        return
    with folders.closing(folders.open_folder(objects, ["pack"], make_folder)) as packs:
        for name in (f"{pack}.pack", f"{pack}.idx"):
            if not folders.look(packs, name):
                with Source(checked).open(name) as content:
                    _write_whole(content.fileno(), packs, name, owner)
        os.fsync(packs)


def _write_whole(content: int, folder: int, name: str, owner: tuple[int, int] | None) -> None:
    """Whoever may list the folder may read it. `git gc` removes a draft that a kill has left."""
    draft = f"tmp_pack_{secrets.token_hex(8)}"
    try:
        with folders.closing(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400, dir_fd=folder)) as file:
            folders.copy_content(content, file)
            os.fchown(file, *(owner or (-1, -1)))
            os.fchmod(file, os.fstat(folder).st_mode & 0o444)
            os.fsync(file)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        folders.remove(folder, draft)


def _set_refs(repository: Repository, moving: Sequence[FetchedRef]) -> None:
    """With a reflog, in which what an earlier fetch brought can still be found."""
    updates = (f"update {each.ref}\0{each.object}\0{each.previous or '0' * len(each.object)}\0" for each in moving)
    words = ("update-ref", "--no-deref", "--create-reflog", "-m", "liteshield changes fetch", "-z", "--stdin")
    try:
        repository.git(*words, given=os.fsencode("".join(updates)))
    except LiteShieldError as error:
        raise LiteShieldError(error.message, "no ref was changed; --into NAME keeps them apart from others") from error
