"""Self-checking programs kept in ../shared/cases beside the checkout. Without that folder, nothing is collected."""

from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.programs import Programs
from tests.support.runner import Runner

CASES = Path(__file__).parents[3] / "shared" / "cases"
INTERPRETERS = {".sh": "sh", ".py": "python3"}

# Those that use only what the userspace engine serves.
NAMES = (
    "close_and_fork_never_eintr.c",
    "dev_fd_paths_reopen_descriptors.sh",
    "epoll_registered_before_connect.c",
    "file_offset_shared_across_fork_exec.sh",
    "nonblocking_connect_reports_result.c",
    "open_file_outlives_rename_and_unlink.py",
    "record_lock_visible_to_other_process.c",
    "shared_mapping_coherent_with_read_write.c",
    "signalfd_reports_child_exit.c",
    "threads_start_with_or_without_clone3.c",
    "timed_waits_resume_after_stop.c",
    "udp_connect_assigns_local_address.py",
    "unix_socket_passes_open_file.py",
)
PRESENT = [name for name in NAMES if (CASES / name).exists()]

__test__ = bool(PRESENT)


@pytest.mark.parametrize("patching", ["on", "off"])
@pytest.mark.parametrize("name", PRESENT)
def test_passes_as_it_does_natively(
    name: str, patching: str, programs: Programs, native: Runner, sandbox: Sandbox
) -> None:
    source = CASES / name
    command = [programs.c(source)] if source.suffix == ".c" else [INTERPRETERS[source.suffix], programs.copy(source)]
    runner = sandbox() if patching == "on" else sandbox().with_environment(LITESHIELD_PATCHING="off")
    expected = native.run(*command).output
    assert runner.run(*command).output == expected
