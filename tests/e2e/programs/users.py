"""Prints what each of several users may do in the current directory. It is started as root."""

import errno
import os
import socket
import subprocess
import sys
from pathlib import Path

ALICE, BOB, TEAM = 4001, 4002, 4002


def attempt(label, action, *arguments):
    try:
        outcome = action(*arguments)
        outcome = outcome if isinstance(outcome, bool | tuple) else "ok"
    except OSError as error:
        outcome = errno.errorcode[error.errno]
    print(f"{os.geteuid()} {label}: {outcome}", flush=True)


def owner(path):
    status = os.lstat(path)
    return status.st_uid, status.st_gid


def make(path, mode, uid, gid, directory=False):
    if directory:
        Path(path).mkdir()
    else:
        Path(path).write_text("text")
    os.chown(path, uid, gid)
    Path(path).chmod(mode)


def as_user(uid, groups, function):
    if os.fork() == 0:
        os.setgroups(groups)
        os.setgid(uid)
        os.setuid(uid)
        function()
        os._exit(0)
    os.wait()


def use_files():
    for path in ("private", "team", "public", "closed/inside", "sticky/alices"):
        attempt(f"read {path}", os.open, path, os.O_RDONLY)
        attempt(f"write {path}", os.open, path, os.O_WRONLY)
        attempt(f"access {path}", os.access, path, os.R_OK | os.W_OK)
        attempt(f"touch {path}", os.utime, path)
        attempt(f"date {path}", os.utime, path, (1, 1))
    attempt("chmod", os.chmod, "public", 0o644)
    attempt("give away", os.chown, "public", BOB, -1)
    attempt("regroup", os.chown, "public", -1, TEAM)
    attempt("list closed", os.listdir, "closed")
    attempt("enter closed", lambda: (os.chdir("closed"), os.chdir("..")))
    attempt("create here", os.mkdir, "new")
    for name, create in {"file": Path.touch, "folder": Path.mkdir, "link": lambda path: path.symlink_to("x")}.items():
        for folder in ("sticky", "shared"):
            path = Path(folder, f"{name}{os.getuid()}")
            attempt(f"create {path}", lambda path=path, create=create: (create(path), owner(path)))
    attempt("remove", os.unlink, "sticky/bobs")
    terminal = os.ttyname(os.openpty()[1])
    attempt("own terminal", lambda: (owner(terminal)[0], os.open(terminal, os.O_RDWR | os.O_NOCTTY) > 0))
    attempt("signal root", os.kill, os.getppid(), 0)
    attempt("become root", os.setuid, 0)
    attempt(
        "status",
        lambda: tuple(
            line for line in Path("/proc/self/status").read_text().split("\n") if line[:4] in ("Uid:", "Gid:")
        ),
    )
    attempt("peer", lambda: tuple(socket.socketpair()[0].getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)[4:]))


def switch_back_and_forth():
    os.seteuid(ALICE)
    attempt("ids", os.getresuid)
    attempt("read roots", os.open, "roots", os.O_RDONLY)
    attempt("real access", os.access, "roots", os.R_OK)
    os.seteuid(0)
    os.setreuid(ALICE, BOB)
    attempt("ids", os.getresuid)
    attempt("regain", os.seteuid, 0)
    os.execvp("id", ["id", "-u", "-r"])


os.chdir(sys.argv[1])
make("top", 0o755, 0, 0, directory=True)
os.chdir("top")
make("roots", 0o600, 0, 0)
make("private", 0o600, ALICE, ALICE)
make("team", 0o660, 0, TEAM)
make("public", 0o644, ALICE, ALICE)
make("closed", 0o700, ALICE, ALICE, directory=True)
make("closed/inside", 0o666, 0, 0)
make("sticky", 0o1777, 0, 0, directory=True)
make("shared", 0o2777, 0, TEAM, directory=True)
make("sticky/alices", 0o666, ALICE, ALICE)
make("sticky/bobs", 0o666, BOB, BOB)
attempt("read private", os.open, "private", os.O_RDONLY)
as_user(ALICE, [], use_files)
as_user(ALICE, [TEAM], use_files)
as_user(BOB, [], use_files)
# setpriv changes the user first, and keeps the capability to change the group.
SCRIPT = "id -u; id -G; stat -c %u:%g /proc/$$; ls /proc/self/fd/0; head -c0 /proc/self/environ && echo read"
subprocess.run(["setpriv", f"--reuid={ALICE}", f"--regid={TEAM}", "--clear-groups", "sh", "-c", SCRIPT], check=True)
switch_back_and_forth()
