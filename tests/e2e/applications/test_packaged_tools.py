"""Tools that keep a part of themselves in /etc give under `base` what they give natively."""

from pathlib import Path

import pytest

from tests.support.bundles import Sandbox, host_mount
from tests.support.runner import Comparison

PAGE = "/Helvetica findfont 20 scalefont setfont 50 50 moveto (hello) show showpage"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        pytest.param("convert -list policy", "rights: None", id="imagemagick-policy"),
        pytest.param("convert -size 60x20 label:hello -compress none pgm:-", "60 20", id="imagemagick-fonts"),
        pytest.param("fc-match sans", "Sans", id="fontconfig"),
        pytest.param(f"gs -q -r20 -sDEVICE=pbm -o - -c '{PAGE}'", "P1", id="ghostscript-paper"),
        pytest.param("gs -q -dNODISPLAY -dBATCH -c '/UniJIS-UTF16-H /CMap findresource =='", "dict", id="cmap"),
        pytest.param("python3 -c 'import sitecustomize; print(sitecustomize)'", "sitecustomize.py", id="python"),
    ],
)
def test_a_tool_finds_its_configuration(same_as_native: Comparison, script: str, expected: str) -> None:
    assert expected in same_as_native("sh", "-c", script).output


def test_imagemagick_refuses_what_the_distribution_forbids(same_as_native: Comparison) -> None:
    result = same_as_native("sh", "-c", "echo text >file; convert label:@file out.png")
    assert "security policy" in result.stderr


def test_java_has_its_security_policy_and_no_file_for_passwords(sandbox: Sandbox) -> None:
    names = {Path(path).name for path in sandbox().shell("find /etc/java-*").output.split()}
    assert {"java.security", "management.properties"} <= names
    assert not {"net.properties", "jmxremote.access", "jmxremote.password"} & names


def test_an_optional_source_in_a_folder_that_is_closed_to_the_caller_is_skipped(sandbox: Sandbox, work: Path) -> None:
    (work / "closed").mkdir()
    (work / "closed/file").touch()
    (work / "closed").chmod(0)
    try:
        mount = host_mount("/file", work / "closed/file") | {"optional": True}
        assert sandbox(mount).shell("test -e /file || echo absent").output == "absent\n"
    finally:
        (work / "closed").chmod(0o755)
