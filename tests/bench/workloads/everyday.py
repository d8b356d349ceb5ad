"""Jobs that people run on a project's folder, which is a host mount or an overlay. Natively it is the same folder.

A job is three shell scripts, which run in an empty folder beside the inputs. Only the second is timed.

The inputs are generated from a seed, and no job uses the network. The third script checks the results after the clock
has stopped, and must print what it does natively. Root runs a job that refuses root, as `initdb` does, as an ordinary
user, sandbox and all. Such a job has no figure for gVisor.
"""

import os
import pwd
import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .. import projects
from ..errors import BenchError
from ..platforms import Platform
from ..platforms.liteshield import LiteShield
from ..process import run
from ..projects import GIT, GIT_DATES
from ..workspace import Workspace
from . import Sample, Workload
from .timing import run_probe

_END = "end-of-check"
_NAMES = "find . -printf '%p %y %m %l\\n' | sort | cksum"
_CONTENTS = "find . -type f ! -name '*.pyc' -print0 | sort -z | xargs -0 cat | cksum"
_TREE = f"{_NAMES}; {_CONTENTS}"


@dataclass(frozen=True)
class Scripts:
    timed: str
    check: str
    """Prints what must be the same on every platform. `timed` has left its standard output in the file `output`."""
    before: str = ""
    """Runs on the host, so under an overlay its files are in the lower layer."""


@dataclass(frozen=True)
class Job:
    name: str
    description: str
    scripts: Callable[[Workspace], Scripts]
    refuses_root: bool = False


def _quoted(path: Path) -> str:
    return shlex.quote(str(path))


def _times(count: int, command: str) -> str:
    return "; ".join([command] * count)


def _tree(workspace: Workspace) -> Path:
    return workspace.generated("tree", projects.source_tree)


def _repository(workspace: Workspace) -> str:
    return _quoted(workspace.generated("repository", lambda path: projects.git_repository(path, _tree(workspace))))


def _node_project(workspace: Workspace) -> str:
    return _quoted(workspace.generated("node", projects.node_project))


def _tar(workspace: Workspace) -> Scripts:
    pack = f"tar --sort=name --owner=root:0 --group=root:0 -cf tree.tar -C {_quoted(_tree(workspace))} ."
    return Scripts(_times(3, f"rm -f tree.tar; {pack}"), "cksum tree.tar")


def _untar(workspace: Workspace) -> Scripts:
    return Scripts(f"tar --no-same-owner -xf {_quoted(workspace.archive_of(_tree(workspace)))}", _TREE)


def _copy(workspace: Workspace) -> Scripts:
    return Scripts(f"cp -r {_quoted(_tree(workspace))} copy", _TREE)


def _grep(workspace: Workspace) -> Scripts:
    return Scripts(_times(4, f"grep -rn {projects.NEEDLE} {_quoted(_tree(workspace))}"), "sort output | cksum")


def _git_add(workspace: Workspace) -> Scripts:
    git = f"{GIT} --git-dir=.git --work-tree={_quoted(_tree(workspace))}"
    return Scripts(
        f"{GIT_DATES}; git init -q -b main; {git} add -A; {git} commit -qm first", "git fsck; git rev-parse HEAD"
    )


def _git_status(workspace: Workspace) -> Scripts:
    # Git may write to the index, so each run has its own.
    status = f'GIT_INDEX_FILE="$PWD/index" git -C {_repository(workspace)} status --porcelain'
    return Scripts(_times(10, status), "cksum output", before=f"cp {_repository(workspace)}/.git/index .")


def _git_checkout(workspace: Workspace) -> Scripts:
    clone = f"git clone -q --shared --no-checkout {_repository(workspace)} clone"
    return Scripts(
        "cd clone; git checkout -q other; git checkout -q main; git checkout -q other",
        "cd clone; git status --porcelain; git rev-parse HEAD; cat */*/*/*.txt | cksum",
        before=f"{clone}; cp -a {_quoted(_tree(workspace))}/. clone; git -C clone reset -q",
    )


def _install_modules(workspace: Workspace) -> Scripts:
    project = _node_project(workspace)
    return Scripts(
        "npm install --offline --no-audit --no-fund --no-update-notifier --no-progress --cache cache",
        f"node main.js; cd node_modules; {_TREE}",
        before=f"cp {project}/package.json {project}/main.js .",
    )


def _load_modules(workspace: Workspace) -> Scripts:
    return Scripts(_times(2, f"node {_node_project(workspace)}/main.js"), "cat output")


def _sqlite(workspace: Workspace) -> Scripts:
    script = workspace.generated("inserts.sql", lambda path: projects.sql_script(path, 4000))
    return Scripts(
        f"sqlite3 -bail db <{_quoted(script)}", "sqlite3 db 'pragma integrity_check; select count(*), sum(n) from t'"
    )


