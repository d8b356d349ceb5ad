"""The example that is imported from a Docker Compose file: nginx, an application, PostgreSQL, Redis and a migration."""

import http.client
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support import images
from tests.support.compositions import Project
from tests.support.runner import TIMEOUT, Runner, wait_until

pytestmark = pytest.mark.images

EXAMPLE = Path(__file__).parents[3] / "examples/stack"
REQUESTS = 10_000
CLIENTS = 4


@pytest.fixture
def stack(project: Project, host_port: int) -> Project:
    for file in EXAMPLE.iterdir():
        if file.is_file() and not file.name.startswith("liteshield."):
            shutil.copy(file, project.folder)
    images.tool(project.folder / "build_images.py")
    command = project.command.with_environment(PORT=str(host_port), LITESHIELD_IMAGE_CACHE=f"{project.folder}/cache")
    stack = replace(project, command=command)
    stack.succeed("import", "compose.yaml", "-o", "liteshield.yaml")
    stack.succeed("up", "-d")
    return stack


def visit(port: int) -> str:
    client = http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)
    try:
        client.request("GET", "/")
        response = client.getresponse()
        return response.read().decode() if response.status == 200 else f"status {response.status}"
    except (OSError, http.client.HTTPException) as error:
        return repr(error)
    finally:
        client.close()


def test_the_imported_stack_comes_up_unedited(stack: Project, cli: Runner, host_port: int) -> None:
    for number in (1, 2, 3):
        assert visit(host_port) == f"Hello, visitor {number}. We have coffee and tea.\n"
    rows = stack.ps()
    assert len([name for name in rows if name.startswith("app")]) == 2
    assert {(row["ready"], row["denials"]) for row in rows.values()} == {(True, 0)}, stack.run("logs").output
    assert rows["migrate"]["exit_code"] == 0
    assert (stack.folder / "liteshield.volumes/data/PG_VERSION").exists()

    assert "an-example" not in (stack.folder / "liteshield.yaml").read_text()
    assert cli.run("lint", "--strict", "liteshield.yaml").status == 0
    assert "bad address" in stack.run("exec", "proxy", "--", "wget", "http://db:5432").stderr


@pytest.mark.slow
def test_the_database_outlasts_the_composition(stack: Project, host_port: int) -> None:
    insert = "PGPASSWORD=$POSTGRES_PASSWORD psql -h 127.0.0.1 -U postgres -c \"INSERT INTO products VALUES ('ale')\""
    stack.succeed("exec", "db", "--", "sh", "-c", insert)
    stack.succeed("down")
    stack.succeed("up", "-d")
    assert visit(host_port) == "Hello, visitor 1. We have ale and coffee and tea.\n"


@pytest.mark.slow
def test_a_reload_under_steady_load_loses_no_request(stack: Project, host_port: int) -> None:
    answers: list[str] = []
    is_over = threading.Event()

    def load() -> None:
        while not is_over.is_set():
            answers.append(visit(host_port))

    greetings = ["Hello"]
    with ThreadPoolExecutor(CLIENTS) as clients:
        loads = [clients.submit(load) for _ in range(CLIENTS)]
        try:
            wait_until(lambda: len(answers) > 100, "the load has begun")
            while len(answers) < REQUESTS:
                greetings.append(f"Release {len(greetings)}")
                changed = replace(stack, command=stack.command.with_environment(GREETING=greetings[-1]))
                changed.succeed("import", "compose.yaml", "-o", "liteshield.yaml")
                stack.succeed("reload")
                wait_until(lambda: answers[-1].startswith(f"{greetings[-1]},"), "the release answers")
        finally:
            is_over.set()
    assert [each.exception() for each in loads] == [None] * CLIENTS
    counts = Counter(answer.partition(",")[0] for answer in answers)
    assert counts.keys() == set(greetings), (counts, stack.run("logs", "--tail", "30").output)
    # Redis has counted each request once, so none was tried again.
    visitors = sorted(int(answer.split("visitor ")[1].partition(".")[0]) for answer in answers)
    assert visitors == list(range(1, len(answers) + 1))
