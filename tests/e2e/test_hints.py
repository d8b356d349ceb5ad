"""A run that fails because of its policy says why, one that succeeds is quiet, and no hint is harmful or useless."""

import os
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.runner import Result, Runner

ENGINES = pytest.mark.parametrize("engine", ["userspace", "host"])


@pytest.fixture
def left_out(sandbox: Sandbox) -> str:
    """A folder of the host's /etc."""
    shown = sandbox().run("ls", "/etc").output.split()
    return next(f"/etc/{name}" for name in sorted(os.listdir("/etc")) if name not in shown and name[0] != ".")


def test_a_silent_failure_names_what_the_host_has_and_the_policy_lacks(sandbox, native: Runner, left_out: str) -> None:
    program = f"./{Path(left_out).stem}-server"
    assert native.run("cp", "/bin/dash", program).output == ""
    looks = f"test -e {left_out}/settings; exit "
    failed = sandbox().run(program, "-c", f"{looks} 3")
    assert failed.status == 3
    assert f"looked for {left_out}, which the host has" in failed.stderr
    assert sandbox().run(program, "-c", f"{looks} 0") == Result(0, "", "")
    assert sandbox().run(program, "-c", "test -e /opt/${0#./}") == Result(1, "", "")


def test_what_any_program_looks_for_is_not_blamed(sandbox: Sandbox) -> None:
    assert sandbox().shell("ls /tmp; test -e /etc/shadow") == Result(1, "", "")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("keyctl", "250, 0, -3, 0"),
        ("unshare", "272, 0x200"),
        ("ioperm", "173, 0, 0, 0"),
        ("adjtimex", "159, 0"),
        ("prctl", "157, 22, 2, 0"),
        ("clone", "56, 0x20000011, 0"),
    ],
)
def test_a_facility_that_servers_do_without_is_named_only_after_a_failure(sandbox: Sandbox, name, call) -> None:
    script = f"import ctypes, sys; assert ctypes.CDLL(None).syscall({call}) == -1; sys.exit(int(sys.argv[1]))"
    assert sandbox().run("python3", "-c", script, 0) == Result(0, "", "")
    assert f": {name}()" in sandbox().run("python3", "-c", script, 3).stderr


def test_a_path_that_a_denial_names_is_not_named_again(sandbox: Sandbox, native: Runner, left_out: str) -> None:
    assert native.run("cp", "/bin/cat", program := f"./{Path(left_out).stem}").output == ""
    assert sandbox().run(program, left_out).stderr.count("liteshield: ") == 1


@pytest.mark.parametrize(("rule", "hint"), [("127.0.0.1:2222", "2222 instead"), ("host:2222", "connect to")])
def test_a_connection_that_was_meant_for_the_hosts_loopback_is_explained(
    sandbox: Sandbox, rule: str, hint: str
) -> None:
    runner = sandbox(network={"mode": "proxy", "allow": [rule]})
    messages = runner.run("curl", "-s", "127.0.0.1:2222").stderr
    assert hint in messages
    assert "allow host-as-localhost:2222" in messages
    assert "allow host-as-localhost:2223\n" in runner.run("curl", "-s", "127.0.0.1:2223").stderr


def test_a_refusal_on_the_loopback_is_explained_once_the_program_complains_of_it(sandbox: Sandbox) -> None:
    complains = ": </dev/tcp/127.0.0.1/2222"
    result = sandbox().run("bash", "-c", f"({complains}); ({complains}); exit 0")
    assert (result.status, result.stderr.count("allow host-as-localhost:2222")) == (0, 1)
    assert sandbox().run("bash", "-c", f"({complains}) 2>/dev/null; exit 0") == Result(0, "", "")


@ENGINES
def test_a_refused_execve_names_each_program_once(cli: Runner, work: Path, engine: str) -> None:
    (work / "p.yaml").write_text("{version: 1, extends: [base], syscalls: {block: [execve]}}")
    flags = ("-p", "p.yaml", "--engine", engine, "--events", "events")
    messages = cli.run("run", *flags, "sh", "-c", "date; date; /bin/ls; id; exit").stderr
    assert [messages.count(f"denied: execve({name}) by sh") for name in ("date", "ls", "id")] == [1, 1, 1]


def test_a_limit_on_processes_that_stops_the_launch_is_named(sandbox: Sandbox, native: Runner) -> None:
    assert "hint: raise the limit on processes" in native.run("prlimit", "--nproc=1", *sandbox().prefix, "true").stderr


def test_another_name_for_the_host_leads_to_the_right_one(sandbox: Sandbox) -> None:
    runner = sandbox(network={"mode": "proxy", "allow": ["host:2222"]})
    messages = runner.shell("getent hosts host; getent hosts host.docker.internal").stderr
    assert messages.count("hint: the host's loopback is named host.liteshield.internal") == 2


