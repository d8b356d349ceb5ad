"""Exported profiles under a real container runtime, and imported ones in a real sandbox."""

import json
import socket
from pathlib import Path

from tests.support.runner import Runner, wait_until

REDIS_POLICY = Path(__file__).parents[2] / "examples" / "redis.yaml"
# Debian's crun refuses a host with both cgroup versions, so it gets a mount namespace that shows neither.
CRUN = 'mount -t tmpfs none /sys/fs/cgroup && exec crun --cgroup-manager=disabled --root "$PWD/state" run exported'


def container(work: Path, native: Runner, cli: Runner, policy: str, *command: str) -> Runner:
    """Runs `command` in crun, with no network and with `work/data` at /data."""
    (work / "policy.yaml").write_text(policy)
    seccomp = json.loads(cli.run("profile", "export", "policy.yaml", "--to", "oci").output)
    assert native.run("mkdir", "root", "data").status == 0
    system = [path for path in ("/usr", "/bin", "/lib", "/lib64") if Path(path).exists()]
    mounts = [
        *({"destination": path, "type": "bind", "source": path, "options": ["rbind", "ro"]} for path in system),
        {"destination": "/data", "type": "bind", "source": str(work / "data"), "options": ["rbind"]},
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
    ]
    process = {"args": command, "cwd": "/data", "env": ["PATH=/usr/bin:/bin"], "noNewPrivileges": True}
    configuration = {
        "ociVersion": "1.0.0",
        "root": {"path": "root"},
        "process": process | {"user": {"uid": 0, "gid": 0}},
        "mounts": mounts,
        "linux": {"namespaces": [{"type": kind} for kind in ("mount", "pid", "network")], "seccomp": seccomp},
    }
    (work / "config.json").write_text(json.dumps(configuration))
    # The container dies with its PID namespace if the test fails.
    isolated = ("unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
    return native.with_prefix(*isolated, "sh", "-c", CRUN)


def test_redis_serves_and_saves_under_crun(work: Path, native: Runner, cli: Runner) -> None:
    command = ("redis-server", "--port", "0", "--unixsocket", "/data/socket", "--save", "")
    runner = container(work, native, cli, REDIS_POLICY.read_text(), *command)

    def ask(*words: str) -> str:
        return native.run("redis-cli", "-s", "data/socket", *words).output.strip()

    with runner.start() as server:
        server.read_until("eady to accept connections")
        assert ask("set", "greeting", "hello") == "OK"
        assert ask("get", "greeting") == "hello"
        assert ask("bgsave") == "Background saving started"
        wait_until(lambda: "rdb_bgsave_in_progress:0" in ask("info", "persistence"), "the save ends")
        assert ask("shutdown", "nosave") == ""
        assert server.finish().status == 0
    assert "RDB looks OK" in native.run("redis-check-rdb", "data/dump.rdb").output


def test_crun_enforces_exported_blocks_and_conditions(work: Path, native: Runner, cli: Runner) -> None:
    blocked = [{"index": 0, "op": "eq", "value": socket.AF_INET}, {"index": 1, "op": "ne", "value": 1, "mask": 15}]
    policy = json.dumps({"version": 1, "syscalls": {"block": ["getsid", {"name": "socket", "args": blocked}]}})
    script = """for my $call ([124, 0], [41, 2, 1, 0], [41, 2, 2, 0], [41, 1, 2, 0]) {
        my ($number, @arguments) = @$call; print syscall($number, @arguments) < 0 ? $! + 0 : "ok", " " }"""
    assert container(work, native, cli, policy, "perl", "-e", script).run().output == "1 ok 1 ok "


def test_an_imported_unit_runs_with_its_restrictions(work: Path, native: Runner, cli: Runner) -> None:
    assert native.shell("mkdir -p data/fixed data/keys && touch data/keys/key").status == 0
    script = (
        "touch new && echo $$GREETING; touch fixed/new || echo fixed; ls keys/key || echo hidden; mkdir a || echo no"
    )
    (work / "job.service").write_text(
        f"""[Service]
        ExecStart=/bin/sh -c '{script}'
        Environment=GREETING=hello
        WorkingDirectory={work}/data
        ReadWritePaths={work}/data
        ReadOnlyPaths={work}/data/fixed
        InaccessiblePaths={work}/data/keys -/usr/nowhere
        SystemCallFilter=@system-service
        SystemCallFilter=~mkdir mkdirat
        SystemCallErrorNumber=EPERM
        MemoryDenyWriteExecute=yes
        """
    )
    assert cli.run("profile", "import", "job.service", "-o", "job.yaml").status == 0
    assert cli.run("run", "-p", "job.yaml").output == "hello\nfixed\nhidden\nno\n"
    assert (work / "data" / "new").exists()
