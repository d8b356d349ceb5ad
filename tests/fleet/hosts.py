"""Test hosts with real systemd and sshd, and the network between them and a controller.

The controller and each host have a network namespace of their own. A host's root is an unused user of this machine, in
a user namespace, with one cgroup delegated to it.
"""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
FIRST_ID = 1_900_000_000
IDS = 65536


def call(*command, check=True, **options) -> subprocess.CompletedProcess[str]:
    options = {"env": ENVIRONMENT, "timeout": 300} | ({} if "input" in options else {"input": ""}) | options
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False, **options)
    assert not check or result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.2)


def cgroup2_folder() -> Path | None:
    """This process's cgroup in the unified hierarchy."""
    mounts = call("findmnt", "--noheadings", "--types", "cgroup2", "--output", "TARGET", check=False).stdout.split()
    own = [line[4:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::/")]
    return Path(mounts[0], own[0]) if mounts and own else None


@dataclass(frozen=True)
class Host:
    name: str
    address: str
    init: int

    def run(self, *command, **options) -> subprocess.CompletedProcess[str]:
        """Runs a command as the host's root, without SSH."""
        return call("nsenter", "--target", self.init, "--all", *command, **options)

    def output(self, *command) -> str:
        return self.run(*command).stdout.strip()


@dataclass(frozen=True)
class Network:
    enter: tuple[str, ...]
    """Goes before a command that is to run on the controller."""
    hosts: list[Host]
    key: Path
    known_hosts: Path


@contextlib.contextmanager
def _namespaces(*kinds: str) -> Iterator[int]:
    """A process that holds new namespaces until its input closes."""
    command = ["unshare", *kinds, "sh", "-c", "echo ready; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield holder.pid


@contextlib.contextmanager
def _cgroup(owner: int) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="liteshield-fleet-", dir=cgroup2_folder()))
    try:
        folder.chmod(0o755)
        for name in ("", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
            os.chown(folder / name, owner, owner)
        yield folder
    finally:
        (folder / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "a host to end")
        for below, _, _ in os.walk(folder, topdown=False):
            os.rmdir(below)


def _connect(controller: int, host: int, number: int) -> str:
    near, far, link = f"192.0.2.{4 * number + 1}", f"192.0.2.{4 * number + 2}", f"to{number}"
    pair = ("link", "add", link, "type", "veth", "peer", "eth0", "netns", host)
    call("nsenter", "--target", controller, "--net", "ip", *pair)
    for process, device, address in ((controller, link, near), (host, "eth0", far)):
        batch = f"address add {address}/30 dev {device}\nlink set {device} up\nlink set lo up\n"
        call("nsenter", "--target", process, "--net", "ip", "-batch", "-", input=batch)
    return far


@contextlib.contextmanager
def _host(number: int, controller: int, tree: Path, keys: Path) -> Iterator[Host]:
    name, root = f"host{number}", FIRST_ID + number * IDS
    log = keys / f"{name}.log"
    with _namespaces("--user", "--net") as holder, _cgroup(root) as cgroup:
        for table in ("uid_map", "gid_map"):
            Path(f"/proc/{holder}/{table}").write_text(f"0 {root} {IDS}")
        address = _connect(controller, holder, number)
        command = [
            *("sh", "-c", 'echo $$ >"$0" && exec "$@"', cgroup / "cgroup.procs"),
            *("nsenter", "--target", str(holder), "--user", "--net", "setpriv", "--pdeathsig", "KILL"),
            *("unshare", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--kill-child"),
            *("sh", "-c", Path(__file__).with_name("boot").read_text(), "boot", name),
            *((keys / "user.pub").read_text(), (keys / "host").read_text()),
        ]
        with tree.open("rb") as archive, log.open("w") as output:
            streams = {"stdin": archive, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, cwd="/", env=ENVIRONMENT, start_new_session=True, **streams)
        try:
            yield Host(name, address, _init(process, cgroup, log))
        finally:
            process.kill()
            process.wait()


def _init(process: subprocess.Popen[bytes], cgroup: Path, log: Path) -> int:
    """Systemd's process ID, once it has moved to its own scope."""
    scope = cgroup / "init.scope/cgroup.procs"

    def found() -> list[str]:
        assert process.poll() is None, log.read_text()
        members = scope.read_text().split() if scope.exists() else []
        return [pid for pid in members if _is_process_one(pid)]

    wait_until(found, "systemd to start")
    return int(found()[0])


def _is_process_one(pid: str) -> bool:
    with contextlib.suppress(OSError):
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
        return any(line.startswith("NSpid:") and line.endswith("\t1") for line in lines)
    return False


@contextlib.contextmanager
def network(count: int, tree: Path, keys: Path) -> Iterator[Network]:
    """Boots `count` hosts from the archive `tree`. Keys and boot logs go to the folder `keys`."""
    for name in ("user", "host"):
        call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", keys / name)
    (keys / "known_hosts").write_text("192.0.2.* " + (keys / "host.pub").read_text())
    with contextlib.ExitStack() as stack:
        controller = stack.enter_context(_namespaces("--net"))
        hosts = [stack.enter_context(_host(number, controller, tree, keys)) for number in range(1, count + 1)]
        for host in hosts:
            wait_until(lambda host=host: host.run("systemctl", "is-active", "ssh", check=False).returncode == 0, "sshd")
        yield Network(("nsenter", "--target", str(controller), "--net"), hosts, keys / "user", keys / "known_hosts")
