"""A scan holds everything that strace sees the program call, and its policy runs the program."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from liteshield import LiteShieldError
from liteshield.profile.scan.scanner import scan
from tests.support.programs import Programs
from tests.support.runner import Result, Runner


def build(work: Path, name: str, source: str, *flags: str | Path) -> Path:
    subprocess.run(["gcc", "-xc", "-", "-xnone", "-o", work / name, *flags], input=source, text=True, check=True)
    return work / name


@pytest.mark.parametrize("toolchain", ["glibc", "static", "musl", "go"])
def test_the_scan_of_a_stripped_program_covers_its_trace_and_runs_it(
    toolchain: str, programs: Programs, sources: Path, work: Path, native: Runner, cli: Runner
) -> None:
    if toolchain == "go":
        built = programs.go(sources / "scanned.go")
    else:
        built = programs.c(sources / "scanned.c", toolchain=toolchain)
    program = work / "stripped"
    assert native.run("strip", "-o", program, built).status == 0
    assert native.run("strace", "-f", "-o", "trace", program).output == "done\n"
    # The first line is strace's own execve.
    traced = set(re.findall(r"\n\d+ +(\w+)\(", (work / "trace").read_text()))

    assert cli.run("profile", "scan", program, "-o", "scanned.yaml").status == 0
    allowed = set(re.findall(r"- (\w+)\n", (work / "scanned.yaml").read_text()))
    assert "getpgid" in traced
    assert traced <= allowed
    assert not allowed & {"mq_open", "flock", "symlinkat", "msgget"}
    assert cli.run("run", "-p", "scanned.yaml", "-w", "/tmp") == Result(0, "done\n", "")


def test_only_the_library_functions_that_a_program_reaches_count(work: Path, cli: Runner) -> None:
    (work / "lib").mkdir()
    library = "#include <unistd.h>\nint used(void) { return getsid(0) < 0; }\nint unused(void) { return fdatasync(1); }"
    plugin = build(work, "lib/libparts.so", library, "-shared", "-fPIC")
    flags = (f"-L{work}/lib", "-lparts", "-Wl,-rpath,$ORIGIN/lib", "-Wl,-z,pack-relative-relocs")
    program = build(work, "program", "int used(void);\nint main(void) { return used(); }", *flags)

    assert {"getsid", "fdatasync"} & scan(str(program)).syscalls == {"getsid"}
    assert "fdatasync" in scan(str(program), [str(plugin)]).syscalls
    assert cli.run("profile", "scan", "program", "-o", "scanned.yaml").status == 0
    assert cli.run("run", "-p", "scanned.yaml") == Result(0, "", "")
    plugin.unlink()
    assert "libparts.so, which program needs, was not found" in scan(str(program)).unresolved


def test_what_cannot_be_resolved_is_reported(work: Path, cli: Runner) -> None:
    source = """#include <dlfcn.h>\n#include <stdlib.h>\n#include <unistd.h>
    int main(int count, char **words) { return !dlopen(words[2], RTLD_NOW) + syscall(atoi(words[1])); }"""
    result = cli.run("profile", "scan", build(work, "program", source))
    for text in (result.output, result.stderr):
        assert re.search(r"unresolved: program at 0x\w+ \(main\+0x\w+\): a syscall number is computed", text)
        assert "unresolved: program calls dlopen" in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "not an ELF file"), (b"#!/bin/sh\n", "scan its interpreter"), (b"\x7fELF\2\1\1", "damaged")],
)
def test_a_file_that_is_no_program_gets_its_cause(work: Path, content: bytes, cause: str) -> None:
    (work / "file").write_bytes(content)
    with pytest.raises(LiteShieldError, match=cause):
        scan(str(work / "file"))


def test_a_damaged_library_gives_a_scan_or_an_error(work: Path) -> None:
    source = 'int next(void); int call(void) { __asm__("mov $39, %eax; syscall"); return next(); }'
    intact = build(work, "intact.so", source, "-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro")
    assert "getpid" in scan(str(intact)).syscalls
    damaged, chance, outcomes = Path(shutil.copy(intact, work / "damaged.so")), random.Random(0), set()
    for _ in range(300):
        content = bytearray(intact.read_bytes())
        for _ in range(8):
            content[chance.randrange(4, len(content))] = chance.randrange(256)
        damaged.write_bytes(content)
        try:
            outcomes.add(type(scan(str(damaged))).__name__)
        except LiteShieldError:
            outcomes.add("error")
    assert outcomes == {"Scan", "error"}


def test_a_scan_leaves_out_what_the_engine_lacks_and_lints_clean(work: Path, cli: Runner) -> None:
    program = build(work, "program", "#include <unistd.h>\nint main(void) { return acct(0); }")
    assert cli.run("profile", "scan", program, "-o", "scanned.yaml").status == 0
    assert re.search(r"does not serve them: .*acct", (work / "scanned.yaml").read_text())
    assert cli.run("lint", "--strict", "scanned.yaml").status == 0
