"""What is wrong with an image. The caller knows which mount it belongs to."""


class ImageError(Exception):
    def __init__(self, message: str, hint: str = "copy or build the image again") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
