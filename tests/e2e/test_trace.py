"""`run --trace` shows each syscall as a user of strace would expect, and nothing that must not be shown."""

import re
from pathlib import Path

import pytest

from tests.support.kvm import with_kvm
from tests.support.programs import Programs
from tests.support.runner import Runner, read_until

EXPECTED = r"""
\[pid 2\] \+\+\+ started \[".*/traced"\] \+\+\+
\[pid 2\] openat\(AT_FDCWD, "/missing\\x1b\[2J\\n\\xff", O_RDONLY\|O_CLOEXEC\) = -1 ENOENT \(No such file or directory\)
\[pid 2\] openat\(AT_FDCWD, "/tmp/file", O_RDWR\|O_CREAT\|O_EXCL, 0640\) = 3
\[pid 2\] write\(3, "0123456789012345678901234567890\\""\.\.\., 36\) = 36
\[pid 2\] pread64\(3, "234", 3, 2\) = 3
\[pid 2\] fstat\(3, \{st_mode=S_IFREG\|0640, st_size=36, \.\.\.\}\) = 0
\[pid 2\] mmap\(NULL, 4096, PROT_READ, MAP_SHARED, 3, 0\) = 0x[0-9a-f]+
\[pid 2\] unlink\(0x8\) = -1 EFAULT \(Bad address\)
\[pid 2\] connect\(4, \{sa_family=AF_INET, port=9, address="127.0.0.1"\}, 16\) = -1 ECONNREFUSED .*
\[pid 2\] chroot\("/tmp"\) = -1 EPERM \(Operation not permitted\)
\[pid 2\] syscall_0x3e8\(0x1, .*\) = -1 ENOSYS .*
\[pid 2\] --- SIGUSR1 \{si_code=0, si_pid=2\} ---
\[pid 2 tid \d+\] mkdir\("/tmp", 0700\) = -1 EEXIST \(File exists\)
\[pid (?P<child>\d+)\] execve\("/bin/false", \["false"\], 0x[0-9a-f]+ /\* 1 vars \*/ <unfinished \.\.\.>
\[pid (?P=child)\] <\.\.\. execve resumed>\) = 0
\[pid (?P=child)\] exit_group\(1\) = \?
\[pid 2\] <\.\.\. wait4 resumed>\[exited with 1\], 0, NULL\) = (?P=child)
\[pid 2\] read\(0, <unfinished \.\.\.>
"""


@pytest.mark.parametrize("engine", ["userspace", "kvm"])
def test_calls_are_decoded_in_order_and_one_that_waits_shows_at_once(
    cli: Runner, programs: Programs, engine: str
) -> None:
    cli = with_kvm(cli) if engine == "kvm" else cli
    program = programs.c(Path(__file__).parent / "programs" / "traced.c")
    with cli.start("run", "--trace", "--engine", engine, "-v", f"{program}:{program}", "--", program) as running:
        assert running.process.stderr
        trace = read_until(running.process.stderr.fileno(), "read(0, <unfinished ...>\n")
        result = running.finish("go")
    lines = iter(trace.splitlines())
    child = next(re.finditer(r"\[pid (\d+)\] execve", trace))[1]
    for pattern in EXPECTED.replace("(?P=child)", child).strip().splitlines():
        assert any(re.fullmatch(pattern, line) for line in lines), f"{pattern}\n{trace}"
    assert result.stderr == '[pid 2] <... read resumed>"go", 8) = 2\n[pid 2] exit_group(0) = ?\n'
    assert (result.status, result.stdout) == (0, "")
    assert all(line.isascii() and line.isprintable() for line in trace.splitlines())


def test_no_secret_is_shown(cli: Runner, work: Path) -> None:
    (work / "word").write_text('hunt"er2\n')
    (work / "long").write_text("quartz" * 1000)
    (work / "policy.yaml").write_text(
        "{version: 1, extends: [base], secrets: {a: {file: word, env: A}, b: {file: long}, c: {from_env: PIN}}}"
    )
    script = """cd /run/secrets; read word <a; echo "$word" >/dev/null; test -e "/$A/x"; ln -s "$A" /tmp/link
        readlink /tmp/link >/dev/null; /bin/true "$(printf %125s)$A" "x$(cat b)"; kill -0 "$(cat c)" 2>/dev/null"""
    result = cli.with_environment(PIN="482913").run("run", "--trace", "-p", "policy.yaml", "--", "sh", "-c", script)
    assert '"/***/x"' in result.stderr
    assert '"x***"...' in result.stderr
    assert "kill(***, 0)" in result.stderr
    assert not re.search(r'hun|er2|quar|482913|(read|write)\(\d+, "|resumed>"(?!\*)', result.stderr)


def test_a_cached_plan_keeps_to_its_own_flag_and_the_host_engine_refuses(cli: Runner) -> None:
    traces = ["exit_group(0)" in cli.run("run", *flags, "true").stderr for flags in ([], ["--trace"], ["--trace"], [])]
    assert traces == [False, True, True, False]
    refused = cli.run("run", "--trace", "--engine", "host", "--", "true")
    assert refused.status == 125
    assert "--trace cannot follow the host engine" in refused.stderr
