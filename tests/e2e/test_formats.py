"""What is imported runs, and the shipped workflow judges a pull request."""

import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.installation import activated_environment

WORKFLOW = Path(__file__).parents[2] / "examples" / "github-actions.yml"
HARDENED = """[Service]
Environment=NAME=localhost
ExecStart=/usr/bin/getent ahosts $NAME
SystemCallFilter=@system-service
SystemCallFilter=~@privileged @resources
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6
MemoryDenyWriteExecute=yes
"""
PLAIN = "{version: 1, extends: [base]}"
SITE = "{version: 1, extends: [base], filesystem: [{path: /srv, type: host, source: ./site}]}"
COMPOSED = "{version: 1, name: a, workloads: {web: {extends: [base], command: [sh]}}}"
OPENED = COMPOSED.replace("[sh]", '[sh], network: {mode: proxy, allow: ["a.test:443"]}')
CHILD = "{version: 1, extends: [../parent.yaml]}"


def test_a_hardened_unit_looks_up_a_name(cli, work):
    (work / "web.service").write_text(HARDENED)
    assert cli.run("profile", "import", work / "web.service", "-o", work / "web.yaml").status == 0
    result = cli.run("run", "-p", work / "web.yaml")
    assert result.status == 0, result.stderr
    assert "localhost" in result.stdout


@pytest.mark.parametrize(
    ("before", "after", "widens"),
    [
        ({"policies/web.yaml": SITE}, {}, False),
        ({}, {"policies/web.yaml": PLAIN}, False),
        ({"policies/web.yaml": SITE}, {"policies/web.yaml": SITE.replace("./site", ".")}, True),
        ({"policies/web.yaml": CHILD, "parent.yaml": PLAIN}, {"parent.yaml": SITE}, True),
        ({"liteshield.yaml": OPENED}, {"liteshield.yaml": COMPOSED}, False),
        ({"liteshield.yaml": COMPOSED}, {"liteshield.yaml": OPENED}, True),
        ({}, {"web.liteshield.yml": COMPOSED}, True),
    ],
)
def test_the_workflow_fails_only_a_widening(tmp_path, before, after, widens):
    repository = tmp_path / "repository"
    (repository / "policies").mkdir(parents=True)
    git = ("git", "-C", repository, "-c", "user.name=a", "-c", "user.email=a@example.org")
    subprocess.run([*git, "init", "-q"], check=True)
    for files in (before, after):
        for name, text in files.items():
            (repository / name).write_text(text)
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "change"], check=True)
    script = YAML(typ="safe").load(WORKFLOW)["jobs"]["review"]["steps"][-1]["run"]
    variables = activated_environment() | {"RUNNER_TEMP": str(tmp_path)}
    result = subprocess.run(
        ["bash", "-ec", script], cwd=repository, env=variables, capture_output=True, text=True, check=False
    )
    assert (result.returncode, "+ widens" in result.stdout) == (widens, widens), result.stderr
    assert ("widens-policy" in result.stdout) == widens
