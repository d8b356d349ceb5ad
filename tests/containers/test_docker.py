"""Debian's dockerd: with `liteshield-oci` as its runtime, and with LiteShield inside one of its default containers."""

import pytest

from tests.containers.docker import default_container, running_docker
from tests.containers.engines import succeeds
from tests.support.images import tool
from tests.support.namespaces import require_scopes
from tests.support.runner import wait_until
from tests.without_namespaces.suites import ROOT, pytest_words

IMAGE = "localhost/box:1"


@pytest.fixture(scope="module")
def docker(host, image, cgroup):
    archive = host.directory / "saved.tar"
    tool("skopeo", "--insecure-policy", "copy", "--quiet", f"oci-archive:{image}", f"docker-archive:{archive}:{IMAGE}")
    with running_docker(host, cgroup) as command:
        succeeds(command.run("load", "--input", archive))
        yield command


def test_the_readme_works_inside_a_default_container(docker):
    require_scopes()
    result = default_container(docker, ROOT).run(
        *pytest_words("tests/docs/test_guides.py", "-k", "README"), timeout=120
    )
    assert " 1 passed" in f" {result.output.splitlines()[-1]}"


def test_a_container_is_run_entered_and_stopped(docker, host):
    script = 'trap "exit 7" TERM; echo seen >/tmp/note; echo ready; sleep 100 & wait'
    succeeds(docker.run("run", "-d", "--runtime", "liteshield", "--name", "one", IMAGE, "sh", "-c", script))
    try:
        wait_until(lambda: docker.run("logs", "one").stdout == "ready\n", "it is ready")
        assert host.run("pgrep", "-x", "liteshield-ocim").status == 0
        job = docker.run("exec", "one", "sh", "-c", "cat /tmp/note; exit 3")
        assert (job.status, job.stdout) == (3, "seen\n")
        succeeds(docker.run("stop", "one"))
        assert docker.run("inspect", "--format", "{{.State.ExitCode}}", "one").output == "7\n"
        assert docker.run("logs", "one").stderr == ""
    finally:
        docker.run("rm", "--force", "one")
    wait_until(lambda: host.run("pgrep", "^liteshield").status == 1, "every process has ended")
