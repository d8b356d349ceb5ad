"""Images that umoci and skopeo have built run, as a workload's root."""

import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support import images
from tests.support.identity import as_both_users
from tests.support.images import GREETING, Entry, policy
from tests.support.runner import Runner
from tests.support.stage import Stage

pytestmark = pytest.mark.images


@pytest.fixture(scope="module")
def layout(stage: Stage) -> Path:
    return images.busybox_layout(stage.root / "busybox")


@pytest.fixture
def cli(cli: Runner, work: Path) -> Runner:
    return cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))


@as_both_users
def test_an_image_runs_with_its_own_defaults_and_is_unpacked_once(cli: Runner, work: Path, layout: Path) -> None:
    first = cli.run("run", "-p", policy(work, layout))
    assert first.output == GREETING
    assert "unpacking layout: layer 2 of 2" in first.stderr
    second = cli.run("run", "-p", policy(work, layout, extends=["base"]))
    assert (second.output, second.stderr) == (GREETING, "")


@pytest.mark.parametrize(("user", "groups"), [("app", "6 50"), ("5", "6 50"), ("app:apps", "6")])
def test_the_user_has_the_groups_that_list_it(cli: Runner, work: Path, user: str, groups: str) -> None:
    files = images.layer(
        Entry("etc/passwd", data="app:x:5:6::/:/bin/sh\n"),
        Entry("etc/group", data="apps:x:6:app\nstaff:x:50:other,app\nadm:x:4:apple\n"),
    )
    source = images.write_layout(work / "image", files, config={"User": user})
    name = policy(work, source, {"path": "/busybox", "type": "host", "source": "/bin/busybox"})
    assert cli.run("run", "-p", name, "--", "/busybox", "id", "-G").output == f"{groups}\n"


@as_both_users
def test_a_hard_link_to_a_fifo_is_the_same_fifo(cli: Runner, work: Path) -> None:
    files = images.layer(Entry("pipe", tarfile.FIFOTYPE), Entry("run/same", tarfile.LNKTYPE, "pipe"))
    source = images.write_layout(work / "image", files)
    name = policy(work, source, {"path": "/busybox", "type": "host", "source": "/bin/busybox"})
    script = "exec 3<>/pipe; echo through >/run/same; read word <&3; echo $word"
    assert cli.run("run", "-p", name, "--", "/busybox", "sh", "-c", script).output == "through\n"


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
        assert "note: the changes to / were discarded; to keep them, use `liteshield run --changes" in result.stderr
    name = policy(work, layout, image={"mode": "rw"})
    for engine in ("userspace", "host"):
        assert cli.run("run", "-p", name, "--engine", engine, "--", "cat", "/srv/new").stderr == ""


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
    unaware = cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "another"))
    assert unaware.run("run", "-v", "cache:/cache:rw", "--", "sh", "-c", script).output == "refused\n"
    assert cli.run("run", "-p", name, "--", "cat", "/srv/new").output == "new\n"


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_a_sandbox_without_an_image_does_not_reach_the_cache(
    cli: Runner, work: Path, layout: Path, engine: str
) -> None:
    listing = ("run", "--engine", engine, "-v", ".:/host:rw", "--", "sh", "-c", "ls /host/cache/*/ || echo nothing")
    assert cli.run(*listing).output == "nothing\n"
    assert cli.run("run", "-p", policy(work, layout)).output == GREETING
    assert cli.run(*listing).output == "nothing\n"
    refused = cli.run("run", "--engine", engine, "-v", "cache:/cache:rw", "--", "true")
    assert (refused.status, "is part of the cache of images" in refused.stderr) == (125, True)


def test_an_images_links_cannot_lead_a_cover_astray(cli: Runner, work: Path) -> None:
    links = {"a": "/l/work/q", "l/work": "/m", "m/q": "/l"}
    source = images.write_layout(
        work / "image", images.layer(*(Entry(k, tarfile.SYMTYPE, v) for k, v in links.items()))
    )
    mounts = {"path": "/a/work", "type": "host", "source": str(work)}, {"path": "/a/work/key", "type": "hidden"}
    result = cli.run("run", "-p", policy(work, source, *mounts), "--", "/true")
    assert result.status == 125
    assert "the image's links lead in a circle" in result.stderr
