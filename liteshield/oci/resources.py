"""Turns linux.resources, held to the policy's limits, into the files of a cgroup. 0 is unset and -1 is unlimited.

The lower of the two limits holds, also after an `update`. The cgroup holds LiteShield's own processes too, which take
about 17 of `pids`, and a dozen more for each sandbox that joins.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from liteshield.oci.cgroup import Setting
from liteshield.oci.config import Cpu, Memory, Resources, parse, refusal

_PREFIX = "linux.resources."
_DEFAULT_PERIOD = 100_000
_FEWEST_SHARES, _MOST_SHARES = 2, 262_144
_LIMITED_BY = {"memory.max": "memory", "memory.swap.max": "memory", "pids.max": "pids", "cpu.max": "cpus"}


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
        # It overrides the other settings. The kubelet grants swap so, beside a memory.swap that grants none.
        settings = [each for each in settings if each.file != file]
        settings.append(Setting("unified", file, _held_to(ceilings, file, value)))
    return [each._replace(name=_PREFIX + each.name) for each in settings]


def updated(old: Mapping[str, Any], changes: object) -> Resources:
    """What `changes` leave out or set to 0 stays, but for an entry of `unified` that would override one of them."""
    stated = parse(Resources, changes, "linux", "resources").model_dump(by_alias=True, exclude_defaults=True)
    sections = {key: value for key, value in stated.items() if isinstance(value, dict)}
    merged = parse(Resources, {**old, **stated, **{key: old[key] | value for key, value in sections.items()}})
    if not old["unified"]:
        return merged
    names = {f"{_PREFIX}{key}.{field}" for key, section in sections.items() for field in section}
    plain = settings_of(merged.model_copy(update={"unified": {}}), {}, unified=True)
    outdated = {each.file for each in plain if each.name in names} - sections.get("unified", {}).keys()
    kept = {file: value for file, value in merged.unified.items() if file not in outdated}
    return merged.model_copy(update={"unified": kept})


def _held_to(ceilings: Mapping[str, float], file: str, value: str) -> str:
    if (ceiling := ceilings.get(_LIMITED_BY.get(file, ""))) is None:
        return value
    if not (found := re.fullmatch(r"(max|[0-9]{1,20})(?: ([0-9]{1,20}))?", value.strip())):
        raise refusal(f"{_PREFIX}unified", f"the policy limits {file} too", "write it as a plain number, or max")
    amount = math.inf if found[1] == "max" else int(found[1])
    if file == "cpu.max":
        period = int(found[2] or _DEFAULT_PERIOD)
        return f"{min(amount, round(ceiling * period))} {period}"
    # A policy's limit allows no swap.
    return "0" if file == "memory.swap.max" else str(min(amount, round(ceiling)))


def _weight(shares: int) -> int:
    """runc's and crun's curve, on which the least, the default and the most of both scales meet: 1, 100 and 10,000."""
    bits = math.log2(min(max(shares, _FEWEST_SHARES), _MOST_SHARES))
    return math.ceil(math.pow(10, (bits - 1) * (bits + 126) / 612))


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
        yield Setting("cpu.shares", "cpu.weight", str(_weight(stated.shares)))
    elif stated.shares:
        yield Setting("cpu.shares", "cpu.shares", str(stated.shares))
    for key, value in (("cpus", stated.cpus), ("mems", stated.mems)):
        if value:
            yield Setting(f"cpu.{key}", f"cpuset.{key}", value)
