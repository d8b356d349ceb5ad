"""The presets for toolchains build real projects offline, and find what is installed in a home folder."""

import json
import os
from pathlib import Path

import pytest

from tests.support.identity import ORDINARY, ROOT, Identity
from tests.support.runner import Runner
from tests.support.slow import SAMPLED_ENGINES, slow

PRESETS = ("python", "node", "go", "rust", "java")
PROJECT = {
    "test_sum.py": "import unittest\nclass Sum(unittest.TestCase):\n    def test(self): print(6 * 7)\n",
    "package.json": '{"name": "sum", "version": "1.0.0", "bin": "sum.js", "scripts": {"test": "node sum.js"}}',
    "sum.js": "#!/usr/bin/env node\nconsole.log(6 * 7)\n",
    "go.mod": "module sum\n\ngo 1.19\n",
    "sum.go": "package sum\n\nconst Answer = 6 * 7\n",
    "sum_test.go": 'package sum\n\nimport "testing"\n\nfunc TestSum(t *testing.T) { t.Log(Answer) }\n',
    "Cargo.toml": '[package]\nname = "sum"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/main.rs": 'fn main() { println!("{}", 6 * 7) }\n',
    "Sum.java": 'class Sum { public static void main(String[] words) { System.out.println(41 + "é".length()); } }\n',
    "pom.xml": "<project><modelVersion>4.0.0</modelVersion>"
    "<groupId>a</groupId><artifactId>sum</artifactId><version>42</version></project>",
}
PROGRAMS = {
    ".pyenv/shims/python3": "pyenv",
    ".local/bin/uv": "uv",
    ".nvm/versions/node/v9.11.2/bin/node": "9",
    ".nvm/versions/node/v9.11.2/bin/nvm-only": "9",
    ".nvm/versions/node/v22.1.0/bin/node": "22",
    ".nvm/versions/node/v22.1.0/bin/nvm-only": "22",
    "go/bin/gopls": "gopls",
    ".cargo/bin/cargo": "cargo",
    ".sdkman/candidates/maven/3.9.9/bin/mvn": "maven",
}
CREDENTIALS = (
    *(".pypirc", ".netrc", ".config/pip/pip.conf", ".pyenv/versions/3.12.1/pip.conf", ".local/bin/deploy"),
    *(".local/share/uv/credentials/credentials.toml", ".local/share/uv/python/cpython-3.13/pip.conf", ".npmrc"),
    *(".nvm/versions/node/v22.1.0/etc/npmrc", ".config/go/env", "go/pkg/mod/cache/vcs/1/config", ".m2/settings.xml"),
    *(".cargo/credentials.toml", ".cargo/config.toml", ".gradle/gradle.properties"),
    ".sdkman/candidates/maven/3.9.9/conf/settings.xml",
)


def write_files(folder: Path, files: dict[str, str], owner: Identity) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    for path in (folder, *folder.rglob("*")):
        os.chown(path, owner.uid, owner.gid)


@pytest.mark.parametrize("identity", [ROOT if os.geteuid() == 0 else ORDINARY], ids=["caller"])
@pytest.mark.parametrize(
    ("preset", "script"),
    [
        ("python", "python3 -m unittest 2>/dev/null"),
        ("node", "npm test --silent"),
        ("go", "go build && go doc Answer >/dev/null && echo 42"),
        ("rust", "cargo run --quiet"),
        ("java", "javac Sum.java && java Sum"),
        slow("node", "npm install --silent --global . && sum"),
        slow("go", "go test -v | grep -o 42$"),
        slow("java", "mvn --batch-mode --offline validate | sed -n 's/.*Building sum //p'"),
    ],
)
def test_a_small_project_builds(cli: Runner, work: Path, identity: Identity, preset: str, script: str) -> None:
    """With the toolchains of whoever runs the tests, wherever those are."""
    write_files(work / "project", PROJECT, identity)
    own = cli.with_environment(HOME=os.path.expanduser("~"), PATH=os.environ["PATH"], LITESHIELD_NO_CACHE="1")
    result = own.run("run", "-p", preset, "-v", "project:/work:overlay", "-w", "/work", "sh", "-c", script, timeout=300)
    assert result.output == "42\n"
    assert [line for line in result.stderr.splitlines() if "liteshield:" in line and "were discarded" not in line] == []


