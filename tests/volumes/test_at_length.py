"""The long trials of ext2 volumes."""

import json
import random
from pathlib import Path

import pytest

from tests.support.bundles import Sandbox
from tests.support.identity import Identity
from tests.support.programs import Programs
from tests.support.runner import Runner
from tests.support.volume_trials import kill_and_verify, match_the_model
from tests.support.volumes import FORMATS, assert_clean, e2fsprogs, make_image, volume_mount

pytestmark = pytest.mark.slow


@pytest.fixture
def on_volume(sandbox: Sandbox, work: Path) -> Runner:
    return sandbox(volume_mount("/data", work / "data.img", cache="4M"), workdir="/data")


@pytest.mark.parametrize("kind", ["ext2", "ext4"])
def test_every_fsynced_record_survives_fifty_kills(
    kind: str, on_volume: Runner, programs: Programs, work: Path, identity: Identity
) -> None:
    image = make_image(work / "data.img", identity, "256M", FORMATS[kind])
    kill_and_verify(on_volume, programs, image, kills=50)


@pytest.mark.parametrize("kind", FORMATS)
def test_random_changes_match_the_model(kind: str, on_volume: Runner, work: Path, identity: Identity) -> None:
    image = make_image(work / "data.img", identity, "128M", FORMATS[kind])
    for seed in range(3):
        match_the_model(on_volume, image, seed, steps=600)


@pytest.mark.parametrize("options", ["--ioengine=psync", "--ioengine=psync --direct=1", "--ioengine=mmap"])
@pytest.mark.parametrize("pattern", ["write", "randwrite"])
def test_fio_verifies_what_it_wrote(
    options: str, pattern: str, on_volume: Runner, work: Path, identity: Identity
) -> None:
    image = make_image(work / "data.img", identity, "64M")
    job = f"fio --name=j --rw={pattern} --bsrange=4k-64k --size=12m --numjobs=2 --verify=crc32c {options}"
    for phase in ("", "--verify_only"):
        report = on_volume.shell(f"{job} --output-format=json --clocksource=clock_gettime {phase}").output
        for each in json.loads(report)["jobs"]:
            assert (each["error"], each["read"]["io_bytes"] > 10 << 20) == (0, True)
        assert_clean(image)


def test_indexed_directories_and_extents_take_changes(on_volume: Runner, work: Path, identity: Identity) -> None:
    image = make_image(work / "data.img", identity, "128M", (*FORMATS["ext4"], "-d", "/usr/include/linux"))
    assert e2fsprogs("e2fsck", "-fyD", image).returncode <= 1
    script = "diff -r -x lost+found . /usr/include/linux && seq -f long-name-%g 3000 | xargs touch && mv *.h netfilter"
    assert on_volume.shell(f"{script} && mv netfilter can && truncate -s 5000 can/netfilter/b*.h").output == ""
    assert_clean(image)
    assert on_volume.shell("rm -r [a-k]* long* && ls | grep -c '^[a-k]'").stdout == "0\n"
    assert_clean(image)


def test_random_damage_never_hangs_or_crashes_the_service(on_volume: Runner, work: Path, identity: Identity) -> None:
    options = (*FORMATS["ext2-1k"], "-N", "128", "-O", "^resize_inode", "-d", "/usr/include/linux/can")
    image = make_image(work / "data.img", identity, "1M", options)
    sound = image.read_bytes()
    statuses = set()
    for seed in range(150):
        chance, damaged = random.Random(seed), bytearray(sound)
        for _ in range(60):
            damaged[chance.choice((chance.randrange(1024, 10_000), chance.randrange(21_000, 40_000)))] = (
                chance.randrange(256)
            )
        image.write_bytes(damaged)
        result = on_volume.shell("ls -l; head -qc 99999 *.h | wc; mkdir d; echo >d/f; rm -r *; true")
        assert result.status in (0, 125), (seed, result.stderr)
        assert "was killed" not in result.stderr, seed
        statuses.add(result.status)
    assert 0 in statuses
