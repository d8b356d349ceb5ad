"""The generated /etc/passwd and /etc/group, on a host whose accounts the tests choose."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import ROOT, needs_root

pytestmark = [needs_root, pytest.mark.parametrize("identity", [pytest.param(ROOT, id="root")])]

PASSWD = """\
root:x:0:0:Administrator:/root:/bin/bash
web:$6$hash:4001:4001:Web Server:/srv/web:/usr/sbin/nologin
alias:x:4001:4001::/srv/alias:/bin/false
git:x:4002:4002::/srv/git:/opt/gate/git-shell
ada:x:4003:4003:Ada,Room 1,555-0100:{work}/ada:/opt/fish/bin/fish
other:x:4004:4004::/home/other:/bin/bash
"""
GROUP = """\
root:x:0:
web:$6$hash:4001:other,git
git:x:4002:
ada:x:4003:
secret-project:x:4005:other
"""
UNLISTED_ROOT = "root:x:0:0::/root:/usr/sbin/nologin"
NOBODY = "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin"

View = Callable[..., list[str]]


@pytest.fixture
def view(sandbox: Sandbox, work: Path) -> View:
    """The lines of a file in /etc, in a sandbox that `caller` starts."""
    (work / "passwd").write_text(PASSWD.format(work=work))
    (work / "group").write_text(GROUP)
    (work / "shells").write_text("/bin/bash\n/opt/fish/bin/fish\n")
    (work / "ada").mkdir()
    os.chown(work / "ada", 4003, 4003)
    script = 'for name in passwd group shells; do mount --bind $name /etc/$name || exit; done; exec "$@"'

    def read(name: str, *mounts: Mapping[str, Any], caller: int = 0, **keys: Any) -> list[str]:
        runner = sandbox(*mounts, without=str(work), workdir="/", **keys)
        become = ("setpriv", f"--reuid={caller}", f"--regid={caller}", "--clear-groups")
        prefix = ("unshare", "--mount", "sh", "-c", script, "sh", *become, *runner.prefix)
        return replace(runner, prefix=prefix).run("cat", f"/etc/{name}").output.splitlines()

    return read


@pytest.mark.also_under("host-proxy", "kvm")
@pytest.mark.always_under("host-proxy", "kvm")
def test_listed_users_have_the_hosts_shell_and_home_and_nobody_else_shows(view: View) -> None:
    assert view("passwd", user="root", users=["web", "4002"]) == [
        "root:x:0:0::/tmp:/bin/bash",
        "web:x:4001:4001::/srv/web:/usr/sbin/nologin",
        "git:x:4002:4002::/srv/git:/opt/gate/git-shell",
        NOBODY,
    ]


def test_groups_name_their_listed_members_only(view: View) -> None:
    assert view("group", user="root", users=["web", "git", "4002:4001", "4009"]) == [
        "root:x:0:",
        "web:x:4001:git",
        "git:x:4002:",
        "user4009:x:4009:",
        "nogroup:x:65534:",
    ]


def test_two_names_of_one_uid_are_both_listed_and_an_unknown_uid_cannot_log_in(view: View) -> None:
    assert view("passwd", user="web", users=["alias", "4001:4002", "4009"]) == [
        UNLISTED_ROOT,
        "web:x:4001:4001::/srv/web:/usr/sbin/nologin",
        "alias:x:4001:4001::/srv/alias:/bin/false",
        "user4009:x:4009:4009::/nonexistent:/usr/sbin/nologin",
        NOBODY,
    ]


@pytest.mark.parametrize(
    ("caller", "line"),
    [
        (4001, "web:x:4001:4001::/tmp:/usr/sbin/nologin"),
        (4002, "git:x:4002:4002::/tmp:/opt/gate/git-shell"),
        (4003, "ada:x:4003:4003::/tmp:/bin/sh"),
        (4004, "other:x:4004:4004::/tmp:/bin/bash"),
        (4009, "user:x:4009:4009::/tmp:/bin/sh"),
    ],
)
def test_the_caller_has_a_home_and_gains_no_login(view: View, caller: int, line: str) -> None:
    assert view("passwd", caller=caller) == [UNLISTED_ROOT, line, NOBODY]


@pytest.mark.parametrize(("home", "listed"), [("/run", "/run"), ("/a:b", "/tmp"), ("/a\nb", "/tmp"), ("", "/tmp")])
def test_the_callers_home_follows_the_variable(view: View, home: str, listed: str) -> None:
    assert view("passwd", caller=4009, environment={"HOME": home})[1:] == [
        f"user:x:4009:4009::{listed}:/bin/sh",
        NOBODY,
    ]


@pytest.mark.parametrize(("inside", "is_kept"), [("ada", True), ("ada/.ssh", True), ("ada/project", False)])
def test_the_first_user_keeps_a_home_that_is_mounted(view: View, work: Path, inside: str, is_kept: bool) -> None:
    line = view("passwd", host_mount(work / inside, work / "ada"), user="ada")[1]
    assert line.split(":")[5] == (str(work / "ada") if is_kept else "/tmp")
