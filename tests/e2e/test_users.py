"""`user` and `users`: programs change identity as under root, whoever started the sandbox."""

import subprocess
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, Identity, as_both_users, needs_root
from tests.support.programs import Programs

pytestmark = pytest.mark.also_under("kvm")

TWO_USERS = {"user": "root", "users": ["4001", "4002:4002"]}


@needs_root
@as_both_users
@pytest.mark.parametrize("place", ["host", "tmpfs"])
def test_permissions_follow_the_user_as_in_linux(
    place: str, sandbox: Sandbox, programs: Programs, sources: Path, work: Path, tmp_path: Path
) -> None:
    script = programs.copy(sources / "users.py")
    expected = subprocess.run(["/usr/bin/python3", script, tmp_path], capture_output=True, text=True, check=True).stdout
    assert "EACCES" in expected
    assert sandbox(**TWO_USERS).run("python3", script, work if place == "host" else "/tmp").output == expected


@as_both_users
def test_the_workload_is_the_user_and_owns_what_it_makes(sandbox: Sandbox) -> None:
    script = "id; touch /tmp/new; stat -c %U:%G /tmp/new; ps -o user= -p $$"
    lines = sandbox(user="www-data").run("sh", "-c", script).output.splitlines()
    assert lines == ["uid=33(www-data) gid=33(www-data) groups=33(www-data)", "www-data:www-data", "www-data"]


@as_both_users
def test_only_root_leaves_other_owners_on_the_host(sandbox: Sandbox, work: Path, identity: Identity) -> None:
    assert sandbox(**TWO_USERS).run("sh", "-c", "touch f; chown 4001 f; stat -c %u f").output == "4001\n"
    assert (work / "f").stat().st_uid == (4001 if identity == ROOT else identity.uid)


def test_a_new_file_does_not_inherit_a_removed_ones_owner(sandbox: Sandbox) -> None:
    assert sandbox(**TWO_USERS).run("sh", "-c", "touch a; chown 4001 a; rm a; touch b; stat -c %u b").output == "0\n"


@as_both_users
@pytest.mark.parametrize(
    "command",
    [
        "touch f; chown 4003 f",
        "mkdir -m 777 open; setpriv --reuid=4003 touch open/f",
        "setpriv --regid=4003 --clear-groups mkdir f",
    ],
)
def test_an_unlisted_user_owns_no_host_file_and_is_told_the_fix(command: str, sandbox: Sandbox, work: Path) -> None:
    result = sandbox(**TWO_USERS).run("sh", "-c", command)
    assert result.status == 1
    assert "(4003)" in result.stderr
    assert "to `users`" in result.stderr
    assert all(4003 not in (path.stat().st_uid, path.stat().st_gid) for path in work.rglob("*"))


def test_only_a_workload_that_starts_as_root_takes_an_unlisted_id(sandbox: Sandbox) -> None:
    assert (
        "PermissionError"
        in sandbox(user="4001", users=["root"]).run("python3", "-c", "import os; os.setuid(4003)").stderr
    )


@as_both_users
def test_root_takes_any_id_and_has_only_that_ones_rights(sandbox: Sandbox) -> None:
    script = """umask 077; echo secret | tee roots >/tmp/roots; cat roots; test -r roots
        setpriv --reuid=4003 --regid=4004 --clear-groups sh -c '
            id -u; touch /tmp/own; stat -c %u:%g /tmp/own; cat roots /tmp/roots; test -r roots || echo closed
            setpriv --reuid=0 true || echo stays'"""
    assert sandbox(user="root").shell(script).output.split() == ["secret", "4003", "4003:4004", "closed", "stays"]


def test_a_name_that_the_host_lacks_is_an_error(sandbox: Sandbox) -> None:
    result = sandbox(user="no-such-user").run("true")
    assert result.status == 125
    assert 'no user "no-such-user" (policy.yaml:' in result.stderr


def test_root_inside_gains_nothing_on_the_host(sandbox: Sandbox, work: Path) -> None:
    runner = sandbox(host_mount("/host", Path("/etc")), host_mount("/fixed", work), user="root")
    assert "Permission denied" in runner.run("cat", "/host/shadow").stderr
    assert "Read-only" in runner.run("touch", "/fixed/new").stderr


@as_both_users
def test_root_becomes_another_user_with_the_usual_tools(sandbox: Sandbox) -> None:
    rules = "auth sufficient pam_rootok.so\naccount required pam_permit.so\nsession required pam_permit.so\n"
    runner = sandbox({"path": "/etc/pam.d/other", "type": "view", "content": rules}, user="root", users=["www-data"])
    tools = [
        "su -s /bin/sh www-data -c 'id -un'",
        "runuser -u www-data -- id -un",
        "setpriv --reuid=33 --regid=33 --init-groups id -un",
    ]
    assert runner.shell("; ".join(tools)).output == "www-data\n" * len(tools)
    assert "account is currently not available" in runner.run("su", "www-data", "-c", "id").stdout


def test_root_can_bind_a_socket_in_dev_and_make_nothing_else_there(sandbox: Sandbox) -> None:
    script = """import os, socket, syslog
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM); log.bind("/dev/log"); os.chmod("/dev/log", 0o666)
syslog.syslog("inside"); print(log.recv(100).split()[-1], oct(os.stat("/dev/log").st_mode)); os.unlink("/dev/log")
print(*(os.system(command + " 2>&-") != 0 for command in ("ls /dev/log", "mkfifo /dev/log", "rm /dev/null")))"""
    assert sandbox(user="root").run("python3", "-c", script).output == "b'inside' 0o140666\nTrue True True\n"
