"""The host engine's compiler: its table says what the policy does, and its BPF what the table does."""

import errno
import operator

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liteshield import explain
from liteshield.compiler.host.assembler import assemble
from liteshield.compiler.plan import CallRule, Check
from liteshield.errors import LiteShieldError
from liteshield.policy.catalogue import catalogue
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.review.compare.keys import excess
from tests.support import bpf
from tests.support.plans import plan_from

ALL = 2**64 - 1
ACTIONS = {"allowed": bpf.ALLOW, "absent": bpf.ERRNO | errno.ENOSYS, "refused": bpf.USER_NOTIF}
VALUES = st.sampled_from([0, 1, 2, 2**32 - 1, 2**32, 2**32 + 1, 2**33, 2**63, ALL])
CHECKS = st.builds(Check, st.integers(0, 1), st.sampled_from(["eq", "ne", "lt", "le", "gt", "ge"]), VALUES, VALUES)
# A long run of checks that always hold makes the jumps over it far ones.
PADDING = st.sampled_from([(), (Check(2, "eq", ALL, 0),) * 70])
RULES = st.lists(
    st.tuples(st.sampled_from(list(ACTIONS)), st.lists(CHECKS, min_size=1, max_size=3), PADDING), max_size=4
)


def action(plan, call, *arguments):
    return bpf.run(assemble(plan.filters[0].table), catalogue().syscalls[call].number, arguments)


def on_host(**keys):
    return plan_from(engine="host", **keys)


def when(name, index, value, op="eq"):
    return {"name": name, "args": [{"index": index, "op": op, "value": value}]}


@settings(max_examples=150)
@given(RULES, st.lists(st.tuples(VALUES, VALUES), min_size=4, max_size=4))
def test_the_first_rule_that_matches_decides(drawn, calls):
    rules = [*(CallRule(7, verdict, (*checks, *padding)) for verdict, checks, padding in drawn), CallRule(7, "absent")]
    program = assemble([CallRule(6, "refused"), *rules, CallRule(8, "allowed")])
    for call in calls:
        arguments = (*call, 0)
        first = next(
            rule
            for rule in rules
            if all(getattr(operator, op)(arguments[at] & mask, value) for at, op, mask, value in rule.checks)
        )
        assert bpf.run(program, 7, arguments) == ACTIONS[first.verdict]
    assert [bpf.run(program, number) for number in (6, 8, 9)] == [bpf.USER_NOTIF, bpf.ALLOW, ACTIONS["absent"]]


def test_the_filter_lets_through_what_explain_says_and_no_other_entry_point():
    plan = on_host(syscalls={"allow": ["@default", "ptrace", "keyctl"], "block": ["@ipc", when("kill", 1, 9)]})
    program, guest = assemble(plan.filters[0].table), explain(plan)["host_interface"]["guest"]
    by_way_of_the_broker = {catalogue().syscalls[name].number for name in ("connect", "bind")}
    assert {bpf.run(program, number) for number in by_way_of_the_broker} == {bpf.USER_NOTIF}
    reached = {*bpf.reachable_syscalls([program]), *by_way_of_the_broker}
    assert reached == {catalogue().syscalls[name].number for name in guest}
    assert {"ptrace", "keyctl", "pipe", "kill", "membarrier"} & set(guest) == {"ptrace", "kill", "membarrier"}
    assert bpf.run(program, bpf.X32_BIT) == bpf.run(program, 0, arch=bpf.ARCH_I386) == bpf.KILL_PROCESS


@pytest.mark.parametrize("name", sorted(host_catalogue().grantable))
def test_no_group_grants_a_call_that_must_be_named(name):
    assert action(on_host(syscalls={"allow": list(catalogue().groups)}), name) != bpf.ALLOW


def test_chroot_reaches_the_kernel_only_by_name():
    assert action(on_host(), "chroot") == bpf.USER_NOTIF
    assert action(on_host(syscalls={"allow": ["@default", "chroot"]}), "chroot") == bpf.ALLOW


def test_a_condition_compares_the_bits_that_the_kernel_reads():
    plan = on_host(syscalls={"block": [when("kill", 0, ALL), when("fchmod", 1, 0o777), when("munmap", 1, 4096)]})
    assert action(plan, "kill", 2**32 - 1) == action(plan, "kill", ALL) == bpf.USER_NOTIF
    assert action(plan, "fchmod", 0, 1 << 16 | 0o777) == action(plan, "munmap", 0, 4096) == bpf.USER_NOTIF
    assert action(plan, "munmap", 0, 2**32 + 4096) == bpf.ALLOW


