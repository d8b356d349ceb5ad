"""Sandboxes under a manager: joined sandboxes and live policy updates."""

import json
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pytest

from tests.support.bundles import host_mount
from tests.support.cgroups import Cgroups
from tests.support.identity import ORDINARY, ROOT, as_both_users, needs_root
from tests.support.process_tree import process_tree
from tests.support.programs import Programs
from tests.support.runner import Runner, Running, wait_until


@dataclass
class Manager:
    running: Running
    write_policy: Callable[..., None]

    def __call__(self, *request: Any) -> Any:
        self.running.send(json.dumps(request) + "\n")
        return json.loads(self.running.read_until("\n"))

    def update(self, *mounts: dict[str, str], **keys: Any) -> str:
        self.write_policy(*mounts, **keys)
        return self("update")


Start = Callable[..., Manager]


@pytest.fixture
def data(work: Path, native: Runner) -> Path:
    native.shell("mkdir -p data/private other; echo key > data/private/key; echo open > data/file; echo pass > secret")
    return work / "data"


@pytest.fixture
def start(cli: Runner, programs: Programs, sources: Path, work: Path, data: Path) -> Iterator[Start]:
    evaluator, script = (programs.copy(sources / name) for name in ("evaluator.py", "manager.py"))
    python = replace(cli, prefix=("/usr/bin/python3" if "PYTHONPATH" in cli.environment else sys.executable, script))

    def write_policy(*mounts: dict[str, str], **keys: Any) -> None:
        standard = (host_mount("/evaluator.py", evaluator), host_mount("/data", data, "rw"))
        filesystem = list({mount["path"]: mount for mount in (*standard, *mounts)}.values())
        command = ["python3", "-IS", "/evaluator.py"]
        policy = {"version": 1, "extends": ["base"], "command": command, "filesystem": filesystem}
        (work / "policy.yaml").write_text(json.dumps(policy | keys, indent=1))

    with ExitStack() as stack:

        def start(*mounts: dict[str, str], arguments: Any = (), preexec_fn: Any = None, **keys: Any) -> Manager:
            write_policy(*mounts, **keys)
            manager = Manager(stack.enter_context(python.start(*arguments, preexec_fn=preexec_fn)), write_policy)
            assert manager("ready")
            return manager

        yield start


def hidden(path: str) -> dict[str, str]:
    return {"path": path, "type": "hidden"}


@as_both_users
def test_a_join_sees_the_workloads_files_and_secrets_under_filters_of_its_own(start: Start, work: Path) -> None:
    manager = start(
        hidden("/data/private"),
        workdir="/tmp/home",
        environment={"A": "b"},
        secrets={"key": {"file": "secret", "env": "KEY"}},
        syscalls={"block": ["mkdir", "mkdirat"]},
    )
    assert manager("say", "open('note', 'w').write('in memory')") == "9"
    assert not manager("secrets_changed")
    (work / "secret").write_text("rotated")
    assert manager("secrets_changed")
    script = "pwd; cat note /run/secrets/key; echo $A $KEY; ls /data; mkdir made; cat /proc/2/comm"
    assert manager("join", "sh", "-c", script) == [0, "/tmp/home\nin memorypass\nb pass\nfile\nsh\n"]
    assert manager("say", "sorted(os.listdir())") == "['made', 'note']"
    assert manager("say", "os.mkdir('refused')") == "EPERM"
    assert manager("join", "absent")[0] == 127

    assert manager("linger", "sh", "-c", "echo up; sleep 100") == "up\n"
    assert manager("close") == [0, "exit", []]
    assert manager("collect") == 137


def test_a_single_file_that_is_not_followed_refuses_writes_once_the_host_has_replaced_it(
    start: Start, native: Runner, work: Path
) -> None:
    native.shell("echo one | tee log >settings")
    manager = start(host_mount("/log", work / "log", "rw"), host_mount("/settings", work / "settings"))
    assert manager("say", "open('/log', 'a').close()") == "None"
    native.shell("sed -i s/one/two/ log settings")
    assert manager("say", "open('/settings').read(3)") == "'two'"
    assert manager("say", "open('/log', 'a')") == "ESTALE"
    assert manager("join", "sh", "-c", "echo lost >>/log")[0] != 0


