"""The compiled BPF, run by an interpreter and compared with the catalogue's YAML."""

import errno
import itertools
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from liteshield import compile_policy, explain, load_policy
from liteshield.compiler.bpf import DOORBELL, compile_filter
from liteshield.compiler.host_interface import plan_filters
from liteshield.compiler.plan import PLUGIN, Filter
from liteshield.policy.catalogue import catalogue
from liteshield.system import host_facts
from tests.support import bpf
from tests.support.plans import plan_from

pytestmark = pytest.mark.not_quick

# Read afresh, so that a mistake in the compiler's view of the catalogue cannot hide itself.
CATALOGUE = YAML(typ="safe").load(Path(__file__).parents[2] / "policies/syscalls.yaml")
NUMBERS = {name: entry["number"] for name, entry in CATALOGUE["syscalls"].items()}
EPERM = bpf.ERRNO | errno.EPERM
WRITABLE = [{"path": "/tmp", "type": "tmpfs"}]
PUBLISHED = {"mode": "proxy", "publish": ["8080:80"], "allow": ["host:1"]}
SELECTORS = st.lists(st.sampled_from([f"@{group}" for group in CATALOGUE["groups"]]) | st.sampled_from(list(NUMBERS)))


def programs(plan):
    return {process.process: compile_filter(process) for process in plan.filters}


def reachable(program):
    return bpf.reachable_syscalls([program], range(512)) - {DOORBELL}


@pytest.fixture(scope="module")
def widest():
    """Under every fact that a rule can need, which no one policy has together."""
    facts = {rule["needs"] for rules in CATALOGUE["host_calls"].values() for rule in rules.values() if "needs" in rule}
    plan = plan_from()
    served = [decision.syscall for decision in plan.decisions if decision.served]
    filters = plan_filters(served, plan.operations, facts, plan.on_violation)
    plugin = Filter(PLUGIN, tuple(catalogue().host_rules[PLUGIN].values()), "kill")
    return {process.process: compile_filter(process) for process in (*filters, plugin)}


def holds(condition, value):
    if "any_bit" in condition:
        return bool(value & condition["any_bit"])
    return value & condition.get("mask", -1) in condition["one_of"]


def edge_values(condition):
    """Each listed value, and each with one bit changed or one added or taken."""
    listed = condition.get("one_of", [0])
    flipped = {value ^ 1 << bit for value in listed for bit in range(64)}
    return {*listed, *flipped, *((value + step) % 2**64 for value in listed for step in (-1, 1)), 2**64 - 1}


def expected_action(process, call, arguments):
    rules = [rule for name, rule in CATALOGUE["host_calls"][process].items() if rule.get("call", name) == call]
    passes = any(all(holds(test, arguments[at]) for at, test in rule.get("args", {}).items()) for rule in rules)
    return bpf.ALLOW if passes else {"guest": EPERM, PLUGIN: bpf.TRAP}.get(process, bpf.KILL_PROCESS)


CHECKED = [
    pytest.param(process, rule.get("call", name), rule["args"], id=f"{process}-{name}")
    for process, rules in CATALOGUE["host_calls"].items()
    for name, rule in rules.items()
    if "args" in rule
]


@pytest.mark.parametrize(("process", "call", "conditions"), CHECKED)
def test_argument_checks_hold_at_every_edge(widest, process, call, conditions):
    passing = [test["one_of"] if "one_of" in test else [test["any_bit"]] for test in conditions.values()]
    for start, varied in itertools.product(itertools.product(*passing), conditions):
        for value in edge_values(conditions[varied]):
            chosen = dict(zip(conditions, start, strict=True)) | {varied: value}
            arguments = [chosen.get(position, 0) for position in range(6)]
            assert bpf.run(widest[process], NUMBERS[call], arguments) == expected_action(process, call, arguments)


@given(st.lists(st.integers(0, 20) | st.integers(0, 2**64 - 1), min_size=6, max_size=6))
def test_every_host_call_gets_the_catalogues_verdict_for_any_arguments(widest, arguments):
    for process, rules in CATALOGUE["host_calls"].items():
        for call in (rule.get("call", name) for name, rule in rules.items()):
            assert bpf.run(widest[process], NUMBERS[call], arguments) == expected_action(process, call, arguments)


