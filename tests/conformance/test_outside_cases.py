"""Self-checking programs kept in ../shared/cases beside the checkout. Without that folder, nothing is collected."""

from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.runner import Runner

CASES = Path(__file__).parents[3] / "shared" / "cases"
INTERPRETERS = {".sh": "sh", ".py": "python3"}

# The folder also has cases for what is not served yet, and it changes apart from the checkout, so these are named.
SERVED = """
    close_and_fork_never_eintr dev_fd_paths_reopen_descriptors epoll_registered_before_connect
    file_offset_shared_across_fork_exec inotify_sees_other_process_changes nonblocking_connect_reports_result
    open_file_outlives_rename_and_unlink packaged_tools_find_their_etc_files pty_ctrl_c_reaches_foreground_job
    record_lock_visible_to_other_process shared_mapping_coherent_with_read_write signalfd_reports_child_exit
    threads_start_with_or_without_clone3 timed_waits_resume_after_stop udp_connect_assigns_local_address
    unix_socket_passes_open_file
"""
PRESENT = sorted(case.name for case in CASES.glob("*") if case.stem in SERVED.split())

__test__ = bool(PRESENT)


def command_for(name: str, programs: Programs) -> list[str | Path]:
    source = CASES / name
    return [programs.c(source)] if source.suffix == ".c" else [INTERPRETERS[source.suffix], programs.copy(source)]


@pytest.mark.parametrize("patching", ["on", "off"])
@pytest.mark.parametrize("name", PRESENT)
@pytest.mark.also_under("kvm", "sanitised")
def test_passes_as_it_does_natively(
    name: str, patching: str, programs: Programs, native: Runner, sandbox: Sandbox
) -> None:
    command = command_for(name, programs)
    runner = sandbox() if patching == "on" else sandbox().with_environment(LITESHIELD_PATCHING="off")
    expected = native.run(*command).output
    assert runner.run(*command).output == expected
