"""Overlays and images in the compiler, and in the tools that review policies."""

from pathlib import Path

import pytest

from liteshield import LiteShieldError, compile_policy, explain, load_policy
from liteshield.compiler.live import obstacle
from liteshield.compiler.plan import Plan
from liteshield.compiler.planner import compile_audit
from liteshield.review.compare.keys import compare, excess
from tests.support.runner import Runner

pytestmark = pytest.mark.not_quick

IMAGE = "{path: /, type: image, source: /srv/app.tar"
OVERLAY = "{path: /w, type: overlay, source: /srv/w"
HOST = "{path: /w, type: host, source: /srv/w"


def written(folder: Path, mounts: str, keys: str = "", name: str = "policy.yaml") -> Path:
    (folder / name).write_text(f"version: 1\n{keys}\nfilesystem: [{mounts}}}]\n")
    return folder / name


def plan_of(folder: Path, mounts: str, keys: str = "") -> Plan:
    return compile_policy(load_policy(written(folder, mounts, keys)))


def test_an_image_at_the_root_replaces_the_hosts_share_of_base(tmp_path: Path) -> None:
    alone, based = plan_of(tmp_path, IMAGE), plan_of(tmp_path, IMAGE, "extends: [base]")
    implied = ["/", "/dev", "/dev/shm", "/etc/hosts", "/etc/resolv.conf", "/proc", "/sys", "/tmp"]
    assert [mount.path for mount in alone.mounts] == implied
    assert {mount.path for mount in based.mounts} - set(implied) == {
        "/etc/nsswitch.conf",
        "/run",
        "/run/lock",
        "/var/tmp",
    }
    assert based.environment == ()
    covered = plan_of(tmp_path, f"{IMAGE}, mode: rw}}, {{path: /dev, type: hidden}}, {{path: /etc, type: tmpfs")
    assert [mount.path for mount in covered.mounts] == ["/", "/dev", "/etc", "/proc", "/sys"]


def test_neither_adds_a_host_call_but_the_flush_of_a_mapping(tmp_path: Path) -> None:
    base = compile_policy(load_policy("base")).host_interface
    for mounts in (OVERLAY, f"{IMAGE}, mode: rw"):
        assert plan_of(tmp_path, mounts, "extends: [base]").host_interface == sorted([*base, "msync"])


@pytest.mark.parametrize(
    ("old", "new", "widenings"),
    [
        (f"{HOST}, mode: rw", OVERLAY, []),
        (OVERLAY, HOST, []),
        (HOST, OVERLAY, ["writing to an overlay at /w"]),
        (OVERLAY, f"{HOST}, mode: rw", ["writing the host's /srv/w at /w"]),
        ("{path: /w, type: tmpfs", OVERLAY, ["reading the host's /srv/w at /w"]),
        (f"{OVERLAY}, size: 1K", OVERLAY, ["over 1,024 bytes in the overlay at /w"]),
        (f"{OVERLAY}}}, {{path: /w/key, type: hidden", OVERLAY, ["reading the host's /srv/w/key at /w/key"]),
        (f"{IMAGE}, tag: a", f"{IMAGE}, tag: b", ["the image /srv/app.tar with the tag b at /"]),
        (IMAGE, f"{IMAGE}, mode: rw", ["writing to an image at /"]),
    ],
)
def test_what_widens(tmp_path: Path, old: str, new: str, widenings: list[str]) -> None:
    changes = compare(plan_of(tmp_path, old), plan_of(tmp_path, new))
    found = [change.what for change in changes if change.effect == "widen"]
    assert found[:1] == widenings


def test_a_ceiling_bounds_where_images_come_from(tmp_path: Path) -> None:
    ceiling = plan_of(tmp_path, IMAGE)
    assert excess(plan_of(tmp_path, f"{IMAGE}, tag: other"), ceiling) == []
    (found,) = excess(plan_of(tmp_path, IMAGE.replace("app", "other")), ceiling)
    assert found.what == "reading the host's /srv/other.tar at /"


def test_explain_audit_and_live_updates_know_them(tmp_path: Path) -> None:
    plan = plan_of(tmp_path, f"{IMAGE}, tag: a}}, {OVERLAY}, size: 1K")
    shown = {mount["path"]: {**mount, "origin": ""} for mount in explain(plan)["filesystem"]}
    assert shown["/"] == {
        "path": "/",
        "type": "image",
        "mode": "ro",
        "origin": "",
        "source": "/srv/app.tar",
        "tag": "a",
        "entrypoint": False,
        "accounts": False,
    }
    assert shown["/w"] == {
        "path": "/w",
        "type": "overlay",
        "mode": "rw",
        "origin": "",
        "source": "/srv/w",
        "size": 1024,
        "hide": [],
    }
    assert compile_audit(load_policy(tmp_path / "policy.yaml")).mounts[0].audited
    assert (
        obstacle(plan, plan, plan_of(tmp_path, f"{IMAGE}, tag: b}}, {OVERLAY}, size: 1K"))
        == "the image at / has changed"
    )
    assert obstacle(plan, plan, plan_of(tmp_path, f"{IMAGE}, tag: a}}, {OVERLAY}")) == "the mount at /w changes"
    with pytest.raises(LiteShieldError, match="this image is read-only"):
        plan_of(tmp_path, f"{IMAGE}, size: 1M")


def test_lint_merge_and_export_know_them(cli: Runner, work: Path) -> None:
    mounts = "{path: /, type: image, source: ./app.tar}, {path: /w, type: overlay, source: /etc"
    written(work, f"{mounts}, size: 1M", "extends: [base]\nworkdir: /\ncommand: [sh]")
    second = written(work, f"{mounts}, size: 2M", "extends: [base]\nworkdir: /\ncommand: [sh]", "second.yaml")
    findings = cli.run("lint", "policy.yaml").stdout
    assert "sensitive-source" in findings
    assert "writable-system-path" not in findings
    assert "command-not-mounted" not in findings
    assert cli.run("profile", "merge", "second.yaml", "policy.yaml", "-o", "merged.yaml").status == 0
    assert "source: ./app.tar" in (work / "merged.yaml").read_text()
    assert compare(*(compile_policy(load_policy(path)) for path in (second, work / "merged.yaml"))) == []
    assert "cannot have the image at /" in cli.run("profile", "export", "policy.yaml", "--to", "systemd").stderr