def test_a_second_spelling_does_not_get_round_a_condition():
    plan = on_host(syscalls={"block": [when("clone", 0, 17), when("openat", 2, 1)]})
    assert action(plan, "clone3") == action(plan, "openat2") == ACTIONS["absent"]
    assert action(on_host(), "clone3") == action(on_host(), "openat2") == bpf.ALLOW


def test_only_an_exact_value_lifts_a_guard_and_only_one_that_may_be_lifted():
    loose = on_host(syscalls={"allow": [when("socket", 0, 99, "ne")]})
    exact = on_host(syscalls={"allow": ["@default", when("socket", 0, 38), when("socket", 0, 40)]})
    assert [action(plan, "socket", 38, 5) for plan in (loose, exact)] == [bpf.USER_NOTIF, bpf.ALLOW]
    assert action(exact, "socket", 40, 1) == bpf.USER_NOTIF
    assert {change.key for change in excess(exact, on_host())} == {"syscalls.allow"}
    assert exact.digest != on_host().digest


@pytest.mark.parametrize(
    ("family", "position", "value", "meant", "other"),
    [
        pytest.param(2, 2, 6, (2, 1, 6), (16, 3, 6), id="TCP, and IPsec's netlink"),
        pytest.param(1, 1, 5, (1, 5), (2, 5), id="Unix packets, and SCTP"),
        pytest.param(16, 2, 33, (16, 3, 33), (2, 2, 33), id="a netlink protocol, and DCCP"),
    ],
)
def test_a_value_that_is_named_for_one_family_opens_nothing_in_another(family, position, value, meant, other):
    entry = {"name": "socket", "args": [*when("socket", 0, family)["args"], *when("socket", position, value)["args"]]}
    plan = on_host(syscalls={"allow": ["@default", entry]})
    assert action(plan, "socket", *meant) == bpf.ALLOW
    assert action(plan, "socket", *other) == action(on_host(), "socket", *other) != bpf.ALLOW


def test_the_catalogue_names_real_calls():
    known, calls = host_catalogue(), catalogue().syscalls
    emulated = {"chroot", "personality", "kcmp", *catalogue().expand("@debug")}
    emulated |= {name for name in calls if name.startswith("io_") and "uring" not in name}
    assert {name for name in known.grantable if calls[name].kind != "blocked"} == emulated
    assert {*known.widths, *(name for names in known.watched.values() for name in names)} <= set(calls)
    assert {guard.unless for guard in known.guards} <= {None, *known.capabilities}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"filesystem": [{"path": "/a", "type": "ext2", "source": "/a"}]}, "has no ext2 mounts"),
        ({"filesystem": [{"path": "/a", "type": "host", "source": "/a", "access": "delegated"}]}, "delegate"),
        ({"network": {"mode": "stack"}}, "stack"),
        ({"users": ["www-data"]}, "takes capabilities"),
        ({"capabilities": ["sys_admin"]}, "not a capability that a sandbox can have"),
        ({"sysctls": {"vm.overcommit_memory": 1}}, "for the whole host"),
        ({"sysctls": {"net.ipv4./../../vm": 1}}, "not the name of a sysctl"),
        ({"scheduling": {"futex_slots": 64}}, "execve discards it"),
        ({"scheduling": {"policy": "rr"}}, "takes a real-time priority"),
        ({"scheduling": {"priority": 20}}, "takes a nice value"),
        ({"scheduling": {"cpus": "3-1"}}, "not a list of CPUs"),
        ({"syscalls": {"block": [when("mmap", 0, value) for value in range(1000)]}}, "instructions"),
        ({"engine": "userspace", "capabilities": ["kill"]}, "cannot give a workload kill"),
        ({"engine": "userspace", "sysctls": {"kernel.msgmax": 1}}, "does without"),
        ({"engine": "userspace", "scheduling": {"policy": "fifo", "priority": 1}}, "real time"),
    ],
)
def test_what_an_engine_cannot_do_is_refused_with_a_hint(keys, message):
    with pytest.raises(LiteShieldError, match=message) as refused:
        plan_from(**{"engine": "host"} | keys)
    assert refused.value.hint
