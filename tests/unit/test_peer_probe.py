"""An HTTP check reads the same status however a workload's answer is cut into frames and reads."""

import asyncio
import struct
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from liteshield.peer_probe import probe_http

_REQUEST_BYTES = 152


def status_of(chunks: list[bytes], timeout: float = 60, stays_open: float = 0) -> int | None:
    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.readexactly(_REQUEST_BYTES)
        writer.write(b"\0")
        await reader.readuntil(b"\r\n\r\n")
        for chunk in chunks:
            writer.write(chunk)
            await asyncio.sleep(0)
        await asyncio.sleep(stays_open)
        writer.close()

    async def probe(folder: str) -> int | None:
        async with await asyncio.start_unix_server(serve, f"{folder}/1"):
            return await probe_http(folder, "1", 80, "/", timeout)

    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(probe(folder))


def cut(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


INTERIM = st.sampled_from(["HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n", "HTTP/1.1 100\n\n"])


@given(st.lists(INTERIM, max_size=2), st.just(101) | st.integers(200, 599), st.integers(1, 40), st.integers(1, 40))
def test_the_final_status_is_found_in_any_frames(
    interim: list[str], status: int, frame_size: int, read_size: int
) -> None:
    frames = cut(f"{''.join(interim)}HTTP/1.1 {status} Text\r\n\r\nbody".encode(), frame_size)
    stream = b"".join(struct.pack("=I", len(frame)) + frame for frame in [*frames, b""])
    assert status_of(cut(stream, read_size)) == status


@given(st.lists(st.binary(max_size=12), max_size=4))
def test_other_bytes_give_no_status(chunks: list[bytes]) -> None:
    assert status_of(chunks) is None


def test_only_the_status_must_come_in_time() -> None:
    answer = b"HTTP/1.1 200 OK\r\n\r\n"
    assert status_of([struct.pack("=I", len(answer)) + answer], timeout=0.3, stays_open=0.4) == 200
    with pytest.raises(TimeoutError):
        status_of([], timeout=0.01, stays_open=0.1)


def test_an_interim_status_does_not_meet_the_deadline() -> None:
    answer = b"HTTP/1.1 103 Early Hints\r\n\r\n"
    with pytest.raises(TimeoutError):
        status_of([struct.pack("=I", len(answer)) + answer], timeout=0.05, stays_open=60)
