"""Undoes a stream's compression. The first bytes tell which it is, since media types are often wrong."""

import bz2
import gzip
import lzma
import zlib
from typing import IO, cast

import zstandard

DECODING_ERRORS = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError)

_ZSTD_SKIPPABLE = b"\x2a\x4d\x18"


def decompressed(file: IO[bytes]) -> IO[bytes]:
    """`file` itself, from its start, if it is not compressed."""
    file.seek(0)
    start = file.read(6)
    file.seek(0)
    if start.startswith(b"\x1f\x8b\x08"):
        return cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb"))
    if start.startswith(b"\x28\xb5\x2f\xfd") or (start[1:4] == _ZSTD_SKIPPABLE and start[0] >> 4 == 5):
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True, closefd=False)
    if start == b"\xfd7zXZ\0":
        return lzma.LZMAFile(file)
    if start.startswith(b"BZh") and start[4:] == b"1A":
        return bz2.BZ2File(file)
    return file
