"""Parameters that only `make test-all` runs."""

from typing import Any

import pytest


def slow(*values: object, **options: Any) -> Any:
    """As `pytest.param`."""
    return pytest.param(*values, marks=[pytest.mark.slow, *options.pop("marks", ())], **options)


ENGINES = ("userspace", "host", "kvm")
SAMPLED_ENGINES = ("userspace", slow("host"), slow("kvm"))
