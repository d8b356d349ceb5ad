"""Redis and nginx, each with a round of load whose every answer is checked."""

import random
import signal
import socket
import struct
from abc import abstractmethod
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from tests.faults.subject import ROUNDS_BETWEEN_CHORES, Parts, Subject
from tests.support.bundles import Sandbox
from tests.support.loopback import connect, free_port
from tests.support.process_tree import process_tree
from tests.support.runner import Runner, wait_until

CLIENTS = 16
VISITS = 12
"""Connections that each client makes in a round."""
PAGES = {"small": random.Random(0).randbytes(700), "large": random.Random(1).randbytes(600_000)}

NGINX_CONFIGURATION = """
daemon off;
worker_processes 2;
pid nginx.pid;
error_log stderr crit;
events {}
http {
    sendfile on;
    access_log access.log;
    client_body_temp_path /tmp/body;
    proxy_temp_path /tmp/proxy;
    fastcgi_temp_path /tmp/fastcgi;
    uwsgi_temp_path /tmp/uwsgi;
    scgi_temp_path /tmp/scgi;
    server {
        listen 127.0.0.1:PORT;
        root site;
        location /proxied/ { proxy_pass http://127.0.0.1:PORT/; }
    }
}
"""


class Server(Subject):
    """Of every four connections, two end in good order, one is reset after its answers, and one in the middle."""

    def __init__(self, native: Runner, sandbox: Sandbox, stack: ExitStack) -> None:
        self.native, self.port, self.load = native, free_port(), Counter()
        runner = sandbox(network={"mode": "proxy", "publish": [f"{self.port}:{self.port}"]})
        self.running = stack.enter_context(runner.start(*self.command()))
        self.pid = self.running.pid
        self._wait_until_up()

    @abstractmethod
    def command(self) -> tuple[str | int | Path, ...]: ...

    @abstractmethod
    def exchange(self, connection: socket.socket, answers: BinaryIO, chance: random.Random) -> None: ...

    @abstractmethod
    def ask_for_much(self, connection: socket.socket) -> None: ...

    def serve_a_round(self, number: int) -> None:
        with ThreadPoolExecutor(CLIENTS) as clients:
            self.load["requests"] += sum(clients.map(self._visit, range(number * CLIENTS, (number + 1) * CLIENTS)))
        self.load["connections"] += CLIENTS * VISITS

    def parts(self) -> Parts:
        self._wait_until_up()  # Fs closes files that were only read when the next request comes.
        return {"sandbox": process_tree(self.pid)}

    def end(self) -> None:
        self.running.process.terminate()
        ended = self.running.finish()
        assert ended.status == 0, ended.stderr
        assert "liteshield: error" not in ended.stderr
        assert "nginx: [" not in ended.stderr

    def _wait_until_up(self) -> None:
        def answers() -> bool:
            with suppress(ConnectionError), connect(self.port) as connection, connection.makefile("rb") as stream:
                self.exchange(connection, stream, random.Random(0))
                return True
            return False

        wait_until(answers, "the server answers")

    def _visit(self, seed: int) -> int:
        chance = random.Random(seed)
        requests = 0
        for visit in range(VISITS):
            with connect(self.port) as connection, connection.makefile("rb") as answers:
                for _ in range(chance.randint(1, 5)):
                    self.exchange(connection, answers, chance)
                    requests += 1
                if visit % 4 == 3:
                    self.ask_for_much(connection)
                    assert answers.read(1)
                if visit % 4 >= 2:
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return requests


class Redis(Server):
    """Keeps an append-only file. Its chores fork: a snapshot, and a rewrite of that file."""

    BENCHMARK_REQUESTS = 2000

    def command(self) -> tuple[str | int | Path, ...]:
        settings = ("--bind", "127.0.0.1", "--port", self.port, "--save", "", "--appendonly", "yes")
        return ("redis-server", *settings, "--logfile", "redis.log")

    def exchange(self, connection: socket.socket, answers: BinaryIO, chance: random.Random) -> None:
        key, value = b"%016x" % chance.getrandbits(64), chance.randbytes(chance.randint(1, 2000)).hex().encode()
        connection.sendall(b"SET %s %s\r\nGETDEL %s\r\n" % (key, value, key))
        expected = b"+OK\r\n$%d\r\n%s\r\n" % (len(value), value)
        assert answers.read(len(expected)) == expected

    def ask_for_much(self, connection: socket.socket) -> None:
        connection.sendall(b"GET large\r\n")

    def ask(self, *words: str | int) -> str:
        return self.native.run("redis-cli", "-p", self.port, *words).output.strip()

    def serve_a_round(self, number: int) -> None:
        has_chore = number % ROUNDS_BETWEEN_CHORES == 0
        if has_chore:
            assert self.ask("setrange", "large", 600_000, "x") == "600001"
            assert "Background" in self.ask("bgsave" if number // ROUNDS_BETWEEN_CHORES % 2 else "bgrewriteaof")
        super().serve_a_round(number)
        options = ("-p", self.port, "-c", 50, "-n", self.BENCHMARK_REQUESTS)
        assert self.native.run("redis-benchmark", "-q", *options, "incr", "counter").output
        assert int(self.ask("get", "counter")) == (number + 1) * self.BENCHMARK_REQUESTS
        self.load["requests"] += self.BENCHMARK_REQUESTS
        self.load["connections"] += 50
        if has_chore:
            wait_until(lambda: "_in_progress:1" not in self.ask("info", "persistence"), "the chore ends")
            assert "status:err" not in self.ask("info", "persistence")


class Nginx(Server):
    """Serves files, also as a proxy for itself. Its chores are a new log and new workers."""

    def command(self) -> tuple[str | int | Path, ...]:
        work = self.native.directory
        (work / "site").mkdir()
        for name, page in PAGES.items():
            (work / "site" / name).write_bytes(page)
        (work / "nginx.conf").write_text(NGINX_CONFIGURATION.replace("PORT", str(self.port)))
        return ("nginx", "-p", work, "-c", "nginx.conf", "-e", "stderr")

    def exchange(self, connection: socket.socket, answers: BinaryIO, chance: random.Random) -> None:
        name = "large" if chance.random() < 0.03 else "small"
        connection.sendall(f"GET {chance.choice(('/', '/proxied/'))}{name} HTTP/1.1\r\nHost: test\r\n\r\n".encode())
        assert answers.readline() == b"HTTP/1.1 200 OK\r\n"
        while answers.readline().strip():
            pass
        assert answers.read(len(PAGES[name])) == PAGES[name]

    def ask_for_much(self, connection: socket.socket) -> None:
        connection.sendall(b"GET /large HTTP/1.1\r\nHost: test\r\n\r\n")

    def serve_a_round(self, number: int) -> None:
        if number % ROUNDS_BETWEEN_CHORES == 0:
            self._replace_workers()
        super().serve_a_round(number)

    def _replace_workers(self) -> None:
        """Between rounds, because a worker that retires closes its idle connections."""
        wait_until(lambda: [each.name for each in process_tree(self.pid)].count("nginx") == 3, "two workers run")
        old = process_tree(self.pid)
        log = self.native.directory / "access.log"
        log.unlink()
        self.running.process.send_signal(signal.SIGHUP)
        wait_until(lambda: sum(not process.is_alive() for process in old) == 2, "the old workers have gone")
        assert log.exists()
