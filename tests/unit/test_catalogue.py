"""The catalogue agrees with itself, with libseccomp and with the docs."""

import json
from pathlib import Path

from liteshield import resources
from liteshield.compiler.bpf import binding
from liteshield.policy.catalogue import catalogue

ROOT = Path(__file__).parents[2]


def test_every_reference_leads_to_an_entry():
    known = catalogue()
    for call in known.syscalls.values():
        assert set(call.groups) <= set(known.groups), call.name
        assert set(call.host) <= set(known.host_rules["guest"]), call.name
        assert set(call.operations) <= set(known.operations), call.name
    for operation in known.operations.values():
        assert set(operation.host) <= set(known.host_rules[operation.service]), operation.name
    facts = {rule.needs for rules in known.host_rules.values() for rule in rules.values()}
    assert facts <= {
        None,
        "kvm",
        "debugger",
        "passed_fds",
        "writable",
        "writable_host",
        "layers",
        "publish",
        "publish_udp",
        "egress",
        "peer_socket",
        "host_streams",
        "gateway",
        "is_gateway",
        "switch",
        "stack",
        "nat_publish",
        "nat_publish_udp",
        "nat_egress",
        "unix",
        "host_sockets",
        "bound_sockets",
        "cgroup",
        "report",
        "manager",
        "owners",
        "futex_hash",
        "no_fsgsbase",
        "changes",
        "private",
        "writable_tree",
        "watches_strict",
        "stored",
        "writable_stored",
        "writable_volume",
    }


def test_every_syscall_is_classed_and_explained():
    for call in catalogue().syscalls.values():
        if call.kind == "blocked":
            assert call.reason, call.name
            assert not call.groups, call.name
        else:
            assert call.groups, call.name
            assert call.service in (["kernel"] if call.kind == "non-delegable" else ["runtime", "core", "fs", "net"])
            assert call.note or call.support != "partial", call.name
            assert call.reason or call.support != "none", call.name


def test_every_served_syscall_says_how_it_is_traced():
    signatures = json.loads(resources.data("syscalls.json").read_text())["trace"]["signatures"]
    served = {name for name, call in catalogue().syscalls.items() if call.support != "none"}
    assert served <= signatures.keys() <= catalogue().syscalls.keys()


def test_at_least_260_syscalls_are_served():
    assert sum(call.support != "none" for call in catalogue().syscalls.values()) >= 260


def test_numbers_are_distinct_and_fit_the_plans_bitmaps():
    numbers = [call.number for call in catalogue().syscalls.values()]
    assert len(set(numbers)) == len(numbers)
    assert max(numbers) < 512
    assert len(catalogue().operations) <= 64


def test_numbers_match_libseccomp_for_every_call_it_knows():
    seccomp = binding()
    theirs = {}
    for number in range(512):
        try:
            theirs[seccomp.resolve_syscall(seccomp.Arch.X86_64, number).decode()] = number
        except ValueError:
            continue
    assert len(theirs) > 340
    assert theirs.items() <= {(name, call.number) for name, call in catalogue().syscalls.items()}
