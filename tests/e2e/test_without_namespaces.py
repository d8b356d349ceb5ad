"""The userspace engine on a host that refuses user namespaces. tests/without_namespaces repeats far more there."""

import json
import os
import signal
import socket
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.compositions import Project, idle, redis, shell
from tests.support.identity import ROOT, as_both_users, needs_root
from tests.support.images import GREETING, busybox_layout
from tests.support.namespaces import require_namespaces, without_namespaces
from tests.support.programs import Programs
from tests.support.runner import Runner, wait_until


@pytest.fixture
def blocked(cli: Runner, programs: Programs, work: Path) -> Runner:
    return without_namespaces(cli, programs).with_environment(XDG_CACHE_HOME=str(work / "cache"))


@pytest.fixture
def project(blocked: Runner, work: Path) -> Iterator[Project]:
    project = Project(blocked.with_prefix("compose", "--state-dir", work / "state"), work, work / "state")
    yield project
    project.succeed("down")
    assert not (project.state / "scratch").exists()


def layers_named(command: Runner, work: Path) -> list[list[str]]:
    assert command.run("run", "--report", "report.json", "--", "true").output == ""
    doctor = json.loads(command.run("doctor", "--format", "json").output)
    return [json.loads((work / "report.json").read_text())["confinement"], doctor["confinement"]]


def test_doctor_and_the_report_name_the_layers(blocked: Runner, work: Path) -> None:
    assert layers_named(blocked, work) == [["seccomp", "landlock"]] * 2
    assert "seccomp, landlock" in blocked.run("doctor").output


def test_where_both_exist_both_are_used(cli: Runner, work: Path) -> None:
    require_namespaces()
    assert layers_named(cli, work) == [["seccomp", "namespaces", "landlock"]] * 2
    assert layers_named(cli.with_environment(LITESHIELD_LANDLOCK_ABI="0"), work) == [["seccomp", "namespaces"]] * 2


def test_a_host_with_neither_is_refused_with_both_fixes(blocked: Runner) -> None:
    old = blocked.with_environment(LITESHIELD_LANDLOCK_ABI="5")
    result, doctor = old.run("run", "--", "echo", "inside"), old.run("doctor", "--format", "json")
    assert (result.status, result.stdout, doctor.status) == (125, "", 1)
    assert "seccomp=liteshield.json" in result.stderr
    assert "Linux 6.12" in result.stderr
    assert json.loads(doctor.stdout)["confinement"] == []


def test_the_host_engine_is_refused_and_doctor_says_so_first(blocked: Runner, work: Path) -> None:
    (work / "host.yaml").write_text("version: 1\nextends: [base]\nengine: host\n")
    result, doctor = blocked.run("run", "-p", "host.yaml", "--", "true"), blocked.run("doctor", "-p", "host.yaml")
    assert (result.status, doctor.status) == (125, 1)
    assert "the userspace engine does not" in result.stderr


@pytest.mark.parametrize("size", [{}, {"size": "1M"}], ids=["unlimited", "sized"])
def test_an_overlays_changes_are_kept_and_resumed(blocked: Runner, native: Runner, work: Path, size) -> None:
    assert native.shell("mkdir source; touch source/old").output == ""
    overlay = {"path": "/work", "type": "overlay", "source": "source", **size}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "filesystem": [overlay]}))
    run = blocked.with_prefix("run", "-p", "policy.yaml", "-w", "/work", "--changes", "out")
    assert run.run("--", "sh", "-c", "rm old; echo text >new").status == 0
    assert run.run("--resume", "--", "sh", "-c", "cat *; ! head -c 2M /dev/zero >big || echo fits").stdout == (
        "text\n" if size else "text\nfits\n"
    )
    assert blocked.run("changes", "list", "out").output.split() == [
        *("added", "/work/big", "added", "/work/new", "deleted", "/work/old")
    ]
    assert os.listdir(work / "source") == ["old"]


def test_an_image_runs(blocked: Runner, work: Path) -> None:
    image = {"path": "/", "type": "image", "source": str(busybox_layout(work))}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "filesystem": [image]}))
    assert blocked.run("run", "-p", "policy.yaml").output == GREETING


