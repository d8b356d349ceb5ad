"""For any policy and engine, the filters in the launcher's plan file decide each call as the plan does."""

import errno
import operator
import random
from collections.abc import Iterator, Sequence

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from liteshield.compiler.bpf import DOORBELL
from liteshield.compiler.host.guards import active_guards
from liteshield.compiler.plan import CallRule, Filter, Plan
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_audit, compile_policy
from liteshield.errors import Origin
from liteshield.policy.catalogue import catalogue
from liteshield.policy.host_catalogue import Guard, host_catalogue
from liteshield.policy.layer import Layer
from liteshield.policy.merging import merge
from tests.support import bpf
from tests.support.plans import read_records

ALL = 2**64 - 1
EXECVE = catalogue().syscalls["execve"].number
GUEST_ANSWERS = {
    DOORBELL: bpf.ALLOW,
    catalogue().syscalls["restart_syscall"].number: bpf.ERRNO | errno.EINTR,
    catalogue().syscalls["msync"].number: bpf.ERRNO | errno.ENOSYS,
    catalogue().syscalls["arch_prctl"].number: bpf.ERRNO | errno.ENOSYS,
}
BUSY_CALLS = ["socket", "prctl", "futex", "ioctl", "openat", "clone", "fchmod", "mmap", "setsockopt", "connect", "kill"]
VALUES = st.sampled_from([0, 1, 2, 5, 6, 10, 16, 38, 53, 0o4755, 2**32 - 1, 2**32 + 2, ALL])
CHECKS = st.fixed_dictionaries(
    {"index": st.integers(0, 3), "op": st.sampled_from(["eq", "eq", "ne", "lt", "le", "gt", "ge"]), "value": VALUES},
    optional={"mask": st.sampled_from([0xF, 2**32 - 1])},
)
CONDITIONAL = st.fixed_dictionaries(
    {"name": st.sampled_from(BUSY_CALLS), "args": st.lists(CHECKS, min_size=1, max_size=2)}
)
CONDITIONS = st.lists(CONDITIONAL, min_size=3, max_size=6, unique_by=str)
NAMES = st.sampled_from(sorted(catalogue().syscalls.keys() - {"exit_group"}))
GROUPS = st.sampled_from(["@threads", "@process", "@file-io", "@file-system", "@network-io", "@ipc", "@memory"])
MOUNTS = [
    {"path": "/a", "type": "tmpfs"},
    {"path": "/b", "type": "host", "source": "/b"},
    {"path": "/c", "type": "host", "source": "/c", "mode": "rw", "sockets": "true"},
]
MODES = {"userspace": ["proxy", "switch", "stack"], "host": ["proxy", "switch"], "kvm": ["proxy", "stack"]}


@st.composite
def plans(draw: st.DrawFn, engine: str, may_audit: bool = True) -> Plan:
    network = {
        "mode": st.sampled_from(MODES[engine]),
        "publish": st.lists(st.sampled_from(["8080:80", "5353:53/udp"]), unique=True),
        "allow": st.lists(st.sampled_from(["host:1", "example.org:2/udp"]), unique=True),
    }
    keys = {
        "engine": engine,
        "syscalls": {
            "allow": [
                draw(st.sampled_from(["@default", "@basic"])),
                *draw(st.lists(GROUPS | NAMES, max_size=6)),
                *draw(CONDITIONS),
            ],
            "block": [*draw(st.lists(GROUPS | NAMES, max_size=2)), *draw(CONDITIONS)],
            "on_violation": draw(st.sampled_from(["errno", "kill"])),
        },
        "filesystem": draw(st.lists(st.sampled_from(MOUNTS), unique_by=str)),
        "network": draw(st.just({}) | st.fixed_dictionaries(network)),
        "resources": draw(st.sampled_from([{}, {"memory": "64M"}])),
        "capabilities": draw(st.lists(st.sampled_from(["net_raw", "fsetid"]))) if engine == "host" else [],
    }
    policy = merge([Layer.from_settings(keys, Origin.named("test"))])
    return compile_audit(policy) if may_audit and draw(st.integers(0, 3)) == 3 else compile_policy(policy)


def programs_of(plan: Plan) -> dict[str, bytes]:
    return {name.decode(): program for name, program in read_records(encode_plan(plan))["filter"]}


def near(edges: Sequence[tuple[int, int]], chance: random.Random, count: int) -> Iterator[list[int]]:
    """Arguments on and beside `edges`, which are positions with values that some rule compares."""
    for _ in range(count):
        arguments = [0] * 6
        for position in range(6):
            value = chance.choice([value for at, value in edges if at == position] or [0, ALL])
            slip = chance.choice([value + 1, value - 1, value ^ 1 << 32, value ^ 1 << chance.randrange(64)])
            arguments[position] = (slip if chance.random() < 0.3 else value) & ALL
        yield arguments


