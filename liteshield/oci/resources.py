"""Turns linux.resources, held to the policy's limits, into the files of a cgroup. 0 is unset and -1 is unlimited."""

from collections.abc import Iterator, Mapping

from liteshield.oci.cgroup import Setting
from liteshield.oci.config import Cpu, Memory, Resources, refusal

_PREFIX = "linux.resources."
_DEFAULT_PERIOD = 100_000
_FEWEST_SHARES, _MOST_SHARES, _MOST_WEIGHT = 2, 262_144, 10_000


def settings_of(stated: Resources, ceilings: Mapping[str, float], unified: bool) -> list[Setting]:
    pids = _lower(stated.pids.limit, ceilings.get("pids"))
    settings = [
        *_memory(stated.memory, ceilings.get("memory"), unified),
        *_cpu(stated.cpu, ceilings.get("cpus"), unified),
        *([Setting("pids.limit", "pids.max", _or_max(pids))] if pids else []),
        *(
            Setting(
                "hugepageLimits", f"hugetlb.{each.page_size}.{'max' if unified else 'limit_in_bytes'}", str(each.limit)
            )
            for each in stated.hugepage_limits
        ),
    ]
    for file, value in stated.unified.items():
        if not unified:
            raise refusal(f"{_PREFIX}unified", "this host has cgroups of version 1")
        if any(each.file == file and each.value != value for each in settings):
            raise refusal(f"{_PREFIX}unified", f"another limit sets {file}")
        settings.append(Setting("unified", file, value))
    return [each._replace(name=_PREFIX + each.name) for each in settings]


def _lower(stated: int, ceiling: float | None) -> int:
    if ceiling is None:
        return stated
    return min(stated, round(ceiling)) if stated > 0 else round(ceiling)


def _or_max(amount: int) -> str:
    return "max" if amount < 0 else str(amount)


def _memory(stated: Memory, ceiling: float | None, unified: bool) -> Iterator[Setting]:
    limit = _lower(stated.limit, ceiling)
    # A policy's limit allows no swap.
    total = limit if ceiling else stated.swap
    if total > 0 and not 0 < limit <= total:
        raise refusal(f"{_PREFIX}memory.swap", "it counts memory too, so it needs a memory.limit that is no higher")
    if stated.swappiness is not None and unified:
        raise refusal(f"{_PREFIX}memory.swappiness", "cgroups of version 2 have none")
    if stated.swappiness is not None:
        yield Setting("memory.swappiness", "memory.swappiness", str(stated.swappiness))
    amounts = (
        ("memory.limit", limit, "memory.limit_in_bytes", "memory.max", limit),
        ("memory.swap", total, "memory.memsw.limit_in_bytes", "memory.swap.max", -1 if total < 0 else total - limit),
        ("memory.reservation", stated.reservation, "memory.soft_limit_in_bytes", "memory.low", stated.reservation),
    )
    for name, amount, old_file, new_file, new_amount in amounts:
        if amount:
            yield Setting(name, new_file, _or_max(new_amount)) if unified else Setting(name, old_file, str(amount))


def _cpu(stated: Cpu, ceiling: float | None, unified: bool) -> Iterator[Setting]:
    period = stated.period or _DEFAULT_PERIOD
    quota = _lower(stated.quota, ceiling and ceiling * period)
    if unified and (quota or stated.period):
        yield Setting("cpu.quota", "cpu.max", f"{_or_max(quota or -1)} {period}")
    elif quota or stated.period:
        yield Setting("cpu.period", "cpu.cfs_period_us", str(period))
        yield Setting("cpu.quota", "cpu.cfs_quota_us", str(quota or -1))
    if stated.shares and unified:
        shares = min(max(stated.shares, _FEWEST_SHARES), _MOST_SHARES)
        weight = 1 + (shares - _FEWEST_SHARES) * (_MOST_WEIGHT - 1) // (_MOST_SHARES - _FEWEST_SHARES)
        yield Setting("cpu.shares", "cpu.weight", str(weight))
    elif stated.shares:
        yield Setting("cpu.shares", "cpu.shares", str(stated.shares))
    for key, value in (("cpus", stated.cpus), ("mems", stated.mems)):
        if value:
            yield Setting(f"cpu.{key}", f"cpuset.{key}", value)
