"""Builds a target, runs it in a folder that keeps its corpus, and measures what that corpus reaches."""

import fcntl
import hashlib
import json
import os
import re
import resource
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz.catalogue import ROOT, Target

BUILD = ROOT / "build" / "fuzz"

_HANG_SECONDS = 60
_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    # The product allocates only during set-up, and frees nothing.
    "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=16:symbolize=0:handle_sigill=1",
    "UBSAN_OPTIONS": "print_stacktrace=1:symbolize=0",
    "LLVM_PROFILE_FILE": "lines.profraw",
    "PYTHONHASHSEED": "0",
}


class FindingError(Exception):
    """Holds the fuzzer's report."""


@dataclass(frozen=True)
class Effort:
    executions: int = 0
    cpu_seconds: float = 0

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(self.executions + other.executions, self.cpu_seconds + other.cpu_seconds)


def build(target: Target, kind: str = "checked") -> None:
    BUILD.mkdir(exist_ok=True)
    if target.is_python:
        _write_script(target, kind)
    else:
        _compile(target, kind)


def _write_script(target: Target, kind: str) -> None:
    """It stands where a C target's program does, so that both are run and repeated alike."""
    command = shlex.join([sys.executable, "-m", "tests.fuzz.harness.python", kind, target.name])
    script = BUILD / kind / target.name
    script.parent.mkdir(exist_ok=True)
    script.write_text(f'#!/bin/sh\nPYTHONPATH={shlex.quote(str(ROOT))} exec {command} "$@"\n')
    script.chmod(0o755)


def _compile(target: Target, kind: str) -> None:
    goal = (BUILD / kind / target.name).relative_to(ROOT)
    command = ["make", "--silent", f"--jobs={os.cpu_count()}", "--file=tests/fuzz/Makefile", f"KIND={kind}", goal]
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(command, cwd=ROOT, env={**os.environ, "MAKEFLAGS": ""}, check=True)


def plant_seeds(target: Target, folder: Path) -> None:
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def fuzz_repeatably(target: Target, folder: Path) -> Effort:
    """Tries the same inputs every time: nothing that varies, such as an address or a directory's order, steers it."""
    (folder / "corpus").mkdir(parents=True)
    seeds = target.seeds()
    for index, seed in enumerate(seeds):
        (folder / str(index)).write_bytes(seed)
    options = ["-seed=1", f"-runs={target.short_runs}", "-use_cmp=0", "-use_memmem=0", "-use_counters=0"]
    options += ["-keep_seed=1", f"-seed_inputs={','.join(map(str, range(len(seeds))))}"]
    return fuzz(target, folder, *options, is_guided=not target.has_threads)


def fuzz(target: Target, folder: Path, *options: str, kind: str = "checked", is_guided: bool = True) -> Effort:
    """Raises FindingError, and leaves the input in `folder`, if the target crashes, hangs or breaks a property."""
    # Older sanitisers cannot start under the address randomisation of newer kernels.
    command = ["setarch", "-R", BUILD / kind / target.name, f"-max_len={target.longest_input}", "-reload=0"]
    command += [f"-timeout={_HANG_SECONDS}", "-close_fd_mask=3", "-verbosity=0", "-print_final_stats=1"]
    command += ["-rss_limit_mb=0"]  # It takes a thread, and some targets fork.
    before = _children_cpu_seconds()
    result = subprocess.run(
        [*command, *options, "corpus"],
        cwd=folder,
        env=_ENVIRONMENT if is_guided else {**_ENVIRONMENT, "FUZZ_UNGUIDED": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    count = re.search(r"stat::number_of_executed_units: (\d+)", result.stderr)
    if result.returncode != 0 or not count:
        raise FindingError(f"{target.name} ended with {result.returncode} in {folder}:\n{_with_lines(result.stderr)}")
    return Effort(int(count[1]), _children_cpu_seconds() - before)


def _with_lines(report: str) -> str:
    """An isolated target can start no symboliser, so its frames are only offsets."""

    def describe(frame: re.Match[str]) -> str:
        command = ["addr2line", "--functions", "--pretty-print", "--exe", frame[1], frame[2]]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or frame[0]

    return re.sub(r"\((/\S+)\+(0x[0-9a-f]+)\)(?: \(BuildId: \w+\))?", describe, report)


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def line_coverage(target: Target, folder: Path) -> dict[Path, tuple[int, int]]:
    """For each source that is linked into the target, how many lines the corpus reaches and how many there are."""
    build(target, "measured")
    return _python_lines(target, folder) if target.is_python else _c_lines(target, folder)


def _python_lines(target: Target, folder: Path) -> dict[Path, tuple[int, int]]:
    report = subprocess.check_output([BUILD / "measured" / target.name, "corpus"], cwd=folder, env=_ENVIRONMENT)
    (folder / "lines.json").write_bytes(report)
    lines = json.loads(report)
    return {Path(path): (each["count"] - len(each["missed"]), each["count"]) for path, each in lines.items()}


def _c_lines(target: Target, folder: Path) -> dict[Path, tuple[int, int]]:
    fuzz(target, folder, "-runs=0", kind="measured")
    subprocess.run(["llvm-profdata-14", "merge", "lines.profraw", "-o", "lines.profdata"], cwd=folder, check=True)
    command = ["llvm-cov-14", "export", "-summary-only", "-instr-profile=lines.profdata"]
    report = subprocess.check_output([*command, BUILD / "measured" / target.name, *target.sources()], cwd=folder)
    lines = {Path(file["filename"]): file["summary"]["lines"] for file in json.loads(report)["data"][0]["files"]}
    return {path: (lines[path]["covered"], lines[path]["count"]) for path in target.sources() if path in lines}
