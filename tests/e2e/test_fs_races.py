"""fs serves requests side by side, and a guest gains nothing by making them race."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.bundles import Sandbox
from tests.support.outside import MARKER, confining_mounts, surroundings
from tests.support.programs import Programs
from tests.support.runner import Runner

OPERATIONS = list(YAML(typ="safe").load(Path(__file__).parents[2] / "policies" / "syscalls.yaml")["operations"])


@pytest.mark.parametrize("sanitised", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_racing_on_handles_and_names_harms_no_service_and_reaches_nothing(
    sandbox: Sandbox, native: Runner, programs: Programs, sources: Path, work: Path, sanitised: bool
) -> None:
    racer = programs.c(sources / "racing_requests.c")
    paths = ["", "/ro", "/ro/file", "/ro/private/key", "/private/key", "/key", "/sub/key", "/rw/sub"]
    paths += ["/rw", "/rw/a", "/rw/b", "/rw/a/b", "/a", "/b"]
    assert OPERATIONS[0] == "fs_open"
    with surroundings(native, work) as outside:
        guest = sandbox(*confining_mounts(work), sanitised=sanitised)
        result = guest.run(racer, str(OPERATIONS.index("fs_next_disk") + 1), MARKER, *paths, timeout=120)
        assert (result.status, result.stdout) == (0, "still served: done\n"), result.stderr[-2000:]
        outside.assert_untouched()


def test_a_file_that_takes_a_directorys_name_gets_no_set_id_bit(sandbox: Sandbox, work: Path) -> None:
    script = """if True:
        import contextlib, ctypes, os
        os.mkdir("a"), open("b", "w").close(), os.chmod("a", 0o6755)
        is_swapper = os.fork() == 0
        exchange = ctypes.CDLL(None).renameat2
        for _ in range(10000):
            with contextlib.suppress(PermissionError):
                exchange(-100, b"a", -100, b"b", 2) if is_swapper else os.chmod("a", 0o6755)
        is_swapper or os.wait()"""
    assert sandbox().run("python3", "-IS", "-c", script).status == 0
    modes = {path.is_dir(): path.stat().st_mode & 0o6000 for path in (work / "a", work / "b")}
    assert modes == {True: 0o6000, False: 0}
