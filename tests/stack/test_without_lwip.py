"""On a host without lwIP, LiteShield installs and runs, and `mode: stack` says what is missing."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.loopback import free_port

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_only_the_stack_is_missing(tmp_path: Path) -> None:
    home = tmp_path / "environment"
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("platlib"))
    options = ["--no-index", "--no-deps", "--ignore-installed", "--no-build-isolation", "--no-cache-dir"]
    options += [f"--config-settings=setup-args=-Dlwip_source={tmp_path}/absent"]
    tools = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([home / "bin/python", "-m", "pip", "install", *options, ROOT], env=tools, cwd=tmp_path, check=True)

    def liteshield(*words: str) -> subprocess.CompletedProcess[str]:
        command = [home / "bin/liteshield", *words]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True)

    network = {"mode": "stack", "publish": [f"{free_port()}:80"]}
    (tmp_path / "stack.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "network": network}))
    assert liteshield("run", "--publish", f"{free_port()}:80", "--", "true").returncode == 0
    refused = liteshield("run", "-p", "stack.yaml", "--", "true")
    assert refused.returncode == 125
    assert "built without lwIP" in refused.stderr
    assert "scripts/setup-lwip" in refused.stderr
    checks = json.loads(liteshield("doctor", "-p", "stack.yaml", "--format", "json").stdout)["checks"]
    assert [check["name"] for check in checks if check["status"] == "failed"] == ["lwIP"]
