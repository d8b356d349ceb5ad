"""`--resume`, and `--changes` for a writable image."""

import json
import os
import stat
import tarfile
from pathlib import Path

import pytest

from liteshield.layers import lacks_namespaces
from tests.support import images
from tests.support.identity import ORDINARY, ROOT, as_both_users, needs_root
from tests.support.images import Entry
from tests.support.runner import Result, Runner
from tests.support.snapshots import snapshot

TREE = """mkdir -p src/lib/deep src/old/inner src/redo src/becomes-file src/private; cd src; echo one >notes
echo a >lib/a; echo b >lib/deep/b; echo x >old/inner/x; echo stale >redo/stale; echo f >becomes-folder
echo y >becomes-file/y; echo key >private/key; echo open >private/open; echo t >tool; ln -s notes link"""

FIRST = """echo two >>notes; rm -r old redo; mkdir redo; echo fresh >redo/fresh; chmod 555 tool; ln -sf lib link
rm becomes-folder; mkdir becomes-folder; echo z >becomes-folder/z; rm -r becomes-file; echo file >becomes-file
mv lib/deep moved; echo h >first; ln first lib/second; truncate -s 1M hole; setfattr -n user.note -v n notes
mkdir -p closed/inner; echo c >closed/inner/c; chmod 100 closed/inner/c closed/inner closed; chmod 750 lib"""

SECOND = """chmod 700 closed closed/inner; chmod 600 closed/inner/c; echo more >>first; mkdir old; rm notes link
rm -r redo; mv moved lib/deep; echo again >lib/a; chmod 755 tool"""

LOOK = r"""find . -mindepth 1 \( -type d -printf '%p %m\n' -o -printf '%p %y %m %s %n %l\n' \) \
    -name closed -perm 100 -prune | sort; cat lib/second lib/a; getfattr -d *s 2>&1 || true"""


def run(
    cli: Runner, script: str, *flags: str, mounts: tuple[object, ...] = (), size: str = "", **keys: object
) -> Result:
    mount = {"path": "/work", "type": "overlay", "source": "src"} | ({"size": size} if size else {})
    policy = {"version": 1, "extends": ["base"], "workdir": "/work", "filesystem": [mount, *mounts], **keys}
    (cli.directory / "policy.yaml").write_text(json.dumps(policy))
    return cli.run("run", "-p", "policy.yaml", "--changes", "out", *flags, "--", "sh", "-ec", script)


@pytest.fixture(autouse=True)
def _source(native: Runner) -> None:
    assert native.shell(f"set -e; {TREE}").output == ""


@as_both_users
@pytest.mark.parametrize(
    ("first", "second", "size"),
    [
        ("userspace", "userspace", ""),
        ("userspace", "userspace", "4M"),
        ("userspace", "host", ""),
        ("host", "userspace", ""),
        ("host", "host", "4M"),
    ],
)
def test_two_runs_do_what_one_would(
    cli: Runner, native: Runner, work: Path, first: str, second: str, size: str
) -> None:
    expected = native.shell(f"set -e; cp -a src direct; cd direct; {FIRST}; {LOOK}; {SECOND}; {LOOK}").output
    assert run(cli, FIRST, size=size, engine=first).output == ""
    assert run(cli, f"{LOOK}; {SECOND}; {LOOK}", "--resume", size=size, engine=second).output == expected
    assert expected.endswith(run(cli, LOOK, "--resume", size=size, engine=first).output)
    assert cli.run("changes", "apply", "out").output == ""
    assert snapshot(work / "src") == snapshot(work / "direct")


@pytest.mark.parametrize("identity", [pytest.param(ROOT, id="root", marks=needs_root)])
@pytest.mark.parametrize("size", ["", "4M"])
def test_a_run_under_another_host_user_is_resumed_only_as_that_user(cli: Runner, size: str) -> None:
    user = ("--host-user", f"{ORDINARY.uid}:{ORDINARY.gid}")
    os.chown(cli.directory / "src", ORDINARY.uid, ORDINARY.gid)
    assert run(cli, "echo a >new", *user, size=size).output == ""
    assert run(cli, "echo b >>new; cat new", "--resume", *user, size=size).output == "a\nb\n"
    assert "were made as the user with the ID" in run(cli, "true", "--resume", size=size).stderr


@as_both_users
def test_owners_lists_and_fifos_are_as_they_were_left(cli: Runner) -> None:
    script = """touch owned; chown 7:8 owned notes lib .; setfacl -m u:9:r tool; setfacl -d -m g:9:rx redo; mkfifo pipe
        chmod 444 owned; chown 9 owned; setfacl -m u:9:r lib/a; setfacl -b lib/a"""
    look = "ls -lnd . owned notes lib pipe | cut -d' ' -f1,3-; getfacl -n tool redo lib/a"
    left = run(cli, f"{script}; {look}", user="root").output
    assert "user:9:r--" in left
    assert run(cli, f"{look}; echo through >pipe & cat pipe", "--resume", user="root").output == f"{left}through\n"


def test_a_closed_folder_stays_so_and_what_is_open_beneath_it_can_be_changed(cli: Runner, native: Runner) -> None:
    assert run(cli, "cd lib/deep; chmod 600 /work/lib; echo more >>b; chmod 640 b; touch new").output == ""
    assert run(cli, "stat -c %a lib; ls lib/deep 2>/dev/null || echo closed", "--resume").output == "600\nclosed\n"
    assert "/work/lib/  (mode 755 to 600)" in cli.run("changes", "list", "out").output
    assert cli.run("changes", "apply", "out").output == ""
    look = "cd src; stat -c %a lib; chmod 700 lib; stat -c %a lib/deep/b; ls lib/deep"
    assert native.shell(look).output.split() == ["600", "640", "b", "new"]