def test_a_socket_of_the_host_is_reached_and_a_link_out_of_its_mount_is_not(blocked, native, work: Path) -> None:
    assert native.shell("mkdir sockets; ln -s ../other sockets/link").output == ""
    mount = {"path": "/sockets", "type": "host", "source": "sockets", "sockets": True}
    (work / "policy.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "filesystem": [mount]}))
    script = "import socket, sys; client = socket.socket(1); print(client.connect_ex(sys.argv[1]))"
    with socket.socket(socket.AF_UNIX) as shown, socket.socket(socket.AF_UNIX) as other:
        for server, name in ((shown, "sockets/shown"), (other, "other")):
            server.bind(str(work / name))
            (work / name).chmod(0o777)
            server.listen()
        connect = blocked.with_prefix("run", "-p", "policy.yaml", "--", "python3", "-c", script)
        assert [connect.run(f"/sockets/{name}").output for name in ("shown", "link")] == ["0\n", "2\n"]


@as_both_users
def test_a_command_shares_the_workloads_tmpfs_overlay_and_secrets(project: Project, native: Runner) -> None:
    assert native.shell("mkdir source; echo lower >source/old; printf hunter2 >key").output == ""
    script = "echo noted >/tmp/note; echo changed >>/work/old; exec redis-server --save '' --unixsocket /tmp/socket"
    project.up(
        cache=redis(
            command=["sh", "-c", script],
            secrets={"key": {"file": "./key"}},
            filesystem=[{"path": "/work", "type": "overlay", "source": "source"}],
        )
    )
    (project.folder / "key").write_text("another")
    looks = "cat /tmp/note /work/old /run/secrets/key; redis-cli -s /tmp/socket ping; readlink /bin; touch /tmp/more"
    assert (
        project.run("exec", "cache", "--", "sh", "-c", looks).output == "noted\nlower\nchanged\nhunter2PONG\nusr/bin\n"
    )
    assert (project.folder / "source/old").read_text() == "lower\n"
    project.succeed("restart", "cache")
    project.await_log("cache", "the changes to /work were discarded")
    assert project.run("exec", "cache", "--", "sh", "-c", "ls /tmp; cat /work/old").output == (
        "note\nsocket\nlower\nchanged\n"
    )


def test_an_overlay_of_the_folder_that_holds_the_state_is_copied_without_it(project: Project) -> None:
    project.up(only=idle(filesystem=[{"path": "/work", "type": "overlay", "source": "."}]))
    assert "liteshield.yaml" in project.run("exec", "only", "--", "ls", "/work").output.split()
    assert not list((project.state / "scratch").rglob("state"))


def test_a_path_is_hidden_live_and_read_only_takes_a_restart(project: Project, native: Runner) -> None:
    assert native.shell("mkdir data; touch data/secret data/plain").output == ""
    data, hidden = {"path": "/data", "type": "host", "source": "data"}, {"path": "/data/secret", "type": "hidden"}
    project.up(only=idle(filesystem=[data | {"mode": "rw"}]))
    first = project.pids()
    assert project.reload(only=idle(filesystem=[data | {"mode": "rw"}, hidden])).status == 0
    assert (project.pids(), project.run("exec", "only", "--", "ls", "/data").output) == (first, "plain\n")
    assert project.reload(only=idle(filesystem=[data, hidden])).status == 0
    assert project.pids() != first
    assert project.run("exec", "only", "--", "touch", "/data/plain").status == 1


def test_a_command_keeps_the_workloads_folder_when_the_host_replaces_it(project: Project, native: Runner) -> None:
    assert native.shell("mkdir data; touch data/old").output == ""
    project.up(only=idle(filesystem=[{"path": "/data", "type": "host", "source": "data"}]))
    assert native.shell("mv data earlier; mkdir data; touch data/new").output == ""
    assert project.run("exec", "only", "--", "ls", "/data").output == "old\n"


def test_a_tmpfs_of_any_depth_is_removed(project: Project) -> None:
    nest = "import os; os.chdir('/tmp'); [(os.mkdir('d'), os.chdir('d')) for _ in range(1500)]; os.chmod('..', 0)"
    project.write(only=shell(f'python3 -c "{nest}"'))
    assert "cannot" not in project.run("up").output
    assert not (project.state / "scratch").exists()


def test_a_link_that_a_workload_planted_is_not_copied(project: Project, native: Runner) -> None:
    assert native.shell("mkdir -p code/source private; touch private/key").output == ""
    mounts = [
        {"path": "/code", "type": "host", "source": "code", "mode": "rw"},
        {"path": "/work", "type": "overlay", "source": "code/source"},
    ]
    project.up(only=idle(filesystem=mounts))
    assert (
        project.run("exec", "only", "--", "sh", "-c", "rmdir /code/source; ln -s ../private /code/source").status == 0
    )
    assert "is a link in a folder" in project.run("restart", "only").stderr


@needs_root
@pytest.mark.parametrize("identity", [ROOT])
def test_a_program_in_an_overlay_runs_though_the_state_is_on_noexec(blocked: Runner, native: Runner, work) -> None:
    assert native.shell("mkdir run source; cp /bin/echo source; mknod source/null c 1 3").output == ""
    workload = shell("/work/echo ran; ls /work", filesystem=[{"path": "/work", "type": "overlay", "source": "source"}])
    (work / "liteshield.yaml").write_text(json.dumps({"version": 1, "workloads": {"only": workload}}))
    before = set(Path("/var/tmp").glob("liteshield-scratch-*"))
    private = native.with_prefix("unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o noexec none run && "$@"', "sh")
    output = private.run(*blocked.prefix, "compose", "--state-dir", "run/state", "up").output
    assert [line.split()[-1] for line in output.splitlines()][:2] == ["ran", "echo"]
    assert "null" not in output
    assert set(Path("/var/tmp").glob("liteshield-scratch-*")) == before


def test_hidden_files_are_not_copied_and_one_that_cannot_be_read_is_named(project: Project, native: Runner) -> None:
    assert native.shell("mkdir source; cd source; touch plain key .env; chmod 0 key .env").output == ""
    overlay = {"path": "/work", "type": "overlay", "source": "source", "hide": [".env"]}
    project.write(only=idle(filesystem=[overlay]))
    assert "source/key for /work: it cannot be read" in project.run("up", "-d").stderr
    project.up(only=idle(filesystem=[overlay, {"path": "/work/key", "type": "hidden"}]))
    assert [path.name for path in project.state.glob("scratch/**/*") if path.is_file()] == ["plain"]


def test_down_removes_what_a_killed_supervisor_has_left(project: Project) -> None:
    project.up(only=idle())
    processes = project.processes()
    os.kill(processes[0].pid, signal.SIGKILL)
    wait_until(lambda: not any(process.is_alive() for process in processes), "all has ended")
    assert (project.state / "scratch").exists()


def test_a_volume_with_a_read_only_folder_is_exported(blocked: Runner, native: Runner, work: Path) -> None:
    assert native.shell("mkdir -p source/closed; echo text >source/closed/file; chmod 555 source/closed").output == ""
    assert blocked.run("volume", "create", "image", "--size", "8M", "--from", "source").status == 0
    assert blocked.run("volume", "export", "image", "out").status == 0
    assert ((work / "out/closed/file").read_text(), (work / "out/closed").stat().st_mode & 0o777) == ("text\n", 0o555)
