"""Bundles whose launcher is the sanitised one, and the reports that it leaves."""

import os
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

import pytest

from tests.sanitised.build import build_launchers

_SIZE_FIELD = 4
_FRAME = re.compile(r"\(\S*/(?:run|exe)\+(0x[0-9a-f]+)\)")


class SanitisedBundles:
    def __init__(self, directory: Path, program: str = "launcher") -> None:
        self._directory = directory
        self._program = program

    @cached_property
    def _launcher(self) -> Path:
        self._directory.mkdir()
        self._reports.touch()
        self._reports.chmod(0o666)
        launcher = Path(shutil.copyfile(build_launchers() / self._program, self._directory / "launcher"))
        launcher.chmod(0o755)
        return launcher

    @property
    def _reports(self) -> Path:
        return self._directory / "reports"

    def like(self, launcher: Path) -> Path:
        """The `run` of a bundle that differs from that of `launcher` in nothing else."""
        bundle = launcher.parent.with_name(f"sanitised-{self._program}")
        if not bundle.exists():
            shutil.copytree(launcher.parent, bundle, copy_function=os.link, ignore=lambda *_: ["run"])
            os.link(self._launcher, bundle / "run")
            os.link(self._reports, bundle / "reports")
        return bundle / "run"

    def assert_no_report(self) -> None:
        """Fails with what any process of these bundles has reported since the last call."""
        content = self._reports.read_bytes() if self._reports.exists() else b""
        if report := content[_SIZE_FIELD:].rstrip(b"\0").decode(errors="backslashreplace"):
            with self._reports.open("r+b") as file:
                file.write(bytes(len(content)))
            pytest.fail(_FRAME.sub(self._locate, report), pytrace=False)

    def _locate(self, frame: re.Match[str]) -> str:
        command = ["addr2line", "--pretty-print", "--functions", "-e", self._launcher, frame[1]]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.strip()
