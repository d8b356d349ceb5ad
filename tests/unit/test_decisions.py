"""What a policy's `syscalls` decide, and what `explain` says of them."""

import pytest

from liteshield import explain
from liteshield.policy.catalogue import catalogue
from tests.support.plans import plan_from


def syscalls(**section):
    return explain(plan_from(syscalls=section, filesystem=[{"path": "/tmp", "type": "tmpfs"}]))["syscalls"]


def test_every_syscall_is_in_exactly_one_class():
    classes = syscalls(allow=["@basic", "@ipc"], block=["pipe"])
    assert sorted(classes["delegable"] + classes["non_delegable"] + classes["blocked"]) == sorted(catalogue().syscalls)


def test_allow_implies_nothing_and_block_beats_it():
    classes = syscalls(allow=["read", "write", "futex"], block=["write"])
    assert (classes["delegable"], classes["non_delegable"]) == (["read"], ["futex"])


def test_no_allow_means_the_default_group_and_an_empty_one_means_nothing():
    assert syscalls() == syscalls(allow=["@default"])
    assert syscalls(allow=[])["delegable"] == []


def test_allowing_a_call_that_the_engine_blocks_has_no_effect_and_is_pointed_out():
    assert syscalls(allow=["@default", "bpf"]) == syscalls() | {"allowed_without_effect": ["bpf"]}


def test_an_allowed_call_without_support_is_listed_twice():
    classes = syscalls(allow=["mseal", "read"])
    assert classes["unsupported"] == ["mseal"]
    assert "mseal" in classes["blocked"]


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (["getpid"], "answered inside the guest"),
        (["connect"], "answered inside the guest"),
        (["mmap"], "under every policy"),
        (["openat", "open", "creat"], "under every policy"),
        (["fstat", "newfstatat", "statx"], "under every policy"),
        (["write", "writev", "pwrite64", "pwritev", "pwritev2", "sendfile"], "under every policy"),
        (["mkdir"], "stays open for mkdirat"),
        (["fork", "vfork"], "stays open for clone"),
    ],
)
def test_a_block_that_closes_nothing_outside_the_guest_is_advisory(block, reason):
    assert reason in syscalls(block=block)["advisory"][block[0]]


@pytest.mark.parametrize(
    ("block", "closed"),
    [(["mkdir", "mkdirat"], "mkdirat"), (["execve", "execveat"], "execveat"), (["clone", "fork", "vfork"], "clone")],
)
def test_a_block_that_closes_a_host_call_is_enforced(block, closed):
    assert syscalls(block=block)["advisory"] == {}
    assert (
        closed not in plan_from(syscalls={"block": block}, filesystem=[{"path": "/", "type": "tmpfs"}]).host_interface
    )
