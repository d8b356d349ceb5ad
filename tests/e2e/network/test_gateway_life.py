"""The gateway starts with every kind of launch, keeps its secret out of all that stays, and ends with its sandbox."""

import http.server
import json
import os
import shutil
import signal

import pytest

from tests.support.compositions import Project, idle
from tests.support.gateway import holds_token, split
from tests.support.identity import as_both_users, needs_root
from tests.support.keyring import require_keyrings
from tests.support.process_tree import process_tree
from tests.support.runner import wait_until
from tests.support.web import BEARER, TOKEN, gateway_keys, serving_tls, write_certificates


class Recorder(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, self.headers["Authorization"]))
        self.send_response(204)
        self.end_headers()


@pytest.fixture
def server(work):
    with serving_tls(work, Recorder) as server:
        yield server


def save(work, stated):
    (work / "p.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], **stated}))


@needs_root
@pytest.mark.also_under("host-proxy", "no-namespaces", "kvm")
@pytest.mark.always_under("kvm")
def test_no_process_of_the_workloads_sandbox_holds_the_secret_and_nothing_outlasts_it(sandbox, server, work):
    runner = sandbox(**gateway_keys(work, server.server_port, {"from_env": "TOKEN"})).with_environment(TOKEN=TOKEN)
    with runner.start("sh", "-c", f"curl -fsS {server.url}/v1/a; ls /run/secrets; echo ready; read line") as running:
        assert running.read_until("ready\n") == "ready\n"
        own, gateways = split(process_tree(running.pid))
        assert [process.name for process in own if holds_token(process)] == []
        assert any(holds_token(process) for process in gateways if process.name.startswith("python"))
        assert running.finish("\n").status == 0
        assert [process.name for process in gateways if process.is_alive()] == []
    assert server.seen == [("/v1/a", f"Bearer {TOKEN}")]


@pytest.mark.also_under("host-proxy", "no-namespaces")
@pytest.mark.parametrize("victim", ["launcher", "gateway's launcher", "python", "liteshield-net", "liteshield-gate"])
def test_killing_any_part_ends_both_sandboxes(sandbox, work, victim):
    write_certificates(work)
    runner = sandbox(**gateway_keys(work, source={"from_env": "TOKEN"})).with_environment(TOKEN=TOKEN)
    with runner.start("sh", "-c", "echo ready; sleep 600") as running:
        running.read_until("ready\n")
        own, gateways = split(process_tree(running.pid))
        launchers = {"launcher": own[0], "gateway's launcher": gateways[0]}
        chosen = launchers.get(victim) or next(each for each in (*gateways, *own) if each.name.startswith(victim))
        os.kill(chosen.pid, signal.SIGKILL)
        result = running.finish()
        wait_until(lambda: not any(process.is_alive() for process in (*own, *gateways)), "all processes have ended")
    assert result.status == (137 if victim == "launcher" else 125)
    assert ("the gateway has ended" in result.stderr) == (victim not in ("launcher", "liteshield-gate"))


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "the variable TOKEN, which holds a secret, is not set"),
        ("", "is empty"),
        ("one\r\nTwo: 2", "cannot go in"),
    ],
)
def test_the_workload_does_not_start_without_a_usable_secret(sandbox, work, value, cause):
    write_certificates(work)
    runner = sandbox(**gateway_keys(work, source={"from_env": "TOKEN"}))
    result = (runner if value is None else runner.with_environment(TOKEN=value)).run("echo", "started")
    assert (result.status, result.stdout) == (125, "")
    assert cause in result.stderr
    assert "Two" not in result.stderr


def test_the_callers_own_value_cannot_be_passed_in_beside_the_gateway(sandbox, work):
    write_certificates(work)
    runner = sandbox(**gateway_keys(work, source={"from_env": "TOKEN"}), environment={"TOKEN": TOKEN})
    result = runner.with_environment(TOKEN=TOKEN).run("/bin/true")
    assert result.status == 125
    assert "the workload's own TOKEN holds the secret" in result.stderr


