"""The file tree is what the policy mounts, and nothing more."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.bundles import Bundles, Sandbox, host_mount
from tests.support.identity import as_both_users, needs_root
from tests.support.programs import Programs
from tests.support.runner import Result, Runner

SNAPSHOT = "find site -printf '%p %m %s %T@ %l\\n' | sort; cat site/page"


@pytest.fixture
def site(native: Runner, work: Path) -> Path:
    """A folder to mount, with a file beside it that stays outside."""
    script = """
        mkdir -p site/sub site/.git site/cache
        echo page >site/page; echo inner >site/sub/inner; echo history >site/.git/config; echo key >site/key
        echo outside >secret
    """
    assert native.shell(script).status == 0
    return work / "site"


@pytest.fixture
def confined(bundles: Bundles, native: Runner, site: Path) -> Runner:
    """One sandbox with a mount of each kind, and without `work`."""
    mounts = [
        host_mount("/srv", site),
        host_mount("/srv/sub", site / "sub", "rw"),
        {"path": "/srv/cache", "type": "tmpfs", "size": "1M"},
        host_mount("/srv/cache/deep/page", site / "page"),
        {"path": "/srv/.git", "type": "hidden"},
        {"path": "/srv/key", "type": "hidden"},
        host_mount("/rw", site, "rw"),
        host_mount("/rw/sub", site / "sub"),
        {"path": "/rw/.git", "type": "hidden"},
        host_mount("/single/ro", site / "page"),
        host_mount("/single/rw", site / "page", "rw"),
        {"path": "/etc/motd", "type": "view", "content": "hello\n"},
    ]
    return native.with_prefix(bundles.launcher({"version": 1, "extends": ["base"], "filesystem": mounts}))


@as_both_users
def test_a_read_only_mount_refuses_every_change(confined: Runner, native: Runner) -> None:
    before = native.shell(SNAPSHOT).output
    assert confined.run("cat", "/srv/page").output == "page\n"
    for change in (
        "echo x >page",
        "echo x >>page",
        "echo x >new",
        "truncate -s 0 page",
        "touch page",
        "chmod 600 page",
        "rm -f page",
        "mv page moved",
        "mkdir new",
        "ln -s page link",
        "ln page link",
    ):
        result = confined.shell(f"cd /srv && {change}")
        assert result.status != 0, change
        assert "Read-only file system" in result.stderr, change
    assert native.shell(SNAPSHOT).output == before


@as_both_users
def test_a_writable_mount_changes_the_host_as_the_caller(confined: Runner, site: Path) -> None:
    assert confined.shell("cd /rw && mkdir made && echo new >made/file && rm page").status == 0
    assert (site / "made/file").read_text() == "new\n"
    assert (site / "made/file").stat().st_uid == confined.identity.uid
    assert not (site / "page").exists()


def test_a_nested_mount_has_its_own_mode(confined: Runner, site: Path) -> None:
    assert confined.shell("echo allowed >/srv/sub/inner").status == 0
    assert "Read-only file system" in confined.shell("echo refused >/rw/sub/inner").stderr
    assert (site / "sub/inner").read_text() == "allowed\n"


def test_mounts_nest_over_a_tmpfs_and_appear_in_listings(confined: Runner) -> None:
    script = "cat /srv/cache/deep/page; ls /srv/cache /single; cd /srv/cache/deep; cat ../../sub/inner"
    assert confined.shell(script).output == "page\n/single:\nro\nrw\n\n/srv/cache:\ndeep\ninner\n"


def test_mount_points_cannot_be_removed_or_renamed(confined: Runner, site: Path) -> None:
    assert "Device or resource busy" in confined.run("rmdir", "/rw/sub").stderr
    assert "Device or resource busy" in confined.run("mv", "/rw/sub", "/rw/moved").stderr
    assert (site / "sub/inner").exists()


def test_links_do_not_cross_mounts_and_mv_copies(confined: Runner, site: Path) -> None:
    assert "Invalid cross-device link" in confined.run("ln", "/srv/page", "/rw/link").stderr
    assert confined.shell("echo moved >/tmp/file && mv /tmp/file /rw/file").status == 0
    assert (site / "file").read_text() == "moved\n"


@as_both_users
def test_a_full_tmpfs_gives_enospc_until_space_is_freed(confined: Runner) -> None:
    script = "cd /srv/cache; head -c 2M /dev/zero >big; stat -c %s big; rm big; head -c 512K /dev/zero >small"
    result = confined.shell(script)
    assert "No space left on device" in result.stderr
    assert 512 * 1024 < int(result.output) <= 1024 * 1024


def test_a_tmpfs_is_private_and_starts_empty(confined: Runner, site: Path) -> None:
    assert confined.shell("echo x >/tmp/file && echo x >/srv/cache/file && ls -A /tmp").output == "file\n"
    assert confined.run("ls", "-A", "/tmp").output == ""
    assert list((site / "cache").iterdir()) == []


@as_both_users
def test_a_view_is_a_read_only_file_with_the_policys_content(confined: Runner) -> None:
    result = confined.shell("(echo x >/etc/motd); rm -f /etc/motd; cat /etc/motd; stat -c '%F %s' /etc/motd")
    assert result.output == "hello\nregular file 6\n"


@as_both_users
def test_hidden_paths_show_nothing_by_any_route(confined: Runner, site: Path) -> None:
    (site / "link").symlink_to(".git/config")
    script = "cat /srv/.git/config /srv/key /srv/link /srv/sub/../.git/config; ls -A /srv/.git; cat /srv/page"
    assert confined.shell(script).output == "page\n"


def test_a_hidden_path_in_a_writable_mount_cannot_be_changed(confined: Runner, site: Path) -> None:
    confined.shell("cd /rw; (echo x >.git/config); (echo x >.git/hook); mv .git moved; rm -rf .git; echo ran >page")
    assert (site / "page").read_text() == "ran\n"
    assert {path.name: path.read_text() for path in (site / ".git").iterdir()} == {"config": "history\n"}


def test_a_single_file_mounts_without_its_neighbours(confined: Runner, site: Path) -> None:
    assert confined.shell("echo more >>/single/rw; cat /single/ro").output == "page\nmore\n"
    assert "Read-only file system" in confined.shell("echo x >/single/ro").stderr
    assert confined.run("cat", "/single/key", "/single/ro/../key").stdout == ""
    assert (site / "page").read_text() == "page\nmore\n"


@as_both_users
def test_dot_dot_leaves_a_mount_for_the_sandboxs_tree(confined: Runner) -> None:
    script = "cat /srv/../secret /srv/sub/../../secret; cd -P /srv/sub/../../../..; pwd -P; cat srv/../etc/motd"
    assert confined.shell(script).output == "/\nhello\n"


@as_both_users
def test_symbolic_links_resolve_inside_the_sandbox(confined: Runner, site: Path, work: Path) -> None:
    outward = {"absolute": str(work / "secret"), "relative": "../secret", "far": "../" * 20 + str(work / "secret")}
    for name, target in {**outward, "motd": "/etc/motd", "up": "../../../etc/motd"}.items():
        (site / name).symlink_to(target)
    assert confined.run("cat", "/rw/motd", "/rw/up").output == "hello\nhello\n"
    for name in outward:
        result = confined.shell(f"cat /rw/{name}; echo overwritten >/rw/{name}")
        assert result.stdout == ""
        assert "No such file or directory" in result.stderr
    assert (work / "secret").read_text() == "outside\n"


def test_a_link_into_a_read_only_mount_gains_no_rights(confined: Runner, site: Path) -> None:
    assert "Read-only file system" in confined.shell("ln -s /srv/page /tmp/link; echo x >/tmp/link").stderr
    assert confined.shell("exec 3</srv/page; echo x >/dev/fd/3").status != 0
    assert (site / "page").read_text() == "page\n"


def test_strict_consistency_sees_outside_changes_at_once(confined: Runner, site: Path) -> None:
    script = 'while read name; do test -e "/srv/$name" && read line <"/srv/$name" && echo "$line" || echo absent; done'
    with confined.start("sh", "-c", script) as reader:

        def look(name: str) -> set[str]:
            reader.send(f"{name}\n" * 20)
            return {reader.read_until("\n") for _ in range(20)}

        assert (look("page"), look("late")) == ({"page\n"}, {"absent\n"})
        (site / "late").write_text("created\n")
        (site / "page").write_text("rewritten\n")
        assert (look("page"), look("late")) == ({"rewritten\n"}, {"created\n"})
        (site / "late").rename(site / "page")
        assert (look("page"), look("late")) == ({"created\n"}, {"absent\n"})


def test_delegated_access_refuses_shared_mappings(sandbox: Sandbox, work: Path) -> None:
    runner = sandbox(host_mount(work, work, "rw", access="delegated", consistency="strict"))
    script = "import mmap; file = open('file', 'w+b', 0); file.write(b'data'); mmap.mmap(file.fileno(), 4)"
    assert "[Errno 19] No such device" in runner.run("python3", "-c", script).stderr


@as_both_users
def test_files_on_the_host_cannot_become_set_id(confined: Runner, site: Path) -> None:
    create = "import os; os.open('/rw/made', os.O_CREAT | os.O_WRONLY, 0o6755)"
    assert confined.shell(f'chmod 6755 /rw/page; python3 -c "{create}"; echo tried').output == "tried\n"
    assert [path.name for path in site.iterdir() if path.stat().st_mode & 0o6000] == []


@needs_root
@pytest.mark.also_under("kvm")
@pytest.mark.parametrize("privilege", [("chmod", "u+s"), ("setcap", "cap_chown=p")], ids=["set-id", "capability"])
def test_a_privileged_program_is_not_rewritten_with_its_privilege(
    sandbox: Sandbox, native: Runner, work: Path, privilege: tuple[str, str]
) -> None:
    assert native.shell("echo old >program; chmod 755 program").output == ""
    subprocess.run([*privilege, work / "program"], check=True, env=native.environment)
    # The policy does not ask for the host call that the check makes.
    runner = sandbox(syscalls={"block": ["getxattr", "lgetxattr", "fgetxattr", "getxattrat"]})
    opening = "import mmap; file = open('program', 'r+b', 0)"
    assert runner.run("python3", "-c", f"{opening}; mmap.mmap(file.fileno(), 3)[:] = b'new'").status == 1
    assert (work / "program").read_text() == "old\n"
    assert runner.run("python3", "-c", f"{opening}; file.write(b'new')").output == ""
    assert (work / "program").read_text() == "new\n"
    assert ((work / "program").stat().st_mode & 0o7777, os.listxattr(work / "program")) == (0o755, [])


def test_the_working_directory_exists_without_a_mount(sandbox: Sandbox) -> None:
    assert sandbox(workdir="/no/such/place").shell("pwd -P; ls -A").output == "/no/such/place\n"


def test_without_extends_the_tree_holds_only_what_is_listed(
    bundles: Bundles, native: Runner, programs: Programs
) -> None:
    busybox = programs.copy(Path("/bin/busybox"))
    busybox.chmod(0o755)
    runner = native.with_prefix(bundles.launcher({"version": 1, "filesystem": [host_mount("/busybox", busybox)]}))
    assert runner.run("/busybox", "find", "/").output == "/\n/busybox\n"


@as_both_users
def test_a_source_that_is_gone_at_launch_gives_125(confined: Runner, site: Path) -> None:
    (site / "page").unlink()
    result = confined.run("echo", "ran")
    assert (result.status, result.stdout) == (125, "")
    assert str(site / "page") in result.stderr
    assert "policy.yaml:" in result.stderr


def test_run_gives_125_for_a_missing_source(cli: Runner) -> None:
    result = cli.run("run", "-v", "./absent:/data", "--", "echo", "ran")
    assert (result.status, result.stdout) == (125, "")
    assert "absent" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_hidden_directory_is_hidden_through_the_hosts_link_to_it(sandbox: Sandbox) -> None:
    if not Path("/sbin").is_symlink():
        pytest.skip("the host's /sbin is not a link into /usr")
    runner = sandbox({"path": "/usr/sbin", "type": "hidden"}).with_environment(PATH="/usr/sbin:/usr/bin")
    assert runner.shell("test -e /sbin/ldconfig || echo hidden") == Result(0, "hidden\n", "")


def test_the_mount_table_shows_the_sandboxs_own_tree(sandbox: Sandbox, work: Path) -> None:
    runner = sandbox(host_mount("/a b", work))
    assert "host /a\\040b host ro,nosuid 0 0" in runner.run("cat", "/proc/mounts").output.splitlines()
    assert runner.run("findmnt", "-no", "FSTYPE,OPTIONS", "/tmp").output.split() == ["tmpfs", "rw,nosuid"]


def test_a_fifo_that_the_host_made_is_refused(sandbox: Sandbox, native: Runner) -> None:
    assert native.run("mkfifo", "fifo").output == ""
    result = sandbox().run("cat", "fifo")
    assert result.status == 1
    assert "none of the host's FIFOs" in result.stderr


def test_a_watch_sees_the_hosts_changes_but_not_hidden_names(
    sandbox: Sandbox, programs: Programs, sources: Path, work: Path
) -> None:
    (work / "secret").touch()
    runner = sandbox({"path": str(work / "secret"), "type": "hidden"})
    with runner.start(programs.c(sources / "watch.c"), work) as watcher:
        watcher.read_until("watching")
        (work / "secret").write_text("changed")
        (work / "visible").write_text("changed")
        assert watcher.finish().stdout.split()[-1:] == ["visible"]


def test_a_change_to_a_hidden_name_does_not_make_a_watch_ready(sandbox: Sandbox, work: Path) -> None:
    (work / "secret").touch()
    script = """