def test_a_join_has_the_tree_of_the_launch_wherever_links_lead_now(start: Start, native: Runner) -> None:
    native.shell("ln -s private data/link")
    manager = start(hidden("/data/link/later"))
    manager("say", "os.unlink('/data/link'), os.symlink('/tmp', '/data/link')")
    native.shell("echo hidden > data/private/later")
    assert manager("join", "ls", "/data/private") == [0, "key\n"]


@as_both_users
def test_a_join_counts_to_the_workloads_limits_and_no_cgroup_stays(cgroups: Cgroups, start: Start) -> None:
    manager = start(resources={"memory": "64M", "pids": 8}, preexec_fn=cgroups.enter)
    manager("say", "0")
    before = manager("usage")
    assert manager("join", "dd", "if=/dev/zero", "of=/tmp/fill", "bs=1M", "count=16")[0] == 0
    after = manager("usage")
    assert after[0] > before[0]
    assert after[1] > before[1] + (12 << 20)
    assert "Cannot fork" in manager("join", "sh", "-c", "for n in 1 2 3 4 5 6 7 8; do sleep 9 & done")[1]
    manager("linger", "sh", "-c", "echo up; sleep 100")
    manager("signal", signal.SIGKILL)
    assert manager("close")[0] == 137
    assert not cgroups.left_behind()


@needs_root
@pytest.mark.parametrize("identity", [ROOT])
def test_joins_and_updates_work_for_a_host_user(start: Start, data: Path) -> None:
    manager = start(arguments=[f"{ORDINARY.uid}:{ORDINARY.gid}"], secrets={"key": {"file": "secret"}})
    assert manager("join", "sh", "-c", "id -u; cat /run/secrets/key") == [0, f"{ORDINARY.uid}\npass\n"]
    assert manager.update(hidden("/data/private"), secrets={"key": {"file": "secret"}}) == "applied"
    assert manager("say", "os.listdir('/data')") == "['file']"


@as_both_users
def test_a_join_acts_as_the_policys_user(start: Start) -> None:
    manager = start(user="nobody")
    assert manager("join", "sh", "-c", "id -un; touch /tmp/made; stat -c %U /tmp/made") == [0, "nobody\nnobody\n"]


def test_a_sandbox_ends_with_its_manager(start: Start) -> None:
    manager = start()
    manager("say", "__import__('subprocess').Popen(['sleep', '100']).pid")
    assert manager("usage")[1] > 1 << 20
    processes = process_tree(manager("pid"))
    manager.running.process.kill()
    wait_until(lambda: not any(process.is_alive() for process in processes), "the sandbox has ended")


@as_both_users
def test_a_hidden_path_closes_what_is_open_beneath_it_and_outdates_cached_names(start: Start, work: Path) -> None:
    manager = start()
    manager("say", "(folder := os.open('/data/private', 0)), (file := os.open('/data/private/key', 0))")
    assert manager("say", "os.path.exists('/usr/bin/env'), os.path.exists('/usr/bin/env')") == "(True, True)"
    manager("linger", "sh", "-c", "echo up; sleep 100")
    assert manager.update(hidden("/data/private"), hidden("/usr/bin/env"), hidden("/data/later")) == "applied"
    assert manager("collect") == 137
    assert manager("say", "os.read(file, 9)") == "EBADF"
    assert manager("say", "os.open('key', 0, dir_fd=folder)") == "EBADF"
    assert manager("say", "os.path.exists('/usr/bin/env')") == "False"
    assert manager("say", "open('/data/private/key')") == "ENOENT"
    assert manager("say", "os.mkdir('/data/later')") == "EACCES"
    assert manager("join", "ls", "/data") == [0, "file\n"]
    digest = manager("digest")
    manager("close")
    events = [json.loads(line) for line in (work / "events.jsonl").read_text().splitlines()]
    assert {event["policy_digest"] for event in events if event["kind"] == "hidden"} == {digest}
    assert 'openat("/data/private/key", O_RDONLY) by python3[2]: the path is hidden (policy.yaml:' in (
        manager.running.finish().stderr
    )


