"""Three booted hosts and a controller, shared by all tests, because each playbook run is slow."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.fleet.controller import PREPARED, Controller
from tests.fleet.hosts import cgroup2_folder, network
from tests.support.installation import built_wheel


@pytest.fixture(scope="session")
def controller(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("booting test hosts needs root")
    if not cgroup2_folder():
        pytest.skip("the test hosts' systemd needs a cgroup2 mount")
    built_wheel()  # The set-up needs it.
    subprocess.run([Path(__file__).with_name("setup")], check=True)
    with network(3, PREPARED / "debian.tar", tmp_path_factory.mktemp("keys")) as booted:
        controller = Controller(booted, tmp_path_factory.mktemp("ctl"))
        yield controller
        controller.disconnect()


@pytest.fixture(scope="session")
def deployed(controller):
    """The first deployment, to all hosts."""
    return controller.play("rollout", liteshield_serial=3)
