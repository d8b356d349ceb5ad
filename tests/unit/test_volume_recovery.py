"""What `explain` says of the e2fsck that recovery runs."""

import re
from pathlib import Path

from liteshield import compile_policy, explain, load_policy

CHECKER = Path(__file__).parents[2] / "native/optional/ext2/checker.c"


def interface_of(folder: Path, mode: str) -> dict[str, object]:
    (folder / "policy.yaml").write_text(f"version: 1\nfilesystem: [{{path: /d, type: ext2, source: d, mode: {mode}}}]")
    return dict(explain(compile_policy(load_policy(folder / "policy.yaml")))["host_interface"])


def test_the_calls_are_those_of_its_filter_and_only_a_writable_volume_has_them(tmp_path: Path) -> None:
    program = CHECKER.read_text().partition("struct sock_filter program[]")[2].partition("};")[0]
    assert interface_of(tmp_path, "rw")["recovery"] == sorted(re.findall(r"(?:ALLOW\(|SYS_)(\w+)", program))
    assert "recovery" not in interface_of(tmp_path, "ro")
