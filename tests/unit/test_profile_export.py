"""An exported profile permits what its policy does, and every difference is stated."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liteshield import LiteShieldError
from liteshield.policy.catalogue import ALL_BITS
from liteshield.profile.formats.checks import Check, none_of, seccomp_rules
from liteshield.profile.formats.exporter import export_plan
from tests.support.profiles import import_profile, permits, said

pytestmark = pytest.mark.not_quick

CONDITIONAL = """
syscalls:
  allow:
    - "@basic"
    - execve
    - {name: socket, args: [{index: 0, op: ge, value: 2}, {index: 0, op: le, value: 10}]}
  block:
    - {name: socket, args: [{index: 0, op: eq, value: 5}]}
    - {name: mmap, args: [{index: 2, op: eq, value: 6, mask: 6}]}
"""

masks = st.sampled_from([ALL_BITS, 0xF, 0b1010, 0])
checks = st.builds(Check, st.integers(0, 1), st.sampled_from(["eq", "ne", "lt", "le", "gt", "ge"]), st.integers(0, 17))
masked = st.builds(lambda check, mask: check._replace(mask=mask), checks, masks)
rules = st.lists(masked, min_size=1, max_size=2).map(tuple)
small_rules = rules.map(lambda rule: tuple(check._replace(mask=check.mask & 0x1F) for check in rule))


def matches(listed, arguments) -> bool:
    return any(all(check.holds(arguments[check.argument]) for check in rule) for rule in listed)


def reimport(text: str, folder: Path):
    (folder / "exported").write_text(text)
    return import_profile(folder / "exported", folder)


@given(st.lists(rules, min_size=1, max_size=1), st.lists(small_rules, max_size=2))
def test_rules_for_libseccomp_mean_allowed_and_not_blocked(allowed, blocked):
    rewritten = seccomp_rules(allowed, blocked)
    for rule in rewritten:
        assert len({check.argument for check in rule}) == len(rule)
        assert all(check.op == "eq" or check.mask == ALL_BITS for check in rule)
    values = [*range(19), 1 << 32, ALL_BITS]
    for arguments in ((first, second) for first in values for second in values):
        assert matches(rewritten, arguments) == (matches(allowed, arguments) and not matches(blocked, arguments))


@given(st.sets(st.integers(0, 15)))
def test_none_of_matches_the_other_values(values):
    assert {value for value in range(16) if not matches(none_of(0, values, 0xF), [value | 0x80])} == values


@pytest.mark.parametrize("target", ["oci", "spo"])
def test_a_seccomp_profile_reads_back_as_the_same_permissions(plan_of, tmp_path, target):
    plan = plan_of(CONDITIONAL)
    back = reimport(export_plan(plan, target).text, tmp_path)
    assert [bool(decision.refusal) for decision in back.plan.decisions] == [bool(d.refusal) for d in plan.decisions]
    for value in range(16):
        assert back.permits("socket", value) == permits(plan, "socket", value)
        assert back.permits("mmap", 0, 0, value) == permits(plan, "mmap", 0, 0, value)


@pytest.mark.parametrize("target", ["oci", "spo", "systemd"])
def test_only_the_host_engines_chroot_is_exported(plan_of, target):
    def exports_it(policy: str) -> bool:
        lines = export_plan(plan_of(policy), target).text.splitlines()
        return any("chroot" in line for line in lines if not line.startswith("#"))

    assert not exports_it('syscalls: {allow: ["@default"]}')
    assert not exports_it('engine: host\nsyscalls: {allow: ["@default"]}')
    assert exports_it('engine: host\nsyscalls: {allow: ["@default", chroot]}')


def test_a_seccomp_profile_resource_holds_no_number_beyond_int64(plan_of, tmp_path):
    wide = f"    - {{name: munmap, args: [{{index: 1, op: eq, value: {1 << 63}}}]}}\n"
    text, notes = export_plan(plan_of(CONDITIONAL + wide), "spo")
    assert "apiVersion: security-profiles-operator.x-k8s.io/v1\n" in text
    assert max(int(word) for word in text.split() if word.isdecimal()) < 1 << 63
    assert "none pass for: munmap" in said(notes, "narrower")
    assert not reimport(text, tmp_path).permits("munmap", 0, 1 << 63)


def test_probed_calls_get_enosys_unless_violations_kill(plan_of):
    failing = json.loads(export_plan(plan_of('syscalls: {allow: ["@basic"]}'), "oci").text)
    assert [rule["errnoRet"] for rule in failing["syscalls"] if "clone3" in rule["names"]] == [38]
    killing = json.loads(export_plan(plan_of('syscalls: {allow: ["@basic"], on_violation: kill}'), "oci").text)
    assert killing["defaultAction"] == "SCMP_ACT_KILL_PROCESS"
    assert all("clone3" not in rule["names"] for rule in killing["syscalls"])


@pytest.mark.parametrize("target", ["oci", "spo", "systemd"])
def test_the_execve_that_starts_the_command_is_declared(plan_of, target):
    assert "execve" in said(export_plan(plan_of('syscalls: {allow: ["@basic"]}'), target).notes, "wider")


def test_a_unit_holds_mounts_families_and_addresses(plan_of, tmp_path):
    mounts = [
        {"path": "/my data", "type": "host", "source": "/srv/100%", "mode": "rw"},
        {"path": "/my data/keys", "type": "hidden"},
        {"path": "/scratch", "type": "tmpfs", "size": "1M"},
    ]
    network = '{mode: proxy, allow: ["192.0.2.0/24:80", "example.org:443"]}'
    text, notes = export_plan(
        plan_of(f"{CONDITIONAL}\nfilesystem: {json.dumps(mounts)}\nnetwork: {network}"), "systemd"
    )
    back = reimport(text, tmp_path)
    assert back.mounts == {"/my data": "rw", "/my data/keys": "hidden", "/scratch": "tmpfs"}
    assert [mount.data for mount in back.plan.mounts if mount.path == "/my data"] == ["/srv/100%"]
    assert [family for family in range(16) if back.permits("socket", family)] == [2, 3, 4, 6, 7, 8, 9, 10]
    assert "IPAddressDeny=any\nIPAddressAllow=192.0.2.0/24\n" in text
    assert "arguments of: mmap" in said(notes, "wider")
    assert "example.org" in said(notes, "narrower")


def test_an_empty_allow_list_does_not_switch_the_filter_off(plan_of):
    assert "\nSystemCallFilter=execve\n" in export_plan(plan_of("syscalls: {allow: []}"), "systemd").text


@given(st.lists(st.text("a \n\r\t\\\"'%$;{}#=é\x1b\u2028", max_size=6), min_size=1, max_size=3))
def test_arguments_and_variables_stay_text_in_a_unit(plan_of, tmp_path, words):
    plan = plan_of(f"command: {json.dumps(['/bin/echo', *words])}\nenvironment: {json.dumps({'A': words[0]})}")
    back = reimport(export_plan(plan, "systemd").text, tmp_path).plan
    assert back.command == plan.command
    assert dict(back.environment)["A"] == words[0]


def test_a_program_name_cannot_become_a_systemd_prefix(plan_of):
    assert "\nExecStart=/srv/+x\n" in export_plan(plan_of("command: [+x]\nworkdir: /srv"), "systemd").text


def test_a_path_that_a_unit_cannot_hold_is_refused(plan_of):
    with pytest.raises(LiteShieldError, match=r"p.yaml:2:.*a unit cannot name the path"):
        export_plan(plan_of('filesystem: [{path: "/a\\nUser=root", type: tmpfs}]'), "systemd")
