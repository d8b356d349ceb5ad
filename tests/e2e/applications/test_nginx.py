"""nginx as it is deployed: a master that is root, and workers that are www-data."""

import http.client
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ORDINARY, ROOT, needs_root
from tests.support.runner import TIMEOUT, wait_until
from tests.support.settings import HOST_MODES, OTHER_MODES
from tests.support.shell import Shell, open_shell

# In the host engine, only root can give the workers another user.
USERS = [
    pytest.param(ORDINARY, id="user", marks=pytest.mark.not_under(*HOST_MODES)),
    pytest.param(ROOT, id="root", marks=needs_root),
]
pytestmark = [pytest.mark.parametrize("identity", USERS), pytest.mark.also_under(*OTHER_MODES, *HOST_MODES, "kvm")]

PAYLOAD = random.Random(0).randbytes(3 << 20)
CONFIGURATION = """
daemon off;
user www-data;
worker_processes 2;
pid nginx.pid;
error_log error.log warn;
events {}
http {
    sendfile on;
    log_format short '$request_uri $status';
    access_log access.log short;
    client_body_temp_path /tmp/body;
    client_max_body_size 8m;
    proxy_temp_path /tmp/proxy;
    fastcgi_temp_path /tmp/fastcgi;
    uwsgi_temp_path /tmp/uwsgi;
    scgi_temp_path /tmp/scgi;
    server {
        listen 127.0.0.1:PORT;
        listen unix:/tmp/upstream.sock;
        root site;
        location = /greeting { return 200 GREETING; }
        location /proxied/ { proxy_pass http://unix:/tmp/upstream.sock:/; }
        location /uploads/ { root /tmp; dav_methods PUT; }
    }
}
"""
NGINX = 'nginx -p "$PWD" -c nginx.conf -e error.log'


@dataclass(frozen=True)
class Nginx:
    shell: Shell
    work: Path
    port: int

    def configure(self, greeting: str) -> None:
        (self.work / "nginx.conf").write_text(
            CONFIGURATION.replace("PORT", str(self.port)).replace("GREETING", greeting)
        )

    def request(self, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)) as connection:
            connection.request("PUT" if body else "GET", path, body)
            response = connection.getresponse()
            return response.status, response.read()

    def greets_with(self, greeting: str) -> bool:
        with suppress(ConnectionError):
            return self.request("/greeting") == (200, greeting.encode())
        return False

    def workers(self) -> dict[str, str]:
        """Each one's user, by process ID."""
        return dict(line.split() for line in self.shell.do("ps -o pid=,user= --ppid $master").splitlines())

    def log(self, name: str = "access.log") -> str:
        return (self.work / name).read_text()


@pytest.fixture
def nginx(sandbox: Sandbox, work: Path, host_port: int) -> Iterator[Nginx]:
    (work / "site").mkdir()
    (work / "site").chmod(0o777)  # The tests may be root's, and the sandbox an ordinary user's.
    (work / "site/payload").write_bytes(PAYLOAD)
    network = {"mode": "proxy", "publish": [f"{host_port}:{host_port}"]}
    with open_shell(sandbox(user="root", users=["www-data"], network=network)) as shell:
        nginx = Nginx(shell, work, host_port)
        nginx.configure("first")
        shell.do(f"{NGINX} -t")
        shell.do(f"rm -f /tmp/upstream.sock; {NGINX} & master=$!")
        wait_until(lambda: nginx.greets_with("first"), "nginx answers")
        wait_until(lambda: list(nginx.workers().values()) == ["www-data"] * 2, "two workers are www-data")
        yield nginx
        assert shell.do(f"{NGINX} -s quit && wait $master") == ""
    assert not (work / "nginx.pid").exists()
    assert [line for line in nginx.log("error.log").splitlines() if "[alert]" in line or "[emerg]" in line] == []


def test_workers_serve_files_and_proxy(nginx: Nginx) -> None:
    with ThreadPoolExecutor(8) as clients:
        answers = clients.map(nginx.request, ["/payload", "/proxied/payload"] * 8)
        assert [answer == (200, PAYLOAD) for answer in answers] == [True] * 16
    assert nginx.request("/missing")[0] == 404


def test_workers_have_only_the_rights_of_www_data(nginx: Nginx) -> None:
    assert nginx.shell.do("ps -o user= -p $master") == "root\n"
    nginx.shell.do("echo secret >site/private && chmod 600 site/private && install -d -o www-data /tmp/uploads")
    assert nginx.request("/private")[0] == 403
    assert nginx.request("/uploads/file", PAYLOAD)[0] == 201
    assert nginx.shell.do("cmp site/payload /tmp/uploads/file && stat -c %U /tmp/uploads/file") == "www-data\n"


def test_a_reload_replaces_the_workers(nginx: Nginx) -> None:
    before = nginx.workers()
    nginx.configure("second")
    nginx.shell.do(f"{NGINX} -s reload")
    wait_until(lambda: not nginx.workers().keys() & before.keys(), "the old workers have gone")
    assert list(nginx.workers().values()) == ["www-data"] * 2
    assert nginx.greets_with("second")


def test_logs_rotate_and_lose_no_request(nginx: Nginx) -> None:
    sent = []

    def reaches_the_new_log() -> bool:
        sent.append(f"/greeting?{len(sent)}")
        assert nginx.request(sent[-1])[0] == 200
        return (nginx.work / "access.log").exists() and nginx.log() != ""

    def logged() -> list[str]:
        return sorted(line for line in (nginx.log("access.log.1") + nginx.log()).splitlines() if "?" in line)

    nginx.shell.do(f"mv access.log access.log.1 && {NGINX} -s reopen")
    wait_until(reaches_the_new_log, "a worker writes to the new log")
    wait_until(lambda: logged() == sorted(f"{path} 200" for path in sent), "every request is logged once")
    assert "/greeting 200" in nginx.log("access.log.1")
