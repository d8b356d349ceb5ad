"""Debian's Podman and conmon, with `--runtime liteshield-oci`."""

import json
import shlex
import termios

import pytest

from tests.containers.engines import cgroups_named, succeeds
from tests.docs.following import assert_shows
from tests.docs.pages import blocks
from tests.support.oci import RUNTIME
from tests.support.runner import wait_until
from tests.support.terminal import COLUMNS, ROWS, on_terminal

IMAGE = "localhost/box:1"
SETTINGS = """
[containers]
cgroups = "no-conmon"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
[engine.runtimes]
liteshield-oci = ["{runtime}"]
[network]
network_backend = "cni"
network_config_dir = "/run/cni-networks"
"""


@pytest.fixture(scope="module")
def podman(host, image):
    (settings := host.directory / "containers.conf").write_text(SETTINGS.format(runtime=RUNTIME))
    command = host.with_environment(CONTAINERS_CONF=str(settings)).with_prefix(
        "podman", "--runtime", "liteshield-oci", "--runtime-flag", f"policies={host.directory}/policies"
    )
    assert IMAGE in command.run("load", "--quiet", "--input", image).output
    return command


@pytest.fixture
def run(podman, host, cgroup):
    """The start of a command that makes a container. Afterwards nothing of any may be left."""
    yield podman.with_prefix("run", "--pull=never", "--cgroup-parent", cgroup, "--cgroups=no-conmon")
    assert podman.run("pod", "rm", "--all", "--force", "--time=0").status == 0
    assert podman.run("rm", "--all", "--force", "--time=0").status == 0
    assert host.run("find", "/run", "-path", "/run/liteshield-oci.state/*").output == ""
    assert cgroups_named(f"{cgroup}/libpod-*") == []
    wait_until(lambda: host.run("pgrep", "^liteshield").status == 1, "every process has ended")


def test_a_command_runs_in_the_sandbox_with_its_streams_and_exit_code(run):
    script = "cat; echo $WORD $(hostname) $(pwd) $(cat /proc/$$/comm); ls /proc/1/mem; echo oops >&2; exit 3"
    result = run.run("--rm", "-i", "-e", "WORD=hi", "-h", "box", "-w", "/www", IMAGE, "sh", "-c", script, text="in\n")
    assert (result.status, result.stdout) == (3, "in\nhi box /www sh\n")
    assert result.stderr.endswith("ls: /proc/1/mem: No such file or directory\noops\n")


def test_a_missing_program_is_127(run):
    result = run.run("--rm", "--network=none", IMAGE, "nonesuch")
    assert result.status == 127
    assert "nonesuch" in result.stderr


def test_a_refusal_reaches_the_user(run):
    result = run.run("--rm", "--network=none", "--ulimit", "fsize=1000:1000", IMAGE, "true")
    assert result.status != 0
    assert "cannot honour process.rlimits: it limits RLIMIT_FSIZE" in result.stderr


def test_an_annotation_chooses_the_policy_for_exec_too(run, podman):
    succeeds(run.run("-d", "--name=strict", "--annotation", "io.liteshield.policy=strict", IMAGE, "sleep", "100"))
    result = podman.run("exec", "strict", "mkdir", "/tmp/new")
    assert result.status == 1
    assert "the policy blocks it (strict.yaml:2)" in result.stderr


def test_the_steps_of_the_walk_through_print_what_it_shows(run, podman, host):
    succeeds(podman.run("tag", IMAGE, "docker.io/library/busybox"))
    followed = [block for block in blocks("console") if block.page.name == "containers.md" and "podman" in block.text]
    assert followed
    for block in followed:
        for name, text in block.files().items():
            (host.directory / "policies" / name.rpartition("/")[2]).write_text(text)
        command, shown = block.steps()[-1]
        result = run.run(*shlex.split(command.partition(" run ")[2]))
        assert_shows(result.stdout + result.stderr, shown)


def test_a_terminal_has_its_size_and_ctrl_c(run):
    with on_terminal(run, "--rm", "-it", "--network=none", IMAGE, "sh") as terminal:
        terminal.read_until("# ")
        terminal.type("stty size; sh -c 'echo sleep$((1+1)); exec sleep 100'\n")
        assert f"{ROWS} {COLUMNS}" in terminal.read_until("sleep2")
        terminal.type("\x03")
        terminal.read_until("# ")
        terminal.type("exit $?\n")
        assert terminal.job.finish().status == 130


