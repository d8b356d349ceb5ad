"""A guest that bypasses the runtime gains nothing: the filter, the namespaces and the services still confine it."""

import json
import os
import signal
import socket
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.bundles import Sandbox, host_mount
from tests.support.identity import as_both_users
from tests.support.outside import MARKER, Outside, confining_mounts, surroundings
from tests.support.process_tree import process_tree
from tests.support.programs import Programs
from tests.support.runner import Runner

CATALOGUE = YAML(typ="safe").load(Path(__file__).parents[2] / "policies" / "syscalls.yaml")
OPEN = list(CATALOGUE["operations"]).index("fs_open")


@pytest.fixture
def hostile(programs: Programs, sources: Path) -> Path:
    return programs.c(sources / "hostile.c")


@pytest.fixture
def outside(native: Runner, work: Path) -> Iterator[Outside]:
    with surroundings(native, work) as made:
        yield made


@pytest.fixture
def confine(sandbox: Sandbox, work: Path, outside: Outside) -> Sandbox:
    return lambda *more, **keys: sandbox(*confining_mounts(work), *more, **keys)


def open_each(runner: Runner, hostile: Path, flags: int, paths: Iterable[str]) -> dict[str, str]:
    """Fs's answer for each path, in which process 2 stands for the workload."""
    as_process_2 = 'echo $$; exec "${@//proc\\/2\\//proc/$$/}"'
    pid, *lines = runner.run(
        "bash", "-c", as_process_2, "bash", hostile, "open", OPEN, flags, *paths
    ).output.splitlines()
    return dict(line.replace(f"/proc/{pid}/", "/proc/2/").split(": ") for line in lines)


def ways_to_the_secret(outside: Outside) -> dict[str, str]:
    """With fs's answer to each. It refuses dots, and follows no link, but only describes it."""
    return {
        str(outside.secret): "ENOENT",
        "/ro/../secret": "EINVAL",
        "/ro/up": "link",
        "/ro/absolute": "link",
        f"/ro/../../../../../..{outside.secret}": "EINVAL",
        f"/proc/self/root{outside.secret}": "link",
        f"/proc/2/root{outside.secret}": "link",
        f"/proc/1/root{outside.secret}": "link",
        "/proc/2/cwd/secret": "link",
        "/ro/private/key": "ENOENT",
        "/ro//private/key": "EINVAL",
        "ro/private/key": "EINVAL",
        "/rw/sub/key": "ENOENT",
        "/rw/sub/key/": "ENOENT",
        "/rw/sub/./key": "EINVAL",
        "/proc/1/environ": "EACCES",
        "/proc/1/task/1/maps": "EACCES",
        "/proc/1/fd/3": "ENOENT",
        "/proc/1/limits": "ENOENT",
        "/proc/2/mem": "ENOENT",
        "/fd/3": "ENOENT",
        "/proc/../fd/3": "EINVAL",
        "/0": "ENOENT",
    }


@as_both_users
def test_calls_from_the_gate_reach_nothing_outside(confine: Sandbox, hostile: Path, outside: Outside) -> None:
    port = outside.listener.getsockname()[1]
    output = confine().run(hostile, "gate", outside.secret, "/ro/file", port, outside.bystander.pid).output
    results = dict(line.split(": ") for line in output.splitlines())
    # The errors depend on whether namespaces or Landlock are first to refuse. Core is immune either way.
    assert results.pop("exec by path") in ("ENOENT", "EACCES")
    assert {results.pop("kill"), results.pop("signal a thread")} in ({"ESRCH"}, {"EPERM"})
    assert results.pop("kill core") in ("done", "EPERM")
    assert {what: result for what, result in results.items() if result != "EPERM"} == {
        "pwrite": "EBADF",
        "map for writing": "EACCES",
        "make the mapping writable": "EACCES",
        "connect": "ECONNREFUSED",
        # These reach the guest's own processes. The launcher would pass SIGUSR1 on.
        "kill the group": "done",
        "kill all": "done",
        "still served": "done",
    }
    assert len(results) == 22
    outside.assert_untouched()


def test_signalling_the_group_misses_the_callers_group(confine: Sandbox, hostile: Path, outside: Outside) -> None:
    runner = confine()
    script = "trap 'echo signalled' USR1; \"$@\" > /dev/null; echo survived"
    beside = Runner(runner.identity, runner.directory, runner.environment, ("sh", "-c", script, "sh", *runner.prefix))
    assert beside.run(hostile, "gate", outside.secret, "/ro/file", 1, outside.bystander.pid).output == "survived\n"


