"""How long a service polls. The parser raises `ValueError(message, hint)`."""

import re

from liteshield.errors import quoted

SPIN = r"0|([0-9]{1,9}) ?(us|µs|ms)"
_LONGEST_SPIN_MICROS = 1_000_000


def parse_spin(text: str) -> str:
    """The same time, in its shortest spelling."""
    if not re.fullmatch(SPIN, text):
        raise ValueError(f"{quoted(text)} is not a time to spin", "write 0, or a whole number and us or ms, as in 50us")
    if (micros := micros_in(text)) > _LONGEST_SPIN_MICROS:
        raise ValueError(f"{quoted(text)} is too long to spin", "use at most 1000ms")
    if micros % 1000:
        return f"{micros}us"
    return f"{micros // 1000}ms" if micros else "0"


def micros_in(spin: str) -> int:
    return int(spin.rstrip(" µums")) * (1000 if spin.endswith("ms") else 1)
