"""A Debian image and a musl one, built with the usual tools. Debian's is fetched from this host's mirror."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.identity import as_both_users, needs_root
from tests.support.images import convert, open_to_all, tool
from tests.support.runner import Runner
from tests.support.stage import Stage

PATIENCE = 900


def packed(home: Path, *settings: str) -> Path:
    """Makes a layout of `home/root`."""
    image = f"{home}/layout:latest"
    tool("umoci", "init", "--layout", home / "layout")
    tool("umoci", "new", "--image", image)
    tool("umoci", "insert", "--rootless", "--image", image, home / "root", "/", timeout=PATIENCE)
    tool("umoci", "config", "--image", image, *settings)
    return home / "layout"


def run(cli: Runner, work: Path, source: Path, *command: str, **keys: str) -> str:
    policy = {"version": 1, "filesystem": [{"path": "/", "type": "image", "source": str(source), **keys}]}
    (work / "policy.yaml").write_text(json.dumps(policy))
    runner = cli.with_environment(LITESHIELD_IMAGE_CACHE=str(work / "cache"))
    return runner.run("run", "-p", "policy.yaml", "--", *command, timeout=PATIENCE).output


@pytest.fixture(scope="module")
def debian(stage: Stage) -> Path:
    home = stage.root / "debian"
    home.mkdir()
    apt = Path("/etc/apt")
    sources = [*apt.glob("sources.list"), *apt.glob("sources.list.d/debian.sources")]
    settings = [f"--aptopt={path}" for path in sorted(apt.glob("apt.conf.d/*")) if "Acquire::http" in path.read_text()]
    tool("mmdebstrap", "--variant=essential", "--mode=root", *settings, "", home / "root", *sources, timeout=PATIENCE)
    layout = packed(home, "--config.cmd=bash", "--config.cmd=-c", "--config.cmd=dpkg -s dpkg | grep ^Status")
    convert(layout, f"docker-archive:{home}/debian.tar:debian:test")
    open_to_all(home / "debian.tar")
    return home / "debian.tar"


@needs_root
@as_both_users
@pytest.mark.slow
def test_debian_runs_and_installs_a_package(cli: Runner, work: Path, debian: Path) -> None:
    assert run(cli, work, debian) == "Status: install ok installed\n"
    script = """
        perl -e 'print scalar(getpwuid($<)), "\\n"'
        cd /root; mkdir -p p/DEBIAN p/usr/bin
        printf '#!/bin/sh\\necho greeted\\n' >p/usr/bin/greet; chmod +x p/usr/bin/*
        printf '%s: %s\\n' Package greet Version 1 Architecture all Maintainer none Description none >p/DEBIAN/control
        dpkg-deb -b p >/dev/null; dpkg -i p.deb >/dev/null; greet
    """
    assert run(cli, work, debian, "bash", "-ec", script, mode="rw") == "root\ngreeted\n"


def test_a_musl_program_runs_with_the_images_own_loader(cli: Runner, work: Path) -> None:
    (work / "root/lib").mkdir(parents=True)
    shutil.copy("/lib/ld-musl-x86_64.so.1", work / "root/lib")
    tool("musl-gcc", "-o", work / "root/primes", Path(__file__).parent.parent / "e2e/programs/primes.c")
    layout = packed(work, "--config.entrypoint=/primes")
    convert(layout, f"oci-archive:{work}/musl.tar", "--dest-compress", "--dest-compress-format=zstd")
    open_to_all(work / "musl.tar")
    native = Runner(cli.identity, work).run(work / "root/primes").output
    assert native
    assert run(cli, work, work / "musl.tar") == native