def check_listed_calls(process: Filter, program: bytes, chance: random.Random) -> None:
    """A filter that is a list of the calls that pass."""
    refusal = bpf.KILL_PROCESS if process.otherwise == "kill" else bpf.ERRNO | errno.EPERM
    listed = {rule.number for rule in process.rules}
    for number in listed:
        alternatives = [each for rule in process.rules if rule.number == number for each in rule.alternatives]
        edges = [(position, value) for each in alternatives for position, _, value in each]
        for arguments in near(edges, chance, 8 if edges else 1):
            passes = any(all(arguments[at] & mask == value for at, mask, value in each) for each in alternatives)
            assert bpf.run(program, number, arguments) == (bpf.ALLOW if passes else refusal), (process.process, number)
    for number in {*chance.sample(range(512), 24), *GUEST_ANSWERS} - listed:
        expected = GUEST_ANSWERS.get(number, refusal) if process.process == "guest" else refusal
        assert bpf.run(program, number) == expected, (process.process, number)


def first_match(rules: Sequence[CallRule], arguments: Sequence[int]) -> CallRule:
    return next(
        rule
        for rule in rules
        if all(getattr(operator, op)(arguments[at] & mask, value) for at, op, mask, value in rule.checks)
    )


def calls_to_try(process: Filter, chance: random.Random) -> Iterator[tuple[list[CallRule], list[int]]]:
    by_number: dict[int, list[CallRule]] = {}
    for rule in process.table:
        by_number.setdefault(rule.number, []).append(rule)
    for rules in by_number.values():
        edges = [(check.position, check.value) for rule in rules for check in rule.checks]
        yield from ((rules, arguments) for arguments in near(edges, chance, 20 if edges else 1))


def check_table(process: Filter, program: bytes, chance: random.Random) -> None:
    """The host engine's, which leaves to the broker whatever it neither allows nor fails itself."""
    for rules, arguments in calls_to_try(process, chance):
        rule = first_match(rules, arguments)
        expected = {"allowed": bpf.ALLOW, "absent": bpf.ERRNO | rule.error}.get(rule.verdict, bpf.USER_NOTIF)
        if rule.number == EXECVE and any(each.verdict != "allowed" for each in rules):
            expected = bpf.USER_NOTIF
        assert bpf.run(program, rule.number, arguments) == expected, (rule, arguments)


@pytest.mark.parametrize("engine", MODES)
@settings(max_examples=20)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_each_filter_in_the_plan_file_decides_as_the_plan_says(engine: str, data: st.DataObject, seed: int) -> None:
    plan = data.draw(plans(engine))
    programs, chance = programs_of(plan), random.Random(seed)
    assert programs.keys() == {process.process for process in plan.filters}
    for process in plan.filters:
        program = programs[process.process]
        (check_table if process.table else check_listed_calls)(process, program, chance)
        number = chance.randrange(512)
        assert bpf.run(program, number | bpf.X32_BIT) == bpf.KILL_PROCESS
        assert bpf.run(program, number, arch=bpf.ARCH_I386) == bpf.KILL_PROCESS


def policy_permits(plan: Plan, name: str, arguments: Sequence[int]) -> bool:
    """On the bits that the kernel reads. The only negative number that the policies hold is -1."""

    def holds(check) -> bool:
        read = (1 << host_catalogue().bits(name, check.index)) - 1
        value = read if check.value == ALL else check.value
        return getattr(operator, check.op)(arguments[check.index] & read & check.mask, value)

    decision = next(each for each in plan.decisions if each.syscall.name == name)
    matches = {
        effect: [all(map(holds, each.entry.args)) for each in decision.conditions if each.effect == effect]
        for effect in ("allow", "block")
    }
    return not decision.refusal and any(matches["allow"] or [True]) and not any(matches["block"])


def guard_refuses(guard: Guard, arguments: Sequence[int]) -> bool:
    flags = {"open": 1, "openat": 2}.get(guard.call)
    if flags is not None and not arguments[flags] & 0o20000100:
        return False  # Without O_CREAT or O_TMPFILE there is no mode.
    applies = all(arguments[at] % 2**32 in values for at, values in guard.when)
    return applies and (arguments[guard.position] & guard.mask in guard.values) != guard.values_pass


@settings(max_examples=30)
@given(plans("host", may_audit=False), st.integers(0, 2**32))
def test_the_host_engine_lets_a_call_through_when_the_policy_and_every_guard_do(plan: Plan, seed: int) -> None:
    names = {call.number: name for name, call in catalogue().syscalls.items()}
    guards = active_guards(plan)
    for rules, arguments in calls_to_try(plan.filters[0], random.Random(seed)):
        name = names[rules[0].number]
        guarded = any(guard_refuses(guard, arguments) for guard in guards if guard.call == name)
        permitted = policy_permits(plan, name, arguments) and not guarded
        passes = first_match(rules, arguments).verdict in ("allowed", "watched", "socket")
        # A second spelling of a call, such as clone3, may be withheld for the sake of the first.
        assert passes == permitted or (permitted and catalogue().syscalls[name].through), (name, arguments)