@ENGINES
def test_a_cache_of_bytecode_that_cannot_be_written_is_no_denial(sandbox, native: Runner, work: Path, engine) -> None:
    assert native.shell("mkdir code; echo 'print(7)' >code/module.py").output == ""
    runner = sandbox(host_mount("/code", work / "code"), engine=engine, workdir="/code")
    assert runner.run("python3", "-c", "import module") == Result(0, "7\n", "")
    assert os.listdir(work / "code") == ["module.py"]


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("/usr/share/new", "-v /usr/share:/usr/share:overlay"),
        ("/proc/sys/vm/overcommit_memory", "the host's kernel"),
    ],
)
def test_no_hint_makes_the_hosts_system_writable(sandbox: Sandbox, path: str, hint: str) -> None:
    messages = sandbox().shell(f"echo 1 >{path}").stderr
    assert hint in messages
    assert "mode: rw" not in messages
    assert "tmpfs" not in messages


def test_a_try_in_the_hosts_system_is_printed_only_if_the_command_fails(sandbox: Sandbox, native: Runner) -> None:
    assert native.shell("ln -s /var/spool/missing link").output == ""
    tries = "mkdir /usr/lib/cache 2>/dev/null; chmod 755 /usr/share 2>/dev/null; cat link 2>/dev/null; exit "
    assert sandbox().shell(f"{tries} 0") == Result(0, "", "")
    assert sandbox().shell(f"{tries} 1").stderr.count("liteshield: denied") == 3


@ENGINES
def test_a_command_that_is_missing_gets_the_hint_that_fits(sandbox: Sandbox, native: Runner, engine: str) -> None:
    assert native.shell("echo '#!/missing/python' >tool; chmod +x tool").output == ""
    hints = [sandbox(engine=engine).run(name).stderr.partition("hint: ")[2] for name in ("tool", "./tool", "./other")]
    assert "-e PATH=" in hints[0]
    assert "first line" in hints[1]
    assert "-v " not in hints[0] + hints[1].partition("first line")[0]
    assert "only its mounts" in hints[2]


UDP = "import socket; udp = socket.socket(type=socket.SOCK_DGRAM); udp.connect(('127.0.0.1', 9))"


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("import os; os.pipe2(os.O_DIRECT)", "O_DIRECT"),
        (f"{UDP}; udp.send(b'a', socket.MSG_MORE)", "MSG_MORE"),
        (f"{UDP}; udp.sendmsg([b'a'], [(socket.IPPROTO_IP, socket.IP_RETOPTS, b'')])", "control message of type 7"),
        (
            "from ctypes import *; CDLL(None, use_errno=True).prctl(22, 2, 0); exit(get_errno() != 14)",
            "PR_SET_SECCOMP",
        ),
    ],
    ids=["flag", "message-flag", "control-message", "option"],
)
def test_an_unsupported_call_names_its_form_and_the_engine_that_serves_it(
    sandbox: Sandbox, script: str, named: str
) -> None:
    assert f"{named}\n  hint: `engine: host`" in sandbox().run("python3", "-c", script).stderr
    assert sandbox(engine="host").run("python3", "-c", script) == Result(0, "", "")


def test_no_engine_is_suggested_that_would_refuse_the_call_too(sandbox: Sandbox) -> None:
    new_user_namespace = "exit(syscall(56, 0x10000011, 0, 0, 0, 0) < 0)"
    assert "hint: no other engine" in sandbox().run("perl", "-e", new_user_namespace).stderr
    assert "denied: clone" in sandbox(engine="host").run("perl", "-e", new_user_namespace).stderr
    assert "engine: host" not in sandbox().run("unshare", "--user", "true").stderr


def test_a_raw_socket_is_named_if_the_program_cannot_do_without(sandbox: Sandbox) -> None:
    raw = "socket(my $raw, 2, 3, 1)"
    assert "raw sockets\n  hint: `engine: host`" in sandbox().run("perl", "-e", f"{raw} or exit 1").stderr
    assert sandbox().run("perl", "-e", raw) == Result(0, "", "")


def test_a_blocked_call_names_the_engine_that_can_allow_it(sandbox: Sandbox) -> None:
    move_no_pages = ("perl", "-e", "syscall(279, 0, 0, 0, 0, 0, 0)")
    assert "`engine: host` leaves it to the kernel if syscalls.allow names it" in sandbox().run(*move_no_pages).stderr
    assert sandbox(engine="host", syscalls={"allow": ["@default", "move_pages"]}).run(*move_no_pages).stderr == ""
