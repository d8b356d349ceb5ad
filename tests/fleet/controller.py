"""Runs the real `ansible-playbook` against the test hosts, with the collection installed as a user installs it."""

import contextlib
import copy
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tests.fleet.hosts import ENVIRONMENT, Host, Network, call
from tests.support.installation import built_wheel

ROOT = Path(__file__).parents[2]
PREPARED = ROOT / "build/fleet"
TOOLS = Path(sys.executable).parent
HOME = "/opt/liteshield/compositions/shop"
SERVICE = "liteshield-shop.service"

# Every secret of the tests holds this, so that any spelling of one is noticed.
SECRET_CORE = "kumquat7Xq9"
PASSWORD = f'{SECRET_CORE} "quoted" \\ é'
GREETING = "{{ 6 * 7 }} $HOME %n `id` \"'\\ \n0o17 é\U0001f600"
SECRET_ARGUMENT = {"secret": "password", "template": "--password={}"}
WORKLOADS = {
    "web": {
        "extends": ["web.yaml"],
        "command": ["python3", "/srv/server.py", SECRET_ARGUMENT],
        "environment": {"GREETING": "{{ greeting }}"},
        "secrets": {"password": {}},
        "filesystem": [{"path": "/data", "type": "host", "source": "/srv/shop data", "mode": "rw"}],
        "healthcheck": {"tcp": 8000, "interval": "300ms", "retries": 400},
    },
    "idle": {
        "extends": ["base"],
        "command": ["sleep", "infinity"],
        "filesystem": [{"path": "/web.yaml", "type": "host", "source": "web.yaml"}],
        "depends_on": ["web"],
        "restart": False,
    },
}

_FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1], timeout=60).read().decode())"


def workloads(**web):
    """The usual ones, with some keys of `web` replaced."""
    changed = copy.deepcopy(WORKLOADS)
    changed["web"] |= web
    return changed


@dataclass(frozen=True)
class Play:
    output: str = field(repr=False)

    @property
    def recap(self) -> dict[str, dict[str, int]]:
        lines = re.findall(r"^(host\d) +: (ok=.*)$", self.output, re.MULTILINE)
        return {host: {key: int(n) for key, n in re.findall(r"(\w+)=(\d+)", counts)} for host, counts in lines}

    def changed(self) -> dict[str, int]:
        return {host: counts["changed"] for host, counts in self.recap.items()}


class Controller:
    def __init__(self, network: Network, folder: Path) -> None:
        self.hosts = network.hosts
        self.folder = folder
        self._network = network
        self._runs = 0
        self._environment = ENVIRONMENT | {"HOME": str(folder), "ANSIBLE_HOME": str(folder / "ansible")}
        self._tool("ansible-galaxy", "collection", "install", "--offline", ROOT / "ansible")
        shutil.copytree(Path(__file__).with_name("shop"), folder / "shop")
        self.wheel = built_wheel()
        (folder / "ansible.cfg").write_text(
            "[defaults]\ninventory = hosts.yml\ninterpreter_python = /usr/bin/python3\n"
            "callback_result_format = yaml\ndisplay_args_to_stdout = true\n"
            "[ssh_connection]\npipelining = true\nssh_args = -F /dev/null -o ControlMaster=auto -o ControlPersist=60s"
            f" -o UserKnownHostsFile={network.known_hosts}\ncontrol_path_dir = {folder}/ssh\n"
        )
        settings = {
            "ansible_user": "deploy",
            "ansible_ssh_private_key_file": str(network.key),
            "ansible_timeout": 120,
            "liteshield_name": "shop",
            "liteshield_wheel": str(self.wheel),
            "liteshield_wheelhouse": str(PREPARED / "wheelhouse"),
            "liteshield_files": "shop",
            "liteshield_directories": ["/srv/shop data"],
            "liteshield_metrics": "127.0.0.1:9464",
            "liteshield_settle_seconds": 1,
            "liteshield_workloads": WORKLOADS,
            "liteshield_secrets": {"password": PASSWORD},
        }
        members = {host.name: {"ansible_host": host.address} for host in self.hosts}
        (folder / "hosts.yml").write_text(json.dumps({"liteshield": {"hosts": members, "vars": settings}}))
        (folder / "group_vars").mkdir()
        (folder / "group_vars/all.yml").write_text(f"greeting: !unsafe {json.dumps(GREETING, ensure_ascii=False)}\n")

    def _tool(self, name, *arguments, **options):
        command = (*self._network.enter, TOOLS / name, *arguments)
        return call(*command, cwd=self.folder, env=self._environment, timeout=1200, **options)

    def play(self, playbook: str, *arguments, fails=False, **variables) -> Play:
        """Always with diffs and at the highest verbosity, so that every run is also a test for leaks."""
        self._runs += 1
        extra = self.folder / f"run{self._runs}.json"
        extra.write_text(json.dumps(variables))
        options = ("--diff", "-vvvvvv", "--extra-vars", f"@{extra}", *arguments)
        result = self._tool("ansible-playbook", f"liteshield.fleet.{playbook}", *options, check=False)
        output, log = result.stdout + result.stderr, extra.with_suffix(".log")
        log.write_text(output)
        assert SECRET_CORE not in output, log
        failures = re.findall(r"^fatal: .*\n(?: .*\n)*", output, re.MULTILINE)
        assert result.returncode == (2 if fails else 0), f"{log}\n{''.join(failures) or result.stderr}"
        return Play(output)

    def get(self, host: Host, path: str = "/", port: int = 80):
        url = f"http://{host.address}:{port}{path}"
        return json.loads(call(*self._network.enter, sys.executable, "-c", _FETCH, url).stdout)

    @contextlib.contextmanager
    def load(self, host: Host, count: int) -> Iterator[dict[str, int]]:
        """Asks at least `count` times, and all the while. Afterwards it holds how often each answer or error came."""
        script = Path(__file__).with_name("load.py")
        command = [str(word) for word in (*self._network.enter, sys.executable, script, host.address, count)]
        answers: dict[str, int] = {}
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as client:
            assert client.stdout.readline() == b"asking\n"
            yield answers
            answers |= json.loads(client.communicate()[0])

    def disconnect(self) -> None:
        for socket in self.folder.glob("ssh/*"):
            call("ssh", "-F", "/dev/null", "-S", socket, "-O", "exit", "unused", check=False)
