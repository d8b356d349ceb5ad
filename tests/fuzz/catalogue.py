"""The fuzz targets. Each has a harness in targets/ and a generator in seeds/, under its name."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Target:
    name: str
    patterns: tuple[str, ...]
    """Of the sources under native/ that it is about."""
    longest_input: int
    short_runs: int
    """How many inputs `make test` tries."""

    def sources(self) -> list[Path]:
        return sorted(path for pattern in self.patterns for path in (ROOT / "native").glob(pattern))

    def seeds(self) -> list[bytes]:
        return list(import_module(f"tests.fuzz.seeds.{self.name}").seeds())


TARGETS = {
    target.name: target
    for target in (
        Target("dns", ("ipc/dns.c",), 1500, 50_000),
        Target("plan", ("plan/plan.c", "plan/fields.c", "plan/records.c"), 8192, 10_000),
    )
}