@pytest.mark.parametrize("then", ["0", "os.rename('/data/private', '/data/moved')"])
def test_a_path_that_was_handed_in_cannot_be_hidden_live(start: Start, then: str) -> None:
    manager = start()
    assert manager("say", "(kept := mmap.mmap(os.open('/data/private/key', 0), 0, prot=1))[:3]") == "b'key'"
    manager("say", then)
    assert "was handed" in manager.update(hidden("/data/private" if then == "0" else "/data/moved/key"))
    assert manager.update(hidden("/data/file")) == "applied"


def test_a_name_in_a_watched_directory_cannot_be_hidden_live(start: Start) -> None:
    manager = start()
    assert manager("say", "libc.inotify_add_watch(libc.inotify_init(), b'/data/private', 0xfff)") == "1"
    assert "watches" in manager.update(hidden("/data/private/key"))
    assert manager.update(hidden("/data/file")) == "applied"


@as_both_users
def test_a_mount_becomes_read_only_once_nothing_is_open_or_mapped_for_writing(start: Start, data: Path) -> None:
    manager = start(host_mount("/aside", data.parent / "other", "rw"))
    narrowed = host_mount("/aside", data.parent / "other"), host_mount("/data", data)
    manager("say", "(fd := os.open('/data/file', os.O_RDWR))")
    assert "/data open or mapped for writing" in manager.update(*narrowed, hidden("/data/private"))
    manager("say", "(view := libc.mmap(None, 4096, 3, mmap.MAP_SHARED, fd, ctypes.c_long(0))), os.close(fd)")
    assert "/data open or mapped for writing" in manager.update(*narrowed)
    assert manager("say", "os.mkdir('/aside/still'), os.listdir('/data/private')") == "(None, ['key'])"
    assert manager("say", "libc.munmap(ctypes.c_void_p(view), 4096)") == "0"
    assert manager.update(*narrowed) == "applied"
    assert manager("say", "open('/data/file', 'w')") == "EROFS"
    assert manager("say", "open('/data/file').read()") == "'open\\n'"
    assert "Read-only" in manager("join", "touch", "/data/file")[1]
    assert manager.update(host_mount("/aside", data.parent / "other")) == "/data becomes writable"


def test_a_delegable_syscall_goes_and_comes_back_but_one_in_the_guests_filter_does_not(start: Start) -> None:
    manager = start()
    assert manager.update(syscalls={"block": ["mkdir", "mkdirat"]}) == "applied"
    assert manager("say", "os.mkdir('/tmp/a')") == "EPERM"
    assert manager.update() == "applied"
    assert manager("say", "os.mkdir('/tmp/a')") == "None"
    assert "only a new filter can take mremap" in manager.update(syscalls={"block": ["mremap"]})
    assert manager("denials") == {"syscall": 1}


def test_new_egress_rules_apply_to_open_connections_too(start: Start) -> None:
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        old, new = first.getsockname()[1], second.getsockname()[1]
        manager = start(network={"mode": "proxy", "allow": [f"host:{old}"]})
        dial = "(link := socket.create_connection(('host.liteshield.internal', {}))).send(b'x')"
        assert manager("say", dial.format(old)) == "1"
        assert manager.update(network={"mode": "proxy", "allow": [f"host:{new}"]}) == "applied"
        assert manager("say", "link.recv(1)") == "ECONNRESET"
        assert manager("say", dial.format(old)) != "1"
        assert manager("say", dial.format(new)) == "1"
