"""A wheel, an sdist and a git URL each give a `liteshield` that works away from the checkout.

Each installs into a fresh environment that borrows this one's dependencies, so nothing is downloaded.
"""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.installation import activated_environment
from tests.support.slow import slow

ROOT = Path(__file__).parents[2]
IGNORED = shutil.ignore_patterns(".*", "build", "dist", "__pycache__")


def call(*command, cwd, environment=None):
    environment = environment or activated_environment()
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as a repository of its own, because an sdist and a git URL hold only what is committed."""
    copy = shutil.copytree(ROOT, tmp_path_factory.mktemp("packaging") / "source", ignore=IGNORED)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false")
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]):
        call(*git, *step, cwd=copy)
    return copy


def requirement(kind, repository, folder):
    if kind == "git":
        return f"git+{repository.as_uri()}"
    call(
        sys.executable, "-m", "build", f"--{kind}", "--no-isolation", "-x", "-o", folder, repository, cwd=folder.parent
    )
    (archive,) = folder.iterdir()
    return archive


# Each builds everything again. Installing the sdist goes by way of a wheel.
@pytest.mark.parametrize("kind", ["sdist", slow("wheel"), slow("git")])
def test_an_install_works_outside_the_checkout(kind, repository, tmp_path):
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    install = ("install", "--no-index", "--no-deps", "--ignore-installed", "--no-build-isolation", "--no-cache-dir")
    call(home / "bin/python", "-m", "pip", *install, requirement(kind, repository, tmp_path / "dist"), cwd=tmp_path)

    def installed(*command):
        return call(*command, cwd=tmp_path, environment={"PATH": "/usr/bin:/bin"})

    command = home / "bin/liteshield"
    checks = json.loads(installed(command, "doctor", "--format", "json"))["checks"]
    assert str(site / "liteshield/_native") in [check["detail"] for check in checks]
    assert installed(command, "run", "--", "/bin/true") == ""
    installed(command, "compile", "base", "-o", "bundle")
    shutil.rmtree(home)
    assert installed(tmp_path / "bundle/run", "/bin/echo", "hello") == "hello\n"