def test_exec_shares_files_and_has_its_own_user_and_terminal(run, podman):
    succeeds(run.run("-d", "--name=one", "--network=none", IMAGE, "sleep", "100"))
    assert podman.run("exec", "one", "sh", "-c", "echo kept >/note; chmod 600 /note; exit 4").status == 4
    assert podman.run("exec", "one", "cat", "/note").output == "kept\n"
    other = podman.run("exec", "-u", "app", "-w", "/tmp", "one", "sh", "-c", "id; pwd; cat /note")
    assert other.stdout.startswith("uid=1500(app) gid=1600(apps)")
    assert other.stdout.endswith("\n/tmp\n")
    assert "Permission denied" in other.stderr
    with on_terminal(podman, "exec", "-it", "one", "sh") as terminal:
        terminal.read_until("# ")
        terminal.type("sh -c 'trap \"stty size; exit\" WINCH; echo waits$((1+1)); while :; do sleep 0.1; done'\n")
        terminal.read_until("waits2")
        termios.tcsetwinsize(terminal.master, (40, 120))
        terminal.read_until("40 120")
        terminal.type("exit 5\n")
        assert terminal.job.finish().status == 5


def fetch(host, url):
    patiently = ("--max-time", "10", "--retry", "20", "--retry-all-errors", "--retry-delay", "1")
    return host.run("curl", "--silent", *patiently, url).output


def test_a_published_port_reaches_the_server(run, podman, host):
    succeeds(run.run("-d", "--name=web", "-p", "8080:80", IMAGE, "httpd", "-f", "-h", "/www"))
    assert fetch(host, "http://127.0.0.1:8080/") == "served\n"
    [details] = json.loads(podman.run("inspect", "web").output)
    url = f"http://{details['NetworkSettings']['IPAddress']}/"
    assert run.run("--rm", IMAGE, "wget", "-qO-", url).output == "served\n"
    confined = run.run("--rm", "--annotation", "io.liteshield.policy=strict", IMAGE, "wget", "-qO-", url)
    assert "Network is unreachable" in confined.stderr


def test_the_containers_of_a_pod_share_its_loopback_and_ports(run, podman, host, cgroup):
    infra = ("--infra-image", IMAGE, "--infra-command", "sleep 100", "--cgroup-parent", cgroup, "--share-parent=false")
    succeeds(podman.run("pod", "create", "--name=pod", "-p", "8081:80", *infra))
    script = "httpd -p 127.0.0.1:81 -h /www; exec httpd -f -h /www"
    succeeds(run.run("-d", "--pod=pod", IMAGE, "sh", "-c", script))
    assert fetch(host, "http://127.0.0.1:8081/") == "served\n"
    assert run.run("--rm", "--pod=pod", IMAGE, "sh", "-c", "hostname; wget -qO- 127.0.0.1:81").output == "pod\nserved\n"
    assert podman.run("exec", "--latest", "wget", "-qO-", "127.0.0.1:81").output == "served\n"
    succeeds(run.run("-d", "--pod=pod", "--name=idle", IMAGE, "sleep", "100"))
    assert podman.run("exec", "idle", "wget", "-qO-", "127.0.0.1:81").output == "served\n"
    assert "Address already in use" in run.run("--rm", "--pod=pod", IMAGE, "httpd", "-f").stderr


def test_copies_go_to_the_containers_files_and_volumes(run, podman, host, work):
    (work / "volume").mkdir()
    (source := work / "sent").write_text("sent\n")
    succeeds(run.run("-d", "--name=one", "--network=none", "-v", f"{work}/volume:/data", IMAGE, "sleep", "100"))
    for target in ("/www/copy", "/data/copy"):
        succeeds(podman.run("cp", source, f"one:{target}"))
    assert podman.run("exec", "one", "cat", "/www/copy").output == "sent\n"
    assert (work / "volume/copy").read_text() == "sent\n"


def test_a_container_is_paused_stopped_and_started_again(run, podman):
    script = "trap 'exit 6' TERM; echo up; sleep 100 & wait"
    succeeds(run.run("-d", "--name=one", "--network=none", "--read-only", IMAGE, "sh", "-c", script))
    for turn in (1, 2):
        wait_until(lambda turn=turn: podman.run("logs", "one").output == "up\n" * turn, "it has started")
        for step in ("pause", "unpause", "stop"):
            succeeds(podman.run(step, "one"))
        assert podman.run("wait", "one").output == "6\n"
        succeeds(podman.run("start", "one"))


@pytest.mark.limits
def test_memory_is_limited(run):
    result = run.run(
        "--rm", "--network=none", "--memory=64m", IMAGE, "dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"
    )
    assert result.status == 137
