"""What a server gets for its keys, its state and its unit's folders, and what it does not get with them."""

import json
import os
import stat
from pathlib import Path

import pytest

from tests.e2e.recording.test_ordinary_life import LISTEN, after, as_root
from tests.support.recording import Recorder

pytestmark = [as_root, pytest.mark.needs_namespaces]

KEYS = """mount --bind keys /etc/ssl/private; mount --bind ssh /etc/ssh"""
HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"
TLS_KEY = "/etc/ssl/private/site.key"


def reported_sources(recorder: Recorder) -> list[str]:
    findings = json.loads(recorder.cli.run("lint", "--format", "json", recorder.file).stdout)
    return [finding["message"].split()[0] for finding in findings]


@pytest.mark.parametrize(
    ("script", "reported"),
    [
        (f"{LISTEN}; open({TLS_KEY!r})", []),
        (f"open({TLS_KEY!r})", [TLS_KEY]),
        (f"{LISTEN}; open({TLS_KEY!r}); open({HOST_KEY!r})", [HOST_KEY]),
        (f"{LISTEN}; import os; os.listdir('/etc/ssl/private'); open({TLS_KEY!r})", ["/etc/ssl/private"]),
    ],
    ids=["own key", "no server", "another's key", "all keys"],
)
def test_lint_passes_only_a_servers_own_key(recorder: Recorder, work: Path, script: str, reported: list[str]) -> None:
    for folder, key in (("keys", TLS_KEY), ("ssh", HOST_KEY)):
        (work / folder).mkdir()
        (work / folder / os.path.basename(key)).write_text("made up")
    recorder = after(recorder, KEYS)
    recorder.run("--", "python3", "-Ic", script)
    assert reported_sources(recorder) == reported


def test_a_server_finds_its_accounts_without_their_hashes(recorder: Recorder, work: Path) -> None:
    (work / "shadow").write_text("root:hash:1:0:9:7:::\ndaemon:!hash:1:0:9:7::20000:\nbin:hash:1:0:9:7:::\n")
    recorder = after(recorder, "mount --bind shadow /etc/shadow")
    recorder.run(
        "--", "python3", "-Ic", f"{LISTEN}; import os; print(open('/etc/shadow').read(), end=''); os.setuid(1)"
    )
    recorder.assert_lints_clean()
    assert recorder.replay.run().output == "root:*:::::::\ndaemon:!::::::20000:\n"


def test_a_server_gets_the_state_folder_of_its_account_and_no_wider_one(recorder: Recorder, work: Path) -> None:
    for file in ("zones/zone", "home/.config/app/state", "clusters/one/state", "roots/table"):
        (work / "lib" / file).parent.mkdir(parents=True)
        (work / "lib" / file).touch()
    recorder = after(recorder, "mount --bind lib /var/lib; chown -R 1 lib/zones lib/home lib/clusters")
    script = f"""{LISTEN}; import os; os.chdir('/var/lib'); os.setuid(1)
open('zones/zone'); open('roots/table'); open('home/.config/app/state', 'w'); open('clusters/one/state', 'w')"""
    recorder.run("--", "python3", "-Ic", script)
    assert recorder.mounts("/var/lib") == {"zones": "rw", "home": "rw", "clusters/one": "rw", "roots/table": "ro"}


def test_a_server_that_names_its_data_after_the_host_finds_it_again(recorder: Recorder, work: Path) -> None:
    (work / "data").mkdir()
    script = f"{LISTEN}; open('data/' + NAME, 'a').write('run ')"
    recorder.run("--", "python3", "-Ic", script.replace("NAME", "'plain'"))
    assert "hostname" not in recorder.policy()
    recorder.run("--", "python3", "-Ic", script.replace("NAME", "'node@' + socket.gethostname()"))
    assert recorder.replay.run().status == 0
    assert [file.read_text() for file in work.glob("data/node@*")] == ["run run "]


def test_a_units_writable_folders_and_binds_are_mounted_unless_they_are_the_systems(
    recorder: Recorder, work: Path
) -> None:
    for folder in ("uploads", "shared"):
        (work / folder).mkdir()
    (work / "app.service").write_text(
        f"""[Service]
ExecStart=/bin/true
ReadWritePaths=-{work}/uploads -{work}/missing /etc/ssl /var/log /root
BindReadOnlyPaths={work}/shared:/srv/shown
"""
    )
    recorder.run("--unit", work / "app.service")
    assert recorder.mounts() == {str(work / "uploads")[1:]: "rw", "srv/shown": "ro"}