def test_a_link_that_the_workload_could_have_left_does_not_choose_the_secret(sandbox, server, work):
    runner = sandbox(**gateway_keys(work, source={"file": str(work / "keys/token")}))
    (work / "keys").symlink_to(".")
    result = runner.run("true")
    assert result.status == 125
    assert "keys is a link in a folder that the workload can write" in result.stderr


@as_both_users
def test_a_repeated_run_starts_from_a_cache_that_holds_no_header_and_reports_refusals(cli, server, work):
    require_keyrings()
    stated = gateway_keys(work, server.server_port)
    stated["network"]["http"][0]["headers"] = BEARER | {"X-Team": "private-text"}
    save(work, stated)
    runner = cli.with_environment(XDG_CACHE_HOME=str(work / "cache"), PYTHONPROFILEIMPORTTIME="1")
    script = f"cat /w/token; echo >>/w/private-ca.pem; curl -s {server.url}/v1/a {server.url}/v2/a?private"
    for _ in range(10):
        result = runner.run("run", "-p", "p.yaml", "-v", ".:/w:rw", "--events", "events", "sh", "-c", script)
        if "import time:" not in result.stderr:
            break
    assert "import time:" not in result.stderr
    assert result.output == f"liteshield: network.http has no rule for GET {server.url}/v2/a\n"
    assert set(server.seen) == {("/v1/a", f"Bearer {TOKEN}")}
    events = {(event["kind"], event["target"]) for event in map(json.loads, (work / "events").read_text().splitlines())}
    assert events == {("request", f"GET {server.url}/v2/a"), ("hidden", "/w/token"), ("write", "/w/private-ca.pem")}
    kept = b"".join(path.read_bytes() for path in (work / "cache").rglob("*") if path.is_file())
    assert not [text for text in (TOKEN, "private-text", "Bearer") if text.encode() in kept]


def test_an_audit_lets_another_request_pass_without_the_secret(cli, server, work):
    save(work, gateway_keys(work, server.server_port))
    result = cli.run("run", "-p", "p.yaml", "--audit", "curl", "-fsS", f"{server.url}/v1/a", f"{server.url}/v2/a")
    assert f"audit: GET {server.url}/v2/a: network.http has no rule" in result.stderr
    assert server.seen == [("/v1/a", f"Bearer {TOKEN}"), ("/v2/a", None)]


def test_a_bundle_brings_the_gateways_code_and_can_be_moved_and_replaced(cli, native, server, work):
    save(work, gateway_keys(work, server.server_port))
    digests = {cli.run("compile", "p.yaml", "-o", "first").output for _ in range(2)}
    assert len(digests) == 1
    moved = shutil.move(work / "first", work / "moved")
    assert native.run(moved / "run", "curl", "-fsS", f"{server.url}/v1/a").output == ""
    assert server.seen == [("/v1/a", f"Bearer {TOKEN}")]
    assert TOKEN.encode() not in (moved / "plan").read_bytes()


@pytest.mark.compose
@pytest.mark.parametrize("engine", ["userspace", pytest.param("host", marks=pytest.mark.slow)])
def test_a_composition_shares_the_gateway_with_its_commands_and_reloads_a_new_secret(cli, server, work, engine):
    project = Project(cli.with_prefix("compose", "--state-dir", work / "state"), work, work / "state")
    agent = idle(**gateway_keys(work, server.server_port), engine=engine)
    try:
        project.up(agent=agent)
        assert project.run("exec", "agent", "--", "curl", "-fsS", f"{server.url}/v1/a").output == ""
        (work / "token").write_text("a-new-token")
        assert project.reload(agent=agent).status == 0
        assert project.run("exec", "agent", "--", "curl", "-fsS", f"{server.url}/v1/b").output == ""
        processes = project.processes()
    finally:
        project.succeed("down")
    assert server.seen == [("/v1/a", f"Bearer {TOKEN}"), ("/v1/b", "Bearer a-new-token")]
    wait_until(lambda: not any(process.is_alive() for process in processes), "all processes have ended")
    assert not [path for path in project.state.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()]
