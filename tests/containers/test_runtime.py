"""`liteshield-oci` by itself, started by root in a network of the test's own."""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from tests.containers.engines import cgroups_named, succeeds
from tests.support.oci import RUNTIME, Runtime, capabilities, fill_root
from tests.support.runner import wait_until

PROGRAMS = Path(__file__).parent / "programs"
IDLE = "echo ready; exec sleep 100"
SHARED_NETWORK = {"namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]}
LISTENER = "exec /usr/bin/python3 -IS /programs/listener.py"
OWN_ADDRESS = "192.0.2.1"


def bind(source, destination, *options):
    return {"destination": destination, "type": "bind", "source": str(source), "options": ["rbind", *options]}


PYTHON = [*(bind(path, path, "ro") for path in ("/usr", "/lib", "/lib64")), bind(PROGRAMS, "/programs", "ro")]


@pytest.fixture
def oci(host, work):
    fill_root(work / "rootfs")
    runtime = Runtime(host.with_prefix(RUNTIME), work, work / "rootfs")
    yield runtime
    assert runtime.leftovers() == []
    wait_until(lambda: host.run("pgrep", "^liteshield").status == 1, "every process has ended")


@pytest.fixture(scope="module")
def peer(host):
    succeeds(host.run("ip", "address", "add", OWN_ADDRESS, "dev", "lo"))
    return host.with_prefix("/usr/bin/python3", "-IS", PROGRAMS / "peer.py")


@pytest.fixture
def volume(work):
    (folder := work / "closed/volume").mkdir(parents=True)
    folder.parent.chmod(0o700)
    folder.chmod(0o777)
    for name, owner, mode in (("roots", (0, 0), 0o600), ("groups", (0, 77), 0o040), ("others", (9, 9), 0o600)):
        (folder / name).write_text(f"{name}\n")
        os.chown(folder / name, *owner)
        (folder / name).chmod(mode)
    return folder


def test_another_user_is_that_user_on_the_host(oci, volume):
    user = {"uid": 1500, "gid": 1600, "additionalGids": [77], "umask": 0o027}
    result = oci.run("id -G; cd /v; echo $HOME >new; cat *", process={"user": user}, mounts=[bind(volume, "/v")])
    assert result.stdout == "1600 77\ngroups\n/home/app\n"
    made = (volume / "new").stat()
    assert (made.st_uid, made.st_gid, made.st_mode & 0o777) == (1500, 1600, 0o640)


def test_root_has_only_the_capabilities_that_it_is_given(oci, volume):
    script = "cd /v; cat roots others; touch new; chown app new && echo changed; su app -c 'id -u'"
    assert oci.run(script, mounts=[bind(volume, "/v")]).stdout == "roots\nothers\nchanged\n1500\n"
    (volume / "new").unlink()
    assert oci.run(script, mounts=[bind(volume, "/v")], process={"capabilities": capabilities()}).stdout == "roots\n"


def test_an_unmount_on_the_host_reaches_the_containers_processes(oci, host):
    succeeds(host.shell("mount --make-shared /run && mkdir /run/disk && mount -t tmpfs others /run/disk"))
    with oci.running("one", IDLE):
        succeeds(host.run("umount", "/run/disk"))
        assert host.shell("grep -l 'tmpfs others' /proc/[0-9]*/mountinfo").stdout == ""


def test_mount_options_hold(oci, volume):
    (volume / "script").write_text("#!/bin/sh\necho ran\n")
    (volume / "script").chmod(0o755)
    mounts = [
        bind(volume, "/frozen", "ro"),
        bind(volume, "/inert", "noexec"),
        {"destination": "/www", "type": "tmpfs", "options": ["tmpcopyup", "size=64k", "mode=750"]},
    ]
    script = """
        /frozen/script; /inert/script; touch /frozen/new && echo wrote; touch /new && echo wrote
        cat /www/index.html; stat -c %a /www; dd if=/dev/zero of=/www/big bs=1k count=99 || echo full
        cat /frozen/roots
    """
    result = oci.run(script, mounts=mounts, linux={"maskedPaths": ["/frozen/roots"]})
    assert result.stdout == "ran\nserved\n750\nfull\n"


def test_an_images_links_lead_nowhere_on_the_host(oci, volume, work):
    (oci.root / "up").symlink_to(work)
    mounts = [bind(volume, "/up/made"), {"destination": "/up/closed", "type": "tmpfs", "options": ["tmpcopyup"]}]
    result = oci.run("ls /up/closed/", mounts=mounts, root={"readonly": False})
    assert "volume" not in result.stdout
    assert not (work / "made").exists()
    (oci.root / "via").symlink_to(f"/processes/1/root{work}")
    oci.run("true", mounts=[bind("/proc", "/processes", "ro"), bind(volume, "/via/made")], root={"readonly": False})
    assert not (work / "made").exists()


def test_limits_and_the_seccomp_profile_hold(oci):
    rlimits = [
        {"type": "RLIMIT_NOFILE", "soft": 50, "hard": 50},
        {"type": "RLIMIT_STACK", "soft": 1 << 21, "hard": 1 << 22},
    ]
    profile = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["mkdir"], "action": "SCMP_ACT_KILL"}]}
    script = "ulimit -n; ulimit -s; ulimit -Hs; cat /proc/self/oom_score_adj; mkdir /tmp/x"
    result = oci.run(script, process={"rlimits": rlimits, "oomScoreAdj": 300}, linux={"seccomp": profile})
    assert (result.status, result.stdout) == (159, "50\n2048\n4096\n300\n")


