"""An ordinary user's shell, with `liteshield` on its path."""

import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.docs.following import Reader
from tests.support.images import open_to_all, tool
from tests.support.installation import built_wheel
from tests.support.runner import Runner
from tests.support.slow import slow
from tests.support.stage import Stage


@pytest.fixture(scope="session")
def wheel_scripts(stage: Stage) -> Path:
    """Of a clean environment outside the checkout. The dependencies come from the package index."""
    home = stage.root / "environment"
    subprocess.run(["/usr/bin/python3", "-m", "venv", home], check=True)
    subprocess.run([home / "bin/pip", "install", "--quiet", f"{built_wheel()}[gateway]"], check=True)
    return home / "bin"


@pytest.fixture(scope="session")
def offline_scripts(stage: Stage) -> Path:
    """A registry is the one thing that a test cannot have, so this skopeo takes every image from one layout."""
    home = Path(tempfile.mkdtemp(dir=stage.root))
    root, image = home / "root", f"{home}/layout:latest"
    for folder in ("bin", "etc"):
        (root / folder).mkdir(parents=True)
    (root / "etc/os-release").write_text("ID=example\n")
    shutil.copy("/bin/busybox", root / "bin")
    for applet in ("cat", "httpd", "ls", "wget"):
        (root / "bin" / applet).symlink_to("busybox")
    tool("umoci", "init", "--layout", home / "layout")
    tool("umoci", "new", "--image", image)
    tool("umoci", "insert", "--rootless", "--image", image, root, "/")
    open_to_all(home)
    write_script(home / "skopeo", f'/usr/bin/skopeo "${{@/#docker:*/oci:{image}}}"')
    return home


def write_script(path: Path, command: str) -> None:
    path.write_text(f"#!/bin/bash\nexec {command}\n")
    path.chmod(0o755)


@pytest.fixture(params=["checkout", slow("wheel")])
def reader(request: pytest.FixtureRequest, native: Runner, work: Path, offline_scripts: Path) -> Reader:
    if request.param == "wheel":
        scripts = request.getfixturevalue("wheel_scripts")
    else:
        cli: Runner = request.getfixturevalue("cli")
        scripts = work / "bin"
        scripts.mkdir()
        setting = ["env", f"PYTHONPATH={cli.environment.get('PYTHONPATH', '')}"]
        for name, words in (("liteshield", cli.prefix), ("python3", [sys.executable])):
            write_script(scripts / name, f'{shlex.join([*setting, *map(str, words)])} "$@"')
    path = f"{scripts}:{offline_scripts}:{native.environment['PATH']}"
    return Reader(native.with_environment(PATH=path, HOME=str(work), XDG_RUNTIME_DIR=str(work)), work)
