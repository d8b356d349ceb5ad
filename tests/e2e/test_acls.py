"""POSIX access control lists, on host mounts and on private files."""

import json
import os
from pathlib import Path

import pytest

from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.runner import Result, Runner

as_root = pytest.mark.parametrize("identity", [pytest.param(ROOT, id="root", marks=needs_root)])

MOUNTS: dict[str, dict[str, str]] = {
    "host": {"type": "host", "source": "src", "mode": "rw"},
    "tmpfs": {"type": "tmpfs"},
    "overlay": {"type": "overlay", "source": "src"},
    "changes": {"type": "overlay", "source": "src"},
}


def inside(cli: Runner, kind: str, script: str, **keys: object) -> Result:
    policy = {"version": 1, "extends": ["base"], "workdir": "/work", "filesystem": [{"path": "/work", **MOUNTS[kind]}]}
    (cli.directory / "policy.yaml").write_text(json.dumps(policy | keys))
    flags = ["--changes", "out"] if kind == "changes" else []
    return cli.run("run", "-p", "policy.yaml", *flags, "--", "sh", "-ec", script)


def acl_of(native: Runner, path: str) -> str:
    return " ".join(native.run("getfacl", "-cnE", f"src/{path}").output.split())


@as_both_users
@pytest.mark.parametrize("kind", MOUNTS)
def test_the_usual_tools_keep_lists_as_they_do_natively(cli: Runner, native: Runner, kind: str) -> None:
    script = """umask 022; mkdir top; cd top; echo a >file; setfacl -m u:$(id -u):rw,g:$(id -g):r,o::- file
        cp -p file copy; install -m 640 file installed; cp -p file masked; chmod g=x,o=r masked
        cp -p file stripped; setfacl -b stripped; sed -i s/a/b/ copy
        mkdir team; setfacl -d -m u:$(id -u):rx,o::- team; setfacl -d -m m::rx team; mkdir team/inner
        touch team/inner/new; mkfifo team/pipe; ln -s new team/inner/link; mkdir gone; setfacl -d -m o::- gone
        setfacl -k gone; tar --acls -cf all.tar file team; mkdir again; tar --acls -xpf all.tar -C again; rm all.tar
        mkdir open; setfacl -d -m g::rwx,o::r open; (umask 077; touch open/file private; mkdir open/sub; mkfifo open/p)
        setfacl -d -m o::r file 2>&1 || true
        find . | sort | xargs getfacl -n; find . -mindepth 1 | sort | xargs ls -ld | cut -c1-11"""
    expected = native.shell(f"set -e; mkdir src direct; cd direct; {script}").output
    assert "mask::--x" in expected
    assert inside(cli, kind, script).output == expected


@pytest.mark.parametrize("kind", ["tmpfs", "changes"])
def test_a_list_decides_who_may_use_a_private_file(cli: Runner, native: Runner, kind: str) -> None:
    native.shell("mkdir src")
    script = """echo a >granted; chmod 600 granted; cp -p granted grouped; cp -p granted masked; echo a >denied
        setfacl -m u:7:rw granted masked; setfacl -m g:7:r grouped; setfacl -m u:7:- denied; chmod g=r masked
        mkdir -m 755 drop; setfacl -m u:7:rwx drop; setfacl -d -m u:7:rw,o::- drop; (umask 077; echo a >drop/inherited)
        setpriv --reuid 7 --regid 7 --clear-groups sh -c 'touch drop/new
            for name in granted grouped masked denied drop/inherited; do
                echo $name $(cat $name 2>/dev/null) $(test -w $name && echo w); done
            setfacl -b granted 2>&1 || true'"""
    assert inside(cli, kind, script, user="root", users=["7:7"]).output.splitlines() == [
        "granted a w",
        "grouped a",
        "masked a",
        "denied",
        "drop/inherited a w",
        "setfacl: granted: Operation not permitted",
    ]


@as_root
def test_the_sources_lists_hold_in_an_overlay(cli: Runner, native: Runner) -> None:
    native.shell("mkdir src; cd src; echo a >denied; echo b >granted; chmod 600 granted")
    native.shell("cd src; setfacl -m u:7:- denied; setfacl -m u:7:r granted")
    result = inside(cli, "overlay", "cat denied granted 2>&1 || true", user="7:7")
    assert result.output == "cat: denied: Permission denied\nb\n"


def test_a_malformed_list_is_refused_as_linux_refuses_it(cli: Runner, native: Runner) -> None:
    program = """import os, struct
open("file", "w")
plain = [(1, 6), (4, 4), (32, 4)]
for version, entries in [(1, plain), (2, plain[:2]), (2, plain[::-1]), (2, [(1, 8), *plain[1:]]), (2, []),
                         (2, [plain[0], (8, 4), *plain[1:]]), (2, [*plain, (64, 0)]), (2, plain)]:
    value = struct.pack("<I", version) + b"".join(struct.pack("<HHI", *each, os.getgid()) for each in entries)
    for cut in (value, value[:-1]):
        try: print(os.setxattr("file", "system.posix_acl_access", cut))
        except OSError as error: print(error.errno)
"""
    script = f"python3 - <<'END'\n{program}END"
    assert inside(cli, "tmpfs", script).output == native.shell(script).output


def test_the_caller_is_named_as_the_policys_user_on_a_host_mount(cli: Runner, native: Runner) -> None:
    own = native.run("id", "-u").output.strip()
    native.shell(f"mkdir src; touch src/old; setfacl -m u:{own}:r src/old")
    script = "getfacl -cn old | grep user:7; touch new; setfacl -m u:7:x new; setfacl -m u:8:r new 2>&1 || true"
    seen = inside(cli, "host", script, user="7:7", users=["8:8"]).output
    assert seen.splitlines() == ["user:7:r--", "setfacl: new: Operation not permitted"]
    assert acl_of(native, "new") == f"user::rw- user:{own}:--x group::r-- mask::r-x other::r--"


@as_root
def test_a_list_on_the_host_grants_nothing_to_an_id_that_the_policy_lacks(cli: Runner, native: Runner) -> None:
    native.shell("mkdir src; touch src/file; setfacl -m u:4243:r src/file")
    script = """setfacl -m u:7:rw file
        for entry in u:4243:rw u:4244:r g:4243:r; do setfacl -m $entry file 2>/dev/null || echo refused; done
        setfacl -d -m u:4243:r . 2>/dev/null || echo refused"""
    assert inside(cli, "host", script, user="root", users=["7:7"]).output == "refused\n" * 4
    assert acl_of(native, "file") == "user::rw- user:7:rw- user:4243:r-- group::r-- mask::rw- other::r--"
    assert "default" not in acl_of(native, ".")


def test_a_list_does_not_open_up_a_set_id_program_of_the_host(cli: Runner, native: Runner, work: Path) -> None:
    native.shell("mkdir src; touch src/program; chmod 4700 src/program")
    assert (
        inside(cli, "host", "setfacl -m u:$(id -u):rx,o::rx program 2>/dev/null || echo refused").output == "refused\n"
    )
    assert os.stat(work / "src/program").st_mode & 0o7777 == 0o4700