@pytest.mark.limits
def test_an_update_stays_within_the_policy(oci, cgroup):
    linux = {"cgroupsPath": f"{cgroup}/a/b", "resources": {"pids": {"limit": 100}}}
    with oci.running("one", IDLE, policy="{version: 1, resources: {pids: 200}}", linux=linux):
        [limit] = (each / "pids.max" for each in cgroups_named(f"{cgroup}/a/b") if (each / "pids.max").exists())
        assert limit.read_text() == "100\n"
        succeeds(oci("update", "--resources", "-", "one", text='{"pids": {"limit": -1}}'))
        assert limit.read_text() == "200\n"
        succeeds(oci("pause", "one"))
    assert cgroups_named(f"{cgroup}/a") == []


def test_hooks_get_the_state_and_a_failed_one_undoes_the_container(oci, work, cgroup):
    def hook(script):
        return [{"path": "/bin/sh", "args": ["sh", "-c", script], "env": [f"LOG={work}/hooks"]}]

    record = hook('/bin/cat >>"$LOG"; echo >>"$LOG"')
    succeeds(oci.run("true", hooks=dict.fromkeys(("createRuntime", "poststart", "poststop"), record)))
    failed = oci.run(
        "echo ran",
        hooks={"prestart": hook("echo why; exit 1"), "poststop": record},
        linux={"cgroupsPath": f"{cgroup}/h"},
    )
    assert (failed.status, failed.stdout) == (125, "")
    assert "hooks.prestart[0], /bin/sh, ended with 1: why" in failed.stderr
    statuses = [json.loads(line)["status"] for line in (work / "hooks").read_text().splitlines()]
    assert statuses == ["creating", "running", "stopped", "stopped"]
    assert cgroups_named(f"{cgroup}/h") == []


def test_a_failure_is_logged_as_engines_read_it(oci, work):
    bundle = oci.bundle("one", "true", mounts=[bind(work / "absent", "/v")])
    assert oci("--log", work / "log", "--log-format=json", "create", "-b", bundle, "one").status == 1
    entry = json.loads((work / "log").read_text())
    assert entry["level"] == "error"
    assert entry["msg"] == f"cannot mount {work}/absent at /v: No such file or directory (mounts[2])"


