"""Seeded properties of the parsers in trusted C."""

import random
import shutil
import struct
import subprocess
from pathlib import Path

from liteshield.compiler.records import encode_records
from tests.support.bundles import Bundles

NATIVE = Path(__file__).parents[2] / "native"


def test_dns_messages_read_back_and_damaged_ones_stay_in_bounds(tmp_path: Path) -> None:
    sources = (Path(__file__).with_name("dns_properties.c"), NATIVE / "ipc" / "dns.c")
    flags = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-no-pie", f"-iquote{NATIVE}")
    subprocess.run(["gcc", *flags, *sources, "-o", tmp_path / "check"], check=True, timeout=120)
    # Older sanitisers cannot start under the address randomisation of newer kernels.
    result = subprocess.run(
        ["setarch", "-R", tmp_path / "check"], capture_output=True, text=True, timeout=120, check=False
    )
    assert (result.stdout, result.stderr, result.returncode) == ("all hold\n", "", 0)


def test_a_plan_that_is_cut_short_starts_nothing(bundles: Bundles, tmp_path: Path) -> None:
    bundle = Path(shutil.copytree(bundles.launcher({"version": 1, "extends": ["base"]}).parent, tmp_path / "bundle"))
    whole = (bundle / "plan").read_bytes()
    for size in (0, 8, len(whole) - 1, *random.Random(1).sample(range(len(whole)), 100)):
        (bundle / "plan").write_bytes(whole[:size])
        result = subprocess.run([bundle / "run", "true"], capture_output=True, text=True, timeout=30, check=False)
        assert result.returncode == 125, size
        assert "the plan is damaged" in result.stderr


COMPARISON = struct.pack("<IIQQ", 0, 0, 1, 1)
PLUGIN = [("mount", "plugin", "/p", "", "", 0, ""), ("plugin", "/p", "/x", bytes(8))]
WRONG_RECORDS = (
    ([("nonesuch",)], "it holds an unknown record"),
    ([("workdir",)], "a record lacks fields"),
    ([("workdir", "here")], "its field workdir is a relative path"),
    ([("workdir", "/" * 4096)], "its field workdir is too long"),
    ([("hostname", "h" * 65)], "its field hostname is too long"),
    ([("network", "bridge", "")], "its field network_mode holds an unknown name"),
    ([("on_violation", "log")], "its field kill_on_violation holds an unknown name"),
    ([("events", "")], "its field events_fd is no number"),
    ([("events", 1 << 31)], "its field events_fd is out of range"),
    ([("mount", "tmpfs", "/a", "", "wq", 0, "")], "its field flags holds an unknown letter"),
    ([("mount", "generated", "/a", "shadow", "", 0, "")], "its field data holds an unknown name"),
    ([("changes", "/nowhere", "/c")], "a record is about no mount of its type"),
    ([("door", "/d", "../web", "own")], "its field name is no workload's name"),
    ([("peer", "db", "10.0.0.1")], "it has a peer and no door"),
    ([("allow", "cidr", "a.example", 0, 1, 1, "", "tcp")], "its field name is no address"),
    ([("tap_address", "10.0.0.2", 33, "")], "a prefix is longer than its address"),
    ([("name_server", "::1")] * 4, "there are too many name servers"),
    ([("user", "", "")] * 65, "there are too many users"),
    ([("cgroup", "/s", "")] * 5, "there are too many cgroups"),
    ([("refusal", bytes(63), "", "", 0, 0)], "its field syscalls has the wrong size"),
    ([("condition", 512, "allow", b"", "", "")], "its field syscall is out of range"),
    ([("condition", 0, "allow", COMPARISON * 7, "", "")], "there are too many comparisons"),
    ([("condition", 0, "allow", COMPARISON, "", "")] * 1025, "there are too many conditions"),
    ([("rule", 0, "refused", b"\6" + COMPARISON[1:], "", "", 1)], "its field comparisons names an unknown argument"),
    ([("rule", 0, "refused", b"", "", "", 0)], "a rule has no error"),
    ([("filter", "core", bytes(9))], "its field program has the wrong size"),
    ([("scheduling", "", "", bytes(129), 0, "")], "its field cpus is too long"),
    (PLUGIN * 17, "there are too many plugins"),
    (PLUGIN + [("plugin_argument", "/p", "")] * 66, "a plugin has too many arguments"),
)


def test_a_plan_with_a_wrong_record_starts_nothing_and_says_what_is_wrong(bundles: Bundles, tmp_path: Path) -> None:
    bundle = Path(shutil.copytree(bundles.launcher({"version": 1, "extends": ["base"]}).parent, tmp_path / "bundle"))
    whole = (bundle / "plan").read_bytes()
    for records, fault in WRONG_RECORDS:
        (bundle / "plan").write_bytes(whole + encode_records(records))
        result = subprocess.run([bundle / "run", "true"], capture_output=True, text=True, timeout=30, check=False)
        assert result.returncode == 125, fault
        assert f"the plan is damaged: {fault}\n" in result.stderr
