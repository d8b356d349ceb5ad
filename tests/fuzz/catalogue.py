"""The fuzz targets. Each has a harness in targets/ and a generator in seeds/, under its name."""

from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]

_RACING = "_racing"
_STORED = ("fs/stand_ins.c", "fs/stored_files.c")


@dataclass(frozen=True)
class Target:
    name: str
    patterns: tuple[str, ...]
    """Of the sources that it is about."""
    longest_input: int
    short_runs: int
    """How many inputs `make test` tries."""
    has_threads: bool = False
    """If so, what an input covers varies a little from run to run."""
    is_slow: bool = False
    """If so, it takes long to build, and only `make test-all` tries those inputs."""

    @property
    def is_python(self) -> bool:
        return (ROOT / f"tests/fuzz/targets/{self.name}.py").exists()

    def sources(self) -> list[Path]:
        return sorted(path for pattern in self.patterns for path in ROOT.glob(pattern))

    def seeds(self) -> list[bytes]:
        return list(import_module(f"tests.fuzz.seeds.{self.name.removesuffix(_RACING)}").seeds())


def _within(folder: str, *patterns: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{pattern}" for pattern in patterns)


_IMAGE_READERS = [
    f"{name}.py"
    for name in ["accounts", "cache", "compression", "defaults", "files", "manifest", "mounting", "reader", "unpack"]
]

TARGETS = {
    target.name: target
    for target in (
        Target("dns", ("native/ipc/dns.c",), 1500, 20_000),
        Target("plan", _within("native/lib/plan", "plan.c", "fields.c", "records.c"), 8192, 3000),
        Target("fs", _within("native", "fs/*.c", "lib/mounts/*.c", "lib/service/call.c"), 4096, 1000, has_threads=True),
        Target("ext2", _within("native", "optional/ext2/*.c", *_STORED), 4096, 200, has_threads=True),
        Target("plugins", _within("native", "optional/plugins/*.c", *_STORED), 4096, 150, has_threads=True),
        Target("core", _within("native", "core/*.c", "lib/init/*.c", "lib/reports/*.c"), 4096, 300),
        Target("net", _within("native", "net/*.c", "lib/network/*.c", "ipc/channel.c"), 4096, 300),
        Target(
            "relay", _within("native/lib/network", "sites/*.c", "relay*.c", "upstream*.c", "outgoing.c"), 4096, 3000
        ),
        Target(
            "resolver",
            _within("native/lib/network", "resolver*.c", "*name*.c", "search_domains.c", "egress.c"),
            4096,
            3000,
        ),
        Target("broker", _within("native/host", "*.c", "broker/*.c", "switch/*.c"), 2048, 150, has_threads=True),
        Target("stack", ("native/optional/stack/*.c",), 2048, 2000, is_slow=True),
        Target("nat", ("native/optional/stack/nat/*.c",), 2048, 200, is_slow=True),
        Target("gdb", ("runtime/kvm/gdb/[!d]*.c",), 4096, 2000),
        Target("kvm_memory", _within("runtime/kvm", "memory.c", "regions.c", "page_tables.c", "guest.c"), 1024, 300),
        Target("gateway", ("liteshield/gateway/*.py",), 4096, 800),
        Target("compose_import", ("liteshield/docker_compose/*.py",), 2048, 400),
        Target("profile_import", ("liteshield/profile/formats/*.py",), 2048, 400),
        Target("images", (*_within("liteshield/images", *_IMAGE_READERS), "liteshield/system/links.py"), 4096, 800),
    )
}

# The same harnesses and seeds, with a second thread that rewrites shared memory: see harness/racing.h.
TARGETS |= {
    name + _RACING: replace(TARGETS[name], name=name + _RACING, short_runs=short_runs)
    for name, short_runs in {"fs": 400, "plugins": 100, "core": 100, "net": 100}.items()
}