import ctypes, os, select
libc = ctypes.CDLL(None)
fd = libc.inotify_init()
print(libc.inotify_add_watch(fd, b".", 2), flush=True)
while input():
    print("names", [os.read(fd, 32)[16:].rstrip(b"\\0") for _ in select.select([fd], [], [], 0)[0]], flush=True)
"""
    with sandbox({"path": str(work / "secret"), "type": "hidden"}).start("python3", "-c", script) as watcher:
        watcher.read_until("1\n")
        for names, answers in ((["secret"], ["[]"]), (["a", "secret", "b"], ["[b'a']", "[b'b']", "[]"])):
            for name in names:
                (work / name).write_text("changed")
            for answer in answers:
                watcher.send("look\n")
                assert watcher.read_until("\n") == f"names {answer}\n"


@as_both_users
def test_attributes_outside_the_user_namespace_cannot_be_set(sandbox: Sandbox, work: Path) -> None:
    script = "import os; open('f', 'w'); os.setxattr('f', 'security.capability', bytes([1, 0, 0, 2] + [0] * 16))"
    assert "Operation not supported" in sandbox().run("python3", "-c", script).stderr
    assert os.listxattr(work / "f") == []


def test_the_host_can_run_a_file_as_soon_as_the_guest_says_that_it_is_written(sandbox: Sandbox, work: Path) -> None:
    script = 'while read name; do echo "#!/bin/sh" >$name; echo written-$name; done'
    with sandbox().start("sh", "-c", script) as writer:
        for name in map(str, range(20)):
            writer.send(name + "\n")
            writer.read_until(f"written-{name}\n")
            (work / name).chmod(0o755)
            assert subprocess.run([work / name], check=False).returncode == 0


def test_a_folder_that_only_leads_to_mounts_acts_like_any_other(sandbox: Sandbox) -> None:
    script = """if True:
        import ctypes, fcntl, os
        libc, folder = ctypes.CDLL(None), os.open("/etc", os.O_RDONLY)
        os.fsync(folder)
        fcntl.flock(folder, fcntl.LOCK_SH)
        print(libc.inotify_add_watch(libc.inotify_init(), b"/etc", 0xfff) > 0, os.listxattr(folder))
        print(os.statvfs(folder).f_flag & os.ST_RDONLY, "passwd" in os.listdir(folder))
    """
    assert sandbox().run("python3", "-c", script).output == "True []\n1 True\n"