def test_a_list_that_the_host_engine_left_can_be_changed(cli: Runner) -> None:
    assert run(cli, "setfacl -m u:$(id -u):r notes tool", engine="host").output == ""
    count = "getfacl -cn notes tool | grep -c '^user:[0-9]'"
    assert run(cli, f"{count}; setfacl -b notes", "--resume").output == "2\n"
    assert run(cli, count, "--resume").output == "1\n"


@pytest.mark.parametrize("engine", ["userspace", "host"])
def test_what_the_policy_now_hides_or_mounts_over_stays_so(cli: Runner, engine: str) -> None:
    assert run(cli, "echo changed >private/key; echo changed >private/open; echo changed >notes").output == ""
    mounts = (
        {"path": "/work/private/key", "type": "hidden"},
        {"path": "/work/notes", "type": "view", "content": "v\n"},
    )
    script = "cat private/key 2>/dev/null || true; cat private/open notes"
    assert run(cli, script, "--resume", mounts=mounts, engine=engine).output == "changed\nv\n"
    assert run(cli, "cat private/key notes", "--resume").output == "changed\nchanged\n"


def test_a_file_is_changed_beside_a_hidden_one(cli: Runner) -> None:
    hidden = ({"path": "/work/private/key", "type": "hidden"},)
    assert run(cli, "echo more >>private/open", mounts=hidden).output == ""
    assert run(cli, "ls private; cat private/open", "--resume", mounts=hidden).output == "open\nopen\nmore\n"


def test_a_mount_in_a_removed_folder_is_an_error(cli: Runner) -> None:
    assert run(cli, "rm -r lib").output == ""
    result = run(cli, "true", "--resume", mounts=({"path": "/work/lib/deep", "type": "tmpfs"},))
    assert result.status == 125
    assert "in a folder that they remove: /work/lib" in result.stderr


def test_changes_that_outgrow_the_size_are_refused_and_kept(cli: Runner) -> None:
    assert run(cli, "head -c 2M /dev/zero >large").output == ""
    result = run(cli, "true", "--resume", size="1M")
    assert result.status == 125
    cause = "do not fit in the overlay's size" if lacks_namespaces() else "to /work: No space left on device"
    assert cause in result.stderr
    assert run(cli, "wc -c <large", "--resume").output == f"{2 << 20}\n"


def test_only_the_same_overlays_are_resumed(cli: Runner, native: Runner) -> None:
    def refusal(*flags: str) -> str:
        result = cli.run("run", *flags, "--resume", "--", "true")
        assert result.status == 125
        return result.stderr

    assert "--resume needs --changes" in refusal("-v", "src:/work:overlay")
    assert "cannot read the changes in out" in refusal("-v", "src:/work:overlay", "--changes", "out")
    assert run(cli, "touch new").output == ""
    assert "--resume" in run(cli, "true").stderr
    assert "has changes to /work" in refusal("-v", "src:/other:overlay", "--changes", "out")
    assert "has changes to /work" in refusal("-v", "src/lib:/work:overlay", "--changes", "out")
    native.shell("mkdir second")
    further = ({"path": "/second", "type": "overlay", "source": "second"},)
    assert run(cli, "mv new /second", "--resume", mounts=further).output == ""
    assert cli.run("changes", "list", "out").output == "added    /second/new\n"


@as_both_users
def test_an_images_changes_keep_owners_and_set_id_bits_off_the_host(cli: Runner, work: Path) -> None:
    layer = images.layer(
        *(Entry(name, tarfile.SYMTYPE, f"usr/{name}") for name in ("bin", "lib", "lib64")),
        Entry("usr", tarfile.DIRTYPE, mode=0o755),
        Entry("etc/gone", data="gone\n"),
    )
    layout = images.write_layout(work / "layout", layer)
    usr = {"path": "/usr", "type": "host", "source": "/usr"}
    overlay = {"path": "/work", "type": "overlay", "source": "src"}
    cli = cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))

    def inside(script: str, *flags: str) -> Result:
        name = images.policy(work, layout, usr, overlay, image={"mode": "rw"})
        return cli.run("run", "-p", name, "--changes", "out", *flags, "--", "sh", "-ec", script)

    script = (
        "rm /etc/gone; install -o 7 -g 8 -m 6755 /usr/bin/true /tool; install -d -o 9 -m 700 /data; touch /work/new"
    )
    assert inside(script).output == ""
    assert inside("stat -c '%a %u:%g' /tool /data; /tool; ls /etc/gone || true", "--resume").output == (
        "6755 7:8\n700 9:0\n"
    )
    (saved,) = work.glob("out/*/upper/tool")
    assert (stat.S_IMODE(saved.stat().st_mode), saved.stat().st_uid) == (0o755, cli.identity.uid)
    listed = json.loads(cli.run("changes", "list", "out", "--format", "json").output)
    assert {each["path"]: each["mode"] for each in listed} == {
        "/data": "0700",
        "/etc/gone": None,
        "/tool": "6755",
        "/work/new": "0644",
    }
    before = snapshot(work / "cache")
    assert "left out the changes to the image at /" in cli.run("changes", "apply", "out").stderr
    assert (work / "src/new").exists()
    assert snapshot(work / "cache") == before

    layout = images.write_layout(work / "other", layer, images.layer(Entry("more")))
    assert "has changes to /" in inside("true", "--resume").stderr