def test_a_group_that_a_server_only_looks_up_is_listed(recorder: Recorder, work: Path) -> None:
    for folder, group in (("drop", 2), ("other", 9)):
        (work / "queue" / folder).mkdir(parents=True)
        os.chown(work / "queue" / folder, 0, group)
        (work / "queue" / folder).chmod(0o770)
    (work / "group").write_text("root:x:0:\ndaemon:x:1:\ndroppers:x:2:\nstrangers:x:9:\n")
    recorder = after(recorder, "mount --bind group /etc/group")
    script = f"{LISTEN}; import grp, os; open('queue/new', 'w'); os.setuid(1); print(grp.getgrnam('droppers').gr_gid)"
    recorder.run("--", "python3", "-Ic", script)
    assert recorder.policy()["users"] == ["daemon", "0:2"]
    assert recorder.replay.run().output == "2\n"


def test_accounts_that_a_servers_settings_name_are_listed(recorder: Recorder, work: Path) -> None:
    (work / "passwd").write_text("root:x:0:0::/:\ndaemon:x:1:1::/:\nowner:x:301:301::/:\nmentioned:x:302:302::/:\n")
    (work / "group").write_text("root:x:0:\nowner:x:301:\nadmins:x:303:\n")
    (work / "settings").write_text("user owner # mentioned\n; mentioned\ngroup admins\nlevel daemon\n")
    binds = "mount --bind passwd /etc/passwd; mount --bind group /etc/group; mount --bind settings /etc/debian_version"
    recorder = after(recorder, binds)
    script = f"""{LISTEN}; import grp, os, pwd; _, user, *_, group, _, _ = open('/etc/debian_version').read().split()
os.setuid(1); print(pwd.getpwnam(user).pw_uid, grp.getgrnam(group).gr_gid)"""
    recorder.run("--", "python3", "-Ic", script)
    assert recorder.policy()["users"] == ["daemon", "0:303", "owner"]
    assert recorder.replay.run().output == "301 303\n"


def test_a_units_user_starts_in_the_further_group_that_lets_it_read(recorder: Recorder, work: Path) -> None:
    (work / "group").write_text("root:x:0:\ndaemon:x:1:\nreaders:x:303:daemon\nunused:x:304:daemon\n")
    (work / "file").write_text("read")
    os.chown(work / "file", 0, 303)
    (work / "file").chmod(0o640)
    (work / "app.service").write_text(f"[Service]\nUser=daemon\nExecStart=/bin/cat {work}/file\n")
    recorder = after(recorder, "mount --bind group /etc/group")
    recorder.run("--unit", work / "app.service")
    assert recorder.policy()["users"] == ["1:303"]
    assert recorder.replay.run().output == "read"


def test_a_server_gets_the_folder_with_its_name_unless_that_holds_anothers_data(recorder: Recorder, work: Path) -> None:
    (work / "lib/app").mkdir(parents=True)
    os.chown(work / "lib/app", 1, 1)
    (work / "app.service").write_text(f'[Service]\nUser=daemon\nExecStart=/usr/bin/python3 -Ic "{LISTEN}"\n')
    recorder = after(recorder, "mount --bind lib /var/lib")
    recorder.run("--unit", work / "app.service")
    assert recorder.mounts("/var/lib") == {"app": "rw"}
    (work / "lib/app/others").mkdir()
    recorder.run("--unit", work / "app.service")
    assert recorder.mounts("/var/lib") == {}


def test_the_host_reaches_a_socket_in_run_and_one_in_a_new_folder_there(recorder: Recorder, work: Path) -> None:
    script = """import os, socket
os.makedirs('/var/run/app', exist_ok=True); open('/var/run/app.pid', 'w'); open('/run/app.pid')
servers = [socket.create_server(path, family=socket.AF_UNIX) for path in ('/run/app.sock', '/var/run/app/control')]"""
    (work / "run").mkdir()
    assert "/run/app.sandbox" in after(recorder, "mount -t tmpfs run /run").run("--", "python3", "-Ic", script).stderr
    recorder.assert_lints_clean()
    assert after(recorder, "mount --bind run /run").replay.run().status == 0
    assert (work / "run/app.sandbox/app.sock").is_socket()
    assert (work / "run/app/control").is_socket()


def test_a_servers_socket_is_shared_only_in_a_folder_without_anothers(recorder: Recorder, work: Path) -> None:
    for folder in ("own", "mixed"):
        (work / folder).mkdir()
    os.mknod(work / "mixed/others", stat.S_IFSOCK)
    script = "import socket; [socket.create_server(f'{name}/s', family=socket.AF_UNIX) for name in ('own', 'mixed')]"
    assert f"sockets that it binds in {work}/mixed" in recorder.run("--", "python3", "-Ic", script).stderr
    assert [mount["path"] for mount in recorder.policy()["filesystem"] if "sockets" in mount] == [str(work / "own")]
