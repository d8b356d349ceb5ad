"""An ordinary user's shell, with `liteshield` on its path."""

import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.installation import built_wheel
from tests.support.runner import Runner
from tests.support.slow import slow
from tests.support.stage import Stage


@pytest.fixture(scope="session")
def wheel_scripts(stage: Stage) -> Path:
    """Of a clean environment outside the checkout. The dependencies come from the package index."""
    home = stage.root / "environment"
    subprocess.run(["/usr/bin/python3", "-m", "venv", home], check=True)
    subprocess.run([home / "bin/pip", "install", "--quiet", built_wheel()], check=True)
    return home / "bin"


@pytest.fixture(params=["checkout", slow("wheel")])
def shell(request: pytest.FixtureRequest, native: Runner, work: Path) -> Runner:
    if request.param == "wheel":
        scripts = request.getfixturevalue("wheel_scripts")
    else:
        cli: Runner = request.getfixturevalue("cli")
        scripts = work / "bin"
        scripts.mkdir()
        words = ["env", f"PYTHONPATH={cli.environment.get('PYTHONPATH', '')}", *map(str, cli.prefix)]
        (scripts / "liteshield").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (scripts / "liteshield").chmod(0o755)
    path = f"{scripts}:{native.environment['PATH']}"
    return native.with_environment(PATH=path, HOME=str(work), XDG_RUNTIME_DIR=str(work))
