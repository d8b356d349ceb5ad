"""A denial names the call, its target, the policy's line and the fix."""

import errno
import re
from pathlib import Path

import pytest

from tests.support.bundles import Bundles, Sandbox
from tests.support.identity import as_both_users
from tests.support.runner import Runner

pytestmark = pytest.mark.also_under("kvm")

POLICY = """\
version: 1
extends: [base]
filesystem:
  - {{path: /data, type: host, source: {work}}}
  - {{path: /out, type: host, source: {work}, mode: rw}}
syscalls:
  block: [mkdir, mkdirat]
  on_violation: {on_violation}
"""

SYS_MODIFY_LDT, SYS_CLONE3 = 154, 435


@pytest.fixture
def on_violation() -> str:
    return "errno"


@pytest.fixture
def strict(bundles: Bundles, native: Runner, work: Path, on_violation: str) -> Runner:
    return native.with_prefix(bundles.launcher(POLICY.format(work=work, on_violation=on_violation)))


def assert_denial(stderr: str, pattern: str) -> None:
    assert re.search(f"^liteshield: denied: {pattern}$", stderr, re.MULTILINE), stderr


@as_both_users
def test_a_write_to_a_read_only_mount_is_explained(strict: Runner) -> None:
    result = strict.run("tee", "/data/dump.rdb")
    assert (result.status, result.stdout) == (1, "")
    assert_denial(
        result.stderr,
        r'openat\("/data/dump\.rdb", O_WRONLY[^)]*\) by tee\[\d+\]: the mount is read-only \(policy\.yaml:4\)\n'
        r"  hint: set mode: rw on /data",
    )


@as_both_users
def test_a_blocked_call_fails_with_eperm_and_the_workload_goes_on(strict: Runner, work: Path) -> None:
    result = strict.shell("mkdir /out/new; echo went on")
    assert result.output == "went on\n"
    assert "Operation not permitted" in result.stderr
    assert_denial(result.stderr, r"mkdir\(.*\) by mkdir\[\d+\]: .*\(policy\.yaml:7\)\n  hint: .*syscalls\.block.*")
    assert not (work / "new").exists()


def test_a_blocked_call_stays_blocked_when_hot_and_does_not_flood(strict: Runner) -> None:
    result = strict.run("perl", "-e", 'print scalar grep { !mkdir("/out/new") && $!{EPERM} } 1..1000')
    assert result.output == "1000"
    assert 1 <= result.stderr.count("liteshield: denied:") < 100


@as_both_users
@pytest.mark.parametrize("on_violation", ["kill"])
def test_under_kill_a_violation_in_any_process_ends_the_sandbox_with_159(strict: Runner, work: Path) -> None:
    result = strict.shell("echo before; mkdir /out/new; sleep 20; echo after")
    assert (result.status, result.stdout) == (159, "before\n")
    assert_denial(result.stderr, r"mkdir\(.*\) by mkdir\[\d+\]: .*\(policy\.yaml:7\)")
    assert not (work / "new").exists()


@pytest.mark.parametrize("on_violation", ["kill"])
def test_under_kill_the_probes_of_libc_are_not_violations(strict: Runner) -> None:
    script = "import threading; threading.Thread(target=print, args=['in a thread']).start()"
    result = strict.run("python3", "-c", script)
    assert (result.output, result.stderr) == ("in a thread\n", "")


def test_a_call_that_no_policy_allows_is_refused_with_its_reason(strict: Runner) -> None:
    result = strict.run("perl", "-e", f"syscall({SYS_MODIFY_LDT}, 0, 0, 0); print $! + 0")
    assert result.output == str(errno.EPERM)
    assert_denial(result.stderr, r"modify_ldt\(.*\) by perl\[\d+\]: .+\n  hint: .+")


def test_a_blocked_call_that_libraries_probe_gives_enosys(sandbox: Sandbox) -> None:
    result = sandbox(syscalls={"block": ["clone3"]}).run("perl", "-e", f"syscall({SYS_CLONE3}, 0, 0); print $! + 0")
    assert result.output == str(errno.ENOSYS)
    assert_denial(result.stderr, r"clone3\(.*\) by perl\[\d+\]: .+")


def test_an_allow_list_refuses_what_it_leaves_out(sandbox: Sandbox) -> None:
    runner = sandbox(syscalls={"allow": ["@basic", "@file-io"]})
    result = runner.run("perl", "-e", "socket(my $socket, 2, 1, 0); print $! + 0")
    assert result.output == str(errno.EPERM)
    assert_denial(result.stderr, r"socket\(.*\) by perl\[\d+\]: .*\(policy\.yaml:\d+\)\n  hint: .*syscalls\.allow.*")


def test_a_denial_passes_no_control_characters_to_the_terminal(strict: Runner) -> None:
    result = strict.run("perl", "-e", 'open(my $file, ">", "/data/\\e[2J\\nliteshield: forged")')
    assert_denial(result.stderr, r"openat\(.*forged.*")
    assert "\x1b" not in result.stderr
