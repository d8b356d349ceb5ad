"""Builds a target, runs it in a folder that keeps its corpus, and measures what that corpus reaches."""

import fcntl
import hashlib
import json
import os
import re
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz.catalogue import ROOT, Target

BUILD = ROOT / "build" / "fuzz"

_HANG_SECONDS = 60
_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    # The product allocates only during set-up, and frees nothing.
    "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=16",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "LLVM_PROFILE_FILE": "lines.profraw",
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
    goal = (BUILD / kind / target.name).relative_to(ROOT)
    command = ["make", "--silent", f"--jobs={os.cpu_count()}", "--file=tests/fuzz/Makefile", f"KIND={kind}", goal]
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(command, cwd=ROOT, env={**os.environ, "MAKEFLAGS": ""}, check=True)


def plant_seeds(target: Target, folder: Path) -> None:
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (folder / "corpus" / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


def fuzz(target: Target, folder: Path, *options: str, kind: str = "checked") -> Effort:
    """Raises FindingError, and leaves the input in `folder`, if the target crashes, hangs or breaks a property."""
    # Older sanitisers cannot start under the address randomisation of newer kernels.
    command = ["setarch", "-R", BUILD / kind / target.name, f"-max_len={target.longest_input}", "-reload=0"]
    command += [f"-timeout={_HANG_SECONDS}", "-close_fd_mask=3", "-verbosity=0", "-print_final_stats=1"]
    before = _children_cpu_seconds()
    result = subprocess.run(
        [*command, *options, "corpus"],
        cwd=folder,
        env=_ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    count = re.search(r"stat::number_of_executed_units: (\d+)", result.stderr)
    if result.returncode != 0 or not count:
        raise FindingError(f"{target.name} ended with {result.returncode} in {folder}:\n{result.stderr}")
    return Effort(int(count[1]), _children_cpu_seconds() - before)


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def line_coverage(target: Target, folder: Path) -> dict[Path, tuple[int, int]]:
    """For each of the target's sources, how many lines the corpus reaches and how many there are."""
    build(target, "measured")
    fuzz(target, folder, "-runs=0", kind="measured")
    subprocess.run(["llvm-profdata-14", "merge", "lines.profraw", "-o", "lines.profdata"], cwd=folder, check=True)
    command = ["llvm-cov-14", "export", "-summary-only", "-instr-profile=lines.profdata"]
    report = subprocess.check_output([*command, BUILD / "measured" / target.name, *target.sources()], cwd=folder)
    lines = {Path(file["filename"]): file["summary"]["lines"] for file in json.loads(report)["data"][0]["files"]}
    return {source: (lines[source]["covered"], lines[source]["count"]) for source in target.sources()}
