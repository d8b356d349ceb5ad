"""What is wrong with an image. The caller knows which mount it belongs to."""

from liteshield.errors import LiteShieldError


class ImageError(LiteShieldError):
    def __init__(self, message: str, hint: str = "copy or build the image again") -> None:
        super().__init__(message, hint)
