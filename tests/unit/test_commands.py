"""The installed command: its output, its messages and its exit codes."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from liteshield.cli.main import _dispatch

pytestmark = pytest.mark.not_quick

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("liteshield")


def liteshield(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "env": os.environ | {"COLUMNS": "80"}} | options
    return subprocess.run([COMMAND, *arguments], stderr=subprocess.PIPE, text=True, check=False, **options)


def test_version():
    assert re.fullmatch(r"liteshield \d+\.\d+\.\d+\n", liteshield("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run --timeout soon true", 125, "--timeout"),
        ("run", 125, "no command"),
        ("run -p bad.yaml true", 125, "bad.yaml:2:1: error: unknown key"),
        ("run -v data true", 125, "-v data: the path inside the sandbox is missing"),
        ("run -v .:/a:cow true", 125, '-v .:/a:cow: unknown "mode" value'),
        ("run -e =1 true", 125, "not a variable name"),
        ("run --engine xen true", 125, "userspace"),
        ("explain bad.yaml", 1, "bad.yaml:2:1: error: unknown key"),
        ("explain gone.yaml", 1, "cannot read gone.yaml"),
        ("explain base --format \x1b[2J", 2, "--format"),
        ("compile base", 2, "--output"),
        ("compile base -o .", 1, "not a bundle"),
        ("run --allow example.org true", 125, "is not a destination"),
        ("run --events gone/events true", 125, "cannot write gone/events"),
        ("run --ceiling base -v .:/a true", 125, "-v .:/a: the ceiling does not permit reading"),
        ("run --ceiling base --audit true", 125, "cannot keep to a ceiling"),
        ("run --ceiling base --ceiling wide.yaml -p wide.yaml true", 125, "the ceiling does not permit"),
        ("lint", 2, "PATH"),
        ("compose", 2, "Missing command"),
        ("lint base --config bad.yaml --config bad.yaml", 2, "give it once"),
        ("profile scan bad.yaml -o ./bad.yaml", 2, "would replace an input"),
        ("profile import bad.yaml -o bad.yaml", 2, "would replace an input"),
        ("profile export wide.yaml --to oci -o wide.yaml", 2, "would replace an input"),
        ("profile merge base --events bad.yaml -o bad.yaml", 2, "would replace an input"),
        ("profile record -o bad.yaml ./bad.yaml", 2, "would replace an input"),
        ("lint base --config bad.yaml", 1, "bad.yaml:1:1: error: unknown key"),
        ("profile diff base bad.yaml", 1, "bad.yaml:2:1: error: unknown key"),
        ("profile merge base --events bad.yaml -o out.yaml", 1, "bad.yaml:1:1: error: the line is not JSON"),
        ("profile merge base -o gone/out.yaml", 1, "cannot write gone/out.yaml"),
    ],
)
def test_a_failure_is_a_message_a_hint_and_an_exit_code(save, arguments, status, message):
    save("nonsense: 1", "bad.yaml")
    save('network: {mode: proxy, allow: ["host:1"]}', "wide.yaml")
    result = liteshield(*arguments.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert re.fullmatch(r"[ -~]*error: [ -~]+\n  hint: [ -~]+\n", result.stderr)
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ("run --rm -it --image app sh", "nothing is left of a sandbox"),
        ("run -it --image app sh", "leave -it out"),
        ("compose exec -it web sh", "leave -it out"),
        ("run --image app --network host id", "--allow HOST:PORT"),
        ("run --image app -p 127.0.0.1:8080:80", "write --publish 127.0.0.1:8080:80"),
        ("run --image app -v data:/data", "`mkdir data`, and write -v ./data:/data:rw"),
        ("run -v .:/data:rw,z true", "use ro, rw or overlay"),
        ("run --entrypoint sh", "--entrypoint needs --image"),
        ("run --image ./app.tar --entrypoint=", "there is no command"),
        ("run --image ./app.tar", "docker save -o /"),
        ("run --allow host true", 'the port is missing\n  hint: write it as in "host:443"'),
        ("compose up -d web", "`compose start NAME`"),
        ("compose down -v", "liteshield.volumes"),
        ("compose up", "`liteshield compose import docker-compose.yml -o liteshield.yaml`"),
        ("compose -f docker-compose.yml up", "`liteshield compose import docker-compose.yml -o liteshield.yaml`"),
    ],
)
def test_a_habit_from_docker_is_answered_with_its_counterpart(save, monkeypatch, capsys, arguments, answer):
    save("services: {web: {image: app}}", "docker-compose.yml")
    monkeypatch.setenv("LITESHIELD_IMAGE_CACHE", os.path.abspath("cache"))
    assert _dispatch(arguments.split(), None) != 0
    assert answer in capsys.readouterr().err


def test_output_that_cannot_be_written_is_a_message():
    with open("/dev/full", "w") as full:
        result = liteshield("schema", stdout=full)
    assert (result.returncode, result.stderr) == (1, "liteshield: error: [Errno 28] No space left on device\n")


def test_run_does_not_import_rich():
    imported = liteshield("run", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "liteshield.compiler" in imported
    assert not re.search(r"\| +rich\b", imported)


def test_compile_prints_the_digest(tmp_path):
    assert liteshield("compile", "base", "-o", tmp_path / "b").stdout == (tmp_path / "b/digest").read_text()


def test_explain_reads_a_pipe_and_needs_no_source():
    policy = "version: 1\nenvironment: {TOKEN: hunter2}\nfilesystem: [{path: /a, type: host, source: /no/such}]"
    output = liteshield("explain", "/dev/stdin", "--format", "json", input=policy).stdout
    explained = json.loads(output)
    assert explained["filesystem"][0]["source"] == "/no/such"
    assert list(explained["host_interface"]["services"]) == ["core", "fs"]
    assert "hunter2" not in output


def test_explain_fits_the_terminal_and_shows_user_text_inertly(save):
    policy = save('extends: [base]\ncommand: ["[/bold]:smile:\\e[2J"]\nsyscalls: {allow: [bpf, read], block: [getpid]}')
    output = liteshield("explain", policy).stdout
    assert all(len(line) <= 80 and line.isprintable() for line in output.split("\n"))
    assert "[/bold]:smile:\\x1b[2J" in output
    assert re.search(r"allowing has no effect \(p\.yaml:4\)\s+bpf", output)
    assert re.search(r"getpid\s+it is answered inside the guest", output)
    union = json.loads(liteshield("explain", policy, "--format", "json").stdout)["host_interface"]["union"]
    assert re.search(rf"union +{len(union)} ", output)


def test_the_schema_accepts_the_preset_and_the_docs_example_and_rejects_mistakes(plan_of):
    schema = json.loads(liteshield("schema").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/reference/policies.md").read_text(), re.DOTALL)[1]
    assert plan_of(example.encode()).hostname == "cache"
    for policy in (example, ROOT / "policies/presets/base.yaml", "{version: 1, environment: {PORT: 80}}"):
        validator.validate(YAML(typ="safe").load(policy))
    for mistake in ({"comand": []}, {"syscalls": {"allow": ["epol_wait"]}}, {"filesystem": [{"path": "/a"}]}):
        assert not validator.is_valid({"version": 1} | mistake)


def test_doctor_passes_on_a_host_that_runs_the_tests():
    result = liteshield("doctor", "-p", "base")
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "This host is ready."), result.stdout


def test_doctor_names_a_missing_source_and_a_busy_port(save):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        mounts = "[{path: /a, type: host, source: gone}, {path: /b, type: host, source: gone, optional: true}]"
        policy = save(f'filesystem: {mounts}\nnetwork: {{mode: proxy, publish: ["{port}:80"]}}')
        result = liteshield("doctor", "-p", policy, "--format", "json")
    report = json.loads(result.stdout)
    fixes = {check["name"]: check["fix"] for check in report["checks"] if check["status"] == "failed"}
    assert (result.returncode, report["ok"]) == (1, False)
    assert list(fixes) == ["source of /a", f"port 127.0.0.1:{port}"]
    assert "p.yaml:2" in fixes["source of /a"]


def test_doctor_checks_each_workload_of_a_composition(save):
    lacking = "{command: [sh], filesystem: [{path: /a, type: host, source: gone}]}"
    result = liteshield("doctor", "-p", save(f"workloads: {{a: {{command: [sh]}}, b: {lacking}}}"), "--format", "json")
    failed = [check["name"] for check in json.loads(result.stdout)["checks"] if check["status"] == "failed"]
    assert (result.returncode, failed) == (1, ["b: source of /a"])


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_a_policy_on_standard_output_has_sources_relative_to_the_current_folder(save, output):
    policy = save("filesystem: [{path: /a, type: host, source: data}]")
    assert "source: ./data," in liteshield("profile", "merge", policy, "-o", output).stdout
