"""What `run --changes` and `changes` refuse."""

import json
import os
from pathlib import Path

import pytest

from liteshield import LiteShieldError, compile_policy, load_policy
from liteshield.changes.keeping import keep_changes
from liteshield.changes.store import open_changes
from liteshield.compiler.plan import Plan


def plan_of(folder: Path, mount: str = "{path: /w, type: overlay, source: src}") -> Plan:
    (folder / "src").mkdir(exist_ok=True)
    (folder / "policy.yaml").write_text(f"version: 1\nfilesystem: [{mount}]")
    return compile_policy(load_policy(folder / "policy.yaml"))


@pytest.mark.parametrize(
    ("mount", "name", "cause"),
    [
        ("{path: /w, type: tmpfs}", "out", "needs an overlay"),
        ("{path: /w, type: overlay, source: src}", "src/out", "overlaps the source"),
        ("{path: /w, type: overlay, source: src}", ".", "overlaps the source"),
        ("{path: /w, type: overlay, source: absent}", "out", "No such file or directory"),
        ("{path: /w, type: overlay, source: src}", "policy.yaml", "File exists"),
    ],
)
def test_a_refusal_makes_no_folder(tmp_path: Path, mount: str, name: str, cause: str) -> None:
    with pytest.raises(LiteShieldError, match=cause):
        keep_changes(plan_of(tmp_path, mount), str(tmp_path / name))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["policy.yaml", "src"]


def test_only_a_run_that_changed_nothing_is_replaced(tmp_path: Path) -> None:
    plan, out = plan_of(tmp_path), tmp_path / "out"
    keep_changes(plan, str(out))
    assert keep_changes(plan, str(out)).changes == (("/w", f"{out}/0"),)
    (out / "mine").touch()
    with pytest.raises(LiteShieldError, match="is not empty"):
        keep_changes(plan, str(out))
    assert (out / "mine").exists()


@pytest.mark.parametrize("missing", [["0/lock"], ["0/upper"], ["0"], ["0", "changes.json"]])
def test_what_a_kill_leaves_of_a_new_folder_is_replaced(tmp_path: Path, missing: list[str]) -> None:
    plan, out = plan_of(tmp_path), tmp_path / "out"
    keep_changes(plan, str(out))
    (out / "changes.json.new").touch()
    for number, name in enumerate(missing):
        (out / name).rename(tmp_path / f"gone-{number}")
    keep_changes(plan, str(out))
    assert sorted(path.name for path in out.rglob("*")) == ["0", "changes.json", "lock", "upper", "work"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "is in format 2, and this LiteShield reads 1"),
        ({"version": "1"}, "is damaged"),
        ({"overlays": 3}, "is damaged"),
        ({"overlays": [{"path": "/w", "source": "/tmp", "stamps": [["../x", [0, 0, 0, 0, 0]]]}]}, "is damaged"),
    ],
)
def test_an_unknown_or_damaged_folder_is_refused(tmp_path: Path, change: dict[str, object], cause: str) -> None:
    keep_changes(plan_of(tmp_path), str(tmp_path / "out"))
    manifest = tmp_path / "out/changes.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(LiteShieldError, match=cause), open_changes(str(tmp_path / "out")):
        pass


def test_a_folder_of_another_users_is_neither_filled_nor_applied(tmp_path: Path) -> None:
    if os.geteuid() != 0:
        pytest.skip("giving a folder away takes root")
    out = tmp_path / "out"
    keep_changes(plan_of(tmp_path), str(out))
    os.chown(out, 1234, 1234)
    with pytest.raises(LiteShieldError, match="belongs to another user"):
        keep_changes(plan_of(tmp_path), str(out))
    with pytest.raises(LiteShieldError, match="belongs to another user"), open_changes(str(out), exclusive=True):
        pass
