"""`run --image` with paths and with a registry, and the `image` commands."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from liteshield import Sandbox
from tests.support import images
from tests.support.images import GREETING, Entry
from tests.support.registry import Registry, serving
from tests.support.runner import Runner, wait_until
from tests.support.stage import Stage

pytestmark = pytest.mark.images


@pytest.fixture(scope="module")
def layout(stage: Stage) -> Path:
    return images.busybox_layout(stage.root / "busybox-for-flag")


@pytest.fixture
def registry(layout: Path) -> Iterator[Registry]:
    with serving() as registry:
        registry.layouts["team/app"] = layout
        yield registry


@pytest.fixture
def cli(cli: Runner, work: Path) -> Runner:
    """Skopeo keeps files in the home folder, and under /run unless it has a runtime folder."""
    return cli.with_environment(LITESHIELD_IMAGE_CACHE=f"{work}/a:cache", HOME=str(work), XDG_RUNTIME_DIR=str(work))


def cached(cli: Runner) -> list[tuple[str, str, bool]]:
    entries = json.loads(cli.run("image", "list", "--format", "json").output)
    return sorted((os.path.basename(each["image"]), each["form"], each["in_use"]) for each in entries)


def tiny_layout(work: Path, name: str) -> Path:
    files = images.layer(Entry("name", data=name), Entry("filling", data="x" * (1 << 20)))
    return images.write_layout(work / name, files)


def name_in(cli: Runner, image: str) -> str:
    return cli.run("run", "--image", image, "-v", "/bin/busybox:/cat", "--", "/cat", "/name").output


def test_an_image_is_fetched_once_and_kept_while_it_runs(cli: Runner, registry: Registry) -> None:
    name = f"{registry.address}/team/app"
    first = cli.run("run", "--image", name)
    assert (first.output, first.stderr.splitlines()[0]) == (GREETING, f"liteshield: fetching {name}:latest")
    registry.requests.clear()
    script = "echo ready >/srv/written; cat /srv/written; read line; cat /srv/new"
    with cli.start("run", "--image", f"docker://{name}:latest", "-v", ".:/work:rw", script) as running:
        running.read_until("ready\n")
        assert registry.requests == []
        assert "removed 1 entry" in cli.run("image", "prune").stderr
        assert cached(cli) == [("app:latest", "unpacked", True)]
        assert running.finish("\n").output == "new\n"
    assert "0 entries (0.0 MiB) left" in cli.run("image", "prune").stderr


def test_a_command_follows_the_entry_point_unless_that_is_replaced(cli: Runner, layout: Path) -> None:
    run = cli.with_prefix("run", "-q", "--image", layout)
    assert run.run("--", "echo $GREETING").output == "hello\n"
    assert run.run("--entrypoint", "echo").output == "\n"
    assert run.run("--entrypoint", "echo", "--", "$GREETING").output == "$GREETING\n"
    assert "hint: the programs are the image's" in run.run("--entrypoint", "", "bash").stderr


@pytest.mark.slow
def test_pull_replaces_an_image_unless_it_fails(cli: Runner, registry: Registry, work: Path) -> None:
    name = f"{registry.address}/tiny:1"
    registry.layouts["tiny"] = tiny_layout(work, "old")
    assert name_in(cli, name) == "old"
    registry.layouts["tiny"] = tiny_layout(work, "new")
    assert name_in(cli, name) == "old"
    assert cli.run("image", "pull", name).status == 0
    del registry.layouts["tiny"]
    assert "manifest unknown" in cli.run("image", "pull", name).stderr
    assert name_in(cli, name) == "new"


@pytest.mark.slow
def test_a_path_may_name_a_tag(cli: Runner, layout: Path, work: Path) -> None:
    shutil.copytree(layout, work / "app")
    images.convert(layout, f"docker-archive:{work}/app.tar:app:3")
    images.open_to_all(work / "app.tar")
    assert [cli.run("run", "-q", "--image", each).output for each in ("app:latest", "app.tar")] == [GREETING] * 2
    assert "No such file or directory" in cli.run("run", "--image", "absent.tar").stderr


@pytest.mark.slow
def test_a_missing_skopeo_is_named(cli: Runner, registry: Registry) -> None:
    result = cli.with_environment(PATH="/absent").run("run", "--image", f"{registry.address}/team/app")
    assert result.status == 125
    assert "needs skopeo, which is not in PATH" in result.stderr


@pytest.mark.slow
def test_the_cache_drops_what_was_used_longest_ago(cli: Runner, work: Path) -> None:
    bounded = cli.with_environment(LITESHIELD_IMAGE_CACHE_SIZE="2.5M")

    def use(name: str) -> None:
        for entry in work.glob("a:cache/*"):
            os.utime(entry, (0, entry.stat().st_mtime - 3600))
        assert name_in(bounded, name) == name

    for name in ("first", "second", "third"):
        tiny_layout(work, name)
    for name in ("first", "second", "first", "third"):
        use(name)
    assert cached(cli) == [("first", "unpacked", False), ("third", "unpacked", False)]
    assert cli.run("image", "prune", "--keep", "1.5M").status == 0
    assert cli.run("image", "list").output.endswith(f"{work}/third\n")


@pytest.mark.slow
def test_a_composition_keeps_the_image_of_a_workload_that_has_ended(cli: Runner, layout: Path, work: Path) -> None:
    root = {"path": "/", "type": "image", "source": str(layout)}
    workloads = {"once": {"filesystem": [root]}, "stays": {"extends": ["base"], "command": ["sleep", "100"]}}
    (work / "liteshield.yaml").write_text(json.dumps({"version": 1, "name": "kept", "workloads": workloads}))
    try:
        cli.run("compose", "up", "-d")
        wait_until(lambda: "exited" in cli.run("compose", "ps").output, "the workload has ended")
        assert "removed 0 entries" in cli.run("image", "prune").stderr
    finally:
        cli.run("compose", "down")
    wait_until(lambda: "removed 1 entry" in cli.run("image", "prune").stderr, "the image is free")


def test_a_sandbox_of_the_api_outlasts_the_images_own_command(layout: Path, tmp_path: Path, monkeypatch) -> None:
    monkeypatch.setenv("LITESHIELD_IMAGE_CACHE", str(tmp_path))
    with Sandbox(image=layout) as box:
        assert box.run(["sh", "-c", "sleep 0.2; echo $GREETING"]).stdout == b"hello\n"
        assert box.log == b""


def test_a_policy_names_a_registry_and_keeps_the_entry_point_and_accounts(
    cli: Runner, registry: Registry, work: Path
) -> None:
    root = {"source": f"docker://{registry.address}/team/app", "entrypoint": "true"}
    data = {"path": "/data", "type": "host", "source": "data", "mode": "rw", "create": True}
    keys = {"user": "root", "command": ["mkdir -p /data/own; chown daemon /data/own; stat -c %u /data/own"]}
    assert cli.run("run", "-p", images.policy(work, work, data, image=root, **keys)).stdout == "0\n"
    (work / "policy.yaml").rename(work / "before.yaml")
    policy = images.policy(work, work, data, image=root | {"accounts": "true"}, **keys)
    assert cli.run("run", "-p", policy).output == "77\n"
    assert "each account of the image" in cli.run("profile", "diff", "before.yaml", policy).stdout
    assert cli.run("profile", "merge", policy, "before.yaml", "-o", "merged.yaml").status == 0
    assert cli.run("run", "-p", "merged.yaml").output == "77\n"


def test_an_imported_composition_fetches_its_image(cli: Runner, registry: Registry, work: Path) -> None:
    service = {
        "image": f"{registry.address}/team/app",
        "command": ["echo $$GREETING >/data/out"],
        "volumes": ["v:/data"],
    }
    (work / "compose.yaml").write_text(json.dumps({"services": {"app": service}, "volumes": {"v": None}}))
    assert cli.run("compose", "import", "compose.yaml", "-o", "liteshield.yaml").status == 0
    done = cli.run("compose", "--state-dir", work / "state", "up")
    assert done.status == 0, done.stderr
    assert (work / "liteshield.volumes/v/out").read_text() == "hello\n"
