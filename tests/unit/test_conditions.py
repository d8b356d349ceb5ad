"""Argument conditions, from the policy to the plan file, and the plan of an audit."""

import struct

import pytest

from liteshield import compile_policy, explain, load_policy
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.planner import compile_audit
from liteshield.policy.catalogue import catalogue
from tests.support.plans import bits, plan_from, read_records

INET = "{name: socket, args: [{index: 0, op: eq, value: 2}, {index: 1, op: ge, value: 0o1, mask: 0xff}]}"
SOCKET = catalogue().syscalls["socket"].number


def test_a_condition_takes_the_place_of_a_refusal_and_is_advisory(plan_of):
    plan = plan_of(f'syscalls: {{allow: ["@basic", {INET}]}}')
    records = read_records(encode_plan(plan))
    ((number, effect, comparisons, cause, _),) = records["condition"]
    assert (int(number), effect) == (SOCKET, b"allow")
    assert list(struct.iter_unpack("<IIQQ", comparisons)) == [(0, 0, 2**32 - 1, 2), (1, 5, 0xFF, 1)]
    assert b"p.yaml:2" in cause
    assert not any(SOCKET in bits(fields[0]) for fields in records["refusal"])
    assert "inside the guest" in explain(plan)["syscalls"]["advisory"]["socket"]


@pytest.mark.parametrize(
    ("section", "effects"),
    [
        (f'allow: ["@network-io", {INET}]', []),
        (f"allow: [{INET}], block: [socket]", []),
        (f"allow: [read], block: [{INET}]", []),
        (f"block: [{INET}]", ["block"]),
    ],
)
def test_an_unconditional_entry_covers_conditional_ones(plan_of, section, effects):
    conditions = explain(plan_of(f"syscalls: {{{section}}}"))["syscalls"]["conditions"]
    assert [condition["effect"] for condition in conditions] == effects


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("{name: socket}", 'missing key "args"'),
        ("{name: socket, args: []}", "one to six"),
        ("{name: socket, args: 1}", '"args" must be a list'),
        ("{name: socket, arg: []}", 'did you mean "args"'),
        ('{name: "@basic", args: [{index: 0, op: eq, value: 1}]}', "cannot have conditions"),
        ("{name: socket, args: [{index: 6, op: eq, value: 1}]}", "from 0 to 5"),
        ("{name: socket, args: [{index: 0, op: is, value: 1}]}", 'unknown "op" value'),
        ("{name: socket, args: [{index: 0, op: eq, value: -1}]}", "unsigned 64-bit"),
        ("{name: socket, args: [{index: 0, op: eq, value: 0755}]}", "0o755"),
        ("{name: socket, args: [{index: 0, op: eq, value: 1, maks: 1}]}", 'did you mean "mask"'),
        ("[socket]", "must be a single value"),
    ],
)
def test_a_mistake_is_named(error_of, entry, cause):
    message = error_of(f"syscalls:\n  block:\n    - {entry}")
    assert message.startswith("p.yaml:4:")
    assert cause in message


def test_the_launchers_limit_is_an_error_in_the_policy(error_of):
    entries = ", ".join(f"{{name: ioctl, args: [{{index: 1, op: eq, value: {value}}}]}}" for value in range(1025))
    assert "over 1,024" in error_of(f"syscalls: {{block: [{entries}]}}")


def test_an_audit_opens_default_calls_host_mounts_and_egress_and_nothing_else(save):
    mounts = "[{path: /a, type: host, source: /a}, {path: /b, type: host, source: /b, mode: rw}]"
    policy = load_policy(save(f'syscalls: {{allow: ["@basic"], block: [flock]}}\nfilesystem: {mounts}'))
    plan = compile_audit(policy)
    records = read_records(encode_plan(plan))
    enforced = {number for fields in records["refusal"] if fields[4] == b"1" for number in bits(fields[0])}
    assert enforced == {call.number for call in catalogue().syscalls.values() if call.kind == "blocked"}
    assert any(SOCKET in bits(fields[0]) for fields in records["refusal"])
    assert [fields[3] for fields in records["mount"]] == [b"wa", b"w"]
    assert {"connect", "flock", "mkdirat"} <= set(plan.host_interface)
    assert plan.digest == compile_policy(policy).digest


def test_the_digest_follows_what_is_permitted_and_holds_no_secret():
    digest = plan_from().digest
    assert plan_from(command=["a"], environment={"A": "b"}, syscalls={"allow": ["@default"]}).digest == digest
    assert plan_from(syscalls={"block": ["read"]}).digest != digest
    assert plan_from(filesystem=[{"path": "/a", "type": "tmpfs"}]).digest != digest
