"""A recording still runs after a reboot, an upgrade or a new page, and takes no more of the host for that."""

import socket
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.identity import ROOT, needs_root
from tests.support.recording import Recorder
from tests.support.runner import TIMEOUT, Runner

LISTEN = "import socket; server = socket.socket(socket.AF_UNIX); server.bind(''); server.listen()"

as_root = pytest.mark.parametrize("identity", [pytest.param(ROOT, id="root", marks=needs_root)])


def after(recorder: Recorder, script: str) -> Recorder:
    """Runs `liteshield` in a mount namespace of its own, once the script has."""
    prefix = ("unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh", *recorder.cli.prefix)
    return replace(recorder, cli=replace(recorder.cli, prefix=prefix))


@as_root
@pytest.mark.needs_namespaces
def test_a_replay_starts_on_an_empty_run(recorder: Recorder) -> None:
    empty = "mount -t tmpfs run /run"
    script = """echo $$ >/run/a/app.pid; echo >/run/b/state; echo >>/run/old.pid; test -d /run/c
        test ! -e /run/d/flag || cat /run/d/flag"""
    after(recorder, f"{empty}; cd /run; mkdir a b c d; touch old.pid d/flag; cd -").run("--", "sh", "-ec", script)
    assert recorder.mounts("/run") == {"a": "tmpfs", "b": "rw", "c/.keep": "view", "d/flag": "ro"}
    assert after(recorder, empty).replay.run().status == 0


@as_root
@pytest.mark.needs_namespaces
def test_neither_all_logs_nor_password_hashes_are_granted(recorder: Recorder, work: Path) -> None:
    (work / "shadow").write_text("root:made-up:::::::\n")
    (work / "all").mkdir()
    recorder = after(recorder, "mount --bind all /var/log; mount --bind shadow /etc/shadow")
    assert "gets an empty one" in recorder.run("--", "sh", "-ec", "echo run >>/var/log/app.log; cat /etc/shadow").stderr
    assert recorder.mounts() == {"etc/shadow": "view", "var/log/app.log": "rw"}
    recorder.assert_lints_clean()
    assert recorder.replay.run().output == ""
    assert (work / "all/app.log").read_text() == "run\nrun\n"


@as_root
def test_paths_after_a_chroot_are_beneath_it(recorder: Recorder, work: Path) -> None:
    (work / "jail/data").mkdir(parents=True)
    (work / "jail/data/file").write_text("inside")
    script = "import os; os.chroot('jail'); os.chdir('/data'); print(open('file').read())"
    recorder.run("--", "python3", "-Ic", script)
    assert recorder.mounts(work) == {"jail/data/file": "ro"}
    assert recorder.replay.run().output == "inside\n"


@as_root
@pytest.mark.needs_namespaces
def test_the_system_log_is_passed_in_and_a_socket_in_run_is_passed_out(recorder: Recorder, work: Path) -> None:
    script = """import os, socket, syslog
socket.socket(socket.AF_UNIX).bind('/run/app/socket'); syslog.syslog('started')"""
    # The test's own socket stands at /dev/log, in a /dev of its own.
    prepare = """mount -t tmpfs run /run; mkdir /run/app /run/dev; cp -a /dev/null /dev/urandom /run/dev
        touch /run/dev/log; mount --bind log /run/dev/log; mount --rbind /run/dev /dev"""
    recorder = after(recorder, prepare)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as log:
        log.bind(str(work / "log"))
        log.settimeout(TIMEOUT)
        assert "warning" not in recorder.run("--", "python3", "-Ic", script).stderr
        assert recorder.replay.run().stderr == ""
        assert [log.recv(100).endswith(b"started") for _ in range(2)] == [True, True]
    assert [mount["path"] for mount in recorder.policy()["filesystem"] if mount["sockets"]] == ["/dev/log", "/run/app"]
    recorder.assert_lints_clean()


def test_a_server_gets_its_other_pages_but_not_a_projects_folder(
    recorder: Recorder, native: Runner, work: Path
) -> None:
    assert native.shell("mkdir site app spool; touch site/a.html site/b.html app/a.html app/.env a.html").status == 0
    script = f"""{LISTEN}; import os; os.makedirs('spool', exist_ok=True)
for folder in ('site', 'app', '.'): open(folder + '/a.html')"""
    recorder.run("--", "python3", "-Ic", script)
    assert recorder.mounts(work) == {"a.html": "ro", "app/a.html": "ro", "site": "ro", "spool": "rw"}


def test_a_replay_follows_a_link_that_an_upgrade_has_moved(recorder: Recorder, native: Runner) -> None:
    assert native.shell("echo old >lib.1.0; ln -s lib.1.0 lib.1").status == 0
    recorder.run("--", "cat", "lib.1")
    assert native.shell("echo new >lib.1.1; ln -sf lib.1.1 lib.1; rm lib.1.0").status == 0
    assert recorder.replay.run().output == "new\n"