@pytest.fixture
def home(work: Path, identity: Identity) -> Path:
    programs = {path: f"#!/bin/sh\necho {word}\n" for path, word in PROGRAMS.items()}
    write_files(work / "my home", programs | dict.fromkeys(CREDENTIALS, "hunter2"), identity)
    candidates = work / "my home/.sdkman/candidates"
    (candidates / "maven/current").symlink_to(candidates / "maven/3.9.9")
    write_files(work / "elsewhere", {"conf/settings.xml": "hunter2"}, identity)
    (candidates / "maven/linked").symlink_to(work / "elsewhere")
    return work / "my home"


@pytest.mark.parametrize("engine", SAMPLED_ENGINES[:2])
def test_together_they_show_a_homes_programs_and_no_credential(cli: Runner, home: Path, engine: str) -> None:
    script = 'python3; uv; gopls; cargo; mvn; grep -Rl hunter2 "$0" 2>/dev/null; touch "$0/.cargo/bin/x" || echo kept'
    flags = [word for preset in PRESETS for word in ("-p", preset)]
    result = cli.with_environment(HOME=str(home)).run("run", "--engine", engine, *flags, "sh", "-c", script, home)
    assert result.output.split() == ["pyenv", "uv", "gopls", "cargo", "maven", "kept"]


@pytest.mark.slow
def test_the_callers_version_is_taken_also_from_a_cached_plan(cli: Runner, home: Path, identity: Identity) -> None:
    def versions(first_in_path: str) -> list[str]:
        caller = cli.with_environment(HOME=str(home), PATH=f"{home}/.nvm/versions/node/{first_in_path}/bin:/usr/bin")
        script = 'nvm-only; node -p "process.execPath"; grep -Rl hunter2 "$0"; true'
        return caller.run("run", "-p", "node", "--", "sh", "-c", script, home).output.split()

    assert versions("v9.11.2") == ["9", "9"]
    assert versions("v22.1.0") == ["22", "22"]
    assert versions("none") == ["22", "/usr/bin/node"]
    newer = {"bin/nvm-only": "#!/bin/sh\necho 100\n", "etc/npmrc": "hunter2"}
    write_files(home / ".nvm/versions/node/v100.0.0", newer, identity)
    assert versions("none") == ["100", "/usr/bin/node"]


def test_they_pass_lint(cli: Runner, home: Path) -> None:
    assert "no findings" in cli.with_environment(HOME=str(home)).run("lint", *PRESETS).stderr


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_they_grant_no_network_and_no_further_host_call(cli: Runner, home: Path, preset: str) -> None:
    own, base = (
        json.loads(cli.with_environment(HOME=str(home)).run("explain", name, "--format", "json").output)
        for name in (preset, "base")
    )
    assert (own["network"], own["host_interface"]) == (base["network"], base["host_interface"])


@pytest.mark.slow
def test_a_merged_policy_names_no_path_of_this_host(cli: Runner, home: Path) -> None:
    merged = cli.with_environment(HOME=str(home)).run("profile", "merge", "python", "rust", "-o", "-").output
    assert merged == "version: 1\nextends: [python, rust]\n"


def test_base_hides_the_logins_of_toolchains_in_usr(cli: Runner, work: Path, identity: Identity) -> None:
    logins = dict.fromkeys(("etc/npmrc", "pip.conf", "cargo/credentials.toml", "etc/other"), "hunter2")
    write_files(work / "local", logins, identity)
    found = cli.run("run", "-v", "local:/usr/local", "--", "grep", "-Rls", "hunter2", "/usr/local")
    assert found.stdout.split() == ["/usr/local/etc/other"]
