"""Bundles whose launcher and services are the sanitised ones, and the reports that they leave."""

import os
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path

import pytest

from tests.sanitised.build import build_programs

_SIZE_FIELD = 4
_HEADING = re.compile(r"^(?=in the program /)", re.MULTILINE)
_FRAME = re.compile(r"\(\S*/(?:run|exe|programs/[a-z-]+)\+(0x[0-9a-f]+)\)")


class SanitisedBundles:
    def __init__(self, directory: Path, variant: str = "plain") -> None:
        self._directory = directory
        self._variant = variant

    @cached_property
    def _built(self) -> Path:
        self._directory.mkdir()
        self._reports.touch()
        self._reports.chmod(0o666)
        return build_programs()

    @property
    def _reports(self) -> Path:
        return self._directory / "reports"

    def _program(self, name: str) -> Path:
        name = "launcher" if name == "run" else name
        copy = self._directory / name
        if not copy.exists():
            variant = self._built / self._variant / name
            shutil.copyfile(variant if variant.exists() else self._built / name, copy)
            copy.chmod(0o755)
        return copy

    def like(self, launcher: Path) -> Path:
        """The `run` of a bundle that differs from that of `launcher` in nothing else."""
        bundle = launcher.parent.with_name(f"sanitised-{self._variant}")
        if not bundle.exists():
            shutil.copytree(launcher.parent, bundle, copy_function=os.link)
            for program in [
                bundle / "run",
                *(each for each in (bundle / "programs").iterdir() if "runtime" not in each.name),
            ]:
                program.unlink()
                os.link(self._program(program.name), program)
            for folder in (bundle, bundle / "programs"):
                os.link(self._reports, folder / "reports")
        return bundle / "run"

    def assert_no_report(self) -> None:
        """Fails with what any process of these bundles has reported since the last call."""
        content = self._reports.read_bytes() if self._reports.exists() else b""
        if report := content[_SIZE_FIELD:].rstrip(b"\0").decode(errors="backslashreplace"):
            with self._reports.open("r+b") as file:
                file.write(bytes(len(content)))
            pytest.fail("".join(map(_with_places, _HEADING.split(report))), pytrace=False)


def _with_places(report: str) -> str:
    """Its first line names the program, as hooks.c writes it."""
    program = report.partition("\n")[0].removeprefix("in the program ")

    def locate(frame: re.Match[str]) -> str:
        command = ["addr2line", "--pretty-print", "--functions", "-e", program, frame[1]]
        result = subprocess.run(command, capture_output=True, text=True, check=False, timeout=30)
        return result.stdout.strip() or frame[0]

    return _FRAME.sub(locate, report)
