"""The conformance programs and the outside cases under `engine: host`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from tests.conformance.comparing import assert_same, native_result
from tests.conformance.families import FAMILIES, HARNESS, cases_of
from tests.conformance.test_outside_cases import PRESENT, command_for
from tests.support.bundles import Sandbox
from tests.support.identity import ORDINARY, ROOT, Identity, needs_root
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.stage import Stage

pytestmark = pytest.mark.host_engine

MODES = ("none", "proxy", "switch")
SAMPLE = {"none": {"devices", "exec", "identity", "proc"}, "proxy": {"tcp", "udp"}, "switch": {"tcp", "udp"}}
"""The families that `make test` runs in each mode, as an ordinary user."""
ROOTS_CAPABILITIES = ["chown", "dac_override", "fowner", "ipc_owner", "kill", "setgid", "setuid", "sys_chroot"]
ONLY_BY_NAME = [
    "chroot",
    "kcmp",
    "personality",
    "ptrace",
    "process_vm_readv",
    "process_vm_writev",
    "io_setup",
    "io_destroy",
    "io_submit",
    "io_cancel",
    "io_getevents",
    "io_pgetevents",
]
PRIORITY_INHERITANCE = [
    {"name": "futex", "args": [{"index": 1, "op": "eq", "value": operation}]} for operation in (6, 7, 8)
]
WRITERS_OF_PROC = (
    "a_thread_is_named_by_another",
    "another_process_cannot_be_named",
    "the_oom_adjustment_is_checked_kept_and_inherited",
)
SHARERS_OF_DESCRIPTORS = (
    "a_process_can_share_memory_with_or_without_descriptors",
    "shared_descriptors_last_as_long_as_either_process",
    "killing_processes_that_share_memory_leaves_the_parent_whole",
)
DIFFERENCES = {
    **{(mode, "types_and_devices_of_file_systems_are_found"): "the kernel would describe the host" for mode in MODES},
    ("switch", "clone_and_clone3_make_pidfds"): "clone3 gives ENOSYS: no filter can see whether it shares descriptors",
    **{("switch", case): "a process could change descriptors under another's call" for case in SHARERS_OF_DESCRIPTORS},
    **{
        (mode, case): "/proc is read-only, because user 0 could otherwise change the host's settings in it"
        for mode in MODES
        for case in WRITERS_OF_PROC
    },
}


def keys_for(mode: str, identity: Identity) -> dict[str, Any]:
    """Nothing connects to the destination. It only brings the code for outside networking into play."""
    network = {"mode": mode, "allow": [] if mode == "none" else ["192.0.2.1:9"]}
    return {
        "engine": "host",
        "network": network,
        "capabilities": ROOTS_CAPABILITIES if identity == ROOT else [],
        "syscalls": {"allow": ["@default", *ONLY_BY_NAME, *PRIORITY_INHERITANCE]},
    }


def every_run() -> Iterator[Any]:
    for family, mode, who in itertools.product(FAMILIES, MODES, (ORDINARY, ROOT)):
        if (family.stem, who) == ("permissions", ROOT):
            continue
        for case in cases_of(family):
            marks = [needs_root] if who == ROOT else []
            if who == ROOT or family.stem not in SAMPLE[mode]:
                marks.append(pytest.mark.slow)
            if reason := DIFFERENCES.get((mode, case)):
                marks.append(pytest.mark.xfail(reason=reason, strict=True))
            yield pytest.param(family, case, mode, who, id=f"{family.stem}-{case}-{mode}-{who.name}", marks=marks)


@pytest.mark.parametrize(("family", "case", "mode", "identity"), list(every_run()))
def test_matches_linux(
    family: Path,
    case: str,
    mode: str,
    identity: Identity,
    stage: Stage,
    programs: Programs,
    native: Runner,
    sandbox: Sandbox,
) -> None:
    program = programs.c(family, HARNESS)
    expected = native_result(program, case, native, stage)
    # With a writable host mount there is no openat2, because it could make a set-ID file there.
    mounts = [{"path": str(stage.work), "type": "tmpfs"}] if family.stem == "restricted_paths" else []
    assert_same(expected, sandbox(*mounts, **keys_for(mode, identity)).run(program, case))


@pytest.mark.slow
@pytest.mark.sanitised
@pytest.mark.parametrize(
    ("family", "case"),
    [
        (family, case)
        for family in FAMILIES
        if family.stem in SAMPLE["none"]
        for case in cases_of(family)
        if ("none", case) not in DIFFERENCES
    ],
    ids=lambda value: getattr(value, "stem", value),
)
def test_the_sanitised_launcher_matches_linux(
    family: Path, case: str, stage: Stage, programs: Programs, native: Runner, sandbox: Sandbox
) -> None:
    program = programs.c(family, HARNESS)
    expected = native_result(program, case, native, stage)
    assert_same(expected, sandbox(sanitised=True, **keys_for("none", ORDINARY)).run(program, case))


if PRESENT:

    @pytest.mark.slow
    @pytest.mark.parametrize("mode", MODES)
    @pytest.mark.parametrize("name", PRESENT)
    def test_an_outside_case_passes(name: str, mode: str, programs: Programs, native: Runner, sandbox: Sandbox) -> None:
        command = command_for(name, programs)
        assert sandbox(**keys_for(mode, ORDINARY)).run(*command).output == native.run(*command).output
