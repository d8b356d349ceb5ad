"""The rows of the table. A new row is a function in workloads/ and a line here.

Each group has its own method. Only `start-up` counts the start of a sandbox.

- `syscalls` repeats one operation in C for 0.3 s after a warm-up, and checks each result. `special-cases` does the same
  with cached and much-read files and with a pipe's throughput, and `kvm` does it in that engine.
- `programs` runs each program once in a fresh sandbox, timed from inside, and what it wrote must match the native run.
  `host-engine` repeats them in that engine, and `one-cpu` with the whole sandbox on one CPU. `eight-sandboxes` gives
  the mean time of eight at once, on jobs of a quarter the size or less.
- `files` has the everyday jobs that are mostly work on files, and `builds` those that also compute or start many
  programs. Both run on a host mount, and their `-overlay` groups on an overlay whose source holds the inputs.
- `servers` has each client outside the sandbox and on the same CPUs, with the usual number of connections and with
  1,000. `stack` repeats Redis and nginx through the NAT service.
- `switch` and `host-switch` run the servers under `mode: switch` in the two engines, and also connect to a listener
  outside. iperf3 varies twofold from run to run there, so give it many rounds.
- `gateway` has curl ask an nginx outside over TLS, and takes curl's own times. The gateway checks the path, adds a
  token and masks the response.
- `neighbours` times one operation while a second sandbox fills the same table of the kernel, or only keeps a CPU busy.
  Either neighbour also takes the CPU on which fs would poll.
- `volumes` runs the fio jobs on an ext2 volume, against the host's own file system.
- `start-up` runs /bin/true from a bundle and from `liteshield run`, and `idle` takes the CPU time of a waiting
  sandbox's threads.
- `scaling` times one operation among few descriptors, files or processes, and among ten times as many. `large-folders`
  does so among 20,000 and 200,000 files in one folder, after a visit to every file.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from .platforms.bubblewrap import Bubblewrap
from .platforms.gvisor import GVisor
from .platforms.liteshield import LiteShield
from .platforms.native import Native
from .platforms.slirp import Slirp
from .targets import Target
from .workloads import Workload, gateway, iperf, nginx, redis, udp
from .workloads.connects import connect_nanoseconds
from .workloads.engines import beside_neighbour, in_engine
from .workloads.everyday import BUILDS, MOSTLY_FILES, Job, job_run
from .workloads.folders import in_large_folder
from .workloads.idle import idle_nanoseconds_per_second
from .workloads.network_modes import in_mode
from .workloads.programs import PROGRAMS, program_run
from .workloads.startup import command_start_milliseconds, start_milliseconds
from .workloads.syscalls import large_file, lookups_among, missing_file, new_file, syscall_loop, system_file
from .workloads.volumes import on_a_volume

ENGINES = ("userspace", "host")
TWO_PLATFORMS = (Native.name, LiteShield.name)
THREE_PLATFORMS = (*TWO_PLATFORMS, GVisor.name)
FOUR_PLATFORMS = (*THREE_PLATFORMS, Bubblewrap.name)
FASTER_THAN_NATIVE = (Target("below", 1, Native.name),)


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    workload: Workload
    unit: str = "ns"
    targets: tuple[Target, ...] = ()
    platforms: tuple[str, ...] = THREE_PLATFORMS
    warms_up: bool = False
    """Whether it first runs once unrecorded, so that the column which goes first does not pay for a cold page cache."""
    in_mean: bool = True
    """False if it waits for the disk or sits in fio's loop, which would pull its group's mean towards 1."""

    @property
    def is_rate(self) -> bool:
        """Whether more is better."""
        return self.unit in ("req/s", "packets/s", "Gbit/s")


SYSCALLS = (
    Row("getpid", "`getpid`", syscall_loop("getpid"), targets=FASTER_THAN_NATIVE),
    Row("pread", "`pread` of 4 KiB, through a 32 MiB file", syscall_loop("pread-4k", large_file)),
    Row("pwrite", "`pwrite` of 4 KiB", syscall_loop("pwrite", new_file)),
    Row("stat", "`stat` on a host mount", syscall_loop("stat"), targets=FASTER_THAN_NATIVE),
    Row("open-close", "`open` and `close`", syscall_loop("open-close"), targets=(Target("at most", 1.5, Native.name),)),
    Row("mmap", "`mmap` a page, touch it and `munmap`", syscall_loop("mmap")),
    Row("futex", "a private `futex` wake with no waiter", syscall_loop("futex")),
    Row("fork", "`fork` and `wait`", syscall_loop("fork")),
    Row("fork-exec", "`fork`, `exec` and `wait`", syscall_loop("fork-exec")),
    Row("pipe", "a byte to another process and back, by pipes", syscall_loop("pipe")),
)

# Mostly LiteShield's best cases, which would flatter the mean of the group above.
SPECIAL_CASES = (
    Row("pread-1", "`pread` of 1 B from a much-read file", syscall_loop("pread-1"), targets=FASTER_THAN_NATIVE),
    Row("pread-4k", "`pread` of 4 KiB from a much-read file", syscall_loop("pread-4k"), targets=FASTER_THAN_NATIVE),
    Row("stat-cached", "`stat` under /usr", syscall_loop("stat", system_file), targets=FASTER_THAN_NATIVE),
    Row(
        "stat-missing",
        "`stat` of a missing name on a host mount",
        syscall_loop("stat-missing", missing_file),
        targets=FASTER_THAN_NATIVE,
    ),
    Row("pipe-64k", "pipe throughput, for each 64 KiB", syscall_loop("pipe-64k"), targets=FASTER_THAN_NATIVE),
    Row("mmap-file", "`mmap` a page of a file, read it and `munmap`", syscall_loop("mmap-file")),
)


def _servers() -> Iterator[Row]:
    for name, description, workload, unit, usual in (
        ("redis-get", "Redis GET", redis.gets_per_second, "req/s", 50),
        ("redis-mixed", "Redis reads and updates of 1 kB", redis.reads_and_updates_per_second, "req/s", 50),
        ("nginx", "nginx serves 4 KiB to wrk", nginx.requests_per_second, "req/s", 50),
        ("iperf3", "iperf3 receives", iperf.gigabits_per_second, "Gbit/s", 1),
        ("udp", "UDP echo of 64 B", udp.echoes_per_second, "packets/s", 50),
    ):
        targets = (Target("at least", 2, GVisor.name),) if name == "redis-get" else ()
        yield Row(name, f"{description}, {usual} connection{'s' * (usual > 1)}", workload(usual), unit, targets)
        yield Row(f"{name}-1000", f"{description}, 1,000 connections", workload(1000), unit)


STACK_TARGETS = (Target("at least", 0.334, Native.name), Target("at least", 1, GVisor.name))
STACK = tuple(
    Row(
        f"{name}-stack",
        f"{description}, 50 connections, `mode: stack`",
        in_mode("stack", workload(50)),
        "req/s",
        STACK_TARGETS,
    )
    for name, description, workload in (
        ("redis-get", "Redis GET", redis.gets_per_second),
        ("nginx", "nginx serves 4 KiB to wrk", nginx.requests_per_second),
    )
)

HUNDRED_MEGABYTES = (Target("at least", 0.8),)
GATEWAY = tuple(
    Row(f"gateway-{name}", f"curl {description}, through the gateway", workload, unit, targets, TWO_PLATFORMS)
    for name, description, workload, unit, targets in (
        ("request", "gets 4 KiB on a kept connection", gateway.request_milliseconds, "ms", (Target("below", 2),)),
        ("download", "gets 256 MiB", gateway.gigabits_per_second(uploads=False), "Gbit/s", HUNDRED_MEGABYTES),
        ("upload", "puts 256 MiB", gateway.gigabits_per_second(uploads=True), "Gbit/s", HUNDRED_MEGABYTES),
    )
)

QUICK_CONNECTS = (Target("at most", 5, Native.name),)


def _switched(engine: str, suffix: str, least: float) -> Iterator[Row]:
    near_native = (Target("at least", least, Native.name),)
    serving = (Target("at least", max(least, 0.87), Native.name),)  # At most 1.15 times the time.
    sending = (*near_native, Target("at least", 7, Slirp.name))
    for name, description, workload, unit, targets in (
        ("redis-get", "Redis GET, 50 connections", redis.gets_per_second(50), "req/s", near_native),
        ("nginx", "nginx serves 4 KiB to wrk, 50 connections", nginx.requests_per_second(50), "req/s", serving),
        (
            "nginx-cached",
            "the same from a cached mount",
            nginx.requests_per_second(50, cached=True),
            "req/s",
            near_native,
        ),
        ("iperf3", "iperf3 receives, 1 connection", iperf.gigabits_per_second(1), "Gbit/s", near_native),
        ("iperf3-out", "iperf3 sends to the host", iperf.gigabits_sent_per_second, "Gbit/s", sending),
        ("connect", "`socket`, `connect` and `close`", connect_nanoseconds, "ns", QUICK_CONNECTS),
    ):
        platforms = (*TWO_PLATFORMS, *([Slirp.name] if targets is sending else []))
        text = f"{description}, `engine: {engine}`, `mode: switch`"
        yield Row(f"{name}-{suffix}", text, in_engine(engine, in_mode("switch", workload)), unit, targets, platforms)


BUNDLE_TARGETS = (Target("at most", 0.2, GVisor.name), Target("at most", 2, Bubblewrap.name))
START = (
    Row("start", "a bundle runs `/bin/true`", start_milliseconds, "ms", BUNDLE_TARGETS, FOUR_PLATFORMS),
    Row(
        "start-run",
        "a repeated `liteshield run` of `/bin/true`",
        command_start_milliseconds,
        "ms",
        (Target("below", 1, GVisor.name),),
        FOUR_PLATFORMS,
    ),
)
IDLE = (Row("idle-cpu", "CPU time of an idle sandbox", idle_nanoseconds_per_second, "ns/s", (Target("at most", 0),)),)

PLAIN = tuple(
    Row(each.name, each.description, program_run(each), "ms", warms_up=True, in_mean=each.in_mean) for each in PROGRAMS
)


def _on_a_host_mount(jobs: Sequence[Job]) -> Iterator[Row]:
    for job in jobs:
        # gVisor is set up to run everything as root.
        platforms = TWO_PLATFORMS if job.refuses_root else THREE_PLATFORMS
        yield Row(f"{job.name}-mount", job.description, job_run(job, "host"), "ms", (), platforms, warms_up=True)


def _on_an_overlay(jobs: Sequence[Job]) -> Iterator[Row]:
    for job in jobs:
        yield Row(f"{job.name}-overlay", job.description, job_run(job, "overlay"), "ms", (), TWO_PLATFORMS)


def _programs_under(suffix: str, condition: str, **options: Any) -> Iterator[Row]:
    for each in PROGRAMS:
        workload = program_run(each, **options)
        description = f"{each.name}, {condition}"
        yield Row(f"{each.name}-{suffix}", description, workload, "ms", (), TWO_PLATFORMS, in_mean=each.in_mean)


VOLUMES = tuple(
    Row(
        f"{each.name}-ext2",
        f"{each.description}, on ext2",
        on_a_volume(each),
        "ms",
        (Target("at most", 1.5 if each.name.endswith("direct") else 1.3, Native.name),),
        TWO_PLATFORMS,
        warms_up=True,
    )
    for each in PROGRAMS
    if each.name.startswith("fio")
)


def _programs_in(engine: str, *targets: Target) -> Iterator[Row]:
    for each in PROGRAMS:
        workload = in_engine(engine, program_run(each))
        description = f"{each.name}, `engine: {engine}`"
        yield Row(f"{each.name}-{engine}", description, workload, "ms", targets, TWO_PLATFORMS, warms_up=True)


def _neighbours() -> Iterator[Row]:
    for engine, (name, operation, description), neighbour in itertools.product(
        ENGINES,
        (
            ("futex", "wake-private", "a private `futex` wake"),
            ("shared-futex", "wake-shared", "a shared `futex` wake"),
            ("lookup", "lookup", "`stat`, `open` and `close` one of 10,000 files"),
        ),
        ("calm", "noisy"),
    ):
        workload = in_engine(engine, beside_neighbour(operation, is_noisy=neighbour == "noisy"))
        text = f"{description}, {neighbour} neighbour, `engine: {engine}`"
        yield Row(f"{name}-{neighbour}-{engine}", text, workload, platforms=TWO_PLATFORMS)
    for slots in (0, 4096):
        workload = in_engine("userspace", beside_neighbour("wake-private", is_noisy=False, threads=1000), slots)
        text = f"a private `futex` wake among 1,000 own waiters, `futex_slots` {slots or 'unset'}"
        yield Row(f"futex-slots-{slots}", text, workload, platforms=TWO_PLATFORMS)


KVM = tuple(
    Row(f"{name}-kvm", f"{description}, `engine: kvm`", in_engine("kvm", workload), "ns", targets, TWO_PLATFORMS)
    for name, description, workload, bound in (
        ("sieve", "a sieve of 65,536 numbers", syscall_loop("sieve"), 1.03),
        ("getpid", "`getpid`", syscall_loop("getpid"), 2),
        ("pread-64k", "`pread` of 64 KiB, through a 32 MiB file", syscall_loop("pread-64k", large_file), 1.75),
        ("pwrite-64k", "`pwrite` of 64 KiB", syscall_loop("pwrite-64k", new_file), 1.75),
        ("exit", "one exit: a shared `futex` wake with no waiter", syscall_loop("shared-futex"), None),
        ("mmap", "`mmap` a page, touch it and `munmap`", syscall_loop("mmap"), None),
        ("fork-exec", "`fork`, `exec` and `wait`", syscall_loop("fork-exec"), None),
    )
    for targets in [(Target("at most", bound, Native.name),) if bound else ()]
)

ON_ONE_CPU = ("taskset", "--cpu-list", str(max(os.sched_getaffinity(0))))

# Pairs of rows whose cost should be the same.
SCALES = tuple(
    tuple(Row(f"{name}-{count}", description.format(count), workload(count)) for count in (few, few * 10))
    for name, description, workload, few in (
        (
            "descriptors",
            "`open` and `close` among {:,} open files",
            lambda n: syscall_loop("open-close", crowd=n),
            1000,
        ),
        ("epoll", "signal and find one of {:,} watched descriptors", lambda n: syscall_loop("epoll", crowd=n), 1000),
        ("files", "`stat`, `open` and `close` one of {:,} files", lookups_among, 10_000),
        ("forks", "`fork`, `exec` and `wait` among {} processes", lambda n: syscall_loop("fork-exec", crowd=n), 10),
        ("pipes", "a byte and back among {} processes", lambda n: syscall_loop("pipe", crowd=n), 10),
    )
)

LARGE_FOLDERS = tuple(
    tuple(
        Row(
            f"{operation}-{suffix}-{count}",
            f"{description} among {count:,} files, on {place}",
            in_large_folder(operation, storage, count),
            platforms=TWO_PLATFORMS,
        )
        for count in (20_000, 200_000)
    )
    for storage, suffix, place in (
        ("host", "mount", "a host mount"),
        ("tmpfs", "tmpfs", "a tmpfs"),
        ("overlay", "overlay", "an overlay"),
        ("ext2", "ext2", "a volume"),
    )
    for operation, description in (
        ("lookup", "`stat`, `open` and `close` one"),
        ("create", "create, rename and remove one"),
        ("list", "list one"),
    )
)

GROUPS = {
    "syscalls": SYSCALLS,
    "special-cases": SPECIAL_CASES,
    "programs": PLAIN,
    "files": tuple(_on_a_host_mount(MOSTLY_FILES)),
    "files-overlay": tuple(_on_an_overlay(MOSTLY_FILES)),
    "builds": tuple(_on_a_host_mount(BUILDS)),
    "builds-overlay": tuple(_on_an_overlay(BUILDS)),
    "servers": tuple(_servers()),
    "stack": STACK,
    "gateway": GATEWAY,
    "switch": tuple(_switched("userspace", "switch", 0.85)),
    "host-switch": tuple(_switched("host", "host-switch", 0.95)),
    "host-engine": tuple(_programs_in("host", Target("at most", 1.05, Native.name))),
    "neighbours": tuple(_neighbours()),
    "volumes": VOLUMES,
    "kvm": KVM,
    "start-up": START,
    "idle": IDLE,
    "one-cpu": tuple(_programs_under("1cpu", "one CPU", prefix=ON_ONE_CPU)),
    "eight-sandboxes": tuple(_programs_under("x8", "eight smaller jobs", sandboxes=8)),
    "scaling": tuple(row for pair in SCALES for row in pair),
    "large-folders": tuple(row for pair in LARGE_FOLDERS for row in pair),
}

RECORDING_GROUPS = {
    "recording": (
        Row("redis-get", "Redis GET", redis.gets_per_second(50), "req/s", (Target("at least", 0.85, Native.name),)),
    )
}