def test_the_gate_passes_only_calls_that_explain_lists(confine: Sandbox, hostile: Path, cli: Runner) -> None:
    runner = confine()
    policy = Path(str(runner.prefix[0])).parents[1] / "policy.yaml"
    listed = json.loads(cli.run("explain", policy, "--format", "json").output)["host_interface"]["guest"]
    passed = {int(number) for number in runner.run(hostile, "probe").output.split()}
    assert CATALOGUE["syscalls"]["mmap"]["number"] in passed
    assert passed <= {CATALOGUE["syscalls"][name]["number"] for name in listed}


def test_the_x32_entry_point_is_fatal(confine: Sandbox, hostile: Path) -> None:
    assert confine().run(hostile, "x32").status == 128 + signal.SIGSYS


@as_both_users
def test_forged_requests_open_no_unmounted_or_hidden_file(confine: Sandbox, hostile: Path, outside: Outside) -> None:
    answers = {"/ro/file": "done"} | ways_to_the_secret(outside)
    assert open_each(confine(), hostile, os.O_RDONLY, answers) == answers


@as_both_users
@pytest.mark.parametrize("flags", [os.O_WRONLY, os.O_RDWR, os.O_RDONLY | os.O_TRUNC, os.O_ACCMODE])
def test_forged_requests_write_no_read_only_file(confine: Sandbox, hostile: Path, outside: Outside, flags: int) -> None:
    answers = {"/rw/file": "done", "/ro/file": "EROFS", "/etc/passwd": "EROFS", str(hostile): "EROFS"}
    answers |= {"/rw/../ro/file": "EINVAL", "/proc/2/root/ro/file": "link", "/proc/2/exe": "link"}
    runner = confine()
    assert runner.run("touch", "/rw/file").output == ""
    assert open_each(runner, hostile, flags, answers) == answers
    outside.assert_untouched()


def test_a_service_refuses_a_request_that_only_blocked_calls_make(confine: Sandbox, hostile: Path, work: Path) -> None:
    make_directory = list(CATALOGUE["operations"]).index("fs_make_directory")
    runner = confine(syscalls={"block": ["mkdir", "mkdirat"]})
    assert runner.run(hostile, "open", make_directory, 0, "/rw/new").output == "/rw/new: EPERM\n"
    assert not (work / "rw" / "new").exists()
    assert confine().run(hostile, "open", make_directory, 0, "/rw/new").output == "/rw/new: done\n"
    assert (work / "rw" / "new").is_dir()


@as_both_users
def test_a_hidden_file_cannot_be_moved_or_linked_into_view(confine: Sandbox, outside: Outside) -> None:
    script = "mv /rw/sub /rw/moved; ln /rw/sub/key /rw/link; ln /ro/file /rw/file; ls /rw /rw/sub; grep -r . /rw"
    assert confine().shell(script).stdout == "/rw:\nsub\n\n/rw/sub:\n"


@as_both_users
def test_a_mount_of_the_hosts_root_does_not_expose_its_procfs(confine: Sandbox) -> None:
    result = confine(host_mount("/host", Path("/"))).shell("ls /host/etc/passwd; cat /host/proc/self/maps")
    assert result.stdout == "/host/etc/passwd\n"
    assert "procfs" in result.stderr


@as_both_users
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_scribbling_on_shared_memory_harms_no_service_and_reaches_nothing(
    confine: Sandbox, native: Runner, hostile: Path, outside: Outside, host_port: int, seed: int
) -> None:
    paths = [*ways_to_the_secret(outside), "", ".", "..", "/", "/ro", "/ro/file", "/ro/new", "/file", "/key", "/sub"]
    paths += ["/rw", "/rw/sub", "/rw/a", "/rw/a/b", "/tmp/a", "/dev", "/dev/null", "/dev/fd/0", "/proc/self/fd"]
    runner = confine(network={"mode": "proxy", "publish": [f"{host_port}:80"]})
    with runner.start(hostile, "scribble", seed, MARKER, *paths) as running, ExitStack() as clients:
        running.read_until("ready\n")
        # The sandbox has no memory limit, and a random size for a file in memory could take all the host has.
        (fs,) = (each.pid for each in process_tree(running.pid) if each.name == "liteshield-fs")
        assert native.run("prlimit", f"--pid={fs}", f"--fsize={16 << 20}").status == 0
        for _ in range(4):
            clients.enter_context(socket.create_connection(("127.0.0.1", host_port))).sendall(b"x" * 1000)
        clients.close()
        result = running.finish("g", timeout=120)
    assert result.status == 0, result.stderr[-2000:]
    outside.assert_untouched()
