"""What a comparison finds."""

from typing import Literal, NamedTuple

from liteshield.errors import Origin


class Gain(NamedTuple):
    """Something that one plan permits and another does not."""

    key: str
    what: str
    origin: Origin | None = None
    latent: bool = False
    """It deserves a review, but alone it reaches nothing new, so a ceiling lets it pass."""


class Change(NamedTuple):
    """`origin` is in the new policy, or in the old one for what was narrowed."""

    effect: Literal["widen", "narrow", "change"]
    key: str
    what: str
    origin: Origin | None = None
