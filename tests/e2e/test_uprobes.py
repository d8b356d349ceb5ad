"""A monitoring tool's probe on a file of the host does not disturb a workload that runs that file."""

import signal

import pytest

from tests.support.identity import needs_root
from tests.support.process_tree import process_tree
from tests.support.uprobes import needs_uprobes, probe

pytestmark = [needs_root, needs_uprobes]

RIGHT = "100 right\n"


@pytest.fixture
def pages(programs, sources):
    return programs.c(sources / "probed_pages.c")


@pytest.mark.also_under("host-proxy", "kvm")
@pytest.mark.always_under("host-proxy", "kvm")
@pytest.mark.parametrize("on_return", [False, True], ids=["uprobe", "uretprobe"])
def test_a_probed_program_runs_as_usual(sandbox, sandbox_setting, programs, sources, on_return):
    program = programs.c(sources / "probed.c")
    with probe(program, "probed", on_return) as hits:
        result = sandbox().run(program)
        assert (result.stdout, result.stderr) == (4 * "250\n", "")
        assert result.status == 128 + signal.SIGTRAP
        assert hits() == (0 if sandbox_setting.engine == "kvm" else 1000)


@pytest.mark.kvm
def test_kvm_passes_several_probes_in_a_page_and_its_code_stays_read_only(sandbox, pages):
    with probe(pages, "with_load"), probe(pages, "bare_syscall"), probe(pages, "seven"):
        result = sandbox(engine="kvm").run(pages, "call", "fork", "read", text="x")
    assert (result.output, result.stderr) == (2 * RIGHT + "EFAULT\n", "")


@pytest.mark.kvm
@pytest.mark.parametrize("name", ["with_load", "bare_syscall", "seven"])
def test_kvm_passes_a_probe_that_comes_and_goes_after_the_patcher(sandbox, pages, name):
    with sandbox(engine="kvm").start(pages, "call", "pause", "call", "pause", "call") as running:
        running.read_until("paused\n")
        with probe(pages, name):
            running.send("x")
            assert running.read_until("paused\n") == RIGHT + "paused\n"
        assert running.finish().output == RIGHT


@pytest.mark.kvm
def test_kvm_passes_a_probe_that_a_child_inherits_from_the_probed_process(sandbox, pages):
    with sandbox(engine="kvm").start(pages, "call", "pause", "fork") as running:
        running.read_until("paused\n")
        (guest,) = (process for process in process_tree(running.pid) if process.name == pages.name)
        with probe(pages, "seven", pid=guest.pid):
            assert running.finish().output == RIGHT


@pytest.mark.kvm
def test_kvm_leaves_a_program_its_own_breakpoints(sandbox, native, pages):
    handled = ("handle", "trap", "call", "trap", "write", "trap")
    expected = [native.run(pages, *handled), native.run(pages, "trap")]
    assert expected[0].output == f"2 traps\n{RIGHT}4 traps\n7 traps\n"
    runner = sandbox(engine="kvm")
    with probe(pages, "seven"):
        assert [runner.run(pages, *handled), runner.run(pages, "trap")] == expected


@pytest.mark.kvm
def test_kvm_names_the_cause_when_a_probe_is_in_code_that_the_program_has_changed(sandbox, pages):
    with probe(pages, "seven"):
        result = sandbox(engine="kvm").run(pages, "write", "call")
    assert result.status == 128 + signal.SIGTRAP
    assert "the cause is a uprobe" in result.stderr
