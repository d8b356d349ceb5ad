"""process.rlimits. Launchers inherit them from the shim, except for the one on open files, which is the plan's.

The soft limit on open files is also the hard one, up to 65,536.
"""

import resource
from collections.abc import Sequence

from liteshield.oci.config import Rlimit, refusal

_NOFILE = "RLIMIT_NOFILE"
_FEWEST_FILES, _MOST_FILES = 8, 65536
_UNLIMITED = 2**63 - 1
# They would bind the sandbox's services and its shared memory too, and leave the workload less than is stated.
_UNBEARABLE = ("RLIMIT_AS", "RLIMIT_DATA", "RLIMIT_FSIZE")
_NUMBERS = {name: number for name, number in vars(resource).items() if name.startswith("RLIMIT_")} | {
    "RLIMIT_LOCKS": 10
}


def _amount(stated: int) -> int:
    return _UNLIMITED if stated < 0 else min(stated, _UNLIMITED)


def inherited_limits(limits: Sequence[Rlimit]) -> dict[str, tuple[int, int]]:
    for limit in limits:
        if limit.type not in _NUMBERS or (limit.type in _UNBEARABLE and _amount(limit.soft) < _UNLIMITED):
            raise refusal("process.rlimits", f"it limits {limit.type}")
        if _amount(limit.soft) > _amount(limit.hard):
            raise refusal("process.rlimits", f"the soft {limit.type} is above the hard one", "lower it")
    return {each.type: (_amount(each.soft), _amount(each.hard)) for each in limits if each.type != _NOFILE}


def open_files(limits: Sequence[Rlimit]) -> int | None:
    stated = next((_amount(each.soft) for each in limits if each.type == _NOFILE), None)
    if stated is not None and stated < _FEWEST_FILES:
        raise refusal("process.rlimits", f"{_NOFILE} is under {_FEWEST_FILES}", "raise it")
    return stated and min(stated, _MOST_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1])


def apply_limits(limits: Sequence[Rlimit]) -> None:
    """A limit that this process may not raise so far stays as high as it can be."""
    _, files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    for name, stated in inherited_limits(limits).items():
        try:
            _set(name, stated)
        except (ValueError, PermissionError):
            most = _amount(resource.getrlimit(_NUMBERS[name])[1])
            _set(name, [min(amount, most) for amount in stated])


def _set(name: str, amounts: Sequence[int]) -> None:
    soft, hard = (resource.RLIM_INFINITY if amount == _UNLIMITED else amount for amount in amounts)
    resource.setrlimit(_NUMBERS[name], (soft, hard))
