"""The mount tree and Landlock."""

import json
import os
import re
import socket
from pathlib import Path

import pytest

from liteshield.policy.catalogue import catalogue
from tests.support import images
from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import Identity, as_both_users
from tests.support.runner import Runner
from tests.support.stage import Stage

CONNECT = "use Socket; socket(S, AF_UNIX, SOCK_STREAM, 0) && connect(S, pack_sockaddr_un($ARGV[0])) or die $!"


@pytest.fixture
def site(work: Path, identity: Identity) -> Path:
    site = work / "site"
    (site / ".git/hooks").mkdir(parents=True)
    for name in ("page", "secret", ".git/hooks/hook"):
        (site / name).write_text(f"{name}\n")
    (site / "link").symlink_to("page")
    for path in (site, *site.rglob("*")):
        os.lchown(path, identity.uid, identity.gid)
    return site


@pytest.fixture(scope="module")
def layout(stage: Stage) -> Path:
    return images.busybox_layout(stage.root / "host-busybox")


def hidden(path: str) -> dict[str, str]:
    return {"path": path, "type": "hidden"}


def succeeding(runner: Runner, *commands: str, **options: object) -> list[str]:
    script = "".join(f"({command}) >/dev/null 2>&1 && echo {index}\n" for index, command in enumerate(commands))
    return [commands[int(index)] for index in runner.shell(script + "true", **options).output.split()]


@as_both_users
def test_nothing_changes_a_read_only_mount_or_the_tree_around_it(host: Sandbox, site: Path) -> None:
    runner = host(host_mount("/srv", site), capabilities=["dac_override", "fowner", "chown"])
    changes = ("echo >/srv/page", "chmod 600 /srv/page", "rm /srv/page", "mkdir /new", "echo >/etc/hosts")
    hosts = ("touch /dev/new", "chmod 666 /dev/null", "test -w /proc/sys/kernel/core_pattern", "test -s /proc/cmdline")
    assert succeeding(runner, "cat /srv/page", *changes, *hosts, "ls /../tree") == ["cat /srv/page"]


@as_both_users
def test_mounts_and_hidden_paths_in_a_read_only_source_leave_it_alone(host: Sandbox, site: Path) -> None:
    view = {"path": "/srv/new/motd", "type": "view", "content": "hello\n"}
    runner = host(host_mount("/srv", site), view, hidden("/srv/secret"), hidden("/srv/.git/hooks"), hidden("/srv/late"))
    with runner.start("sh", "-c", "echo ready; read x; cd /srv; find . | sort; cat link new/motd") as running:
        running.read_until("ready\n")
        (site / "late").write_text("late\n")
        (site / "late").replace(site / "secret")
        (site / "late").write_text("late\n")
        listed = running.finish("\n").output.split()
    assert listed == [".", "./.git", "./link", "./new", "./new/motd", "./page", "page", "hello"]
    assert not (site / "new").exists()


@as_both_users
def test_a_hidden_path_in_a_writable_mount_cannot_be_read_changed_or_moved_aside(host: Sandbox, site: Path) -> None:
    runner = host(host_mount("/srv", site, "rw"), hidden("/srv/secret"), hidden("/srv/.git/hooks"))
    attempts = ("grep . /srv/secret", "echo >/srv/secret", "rm /srv/secret", "touch /srv/.git/hooks/new")
    moves = ("cat /srv/.git/hooks/hook", "mv /srv/.git /srv/aside", "ln /srv/page /srv/.git/page")
    assert succeeding(runner, *attempts, *moves) == ["ln /srv/page /srv/.git/page"]
    (site / "secret").unlink()
    result = runner.run("true")
    assert (result.status, "cannot hide /srv/secret" in result.stderr) == (125, True)


@as_both_users
def test_no_file_on_the_host_becomes_set_id(host: Sandbox, site: Path) -> None:
    # An access list could give the group its right to execute afterwards.
    modes = ("4755", "2755", "2644")
    changing = [f"chmod {mode} site/page" for mode in modes]
    creating = [f"perl -MFcntl -e 'sysopen(F, \"site/new\", O_CREAT | O_WRONLY, 0{mode}) or die'" for mode in modes]
    assert succeeding(host(), *changing, *creating, "chmod 755 site/page") == ["chmod 755 site/page"]
    assert [path.name for path in site.iterdir() if path.lstat().st_mode & 0o6000] == []


def test_a_stream_cannot_be_reopened_with_more_rights(host: Sandbox, site: Path, work: Path) -> None:
    with (site / "secret").open() as stream:
        runner = host(host_mount(work, site / ".git"))
        assert succeeding(runner, "grep secret /dev/stdin", "echo >/dev/stdin", stdin=stream) == [
            "grep secret /dev/stdin"
        ]
    folder = os.open(site, os.O_RDONLY)
    result = runner.run("true", stdin=folder)
    os.close(folder)
    assert (result.status, "is a directory" in result.stderr) == (125, True)