@given(SELECTORS, SELECTORS, st.booleans(), st.booleans())
def test_the_filters_let_through_what_explain_says(allow, block, writable, published):
    plan = plan_from(
        syscalls={"allow": allow, "block": block},
        filesystem=WRITABLE if writable else [],
        network=PUBLISHED if published else {},
    )
    interface = explain(plan)["host_interface"]
    claimed = {"guest": interface["guest"], "supervisor": interface["supervisor"], **interface["services"]}
    found = {process: reachable(program) for process, program in programs(plan).items()}
    assert found == {process: {NUMBERS[call] for call in calls} for process, calls in claimed.items()}
    assert set().union(*found.values()) == {NUMBERS[call] for call in interface["union"]}
    assert ("net" in found) == published


@given(SELECTORS, SELECTORS)
def test_blocking_more_never_widens_a_filter(allow, block):
    wide = plan_from(syscalls={"allow": allow}, filesystem=WRITABLE)
    narrow = plan_from(syscalls={"allow": allow, "block": block}, filesystem=WRITABLE)
    assert set(narrow.operations) <= set(wide.operations)
    for before, after in zip(wide.filters, narrow.filters, strict=True):
        assert set(after.rules) <= set(before.rules)


def test_other_entry_points_kill_the_process(widest):
    for program, number in itertools.product(widest.values(), range(512)):
        assert bpf.run(program, number, arch=bpf.ARCH_I386) == bpf.KILL_PROCESS
        assert bpf.run(program, number | bpf.X32_BIT) == bpf.KILL_PROCESS


def test_only_the_guest_may_ring_the_doorbell(widest):
    beyond = [*range(512, 1024), DOORBELL, 0xFFFFFFFF]
    for process, program in widest.items():
        assert bpf.reachable_syscalls([program], beyond) == ({DOORBELL} if process == "guest" else set())


@pytest.mark.parametrize(("setting", "action"), [("errno", EPERM), ("kill", bpf.KILL_PROCESS)])
def test_on_violation_sets_the_guests_default_alone(setting, action):
    compiled = programs(plan_from(syscalls={"on_violation": setting}))
    verdicts = {process: bpf.run(program, NUMBERS["ptrace"]) for process, program in compiled.items()}
    assert verdicts == dict.fromkeys(["core", "fs", "supervisor"], bpf.KILL_PROCESS) | {"guest": action}


@pytest.mark.parametrize("setting", ["errno", "kill"])
def test_a_call_whose_work_the_runtime_does_is_answered_and_is_no_violation(setting):
    guest = programs(plan_from(syscalls={"on_violation": setting}))["guest"]
    assert bpf.run(guest, NUMBERS["restart_syscall"]) == bpf.ERRNO | errno.EINTR
    assert bpf.run(guest, NUMBERS["msync"]) == bpf.ERRNO | errno.ENOSYS


@pytest.mark.parametrize("has_instructions", [False, True])
def test_only_a_host_without_fsgsbase_gives_the_guest_arch_prctl(monkeypatch, has_instructions):
    monkeypatch.setattr(host_facts, "offers_fsgsbase", lambda: has_instructions)
    assert (NUMBERS["arch_prctl"] in reachable(programs(plan_from())["guest"])) != has_instructions


def test_only_a_mount_that_writes_to_a_disk_gives_the_guest_msync():
    on_disk = [{"path": "/a", "type": "host", "source": "/a", "mode": "rw"}]
    assert NUMBERS["msync"] in reachable(programs(plan_from(filesystem=on_disk))["guest"])
    assert NUMBERS["msync"] not in reachable(programs(plan_from(filesystem=WRITABLE))["guest"])


def test_read_only_mounts_mean_no_write_calls(widest):
    compiled = programs(plan_from(filesystem=[{"path": "/a", "type": "host", "source": "/a"}]))
    writing = {NUMBERS[call] for call in ("pwrite64", "unlinkat", "renameat2", "mkdirat", "ftruncate", "fchmodat")}
    assert writing <= reachable(widest["fs"])
    assert not writing & (reachable(compiled["fs"]) | reachable(compiled["guest"]))


def test_base_with_a_published_port_reaches_at_most_61_host_calls(save):
    plan = compile_policy(load_policy("base", save('network: {mode: proxy, publish: ["8080:80"]}')))
    assert len(set().union(*map(reachable, programs(plan).values()))) <= 61
    assert len(reachable(programs(plan)["guest"])) <= 38
