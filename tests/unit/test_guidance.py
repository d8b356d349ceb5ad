"""What the commands say to someone who has taken a likely wrong turn, and that it costs them no work."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from liteshield import LiteShieldError
from liteshield.cli import compose_target
from liteshield.cli.commands import app
from liteshield.cli.compose_text import describe
from liteshield.doctor.workload import check_workload
from liteshield.lint.discovery import find_policies

COMPOSITION = "name: guidance\nworkloads: {web: {extends: [base], command: [sh]}}"


def command(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


@pytest.mark.parametrize(
    ("group", "name", "text"),
    [
        ("profile", "a.service", b"[Service]\nExecStart=/bin/true\n"),
        ("compose", "compose.yml", b"services: {web: {image: nginx}}\n"),
    ],
)
def test_each_different_file_that_is_replaced_is_kept_where_lint_does_not_look(save, group, name, text):
    words = (group, "import", save(text, name), "-o", "out/p.yaml")
    for number in (1, 2):
        save(f"hostname: edit{number}", "out/p.yaml")
        assert f"kept as out/p.yaml.~{number}~" in command(*words).stderr
    assert "kept as" not in command(*words).stderr
    assert [kept.read_text().split()[-1] for kept in sorted(Path("out").glob("*~"))] == ["edit1", "edit2"]
    assert find_policies(["out"]) == ["out/p.yaml"]


def test_explain_sums_up_a_presets_settings_unless_it_is_about_that_preset(save):
    own = "[{path: /etc/mine, type: host, source: /etc/mine, optional: true}]"
    output = command("explain", save(f"extends: [base]\nfilesystem: {own}")).stdout
    assert ("/etc/mine" in output, "/usr" in output.split(), "/etc/fonts" in output) == (True, True, False)
    assert "explain base" in output
    assert "/etc/fonts" in command("explain", "base").stdout


@pytest.mark.parametrize(("body", "meant"), [("extends: [base]", "run -p p.yaml"), (COMPOSITION, "compose -f p.yaml")])
def test_a_policy_in_the_place_of_a_program_gets_the_command_that_was_meant(save, body, meant):
    with pytest.raises(LiteShieldError, match=meant):
        command("run", save(body))


def test_logs_beside_a_composition_points_to_compose(save):
    save(COMPOSITION, "liteshield.yaml")
    with pytest.raises(LiteShieldError, match="compose logs no-such-sandbox"):
        command("logs", "no-such-sandbox")


def test_a_composition_of_another_user_is_not_said_to_be_down(tmp_path, monkeypatch):
    monkeypatch.setattr(compose_target, "default_directory", lambda name, **_: tmp_path / "own" / name)
    monkeypatch.setattr(compose_target, "system_directory", lambda name: tmp_path / name)
    assert command("compose", "-n", "notes", "ps").stderr == "notes is not up\n"
    (tmp_path / "notes").mkdir()
    assert "use sudo" in command("compose", "-n", "notes", "ps").stderr
    with pytest.raises(LiteShieldError, match="use sudo"):
        command("compose", "-n", "notes", "logs")


def test_the_code_of_a_workload_that_restarts_cannot_be_taken_for_a_count():
    status = {"state": "restarting", "stopped": False, "exit_code": 3, "reason": "exit", "limits": []}
    assert describe(status) == "restarting (exit 3)"


@pytest.mark.parametrize(
    ("program", "statuses"), [("sh", []), ("not-installed", ["failed"]), ("/app/not-built", ["warning"])]
)
def test_doctor_finds_a_program_that_the_host_lacks(plan_of, program, statuses):
    plan = plan_of(f"extends: [base]\ncommand: [{program}]\nfilesystem: [{{path: /app, type: host, source: .}}]")
    checks = check_workload(plan, health_check=[program])
    for name in ("command", "health check"):
        assert [check.status for check in checks if check.name == name] == statuses
