"""A composition and a named sandbox, each with a round of commands whose every result is checked."""

import json
import urllib.request
from collections import Counter
from contextlib import ExitStack
from typing import Any

from liteshield.manager.control_block import SLOTS
from tests.faults.store import BODY, Upload, digest_of
from tests.faults.subject import ROUNDS_BETWEEN_CHORES, Parts, Subject
from tests.support.compositions import Project, idle, redis
from tests.support.gateway import split
from tests.support.loopback import connect, free_port, receive_all, repeating
from tests.support.process_tree import parent_of, process_tree
from tests.support.runner import TIMEOUT, Runner, Word
from tests.support.web import TOKEN, gateway_keys

FETCHES = 20
"""Requests that share one connection to the gateway."""
COMMANDS = 8
NAMES = 16
"""Files take turns at so many names. Ever new ones would go on filling the cache of names, up to its 32 MiB."""

_WEB_SERVER = """
import os, socket
listener = socket.create_server(("", 8000))
while True:
    with listener.accept()[0] as client:
        client.sendall(os.environ["RELEASE"].encode())
"""

# A kept connection, two that upload, a request that is refused, and a client that leaves in the middle of its body.
_AGENT_SCRIPT = f"""
set -e
cat >/tmp/body
export CURL_CA_BUNDLE=/run/gateway/authority.pem
curl -fsS "$URL/v1/[1-{FETCHES}]"
curl -fsS -T /tmp/body "$URL/v1/whole" --next -fsS -T - "$URL/v1/chunks" </tmp/body
curl -sS -o /dev/null -w '%{{http_code}}\\n' "$URL/v2/"
curl -s -T /tmp/body -H 'Content-Length: 999999' --max-time 0.1 "$URL/v1/cut" || echo $?
redis-cli -h cache incr visits
"""


def abandon_a_command(runner: Runner, *words: Word) -> None:
    """The caller is killed, which has to end the command and its child."""
    with runner.start(*words, "sh", "-c", "sleep infinity & echo began; wait") as running:
        running.read_until("began\n")


