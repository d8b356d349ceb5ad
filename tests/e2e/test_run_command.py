"""`liteshield run` and its flags, and bundles as things to move about."""

import shutil
import signal
from pathlib import Path

from tests.support.bundles import Sandbox
from tests.support.identity import Identity, as_both_users
from tests.support.loopback import connect, receive_all
from tests.support.process_tree import process_tree
from tests.support.runner import Result, Runner


@as_both_users
def test_without_a_policy_it_runs_under_base_as_the_caller(cli: Runner, identity: Identity) -> None:
    script = "tr a-z A-Z; id -u; echo $HOME; ls /etc/shadow /home /root 2>/dev/null; exit 3"
    assert cli.run("run", "--", "sh", "-c", script, text="in\n") == Result(3, f"IN\n{identity.uid}\n/tmp\n", "")


@as_both_users
def test_a_bad_policy_gives_125_with_its_file_and_line(cli: Runner, work: Path) -> None:
    (work / "bad.yaml").write_text("version: 1\nextends: [base]\nsyscalls:\n  block: [epol_wait]\n")
    result = cli.run("run", "-p", "bad.yaml", "--", "echo", "ran")
    assert (result.status, result.stdout) == (125, "")
    assert result.stderr.startswith('bad.yaml:4:11: error: unknown syscall "epol_wait"\n  hint: ')


@as_both_users
def test_volumes_are_read_only_unless_marked(cli: Runner, native: Runner, work: Path, identity: Identity) -> None:
    assert native.shell("mkdir in out; echo data >in/file").status == 0
    script = "cp /in/file copy; pwd; touch /in/new"
    result = cli.run("run", "-v", "in:/in", "-v", "./out:/out:rw", "-w", "/out", "--", "sh", "-c", script)
    assert (result.status, result.stdout) == (1, "/out\n")
    assert (work / "out/copy").read_text() == "data\n"
    assert (work / "out/copy").stat().st_uid == identity.uid
    assert not (work / "in/new").exists()


def test_only_named_variables_get_in(cli: Runner) -> None:
    caller = cli.with_environment(PASSED="from the caller", SECRET="private")
    lines = caller.run("run", "-e", "SET=a=b", "-e", "PASSED", "--", "env").output.splitlines()
    assert sorted(line for line in lines if not line.startswith("PATH=")) == [
        "HOME=/tmp",
        "PASSED=from the caller",
        "SET=a=b",
    ]


def test_later_policies_win_and_sources_are_relative_to_their_file(cli: Runner, work: Path) -> None:
    (work / "site").mkdir()
    (work / "site/page").write_text("page\n")
    (work / "site/first.yaml").write_text(
        "version: 1\nextends: [base]\ncommand: [echo, first]\nfilesystem: [{path: /srv, type: host, source: .}]\n"
    )
    (work / "second.yaml").write_text("version: 1\ncommand: [cat, /srv/page]\n")
    assert cli.run("run", "--engine", "userspace", "-p", "site/first.yaml", "-p", "second.yaml").output == "page\n"


def test_the_publish_flag_opens_a_port(cli: Runner, tcp_server: Path, host_port: int, guest_port: int) -> None:
    flags = ("--publish", f"{host_port}:{guest_port}", "-v", f"{tcp_server}:{tcp_server}")
    with cli.start("run", *flags, "--", "python3", tcp_server, "tell_peer", "127.0.0.1", guest_port, 1) as server:
        server.read_until("ready\n")
        with connect(host_port) as connection:
            assert receive_all(connection).startswith(b"127.0.0.1 ")
        assert server.finish().status == 0


def test_no_python_stays_and_signals_reach_the_workload(cli: Runner) -> None:
    with cli.start("run", "--", "sh", "-c", "echo ready; exec sleep 60") as running:
        running.read_until("ready\n")
        for process in process_tree(running.pid):
            program = Path(f"/proc/{process.pid}/cmdline").read_text().partition("\0")[0]
            assert not Path(program).name.startswith("python")
        running.process.send_signal(signal.SIGTERM)
        assert running.finish().status == 128 + signal.SIGTERM


def test_a_bundle_runs_its_own_command_unless_given_another(sandbox: Sandbox) -> None:
    runner = sandbox(command=["echo", "from the policy"])
    assert runner.run().output == "from the policy\n"
    assert runner.run("echo", "--help", "", "x").output == "--help  x\n"


def test_a_copied_bundle_runs_through_a_link_with_an_empty_environment(
    sandbox: Sandbox, work: Path, identity: Identity
) -> None:
    shutil.copytree(Path(str(sandbox().prefix[0])).parent, work / "a new place")
    (work / "link").symlink_to("a new place/run")
    assert Runner(identity, work).run("./link", "echo", "moved").output == "moved\n"
