"""Each service is a program of its own, which holds only what its role needs."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import ORDINARY, ROOT, needs_root
from tests.support.loopback import free_port
from tests.support.process_tree import process_tree
from tests.support.runner import Runner, wait_until

SECRET = "only-fs-and-the-workload-need-this"
_AT_RANDOM = (25).to_bytes(8, "little")
as_root = pytest.mark.parametrize("identity", [pytest.param(ROOT, marks=needs_root)], ids=["root"])


def services_of(launcher: int) -> dict[str, Path]:
    names = ("liteshield", "liteshield-core", "liteshield-fs", "liteshield-net")
    return {process.name: Path(f"/proc/{process.pid}") for process in process_tree(launcher) if process.name in names}


def read_memory(process: Path, address: int, size: int) -> bytes:
    with (process / "mem").open("rb", buffering=0) as memory:
        memory.seek(address)
        return memory.read(size)


def canary_seed(process: Path) -> bytes:
    """The kernel's random bytes, from which the C library takes it."""
    vector = (process / "auxv").read_bytes()
    entries = {vector[start : start + 8]: vector[start + 8 : start + 16] for start in range(0, len(vector), 16)}
    return read_memory(process, int.from_bytes(entries[_AT_RANDOM], "little"), 16)


def heap_and_stack(process: Path) -> bytes:
    ranges = re.findall(r"^(\w+)-(\w+) .*\[(?:heap|stack)\]$", (process / "maps").read_text(), re.MULTILINE)
    return b"".join(read_memory(process, int(start, 16), int(end, 16) - int(start, 16)) for start, end in ranges)


@as_root
def test_the_services_share_no_program_canary_or_secret(sandbox: Sandbox, work: Path) -> None:
    (work / "key").write_text(SECRET)
    network = {"mode": "proxy", "publish": [f"{free_port()}:80"]}
    box = sandbox(network=network, secrets={"key": {"file": str(work / "key"), "env": "KEY"}})
    with box.start("sh", "-c", 'echo "$KEY" $(cat /run/secrets/key); read go') as running:
        assert running.read_until("\n") == f"{SECRET} {SECRET}\n"
        services = services_of(running.pid)
        programs = {(process / "exe").readlink().name for process in services.values()}
        assert programs == {"run", "core-service", "fs-service", "net-service"}
        assert len({canary_seed(process) for process in services.values()}) == len(services)
        holders = {name for name, process in services.items() if SECRET.encode() in heap_and_stack(process)}
        assert holders == {"liteshield", "liteshield-fs"}  # The launcher masks it in messages.
        for process in services.values():
            assert SECRET not in (process / "cmdline").read_text() + (process / "environ").read_text()
            assert "CapAmb:\t0000000000000000" in (process / "status").read_text()
        assert running.finish("go\n").status == 0


@as_root
def test_the_host_engines_init_is_a_program_of_its_own_and_keeps_no_secret(sandbox: Sandbox, work: Path) -> None:
    (work / "key").write_text(SECRET)
    box = sandbox(engine="host", secrets={"key": {"file": str(work / "key"), "env": "KEY"}})
    with box.start("sh", "-c", 'echo "$KEY" $(cat /run/secrets/key); read go') as running:
        assert running.read_until("\n") == f"{SECRET} {SECRET}\n"
        services = services_of(running.pid)
        init = services["liteshield-core"]
        assert (init / "exe").readlink().name == "host-init"
        assert canary_seed(init) != canary_seed(services["liteshield"])
        wait_until(lambda: "CapAmb:\t0000000000000000" in (init / "status").read_text(), "init has confined itself")
        assert SECRET.encode() not in heap_and_stack(init)
        assert SECRET not in (init / "cmdline").read_text() + (init / "environ").read_text()
        assert running.finish("go\n").status == 0


@as_root
@pytest.mark.parametrize("is_readable", [False, True])
def test_the_host_user_cannot_look_into_the_services(
    is_readable: bool, cli: Runner, native: Runner, work: Path
) -> None:
    assert cli.run("compile", "base", "--host-user", f"{ORDINARY.uid}:{ORDINARY.gid}", "-o", "bundle").status == 0
    if is_readable:
        for program in (work / "bundle/programs").iterdir():
            program.chmod(0o755)
    as_host_user = ("setpriv", f"--reuid={ORDINARY.uid}", f"--regid={ORDINARY.gid}", "--clear-groups")
    with native.start(work / "bundle/run", "sh", "-c", "echo started; read go") as running:
        running.read_until("started\n")
        services = services_of(running.pid)
        for name in ("liteshield-core", "liteshield-fs"):
            assert "Permission denied" in native.run(*as_host_user, "cat", services[name] / "maps").stderr
        assert running.finish("go\n").status == 0


def test_the_manuals_command_gives_a_bundles_digest(cli: Runner, native: Runner, work: Path) -> None:
    network = {"mode": "proxy", "publish": [f"{free_port()}:80"]}
    (work / "p.yaml").write_text(json.dumps({"version": 1, "extends": ["base"], "network": network}))
    digest = cli.run("compile", "p.yaml", "-o", "bundle").output.strip()
    result = native.run("sh", "-c", "cd bundle; cat run runtime plan $(LC_ALL=C ls programs/*) | sha256sum")
    assert result.output.split()[0] == digest


def test_a_bundle_without_its_services_says_so(cli: Runner, native: Runner, work: Path) -> None:
    assert cli.run("compile", "base", "-o", "bundle").status == 0
    shutil.rmtree(work / "bundle/programs")
    result = native.run("bundle/run", "true")
    assert result.status == 125
    assert "cannot open programs/core-service" in result.stderr
    assert "copy the whole bundle" in result.stderr