@as_both_users
def test_a_stream_gives_no_hold_on_the_host(host: Sandbox, site: Path, work: Path) -> None:
    runner = host(host_mount(work, site))
    with (site / "page").open("w") as stream:
        assert "Operation not permitted" in runner.run("chmod", "u+s", "/dev/stdout", stdout=stream).stderr
    assert "Read-only file system" in runner.run("chmod", "666", "/dev/stdin").stderr
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unaimed:
        result = runner.run("true", stdin=unaimed)
    assert (result.status, "is a socket" in result.stderr) == (125, True)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert (runner.run("echo", "paired", stdout=theirs).status, ours.recv(99)) == (0, b"paired\n")


@pytest.mark.parametrize("landlock", ["99", "2"])
def test_the_hosts_sockets_are_reached_only_where_the_mount_says_so(host: Sandbox, work: Path, landlock: str) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(work / "socket"))
        listener.listen()
        (work / "socket").chmod(0o777)
        closed = host().with_environment(LITESHIELD_LANDLOCK_ABI=landlock)
        assert "Permission denied" in closed.run("perl", "-e", CONNECT, "socket").stderr
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(work / "open"))
        listener.listen()
        (work / "open").chmod(0o777)
        programs = work.with_name("programs")
        opened = host(host_mount(work, work, sockets="true"), hidden(str(programs)))
        assert opened.with_environment(LITESHIELD_LANDLOCK_ABI=landlock).run("perl", "-e", CONNECT, "open").status == 0


def test_without_landlock_nothing_starts(host: Sandbox) -> None:
    result = host().with_environment(LITESHIELD_LANDLOCK_ABI="1").run("true")
    assert (result.status, "needs Landlock" in result.stderr) == (125, True)


def test_the_hosts_procfs_does_not_come_with_a_mount(host: Sandbox) -> None:
    assert succeeding(host(host_mount("/host", Path("/"))), "ls /host/usr", "ls /host/proc/self") == ["ls /host/usr"]


def test_watched_files_have_their_denials_named(host: Sandbox, site: Path) -> None:
    runner = host(host_mount("/srv", site), hidden("/srv/secret"), watch_files=True)
    stderr = runner.shell("cd /srv/.git; touch /tmp/fine; echo >../link; mkdir new; echo >../secret").stderr
    denials = [line.split(" by ")[0] for line in stderr.splitlines() if line.startswith("liteshield: denied")]
    calls = ['openat("/srv/page", O_WRONLY)', 'mkdir("/srv/.git/new")', 'openat("/srv/secret", O_WRONLY)']
    assert denials == [f"liteshield: denied: {call}" for call in calls]
    assert "hint: set mode: rw on /srv\n" in stderr


def test_every_call_that_changes_a_file_by_its_path_is_watched(host: Sandbox, site: Path) -> None:
    plain = ("lsetxattr", "lremovexattr", "setxattr", "utimes")
    based = ("futimesat", "setxattrat", "removexattrat", "file_setattr")
    script = ""
    for name in (*plain, *based):
        (site / name).touch()
        base = "-100, " * (name in based)
        script += f'my $path = "/srv/{name}"; syscall({catalogue().syscalls[name].number}, {base}$path, 0, 0, 0, 0);'
    stderr = host(host_mount("/srv", site), watch_files=True).run("perl", "-e", script).stderr
    assert re.findall(r'denied: (\w+)\("/srv/\1"', stderr) == [*plain, *based]


def test_an_audit_lets_writes_through_and_reports_what_is_not_mounted(cli: Runner, site: Path, work: Path) -> None:
    flags = ("--engine", "host", "-v", "site:/srv", "--audit", "--events", "events")
    cli.run("run", *flags, "--", "sh", "-c", "echo new >/srv/page; touch /srv/made; cat /opt/data")
    assert (site / "page").read_text() == "new\n"
    events = [json.loads(line) for line in (work / "events").read_text().splitlines()]
    seen = {(event["kind"], event["target"], event["enforced"]) for event in events}
    assert {("write", "/srv/page", False), ("create", "/srv/made", False), ("read", "/opt/data", True)} <= seen


def test_changes_list_what_the_workload_did_and_no_mount_point(cli: Runner, site: Path) -> None:
    mounts = ("-v", "site:/srv:overlay", "-v", "site/page:/srv/deep/er/page", "-v", "site:/srv/used/site")
    script = "echo new >/srv/page; rm /srv/secret; touch /srv/used/file"
    assert cli.run("run", "--engine", "host", *mounts, "--changes", "kept", "--", "sh", "-ec", script).status == 0
    listed = [line.split()[-1].rstrip("/") for line in cli.run("changes", "list", "kept").output.splitlines()]
    assert listed == ["/srv/page", "/srv/secret", "/srv/used", "/srv/used/file"]
    assert (site / "page").read_text() == "page\n"


@as_both_users
@pytest.mark.parametrize("mode", ["ro", "rw"])
def test_an_image_is_the_root_with_its_own_defaults(cli: Runner, work: Path, layout: Path, mode: str) -> None:
    cli = cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))
    assert (
        cli.run("run", "-p", images.policy(work, layout, image={"mode": mode}, engine="host")).output == images.GREETING
    )
    name = images.policy(work, layout, hidden("/etc/passwd"), image={"mode": mode}, engine="host", user="0:0")
    script = "grep -c localhost /etc/hosts; cat /etc/passwd; echo >/dev/null && touch /new && echo written"
    assert cli.run("run", "-p", name, "--", "sh", "-c", script).stdout == "2\n" + "written\n" * (mode == "rw")
