"""Jobs, files of variables, HTTP checks, and the restart of a workload that is unhealthy."""

from typing import Any

import pytest

from tests.support.bundles import host_mount
from tests.support.compositions import Project, idle, shell


def test_a_dependant_starts_once_its_job_has_succeeded(project: Project) -> None:
    shared = [host_mount("/w", project.folder, "rw")]
    project.folder.chmod(0o777)
    project.up(
        migrate=shell("sleep 0.4; echo migrated >/w/schema", job=True, filesystem=shared),
        app=shell("cat /w/schema; exec sleep infinity", depends_on=["migrate"], filesystem=shared),
    )
    project.await_log("app", "migrated")
    assert project.run("ps", "--check").status == 0


def test_a_failed_job_fails_up_and_its_dependant_never_starts(project: Project) -> None:
    project.write(
        migrate=shell("sleep 0.4; echo no such table; exit 3", job=True),
        app=shell("echo started; exec sleep infinity", depends_on=["migrate"]),
    )
    result = project.run("up", "-d")
    assert result.status == 1
    assert "the job migrate exited with 3" in result.stderr
    assert "no such table" in result.stderr
    assert "started" not in project.run("logs", "app").output


def test_a_job_that_restart_runs_again_ends_after_four_tries(project: Project) -> None:
    mounts = [host_mount("/w", project.folder)]
    project.up(migrate=shell("test ! -e /w/broken", job=True, restart="on-failure", filesystem=mounts))
    (project.folder / "broken").touch()
    assert project.run("restart", "migrate").status == 1
    row = project.ps()["migrate"]
    assert (row["state"], row["restarts"]) == ("exited", 4)


def test_a_failed_job_that_was_rolled_back_does_not_fail_an_attached_up(project: Project) -> None:
    project.write(app=idle())
    with project.command.start("up") as attached:
        project.await_row("app", state="running")
        assert project.reload(app=idle(), migrate=shell("exit 3", job=True)).status == 1
        project.succeed("down")
        assert attached.finish().status == 0


def test_a_reload_that_skips_jobs_changes_only_the_other_workloads(project: Project) -> None:
    project.up(migrate=shell("true", job=True), app=idle(depends_on=["migrate"]))
    project.write(
        migrate=shell("exit 3", job=True),
        seed=shell("exit 4", job=True),
        app=shell("echo older; exec sleep infinity", depends_on=["migrate", "seed"]),
    )
    project.succeed("reload", "--skip-jobs")
    project.await_log("app", "older")
    assert project.run("ps", "--check").status == 0


def test_files_of_variables_yield_to_environment_and_are_read_again_by_reload(project: Project) -> None:
    (project.folder / "one.env").write_text("A=one\nB=one\nC=one\n")
    (project.folder / "two.env").write_text("B='two words'\n")
    script = 'echo "$A,$B,$C"; exec sleep infinity'
    project.up(app=shell(script, env_file=["one.env", "two.env"], environment={"C": "own"}))
    project.await_log("app", "one,two words,own")
    (project.folder / "two.env").write_text("A\n")
    assert "A has no value in" in project.run("reload").stderr
    (project.folder / "two.env").write_text("A=new\n")
    project.succeed("reload")
    project.await_log("app", "new,one,own")


def _file_server(project: Project, **check: Any) -> dict[str, Any]:
    return idle(
        command=["python3", "-m", "http.server", "-d", "/w"],
        filesystem=[host_mount("/w", project.folder)],
        healthcheck={"http": "8000/health?deep=1", "interval": "50ms", **check},
    )


def test_an_http_check_judges_the_status_and_restarts_what_turns_unhealthy(project: Project) -> None:
    (project.folder / "health").write_bytes(bytes(300_000))
    project.up(web=_file_server(project, restart=True, retries=2, start_period="1m"))
    (project.folder / "health").unlink()
    project.await_log("web", "unhealthy: its check got the status 404 for /health?deep=1")
    (project.folder / "health").mkdir()
    project.await_row("web", restarts=1, health="healthy")
    assert '" 301 -' in project.run("logs").output


@pytest.mark.slow
def test_an_http_check_fails_a_server_that_never_accepts(project: Project) -> None:
    server = "import socket, time; listener = socket.create_server(('', 8000)); time.sleep(600)"
    check = {"http": 8000, "timeout": "100ms", "interval": "50ms", "retries": 1, "start_period": "2s"}
    project.write(web=idle(command=["python3", "-Sc", server], healthcheck=check))
    result = project.run("up", "-d")
    assert result.status == 1
    assert "web is unhealthy" in result.stderr
