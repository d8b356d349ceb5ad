"""Images in each form that skopeo writes, under a host user, and in a composition."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support import images
from tests.support.identity import ROOT, needs_root
from tests.support.images import GREETING, policy
from tests.support.runner import Runner
from tests.support.stage import Stage


@pytest.fixture(scope="module")
def layout(stage: Stage) -> Path:
    return images.busybox_layout(stage.root / "busybox-forms")


@pytest.fixture
def cli(cli: Runner, work: Path) -> Runner:
    return cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))


@pytest.mark.parametrize(
    ("destination", "flags"),
    [
        ("oci-archive:{}", ()),
        ("docker-archive:{}:app:1", ()),
        ("oci:{}:zstd", ("--dest-compress", "--dest-compress-format=zstd")),
    ],
    ids=["oci-archive", "docker-archive", "zstd"],
)
def test_every_form_runs(cli: Runner, work: Path, layout: Path, destination: str, flags: tuple[str, ...]) -> None:
    images.convert(layout, destination.format(work / "image"), *flags)
    images.open_to_all(work / "image")
    if flags:
        assert any(blob.read_bytes()[:4] == b"\x28\xb5\x2f\xfd" for blob in (work / "image/blobs/sha256").iterdir())
    assert cli.run("run", "-p", policy(work, work / "image")).output == GREETING


@needs_root
@pytest.mark.parametrize("identity", [ROOT], ids=["root"])
def test_a_host_user_gets_an_image_of_its_own(cli: Runner, work: Path, layout: Path) -> None:
    name = policy(work, layout, image={"mode": "rw"})
    result = cli.run("run", "-p", name, "--host-user", "nobody", "--", "sh", "-c", "echo x >>/srv/new; cat /srv/new")
    assert result.output == "new\nx\n"


def test_a_composition_joins_and_reloads_images_and_overlays(cli: Runner, work: Path, layout: Path) -> None:
    shutil.copytree(layout, work / "image")
    (work / "src").mkdir()
    os.chown(work / "src", cli.identity.uid, cli.identity.gid)
    mounts = [{"path": "/", "type": "image", "source": "image"}, {"path": "/w", "type": "overlay", "source": "src"}]
    workload = {
        "filesystem": mounts,
        "command": ["sh", "-c", "echo $GREETING >/w/said; exec sleep 600"],
        "healthcheck": {"command": ["test", "-s", "/w/said"], "interval": "50ms", "retries": 400},
        "stop_signal": "KILL",
    }
    (work / "liteshield.yaml").write_text(json.dumps({"version": 1, "name": "c", "workloads": {"app": workload}}))
    compose = cli.with_prefix("compose", "--state-dir", work / "state")
    try:
        assert compose.run("up", "-d").status == 0
        assert compose.run("exec", "app", "--", "sh", "-c", "cat /w/said; id -un").output == "hello\napp\n"
        assert "nothing has changed" in compose.run("reload").stderr
        images.tool("umoci", "config", "--image", f"{work}/image:latest", "--config.env=GREETING=again")
        images.open_to_all(work / "image")
        assert compose.run("reload").status == 0
        assert compose.run("exec", "app", "--", "cat", "/w/said").output == "again\n"
    finally:
        compose.run("down")
    assert os.listdir(work / "src") == []


def test_a_composition_says_that_it_discards_what_was_written_to_an_image(
    cli: Runner, work: Path, layout: Path
) -> None:
    image = {"path": "/", "type": "image", "source": str(layout), "mode": "rw"}
    workload = {"filesystem": [image], "command": ["sh", "-c", "echo 1 >/rows"]}
    (work / "liteshield.yaml").write_text(json.dumps({"version": 1, "name": "c", "workloads": {"db": workload}}))
    result = cli.run("compose", "--state-dir", work / "state", "up")
    assert "the changes to / were discarded; to keep them, mount a host folder" in result.output + result.stderr
