"""The composition that a command is about if none is named."""

import os

NAMES = ("liteshield.yaml", "liteshield.yml")


def here() -> str | None:
    return next(filter(os.path.lexists, NAMES), None)
