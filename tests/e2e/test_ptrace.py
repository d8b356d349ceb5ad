"""Tools that trace other processes work inside a sandbox, which makes no ptrace call on the host."""

from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.runner import Comparison, Runner

pytestmark = pytest.mark.also_under("kvm", "no-namespaces")


def test_the_leak_checker_finds_only_what_is_lost(
    native: Runner, sandbox: Sandbox, programs: Programs, sources: Path
) -> None:
    source = programs.copy(sources / "leaky.c")
    assert native.run("gcc", "-fsanitize=address", "-pthread", source, "-o", "leaky").status == 0
    clean = sandbox().run("./leaky")
    assert (clean.status, clean.stderr) == (0, "")
    lossy = sandbox().run("./leaky", "77")
    assert lossy.status == 1
    assert "77 byte(s) leaked in 1 allocation(s)" in lossy.stderr


def test_strace_shows_the_calls_and_signals_of_a_pipeline(same_as_native: Comparison) -> None:
    script = "echo traced | cat >kept; trap 'exit 4' USR1; kill -USR1 $$"
    traced = f"strace -f -o log -e trace=write,execve -e signal=USR1 sh -c {script!r}".replace("$$", r"\$\$")
    lines = r"""grep -o 'write(1, "traced\\n", 7\|execve("[a-z/]*cat"\|--- SIGUSR1\|exited with .' log | sort"""
    assert same_as_native("sh", "-c", f"{traced}; echo $?; {lines}").output.splitlines() == [
        "4",
        "--- SIGUSR1",
        'execve("/usr/bin/cat"',
        *["exited with 0"] * 2,
        "exited with 4",
        *[r'write(1, "traced\n", 7'] * 2,
    ]


def test_strace_injects_a_fault(same_as_native: Comparison) -> None:
    result = same_as_native("strace", "-o", "/dev/null", "-e", "inject=mkdir:error=ENOSPC", "mkdir", "new")
    assert "No space left" in result.stderr


def test_strace_attaches_to_threads_and_leaves_them_running(sandbox: Sandbox) -> None:
    loop = "import os, threading, time\ndef ask():\n while not os.path.exists('done'): time.sleep(0.01)\n"
    loop += "for _ in 1, 2: threading.Thread(target=ask).start()\nopen('ready', 'w')"
    script = """python3 -c "$0" & server=$!
        until [ -e ready ]; do sleep 0.01; done
        strace -qq -f -o log -p $server & tracer=$!
        until [ "$(grep -s '"done"' log | cut -d ' ' -f 1 | sort -u | wc -l)" = 2 ]; do sleep 0.01; done
        kill $tracer; wait $tracer 2>/dev/null; touch done; wait $server; echo $?"""
    result = sandbox().run("sh", "-c", script, loop)
    assert (result.stdout, result.stderr) == ("0\n", "")


def test_a_policy_can_refuse_it(sandbox: Sandbox) -> None:
    result = sandbox(syscalls={"block": ["@debug"]}).run("strace", "true")
    assert result.status == 1
    assert "liteshield: denied: ptrace" in result.stderr