def test_bad_requests_leave_a_container_alone(oci):
    with oci.running("one", IDLE):
        for words, cause in (
            (("create", "-b", oci.work / "one", "one"), "already exists"),
            (("start", "one"), "is running, not created"),
            (("kill", "one", "SEGV"), "not a signal"),
            (("delete", "--force", "../states"), "not a container's ID"),
            (("state", "other"), "does not exist"),
            (("exec", "--cwd", "here", "one", "true"), "process.cwd is not valid"),
        ):
            assert cause in oci(*words).stderr
        assert oci("list").output.split()[:2] == ["one", "running"]


def test_state_of_another_version_is_left_alone(oci):
    (oci.states / "one").mkdir(parents=True)
    (record := oci.states / "one/state.json").write_text('{"version": 2}')
    assert "another runtime or version" in oci("delete", "--force", "one").stderr
    record.unlink()
    succeeds(oci("delete", "one"))


@pytest.mark.parametrize("victim", ["PID holder", "shim"])
def test_everything_ends_with_either_process(oci, host, victim):
    with oci.running("one", IDLE) as container:
        with oci.command.start("--root", oci.states, "exec", "one", "sh", "-c", IDLE) as job:
            job.read_until("ready\n")
            shim = host.run("pgrep", "-x", "liteshield-ocim").output.strip()
            succeeds(host.shell(f"kill -KILL {shim if victim == 'shim' else oci.state('one')['pid']}"))
            assert job.finish().status == 137
        assert container.finish().status == 137


def test_the_pid_holder_is_in_none_of_the_hosts_namespaces(oci, host):
    with oci.running("one", IDLE):
        pid = oci.state("one")["pid"]
        for kind in ("pid", "mnt", "net", "ipc", "uts"):
            assert len(set(host.run("readlink", f"/proc/{pid}/ns/{kind}", f"/proc/1/ns/{kind}").output.split())) == 2
        assert host.run("cat", f"/proc/{pid}/root/www/index.html").output == "served\n"
        assert "CapPrm:\t0000000000000000" in host.run("cat", f"/proc/{pid}/status").output


def tell(job, line):
    job.send(f"{line}\n")
    return job.read_until("\n").strip()


@pytest.mark.parametrize("kind", ["tcp", "udp"])
def test_ports_open_and_close_as_the_program_listens(oci, peer, kind):
    with oci.running("one", LISTENER, mounts=PYTHON, linux=SHARED_NETWORK) as job:
        for port in range(2000, 2100):
            assert (tell(job, f"{kind} 0.0.0.0 {port}"), tell(job, "close")) == ("done", "done")
        assert (tell(job, f"{kind} :: 53"), tell(job, f"{kind} 127.0.0.1 54")) == ("done", "done")
        assert peer.run(kind, OWN_ADDRESS, 53).output == "echo\n"
        assert peer.run(kind, "127.0.0.1", 54).output == "echo\n"
        assert peer.run(kind, OWN_ADDRESS, 54).output == "ECONNREFUSED\n"
        tell(job, "close")
        wait_until(lambda: peer.run(kind, OWN_ADDRESS, 53).output == "ECONNREFUSED\n", "the port has closed")
        answers = [tell(job, f"{kind} 0.0.0.0 {port}") for port in range(3000, 3065)]
        assert answers == ["done"] * 64 + ["EADDRINUSE"]


def test_a_low_port_needs_its_capability(oci):
    process = {"capabilities": capabilities()}
    with oci.running("one", LISTENER, mounts=PYTHON, linux=SHARED_NETWORK, process=process) as job:
        assert [tell(job, f"{kind} 0.0.0.0 80") for kind in ("tcp", "udp")] == ["EACCES", "EACCES"]
        assert "port 80: the container's user lacks CAP_NET_BIND_SERVICE" in job.finish().stderr


