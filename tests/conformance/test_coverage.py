"""A syscall that the catalogue calls served has a conformance case."""

import re
from pathlib import Path

from ruamel.yaml import YAML

from tests.conformance.families import FAMILIES

CATALOGUE = Path(__file__).parents[2] / "policies" / "syscalls.yaml"

# The libc function that makes a syscall, where the names differ.
WRAPPERS = {"pread64": "pread", "pwrite64": "pwrite", "pselect6": "pselect"}

# libc serves these functions from the vDSO or through another syscall, so only SYS_name counts.
ONLY_BY_NUMBER = {
    *("open", "stat", "fstat", "lstat", "pipe", "select", "nanosleep", "fork", "exit", "eventfd", "faccessat"),
    *("utime", "utimes", "futimesat", "getrlimit", "setrlimit"),
    *("time", "gettimeofday", "clock_gettime", "clock_getres", "getcpu"),
}


def test_every_served_syscall_is_made_by_some_program() -> None:
    catalogue = YAML(typ="safe").load(CATALOGUE)["syscalls"]
    served = {name for name, entry in catalogue.items() if entry.get("support") in ("full", "partial")}
    code = re.sub(r'"(?:\\.|[^"\\\n])*"|//.*', "", "".join(family.read_text() for family in FAMILIES))
    by_number = set(re.findall(r"\bSYS_(\w+)", code))
    called = set(re.findall(r"\b(\w+)\(", code)) - ONLY_BY_NUMBER

    assert served
    assert sorted(name for name in served - by_number if WRAPPERS.get(name, name) not in called) == []
