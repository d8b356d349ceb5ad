"""Images that umoci and skopeo have built run, as a workload's root."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support import images
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.images import Entry
from tests.support.runner import Runner
from tests.support.stage import Stage

GREETING = "hello /home/app /srv 1500:1600 app new\n"


@pytest.fixture(scope="module")
def layout(stage: Stage) -> Path:
    return images.busybox_layout(stage.root / "busybox")


@pytest.fixture
def cli(cli: Runner, work: Path) -> Runner:
    return cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))


def policy(work: Path, source: Path, *mounts: object, image: dict[str, str] | None = None, **keys: object) -> str:
    root = {"path": "/", "type": "image", "source": str(source), **(image or {})}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "filesystem": [root, *mounts], **keys}))
    return "policy.yaml"


@as_both_users
def test_an_image_runs_with_its_own_defaults_and_is_unpacked_once(cli: Runner, work: Path, layout: Path) -> None:
    first = cli.run("run", "-p", policy(work, layout))
    assert first.output == GREETING
    assert "unpacking layout: layer 2 of 2" in first.stderr
    second = cli.run("run", "-p", policy(work, layout, extends=["base"]))
    assert (second.output, second.stderr) == (GREETING, "")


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


def test_the_policy_overrules_the_image_and_users_are_the_images(cli: Runner, work: Path, layout: Path) -> None:
    name = policy(work, layout, user="daemon", workdir="/", environment={"GREETING": "hi"})
    script = (
        "echo $GREETING $PATH $(pwd) $(id -u):$(id -g) >/tmp/f; cat /tmp/f /dev/null; test -d /proc/self; echo >/srv/x"
    )
    result = cli.run("run", "-p", name, "--", "sh", "-c", script)
    assert result.stdout == "hi /bin / 77:78\n"
    assert "set mode: rw on the image at /" in result.stderr
    assert 'its /etc/passwd has no user "nobody"' in cli.run("run", "-p", policy(work, layout, user="nobody")).stderr


@as_both_users
def test_a_writable_image_forgets_what_was_written(cli: Runner, work: Path, layout: Path) -> None:
    name = policy(work, layout, image={"mode": "rw", "size": "1M"}, user="root", users=["app"])
    script = "cat /srv/new; chown app /srv /srv/new; echo more >>/srv/new; mkdir /srv/d; stat -c %U /srv /srv/new"
    for _ in range(2):
        result = cli.run("run", "-p", name, "--", "sh", "-c", f"{script}; dd if=/dev/zero of=/big bs=1M count=2")
        assert result.stdout == "new\napp\napp\n"
        assert "No space left on device" in result.stderr


def test_a_bundle_holds_its_image(cli: Runner, native: Runner, work: Path, layout: Path) -> None:
    shutil.copytree(layout, work / "image")
    name = policy(work, work / "image", image={"mode": "rw"})
    assert cli.run("compile", name, "-o", "bundle").output == cli.run("compile", name, "-o", "bundle").output
    shutil.rmtree(work / "image")
    (work / "bundle").rename(work / "moved")
    assert native.run(work / "moved/run").output == GREETING
    assert not (work / "cache").exists()


def test_no_sandbox_can_poison_the_cache(cli: Runner, work: Path, layout: Path) -> None:
    name = policy(work, layout, {"path": "/host", "type": "host", "source": str(work), "mode": "rw"})
    assert "the path is hidden" in cli.run("run", "-p", name, "--", "sh", "-c", "echo >/host/cache/x").stderr
    script = "cd /cache/*/; echo bad >root/srv/new; cp seal copy; chmod 4400 copy || echo refused; mv -f copy seal"
    assert cli.run("run", "-v", "cache:/cache:rw", "--", "sh", "-c", script).output == "refused\n"
    assert cli.run("run", "-p", name, "--", "cat", "/srv/new").output == "new\n"


def test_an_images_links_cannot_lead_a_cover_astray(cli: Runner, work: Path) -> None:
    links = {"a": "/l/work/q", "l/work": "/m", "m/q": "/l"}
    source = images.write_layout(
        work / "image", images.layer(*(Entry(k, tarfile.SYMTYPE, v) for k, v in links.items()))
    )
    mounts = {"path": "/a/work", "type": "host", "source": str(work)}, {"path": "/a/work/key", "type": "hidden"}
    result = cli.run("run", "-p", policy(work, source, *mounts), "--", "/true")
    assert result.status == 125
    assert "the image's links lead in a circle" in result.stderr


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
