"""The plan file, decoded as docs/internals/plan.md describes it."""

from pathlib import Path

import pytest

from liteshield import LiteShieldError
from liteshield.compiler.plan_file import encode_plan
from liteshield.compiler.record_table import record
from liteshield.policy.catalogue import catalogue
from tests.support.plans import bits, read_records

ROOT = Path(__file__).parents[2]
POLICY = """\
command: [echo, "", é]
environment: {B: a=b, A: ""}
filesystem:
  - {path: /b, type: host, source: /src, mode: rw, consistency: cached, access: delegated, optional: true}
  - {path: /a, type: tmpfs, size: 1K}
  - {path: /a/view, type: view, content: "a\\0b"}
  - {path: /c, type: view, generate: cpus}
  - {path: /d, type: hidden}
network:
  mode: proxy
  publish: ["[::1]:8080:80"]
syscalls:
  allow: ["@basic", "@file-io", mq_open]
  block:
    - flock
    - "@identity"
    - io_uring_setup
  on_violation: kill"""


@pytest.fixture
def records(plan_of):
    return read_records(encode_plan(plan_of(POLICY)))


def test_the_workload_its_mounts_and_its_ports_are_recorded(records):
    assert records["argument"] == [[b"echo"], [b""], ["é".encode()]]
    assert records["environment"] == [[b"A="], [b"B=a=b"]]
    assert records["workdir"] + records["hostname"] + records["on_violation"] == [[b"/"], [b"liteshield"], [b"kill"]]
    assert records["mount"] == [
        [b"tmpfs", b"/a", b"", b"w", b"1024", b"p.yaml:6"],
        [b"view", b"/a/view", b"a\0b", b"", b"0", b"p.yaml:7"],
        [b"host", b"/b", b"/src", b"wcdo", b"0", b"p.yaml:5"],
        [b"generated", b"/c", b"cpus", b"", b"0", b"p.yaml:8"],
        [b"hidden", b"/d", b"", b"", b"0", b"p.yaml:9"],
    ]
    assert records["network"] == [[b"proxy", b"p.yaml:11"]]
    assert records["publish"] == [[b"::1", b"8080", b"80", b"p.yaml:12", b"tcp"]]
    assert sorted(process for process, _ in records["filter"]) == [b"core", b"fs", b"guest", b"net", b"supervisor"]


@pytest.mark.parametrize(
    ("call", "cause", "hint", "explicit"),
    [
        ("flock", b"blocks it (p.yaml:16)", b"remove {syscall}", b"1"),
        ("setuid", b"blocks it (p.yaml:17)", b'"@identity"', b"1"),
        ("io_uring_setup", b"blocks it (p.yaml:18)", b"no policy can allow", b"1"),
        ("io_uring_enter", b"bypass seccomp", b"no policy can allow", b"0"),
        ("socket", b"does not allow it (p.yaml:14)", b"add {syscall} to syscalls.allow", b"0"),
    ],
)
def test_a_refused_call_has_one_record_with_its_cause(records, call, cause, hint, explicit):
    (record,) = (fields for fields in records["refusal"] if catalogue().syscalls[call].number in bits(fields[0]))
    assert len(record[0]) == 64
    assert cause in record[1]
    assert hint in record[2]
    assert record[3] == explicit


def test_allowed_calls_are_in_no_refusal_even_without_support(records):
    refused = set().union(*(bits(fields[0]) for fields in records["refusal"]))
    assert not refused & {catalogue().syscalls[call].number for call in ("read", "exit_group", "mq_open")}


def test_services_accept_only_what_allowed_calls_ask_for(records):
    ((bitmap,),) = records["operations"]
    accepted = {name for number, name in enumerate(catalogue().operations) if number in bits(bitmap)}
    assert len(bitmap) == 8
    assert {"fs_open", "fs_write"} <= accepted
    assert not {"fs_lock_file", "fs_remove"} & accepted


@pytest.mark.parametrize(
    ("section", "hint"), [("allow: [read]", '"@basic"'), ("block: [exit_group]", "remove exit_group")]
)
def test_a_policy_without_exit_group_cannot_be_launched(plan_of, section, hint):
    plan = plan_of(f"syscalls:\n  {section}")
    with pytest.raises(LiteShieldError, match=r"^p\.yaml:3:\d+: error: the policy refuses exit_group") as caught:
        encode_plan(plan)
    assert hint in caught.value.hint


def test_a_record_takes_exactly_its_fields_and_has_them_in_the_order_of_the_table():
    assert record("door", joins=True, name="web", directory="/d") == ("door", "/d", "web", "joins")
    with pytest.raises(TypeError, match="the record door has the fields"):
        record("door", name="web", directory="/d", joins=True, origin="p:1")
