"""Seeded properties of the parsers in trusted C."""

import random
import shutil
import subprocess
from pathlib import Path

from tests.support.bundles import Bundles

NATIVE = Path(__file__).parents[2] / "native"


def test_dns_messages_read_back_and_damaged_ones_stay_in_bounds(tmp_path: Path) -> None:
    sources = (Path(__file__).with_name("dns_properties.c"), NATIVE / "ipc" / "dns.c")
    flags = ("-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-no-pie", f"-iquote{NATIVE}")
    subprocess.run(["gcc", *flags, *sources, "-o", tmp_path / "check"], check=True, timeout=120)
    # Older sanitisers cannot start under the address randomisation of newer kernels.
    result = subprocess.run(
        ["setarch", "-R", tmp_path / "check"], capture_output=True, text=True, timeout=120, check=False
    )
    assert (result.stdout, result.stderr, result.returncode) == ("all hold\n", "", 0)


def test_a_plan_that_is_cut_short_starts_nothing(bundles: Bundles, tmp_path: Path) -> None:
    bundle = Path(shutil.copytree(bundles.launcher({"version": 1, "extends": ["base"]}).parent, tmp_path / "bundle"))
    whole = (bundle / "plan").read_bytes()
    for size in (0, 8, len(whole) - 1, *random.Random(1).sample(range(len(whole)), 100)):
        (bundle / "plan").write_bytes(whole[:size])
        result = subprocess.run([bundle / "run", "true"], capture_output=True, text=True, timeout=30, check=False)
        assert result.returncode == 125, size
        assert "the plan is damaged" in result.stderr