def test_a_policy_opens_only_what_it_publishes(oci, peer):
    policy = "{version: 1, extends: [container], network: {publish: ['0.0.0.0:81:81']}}"
    with oci.running("one", LISTENER, mounts=PYTHON, linux=SHARED_NETWORK, policy=policy) as job:
        assert [tell(job, f"tcp 0.0.0.0 {port}") for port in (81, 82)] == ["done", "done"]
        assert [peer.run("tcp", OWN_ADDRESS, port).output for port in (81, 82)] == ["echo\n", "ECONNREFUSED\n"]


def test_names_resolve_at_the_containers_server_only_if_the_policy_allows_that(oci, host, peer, work):
    (work / "resolv.conf").write_text(f"search test\nnameserver {OWN_ADDRESS}\n")
    (work / "hosts").write_text(f"{OWN_ADDRESS} private.test\n")
    (work / "stub.conf").write_text("nameserver 127.0.0.53\n")
    common = {"mounts": [*PYTHON, bind(work / "resolv.conf", "/etc/resolv.conf")], "linux": SHARED_NETWORK}
    script = "for to in good bad.test 127.0.0.1; do /usr/bin/python3 -IS /programs/peer.py tcp $to 90 || echo; done"
    policy = "{version: 1, network: {mode: proxy, allow: ['good.test:90', %s]}}"
    # The host's own name server is on its loopback, and its hosts file is not the container's business.
    on_host = f'mount --bind {work}/stub.conf /etc/resolv.conf; mount --bind {work}/hosts /etc/hosts; exec "$@"'
    oci = replace(oci, command=host.with_prefix("unshare", "--mount", "sh", "-ec", on_host, "sh", RUNTIME))
    with oci.running("one", LISTENER, **common) as job:
        tell(job, "tcp 0.0.0.0 90")
        assert OWN_ADDRESS not in oci.run("nslookup -type=a private.test 127.0.0.53", **common).stdout
        with peer.start("dns", OWN_ADDRESS) as server:
            server.read_until("ready\n")
            assert oci.run(script, **common).stdout == "echo\necho\necho\n"
            trusting = oci.run(script, policy=policy % f"'{OWN_ADDRESS}:53/udp'", **common)
            assert trusting.stdout == "echo\n\nECONNREFUSED\n"
            wary = oci.run(script, policy=policy % "", **common)
            assert (wary.status, wary.stdout) == (125, "")
            assert "the host has no name server for a container" in wary.stderr


@pytest.mark.parametrize("options", ["ndots:5", "ndots:5 use-vc"])
def test_the_containers_search_list_applies_but_cannot_redirect_a_name(oci, host, peer, work, options):
    """The server knows every name that has a dot."""
    (work / "host.conf").write_text(f"nameserver {OWN_ADDRESS}\nsearch shared.test\n")
    on_host = f'mount --bind {work}/host.conf /etc/resolv.conf; exec "$@"'
    oci = replace(oci, command=host.with_prefix("unshare", "--mount", "sh", "-ec", on_host, "sh", RUNTIME))
    policy = "{version: 1, network: {mode: proxy, allow: ['good.test:90', 'db.other.svc.test:90', 'short:90']}}"
    mounts = [*PYTHON, bind(work / "resolv.conf", "/etc/resolv.conf")]

    def look_up(domains, names):
        (work / "resolv.conf").write_text(f"nameserver {OWN_ADDRESS}\nsearch {domains}\noptions {options}\n")
        script = f"for name in {names}; do /usr/bin/getent ahosts $name >/dev/null; echo $?; done"
        return oci.run(script, policy=policy, mounts=mounts, linux=SHARED_NETWORK)

    with peer.start("dns", OWN_ADDRESS) as server:
        server.read_until("ready\n")
        own = look_up("own.svc.test svc.test.", "good.test db.other short")
        assert (own.stdout.split(), own.stderr) == (["0", "0", "2"], "")
        shared = look_up("own.svc.test shared.test", "short bad.test")
        assert shared.stdout.split() == ["0", "2"]
        assert 'lookup("bad.test' in shared.stderr