class Composition(Subject):
    """`cache` and `agent` run throughout and take live updates. The replicas of `web` are replaced under load.

    Every round, a command in `agent` goes through the gateway and to `cache`, and the metrics are read. The chores
    take turns: a reload, a joined sandbox, `compose run`, and a command whose caller is killed.
    """

    def __init__(self, cli: Runner, store: Any, stack: ExitStack) -> None:
        self.load, self._store, self._port, self._metrics_port = Counter(), store, free_port(), free_port()
        work, heading = cli.directory, {"metrics": self._metrics_port}
        self._project = Project(
            cli.with_prefix("compose", "--state-dir", work / "state"), work, work / "state", heading
        )
        (work / "body").write_bytes(BODY)
        stack.callback(self._project.run, "down")
        self._project.up(**self._workloads(0))
        self._lasting = {name: pid for name, pid in self._project.pids().items() if name in ("cache", "agent")}
        self.pid = parent_of(self._lasting["cache"])

    def serve_a_round(self, number: int) -> None:
        self._use_the_gateway(number)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{self._metrics_port}/metrics", timeout=TIMEOUT
        ) as metrics:
            assert b"liteshield_up{" in metrics.read()
        chores = (self._reload, self._join, self._run_one_off, self._abandon)
        chores[number % ROUNDS_BETWEEN_CHORES]()

    def parts(self) -> Parts:
        agent, gateway = split(process_tree(self._lasting["agent"]))
        everything = process_tree(self.pid)
        children = [each for each in everything[1:] if each.is_alive() and parent_of(each.pid) == self.pid]
        return {
            "manager": [everything[0], *(each for each in children if each.name != "liteshield")],
            "cache": process_tree(self._lasting["cache"]),
            "agent": agent,
            "gateway": gateway,
            "web": [each for each in children if each.name == "liteshield" and each.pid not in self._lasting.values()],
        }

    def end(self) -> None:
        assert self._lasting.items() <= self._project.pids().items()
        self._project.succeed("down")
        assert (self._project.state / "supervisor.log").read_text() == ""
        assert not any(path.is_socket() for path in self._project.state.rglob("*"))

    def _workloads(self, release: int) -> dict[str, dict[str, Any]]:
        """A sandbox takes only so many live updates, so after those just `web` changes."""
        rule = f"web:{8000 + min(release, SLOTS - 1)}"
        agent = idle(
            **gateway_keys(self._project.folder, self._store.server_port), environment={"URL": self._store.url}
        )
        agent["network"]["allow"] = ["cache:6379", rule]
        check = {"command": ["redis-cli", "-e", "ping"], "interval": "1s"}
        return {
            "agent": agent,
            "cache": redis(healthcheck=check, network={"mode": "proxy", "allow": [rule]}),
            "web": idle(
                command=["python3", "-Sc", _WEB_SERVER],
                replicas=2,
                environment={"RELEASE": str(release)},
                healthcheck={"tcp": 8000, "interval": "50ms", "max_interval": "1s", "retries": 600},
                network={"mode": "proxy", "publish": [f"{self._port}:8000"]},
            ),
        }

    def _use_the_gateway(self, number: int) -> None:
        with (self._project.folder / "body").open("rb") as body:
            said = self._project.run("exec", "agent", "--", "sh", "-c", _AGENT_SCRIPT, stdin=body).output
        masked = f"Bearer {'*' * len(TOKEN)}"
        assert said.splitlines() == [*[masked] * FETCHES, "/v1/whole", "/v1/chunks", "403", "28", str(number + 1)]
        assert self._store.seen == [
            Upload(f"/v1/{way}", f"Bearer {TOKEN}", digest_of(BODY)) for way in ("whole", "chunks")
        ]
        self._store.seen.clear()
        self.load.update({"requests through the gateway": FETCHES + 4, "commands": 1})

    def _reload(self) -> None:
        release = self.load["reloads"] + 1
        with repeating(self._visit, 0.02) as answers:
            self._project.write(**self._workloads(release))
            said = self._project.succeed("reload")
        assert set(answers) <= {str(release - 1), str(release)}
        assert self._visit() == str(release)
        updates = said.count("updated without a restart")
        assert updates == (2 if release < SLOTS else 0), said
        self.load.update(
            {"reloads": 1, "live updates": updates, "replicas replaced": 2, "clients of those": len(answers)}
        )

    def _join(self) -> None:
        assert self._project.run("exec", "--separate", "cache", "--", "redis-cli", "ping").output == "PONG\n"
        self.load["joined sandboxes"] += 1

    def _run_one_off(self) -> None:
        assert self._project.run("run", "web", "--", "printenv", "RELEASE").output == f"{self.load['reloads']}\n"
        self.load["one-off sandboxes"] += 1

    def _abandon(self) -> None:
        abandon_a_command(self._project.command, "exec", "cache", "--")
        self.load["commands"] += 1

    def _visit(self) -> str:
        with connect(self._port) as connection:
            return receive_all(connection).decode()


class NamedSandbox(Subject):
    """Its commands read input, fail, are denied, time out, run detached and lose their callers."""

    def __init__(self, cli: Runner, stack: ExitStack) -> None:
        self.load, self._cli = Counter(), cli.with_environment(XDG_RUNTIME_DIR=str(cli.directory))
        stack.callback(self._cli.run, "stop", "--timeout", "0", "box")
        assert self._cli.run("run", "-d", "--name", "box", "-w", "/tmp").output == ""
        (listed,) = json.loads(self._cli.run("ps", "--format", "json").output)
        self._launcher = listed["pid"]
        self.pid = parent_of(self._launcher)

    def warm_up(self) -> None:
        """Its manager gains 256 KiB over the first 2,500 commands, and then no more. A soak has hardly that many."""
        for _ in range(3000):
            assert self._cli.run("exec", "box", "true").status == 0

    def serve_a_round(self, number: int) -> None:
        execute, text = self._cli.with_prefix("exec"), f"round {number}\n" * 10_000
        name = number % NAMES
        assert execute.run("box", "sh", "-c", f"cat >{name}", text=text).output == ""
        assert execute.run("box", "cat", name).output == text
        assert execute.run("box", "rm", name).output == ""
        assert execute.run("box", "absent").status == 127
        assert "denied" in execute.run("box", "touch", f"/usr/{name}").stderr
        assert execute.run("--timeout", "20ms", "box", "sleep", "infinity").status == 124
        assert execute.run("-d", "box", "echo", "detached", number).output == ""
        abandon_a_command(execute, "box")
        self.load["commands"] += COMMANDS

    def parts(self) -> Parts:
        sandbox = process_tree(self._launcher)
        return {"manager": [each for each in process_tree(self.pid) if each not in sandbox], "sandbox": sandbox}

    def end(self) -> None:
        assert self._cli.run("logs", "box").output.count("detached") == self.load["commands"] // COMMANDS
        assert self._cli.run("stop", "box").status == 0
