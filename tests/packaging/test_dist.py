"""The wheel of `make dist`, and that no build comes without one of its parts."""

import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.installation import activated_environment, built_wheel

ROOT = Path(__file__).parents[2]


def test_the_wheel_is_for_every_python():
    assert built_wheel().name.endswith("-py3-none-manylinux_2_17_x86_64.whl")


@pytest.mark.parametrize(
    ("notice", "phrase"),
    [
        ("glibc", "Free Software Foundation"),
        ("libext2fs", "Theodore Ts'o"),
        ("lwIP", "Swedish Institute of Computer Science"),
        ("LGPL-2.1", "LESSER GENERAL PUBLIC LICENSE"),
    ],
)
def test_the_wheel_has_the_notices_of_its_libraries(notice, phrase):
    with zipfile.ZipFile(built_wheel()) as wheel:
        (name,) = (name for name in wheel.namelist() if name.endswith(f".dist-info/licenses/third-party/{notice}"))
        assert phrase in wheel.read(name).decode()


def configure(folder, *options, prefix=()):
    command = [*prefix, "meson", "setup", *options, folder / "build", ROOT]
    return subprocess.run(command, env=activated_environment(), capture_output=True, text=True, check=False)


def test_a_build_without_lwip_fails_and_says_what_to_do(tmp_path):
    result = configure(tmp_path, f"-Dlwip_source={tmp_path}/absent")
    assert result.returncode != 0
    assert f"lwIP 2.1 or 2.2 is not at {tmp_path}/absent" in result.stdout
    assert "scripts/setup-lwip" in result.stdout


def test_a_build_without_libext2fs_fails_and_says_what_to_do(tmp_path):
    hiding = 'mount -t tmpfs empty /usr/include/ext2fs && exec "$@"'
    result = configure(tmp_path, prefix=("unshare", "--map-root-user", "--mount", "sh", "-c", hiding, "sh"))
    assert result.returncode != 0
    assert "install libext2fs-dev" in result.stdout
