"""Real programs. Each runs once in a fresh sandbox, and writes only to an empty folder of the host mount."""

import json
import os
import shlex
import statistics
import zlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ..errors import BenchError
from ..platforms import Platform
from ..workspace import C_FLAGS, Workspace
from . import Sample, Workload
from .timing import run_probes


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    small: bool
    """For eight sandboxes at once, which would otherwise take most of the run."""

    @property
    def headers(self) -> Path:
        return Path("/usr/include/linux" if self.small else "/usr/include")

    def scaled(self, count: int) -> int:
        return count // 4 if self.small else count


def _read_files(directory: Path) -> tuple[None, str]:
    """A checksum of every name, mode and content. The order of the output's lines is the file system's to choose."""
    checksum = count = 0
    for count, path in enumerate(sorted(directory.rglob("*")), 1):  # noqa: B007
        content = os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
        if path == directory / "output":
            content = b"".join(sorted(content.splitlines(keepends=True)))
        checksum = zlib.crc32(os.fsencode(f"{path.relative_to(directory)} {path.lstat().st_mode}"), checksum)
        checksum = zlib.crc32(content, checksum)
    return None, f"{count} files with checksum {checksum:08x}"


def _read_fio_report(directory: Path) -> tuple[float, str]:
    """fio sleeps for much of a short run, which would pull every ratio towards 1. So its own clock counts."""
    try:
        (job,) = json.loads((directory / "output").read_text())["jobs"]
    except ValueError as error:
        raise BenchError(f"fio's report is unreadable: {error}") from error
    seconds = (job["write"]["runtime"] + job["read"]["runtime"]) / 1000
    return seconds, f"error {job['error']}, wrote {job['write']['io_bytes']}, verified {job['read']['io_bytes']}"


@dataclass(frozen=True)
class Program:
    name: str
    description: str
    script: Callable[[Job], str]
    read: Callable[[Path], tuple[float | None, str]] = _read_files
    """From the folder: the seconds, if the program reports them, and the fingerprint."""
    in_mean: bool = True


def _python(job: Job) -> str:
    modules = (
        "argparse, asyncio, csv, dataclasses, decimal, email.message, http.client, json, logging, pathlib, sqlite3, "
        "ssl, subprocess, sys, tarfile, typing, unittest, xml.etree.ElementTree, zipfile"
    )
    # -S leaves out what the host adds to every start, from folders that only some platforms show.
    command = f"/usr/bin/python3 -BS -c 'import {modules}; print(sorted(sys.modules))'"
    return "; ".join([command] * job.scaled(4))


def _sqlite(job: Job) -> str:
    inserts = "".join(f"insert into t values ({number}, hex({number}));" for number in range(job.scaled(400)))
    return f"sqlite3 db 'create table t (n integer primary key, text); {inserts} select count(*) from t'"


def _tar(job: Job) -> str:
    return f"tar --sort=name --owner=root:0 --group=root:0 -cf headers.tar -C {job.headers} ."


def _untar(job: Job) -> str:
    return f"mkdir tree; tar --no-same-owner -xf {shlex.quote(str(job.workspace.archive_of(job.headers)))} -C tree"


def _gcc(job: Job) -> str:
    sources = shlex.quote(str(job.workspace.probe_sources))
    return f"gcc {' '.join(C_FLAGS)} " + (f"-c {sources}/main.c" if job.small else f"{sources}/*.c")


def _shell(job: Job) -> str:
    return f"for number in $(seq {job.scaled(100)}); do echo line $number | tr a-z A-Z | cut -c 2-; done"


def _fio(order: str, caching: str) -> Program:
    pattern = "write" if order == "sequential" else "randwrite"
    megabytes = 8 if caching == "direct" else 64

    # By default fio drops the file from the page cache before it verifies, which not every sandbox passes on.
    def script(job: Job) -> str:
        return (
            f"fio --name=data --rw={pattern} --bs=4k --size={job.scaled(megabytes)}m --{caching}=1 --ioengine=psync "
            "--invalidate=0 --verify=crc32c --verify_state_save=0 --disk_util=0 --clocksource=clock_gettime "
            "--output-format=json"
        )

    description = f"fio writes and verifies {megabytes} MiB in 4 KiB blocks, {order}, {caching}"
    name = f"fio-{order[:3] if order == 'sequential' else 'rand'}-{caching}"
    return Program(name, description, script, _read_fio_report, in_mean=False)


PROGRAMS = (
    Program("python", "Python imports 19 standard modules, four times", _python),
    Program("sqlite", "SQLite makes 400 inserts, one transaction each", _sqlite, in_mean=False),
    Program("tar", "`tar` packs /usr/include", _tar),
    Program("untar", "`tar` unpacks it", _untar),
    Program("grep", "`grep -r` searches it", lambda job: f"grep -rn ETIMEDOUT {job.headers}"),
    Program("gcc", "`gcc -O2` compiles and links three files", _gcc),
    Program("shell", "a shell runs 100 pipelines of three commands", _shell),
    *(_fio(order, caching) for caching in ("buffered", "direct") for order in ("sequential", "random")),
)


def program_run(program: Program, *, sandboxes: int = 1, prefix: Sequence[str] = ()) -> Workload:
    """Milliseconds for one run: the mean, if several sandboxes run it at once. `prefix` goes before the sandbox."""

    def measure(platform: Platform, workspace: Workspace) -> Sample:
        script = program.script(Job(workspace, small=sandboxes > 1))
        with ExitStack() as stack:
            directories = [stack.enter_context(workspace.fresh_directory()) for _ in range(sandboxes)]
            commands = [
                [str(workspace.probe), "run", f"cd {directory}; umask 022; export TMPDIR=$PWD; exec >output; {script}"]
                for directory in map(shlex.quote, map(str, directories))
            ]
            timings, cpu_seconds = run_probes(platform, commands, prefix)
            reported, fingerprints = zip(*map(program.read, directories), strict=True)
        seconds = statistics.mean(own or timing.seconds for own, timing in zip(reported, timings, strict=True))
        return Sample(seconds * 1000, cpu_seconds / sandboxes, "; ".join(sorted(set(fingerprints))))

    return measure
