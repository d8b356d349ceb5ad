"""The values of `capabilities`, `sysctls` and `scheduling`. Each parser raises `ValueError(message, hint)`."""

import re
from typing import Annotated, Literal

from pydantic import WithJsonSchema

from liteshield.errors import quoted, suggestion
from liteshield.policy.host_catalogue import host_catalogue
from liteshield.policy.values import from_text

SchedulingPolicy = Literal["other", "batch", "idle", "fifo", "rr"]

MAX_CPUS = 1024
_SYSCTL = r"[a-z0-9_]{1,64}(?:\.[a-z0-9_-]{1,64}){1,7}"
_CPU_RANGE = r"([0-9]{1,4})(?:-([0-9]{1,4}))?"
_MAX_SYSCTL_VALUE = 1024
_MAX_FUTEX_SLOTS = 1 << 16


def _capability(text: str) -> str:
    name, known = text.lower().removeprefix("cap_"), host_catalogue().capabilities
    if name not in known:
        hint = suggestion(name, known) or f"choose from {', '.join(known)}"
        raise ValueError(f"{quoted(text)} is not a capability that a sandbox can have", hint)
    return name


def _sysctl_name(text: str) -> str:
    beginnings = host_catalogue().sysctls
    if not re.fullmatch(_SYSCTL, text):
        raise ValueError(f"{quoted(text)} is not the name of a sysctl", "write it as in net.core.somaxconn")
    if not text.startswith(beginnings):
        hint = f"set it on the host; a sandbox has its own {', '.join(f'{each}*' for each in beginnings)}"
        raise ValueError(f"the kernel keeps one {text} for the whole host", hint)
    return text


def _sysctl_value(text: str) -> str:
    if not (text.strip() and text.isascii() and text.replace("\t", " ").isprintable()) or len(text) > _MAX_SYSCTL_VALUE:
        raise ValueError(f"{quoted(text)} is not a sysctl's value", 'write one line, as in 1024 or "32768 60999"')
    return " ".join(text.split())


def _priority(text: str) -> int:
    if not re.fullmatch("-?[0-9]{1,2}", text):
        raise ValueError(f"{quoted(text)} is not a priority", "write a nice value, or 1 to 98 for fifo and rr")
    return int(text)


def parse_cpus(text: str) -> tuple[int, ...]:
    cpus: set[int] = set()
    for part in text.split(",", MAX_CPUS):
        match = re.fullmatch(_CPU_RANGE, part.strip())
        if not match or not int(match[1]) <= int(match[2] or match[1]) < MAX_CPUS:
            raise ValueError(f"{quoted(text)} is not a list of CPUs", 'write it as taskset does, as in "0-3,8"')
        cpus.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(cpus))


def spell_cpus(cpus: tuple[int, ...]) -> str:
    firsts = [cpu for cpu in cpus if cpu - 1 not in cpus]
    lasts = [cpu for cpu in cpus if cpu + 1 not in cpus]
    return ",".join(
        f"{first}-{last}" if last > first else str(first) for first, last in zip(firsts, lasts, strict=True)
    )


def _futex_slots(text: str) -> int:
    if text not in (str(1 << shift) for shift in range(1, _MAX_FUTEX_SLOTS.bit_length())):
        raise ValueError(f"{quoted(text)} is not a number of slots", f"write a power of two up to {_MAX_FUTEX_SLOTS}")
    return int(text)


_TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "integer"]})

Capability = Annotated[str, from_text(_capability), WithJsonSchema({"type": "string"})]
SysctlName = Annotated[str, from_text(_sysctl_name), WithJsonSchema({"type": "string", "pattern": f"^{_SYSCTL}$"})]
SysctlValue = Annotated[str, from_text(_sysctl_value), _TEXT_OR_NUMBER]
Priority = Annotated[int, from_text(_priority), WithJsonSchema({"type": "integer", "minimum": -20, "maximum": 98})]
CpuList = Annotated[str, from_text(lambda text: spell_cpus(parse_cpus(text))), _TEXT_OR_NUMBER]
FutexSlots = Annotated[int, from_text(_futex_slots), WithJsonSchema({"type": "integer", "minimum": 2})]