def _virtual_environment(_: Workspace) -> Scripts:
    return Scripts("/usr/bin/python3 -m venv env", f"cd env; {_TREE}; bin/python -c 'import pip'")


def _configure(_: Workspace) -> Scripts:
    script = """
        try() {
            if cc -w -o conftest conftest.c 2>>config.log && ./conftest; then found=1; else found=0; fi
            echo "#define HAVE_$(echo $1 | tr a-z./ A-Z__) $found" >>config.h
            rm -f conftest conftest.c
        }
        for header in stdio.h stdlib.h unistd.h fcntl.h sys/stat.h sys/mman.h pthread.h windows.h sys/event.h; do
            printf '#include <%s>\\nint main(void) { return 0; }\\n' $header >conftest.c
            try $header
        done
        for name in fork mmap openat pipe2 strndup getrandom kqueue pledge; do
            printf 'char %s(); char (*used)() = %s;\\nint main(void) { return !used; }\\n' $name $name >conftest.c
            try $name
        done
    """
    return Scripts(script, "grep -c ' 1$' config.h; cksum config.h")


def _make(workspace: Workspace) -> Scripts:
    project = _quoted(workspace.generated("c", projects.c_project))
    return Scripts("make -s -j2", "make -q; ./program | cksum; cat *.o | cksum", before=f"cp -a {project}/. .")


def _initdb(_: Workspace) -> Scripts:
    if not (found := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
        raise BenchError("there is no initdb under /usr/lib/postgresql")
    query = f"echo 'select count(*) from pg_proc' | {found[-1].with_name('postgres')} --single -F -D data postgres"
    return Scripts(
        f"{found[-1]} --no-sync --no-locale --auth=trust --username=admin data",
        f"cd data; {_NAMES}; cd ..; {query} 2>/dev/null | grep 'count = '",
    )


MOSTLY_FILES = (
    Job("tar", f"`tar` packs a tree of {projects.SOURCE_FILES:,} files, three times", _tar),
    Job("untar", "`tar` unpacks the tree", _untar),
    Job("cp", "`cp -r` copies the tree", _copy),
    Job("grep", "`grep -r` searches the tree, four times", _grep),
    Job("git-add", "`git add` and `git commit` of the tree", _git_add),
    Job("git-status", "`git status`, ten times", _git_status),
    Job("git-checkout", "`git checkout` of a branch in which 1,500 files differ, three times", _git_checkout),
    Job(
        "npm-install",
        f"`npm install` of {projects.NODE_PACKAGES} local packages of {projects.NODE_FILES} files",
        _install_modules,
    ),
    Job("node-load", "Node.js loads those packages, twice", _load_modules),
    Job("sqlite", "SQLite makes 4,000 inserts, one transaction each, without `fsync`", _sqlite),
)
BUILDS = (
    Job("venv", "`python3 -m venv`, with pip", _virtual_environment),
    Job("configure", "a script tries 17 small compilations, as `configure` does", _configure),
    Job("make", f"`make -j2` builds {projects.C_FILES} small files", _make),
    Job("initdb", "PostgreSQL's `initdb --no-sync`", _initdb, refuses_root=True),
)


def _leave_root(directory: Path) -> list[str]:
    """Gives the folder to an ordinary user, and returns the words that start a command as that user."""
    if os.geteuid() != 0:
        return []
    user = pwd.getpwnam("nobody")
    os.chown(directory, user.pw_uid, user.pw_gid)
    return ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]


def job_run(job: Job, storage: str) -> Workload:
    """Milliseconds for one run. The check runs on the host, unless only the sandbox can see what was written."""

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        scripts = job.scripts(workspace)
        # The same path in every run, since programs write it into their files.
        directory = workspace.root / "job"
        enter = f'cd {_quoted(directory)}; umask 022; export TMPDIR="$PWD" HOME="$PWD"'
        command = [str(workspace.probe), "run", f"{enter}; exec >output; {scripts.timed}"]
        # The launcher may add a note of its own after the last line.
        check = f"{enter}; {scripts.check}; echo {_END}"
        is_private = False
        if isinstance(platform, LiteShield):
            platform, is_private = platform.on(storage), storage != "host"
        directory.mkdir()
        try:
            prefix = _leave_root(directory) if job.refuses_root else []
            run([*prefix, "sh", "-ec", f"{enter}; {scripts.before}"])
            timing, cpu_seconds, checked = run_probe(platform, [*command, *[check] * is_private], prefix)
            fingerprint = checked if is_private else run([*prefix, "sh", "-ec", check])
        finally:
            shutil.rmtree(directory)
            workspace.flush()
        fingerprint = fingerprint.partition(_END)[0]
        if not fingerprint.strip():
            raise BenchError("the check printed nothing")
        return Sample(timing.seconds * 1000, cpu_seconds, " ".join(fingerprint.split()))

    return measure
